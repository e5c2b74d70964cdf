"""What the two tasks' experiments share."""

from __future__ import annotations

import dataclasses
import difflib
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pandas as pd

from lib.data.vectors import WordVectors
from lib.errors import StudyError, TooLittleData
from lib.pretrained import Pretrained
from lib.study import storage, tables
from lib.study.cache import Entry
from lib.study.inputs import Inputs
from lib.study.statistics import Estimate


class Task:
    """Looks methods up by name, runs them through the cache, and remembers which were skipped."""

    name: str
    quality_name: str
    their_data: str

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.cache, self.settings, self.folder = (
            inputs,
            inputs.cache,
            inputs.settings,
            inputs.run.folder,
        )
        self.added: dict[str, Any] = {}
        self.skipped: dict[str, str] = {}
        self._results: dict[str, list] = {}

    def catalogue(self, seed: int) -> Mapping[str, Callable[[], Any]]:
        raise NotImplementedError

    def _compute(self, name: str, seed: int) -> Any:
        raise NotImplementedError

    def quality(self, name: str, split: str = "test") -> Estimate:
        """The task's headline score."""
        raise NotImplementedError

    def costs(self) -> pd.Series:
        """Processor seconds of every method in the catalogue that could be run."""
        raise NotImplementedError

    @property
    def label(self) -> str:
        return self.inputs.label(self.name)

    def add(self, name: str, method: Any) -> None:
        """Enter a method of your own under a new name. One written in a notebook is never cached."""
        if name in self.catalogue(0):
            raise StudyError(f"The study already has a method named {name}. Choose another name.")
        self.added[name] = method
        self._results.pop(name, None)
        self.skipped.pop(name, None)

    def method(self, name: str, seed: int | None = None) -> Any:
        """The untrained method, as this run's settings make it."""
        if name in self.added:
            return self.added[name]
        catalogue = self.catalogue(self.settings["seed"] if seed is None else seed)
        if name not in catalogue:
            close = difflib.get_close_matches(name, catalogue, 3) or catalogue
            raise StudyError(f"There is no {self.name} method named {name}. Try {', '.join(close)}.")
        return catalogue[name]()

    def seeds(self, name: str) -> range:
        """A method that draws no random numbers is run once, whatever `seeds` says."""
        trained = any(hasattr(part, "seed") for part in _parts(self.method(name)))
        repeats = self.settings["seeds"] if name not in self.added and trained else 1
        return range(self.settings["seed"], self.settings["seed"] + repeats)

    def results(self, name: str) -> list:
        """A result for each training seed, computed if need be. There are none if the method was skipped."""
        if name not in self._results:
            try:
                self._results[name] = [self._compute(name, seed) for seed in self.seeds(name)]
            except TooLittleData as reason:
                self._results[name], self.skipped[name] = [], f"{name} was skipped: {reason}"
                tables.record(
                    self.folder, "skipped", [{"task": self.name, "method": name, "reason": str(reason)}]
                )
                print(self.skipped[name])
        return self._results[name]

    def measured(self, *names: str) -> list[str]:
        """Those of `names` that could be run."""
        return [name for name in names if self.results(name)]

    def caption(
        self, *names: str, split: str | None = "test", intervals: bool = True, theirs: bool = False
    ) -> str:
        """Says which data, vectors and models stand behind a figure of these methods."""
        parts = [part for name in names for part in _parts(self.method(name))]
        used = [part.name for part in parts if isinstance(part, WordVectors | Pretrained)]
        used += [
            size for part in parts for size in re.findall(r"\d+ x \d+ BiLSTM", getattr(part, "model", ""))
        ]
        return (
            f"Data: {self.label}{f', {split} split' if split else ''}."
            + (f" Models: {', '.join(dict.fromkeys(used))}." if used else "")
            + (" Intervals: 95% bootstrap." if intervals and split else "")
            + (f" The report had {self.their_data}." if theirs else "")
        )

    def _keep_predictions(self, entry: Entry, file: str, name: str, seed: int) -> None:
        safe = "".join(letter if letter.isalnum() else "-" for letter in name)
        with storage.replacing(self.folder / "predictions" / f"{self.name}-{safe}-{seed}.npz") as partial:
            partial.write_bytes((entry / file).read_bytes())


def _parts(method: Any) -> Iterator[Any]:
    """A method, and the recipes, vectors and models that it is made of."""
    yield method
    if isinstance(method, list | tuple):
        for member in method:
            yield from _parts(member)
    elif dataclasses.is_dataclass(method):
        for field in dataclasses.fields(method):
            yield from _parts(getattr(method, field.name))
