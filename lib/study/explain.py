"""Which words drove an answer: leave each one out, and see how far the answer's score falls."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lib.data.questions import Questions
from lib.matching.base import NOTHING, Matcher
from lib.tagging.base import Tagger

MOST_WORDS = 60  # of a long question, only the first so many distinct words are tried
DEPTH = 50  # a match that falls below this rank counts as having that rank's score


def without_each_word(question: str) -> tuple[list[str], list[str]]:
    """The distinct words, and the question as it is followed by the question without each of them."""
    words = list(dict.fromkeys(question.split()))[:MOST_WORDS]
    lines = [line.split() for line in question.strip().splitlines()]
    return words, [
        "\n".join(" ".join(w for w in line if w != gone) for line in lines) for gone in [None, *words]
    ]


def drivers(words: Sequence[str], scores: np.ndarray) -> list[str]:
    falls = scores[0] - scores[1:]
    return [words[n] for n in np.argsort(-falls, kind="stable")[:3] if falls[n] > max(falls.max() / 5, 1e-6)]


def tag(tagger: Tagger, tags: Sequence[str], question: str) -> tuple[list[tuple[str, float]], list[str]]:
    """The top five tags, and the words that did most for the first."""
    words, variants = without_each_word(question)
    probabilities = tagger.probabilities(Questions.from_texts(variants))
    best = np.argsort(-probabilities[0], kind="stable")[:5]
    return [(tags[n], float(probabilities[0, n])) for n in best], drivers(words, probabilities[:, best[0]])


def match(
    matcher: Matcher, corpus: Sequence[str], question: str
) -> tuple[list[tuple[str, float]], list[str]]:
    """The three nearest questions, and the words that did most for the first."""
    words, variants = without_each_word(" ".join(question.split()))
    positions, scores = matcher.search(variants, DEPTH)
    found = [
        (corpus[p], float(score))
        for p, score in zip(positions[0, :3], scores[0], strict=False)
        if p != NOTHING
    ]
    of_first = np.where(positions == positions[0, 0], scores, scores.min(axis=1, keepdims=True)).max(axis=1)
    return found, drivers(words, of_first) if found else []


def side_by_side(answers: dict[str, tuple[list[tuple[str, float]], list[str]]]) -> pd.DataFrame:
    """A column for each method."""
    columns = {
        name: {str(rank): f"{text} ({score:.2f})" for rank, (text, score) in enumerate(found, 1)}
        | {"driven by": " ".join(words) if found else "no match"}
        for name, (found, words) in answers.items()
    }
    return pd.DataFrame(columns).fillna("").sort_index()
