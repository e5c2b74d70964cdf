"""Results without today's keys. Each stands for the method of its name, unless edited cells made it."""

import shutil
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from lib import code, records, storage
from lib.board import Board
from lib.method import parts
from lib.records import INSTALLED, Record
from lib.store import Entry, entry_name, seal
from question_study.runs import notebooks, originals
from question_study.runs.inputs import study_of
from question_study.runs.replay import replay
from question_study.runs.run import FIRST_VERSION, IMPORTED_ENTRIES, Run

WEIGHTS = "weights.safetensors"
# Version 0.3 stored a hash of the cells behind each result. These are the starts of those of its own notebooks.
RELEASED_CELLS = Path(__file__).with_name("cells_0_3.txt").read_text(encoding="utf-8").split()


def by_step(entries: Iterable[Entry | None]) -> dict[str, list[Entry]]:
    found = defaultdict(list)
    for entry in filter(None, entries):
        found[entry.metadata["step"]].append(entry)
    return found


def are_seeds(entries: list[Entry]) -> bool:
    """Several entries of one name are seeds if they were trained. If not they are a sweep, which is quick to repeat."""
    return len(entries) == 1 or bool(entries and entries[0].metadata["training"]["seconds"])


def adopt(
    run: Run, methods: dict[str, dict], experiments: dict[str, list[dict]], entries: list[Entry]
) -> None:
    """Write the run's records from old ones, and put their entries into its imported layer under today's keys."""
    (run.folder / IMPORTED_ENTRIES).mkdir(parents=True, exist_ok=True)
    study, by_name = study_of(run), {entry.folder.name: entry for entry in entries}
    described = originals.describe(study)
    content: dict[str, Any] = {"format_version": records.FORMAT_VERSION}
    boards: list[Board] = [study.tagging, study.matching]
    for board in boards:
        now = described.get(board, {})
        content[board.name] = {name: vars(record) for name, record in now.items()}
        for name, old in methods.get(board.name, {}).items():
            found = [by_name.get(each["entry"]) for each in old["results"]]
            model, first = INSTALLED.get((board.name, name)), next(iter(found), None)
            if model and first and (first / model).is_dir() and not (run.folder / model).exists():
                study.install_model(first / model)
            if board in described:
                if name in board.names and name not in now:
                    board.describe(name)  # which fails, and leaves the old records for another try
                content[board.name][name] = vars(_adopted(board, name, now.get(name), old, found))
    for name in described.get(study.tagging, ()):
        _adopt_word2vec(study.tagging, name, by_step(entries)["word2vec"])
    with records.editing(run.folder) as old:  # last, so that an interrupted conversion starts again
        old.clear()
        old.update(content)
    for board in study.boards:
        present = {*records.read_table(run.folder, board.name)["method"]}
        lacking = [record for name, record in board.originals.records().items() if name not in present]
        if rows := [row for record in lacking for result in record.results for row in result["rows"]]:
            records.add_rows(run.folder, board.name, rows)
    _adopt_experiments(run, experiments, by_name)


def adopt_entries(run: Run, entries: list[Entry]) -> None:
    """An export of format 1 has no tables, so its scores are worked out from the predictions in its entries."""
    study, methods = study_of(run), defaultdict[str, dict](dict)
    named = by_step(Entry(entry.folder, {"version": FIRST_VERSION} | entry.metadata) for entry in entries)
    for board in study.boards:
        for name in board.names:
            if not are_seeds(found := named[f"{board.saved_model} {name}"]):
                continue
            for seed, entry in enumerate(found[: run.settings["seeds"]], run.settings["seed"]):
                scored = board.scored(name, seed, board.method(name), entry)
                result = {
                    "seed": seed,
                    "entry": entry.folder.name,
                    "facts": scored.metadata,
                    "rows": scored.rows,
                }
                methods[board.name].setdefault(name, {"results": []})["results"].append(result)
    adopt(run, methods, {}, entries)


