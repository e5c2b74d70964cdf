"""Matchers that average word vectors: plainly, with the report's log weights, and by SIF."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from lib.data.text import matching_words
from lib.data.vectors import WordVectors, count_words
from lib.matching.base import Hits, cosine_search, unit_rows


@dataclass
class MeanVectors:
    """As the report has it, an unknown word is a vector of ones, unless `skip_unknown`."""

    vectors: WordVectors
    skip_unknown: bool = False
    drop_stop_words: bool = True

    @property
    def model(self) -> str:
        return self.vectors.name

    def weights(self, counts: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Each word's weight, given its count in the corpus."""
        return np.ones(len(counts))

    def average(self, words: list[str], uses: csr_array) -> np.ndarray:
        matrix, known = self.vectors.lookup(words, unknown=1.0)
        weights = self.weights(np.array([self.counts[word] for word in words]), known)
        weights = weights * known if self.skip_unknown else weights
        total = self.divisor(uses, weights)
        usable = (total != 0) & (uses @ (weights * known != 0) > 0)
        scale = np.divide(1, total, out=np.zeros(len(total)), where=usable)
        return (uses @ (matrix * weights[:, None].astype(np.float32))) * scale[:, None].astype(np.float32)

    def divisor(self, uses: csr_array, weights: np.ndarray) -> np.ndarray:
        return uses @ weights

    def count(self, texts: Sequence[str]) -> tuple[list[str], csr_array]:
        return count_words(matching_words(text, drop_stop_words=self.drop_stop_words) for text in texts)

    def fit_embed(self, words: list[str], uses: csr_array, counts: Counter[str] | None = None) -> np.ndarray:
        """Learn the word counts from the corpus, unless others are given, and return its vectors."""
        self.counts = counts or Counter(dict(zip(words, uses.sum(axis=0).tolist(), strict=True)))
        return self.average(words, uses)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return self.average(*self.count(texts))

    def index(self, corpus: Sequence[str]) -> Self:
        self.corpus = unit_rows(self.fit_embed(*self.count(corpus)))
        return self

    def search(self, queries: Sequence[str], k: int) -> Hits:
        return cosine_search(unit_rows(self.embed(queries)), self.corpus, k)


@dataclass
class LogWeighted(MeanVectors):
    alpha: float = 5e-4

    def weights(self, counts: np.ndarray, known: np.ndarray) -> np.ndarray:
        return np.where(known, np.log(self.alpha / (self.alpha + counts)), 1e-8)


@dataclass
class Sif(MeanVectors):
    """Smooth inverse frequency (Arora, Liang and Ma, 2017). Only words with a vector take part."""

    skip_unknown: bool = True
    alpha: float = 1e-3

    def weights(self, counts: np.ndarray, known: np.ndarray) -> np.ndarray:
        return self.alpha / (self.alpha + counts / max(self.counts.total(), 1))

    def divisor(self, uses: csr_array, weights: np.ndarray) -> np.ndarray:
        return uses @ (weights != 0)  # the number of words, not the sum of their weights

    def fit_embed(self, words: list[str], uses: csr_array, counts: Counter[str] | None = None) -> np.ndarray:
        averages = super().fit_embed(words, uses, counts)
        # The first singular vector of X is the top eigenvector of XᵀX, which is a far smaller matrix.
        self.common = np.linalg.eigh(averages.T @ averages).eigenvectors[:, -1]
        return self.without_common(averages)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return self.without_common(super().embed(texts))

    def without_common(self, vectors: np.ndarray) -> np.ndarray:
        return vectors - np.outer(vectors @ self.common, self.common)
