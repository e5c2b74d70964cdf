"""A run's result files: its tables, its predictions, and `methods.json`, which says what stands under each name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lib import StudyError, storage
from lib.code import Code
from lib.definitions import TASKS
from lib.store import read_arrays, slug

FORMAT_VERSION = 3
# The saved models of these methods are installed in the run's folder, where `tag` and `match` find them.
INSTALLED = {
    ("tagging", "best"): "tagger",
    ("matching", "best"): "matcher",
    ("matching", "best-detector"): "detector",
}
Listing = dict[str, list[str]]  # for each setting: how it reads, and a hash that also sees into its code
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


def path(folder: Path) -> Path:
    return folder / "methods.json"


def read(folder: Path) -> dict[str, Any]:
    """For each task, its records by their ids."""
    if not path(folder).exists():
        return _parsed(folder)
    with storage.lock(path(folder)):  # on Windows, a file that is being read can't be replaced
        return _parsed(folder)


def _parsed(folder: Path) -> dict[str, Any]:
    blank: dict[str, Any] = {"format_version": FORMAT_VERSION} | {task: {} for task in TASKS}
    content = blank | storage.read_json(path(folder), {})
    if content["format_version"] > FORMAT_VERSION:
        raise StudyError(f"The run {folder.name} was made by a later question-study. Upgrade to open it.")
    return content


@contextmanager
def editing(folder: Path) -> Iterator[dict[str, Any]]:
    with storage.lock(path(folder)):
        yield (content := _parsed(folder))
        if content != storage.read_json(path(folder)):  # writing takes ten times as long as reading
            storage.write_json(path(folder), content)


@dataclass(eq=False)
class Result:
    """One method at one training seed."""

    label: str
    seed: int
    read: Callable[[], dict[str, np.ndarray]]  # gives its predictions
    metadata: dict[str, Any]  # its times and history, and the version, precision and device that made it
    rows: list[dict[str, Any]] = field(default_factory=list)
    method: Any = None  # untrained; only a trial has it

    @property
    def model(self) -> str:
        return self.rows[0].get("model", "") if self.rows else ""

    @cached_property
    def predictions(self) -> dict[str, np.ndarray]:
        return self.read()


@dataclass
class Record:
    """One form of a method, and its results once it has any."""

    id: str  # an original's is its name
    name: str
    keys: list[str]  # for each training seed
    code: Code
    splits: str  # a digest of the ids and labels that it is scored on
    settings: Listing
    results: list[dict[str, Any]] = field(default_factory=list)  # each with its seed, metadata and rows

    def made(self) -> list[tuple[str, dict[str, Any]]]:
        """Each result's key and metadata."""
        return [(key, each["metadata"]) for key, each in zip(self.keys, self.results, strict=False)]

    @property
    def precision(self) -> str | None:
        return self.results[0]["metadata"].get("precision", "unknown") if self.results else None


@dataclass
class RunResults:
    """One task's records in a folder, with their predictions."""

    folder: Path
    task: str
    _last_read: tuple[bytes, dict[str, Record]] = field(default=(b"", {}), init=False, repr=False)

    def records(self) -> dict[str, Record]:
        """It is asked for several times a method, so the file is parsed only when it has changed."""
        if not (file := path(self.folder)).exists():
            return {}
        with storage.lock(file):
            if (stored := file.read_bytes()) != self._last_read[0]:
                parsed = _parsed(self.folder)[self.task]
                self._last_read = stored, {id: Record(**each) for id, each in parsed.items()}
        return self._last_read[1]

    def load(self, record: Record, label: str) -> list[Result]:
        """A record's results, if their predictions are still there."""
        results = []
        for each in record.results:
            if not (file := self.predictions(record, each["seed"])).exists():
                return []
            rows = [row | {"method": label} for row in each["rows"]]
            results.append(Result(label, each["seed"], partial(read_arrays, file), each["metadata"], rows))
        return results

    def save(self, record: Record, results: list[Result]) -> None:
        for result in results:
            self.save_predictions(record, result.seed, result.predictions)
        kept = [{"seed": each.seed, "metadata": each.metadata, "rows": each.rows} for each in results]
        self.add([replace(record, results=kept)])

    def save_predictions(self, record: Record, seed: int, arrays: dict[str, Any]) -> None:
        with storage.replacing(self.predictions(record, seed)) as file:
            np.savez_compressed(file, **arrays)

    def add(self, records: list[Record]) -> None:
        """They take the place of any with their ids."""
        with editing(self.folder) as content:
            content[self.task] |= {record.id: vars(record) for record in records}

    def remove(self, record: Record) -> None:
        with editing(self.folder) as content:
            content[self.task].pop(record.id, None)
        for each in record.results:
            storage.remove(self.predictions(record, each["seed"]))

    def predictions(self, record: Record, seed: int) -> Path:
        return self.folder / "predictions" / f"{self.task}-{slug(record.id)[-100:]}-{seed}.npz"
