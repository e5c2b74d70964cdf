"""The published runs: writing their records, and opening them as a copy in a workspace, with no training."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from lib import StudyError, definitions, records, storage
from lib.cache import Entry, read_entry
from lib.keys import plain_digest
from lib.study import Study
from question_study.runs import manifest, notebooks
from question_study.runs import run as runs
from question_study.runs.inputs import study_of
from question_study.runs.planning import COPY_OF, Plan, published_request
from question_study.runs.run import Run
from question_study.sharing import experiments, identities, packing, upgrade

FORMAT_VERSION = 1
INDEX = "index.json"


def write_records(run: Run, folder: Path) -> int:
    """What the run has finished, and how many results that is. Longer lists of other pieces stay."""
    study, is_thorough = study_of(run), run.profile == "thorough"
    before = storage.read_json(folder / INDEX, {}).get("experiments", {}) if is_thorough else {}
    index: dict = {"format_version": FORMAT_VERSION, "methods": {}, "experiments": {}}
    with storage.replacing(folder) as partial:
        partial.mkdir()
        packed, used = dict[str, str](), Counter[str]()

        def pack(entry: Entry, prefix: str = "", only_hits: bool = False) -> str:
            if entry.folder.name not in packed:
                used[stem := re.sub(r"[^a-z0-9]+", "-", f"{prefix}{entry.about['step']}".lower())] += 1
                packed[entry.folder.name] = stem + f"-{used[stem]}" * (used[stem] > 1)
                packing.pack(study, entry, partial / packed[entry.folder.name], only_hits)
            return packed[entry.folder.name]

        for task in () if is_thorough else run.tasks:
            index["methods"][task] = _methods(study, task, pack)
        for number in (path.name[:2] for path in notebooks.select(tasks=run.tasks, profile=run.profile)):
            steps = experiments.finished(study, number)
            kept = [step for step in before.get(number, ()) if experiments.is_current(number, step)]
            if len(kept) > len(steps):
                steps = [(step, packing.unpack(folder / step["entry"], study.cache.folder)) for step in kept]
            prefix = f"{number}-" * is_thorough
            if steps:
                index["experiments"][number] = [
                    step | {"entry": pack(entry, prefix, only_hits=not is_thorough)} for step, entry in steps
                ]
        ids = {name: each for task in run.tasks for name, each in identities.of(study.inputs, task).items()}
        packing.save_arrays(partial / identities.FILE, ids)
        storage.write_json(partial / INDEX, index)
    return len(packed)


def _methods(study: Study, task: str, pack: Callable[[Entry], str]) -> dict:
    """The records of `methods.json`, each with its files in the place of its entry."""
    found = {}
    for name, record in records.read(study.run.folder)[task].items():
        results = []
        for kept in record["results"]:
            if not (entry := kept["entry"] and read_entry(study.cache.folder / kept["entry"])):
                raise StudyError(
                    f"The cache no longer holds {name}. Run {study.run.name} again, then publish."
                )
            entry.about.update(kept["facts"], rows=kept["rows"])
            results.append({"seed": kept["seed"], "entry": pack(entry)})
        settings = {setting: text for setting, (text, _) in (record.get("settings") or {}).items()}
        if "precision" in settings:  # the copy of a published run lists that of the machine that opened it
            settings["precision"] = record["results"][0]["facts"]["precision"]
        found[name] = {
            "cells": definitions.source_digest(task, name),
            "settings": settings,
            "results": results,
        }
    return found


def opened(
    workspace: Path,
    name: str,
    data: Path | None = None,
    device: str = "auto",
    say: Callable[[str], None] = print,
) -> Run:
    """The workspace's copy of a published run. It is made again if the records, the data or the libraries change."""
    folder = runs.folder_of(workspace, name)
    with storage.lock(folder.with_name(f"{folder.name}-opening")):
        earlier, request = (
            storage.read_json(folder / COPY_OF, {}),
            published_request(workspace, name, data, device),
        )
        if (folder / "run.json").exists() and not earlier:
            raise StudyError(
                f"{folder} holds a run of your own, and the published run needs that name. Rename it."
            )
        run, source = Plan(request).prepare(say), runs.records_of(name)
        index = storage.read_json(source / INDEX, {"format_version": 1, "methods": {}, "experiments": {}})
        if index["format_version"] > FORMAT_VERSION:
            raise StudyError(f"{source} was written by a later question-study. Install that version.")
        files = {key: each.digest for key, each in run.sources.items()}
        digest = plain_digest(
            index, files, run.settings, upgrade.opened_with(run), manifest.read(source.parent)
        )
        about = earlier | {"data": request.data and str(request.data.resolve())}
        if earlier.get("digest") != digest:
            say(f"Opening the published run {name}. This takes about a minute, the first time only.")
            _check_ids(study := study_of(replace(run, place=".none")), source)
            storage.write_json(folder / COPY_OF, about | {"digest": None})
            _clear(run, say)
            entries = _unpack(index, source, study.cache.folder)
            upgrade.receive(run, index["methods"], index["experiments"], entries, study.inputs.memory)
            about |= {"digest": digest, "entries": sorted(entry.folder.name for entry in entries)}
        elif not all((workspace / "data" / "cache" / entry).is_dir() for entry in earlier["entries"]):
            _unpack(index, source, workspace / "data" / "cache")
        storage.write_json(folder / COPY_OF, about)
        run.save()
    return run


def _check_ids(study: Study, source: Path) -> None:
    """The pieces have the reference's splits."""
    folder = next(
        (each for each in (source, runs.records_of("reference")) if (each / identities.FILE).exists()), None
    )
    for task in study.run.tasks:
        if folder and not identities.are_in(folder, study.inputs, task):
            path = study.run.sources[runs.TASK_INPUTS[task]].path
            raise StudyError(
                f"{path} holds other questions than the published run's, or in another order. Take it out of its "
                "folder, and the right ones are downloaded; or name a folder that has them with --data DIR."
            )


def _clear(run: Run, say: Callable[[str], None]) -> None:
    """What was drawn from other records goes. A model that was trained here stays, and pieces' results are kept."""
    if run.pieces.exists():
        storage.copy_folder(run.folder, kept := records.room_beside(run.folder))
        if run.figures.exists():
            storage.copy_folder(run.figures, run.figures.with_name(kept.name))
        say(f"What had been computed in {run.folder} is kept as {kept}.")
    for stale in [
        *run.folder.glob("*.csv"),
        run.folder / "manifest.json",
        *run.figures.glob("*.*"),
        run.pieces,
    ]:
        storage.remove(stale)


def _unpack(index: dict, source: Path, cache: Path) -> list[Entry]:
    """The index then names the cache's entries, in the place of the files."""
    named = [
        kept for each in index["methods"].values() for record in each.values() for kept in record["results"]
    ]
    named += [step for each in index["experiments"].values() for step in each]
    entries = {name: packing.unpack(source / name, cache) for name in {kept["entry"] for kept in named}}
    for kept in named:
        kept["entry"] = entries[kept["entry"]].folder.name
    return [*entries.values()]


def edited(run: Run) -> list[str]:
    """The methods of a published run whose cells are no longer those that made them."""
    index = storage.read_json(runs.records_of(run.name) / INDEX, {"methods": {}})
    return [
        name
        for task, methods in index["methods"].items()
        for name in definitions.names(task)
        if methods.get(name, {}).get("cells") != definitions.source_digest(task, name)
    ]
