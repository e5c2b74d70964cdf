"""The last part of the `best` tagger: a network and the linear model, joined and calibrated."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from lib.data.questions import Questions
from lib.tagging import saved
from lib.tagging.linear import Linear, apply_logistic, fit_logistic
from lib.tagging.network import NetworkTagger
from lib.tagging.tagger import Tagger, with_validation


@dataclass
class Joined(Tagger):
    neural: NetworkTagger
    linear: Linear

    @property
    def model(self) -> str:
        return f"{self.neural.model}, with linear"

    def fit(self, train: Questions, validation: Questions | None = None) -> Self:
        train, validation = with_validation(train, validation)
        self.tags = train.tags
        self.history_ = self.neural.fit(train, validation).history_
        self.linear.fit(train, validation)
        # Rounded to half precision before any scoring, so that a saved copy is half the size and still exact.
        self.neural.network_.half().float()
        self.linear.weights = self.linear.weights.astype(np.float16).astype(np.float32)
        # Four numbers fitted on validation data both weigh the parts and calibrate their sum.
        self.weights = fit_logistic(self.evidence(validation), validation.labels)
        return self

    def evidence(self, questions: Questions) -> np.ndarray:
        """For each question and tag, three log-odds: the network's, the linear model's and the prior's."""
        neural = self.neural.logits(questions)
        prior = np.broadcast_to(self.linear.bias, neural.shape)
        return np.stack([neural, self.linear.logits(questions), prior], axis=-1)

    def probabilities(self, questions: Questions) -> np.ndarray:
        return apply_logistic(self.evidence(questions), self.weights)

    def keep(self, folder: Path, even_if_large: bool) -> None:
        if type(self) is Joined and saved.can_hold(self.neural, self.linear):
            saved.write(folder / "tagger", self.neural, self.linear, self.tags, self.weights)

    def restore(self, folder: Path, train: Questions) -> Self | None:
        return self.load(folder / "tagger") if (folder / "tagger").is_dir() else None

    @classmethod
    def load(cls, folder: Path) -> Self:
        neural, linear, tags, weights = saved.read(folder)
        tagger = cls(neural, linear)
        tagger.tags, tagger.weights = tags, weights
        return tagger
