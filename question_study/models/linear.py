"""TF-IDF that understands code, with a linear model on top."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.special import logsumexp

from lib.data import Questions, count_words
from lib.tagging.tagger import Tagger, log_odds, sigmoid, with_validation
from lib.text import identifier_parts, identifiers
from question_study.models.informative import informativeness


def code_counts(texts: Iterable[str], split: Callable = identifiers) -> tuple[list[str], csr_array]:
    """Counts of words as `identifier_parts` gives them. Each distinct identifier is taken apart once."""
    names, uses = count_words(map(split, texts))
    words, parts = count_words(identifier_parts(name) for name in names)
    return words, uses @ parts


def softmax_gradient(scores: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The gradient of a softmax loss in which each true tag competes with the wrong tags alone."""
    strength = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -60))
    wrong = strength * ~wanted
    rivals = wrong.sum(axis=1, keepdims=True)
    stake = wanted / (strength + rivals)
    return wrong * stake.sum(axis=1, keepdims=True) - stake * rivals


def fit_softmax(features: csr_array, labels: np.ndarray, epochs: int, seed: int) -> np.ndarray:
    """Weights by Adagrad, which takes smaller steps for a word the more it has been corrected."""
    weights = np.zeros((features.shape[1], labels.shape[1]), np.float32)
    squares = np.full_like(weights, np.clip(len(labels) / 2000, 1, 10))  # a start above 0 calms rare words
    bias, random = log_odds(labels), np.random.default_rng(seed)
    for _ in range(epochs):
        for rows in np.array_split(random.permutation(len(labels)), max(8, len(labels) // 512)):
            batch = features[rows]
            used = np.flatnonzero(np.bincount(batch.indices, minlength=1))
            gradient = batch[:, used].T @ softmax_gradient(batch @ weights + bias, labels[rows])
            squares[used] = total = squares[used] + gradient**2
            weights[used] -= 3 * gradient / np.sqrt(total)
    return weights


def fit_logistic(evidence: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A weight for each kind of evidence (the last axis), then a bias, all shared by the tags."""
    from sklearn.linear_model import LogisticRegression

    if labels.all() or not labels.any():  # such as a single tag, on every question
        return np.append(np.zeros(evidence.shape[-1]), 10 if labels.all() else -10).astype(np.float32)
    flat = evidence.reshape(labels.size, -1).astype(np.float64)
    fitted = LogisticRegression(solver="newton-cholesky").fit(flat, labels.ravel())
    return np.append(fitted.coef_, fitted.intercept_).astype(np.float32)


def apply_logistic(evidence: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The log-odds that the weights of `fit_logistic` give."""
    return evidence @ weights[:-1] + weights[-1]


@dataclass
class Linear(Tagger):
    epochs: int = 2
    seed: int = 0
    model = "code-aware TF-IDF, linear softmax"
    split = staticmethod(identifiers)

    def fit(self, train: Questions, validation: Questions | None = None) -> Self:
        train, validation = with_validation(train, validation)
        words, counts = code_counts([*train.table["title"], *train.table["text"]], self.split)
        common = np.flatnonzero((counts > 0).sum(axis=0) >= (3 if len(train) > 5000 else 2))
        self.words = [words[n] for n in common]
        views = self._views(counts[:, common])
        self.scales = np.stack([_scale((view > 0).astype(np.float32), train.labels) for view in views])
        self.weights = fit_softmax(self._weighted(views), train.labels, self.epochs, self.seed)
        self.bias = log_odds(train.labels)
        self.calibration = fit_logistic(self._evidence(validation), validation.labels)
        return self

    def features(self, questions: Questions) -> csr_array:
        words, counts = code_counts([*questions.table["title"], *questions.table["text"]], self.split)
        column = {word: n for n, word in enumerate(words)}
        counts.resize((counts.shape[0], len(words) + 1))  # an empty last column, for the words not met
        return self._weighted(self._views(counts[:, [column.get(w, len(words)) for w in self.words]]))

    def logits(self, questions: Questions) -> np.ndarray:
        return apply_logistic(self._evidence(questions), self.calibration)

    def probabilities(self, questions: Questions) -> np.ndarray:
        return sigmoid(self.logits(questions))

    def _evidence(self, questions: Questions) -> np.ndarray:
        """A tag's score means little alone, so the calibration also sees the level of all the scores."""
        scores = self.features(questions) @ self.weights + self.bias
        return np.stack(np.broadcast_arrays(scores, logsumexp(scores, axis=1, keepdims=True)), axis=-1)

    @staticmethod
    def _views(counts: csr_array) -> tuple[csr_array, csr_array]:
        """The title alone, and the whole question."""
        titles = counts[: counts.shape[0] // 2]
        return titles, titles + counts[counts.shape[0] // 2 :]

    def _weighted(self, views: tuple[csr_array, csr_array]) -> csr_array:
        parts = []
        for view, scale, weight in zip(views, self.scales, (0.5, 1.0), strict=True):
            part = view.copy()
            part.data = (1 + np.log(view.data)) * scale[view.indices]
            lengths = np.sqrt(part.power(2).sum(axis=1))
            part.data *= weight / np.repeat(lengths, np.diff(part.indptr))
            parts.append(part)
        return hstack(parts, format="csr")


def _scale(present: csr_array, labels: np.ndarray) -> np.ndarray:
    """Inverse document frequency, raised for the words that say much about the tags."""
    idf = 1 + np.log((1 + len(labels)) / (1 + present.sum(axis=0)))
    return (idf * np.sqrt(informativeness(present, labels) + 0.05)).astype(np.float32)
