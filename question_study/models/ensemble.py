"""The last part of the `best` tagger: a network and the linear model, joined and calibrated."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from lib.data import Questions
from lib.tagging import metrics
from lib.tagging.tagger import Tagger, sigmoid, with_validation
from question_study.models import saved_tagger as saved
from question_study.models import stacking
from question_study.models.linear import Linear, apply_logistic, fit_logistic
from question_study.models.small_network import SmallNetwork

FOLDS = 5


class Evidence(NamedTuple):
    """A row a question."""

    log_odds: np.ndarray  # for each tag: the network's, the linear model's and the prior's
    likeliest: np.ndarray
    features: np.ndarray  # of those tags

    def of(self, rows: np.ndarray) -> Evidence:
        return Evidence(*(part[rows] for part in self))


@dataclass
class Ensemble(Tagger):
    """With `stacked`, a small network rescores the likeliest tags, if that does better on held-out folds."""

    neural: Any
    linear: Linear
    stacked: bool = True

    @property
    def model(self) -> str:
        return f"{self.neural.model}, with linear"

    def fit(self, train: Questions, validation: Questions | None = None) -> Self:
        train, validation = with_validation(train, validation)
        self.tags, self.cooccurrence = train.tags, stacking.cooccurrence(train.labels)
        self.history_ = self.neural.fit(train, validation).history_
        self.linear.fit(train, validation)
        # Rounded to half precision before any scoring, so that a saved copy is half the size and still exact.
        self.neural.network_.half().float()
        self.linear.weights = self.linear.weights.astype(np.float16).astype(np.float32)
        evidence, labels = self.evidence(validation), validation.labels
        ways = {way: self._out_of_fold(evidence, labels, way) for way in {False, self.stacked}}
        is_better = min(ways, key=lambda way: metrics.bce(ways[way], labels))
        self.validated_, self.threshold = ways[is_better], metrics.best_threshold(ways[is_better], labels)
        self._learn_joining(evidence, labels, is_better)
        return self

    def evidence(self, questions: Questions) -> Evidence:
        neural = self.neural.logits(questions)
        prior = np.broadcast_to(self.linear.bias, neural.shape)
        log_odds = np.stack([neural, self.linear.logits(questions), prior], axis=-1)
        named = stacking.named(questions, self.tags)
        return Evidence(log_odds, *stacking.features(log_odds, self.cooccurrence, named))

    def probabilities(self, questions: Questions) -> np.ndarray:
        return self._joined(self.evidence(questions))

    def _learn_joining(self, evidence: Evidence, labels: np.ndarray, stacked: bool) -> None:
        self.weights, self.stacker = fit_logistic(evidence.log_odds, labels), None
        truth = np.take_along_axis(labels, evidence.likeliest, 1).ravel()
        if stacked and truth.any() and not truth.all():
            features = evidence.features.reshape(len(truth), -1)
            self.stacker = SmallNetwork.fit(features, truth, 16, self.linear.seed)

    def _joined(self, evidence: Evidence) -> np.ndarray:
        joined = apply_logistic(evidence.log_odds, self.weights)
        if self.stacker:
            np.put_along_axis(joined, evidence.likeliest, self.stacker.log_odds(evidence.features), 1)
        return sigmoid(joined)

    def _out_of_fold(self, evidence: Evidence, labels: np.ndarray, stacked: bool) -> np.ndarray:
        """Each question's probabilities from a joining that was fitted without it."""
        predictions, fold = np.empty(labels.shape, np.float32), np.arange(len(labels)) % FOLDS
        for held_out in (fold == n for n in np.unique(fold)):
            others = ~held_out if len(labels) > 1 else held_out
            self._learn_joining(evidence.of(others), labels[others], stacked)
            predictions[held_out] = self._joined(evidence.of(held_out))
        return predictions

    def save(self, folder: Path, even_if_large: bool) -> None:
        if type(self) is Ensemble and saved.can_hold(self.neural, self.linear):
            saved.write(folder / "tagger", self)

    def load(self, folder: Path, train: Questions) -> Self | None:
        return self.from_folder(folder / "tagger") if (folder / "tagger").is_dir() else None

    @classmethod
    def from_folder(cls, folder: Path) -> Self:
        tagger = cls(None, Linear())
        saved.read(folder, into=tagger)
        return tagger
