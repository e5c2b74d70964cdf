"""A task's board runs methods through the store, and keeps their results under their names.

When a run is made, it notes the key of each of the study's methods: that is the name's *original*. A result is served
if its key is that of the method as it is now, and the code that made it is today's or an accepted one. A method with
any other key or code is a *variant*, which stands beside the original and never reaches the run's tables.
"""

from __future__ import annotations

import difflib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from sklearn.base import clone

from lib import StudyError, TooLittleData, __version__, definitions, records, variants
from lib.context import asked_precision
from lib.data import LazyVectors, WordVectors, splits_digest
from lib.definitions import MethodSpec
from lib.keys import ONCE, Data, plain_digest
from lib.method import is_estimator, model_of
from lib.records import INSTALLED, Record, Result, RunResults
from lib.stats import Estimate
from lib.store import Entry
from lib.variants import ORIGINAL, name_in

if TYPE_CHECKING:
    from lib.study import Study

KEPT = (
    "training searching chosen history version commit machine precision device libraries uses_cluster_splits"
)


@dataclass(eq=False)
class Trained(Data):
    """A trained method as the input of a cached step, which calls it for the method if it has to compute."""

    digest: tuple  # the step that trains it
    fetch: Callable[[], Any]

    def __call__(self) -> Any:
        return self.fetch()


