"""Taking over results that another version made: they stay as they are, and stand for the methods of their names."""

import json
import platform
import shutil
from collections import defaultdict
from collections.abc import Iterable
from importlib import metadata
from itertools import takewhile
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from lib import __version__, definitions, records, storage
from lib.board import FACTS
from lib.cache import ABOUT, Cache, Entry, read_entry, seal
from lib.keys import plain_digest
from lib.precision import native_precision
from lib.records import Result
from question_study.runs import manifest
from question_study.runs.inputs import study_of
from question_study.runs.run import TASK_INPUTS, Run, choose_device
from question_study.sharing import FIRST_VERSION, experiments

WEIGHTS = "weights.safetensors"
# Another version of one of these may give a method another key.
KEYED_BY = ("datasets", "dill", "scikit-learn", "torch")


def opened_with(run: Run) -> str:
    """Keys are comparable only where this is the same."""
    python, libraries = (
        platform.python_version().rpartition(".")[0],
        ", ".join(map(metadata.version, KEYED_BY)),
    )
    return (
        f"{__version__} on Python {python} in {native_precision(choose_device(run.device))}, with {libraries}"
    )


def bring_up_to_date(run: Run) -> None:
    with storage.lock(run.folder / "upgrade"):
        if records.path(run.folder).exists():
            earlier = records.read(run.folder).get("opened_with", "")
            if earlier.startswith("0.2.") and not run.is_imported:
                _keep_inputs(run)
            if earlier != opened_with(run):
                adopt(run)
            if records.read(run.folder)["experiments"]:
                experiments.tie(study_of(run))
        elif run.is_imported:
            adopt_entries(run, _left_by_import(run))
        else:
            _adopt_result_files(run)
        if "cells" not in records.read(run.folder):
            note_cells(run)


def note_cells(run: Run) -> None:
    """Take the methods' cells, as they now stand, for the run's own."""
    with records.editing(run.folder) as content:
        content["cells"] = {
            task: {name: definitions.source_digest(task, name) for name in definitions.names(task)}
            for task in TASK_INPUTS
        }


def adopt(run: Run) -> None:
    """This code's keys say nothing about these results, so tie each to its method's cells as they now stand."""
    note_cells(run)
    cache = run.workspace / "data" / "cache"
    with records.editing(run.folder) as content:
        is_same_version = content.get("opened_with", __version__).split()[0] == __version__
        content["opened_with"] = opened_with(run)
        for step in (step for steps in content["experiments"].values() for step in steps):
            step.pop("stands_for", None)
        for task in TASK_INPUTS:
            for name in content[task].keys() & definitions.names(task):
                made_by = content[task][name].get("made_by") if is_same_version else None
                cells = made_by or content["cells"][task][name]
                content[task][name] |= {"cells": cells, "settings": None}
                for kept in content[task][name]["results"] if task == "tagging" else ():
                    if kept["entry"] and (entry := read_entry(cache / kept["entry"])):
                        kept["entry"] = _with_todays_weights(entry).folder.name


def _keep_inputs(run: Run) -> None:
    """Its predictions are for the tables that its own version read, so those serve while the cache has them."""
    cache = run.workspace / "data" / "cache"
    entries = (read_entry(cache / name) for name in manifest.read(run.folder).get("steps", ()))
    with records.editing(run.folder) as content:
        kept = {step: found[0].folder.name for step, found in _by_step(filter(None, entries)).items()}
        content["inherited"] = kept | content["inherited"]


def _with_todays_weights(entry: Entry) -> Entry:
    """Version 0.1 held the first layers under `reader`, and 0.2 left out a direction of an LSTM that nothing read."""
    is_early = entry.about.get("version", FIRST_VERSION) in (FIRST_VERSION, "0.2.0")
    if not (is_early and (entry / WEIGHTS).exists()):
        return entry
    kept = load_file(entry / WEIGHTS)
    weights = {name.removeprefix("reader."): weight for name, weight in kept.items()}
    for name in [name for name in weights if name.startswith("lstm.") and name.endswith("_l0")]:
        weights.setdefault(f"{name}_reverse", np.zeros_like(weights[name]))
    if weights.keys() == kept.keys():
        return entry
    name, _, digest = entry.folder.name.rpartition("-")
    folder = entry.folder.with_name(f"{name}-{plain_digest(digest)[:16]}")  # the old entry stays as it is
    with storage.lock(folder), storage.replacing(folder) as partial:
        shutil.copytree(entry.folder, partial)
        save_file(weights, partial / WEIGHTS)
        return Entry(folder, seal(partial, entry.about).about)


def inherit(run: Run, entries: Iterable[Entry]) -> None:
    """Start an imported run's records afresh, with the steps that it can't compute for lack of its files."""
    storage.remove(records.path(run.folder))
    supplied = {name for name, source in run.sources.items() if source.path}
    with records.editing(run.folder) as content:
        by_step = _by_step(entries).items()
        content["inherited"] = {step: found[0].folder.name for step, found in by_step if step not in supplied}


