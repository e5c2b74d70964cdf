"""`publish --accept`: after a refactoring, the published results stand for the code and the cells as they now are."""

import hashlib
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lib import StudyError, __version__, code, storage
from lib.context import PRECISION_VARIABLE
from lib.store import Entry, read_entry
from question_study.runs import notebooks, originals, packages, packing
from question_study.runs.inputs import study_of
from question_study.runs.replay import replay
from question_study.runs.run import PUBLISHED_RUNS, RUN_VARIABLE, records_of
from question_study.sharing import published

EXPECTED = Path("tests", "expected_sample.json")
TINY = (
    "questions=150 tags=10 corpus=30 close_seeds=2 long_epochs=1 network_epochs=0.5 finetune_epochs=1 dimension=8 "
    "word2vec_epochs=1 bert_tokens=12 bert_frozen=5 panel_models=none rerank_corpora=1 full_size=anywhere"
)
# The arguments of the two runs that stand for the whole study.
SAMPLE_RUNS = {
    "lessons": ["--profile=sample"],
    "pieces": [
        "--profile=sample",
        "--name=pieces",
        "--only=11,12,13,14",
        *(f"--set={size}" for size in TINY.split()),
    ],
}


class Step(NamedTuple):
    name: str
    predictions: str  # a hash of them, to the last bit
    first: list[float]  # the scores that a method gives to its first few questions


def accept(checkout: Path, workspace: Path, data: Path | None) -> None:
    """Before is the last commit that changed the expected predictions, and after is the checkout."""
    for name in PUBLISHED_RUNS:  # so that a lack of the data is told before the long part
        published.opened(workspace, name, data)
    with tempfile.TemporaryDirectory() as scratch:
        commit = _extract_before(checkout, Path(scratch, "source"))
        print(f"Running the sample as of {commit}, and as the checkout now stands.")
        before = _run_sample(Path(scratch, "source"), Path(scratch, "before"))
        after = _run_sample(checkout, Path(scratch, "after"))
    renamed: dict[str, str] = {}
    for run in SAMPLE_RUNS:  # apart, as the two may have steps of one name at different sizes
        renamed |= same_steps(before[run], after[run])
    accept_code(checkout, keep_earlier=True)
    for name in PUBLISHED_RUNS:
        print(f"{name}: {carry_over(name, workspace, data, renamed)} stored results have new keys.")
    write_expected(checkout, after)
    print("Accepted. What is new is computed by `run --name reference`, and then published.")


def steps_in(workspace: Path) -> dict[str, Step]:
    """Every step with predictions in a workspace's cache, by its key."""
    found = {}
    for entry in filter(None, map(read_entry, sorted(workspace.glob("data/cache/*-*/")))):
        if any(name.endswith(".npz") for name in entry.metadata["files"]):
            found[entry.metadata["key"]] = _step(entry)
    return found


def _step(entry: Entry) -> Step:
    """Timings never repeat, so they are no predictions."""
    name = entry.metadata["step"]
    arrays = {} if name.endswith(" time") else entry.arrays()
    content = b"".join(array.tobytes() for part, array in arrays.items() if "seconds" not in part)
    scores = arrays.get("validation", arrays.get("validation_scores", np.zeros((0, 0))))
    first = [round(float(score), 3) for score in scores[:2, :3].ravel()] if scores.ndim == 2 else []
    return Step(name, hashlib.sha256(content).hexdigest(), first)


def same_steps(before: dict[str, Step], after: dict[str, Step]) -> dict[str, str]:
    """For the name of each step whose key is new and whose predictions are not, its name before.

    It refuses if a step predicts otherwise than it did, under its old key or under its old name.
    """
    gone = [step for key, step in before.items() if key not in after]
    renamed, differing = {}, set()
    for key, step in after.items():
        if key in before:
            differing |= {step.name} if step.predictions != before[key].predictions else set()
            continue
        namesakes = [old for old in gone if old.name == step.name]
        if equal := [old.name for old in namesakes or gone if old.predictions == step.predictions]:
            renamed[step.name] = equal[0]
        elif namesakes:
            differing.add(step.name)
    if differing:
        raise StudyError(
            f"On the sample, the predictions of {', '.join(sorted(differing))} differ from those before the edit, so "
            "nothing is accepted. Undo that part of it, or compute a new run and publish that."
        )
    return renamed


def accept_code(checkout: Path, keep_earlier: bool) -> None:
    """Add today's digests to the accepted ones. Without `keep_earlier`, a new one takes the place of all before it."""
    accepted = code.accepted()
    for package, digest in packages.digests().items():
        earlier = accepted["code"].get(package, [])
        if digest not in earlier and not keep_earlier:
            earlier, accepted["versions"] = [], []
        accepted["code"][package] = [*(each for each in earlier if each != digest), digest]
    accepted["versions"] = [*dict.fromkeys([*accepted["versions"], __version__])]
    storage.write_json(checkout / "lib" / code.ACCEPTED.name, accepted)


