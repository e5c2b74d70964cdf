"""The scoreboard of the matchers."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lib import StudyError, reported
from lib.data import Pairs
from lib.matching import protocols
from lib.matching.protocols import run_matcher, teach
from lib.matching.search import Hits, Matcher
from lib.records import KEYS, Result
from lib.scoreboard import Scoreboard
from lib.stats import Estimate, mean
from lib.store import Entry

MAIN_SCORE = {"report": "top5", "pairs": "top5", "clusters": "top1"}
SHOWN = {"report": ("top2", "top5"), "pairs": ("top2", "top5"), "clusters": ("top1", "mrr")}
COLUMNS = ["model", "top1", "top2", "top5", "mrr", "version"]  # that even an empty table of scores has


class MatchingBoard(Scoreboard[Pairs]):
    name, quality_name, their_data = "matching", "top-1 accuracy under clusters", reported.MATCHING_DATA
    saved_model = "matcher"

    def scores(self, *names: str, split: str = "test") -> pd.DataFrame:
        """Every score of these methods under each protocol, as means over the seeds."""
        scores = self._scores(names, split, ["protocol", "method"])
        return scores if len(scores) else scores.reindex(columns=COLUMNS)

    def table(self, *names: str, split: str = "test") -> pd.DataFrame:
        """Two scores for each protocol, with the report's beside them where it has any."""
        if (scores := self.scores(*names, split=split)).empty:
            return scores.droplevel("protocol")
        columns = {f"{p} {score}": scores.xs(p)[score] for p, shown in SHOWN.items() for score in shown}
        table = scores.xs("pairs")[["model"]].join(reported.MATCHING).assign(**columns)
        return self._marked(table, scores.xs("pairs")["version"], split)

    def hits(self, name: str, split: str = "validation") -> Hits:
        return hits_in(self._first(name), split)

    def score(self, name: str, protocol: str, split: str = "test", score: str | None = None) -> Estimate:
        """Top-5 accuracy, or top-1 under `clusters`, unless another `score` is named."""
        return self.quality(name, split, protocol=protocol, score=score)

    def estimate(
        self, results: list[Result], split: str = "test", protocol: str = "clusters", score: str | None = None
    ) -> Estimate:
        """Queries of one cluster succeed and fail together, so clusters are what is resampled."""
        judged = [self.judged(result, split, protocol) for result in results]
        values = [protocols.scores_per_query(each)[score or MAIN_SCORE[protocol]] for each in judged]
        return mean(np.array(values), judged[0].clusters, results[0].label)

    def judged(self, result: Result, split: str, protocol: str) -> protocols.Judged:
        """Of a point of a sweep, only which results were hits is published."""
        pairs = self.inputs.pairs[split]
        if (relevant := result.predictions.get(f"{split}_{protocol}")) is None:
            return protocols.judge(hits_in(result, split), pairs, protocol)
        nothing = Hits.empty(len(pairs.queries), protocols.DEPTH + 1)
        return protocols.judge(nothing, pairs, protocol)._replace(relevant=relevant)

    def items(self, result: Result, split: str) -> np.ndarray:
        """For each query, whether a duplicate came first."""
        return self.judged(result, split, "clusters").relevant[:, 0]

    def compare(self, first: str, second: str, protocol: str = "clusters") -> str:
        """A sentence on the difference in test accuracy."""
        return self._comparison(first, second, partial(self.score, protocol=protocol))

    def best_of(self, *names: str, protocol: str) -> str:
        """The label of the one that scores highest on validation data."""
        best = max(self.measured(*names), key=lambda name: self.score(name, protocol, "validation").value)
        return self.label_of(best)

    def fitted(self, name: str) -> Any:
        """A trained matcher, with the settings that it chose. One that kept nothing else is trained again."""
        matcher, metadata = self.method(name), self._first(name).metadata
        if chosen := metadata.get("chosen"):
            matcher = matcher.but(**chosen)
        saves = isinstance(matcher, Matcher) and type(matcher).load is not Matcher.load
        had_these_splits = _uses_cluster_splits(matcher) == metadata.get("uses_cluster_splits", False)
        with self.study.working():
            if not (saves and had_these_splits and matcher.load(self._trained_in(name))):
                splits = self.inputs.alike_pairs if _uses_cluster_splits(matcher) else self.inputs.pairs
                teach(matcher, splits["train"], splits["validation"])
        return matcher

    def indexed(self, name: str) -> Matcher:
        """That matcher over the test corpus, to put new queries to."""
        with self.study.working():
            return self.fitted(name).index(self.test.corpus)

    def record_trials(self, table: str, trials: Iterable[Result]) -> None:
        """Add every score of these trials of matchers over word vectors to a result file."""
        rows = [
            {"method": trial.label, "vectors": row["model"], "dimension": trial.method.vectors.dimension}
            | {"alpha": getattr(trial.method, "alpha", None)}
            | row
            for trial in trials
            for row in trial.rows
        ]
        self.record(table, pd.DataFrame(rows).drop_duplicates(KEYS[table]))

    def step(self, method: Any, leak: bool = False) -> tuple:  # type: ignore[override]
        """With `leak`, the method is trained, on purpose, on the very rows that it is scored on."""
        if leak:
            return run_matcher, method, self.test, {"test": self.test}
        if _uses_cluster_splits(method):
            splits = self.inputs.alike_pairs
            return run_matcher, method, splits["train"], {"validation": splits["validation"]}
        held_out = {"validation": self.validation, "test": self.test}
        return run_matcher, method, self.train if hasattr(method, "fit") else None, held_out

    def scored(self, label: str, seed: int, method: Any, entry: Entry) -> Result:
        if _uses_cluster_splits(method):
            entry.metadata["uses_cluster_splits"] = True
        return super().scored(label, seed, method, entry)

    def rows(self, method: Any, result: Result) -> list[dict[str, Any]]:
        training, rows = result.metadata["training"], []
        for split, searching in () if _uses_cluster_splits(method) else result.metadata["searching"].items():
            for protocol in protocols.PROTOCOLS:
                judged = self.judged(result, split, protocol)
                top1 = mean(judged.relevant[:, 0], judged.clusters)
                rows.append(
                    {"split": split, "protocol": protocol}
                    | protocols.scores(judged)
                    | {"top1_low": top1.low, "top1_high": top1.high, "queries": len(judged.relevant)}
                    | {"seconds": searching["seconds"], "train_seconds": training["seconds"]}
                    | {"cpu_seconds": searching["cpu_seconds"] + training["cpu_seconds"]}
                    | {"leak": "validation" not in result.metadata["searching"]}
                )
        return rows

    def _adapted(self, method: Any) -> Any:
        if isinstance(method, type) or not (hasattr(method, "index") and hasattr(method, "search")):
            raise StudyError("A matcher is an object with `index(corpus)` and `search(queries, k)`.")
        return super()._adapted(method)


def _uses_cluster_splits(method: Any) -> bool:
    """Such a matcher learns from the splits of notebook 10. Those overlap the usual test, so it gets no scores here."""
    return getattr(method, "uses_cluster_splits", False)


def hits_in(result: Result, split: str) -> Hits:
    if f"{split}_positions" not in result.predictions or result.metadata.get("uses_cluster_splits"):
        raise StudyError(f"{result.label} has no results on the {split} split of notebook 05.")
    return Hits(result.predictions[f"{split}_positions"], result.predictions[f"{split}_scores"])
