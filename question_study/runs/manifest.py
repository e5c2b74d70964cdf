"""`manifest.json`: what a run was made from, and how long each part took."""

from __future__ import annotations

import os
import platform
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lib import __version__, definitions, keys, records, storage
from lib.cache import Entry
from lib.encoders import Pretrained
from lib.keys import plain_digest
from question_study.runs.run import CHECKOUT, DETECTOR, FORMAT_VERSION, MODELS, TASK_INPUTS, Run, models_of

if TYPE_CHECKING:
    from lib.study import Study

LIBRARIES = (
    "question-study", "torch", "transformers", "sentence-transformers", "accelerate", "scikit-learn", "gensim",
    "nltk", "numpy", "scipy", "pandas", "papermill",
)  # fmt: skip


def read(folder: Path) -> dict[str, Any]:
    return storage.read_json(folder / "manifest.json", {})


@contextmanager
def editing(run: Run) -> Iterator[dict[str, Any]]:
    with storage.lock(run.folder / "manifest.json"):
        content = {"format_version": FORMAT_VERSION, "profile": run.profile} | read(run.folder)
        yield content
        storage.write_json(run.folder / "manifest.json", content)


def note_step(run: Run, entry: Entry) -> None:
    """Record that the run used a cached step, with the time that the step took when it was computed."""
    with editing(run) as content:
        original = {"seconds": round(entry.about["seconds"], 2), "device": entry.about["device"]}
        original["precision"] = entry.about.get("precision", "unknown")
        content.setdefault("steps", {})[entry.folder.name] = original


def recorded_facts(run: Run) -> list[dict[str, Any]]:
    """For each of the run's results, what made it."""
    recorded = records.read(run.folder)
    return [
        result["facts"]
        for task in TASK_INPUTS
        for each in recorded[task].values()
        for result in each["results"]
    ]


def note_precision(run: Run) -> None:
    """That of the recorded results, whichever command or version made them."""
    if found := {facts.get("precision", "unknown") for facts in recorded_facts(run)}:
        with editing(run) as content:
            content["precision"] = ", ".join(sorted(found))


def identity(study: Study) -> str:
    """A hash of the settings and files that all of a run's rows depend on."""
    names = ("questions", "pairs", "vectors", f"glove-{study.settings['dimension']}")
    files = {name: ["", study.inputs.source(name).digest] for name in names if name in study.run.sources}
    return plain_digest(study.run.content()["settings"], files)


def method_code() -> str:
    """A hash of the methods' source: in the notebooks, in `lib` and in `models`."""
    cells = [
        definitions.source_digest(task, name) for task in TASK_INPUTS for name in definitions.names(task)
    ]
    return plain_digest(__version__, cells, keys.source_digest(keys.LIB + MODELS + DETECTOR))[:16]


def describe(study: Study) -> None:
    import torch

    run, inputs = study.run, study.inputs
    data: dict[str, Any] = {name: {"sha256": source.digest} for name, source in run.sources.items()}
    for task in run.tasks:
        name, entry = TASK_INPUTS[task], inputs.entry(task)
        counts = {key: entry.about[key] for key in ("read", "dropped", "splits")}
        data[name] |= {"label": inputs.label(task), "is_as_published": inputs.is_as_published(task), **counts}
    first = run.settings["seed"]
    processor: dict = getattr(torch.cpu, "get_capabilities", dict)()  # which older versions of torch lack
    with editing(run) as content:
        content |= {
            "profile": run.profile,
            "origin": run.origin,
            "settings": {key: _without_path(value) for key, value in run.settings.items()},
            "seeds": list(range(first, first + run.settings["seeds"])),
            "data": data,
            "commit": _commit(),
            "versions": {"python": platform.python_version()} | {name: _version(name) for name in LIBRARIES},
            "models": {
                Path(model).name: Pretrained(model).revision for model in models_of(run.settings, run.tasks)
            },
            "device": study.cache.device,
            "precision": study.cache.precision(),
            "processor": processor.get("cpu_name", platform.processor()),
            "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        }


def _without_path(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_path(item) for item in value]
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value


def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


def _commit() -> str | None:
    if CHECKOUT is None:
        return None
    try:
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40"]
        return subprocess.check_output(command, cwd=CHECKOUT, text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        return None
