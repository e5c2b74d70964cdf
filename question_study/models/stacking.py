"""Stacking: a small network, which all the tags share, scores each question's likeliest tags again."""

from collections import defaultdict

import numpy as np
from scipy.special import expit, logsumexp

from lib.data import Questions
from lib.text import tagging_words
from question_study.models.informative import BODY_CHARACTERS

CANDIDATES = 30


def cooccurrence(labels: np.ndarray) -> np.ndarray:
    """Of the questions with one tag (a row), the share that have another (a column)."""
    together = labels.T.astype(np.float32) @ labels.astype(np.float32)
    return (together - np.diag(together.diagonal())) / np.maximum(together.diagonal(), 1)[:, None]


def named(questions: Questions, tags: tuple[str, ...]) -> np.ndarray:
    """For each question and tag, the share of the tag's words in the title, and that in the whole text."""
    parts = defaultdict(list)
    for column, tag in enumerate(tags):
        for word in (of_tag := set(tagging_words(tag))):
            parts[word].append((column, 1 / len(of_tag)))
    shares = np.zeros((len(questions), len(tags), 2), np.float32)
    for row, title, text in zip(shares, questions.table["title"], questions.table["text"], strict=True):
        for view, words in enumerate(map(tagging_words, (title, f"{title} {text[:BODY_CHARACTERS]}"))):
            for word in sorted(parts.keys() & words):
                for column, share in parts[word]:
                    row[column, view] += share
    return shares


def features(evidence: np.ndarray, together: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each question's likeliest tags, and what is known of each. `evidence` is that of `Ensemble`."""
    mean = evidence[..., :2].mean(axis=-1)
    columns = [
        *np.moveaxis(evidence, -1, 0),
        *np.moveaxis(logsumexp(evidence[..., :2], axis=1, keepdims=True), -1, 0),
        np.log(expit(mean) @ together + 1e-3),  # does it go with the other likely tags?
        np.log(expit(mean) @ together.T + 1e-3),
        mean - mean.max(axis=1, keepdims=True),
        *np.moveaxis(shares > 0.99, -1, 0),
        shares[..., 1],
    ]
    likeliest = np.argsort(-mean, axis=1, kind="stable")[:, :CANDIDATES]
    picked = [np.take_along_axis(np.broadcast_to(column, mean.shape), likeliest, 1) for column in columns]
    return likeliest, np.stack(picked, axis=-1).astype(np.float32)