def receive(
    run: Run, methods: dict, listed: experiments.Listed, entries: list[Entry], memory: dict | None = None
) -> None:
    """Record results that were made elsewhere, whose entries are in the cache: an export's, or the published ones.

    Where this version made them, they stand only for the cells that did.
    """
    is_ours = any(entry.about.get("version") == __version__ for entry in entries)
    inherit(run, entries)
    study, by_name = study_of(run), {entry.folder.name: entry for entry in entries}
    study.inputs.memory.update(memory or {})
    for board in (getattr(study, task) for task in TASK_INPUTS):
        for name, record in methods.get(board.name, {}).items():
            if not (
                found := [
                    (kept, by_name[kept["entry"]]) for kept in record["results"] if kept["entry"] in by_name
                ]
            ):
                continue
            if board.name not in run.tasks:  # a saved model needs no data
                board.ledger.serve(name, found[0][1].folder)
                continue
            results = [
                Result(
                    name,
                    int(kept["seed"]),
                    entry / board.predictions,
                    entry.folder,
                    kept.get("facts") or {key: entry.about[key] for key in FACTS if key in entry.about},
                    kept["rows"] if "rows" in kept else entry.about["rows"],
                )
                for kept, entry in found
            ]
            made_by = record["cells"] if run.is_published else record.get("made_by") if is_ours else None
            board.ledger.file_away(name, results, key=record.get("key"), made_by=made_by)
    with records.editing(run.folder) as content:
        content["experiments"] = {
            number: [*takewhile(lambda step: step["entry"] in by_name, steps)]
            for number, steps in listed.items()
        }
    adopt(run)
    if run.is_published:  # now, before the reader can save an edit to a cell
        for board in study.boards:
            for name, record in methods.get(board.name, {}).items():
                if name in board.names and record["cells"] == definitions.source_digest(board.name, name):
                    board.results(name)
    if run.tasks:
        experiments.tie(study)


def adopt_entries(run: Run, entries: list[Entry]) -> None:
    """An export of format 1 has no tables, so its scores are worked out from the predictions in its entries."""
    inherit(run, entries)
    entries = [Entry(entry.folder, {"version": FIRST_VERSION} | entry.about) for entry in entries]
    study, by_step = study_of(run), _by_step(entries)
    for board in (getattr(study, task) for task in run.tasks):
        for name in board.names:
            found = by_step[f"{board.saved_model} {name}"]
            if _are_seeds(found):
                method, first = board.method(name), run.settings["seed"]
                seeds = enumerate(found[: run.settings["seeds"]], first)
                board.ledger.file_away(
                    name, [board.scored(name, seed, method, entry) for seed, entry in seeds]
                )
            elif found:
                board.results(name)
    adopt(run)


def _adopt_result_files(run: Run) -> None:
    """A run of the first version has its tables and predictions, and perhaps still its entries in the cache."""
    cache, found = run.workspace / "data" / "cache", dict[str, Any]()
    steps = manifest.read(run.folder).get("steps", ())
    by_step = _by_step(
        Entry(cache / n, about) for n in steps if (about := storage.read_json(cache / n / ABOUT))
    )
    for task, kind in (("tagging", "tagger"), ("matching", "matcher")):
        table, found[task] = records.read_table(run.folder, task), defaultdict(lambda: {"results": []})
        for (name, seed), rows in table.groupby(["method", "seed"], sort=False):
            results, entries = found[task][name]["results"], by_step[f"{kind} {name}"]
            entry = entries[len(results)] if len(results) < len(entries) and _are_seeds(entries) else None
            facts = {
                "version": FIRST_VERSION,
                "history": entry.about.get("history", []) if entry else [],
            }
            plain = json.loads(rows.dropna(axis=1).to_json(orient="records"))
            results.append(
                {"seed": int(seed), "entry": entry and entry.folder.name, "facts": facts, "rows": plain}
            )
    with records.editing(run.folder) as content:
        content |= found
        # Its predictions are for the rows that its own readers and cleaning kept.
        content["inherited"] = {entry.about["step"]: entry.folder.name for entry in by_step["questions"][:1]}
    adopt(run)


def _are_seeds(entries: list[Entry]) -> bool:
    """Several entries of one name are seeds if they were trained. If not they are a sweep, which is quick to repeat."""
    return len(entries) == 1 or bool(entries and entries[0].about["training"]["seconds"])


def _left_by_import(run: Run) -> list[Entry]:
    """The first version didn't note what it imported: it is whatever in the cache no other run has used."""
    others = (
        path.parent for path in run.workspace.glob("results/*/manifest.json") if path.parent != run.folder
    )
    taken = {step for folder in others for step in manifest.read(folder).get("steps", ())}
    taken -= set(manifest.read(run.folder).get("steps", ()))
    folders = sorted(
        Cache(run.workspace / "data" / "cache").entries(), key=lambda path: path.stat().st_mtime_ns
    )
    entries = (read_entry(folder) for folder in folders if folder.name not in taken)
    return [entry for entry in entries if entry and "version" not in entry.about]


def _by_step(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    found = defaultdict(list)
    for entry in entries:
        found[entry.about["step"]].append(entry)
    return found
