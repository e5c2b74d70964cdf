"""The interface of a matcher, and exact search by vectors and by words. No queries x corpus matrix is ever built."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from lib.data import count_words
from lib.method import Method
from lib.text import matching_words

NOTHING = -1
BLOCK = 1 << 20  # scores held at once: few enough to stay in the processor's cache
QUERIES_AT_ONCE = 1024
COLUMNS_PER_RESULT = 64  # so that a block is wide beside what is kept of it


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
    """One that learns from labelled rows also has `fit(pairs)`, and one with settings to choose `tune(validation)`.

    `model` may say what really runs.
    """

    def index(self, corpus: Sequence[str]) -> Self:
        raise NotImplementedError

    def search(self, queries: Sequence[str], k: int) -> Hits:
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        """Write what was learned, where training again would be slow."""

    def load(self, folder: Path) -> Self | None:
        """The trained matcher, if `save` left one in `folder`."""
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


def largest_products(
    queries: np.ndarray, corpus: np.ndarray, k: int, offset: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Positions and values of each query's `k` largest dot products (plus `offset`), largest first."""
    k = min(k, len(corpus))
    positions, values = np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float32)
    for start in range(0, len(queries) if k else 0, QUERIES_AT_ONCE):
        rows = slice(start, start + QUERIES_AT_ONCE)
        positions[rows], values[rows] = _scan(queries[rows].astype(np.float32), corpus, k, offset)
    # Equal scores stand in corpus order, whichever block found them.
    final = np.lexsort((positions, -values))
    return np.take_along_axis(positions, final, 1), np.take_along_axis(values, final, 1)


def _scan(
    queries: np.ndarray, corpus: np.ndarray, k: int, offset: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Go through the corpus in blocks, and keep each query's `k` largest so far."""
    columns = max(COLUMNS_PER_RESULT * k, BLOCK // len(queries))
    for first in range(0, len(corpus), columns):
        scores = queries @ np.asarray(corpus[first : first + columns], np.float32).T
        if offset is not None:
            scores += offset[first : first + columns]
        if first == 0:
            where = np.argpartition(scores, -k, axis=1)[:, -k:]
            kept = np.take_along_axis(scores, where, 1)
            continue
        # A maximum is far cheaper than a top k, and most blocks hold nothing better for most queries.
        rows = np.flatnonzero(scores.max(axis=1) > kept.min(axis=1))
        is_better = scores[rows] > kept[rows].min(axis=1, keepdims=True)
        at, column = np.divmod(np.flatnonzero(is_better), scores.shape[1])
        # The kept and the better scores are sorted by query and value, and each query's first k stay.
        owners = np.append(rows.repeat(k), rows[at])
        positions = np.append(where[rows], first + column)
        values = np.append(kept[rows], scores[rows[at], column])
        order = np.lexsort((-values, owners))
        chosen = order[np.searchsorted(owners[order], rows)[:, None] + np.arange(k)]
        where[rows], kept[rows] = positions[chosen], values[chosen]
    return where, kept


@dataclass
class Lexical(Matcher):
    """A score is the sum, over shared words, of the query's weight times the corpus question's."""

    stem: bool = True
    drop_stop_words: bool = True

    def corpus_weights(self, counts: csr_array) -> csr_array:
        raise NotImplementedError

    def query_weights(self, counts: csr_array) -> csr_array:
        return counts

    def words(self, text: str) -> list[str]:
        return matching_words(text, drop_stop_words=self.drop_stop_words, stem=self.stem)

    def index(self, corpus: Sequence[str]) -> Self:
        words, counts = count_words(map(self.words, corpus))
        counts.sum_duplicates()
        self.column = {word: n for n, word in enumerate(words)}
        self.by_word = self.corpus_weights(counts).T.tocsr()
        return self

    def search(self, queries: Sequence[str], k: int) -> Hits:
        known = [[self.column[word] for word in self.words(text) if word in self.column] for text in queries]
        columns = np.array([column for row in known for column in row], np.int32)
        ends = np.cumsum([0, *map(len, known)]).astype(np.int32)
        counts = csr_array((np.ones(len(columns), np.float32), columns, ends), (len(known), len(self.column)))
        counts.sum_duplicates()
        weights, hits = self.query_weights(counts), Hits.empty(len(queries), k)
        for start in range(0, len(queries), 64):  # only questions that share a word get a score
            block = weights[start : start + 64] @ self.by_word
            for row, (first, last) in enumerate(zip(block.indptr, block.indptr[1:], strict=False), start):
                positions, scores = _top(block.indices[first:last], block.data[first:last], k)
                hits.positions[row, : len(scores)], hits.scores[row, : len(scores)] = positions, scores
        return hits


def _top(positions: np.ndarray, scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    if len(scores) > k:
        good = scores >= np.partition(scores, -k)[-k]
        positions, scores = positions[good], scores[good]
    order = np.lexsort((positions, -scores))[:k]
    return positions[order], scores[order]
