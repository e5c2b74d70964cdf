"""Which changes of wording change a question: a linear model over the words that two questions don't share."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from question_study.models.features import wording

SLOTS = 1 << 20  # features are hashed into this many weights


def edits(first: str, second: str) -> list[str]:
    """Names for what was kept, what was changed, and which word may stand for which."""
    a, b = wording(first), wording(second)
    gone, new = a.stems - b.stems, b.stems - a.stems
    fewer, more = sorted((len(gone), len(new)))
    overlap = 10 * len(a.content & b.content) // max(1, len(a.content | b.content))
    found = [f"counts {min(fewer, 6)} {min(more, 9)}", f"overlap {overlap}"]
    found += [f"kept {word}" for word in a.stems & b.stems]
    found += [f"changed {word}" for word in gone | new]
    found += [f"changed {one} {two}" for one, two in a.word_pairs ^ b.word_pairs]
    if fewer * more <= 36:
        found += [f"swapped {min(x, y)} {max(x, y)}" for x in gone for y in new]
    return found


class EditModel:
    def __init__(self) -> None:
        self.weights = np.zeros(SLOTS, np.float32)

    def fit(self, rows: pd.DataFrame, seed: int) -> Self:
        from sklearn.linear_model import SGDClassifier

        if rows["is_duplicate"].nunique() == 2:  # a dump's links hold no pair that isn't a duplicate
            model = SGDClassifier(
                "log_loss", alpha=4 / len(rows), max_iter=6, tol=None, average=True, random_state=seed
            )
            model.fit(_hashed(zip(rows["question1"], rows["question2"], strict=True)), rows["is_duplicate"])
            self.weights = model.coef_[0].astype(np.float32)
        return self

    def __call__(self, query: str, candidates: Sequence[str]) -> np.ndarray:
        """Log-odds, up to a constant, that each candidate repeats the query."""
        return self.of((query, candidate) for candidate in candidates)

    def of(self, pairs: Iterable[tuple[str, str]]) -> np.ndarray:
        return _hashed(pairs) @ self.weights


def _hashed(pairs: Iterable[tuple[str, str]]) -> csr_array:
    from sklearn.feature_extraction import FeatureHasher

    return FeatureHasher(SLOTS, input_type="string", alternate_sign=False).transform(
        edits(*pair) for pair in pairs
    )
