"""A run's result files: its tables, and `methods.json`, which says what stands under each method's name.

A record has the cache `key` and the `settings` of its method, and a result for each seed. A result that other code
made is first tied to its method's `cells`, and from its first use on `stands_for` the key that this code gives.
"""

import filecmp
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lib import StudyError, storage
from lib.definitions import TASKS

FORMAT_VERSION = 2
SERVED = ("best", "best-detector")  # the models that these save are copied into the run's folder
ONLY_IN_PIECES = {
    "folds": ["method", "fold"],
    "pooled": ["method"],
    "gaps": ["experiment", "condition"],
    "queries": ["method", "score"],
    "rivals": ["method"],
    "beyond": ["experiment", "method", "condition", "score"],
}
KEYS = {
    "tagging": ["method", "seed", "split"],
    "matching": ["method", "seed", "split", "protocol"],
    "ablation": ["method", "vectors", "alpha", "split", "protocol"],
    "claims": ["claim", "protocol", "comparison"],
    "learning_curves": ["method", "n_train"],
    "corpus_growth": ["method", "corpus"],
    "detection": ["method", "data", "split"],
    "groups": ["method", "split"],
    "domains": ["data", "task", "method", "score"],
    "replication": ["task", "method", "score"],
    "verdicts": ["claim"],
    "advice": ["task"],
    **ONLY_IN_PIECES,
    "benchmarks": ["name"],
    "finetune": ["method", "seconds"],
    "scale": ["step", "questions"],
    "skipped": ["task", "method"],
}


def read_table(folder: Path, table: str) -> pd.DataFrame:
    """The table, or an empty one. Only an empty cell counts as missing."""
    try:
        return pd.read_csv(folder / f"{table}.csv", keep_default_na=False, na_values=[""])
    except (FileNotFoundError, pd.errors.EmptyDataError):
        return pd.DataFrame(columns=KEYS[table])


def add_rows(folder: Path, table: str, rows: Any, *, whole: bool = False) -> None:
    """Add rows, in place of any earlier ones with the same keys, or of the `whole` table."""
    path, new = folder / f"{table}.csv", pd.DataFrame(rows).map(_as_stored)
    new = new[[*KEYS[table], *new.columns.difference(KEYS[table], sort=False)]] if whole else new
    with storage.lock(path):
        before = read_table(folder, table)
        if len(before) and not whole:
            both = pd.concat([before, new], ignore_index=True)
            first_seen = both.groupby(KEYS[table], sort=False, dropna=False).ngroup()
            new = both.loc[first_seen.drop_duplicates(keep="last").sort_values().index]
        write_table(folder, table, new)


def write_table(folder: Path, table: str, rows: pd.DataFrame) -> None:
    storage.write_text(folder / f"{table}.csv", rows.map(_as_stored).to_csv(index=False, lineterminator="\n"))


def _as_stored(value: Any) -> Any:
    if isinstance(value, str):
        return storage.as_text(value)
    return round(value, 6) if isinstance(value, float) else value


def earlier(folder: Path) -> list[Path]:
    """What a run's folder has held before, the latest first: RUN.previous, then RUN.previous-N down to 1."""
    numbered = (path for path in folder.parent.glob(f"{folder.name}.previous-*") if _number(path))
    paths = [folder.with_name(f"{folder.name}.previous"), *sorted(numbered, key=_number, reverse=True)]
    return [path for path in paths if path.exists()]


def room_beside(folder: Path) -> Path:
    """Free the name RUN.previous, by giving what has it the next number. Its figures follow."""
    latest, number = (
        folder.with_name(f"{folder.name}.previous"),
        max(map(_number, earlier(folder)), default=0),
    )
    figures = folder.parent.with_name("figures") / latest.name
    for path in filter(Path.exists, (latest, figures)):
        while path.with_name(f"{latest.name}-{number + 1}").exists():
            number += 1
        path.rename(path.with_name(f"{latest.name}-{number + 1}"))
    return latest


def _number(path: Path) -> int:
    digits = path.name.rpartition(".previous-")[2]
    return int(digits) if digits.isdecimal() else 0


def is_same(first: Path, second: Path, files: str = "*") -> bool:
    """Whether the second folder has these files of the first, with the same content."""
    names = [path.name for path in first.glob(files)]
    return bool(names) and filecmp.cmpfiles(first, second, names, shallow=False)[0] == names


def path(folder: Path) -> Path:
    return folder / "methods.json"


def read(folder: Path) -> dict[str, Any]:
    """A record for each task's methods; the notebooks' `cells`; an import's `experiments` and `inherited` steps."""
    blank = {"format_version": FORMAT_VERSION, "inherited": {}, "experiments": {}}
    content = blank | {task: {} for task in TASKS} | storage.read_json(path(folder), {})
    if content["format_version"] > FORMAT_VERSION:
        raise StudyError(f"The run {folder.name} was made by a later question-study. Upgrade to open it.")
    return content


