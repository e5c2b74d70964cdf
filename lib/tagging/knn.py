"""Nearest neighbours over mean word vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lib.data.questions import Questions
from lib.data.vectors import WordVectors, count_words
from lib.errors import TooLittleData
from lib.neighbours import largest_products


def mean_vectors(questions: Questions, vectors: WordVectors) -> np.ndarray:
    """The mean of each question's known words; zero where it has none."""
    words, uses = count_words(text.split() for text in questions.table["words"])
    matrix, known = vectors.lookup(words)
    return (uses @ matrix) / np.maximum(uses @ known.astype(np.float32), 1)[:, None]


def neighbour_shares(
    points: np.ndarray, known: np.ndarray, labels: np.ndarray, ks: Sequence[int]
) -> dict[int, np.ndarray]:
    """For each k, the share of a point's k nearest `known` points that carry each tag."""
    centre = known.mean(axis=0)  # small numbers keep float32 exact enough
    known = known - centre
    # |p - x|² = |p|² - 2 (p·x - |x|² / 2), so the nearest x has the largest bracket.
    nearest, _ = largest_products(points - centre, known, max(ks), offset=-(known**2).sum(axis=1) / 2)
    votes, shares = np.zeros((len(points), labels.shape[1]), np.int16), {}
    for k, neighbour in enumerate(nearest.T, 1):
        votes += labels[neighbour]
        if k in ks:
            shares[k] = votes / np.float32(k)
    return shares


@dataclass
class Knn:
    vectors: WordVectors
    k: int

    @property
    def model(self) -> str:
        return f"mean of {self.vectors.name}"

    def fit(self, train: Questions, validation: Questions) -> Self:
        if len(train) < self.k:
            raise TooLittleData(f"it needs {self.k} training questions, and there are {len(train)}")
        self.points, self.labels = mean_vectors(train, self.vectors), train.labels
        return self

    def probabilities(self, questions: Questions) -> np.ndarray:
        points = mean_vectors(questions, self.vectors)
        return neighbour_shares(points, self.points, self.labels, [self.k])[self.k]
