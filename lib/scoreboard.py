"""A board's results as tables, captions and sentences."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Generic, TypeVar, cast

import numpy as np
import pandas as pd

from lib import code, records, variants
from lib.board import Board
from lib.display import compare, duration, say, with_model
from lib.method import model_of, parts
from lib.records import Result
from lib.stats import Estimate
from lib.variants import ORIGINAL, name_in

QUICK = 30  # seconds of training that nobody needs to be told about
Split = TypeVar("Split")


class Scoreboard(Board, Generic[Split]):
    quality_name: str
    their_data: str

    @property
    def train(self) -> Split:
        return cast(Split, self.inputs.splits(self.name)["train"])

    @property
    def validation(self) -> Split:
        return cast(Split, self.inputs.splits(self.name)["validation"])

    @property
    def test(self) -> Split:
        return cast(Split, self.inputs.splits(self.name)["test"])

    def shown(self, *names: str) -> dict[str, list[Result]]:
        """Results by label: each method's original, and beside it every variant that was tried on these splits."""
        found: dict[str, list[Result]] = {}
        for name in names:
            now = self.results(name)
            found |= self._stored(name) | {result.label: now for result in now}
        return found

    def with_weights(self, *names: str) -> list[str]:
        """Those of `names` that can answer new questions now. It says what the others would take."""
        seconds = {
            name: self._first(name).metadata["training"]["cpu_seconds"]
            for name in self.measured(*names)
            if self.study.run.is_published and not self._weights(name)
        }
        if lacking := {name: took for name, took in seconds.items() if took > QUICK}:
            arguments = " ".join(f"{self.name}:{name}" for name in lacking)
            say(
                f"The weights of {', '.join(f'`{name}`' for name in lacking)} are not published, so what needs them "
                f"is left out here. `question-study train {arguments} --name {self.study.run.name}` trains them, in "
                f"about {duration(sum(lacking.values()))} on one core. Then run this cell again."
            )
        return [name for name in self.measured(*names) if name not in lacking]

    def quality(self, name: str, split: str = "test", **options: Any) -> Estimate:
        if not (results := self.results(name)):
            return Estimate.missing(self.skipped[name])
        return self.estimate(results, split, **options)

    def leaderboard(self, *names: str, split: str = "test") -> dict[str, Estimate]:
        """The headline score of these methods, of their variants, and of the reader's own."""
        shown = self.shown(*names, *self.own).items()
        return {label: replace(self.estimate(found, split), model=found[0].model) for label, found in shown}

    def differences(
        self, *names: str, split: str = "test", estimate: Callable[..., Estimate] | None = None
    ) -> pd.DataFrame:
        """For each row of a method that has variants: the settings that tell it apart, and its paired difference.

        That is in the headline score, unless `estimate(results, split)` gives another.
        """
        rows, estimate = {}, estimate or self.estimate
        for name in dict.fromkeys(map(name_in, names)):
            labelled, shown = self._labelled(name), self._stored(name)
            if len(shown) < 2:
                continue
            settings = variants.differing([labelled[label].settings for label in shown])
            scored = [label for label in shown if any(row["split"] == split for row in shown[label][0].rows)]
            scores = {label: estimate(shown[label], split) for label in scored}
            for label, text in zip(shown, settings, strict=True):
                is_paired = label != name and {label, name} <= {*scores}
                rows[label] = [text or None, f"{scores[label] - scores[name]:+}" if is_paired else None]
        return pd.DataFrame([*rows.values()], [*rows], ["settings", "against the original"])

    def settings_of(self, name: str) -> dict[str, records.Listing]:
        """The settings of a method's original and of each variant, by label."""
        return {label: record.settings for label, record in self._labelled(name).items()}

    def named(self, name: str) -> str:
        """A method's label with its model, for a figure."""
        return with_model(self.label_of(name), model_of(self.method(name)))

    def history(self, *names: str) -> pd.DataFrame:
        """The training loss as training went on, and at each check the validation scores."""
        rows = [
            {"method": label, "train_loss": np.nan} | row
            for label, results in self.shown(*names).items()
            for row in results[0].metadata["history"]
        ]
        return pd.DataFrame(rows, columns=None if rows else ["method", "train_loss", "step", "epoch", "bce"])

    def last_check(self, name: str) -> pd.Series:
        """The end of one method's history: its step, its epoch and its validation scores."""
        history = self._first(name).metadata["history"] or [{}]
        return pd.Series(dict.fromkeys(["step", "epoch", "recall_at_5"], np.nan) | history[-1])

    def record(self, table: str, rows: pd.DataFrame) -> None:
        """Add rows to a result file, but only those of the study's own methods, unedited."""
        if self.study.settings != self.study.run.settings:
            return
        names = [name for name in set(rows["method"]) if self._original(name) and self.label_of(name) == name]
        rows = rows[rows["method"].isin(names)]
        if "model" not in rows:
            rows = rows.assign(model=rows["method"].map(lambda name: model_of(self.method(name))))
        self._add_rows(table, rows.to_dict("records"))

    def caption(
        self, *names: str, split: str | None = "test", intervals: bool = True, theirs: bool = False
    ) -> str:
        """Says which data, vectors and models stand behind a figure of these methods, and which are variants."""
        known = [name for name in map(name_in, names) if self.knows(name)]
        pieces = [part for name in known for part in parts(self._spec(name).method)]
        used = [part.name for part in pieces if isinstance(getattr(part, "name", None), str)]
        used += [size for part in pieces for size in re.findall(r"\d+ x \d+ BiLSTM", model_of(part))]
        results = [result for name in names if split for result in self.results(name)]
        older = {result.metadata["version"] for result in results} - {*code.accepted()["versions"]}
        edited = dict.fromkeys(result.label for result in results if result.label != name_in(result.label))
        return (
            f"Data: {self.label}{f', {split} split' if split else ''}."
            + (f" Models: {', '.join(dict.fromkeys(used))}." if used else "")
            + (f" Edited: {', '.join(edited)}." if edited else "")
            + (" Intervals: 95% bootstrap." if intervals and split else "")
            + (f" Stored results of question-study {', '.join(sorted(older))}." if older else "")
            + (f" The report had {self.their_data}." if theirs else "")
        )

    def _comparison(self, first: str, second: str, score: Callable[[str], Estimate]) -> str:
        """Beside one of its own variants, a name means the original."""
        if name_in(first) == name_in(second) and first != second:
            first, second = (each + ORIGINAL if each == name_in(each) else each for each in (first, second))
        return compare(self.label_of(first), self.label_of(second), score(first) - score(second))

    def _scores(self, names: Iterable[str], split: str, by: list[str]) -> pd.DataFrame:
        """Means over the seeds."""
        results = [result for each in self.shown(*names).values() for result in each]
        rows = [row | {"version": result.metadata["version"]} for result in results for row in result.rows]
        if not (rows := [row for row in rows if row["split"] == split]):
            return pd.DataFrame(columns=[*by, "model", "version"]).set_index(by)
        grouped = pd.DataFrame(rows).groupby(by, sort=False)
        means = grouped.mean(numeric_only=True).drop(columns="seed").assign(seeds=grouped.size())
        return grouped[["model"]].first().join(means).join(grouped["version"].first())

    def _marked(self, table: pd.DataFrame, versions: pd.Series, split: str) -> pd.DataFrame:
        """A table to show: without empty columns, and saying how variants differ and what another version made."""
        table = table.join(self.differences(*table.index, split=split))
        table["made by version"] = versions.where(~versions.isin(code.accepted()["versions"]))
        return table.dropna(axis=1, how="all")
