"""The matching experiments of a run: search by name, score under each protocol, and record."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lib.data.pairs import Pairs
from lib.data.vectors import WordVectors
from lib.matching import protocols
from lib.matching.averages import LogWeighted, Sif
from lib.matching.base import Hits, Matcher
from lib.matching.protocols import DEPTH, PROTOCOLS
from lib.study import matchers, reported, storage, tables
from lib.study.cache import Entry, Timer
from lib.study.indexes import indexed
from lib.study.statistics import Estimate, ratio
from lib.study.task import Task

HELD_OUT = ("validation", "test")
WEIGHTED = {"glove-downweighted": LogWeighted, "sif": Sif}
ALPHAS = tuple(sorted({1e-5, 1e-4, 1e-3, 1e-2, *reported.ALPHAS}))
MAIN_SCORE = {"report": "top5", "pairs": "top5", "clusters": "top1"}


@dataclass
class Result:
    entry: Entry
    rows: list[dict[str, Any]]
    hits: dict[str, Hits]


class Matching(Task):
    name, quality_name, their_data = "matching", "top-1 accuracy under clusters", reported.MATCHING_DATA

    @property
    def train(self) -> Pairs:
        return self.inputs.pairs["train"]

    @property
    def validation(self) -> Pairs:
        return self.inputs.pairs["validation"]

    @property
    def test(self) -> Pairs:
        return self.inputs.pairs["test"]

    @cached_property
    def vectors(self) -> WordVectors:
        return self.inputs.vectors("matching")

    def catalogue(self, seed: int) -> Mapping[str, Callable[[], Matcher]]:
        return matchers.catalogue(self.settings, seed, self.train, lambda: self.vectors, self.alpha)

    def scores(self, *names: str, split: str = "test") -> pd.DataFrame:
        """Every score of these methods under each protocol, as means over the seeds."""
        rows = [row for name in names for result in self.results(name) for row in result.rows]
        table = pd.DataFrame(rows).query("split == @split").groupby(["protocol", "method"], sort=False)
        return table[["model"]].first().join(table.mean(numeric_only=True))

    def table(self, *names: str, split: str = "test") -> pd.DataFrame:
        """Two scores for each protocol, with the report's beside them where it has any."""
        scores = self.scores(*names, split=split)
        shown = {"report": ("top2", "top5"), "pairs": ("top2", "top5"), "clusters": ("top1", "mrr")}
        columns = {f"{p} {score}": scores.xs(p)[score] for p in PROTOCOLS for score in shown[p]}
        table = scores.xs("pairs")[["model"]].join(reported.MATCHING).assign(**columns)
        return table.dropna(axis=1, how="all")

    def hits(self, name: str, split: str = "validation") -> Hits:
        return self.results(name)[0].hits[split]

    def score(self, name: str, protocol: str, split: str = "test", score: str | None = None) -> Estimate:
        """Top-5 accuracy, or top-1 under `clusters`, unless another `score` is named."""
        if not self.results(name):
            return Estimate.missing(self.skipped[name])
        return self.estimate(
            [result.hits[split] for result in self.results(name)], protocol, split, score, name
        )

    def estimate(
        self, hits: list[Hits], protocol: str, split: str, score: str | None = None, name: str = ""
    ) -> Estimate:
        """Queries of one cluster succeed and fail together, so clusters are what is resampled."""
        judged = [protocols.judge(found, self.inputs.pairs[split], protocol) for found in hits]
        values = [protocols.scores_per_query(each)[score or MAIN_SCORE[protocol]] for each in judged]
        return ratio(np.array(values), np.ones(1), judged[0].clusters, name)

    def quality(self, name: str, split: str = "test") -> Estimate:
        return self.score(name, "clusters", split)

    def costs(self) -> pd.Series:
        return self.scores(*(name for name in self.catalogue(0) if name != matchers.LEAK)).xs("clusters")[
            "cpu_seconds"
        ]

    def indexed(self, name: str) -> Matcher:
        """A matcher over the test corpus, to put new queries to. A fine-tuned one is trained again."""
        matcher = self.method(name)
        if name == "best":
            matcher.load(self.results(name)[0].entry / "matcher")
        elif hasattr(matcher, "fit"):
            return matcher.fit(self.train).index(self.test.corpus)
        return indexed(matcher, self.test.corpus, self.cache)

    def best_of(self, *names: str, protocol: str) -> str:
        """The one that scores highest on validation data."""
        return max(self.measured(*names), key=lambda name: self.score(name, protocol, "validation").value)

    def sweep(self, name: str) -> dict[float, Result]:
        """A weighted average at every α."""
        return {alpha: self.variant(name, WEIGHTED[name](self.vectors, alpha=alpha)) for alpha in ALPHAS}

    def alpha(self, name: str) -> float:
        """The α with the highest `pairs` top-5 on validation data."""
        if name not in self._alphas:
            hits = {alpha: result.hits["validation"] for alpha, result in self.sweep(name).items()}
            self._alphas[name] = max(
                hits, key=lambda a: self.estimate([hits[a]], "pairs", "validation").value
            )
        return self._alphas[name]

    @cached_property
    def _alphas(self) -> dict[str, float]:
        return {}

    def with_vectors(self, name: str, vectors: WordVectors) -> Result:
        """An averaging method as it is, but for its word vectors."""
        return self.variant(name, dataclasses.replace(self.method(name), vectors=vectors))

    def variant(self, name: str, matcher: Any) -> Result:
        """Run an averaging matcher, and record it as a row of the ablation."""
        result = self._run(name, matcher, self.settings["seed"])
        about = {"vectors": matcher.vectors.name, "dimension": matcher.vectors.dimension}
        about["alpha"] = getattr(matcher, "alpha", None)
        tables.record(self.folder, "ablation", [{"method": name} | about | row for row in result.rows])
        return result

    def _run(self, name: str, matcher: Any, seed: int) -> Result:
        trains = hasattr(matcher, "fit")
        splits = ("test",) if name == matchers.LEAK else HELD_OUT
        rows_to_learn = self.test if name == matchers.LEAK else self.train

        def build(folder: Path) -> dict:
            training, searching = Timer(), {split: Timer() for split in splits}
            found: dict[str, Any] = {}
            for part in (getattr(matcher, "first", matcher), *getattr(matcher, "panel", ())):
                getattr(part, "network", None)  # opening a model is neither training nor searching
            if trains:
                with training.running():
                    matcher.fit(rows_to_learn)
            for split, timer in searching.items():
                pairs = self.inputs.pairs[split]
                with timer.running():
                    hits = matcher.index(pairs.corpus).search(pairs.queries, DEPTH + 1)
                found |= {
                    f"{split}_positions": hits.positions.astype(np.int32),
                    f"{split}_scores": hits.scores,
                }
            np.savez_compressed(folder / "hits.npz", **found)
            if name == "best":
                matcher.save(folder / "matcher")
            return {
                "training": vars(training),
                "searching": {s: vars(timer) for s, timer in searching.items()},
            }

        key = [
            matcher,
            [self.inputs.pairs[split] for split in splits],
            rows_to_learn if trains else None,
            DEPTH,
        ]
        entry = self.cache.step(f"matcher {name}", key, build)
        with np.load(entry / "hits.npz") as file:
            hits = {split: Hits(file[f"{split}_positions"], file[f"{split}_scores"]) for split in splits}
        training, rows = entry.about["training"], []
        for split, searching in entry.about["searching"].items():
            for protocol in PROTOCOLS:
                judged = protocols.judge(hits[split], self.inputs.pairs[split], protocol)
                top1 = ratio(judged.relevant[:, 0], np.ones(1), judged.clusters)
                rows.append(
                    {
                        "method": name,
                        "model": matcher.model,
                        "seed": seed,
                        "split": split,
                        "protocol": protocol,
                    }
                    | protocols.scores(judged)
                    | {"top1_low": top1.low, "top1_high": top1.high, "queries": len(judged.relevant)}
                    | {"seconds": searching["seconds"], "train_seconds": training["seconds"]}
                    | {"cpu_seconds": searching["cpu_seconds"] + training["cpu_seconds"]}
                    | {"leak": name == matchers.LEAK, "data": self.label}
                )
        return Result(entry, rows, hits)

    def _compute(self, name: str, seed: int) -> Result:
        result = self._run(name, self.method(name, seed), seed)
        if name not in self.added:
            tables.record(self.folder, "matching", result.rows)
            self._keep_predictions(result.entry, "hits.npz", name, seed)
        if name == "best" and seed == self.settings["seed"]:
            storage.copy_folder(result.entry / "matcher", self.folder / "matcher")
        return result