@contextmanager
def editing(folder: Path) -> Iterator[dict[str, Any]]:
    with storage.lock(path(folder)):
        content = read(folder)
        yield content
        content["format_version"] = FORMAT_VERSION
        if content != storage.read_json(path(folder)):  # writing takes ten times as long as reading
            storage.write_json(path(folder), content)


@dataclass(eq=False)
class Result:
    """One method at one training seed."""

    label: str
    seed: int
    file: Path  # its predictions
    folder: Path | None  # its entry in the cache
    facts: dict[
        str, Any
    ]  # its times and history, and the version, precision, device and libraries that made it
    rows: list[dict[str, Any]] = field(default_factory=list)
    is_stored: bool = False  # read from the run's files, not the cache
    method: Any = None  # untrained

    @property
    def model(self) -> str:
        return self.rows[0].get("model", "") if self.rows else ""

    @cached_property
    def found(self) -> dict[str, np.ndarray]:
        with np.load(self.file) as file:
            return dict(file)


@dataclass
class Ledger:
    """One task's recorded results: their rows, their predictions, and any model that can be saved."""

    folder: Path
    cache: Path
    task: str
    is_running: bool
    _last_read: tuple[bytes, dict[str, Any]] | None = field(default=None, init=False, repr=False)

    def record_of(self, name: str) -> dict[str, Any]:
        return self._content()[self.task].get(name, {})

    def knows(self, name: str, cells: str | None = None) -> bool:
        """Whether the notebooks had this method, with these cells, when the run was made. A later save is an edit."""
        known = self._content().get("cells", {}).get(self.task)
        return known is None or (name in known and cells in (None, known[name]))

    def stored(self, name: str) -> list[Result]:
        """The results under this name, if their predictions are still there."""
        results = []
        for kept in self.record_of(name).get("results", ()):
            file, entry = (
                self._predictions(name, kept["seed"]),
                self.cache / kept["entry"] if kept["entry"] else None,
            )
            results.append(
                Result(name, kept["seed"], file, entry, kept["facts"], kept["rows"], is_stored=True)
            )
        return results if all(result.file.exists() for result in results) else []

    def file_away(self, name: str, results: list[Result], **record: Any) -> None:
        for result in results:
            with storage.replacing(self._predictions(name, result.seed)) as partial:
                shutil.copyfile(result.file, partial)
        if results[0].folder:
            self.serve(name, results[0].folder)
        self.add_rows(self.task, [row for result in results for row in result.rows])
        kept = [
            {"seed": r.seed, "entry": r.folder and r.folder.name, "facts": r.facts, "rows": r.rows}
            for r in results
        ]
        if (record := record | {"results": kept}) != self.record_of(name):
            with editing(self.folder) as content:
                content[self.task][name] = record

    def serve(self, name: str, entry: Path) -> None:
        """Copy the entry's saved model into the run. One that it replaces is kept, wherever that came from."""
        for model in entry.glob("*/") if name in SERVED else ():
            if is_same(model, served := self.folder / model.name):
                continue
            if served.is_dir() and not any(is_same(served, run / model.name) for run in earlier(self.folder)):
                storage.copy_folder(served, (kept := room_beside(self.folder)) / model.name)
                if (self.folder / "run.json").exists():
                    shutil.copy(self.folder / "run.json", kept)
            storage.copy_folder(model, served)

    def settle(self, name: str, key: str, settings: dict) -> dict[str, Any]:
        """From now on, any change to the method's key is an edit."""
        with editing(self.folder) as content:
            record = content[self.task][name]
            record |= {
                "cells": None,
                "stands_for": None if key == record.get("key") else key,
                "settings": settings,
            }
        return record

    def add_rows(self, table: str, rows: list[dict[str, Any]]) -> None:
        """Outside `question-study run`, only for methods that the table lacks."""
        if not self.is_running:
            present = set(read_table(self.folder, table)["method"])
            rows = [row for row in rows if row["method"] not in present]
        if rows:
            add_rows(self.folder, table, rows)

    def _content(self) -> dict[str, Any]:
        """It is asked for several times a method, so the file is parsed only when it has changed."""
        stored = file.read_bytes() if (file := path(self.folder)).is_file() else b""
        if not self._last_read or self._last_read[0] != stored:
            self._last_read = stored, read(self.folder)
        return self._last_read[1]

    def _predictions(self, name: str, seed: int) -> Path:
        safe = "".join(letter if letter.isalnum() else "-" for letter in name)
        return self.folder / "predictions" / f"{self.task}-{safe}-{seed}.npz"
