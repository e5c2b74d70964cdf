"""`manifest.json`: what a run was made from, and how long each part took."""

import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from lib import records, storage, store
from lib.encoders import Pretrained
from lib.keys import plain_digest
from lib.study import Study
from question_study.runs.inputs import inputs_of
from question_study.runs.packages import digests
from question_study.runs.run import CHECKOUT, FORMAT_VERSION, TASK_INPUTS, Run, models_of

LIBRARIES = ["question-study", "accelerate", "papermill", *store.LIBRARIES.split()]


def read(folder: Path) -> dict[str, Any]:
    if not (folder / "run.json").exists():  # nothing is writing to it
        return storage.read_json(folder / "manifest.json", {})
    with storage.lock(folder / "manifest.json"):
        return storage.read_json(folder / "manifest.json", {})


@contextmanager
def editing(run: Run) -> Iterator[dict[str, Any]]:
    with storage.lock(path := run.folder / "manifest.json"):
        content = {"format_version": FORMAT_VERSION, "profile": run.profile} | storage.read_json(path, {})
        yield content
        storage.write_json(path, content)


def noting_steps(run: Run) -> Callable[[store.Entry], None]:
    """What records that the run used a stored step, with the time that the step took when it was computed."""
    noted = set()

    def note(entry: store.Entry) -> None:
        if entry.folder not in noted:
            noted.add(entry.folder)
            made = {"seconds": round(entry.metadata["seconds"], 2), "device": entry.metadata["device"]}
            made["precision"] = entry.metadata.get("precision", "unknown")
            with editing(run) as content:
                content.setdefault("steps", {})[entry.folder.name] = made

    return note


def recorded_metadata(run: Run) -> list[dict[str, Any]]:
    """For each of the run's results, what made it."""
    recorded = records.read(run.folder)
    methods = [method for task in TASK_INPUTS for method in recorded[task].values()]
    return [result["metadata"] for method in methods for result in method["results"]]


def precision_of(made: list[dict[str, Any]]) -> str:
    """Results may come from several machines."""
    return ", ".join(sorted({each.get("precision", "unknown") for each in made}))


def note_precision(run: Run) -> None:
    if precision := precision_of(recorded_metadata(run)):
        with editing(run) as content:
            content["precision"] = precision


def identity(run: Run) -> str:
    """A hash of the settings and files that all of a run's rows depend on."""
    names = ("questions", "pairs", "vectors", f"glove-{run.settings['dimension']}")
    files = {name: ["", run.source(name).digest] for name in names if name in run.sources}
    return plain_digest(run.content()["settings"], files)


def has_same_data(run: Run) -> bool:
    return read(run.folder).get("identity") in (None, identity(run))


def code_digest() -> str:
    return plain_digest(digests())[:16]


def describe(study: Study) -> None:
    import torch

    run, inputs = inputs_of(study).run, inputs_of(study)
    data: dict[str, Any] = {name: {"sha256": source.digest} for name, source in run.sources.items()}
    for task in run.tasks:
        name, entry = TASK_INPUTS[task], inputs.entry(task)
        counts = {key: entry.metadata[key] for key in ("read", "dropped", "splits")}
        data[name] |= {"label": inputs.label(task), "is_as_published": inputs.is_as_published(task), **counts}
    first, models = run.settings["seed"], models_of(run.settings, run.tasks)
    versions = {name: metadata.version(name) for name in LIBRARIES}
    processor: dict = getattr(torch.cpu, "get_capabilities", dict)()  # which older versions of torch lack
    with editing(run) as content:
        content |= {
            "profile": run.profile,
            "origin": run.origin,
            "settings": {key: _without_path(value) for key, value in run.settings.items()},
            "seeds": list(range(first, first + run.settings["seeds"])),
            "data": data,
            "commit": CHECKOUT and storage.commit_of(CHECKOUT),
            "versions": {"python": platform.python_version()} | versions,
            "models": {Path(model).name: Pretrained(model).revision for model in models},
            "device": study.store.device,
            "precision": study.store.precision(),
            "processor": processor.get("cpu_name", platform.processor()),
            "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        }


def _without_path(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_path(item) for item in value]
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value
