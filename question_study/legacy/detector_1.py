"""A detector of format 1 goes on seeing a pair as it learned to: by the corpus's word counts and the query's hits."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from lib.matching.search import NOTHING, Hits
from question_study.models.duplicates.detector import Candidates, Detector
from question_study.models.features import WordingFeatures, meaning_features

SEEN_AMONG = 10


class FirstDetector(Detector):
    def index(self, corpus: Sequence[str], vectors: np.ndarray | None = None) -> Self:
        self.wording = WordingFeatures(corpus)
        return super().index(corpus, vectors)

    def alone(self, pairs: list[tuple[str, str]]) -> np.ndarray:
        return Detector(self.first).alone(pairs)

    def neighbours(self) -> Hits:
        return self.judge(self.texts, self.nearest())

    def _candidates(
        self, queries: Sequence[str], hits: Hits, is_own: np.ndarray | None, wanted: np.ndarray
    ) -> Iterator[Candidates]:
        is_other = (hits.positions != NOTHING) & (True if is_own is None else ~is_own)
        for found in super()._candidates(queries, hits, is_own, wanted):
            seen = []
            for row, rank in zip(*found.places, strict=True):
                others = np.flatnonzero(is_other[row])[:SEEN_AMONG]
                cosines = hits.scores[row, others]
                meaning = meaning_features(cosines, self.first.corpus[hits.positions[row, others]])
                seen.append([*meaning[others == rank][0], *cosines[[min(1, len(others) - 1), -1]]])
            yield found._replace(shared_neighbours=np.array(seen))

    def _features(self, found: Candidates) -> np.ndarray:
        read = self.reader(found.texts) if self.reader else np.zeros(len(found.texts))
        wording = [self.wording(*pair) for pair in found.texts]
        return np.column_stack([found.shared_neighbours, wording, self.edits.of(found.texts), read])

    def _load_wording(self, about: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.edits.weights = arrays["edits"]
