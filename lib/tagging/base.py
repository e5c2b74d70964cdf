"""The interface of a tagger, and the simplest one."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from lib.data.questions import Questions


class Tagger(Protocol):
    @property
    def model(self) -> str:
        """What really runs, for tables and figures."""

    def fit(self, train: Questions, validation: Questions) -> Self: ...

    def probabilities(self, questions: Questions) -> np.ndarray:
        """A row a question and a column a tag."""


@dataclass
class Prior:
    """Gives every question each tag's share of the training set, whatever its text."""

    model = "tag frequencies"

    def fit(self, train: Questions, validation: Questions) -> Self:
        self.shares = train.labels.mean(axis=0, dtype=np.float32)
        return self

    def probabilities(self, questions: Questions) -> np.ndarray:
        return np.tile(self.shares, (len(questions), 1))


def log_odds(labels: np.ndarray) -> np.ndarray:
    """Each tag's log-odds: the output bias at which a network starts as the prior."""
    share = (labels.sum(axis=0) + 0.5) / (len(labels) + 1)
    return np.log(share / (1 - share)).astype(np.float32)
