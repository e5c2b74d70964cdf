"""`methods.json`: which result stands under each method's name in a run, and what made it.

A record has the cache `key` and the `settings` of its method, and a result for each seed. A result that other code
made is first tied to its method's `cells`, and from its first use on `stands_for` the key that this code gives.
"""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lib import __version__
from lib.errors import StudyError
from lib.study import result_files, status, storage
from lib.study.run import TASK_INPUTS

FORMAT_VERSION = 1
SERVED = ("best", "best-detector")
SAVED_MODELS = ("tagger", "matcher", "detector")  # the folders that `tag`, `match` and `duplicates` read
FIRST_VERSION = "0.1.0"  # it kept no such file, and its results don't name it
# Keys are comparable only between runs of the same code on the same Python.
RELEASE = f"{__version__} on Python {sys.version_info.major}.{sys.version_info.minor}"


def path(folder: Path) -> Path:
    return folder / "methods.json"


def read(folder: Path) -> dict[str, Any]:
    """For each task, a record for each method; the notebooks' `cells`; and the steps `inherited` by an import."""
    blank = {"format_version": FORMAT_VERSION, "opened_with": RELEASE, "inherited": {}}
    content = blank | {task: {} for task in TASK_INPUTS} | storage.read_json(path(folder), {})
    if content["format_version"] > FORMAT_VERSION:
        raise StudyError(f"The run {folder.name} was made by a later question-study. Upgrade to open it.")
    return content


@contextmanager
def editing(folder: Path) -> Iterator[dict[str, Any]]:
    with storage.lock(path(folder)):
        content = read(folder)
        yield content
        if content != storage.read_json(path(folder)):  # writing takes ten times as long as reading
            storage.write_json(path(folder), content)


@dataclass(eq=False)
class Result:
    """One method at one training seed."""

    label: str
    seed: int
    file: Path  # its predictions
    folder: Path | None  # its entry in the cache
    facts: dict[str, Any]  # its times and history, and the version that made it
    rows: list[dict[str, Any]] = field(default_factory=list)
    is_stored: bool = False  # read from the run's files, not the cache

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
        is_served = name in SERVED
        for result in results:
            with storage.replacing(self._predictions(name, result.seed)) as partial:
                shutil.copyfile(result.file, partial)
        for kind in SAVED_MODELS:
            if is_served and results[0].folder and (model := results[0].folder / kind).is_dir():
                storage.copy_folder(model, self.folder / kind)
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
        if not status.under_runner():
            present = set(result_files.read(self.folder, table)["method"])
            rows = [row for row in rows if row["method"] not in present]
        if rows:
            result_files.record(self.folder, table, rows)

    def _content(self) -> dict[str, Any]:
        """It is asked for several times a method, so the file is parsed only when it has changed."""
        stored = file.read_bytes() if (file := path(self.folder)).is_file() else b""
        if not self._last_read or self._last_read[0] != stored:
            self._last_read = stored, read(self.folder)
        return self._last_read[1]

    def _predictions(self, name: str, seed: int) -> Path:
        safe = "".join(letter if letter.isalnum() else "-" for letter in name)
        return self.folder / "predictions" / f"{self.task}-{safe}-{seed}.npz"
