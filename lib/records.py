"""A run's result files: its tables, and `methods.json`, which says what stands under each method's name.

A record has the cache `key` and the `settings` of its method, and a result for each seed. A result that other code
made is first tied to its method's `cells`, and from its first use on `stands_for` the key that this code gives.
"""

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
    "rivals": ["method"],
    "beyond": ["experiment", "method", "condition", "score"],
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
        earlier = read_table(folder, table)
        if len(earlier) and not whole:
            both = pd.concat([earlier, new], ignore_index=True)
            first_seen = both.groupby(KEYS[table], sort=False, dropna=False).ngroup()
            new = both.loc[first_seen.drop_duplicates(keep="last").sort_values().index]
        write_table(folder, table, new)


def write_table(folder: Path, table: str, rows: pd.DataFrame) -> None:
    storage.write_text(folder / f"{table}.csv", rows.map(_as_stored).to_csv(index=False, lineterminator="\n"))


def _as_stored(value: Any) -> Any:
    if isinstance(value, str):
        return storage.as_text(value)
    return round(value, 6) if isinstance(value, float) else value


def path(folder: Path) -> Path:
    return folder / "methods.json"


def read(folder: Path) -> dict[str, Any]:
    """For each task, a record for each method; the notebooks' `cells`; and the steps `inherited` by an import."""
    blank = {"format_version": FORMAT_VERSION, "inherited": {}}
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
        for model in results[0].folder.glob("*/") if name in SERVED and results[0].folder else ():
            storage.copy_folder(model, self.folder / model.name)
        self.add_rows(self.task, [row for result in results for row in result.rows])
        kept = [
            {"seed": r.seed, "entry": r.folder and r.folder.name, "facts": r.facts, "rows": r.rows}
            for r in results
        ]
        if (record := record | {"results": kept}) != self.record_of(name):
            with editing(self.folder) as content:
                content[self.task][name] = record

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
