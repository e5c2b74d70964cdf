"""The interface of a matcher, and the cosine search that most of them end in."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from lib.neighbours import largest_products
from lib.training.method import Method

NOTHING = -1


class Hits(NamedTuple):
    """A row a query, best first. Where there are fewer than k, the position is `NOTHING` and the score 0."""

    positions: np.ndarray
    scores: np.ndarray

    @classmethod
    def empty(cls, queries: int, k: int) -> Self:
        return cls(np.full((queries, k), NOTHING), np.zeros((queries, k), np.float32))

    def without(self, unwanted: np.ndarray) -> "Hits":
        """Each row less its `unwanted` position, or less its last hit if that isn't there."""
        order = np.argsort(self.positions == unwanted[:, None], axis=1, kind="stable")[:, :-1]
        return Hits(np.take_along_axis(self.positions, order, 1), np.take_along_axis(self.scores, order, 1))


class Matcher(Method):
    """One that learns from labelled rows also has `fit(pairs)`. `model` may say what really runs."""

    def index(self, corpus: Sequence[str]) -> Self:
        raise NotImplementedError

    def search(self, queries: Sequence[str], k: int) -> Hits:
        raise NotImplementedError

    def keep(self, folder: Path) -> None:
        """Write what was learned, where training again would be slow."""

    def restore(self, folder: Path) -> Self | None:
        """The trained matcher, if `keep` left one in `folder`."""
        return None


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return (vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)).astype(np.float32)


def cosine_search(queries: np.ndarray, corpus: np.ndarray, k: int) -> Hits:
    """Search among unit vectors. A zero vector stands for a text with nothing to go by, and never matches."""
    hits = Hits.empty(len(queries), k)
    is_blank = ~corpus.any(axis=1)
    offset = np.where(is_blank, -np.inf, 0) if is_blank.any() else None
    positions, scores = largest_products(queries, corpus, k, offset)
    found = np.isfinite(scores) & queries.any(axis=1, keepdims=True)
    hits.positions[:, : found.shape[1]] = np.where(found, positions, NOTHING)
    hits.scores[:, : found.shape[1]] = np.where(found, scores, 0)
    return hits
