"""What the re-ranker sees of a query and a candidate, beyond their cosine."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from lib.matching.sentence import Sbert
from lib.text import STOP_WORDS, matching_words

ASKING = frozenset({"what", "whi", "how", "when", "where", "who", "which"})  # as stems
NEGATING = frozenset({"not", "no", "never", "t", "without"})
WORDING = (
    "query words missing", "candidate words missing", "rarest word missing", "rarest word added",
    "lesser of the two rarest", "content words missing", "content words added", "shared letter triples",
    "shared word pairs", "numbers differ", "question word differs", "negation differs", "length ratio",
    "candidate length", "query length", "names differ",
)  # fmt: skip
MEANING = (
    "cosine", "gap to the best", "log rank", "likeness to the leaders", "nearest other candidate",
    "three nearest other candidates", "close other candidates", "crowding around the query",
)  # fmt: skip


class Wording(NamedTuple):
    stems: frozenset[str]
    content: frozenset[str]
    word_pairs: frozenset[tuple[str, str]]
    triples: frozenset[str]
    numbers: frozenset[str]
    names: frozenset[str]


@lru_cache(maxsize=1 << 14)
def wording(question: str) -> Wording:
    words = matching_words(question, drop_stop_words=False)
    stems = matching_words(question, drop_stop_words=False, stem=True)
    content = [stem for word, stem in zip(words, stems, strict=True) if word not in STOP_WORDS]
    letters = f" {' '.join(content)} "
    capitalised = " ".join(word for word in question.split()[1:] if word[0].isupper())
    return Wording(
        frozenset(stems),
        frozenset(content),
        frozenset(zip(stems, stems[1:], strict=False)),  # noqa: RUF007
        frozenset(letters[n : n + 3] for n in range(len(letters) - 2)),
        frozenset(word for word in words if not word.isalpha()),
        frozenset(matching_words(capitalised, stem=True)),
    )


class WordingFeatures:
    """Compares two questions word by word. A word weighs more the fewer corpus questions hold it."""

    def __init__(self, corpus: Sequence[str]) -> None:
        self.corpus = corpus

    @cached_property
    def rarity(self) -> dict[str, float]:
        stems = (set(matching_words(question, drop_stop_words=False, stem=True)) for question in self.corpus)
        counts = Counter(stem for question in stems for stem in question)
        total = math.log(len(self.corpus) + 1)
        return {stem: 1 - math.log(count) / total for stem, count in counts.items()}

    def __call__(self, query: str, candidate: str) -> list[float]:
        q, c = wording(query), wording(candidate)
        missing, added = self._rarities(q.stems - c.stems), self._rarities(c.stems - q.stems)
        rarest = max(missing, default=0.0), max(added, default=0.0)
        return [
            math.fsum(missing) / max(math.fsum(self._rarities(q.stems)), 1e-6),
            math.fsum(added) / max(math.fsum(self._rarities(c.stems)), 1e-6),
            *rarest,
            min(rarest),
            math.log1p(len(q.content - c.content)),
            math.log1p(len(c.content - q.content)),
            overlap(q.triples, c.triples),
            overlap(q.word_pairs, c.word_pairs),
            bool(q.numbers - c.numbers) + bool(c.numbers - q.numbers),
            q.stems & ASKING != c.stems & ASKING,
            q.stems.isdisjoint(NEGATING) != c.stems.isdisjoint(NEGATING),
            abs(math.log((len(q.stems) + 1) / (len(c.stems) + 1))),
            math.log1p(len(c.stems)),
            math.log1p(len(q.stems)),
            bool(q.names - c.stems) + bool(c.names - q.stems),
        ]

    def _rarities(self, stems: frozenset[str]) -> list[float]:
        return [self.rarity.get(stem, 1.0) for stem in stems]


def overlap(first: frozenset, second: frozenset) -> float:
    shared = len(first & second)
    return shared / max(len(first) + len(second) - shared, 1)


def meaning_features(cosines: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Where each candidate stands among the others. One that many resemble is an often-asked question."""
    likeness = vectors @ vectors.T
    np.fill_diagonal(likeness, 0)
    nearest = -np.sort(-likeness, axis=1)
    leaders = np.exp(20 * (cosines - cosines[0]))
    columns = [
        cosines,
        cosines - cosines[0],
        np.log1p(np.arange(len(cosines))),
        likeness @ leaders / np.maximum(leaders.sum() - leaders, 1e-6),
        nearest[:, 0],
        nearest[:, :3].mean(axis=1),
        np.log1p((likeness > 0.85).sum(axis=1)),
        np.full(len(cosines), cosines[:5].mean()),
    ]
    return np.stack(columns, axis=1)


def pair_cosines(encoder: Sbert, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
    first, second = np.split(encoder.embed([pair[side] for side in (0, 1) for pair in pairs]), 2)
    return (first * second).sum(axis=1)


def cosines_with_first(encoder: Sbert, groups: list[list[str]]) -> list[np.ndarray]:
    """In each group, the cosines of the first text with the others. A text is encoded only once."""
    if not groups:  # the encoder isn't even opened
        return []
    texts = list(dict.fromkeys(text for group in groups for text in group))
    vector = dict(zip(texts, encoder.embed(texts), strict=True))
    return [np.array([vector[first] @ vector[text] for text in others]) for first, *others in groups]