def _adopted(board: Board, name: str, now: Record | None, old: dict, entries: list[Entry | None]) -> Record:
    is_of_0_3 = all(each["facts"]["version"] == "0.3.0" for each in old["results"])
    if now is None or (is_of_0_3 and old.get("made_by") and old["made_by"][:8] not in RELEASED_CELLS):
        # It has no keys, so that it is never served for one of today's methods.
        now = Record(name, name, [], {}, board.splits, now.settings if now else {})
    record = replace(now, code=_accepted(now.code), results=[])
    for each, entry in zip(old["results"], entries, strict=True):
        seed, metadata = int(each["seed"]), _renamed(each["facts"])
        file = board.originals.predictions(record, seed)
        if entry and not file.exists():
            with storage.replacing(file) as copy:
                np.savez_compressed(copy, **entry.arrays())  # type: ignore[arg-type]
        record.results.append({"seed": seed, "metadata": metadata, "rows": each["rows"]})
    for key, entry in zip(record.keys, entries, strict=False):
        if entry and "published" not in entry.metadata:  # such an entry has no weights
            _store(board.folder, entry, key, record.code)
    return record


def _adopt_word2vec(board: Board, name: str, entries: list[Entry]) -> None:
    """A network's weights fit only the very vectors that it was trained on."""
    from lib.tagging.network import learn_vectors  # which imports torch

    for learner in (part for part in parts(board.method(name)) if hasattr(part, "learn") and entries):
        train = board.inputs.questions["train"]
        key, made_with = board.store.identify(learn_vectors, learner, train)
        words = {word for text in train.table["words"] for word in text.split()}
        for entry in entries:
            if not board.store.get(key) and {*storage.read_json(entry / "words.json")["words"]} <= words:
                _store(board.folder, entry, key, _accepted(made_with))


def _adopt_experiments(run: Run, experiments: dict[str, list[dict]], entries: dict[str, Entry]) -> None:
    """An export of 0.3 lists each notebook's sweeps and curves in order."""
    for notebook in notebooks.select(tasks=run.tasks) if run.tasks else ():
        steps = experiments.get(notebook.name[:2], [])
        if steps and all(step["digest"][:8] in RELEASED_CELLS and step["entry"] in entries for step in steps):
            stored = [(step["name"], entries[step["entry"]]) for step in steps]
            names = {name: name for name, _ in stored}
            for _, key, entry in replay(run, notebook, stored, names, may_compute=False):
                _store(run.folder, entry, key, _accepted(dict.fromkeys(code.accepted()["code"], "")))


def _accepted(made_with: code.Code) -> code.Code:
    """So that an edit of `lib` from before the conversion is still seen."""
    return {name: code.accepted()["code"].get(name, [digest])[-1] for name, digest in made_with.items()}


def _renamed(metadata: dict[str, Any]) -> dict[str, Any]:
    return {"uses_cluster_splits" if name == "is_apart" else name: value for name, value in metadata.items()}


def _store(run_folder: Path, entry: Entry, key: str, made_with: code.Code) -> None:
    made = {"version": FIRST_VERSION} | _renamed(entry.metadata) | {"key": key, "code": made_with}
    with storage.replacing(run_folder / IMPORTED_ENTRIES / entry_name(made)) as folder:
        shutil.copytree(entry.folder, folder)
        if made["version"] in (FIRST_VERSION, "0.2.0") and (folder / WEIGHTS).exists():
            _update_weights(folder / WEIGHTS)
        seal(folder, made)


def _update_weights(path: Path) -> None:
    """Version 0.1 held the first layers under `reader`, and 0.2 left out a direction of an LSTM that nothing read."""
    weights = {name.removeprefix("reader."): weight for name, weight in load_file(path).items()}
    for name in [name for name in weights if name.startswith("lstm.") and name.endswith("_l0")]:
        weights.setdefault(f"{name}_reverse", np.zeros_like(weights[name]))
    save_file(weights, path)
