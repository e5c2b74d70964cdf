"""A task's scoreboard: it runs methods through the cache, and records those that are the study's own.

A method that differs from the one that the run recorded under its name is a *variant*. It stands beside the
original, and like a reader's own method it never reaches the run's files.
"""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from lib import __version__
from lib.data.vectors import WordVectors
from lib.errors import StudyError, TooLittleData
from lib.study import definitions, records, status, variants
from lib.study.cache import Entry, read_entry
from lib.study.definitions import Experiment
from lib.study.fingerprint import UnknownCode, fingerprint
from lib.study.inputs import SPLIT_BY
from lib.study.records import Ledger, Result
from lib.study.statistics import Estimate
from lib.study.steps import InPlace
from lib.training.method import is_estimator, parts

if TYPE_CHECKING:
    from lib.study.workbench import Study


class Board:
    name: str
    quality_name: str
    their_data: str
    predictions: str  # the file in a cache entry
    saved_model: str  # what its steps are called
    known_by_attribute = True

    def __init__(self, study: Study) -> None:
        self.study, self.inputs, self.cache, self.folder = study, study.inputs, study.cache, study.run.folder
        self.ledger = Ledger(self.folder, self.cache.folder, self.name)
        self.skipped: dict[str, str] = {}
        self.own: list[str] = []  # the reader's methods
        self.variants: dict[str, dict[str, list[Result]]] = {}  # all that were tried, by name and label
        self._entered: dict[str, tuple[str, Experiment]] = {}  # each with the settings of the time
        self._labelled: dict[str, str] = {}  # the key that first got each variant's label
        self._defined: dict[tuple[str, str], Experiment] = {}
        self._results: dict[tuple[str, str], list[Result]] = {}

    def step(self, method: Any, **options: Any) -> tuple:
        """The work and the inputs of the cached step that runs a method."""
        raise NotImplementedError

    def rows(self, method: Any, result: Result) -> list[dict[str, Any]]:
        """A result's scores, with a row for each split and protocol."""
        raise NotImplementedError

    def table(self, *names: str, split: str = "test") -> pd.DataFrame:
        raise NotImplementedError

    def estimate(self, results: list[Result], split: str = "test") -> Estimate:
        """The task's headline score."""
        raise NotImplementedError

    @property
    def label(self) -> str:
        return self.inputs.label(self.name)

    @property
    def vectors(self) -> WordVectors:
        return self.inputs.vectors(self.name)

    @property
    def names(self) -> list[str]:
        """The study's own methods."""
        return definitions.names(self.name)

    def run(self, name: str, method: Any, **options: Any) -> pd.DataFrame:
        """Fit a method unless it is cached, and score it. Return its main scores."""
        self._enter(name, Experiment(method, options))
        try:
            return self.table(name)
        except BaseException:  # a method that failed must not fail every later leaderboard too
            del self._entered[name]
            self.own = [other for other in self.own if other != name]
            raise

    def add(self, name: str, method: Any) -> None:
        """Enter a method of your own under a new name. It runs when its scores are first asked for."""
        if name in self.names:
            raise StudyError(f"The study already has a method named {name}. Choose another name.")
        self._enter(name, Experiment(method))

    def method(self, name: str) -> Any:
        """The untrained method, as it is now defined and set."""
        method = self._experiment(name).method
        return clone(method) if is_estimator(method) else method

    def results(self, name: str) -> list[Result]:
        """A result for each training seed, of the method as it is now. There are none if it was skipped."""
        if (moment := (name, self._settings)) not in self._results:
            try:
                self._results[moment] = self._resolve(name)
            except TooLittleData as reason:
                self._results[moment], self.skipped[name] = [], f"{name} was skipped: {reason}"
                if self._is_the_runs(name) and self._is_as_packaged(name):
                    self.ledger.add_rows(
                        "skipped", [{"task": self.name, "method": name, "reason": str(reason)}]
                    )
                print(self.skipped[name])
        return self._results[moment]

    def shown(self, *names: str) -> dict[str, list[Result]]:
        """Results by label: each method's recorded original, and beside it every variant that was tried."""
        found: dict[str, list[Result]] = {}
        for name in names:
            now = {result.label: self.results(name) for result in self.results(name)}
            if not self.inputs.is_recut(self.name):  # scores on other splits don't belong side by side
                found |= {name: now.get(name) or self.ledger.stored(name)} | self.variants.get(name, {})
            found |= now
        return {label: results for label, results in found.items() if results}

    def label_of(self, name: str) -> str:
        return next((result.label for result in self.results(name)), name)

    def measured(self, *names: str) -> list[str]:
        """Those of `names` that could be run."""
        return [name for name in names if self.results(name)]

    def quality(self, name: str, split: str = "test") -> Estimate:
        return (
            self.estimate(found, split)
            if (found := self.results(name))
            else Estimate.missing(self.skipped[name])
        )

    def leaderboard(self, *names: str, split: str = "test") -> dict[str, Estimate]:
        """The headline score of these methods, of their variants, and of the reader's own."""
        return {label: self.estimate(found, split) for label, found in self.shown(*names, *self.own).items()}

    def history(self, *names: str) -> pd.DataFrame:
        """The training loss as training went on, and at each check the validation scores."""
        rows = [
            {"method": label, "train_loss": np.nan} | row
            for label, results in self.shown(*names).items()
            for row in results[0].facts["history"]
        ]
        return (
            pd.DataFrame(rows)
            if rows
            else pd.DataFrame(columns=["method", "train_loss", "step", "epoch", "bce"])
        )

    def last_check(self, name: str) -> pd.Series:
        """The end of one method's history: its step, its epoch and its validation scores."""
        history = self._first(name).facts["history"]
        return pd.Series(
            dict.fromkeys(["step", "epoch", "recall_at_5"], np.nan) | (history[-1] if history else {})
        )

    def trial(self, name: str, method: Any, **options: Any) -> Result:
        """Run a method through the cache without entering it, as one point of a sweep."""
        return self._computed(name, name, self.study.settings["seed"], method, options)

    def train_only(self, name: str) -> dict[int, float]:
        """Fill the cache, record nothing, and return each seed's seconds. Processes may do this together."""
        experiment = self._experiment(name)
        return {
            seed: self._entry(name, method, experiment.options).about["training"]["seconds"]
            for seed, method in self._by_seed(name).items()
        }

    def record(self, table: str, rows: Iterable[dict[str, Any]]) -> None:
        """Add rows to a result file, but only those of the study's own methods, unedited."""
        if self.study.settings == self.study.run.settings:
            rows = list(rows)
            names = {row["method"] for row in rows}
            unedited = {name for name in names if self._is_the_runs(name) and self.label_of(name) == name}
            self.ledger.add_rows(table, [row for row in rows if row["method"] in unedited])

    def caption(
        self, *names: str, split: str | None = "test", intervals: bool = True, theirs: bool = False
    ) -> str:
        """Says which data, vectors and models stand behind a figure of these methods."""
        pieces = [part for name in names for part in parts(self._experiment(name).method)]
        used = [part.name for part in pieces if isinstance(getattr(part, "name", None), str)]
        used += [size for part in pieces for size in re.findall(r"\d+ x \d+ BiLSTM", model_of(part))]
        older = {r.facts["version"] for name in names if split for r in self.results(name) if r.is_stored}
        return (
            f"Data: {self.label}{f', {split} split' if split else ''}."
            + (f" Models: {', '.join(dict.fromkeys(used))}." if used else "")
            + (" Intervals: 95% bootstrap." if intervals and split else "")
            + (f" Stored results of question-study {', '.join(sorted(older))}." if older else "")
            + (f" The report had {self.their_data}." if theirs else "")
        )

    def _scores(self, names: Iterable[str], split: str, by: list[str]) -> pd.DataFrame:
        """Means over the seeds."""
        results = [result for each in self.shown(*names).values() for result in each]
        rows = [row | {"version": result.facts["version"]} for result in results for row in result.rows]
        if not (rows := [row for row in rows if row["split"] == split]):
            return pd.DataFrame(columns=[*by, "model", "version"]).set_index(by)
        grouped = pd.DataFrame(rows).groupby(by, sort=False)
        return (
            grouped[["model"]].first().join(grouped.mean(numeric_only=True)).join(grouped["version"].first())
        )

    def _marked(self, table: pd.DataFrame, versions: pd.Series) -> pd.DataFrame:
        """A table to show: without empty columns, and saying which results another version made."""
        table = table.assign(**{"made by version": versions.where(versions != __version__)})
        return table.dropna(axis=1, how="all")

    @property
    def _settings(self) -> str:
        return repr(self.study.settings)

    def _enter(self, name: str, experiment: Experiment) -> None:
        if not isinstance(name, str) or not name.strip():
            raise StudyError(f"A method's name must be text, and {name!r} is not.")
        experiment.method = self._adapted(experiment.method)
        self._entered[name] = self._settings, experiment
        self._results = {moment: results for moment, results in self._results.items() if moment[0] != name}
        if not self._is_the_runs(name) and name not in self.own:
            self.own.append(name)

    def _adapted(self, method: Any) -> Any:
        """A copy that later changes to the reader's object don't reach."""
        return clone(method) if is_estimator(method) else method

    def _experiment(self, name: str) -> Experiment:
        settings, entered = self._entered.get(name, ("", None))
        if entered and (settings == self._settings or name in self.own):
            return entered
        if name not in self.names:
            close = difflib.get_close_matches(name, [*self.names, *self.own], 3) or self.names
            raise StudyError(f"There is no {self.name} method named {name}. Try {', '.join(close)}.")
        if (moment := (name, self._settings)) not in self._defined:
            self._defined[moment] = definitions.experiment(self.name, name, self.study.given)
        return self._defined[moment]

    def _seeds_of(self, name: str) -> int:
        return self.study.settings["seeds"]

    def _by_seed(self, name: str) -> dict[int, Any]:
        """A copy for each training seed. A method that draws no random numbers is run once."""
        method = self._experiment(name).method
        first, settings = self.study.settings["seed"], method.get_params() if is_estimator(method) else {}
        seeds = {
            key: value
            for key, value in settings.items()
            if key.split("__")[-1] == "seed" and isinstance(value, int)
        }
        later = {
            first + n: clone(method).set_params(**{key: value + n for key, value in seeds.items()})
            for n in range(1, self._seeds_of(name) if seeds else 1)
        }
        return {first if seeds else self.study.run.settings["seed"]: method} | later

    def _key(self, name: str) -> str:
        experiment = self._experiment(name)
        try:
            methods = self._by_seed(name).values()
            return fingerprint([self.step(_keyable(method), **experiment.options) for method in methods])
        except UnknownCode:
            return os.urandom(8).hex()

    def _listing(self, name: str) -> variants.Listing:
        experiment, settings = self._experiment(name), self.study.settings
        more = {key: settings[key] for key in SPLIT_BY[self.name]} | experiment.options
        return variants.listing(experiment.method, **more, seeds=len(self._by_seed(name)))

    @property
    def _packaged(self) -> Board:
        """The board on which every method is as its notebook and the run's settings have it."""
        return getattr(self.study.untouched, self.name)

    def _is_the_runs(self, name: str) -> bool:
        return name in self.names and self.ledger.knows(name)

    def _is_as_packaged(self, name: str) -> bool:
        return self._key(name) == self._packaged._key(name)

    def _resolve(self, name: str) -> list[Result]:
        if not self._is_the_runs(name):
            return self._all_seeds(name, name)
        record, key = self.ledger.record_of(name), self._key(name)
        cells = definitions.source_digest(self.name, name)
        if record.get("cells") == cells and self._is_as_packaged(name):
            record = self.ledger.settle(name, key, self._listing(name))
        if key == record.get("stands_for") and (stored := self.ledger.stored(name)):
            return stored
        # Only `question-study run` may put a new result in the place of a recorded one.
        may_record = status.under_runner() or (not record and self.ledger.knows(name, cells))
        if key in (record.get("key"), record.get("stands_for")) or (
            may_record and self._is_as_packaged(name)
        ):
            results = self._all_seeds(name, name)
            if status.under_runner() or not self.ledger.stored(name):
                self.ledger.file_away(name, results, key=key, settings=self._listing(name))
            return results
        original = record.get("settings") or self._packaged._listing(name)
        label = variants.label(name, original, self._listing(name), key)
        if self._labelled.setdefault(label, key) != key:  # as after two edits of a function that is new
            label = f"{label[:-1]}, {key[:4]})"
        results = self._all_seeds(name, label)
        if not self.inputs.is_recut(self.name):
            self.variants.setdefault(name, {})[label] = results
        return results

    def _all_seeds(self, name: str, label: str) -> list[Result]:
        experiment = self._experiment(name)
        by_seed = self._by_seed(name).items()
        results = [self._computed(name, label, seed, method, experiment.options) for seed, method in by_seed]
        for row in (row for result in results for row in result.rows if len(results) > 1):
            if (
                row.get("protocol", "clusters") == "clusters"
            ):  # the headline score, with the seeds resampled too
                pooled = self.estimate(results, row["split"])
                row |= {"low_over_seeds": pooled.low, "high_over_seeds": pooled.high}
        return results

    def _entry(self, name: str, method: Any, options: dict[str, Any]) -> Entry:
        work, *inputs = self.step(_keyable(method), **options)
        return self.cache.step(f"{self.saved_model} {name}", work, *inputs, shared=True)

    def _computed(self, name: str, label: str, seed: int, method: Any, options: dict[str, Any]) -> Result:
        return self.scored(label, seed, method, self._entry(name, method, options))

    def scored(self, label: str, seed: int, method: Any, entry: Entry) -> Result:
        """The result that a cache entry holds."""
        facts = {"history": [], "version": records.FIRST_VERSION}
        facts |= {key: entry.about[key] for key in (*facts, "training", "searching") if key in entry.about}
        result = Result(label, seed, entry / self.predictions, entry.folder, facts)
        about = {"method": label, "model": model_of(method) or type(method).__name__, "seed": seed}
        result.rows = [
            about | row | {"data": self.label, "version": facts["version"]}
            for row in self.rows(method, result)
        ]
        return result

    def _first(self, name: str) -> Result:
        if not (results := self.results(name)):
            raise StudyError(self.skipped[name])
        return results[0]

    def _kept_in(self, name: str) -> Path:
        """The folder with what a method kept of its training: its cache entry, or else the run's own."""
        result = self._first(name)
        return result.folder if result.folder and read_entry(result.folder) else self.folder


def model_of(method: Any) -> str:
    return model if isinstance(model := getattr(method, "model", ""), str) else ""


def _keyable(method: Any) -> Any:
    return method if is_estimator(method) else InPlace(method)
