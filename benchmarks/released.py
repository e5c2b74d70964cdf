"""Whole commands, timed beside those of version 0.1.0 in a set-up checkout of its commit, 53d8a00."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from benchmarks.measure import Row, laptop_study, timed
from lib.study import storage
from lib.study.settings import load_settings
from lib.training.hub import load_encoder

ITS_NOTEBOOKS = "01,02,03,04,05,06,07,08,09"
# A step that is timed here, and the steps whose published times it scales.
PROBES = {"dense-small": "tagger-dense", "lstm-pooled": "tagger-lstm", "encoder": ""}
# A cached run reads as much however its methods were trained, so the peer's cache is filled with the least work.
LEAST_TRAINING = (
    "network_epochs=0.01 network_min_steps=0 word2vec_epochs=1 bert_tokens=8 bert_epochs=0.01 bert_checks=1 "
    "encoder_min_steps=0 ablation_steps=1 ablation_tokens=8 best_epochs=0.01 finetune_rows=32 finetune_epochs=1 "
    "small_model={0} bert_model={0} sbert_model={0} e5_model={0} panel_models={0} rerank_corpora=1"
)
QUESTION = "How do I get better at writing short stories?"


def seconds(python: Path | str, *arguments: object, repeats: int = 1) -> float:
    line = [str(python), "-P", "-m", "lib", *map(str, arguments)]
    # As the notebooks of version 0.1.0 have it, whose published times `train` is compared with.
    environment = os.environ | ({"THP_MEM_ALLOC_ENABLE": "1"} if "train" in arguments else {})
    outside = Path(python).parent  # started in our checkout, the peer's kernels would import our `lib`
    work = partial(subprocess.run, line, cwd=outside, env=environment, check=True, stdout=sys.stderr)
    return timed(work, repeats)[0]


@dataclass
class Released:
    checkout: Path
    data: Path
    workspace: Path  # ours; `cold` leaves the run there that `warm` and `call` read

    def cold(self) -> Iterator[Row]:
        if any(self.workspace.glob("data/cache/tagger-*")):
            raise SystemExit(
                "error: a cold run needs an empty cache. First run `question-study cache clear`."
            )
        peer = self._remembered("steps", self._scaled_steps) + self._theirs_warm()
        study = laptop_study(self.data, self.workspace)
        study.defined("06", "glove_trained")()  # version 0.1.0 has no such method, so it is made beforehand
        study.cache.clear("pairs")
        note = "notebooks 01 to 09 in one run; the peer's steps are its published times, scaled by three timed here"
        yield Row("released-cold", self._ours_laptop(), peer, note)

    def warm(self) -> Iterator[Row]:
        self._ours_laptop()
        note = "notebooks 01 to 09, all executed again; the peer's cache is of the least training"
        yield Row("released-warm", self._ours_laptop(), self._theirs_warm(), note)

    def sample(self) -> Iterator[Row]:
        def cold(python: Path | str) -> float:
            with tempfile.TemporaryDirectory() as empty:
                return seconds(python, "--profile=sample", f"--workspace={empty}")

        peer = self._remembered("sample", lambda: cold(self._python))
        yield Row("released-sample", cold(sys.executable), peer, "every notebook that each version has")

    def call(self) -> Iterator[Row]:
        """We load the `laptop` models, and the peer only its smaller ones of the sample."""
        if not (self.checkout / "results" / "sample" / "matcher").exists():
            seconds(self._python, "--profile=sample", f"--workspace={self.checkout}")
        sides: dict = {sys.executable: (self.workspace, "laptop"), self._python: (self.checkout, "sample")}
        times = {}
        with tempfile.TemporaryDirectory() as folder:
            with (corpus := Path(folder, "corpus.txt")).open("w", encoding="utf-8") as file:
                file.writelines(f"{line}\n" for line in self._corpus())
            for command, *more in (["tag"], ["match", f"--corpus={corpus}"]):
                times[command] = [
                    seconds(python, command, QUESTION, *more, f"--workspace={at}", f"--name={run}", repeats=5)
                    for python, (at, run) in sides.items()
                ]
        note = "; ".join(f"{name} {ours:.2f} s against {peer:.2f} s" for name, (ours, peer) in times.items())
        ours, peer = max(times.values(), key=lambda pair: pair[0] / pair[1])
        yield Row("released-call", ours, peer, f"the worse of two: {note}")

    @property
    def _python(self) -> Path:
        return self.checkout / ".venv" / "bin" / "python"

    @property
    def _theirs(self) -> Path:
        return self.checkout / "results" / "benchmark"

    def _corpus(self) -> list[str]:
        return laptop_study(self.data, self.workspace).matching.test.corpus

    def _ours_laptop(self) -> float:
        options = f"--data={self.data}", f"--workspace={self.workspace}", f"--only={ITS_NOTEBOOKS}"
        return seconds(sys.executable, *options)

    def _theirs_warm(self) -> float:
        def measure() -> float:
            self.least_run()
            return self.least_run()

        return self._remembered("warm", measure)

    def least_run(self) -> float:
        """On the real data, with MiniLM's first layer for every encoder."""
        if not (model := self._theirs / "one-layer").exists():
            small = load_encoder(load_settings("laptop")["small_model"])
            shutil.copytree(small.folder, model)
            storage.write_json(
                model / "config.json", small.settings("config.json") | {"num_hidden_layers": 1}
            )
        settings = [f"--set={setting.format(model)}" for setting in LEAST_TRAINING.split()]
        return seconds(self._python, f"--data={self.data}", f"--workspace={self._theirs}", *settings)

    def _scaled_steps(self) -> float:
        manifest = json.loads((self.checkout / "results" / "reference" / "manifest.json").read_bytes())
        published = [(name[:-17], step["seconds"]) for name, step in manifest["steps"].items()]
        scales = {}
        with tempfile.TemporaryDirectory() as empty:
            seconds(self._python, "train", *PROBES, f"--data={self.data}", f"--workspace={empty}")
            for probe, steps in PROBES.items():
                (entry,) = Path(empty).glob(f"data/cache/tagger-{probe}-*/entry.json")
                scales[steps] = json.loads(entry.read_bytes())["seconds"] / dict(published)[f"tagger-{probe}"]
        print(f"This machine's time as a share of the published one: {scales}", file=sys.stderr)
        return sum(
            took * next(scale for steps, scale in scales.items() if name.startswith(steps))
            for name, took in published
        )

    def _remembered(self, name: str, measure: Callable[[], float]) -> float:
        """The peer's slow timings are kept until the machine restarts."""
        path, key = self._theirs / "seconds.json", f"{name} {psutil.boot_time() // 60:.0f}"
        if key not in storage.read_json(path, {}):
            took = measure()
            storage.write_json(path, storage.read_json(path, {}) | {key: took})
        return storage.read_json(path)[key]
