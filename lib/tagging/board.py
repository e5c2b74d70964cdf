"""The scoreboard of the taggers."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lib import StudyError, reported
from lib.data import Questions
from lib.method import is_estimator
from lib.records import Result
from lib.scoreboard import Scoreboard
from lib.stats import Estimate, mean, ratio
from lib.tagging import metrics
from lib.tagging.tagger import OverTexts, Tagger, run_tagger

SHOWN = ["model", "recall_at_5", "f1_at_5", "macro_recall_at_5", "precision_at_1", "bce", "train_seconds"]


class TaggingBoard(Scoreboard[Questions]):
    name, quality_name, their_data = "tagging", "recall at 5", reported.TAGGING_DATA
    saved_model = "tagger"

    def scores(self, *names: str, split: str = "test") -> pd.DataFrame:
        """Every score of these methods, as means over the seeds. What isn't cached is trained now."""
        scores = self._scores(names, split, ["method"])
        return scores if len(scores) else scores.reindex(columns=[*SHOWN, "version"])

    def table(self, *names: str, split: str = "test") -> pd.DataFrame:
        """The main scores, with the report's beside them where it has any."""
        theirs = reported.TAGGING.loc[reported.RECALL_AT_5.index]  # its KNN scores are of another kind
        theirs["their split"] = np.where(theirs.index.isin(["lstm", "bert"]), "test", "validation")
        scores = self.scores(*names, split=split)
        return self._marked(scores[SHOWN].join(theirs), scores["version"], split)

    def probabilities(self, name: str, split: str = "validation") -> np.ndarray:
        return self._first(name).predictions[split]

    def loss(self, name: str, split: str = "test") -> Estimate:
        """Binary cross-entropy."""
        return mean(self.losses(self._first(name), split))

    def losses(self, result: Result, split: str) -> np.ndarray:
        """Each question's. A published result holds these, as it lacks its smallest probabilities."""
        if f"{split}_losses" in result.predictions:
            return result.predictions[f"{split}_losses"]
        given, labels = result.predictions[split], self.inputs.questions[split].labels
        return np.array([*map(metrics.bce, given, labels)], np.float32)

    def recall(self, name: str, split: str = "test", *, vote: bool = False) -> Estimate:
        """Recall at 5, or that of the method's own `vote`."""
        if vote and (results := self.results(name)):
            return self.micro(results, split, "recall", self.method(name).vote)
        return self.quality(name, split)

    def micro(self, results: list[Result], split: str, score: str, offer: Any = metrics.top_tags) -> Estimate:
        """The micro `precision`, `recall` or `f1` of the tags that `offer` picks by their probabilities."""
        hits = np.array([self.items(result, split, offer) for result in results])
        offered = np.mean([offer(result.predictions[split]).sum(axis=1) for result in results], axis=0)
        true = self.inputs.questions[split].labels.sum(axis=1)
        totals = {"precision": offered, "recall": true, "f1": (offered + true) / 2}
        return ratio(hits, totals[score], name=results[0].label)

    def items(self, result: Result, split: str, offer: Any = metrics.top_tags) -> np.ndarray:
        """For each question, how many of its tags are offered."""
        labels = self.inputs.questions[split].labels
        if result.predictions[split].shape != labels.shape:
            raise StudyError(
                f"The stored results of {result.label} are for other rows than this version reads from the "
                f"file. `question-study run --name {self.study.run.name}` computes them again, and keeps a copy."
            )
        return (offer(result.predictions[split]) & labels).sum(axis=1)

    def estimate(self, results: list[Result], split: str = "test") -> Estimate:
        return self.micro(results, split, "recall")

    def compare(self, first: str, second: str, *, vote: bool = False) -> str:
        """A sentence on the difference in test recall."""
        return self._comparison(first, second, partial(self.recall, vote=vote))

    def best_of(self, *names: str, vote: bool = False) -> str:
        """The label of the one with the highest recall on validation data."""
        best = max(self.measured(*names), key=lambda name: self.recall(name, "validation", vote=vote).value)
        return self.label_of(best)

    def fitted(self, name: str) -> Any:
        """A trained tagger to put new questions to. One that kept nothing of its training is trained again."""
        tagger = self.method(name)
        saves = isinstance(tagger, Tagger) and type(tagger).load is not Tagger.load
        with self.study.working():
            if loaded := saves and tagger.load(self._trained_in(name), self.train):
                return loaded
            tagger.fit(self.train, self.validation)
        return tagger

    def step(self, method: Any, keep: bool = False, size: int | None = None) -> tuple:  # type: ignore[override]
        """`keep` asks for even a large network's weights. With a `size`, only so many questions are learned from."""
        if size is not None and size < len(self.train):
            return run_tagger, method, self.train[:size], {"validation": self.validation}, keep
        return run_tagger, method, self.train, {"validation": self.validation, "test": self.test}, keep

    def rows(self, method: Any, result: Result) -> list[dict[str, Any]]:
        threshold, rows = metrics.best_threshold(result.predictions["validation"], self.validation.labels), []
        training = result.metadata["training"]
        for split, probabilities in result.predictions.items():
            labels, recall = self.inputs.questions[split].labels, self.estimate([result], split)
            rows.append(
                {"n_train": len(self.train), "split": split}
                | metrics.scores(probabilities, labels)
                | {"recall_low": recall.low, "recall_high": recall.high, "threshold": threshold}
                | {"f1_at_threshold": metrics.micro_scores(probabilities >= threshold, labels)[2]}
                | {"train_seconds": training["seconds"], "cpu_seconds": training["cpu_seconds"]}
                | (metrics.vote_scores(method.vote(probabilities), labels) if hasattr(method, "vote") else {})
            )
        return rows

    def _adapted(self, method: Any) -> Any:
        if is_estimator(method) and not hasattr(method, "probabilities"):
            method = OverTexts(method)
        if isinstance(method, type) or not (hasattr(method, "fit") and hasattr(method, "probabilities")):
            raise StudyError(
                "A tagger is an object with `fit` and `probabilities`, or a scikit-learn classifier over texts. "
                "Hand a PyTorch network to `NetworkTagger`."
            )
        return super()._adapted(method)