def carry_over(name: str, workspace: Path, data: Path | None, renamed: dict[str, str]) -> int:
    """Give a published run's results the keys that their steps have now, and return how many changed."""
    folder = records_of(name)
    index, layer = packing.read_index(folder), packing.Published(folder)
    files, run = {**layer.files}, published.opened(workspace, name, data, say=lambda _: None)
    for board, methods in originals.describe(study_of(run)).items():
        stored = index["methods"].get(board.name, {})
        for method, now in methods.items():
            if old := stored.get(renamed.get(f"{board.saved_model} {method}", " ").partition(" ")[2]):
                index["entries"] |= {key: files[was] for key, was in zip(now.keys, old["keys"], strict=True)}
                stored[method] = published.listed(now)
        for method in stored.keys() - {*board.names}:
            del stored[method]
    storage.write_json(folder / packing.INDEX, index)

    run = published.opened(workspace, name, data, say=lambda _: None)
    for path in notebooks.select(profile=run.profile):
        steps = index["notebooks"].get(path.name[:2], [])
        if {*renamed.values()} & {step["name"] for step in steps}:
            entries = [(step["name"], entry) for step in steps for entry in layer.find(step["key"])]
            found = replay(run, path, entries, renamed, may_compute=True)
            index["entries"] |= {key: entry.folder.name for _, key, entry in found}
            steps[:] = [{"name": step, "key": key} for step, key, _ in found]
            new_keys = {entry.metadata["key"]: key for _, key, entry in found}
            for methods in index["pieces"].get(path.name[:2], {}).values():
                for method in [*methods]:
                    methods[method]["keys"] = [new_keys.get(key) for key in methods[method]["keys"]]
                    if None in methods[method]["keys"]:
                        del methods[method]
    used = {key for methods in index["methods"].values() for each in methods.values() for key in each["keys"]}
    used |= {step["key"] for steps in index["notebooks"].values() for step in steps}
    index["entries"] = {key: file for key, file in index["entries"].items() if key in used}
    storage.write_json(folder / packing.INDEX, index)
    return len(used - files.keys())


def expected_of(steps: dict[str, Step]) -> dict[str, str]:
    expected = {f"{step.name} {key[:12]}": " ".join(map(str, step.first)) for key, step in steps.items()}
    return dict(sorted(expected.items()))


def write_expected(checkout: Path, runs: dict[str, dict[str, Step]]) -> None:
    expected = {run: expected_of(steps) for run, steps in runs.items()}
    storage.write_json(checkout / EXPECTED, storage.read_json(checkout / EXPECTED, {}) | expected)


def refresh_expected(checkout: Path, profile: str) -> None:
    """If the published records differ from the last commit's, the sample may now predict otherwise too."""
    command = ["git", "status", "--porcelain", "--", "results/*/records/*.npz"]
    if subprocess.run(command, cwd=checkout, capture_output=True).stdout:
        print("Running the sample, for the predictions that the tests expect.")
        name = "pieces" if profile == "thorough" else "lessons"
        with tempfile.TemporaryDirectory() as scratch:
            write_expected(checkout, _run_sample(checkout, Path(scratch), [name]))


def _extract_before(checkout: Path, folder: Path) -> str:
    def git(*arguments: str) -> bytes:
        return subprocess.check_output(["git", *arguments], cwd=checkout)

    try:
        commit = git("log", "-1", "--format=%h", "--", EXPECTED.as_posix()).decode().strip()
        archive = git("archive", commit)
    except (OSError, subprocess.CalledProcessError) as error:
        raise StudyError(f"`publish --accept` needs the Git history of {EXPECTED}.") from error
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return commit


def _run_sample(
    source: Path, folder: Path, names: Collection[str] = SAMPLE_RUNS
) -> dict[str, dict[str, Step]]:
    """In float32, in which machines differ least."""
    environment = os.environ | {"PYTHONPATH": str(source), PRECISION_VARIABLE: "float32", RUN_VARIABLE: ""}
    for name in names:
        # An earlier commit may lack some of today's settings, so each source names its own.
        asking = [sys.executable, "-c", f"from {__name__} import SAMPLE_RUNS; print(*SAMPLE_RUNS[{name!r}])"]
        arguments = subprocess.check_output(asking, cwd=source, env=environment, text=True).split()
        command = [sys.executable, "-m", "lib", *arguments, "--device=cpu", f"--workspace={folder / name}"]
        done = subprocess.run(command, cwd=source, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise StudyError(f"The sample fails in {source}: {done.stderr.strip()}")
    return {name: steps_in(folder / name) for name in names}
