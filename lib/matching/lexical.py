"""Fast search by shared words, through an inverted index. Notebook 05 gives the words their weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from lib.data.text import matching_words
from lib.data.vectors import count_words
from lib.matching.search import Hits, Matcher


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