class Board:
    name: str
    saved_model: str  # what its steps are called

    def __init__(self, study: Study, standalone: str = "") -> None:
        """A `standalone` board is that of the piece with this number. The runner makes its originals."""
        self.study, self.inputs, self.store, self.folder = study, study.inputs, study.store, study.run.folder
        self.standalone, self.has_variants = standalone, False
        self.originals = RunResults(study.run.pieces / standalone if standalone else self.folder, self.name)
        self.variants = RunResults(self.folder / "variants" / standalone, self.name)
        self.names = [] if standalone else definitions.names(self.name)  # the study's own methods
        self.own: list[str] = []  # the reader's
        self.seeds: dict[str, int] = {}  # for a method that gets another number than the setting's
        self.skipped: dict[str, str] = {}
        self._entered: dict[str, tuple[str, MethodSpec]] = {}  # each with the settings of the time
        self._results: dict[tuple, list[Result]] = {}

    def __reduce__(self) -> Any:
        return self.study.__reduce__()

    def step(self, method: Any, **options: Any) -> tuple:
        """The work and the inputs of the cached step that runs a method."""
        raise NotImplementedError

    def rows(self, method: Any, result: Result) -> list[dict[str, Any]]:
        """A result's scores, with a row for each split and protocol."""
        raise NotImplementedError

    def table(self, *names: str, split: str = "test") -> pd.DataFrame:
        raise NotImplementedError

    def estimate(self, results: list[Result], split: str = "test") -> Estimate:
        """The task's headline score, over a method's training seeds."""
        raise NotImplementedError

    def fitted(self, name: str) -> Any:
        raise NotImplementedError

    @property
    def label(self) -> str:
        return self.inputs.label(self.name)

    @property
    def splits(self) -> str:
        """A digest of the ids and labels that methods are now trained and scored on."""
        return splits_digest(self.inputs.splits(self.name))

    @property
    def vectors(self) -> WordVectors:
        inputs = self.inputs.under(self.study.settings)
        return LazyVectors(lambda: inputs.vectors(self.name))

    def run(self, name: str, method: Any, **options: Any) -> pd.DataFrame:
        """Fit a method unless it is cached, and score it. Return its main scores."""
        if (defining := definitions.DEFINING.get()) and not defining.runs_methods:
            defining.methods[self.name, name] = MethodSpec(self._adapted(method), options)
            return pd.DataFrame()
        self._enter(name, MethodSpec(method, options))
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
        self._enter(name, MethodSpec(method))

    def forget(self, *names: str) -> None:
        """Take variants out of the tables: one by its label, those of a name, or with no name all.

        A method of your own goes whole, so the next form that you run is its original.
        """
        named = []
        for name in names:
            forms = self._labelled(name_in(name))
            named += [record for label, record in forms.items() if name in (label, record.name)]
        for record in [each for each in self.variants.records().values() if each in named or not names]:
            self.variants.remove(record)
            if record.name in self._entered and (record.name in names or not names or self._is_now(record)):
                del self._entered[record.name]
        self.own = [name for name in self.own if name in self._entered]
        self._results.clear()

    def method(self, name: str) -> Any:
        """The untrained method, as it is now defined and set."""
        return clone(self._spec(self._present(name)).method, safe=False)

    def results(self, name: str) -> list[Result]:
        """A result for each training seed: of a method as it is now, or of a label. A skipped method has none."""
        if name != name_in(name):
            return self._by_label(name)
        if not self.knows(name) and self._labelled(name):  # an earlier kernel ran it
            return self._by_label(name + ORIGINAL)
        if (moment := self._moment(name)) not in self._results:
            try:
                self._results[moment] = self._resolve(name)
            except TooLittleData as reason:
                self._results[moment], self.skipped[name] = [], f"{name} was skipped: {reason}"
                if self._is_original(name):
                    self._add_rows("skipped", [{"task": self.name, "method": name, "reason": str(reason)}])
                print(self.skipped[name])
        return self._results[moment]

    def knows(self, name: str) -> bool:
        """Whether it has the method itself, and not only stored results."""
        return name in self.names or name in self._entered

    def label_of(self, name: str) -> str:
        """The name, or the label that the method has as a variant."""
        if self._moment(name) not in self._results and self._is_original(name):  # which needs no training
            return name
        return next((result.label for result in self.results(name)), name)

    def measured(self, *names: str) -> list[str]:
        """Those of `names` that could be run."""
        return [name for name in names if self.results(name)]

    def trained(self, name: str) -> Trained:
        """`fitted(name)` for `study.cached`, whose stored result then serves without the weights."""
        return Trained(self._steps(name)[0], partial(self.fitted, name))

    def trial(self, name: str, method: Any, **options: Any) -> Result:
        """Run a method through the store without entering it, as one point of a sweep."""
        title = f"{self.saved_model} {name_in(name)}"
        entry = self.study.step(title, *self.step(method, **options), shared=True)
        label = self.label_of(name) if name in self.names else name
        result = self.scored(label, self.study.settings["seed"], method, entry)
        self.study.on_result(title, entry)
        return result

    def train_only(self, name: str) -> dict[int, Entry]:
        """Fill the store, record nothing, and return each seed's entry. Processes may do this together."""
        steps = zip(self._by_seed(name), self._steps(name), strict=True)
        entries = {seed: self._with_weights(name, step) for seed, step in steps}
        if self.study.run.is_published and self._is_original(name):
            self._install(name)
        return entries

    def describe(self, name: str) -> Record:
        """The record of a method as it is now, without results."""
        spec, identified = self._spec(name), [self.store.identify(*step) for step in self._steps(name)]
        more = self.inputs.cut_by(self.name) | spec.options | {"seeds": len(identified)}
        keys, made_with = [key for key, _ in identified], identified[0][1]
        return Record(name, name, keys, made_with, self.splits, variants.listing(spec.method, **more))

    def is_served(self, record: Record, now: Record) -> bool:
        """Whether a record is that of the method as it is `now`."""
        precision = record.precision or asked_precision()
        return record.keys == now.keys and self.store.serves(record.code, precision)

    def scored(self, label: str, seed: int, method: Any, entry: Entry) -> Result:
        """The result that an entry holds."""
        metadata = {name: entry.metadata[name] for name in KEPT.split() if name in entry.metadata}
        result = Result(label, seed, entry.arrays, {"history": []} | metadata, method=method)
        first = {"method": label, "model": model_of(method) or type(method).__name__, "seed": seed}
        last = {"method": label, "seed": seed, "data": self.label, "version": entry.metadata["version"]}
        if "rows" not in entry.metadata:  # a published entry has them, as its predictions are cut short
            entry.metadata["rows"] = self.rows(method, result)
        result.rows = [first | row | last for row in entry.metadata["rows"]]
        return result

    def _resolve(self, name: str) -> list[Result]:
        now, original = self.describe(name), self._original(name)
        if self.study.writes_results and name not in self.names:
            results = self._computed(name)
            if self.standalone:
                self.originals.save(now, results)
            return results
        if original and self.is_served(original, now):
            return self._original_results(original, now)
        if self.study.writes_results:
            raise StudyError(
                f"This notebook builds another {name} than its `method` cells do, or one that can't be cached. "
                "Tag each cell that it depends on as `method`."
            )
        return self._variant_results(now)

    def _original_results(self, original: Record, now: Record) -> list[Result]:
        """Only the runner replaces results that the run has."""
        results = self._load(original, now.name)
        if results and not self.study.writes_results:
            return results
        if not results or self._was_cleared(original):
            self.originals.save(now, results := self._computed(now.name))
            self._add_rows(self.name, [row for result in results for row in result.rows])
        self._install(now.name)
        return results

    def _variant_results(self, now: Record) -> list[Result]:
        same = [record for record in self._labelled(now.name).values() if self.is_served(record, now)]
        variant = same[0] if same else self._as_variant(now)
        if self._was_cleared(variant) or not self._load(variant, now.name):
            self.variants.save(variant, self._computed(now.name))
        label, saved = next(each for each in self._labelled(now.name).items() if each[1].id == variant.id)
        return self._load(saved, label)

    def _was_cleared(self, record: Record) -> bool:
        """`cache clear` asks for results to be computed again, but not for those of an earlier version."""
        return any(
            made["version"] == __version__
            and not any(entry.is_behind(made) for entry in self.store.find(key))
            for key, made in record.made()
        )

    def _computed(self, name: str) -> list[Result]:
        results, title = [], f"{self.saved_model} {name}"
        for (seed, method), step in zip(self._by_seed(name).items(), self._steps(name), strict=True):
            entry = (self.store if name in self.names else self.study).step(title, *step, shared=True)
            if entry.metadata.get("only_hits"):  # it was published as a point of a sweep
                entry = self._with_weights(name, step)
            results.append(self.scored(name, seed, method, entry))
            if name not in self.names:
                self.study.on_result(title, entry)
        for row in (row for result in results for row in result.rows if len(results) > 1):
            if row.get("protocol", "clusters") == "clusters":  # the headline score's rows
                pooled = self.estimate(results, row["split"])
                row |= {"low_over_seeds": pooled.low, "high_over_seeds": pooled.high}
        return results

    def _as_variant(self, now: Record) -> Record:
        original, asked = self._labelled(now.name).get(now.name), asked_precision()
        if asked and original and original.precision not in (None, asked):
            now.settings["precision"] = [asked, ""]
        # A result that can't be cached takes the place of the last such one.
        is_once = any(each.endswith(ONCE) for each in (*now.keys, *now.code.values()))
        suffix = ONCE if is_once else plain_digest(now.keys, now.code, asked)[:8]
        return replace(now, id=f"{now.name} {suffix}")

    def _original(self, name: str) -> Record | None:
        """A method that was added to a notebook after the run was made has none, and counts as the reader's."""
        return self.originals.records().get(name) if self.standalone or name in self.names else None

    def _is_original(self, name: str) -> bool:
        original = self._original(name)
        return original is not None and self.knows(name) and self._is_now(original)

    def _is_now(self, record: Record) -> bool:
        return self.is_served(record, self.describe(record.name))

    def _labelled(self, name: str) -> dict[str, Record]:
        """Every form of a method. The first form of a reader's own is its original. The runner sees no variants."""
        tried = [] if self.study.writes_results else self.variants.records().values()
        every = [record for record in (self._original(name), *tried) if record and record.name == name]
        return variants.by_label(every[0], every[1:]) if every else {}

    def _load(self, record: Record, label: str) -> list[Result]:
        self.has_variants |= record.id != record.name
        return (self.originals if record.id == record.name else self.variants).load(record, label)

    def _stored(self, name: str) -> dict[str, list[Result]]:
        """Scores on other splits don't belong side by side, so those forms are left out."""
        labelled, splits = self._labelled(name), self.splits
        found = {label: self._load(each, label) for label, each in labelled.items() if each.splits == splits}
        return {label: results for label, results in found.items() if results}

    def _by_label(self, label: str) -> list[Result]:
        stored = self._stored(name_in(label))
        if results := stored.get(label.removesuffix(ORIGINAL)):
            return results
        others = "; ".join(stored) or "none"
        raise StudyError(f"{label} has no results on these splits. These have: {others}.")

    def _present(self, label: str) -> str:
        """The name in a label, for what only the present form of a method can do."""
        if label != (name := name_in(label)) and self.label_of(name) != label.removesuffix(ORIGINAL):
            raise StudyError(f"Only the predictions of {label} are kept. Run it again, and ask for {name}.")
        return name

    def _add_rows(self, table: str, rows: list[dict[str, Any]]) -> None:
        """Outside `question-study run`, only for methods that the table lacks."""
        if not self.study.writes_results:
            present = set(records.read_table(self.folder, table)["method"])
            rows = [row for row in rows if row["method"] not in present]
        if rows and not self.standalone:
            records.add_rows(self.folder, table, rows)

    @property
    def _settings(self) -> str:
        return repr(self.study.settings)

    def _moment(self, name: str) -> tuple:
        return name, self._settings, self.seeds.get(name), asked_precision()

    def _enter(self, name: str, spec: MethodSpec) -> None:
        if not isinstance(name, str) or not name.strip():
            raise StudyError(f"A method's name must be text, and {name!r} is not.")
        if name != name_in(name):
            raise StudyError(f"{name} is a label. Run the method under its name, {name_in(name)}.")
        spec.method = self._adapted(spec.method)
        self._entered[name] = self._settings, spec
        self._results = {moment: results for moment, results in self._results.items() if moment[0] != name}
        if (self.standalone or not self._original(name)) and name not in self.own:
            self.own.append(name)

    def _adapted(self, method: Any) -> Any:
        """A copy that later changes to the reader's object don't reach."""
        return clone(method, safe=False)

    def _spec(self, name: str) -> MethodSpec:
        settings, entered = self._entered.get(name, ("", None))
        if entered and (settings == self._settings or name in self.own):
            return entered
        if name not in self.names:
            close = difflib.get_close_matches(name, [*self.names, *self.own], 3) or self.names
            raise StudyError(f"There is no {self.name} method named {name}. Try {', '.join(close)}.")
        number = definitions.notebook_of(self.name, name)
        defining = definitions.DEFINING.get()  # a notebook's cell may ask for a method of the cells above it
        if not (defining and (self.name, name) in defining.methods):
            defining = self.study.executed(number)
        if (self.name, name) in defining.methods:
            return defining.methods[self.name, name]
        raise StudyError(f"The `method` cells of notebook {number} name {name}, but don't run it.")

    def _by_seed(self, name: str) -> dict[int, Any]:
        """A copy for each training seed. A method that draws no random numbers is run once."""
        method = self._spec(name).method
        settings = method.get_params() if is_estimator(method) else {}
        seeds = [key for key in settings if key.split("__")[-1] == "seed" and isinstance(settings[key], int)]
        if not seeds:
            return {self.study.run.settings["seed"]: method}
        copies = [method]
        for n in range(1, self.seeds.get(name, self.study.settings["seeds"])):
            copies.append(clone(method).set_params(**{key: settings[key] + n for key in seeds}))
        return dict(enumerate(copies, self.study.settings["seed"]))

    def _steps(self, name: str) -> list[tuple]:
        """The work and the inputs for each training seed."""
        name = self._present(name)
        return [self.step(method, **self._spec(name).options) for method in self._by_seed(name).values()]

    def _first(self, name: str) -> Result:
        if not (results := self.results(name)):
            raise StudyError(self.skipped[name])
        return results[0]

    def _with_weights(self, name: str, step: tuple) -> Entry:
        return self.store.step(f"{self.saved_model} {name_in(name)}", *step, shared=True, with_weights=True)

    def _weights(self, name: str) -> Path | None:
        """The folder with what a method kept of its training: its entry's, the run's own, or the published one."""
        key, _ = self.store.identify(*self._steps(name)[0])
        if entry := self.store.get(key, with_weights=True, like=self._first(name).metadata):
            return entry.folder
        model = INSTALLED.get((self.name, self.label_of(name))) if not self.standalone else None
        if model and (self.folder / model).is_dir():
            return self.folder
        published = self.store.get(key)
        return published.folder if published and published.folder.is_dir() else None

    def _trained_in(self, name: str) -> Path:
        return self._weights(name) or self._with_weights(name, self._steps(name)[0]).folder

    def _install(self, name: str) -> None:
        model, original = INSTALLED.get((self.name, name)), self.originals.records().get(name)
        if model and original and not self.standalone:
            like = original.results[0]["metadata"] if original.results else None
            entry = self.store.get(original.keys[0], with_weights=True, like=like)
            if entry and (entry / model).is_dir():
                self.study.install_model(entry / model)
