"""Word vectors that are derived from a sentence encoder, for a run without GloVe."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from lib.data import Pairs, Questions, WordVectors
from lib.encoders import Pretrained
from lib.matching.sentence import Sbert
from lib.text import matching_words

DERIVED_WORDS = 50_000


def derive_vectors(folder: Path, encoder: Pretrained, texts: Sequence[Questions | Pairs]) -> None:
    """Encode each word alone, and keep the leading principal components. Fewer columns are a smaller size."""
    words = ["0", *(word for word, _ in word_counts(texts).most_common(DERIVED_WORDS) if word != "0")]
    vectors = Sbert(encoder).embed(words).astype(np.float64)
    vectors -= vectors.mean(axis=0)
    axes = np.linalg.eigh(vectors.T @ vectors)[1][:, ::-1][:, :300]
    matrix = vectors @ (axes * np.where(axes.sum(axis=0) < 0, -1, 1))  # an eigenvector's sign is arbitrary
    matrix *= 0.6 / max(matrix[:, :50].std(), 1e-12)  # about GloVe's spread
    WordVectors(encoder.name, words, matrix.astype(np.float32)).save(folder)


def word_counts(texts: Sequence[Questions | Pairs]) -> Counter[str]:
    def words(part: Questions | Pairs) -> Iterable[list[str]]:
        if isinstance(part, Questions):
            return (text.split() for text in part.table["words"])
        return (matching_words(text, drop_stop_words=False) for text in part.corpus + part.queries)

    return Counter(word for part in texts for text in words(part) for word in text)
