"""The `open` protocol, where most queries have no duplicate, and the scores of saying which do."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lib.data import Pairs
from lib.matching.search import NOTHING, Hits
from lib.stats import Estimate, times_drawn


class OpenTask(NamedTuple):
    queries: list[str]
    clusters: np.ndarray
    own_position: np.ndarray  # of each query's own text in the corpus, which doesn't count
    has_duplicate: np.ndarray
    corpus_clusters: np.ndarray

    def is_duplicate(self, positions: np.ndarray) -> np.ndarray:
        """`positions` has a row a query."""
        return (self.corpus_clusters[positions] == self.clusters[:, None]) & (positions != NOTHING)

    def first(self, hits: Hits) -> tuple[np.ndarray, np.ndarray]:
        """The score of each query's first result, and whether that is a duplicate."""
        positions, scores = hits.without(self.own_position)
        return scores[:, 0], self.is_duplicate(positions)[:, 0]


def clusters_of(pairs: Pairs) -> dict[str, int]:
    """Every distinct question. One that no row mentions is a cluster of its own."""
    found = {text: -2 - n for n, text in enumerate(pairs.others)}
    for side in "12":
        found.update(zip(pairs.rows[f"question{side}"], pairs.rows[f"cluster{side}"], strict=True))
    return found


def open_task(pairs: Pairs) -> OpenTask:
    """Every distinct `question1` is a query. A dump links only duplicates, so some unlinked titles join those."""
    cluster, place = clusters_of(pairs), {text: n for n, text in enumerate(pairs.corpus)}
    unlinked = [text for text in pairs.others if cluster[text] < 0][: 3 * len(pairs.queries)]
    queries = list(dict.fromkeys([*(pairs.queries if pairs.others else pairs.rows["question1"]), *unlinked]))
    in_corpus = [cluster[text] for text in pairs.corpus]
    sizes = Counter(in_corpus)
    columns = zip(
        *((cluster[q], place.get(q, NOTHING), sizes[cluster[q]] > (q in place)) for q in queries), strict=True
    )
    return OpenTask(queries, *map(np.array, columns), np.array(in_corpus))  # type: ignore[call-arg]


def curve(
    confidence: np.ndarray, is_right: np.ndarray, wanted: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each threshold, highest first, with its precision, and its recall of the `wanted` duplicates."""
    order = np.argsort(-confidence, kind="stable")
    ends = np.flatnonzero(np.diff(confidence[order], append=-np.inf))  # a tie is accepted whole
    hits = np.cumsum(is_right[order])[ends]
    return confidence[order][ends], hits / (ends + 1), hits / max(wanted, 1)


def best_threshold(confidence: np.ndarray, is_right: np.ndarray, wanted: int) -> float:
    """The one with the highest F1. Choose it on validation data."""
    cuts, precision, recall = curve(confidence, is_right, wanted)
    return float(cuts[np.argmax(precision * recall / np.maximum(precision + recall, 1e-12))])


def scores(
    probabilities: np.ndarray, is_right: np.ndarray, wanted: int, threshold: float
) -> dict[str, float]:
    _, precision, recall = curve(probabilities, is_right, wanted)
    accepted, tenths = probabilities >= threshold, np.minimum(probabilities * 10, 9).astype(int)
    return {
        "average_precision": float(precision @ np.diff(recall, prepend=0)),
        "f1": float(2 * is_right[accepted].sum() / max(accepted.sum() + wanted, 1)),
        "recall_at_precision_80": float(recall[precision >= 0.8].max(initial=0)),
        "calibration_error": float(abs(np.bincount(tenths, probabilities - is_right)).sum() / len(tenths)),
    }


def average_precision(
    confidence: np.ndarray, is_right: np.ndarray, has_duplicate: np.ndarray, groups: np.ndarray
) -> Estimate:
    """That of `scores`, with whole `groups` of queries resampled."""
    group = np.unique(groups, return_inverse=True)[1]
    count = int(group.max()) + 1
    # Recall rises only at the confidence of a right answer, so each query is put at the next such step down.
    cuts = np.unique(-confidence[is_right])
    step = np.searchsorted(cuts, -confidence)
    queries, right = (
        csr_array((counted, (step, group)), (len(cuts) + 1, count), np.float32)[:-1]
        for counted in (np.ones(len(step)), is_right)
    )
    wanted, areas = np.bincount(group, has_duplicate), []
    for times in [np.ones((1, count)), *np.array_split(times_drawn(count), 100)]:  # a row for each resample
        accepted, new_hits = (queries @ times.T).cumsum(axis=0), right @ times.T
        precision = new_hits.cumsum(axis=0) / np.maximum(accepted, 1)
        areas.extend((precision * new_hits).sum(axis=0, dtype=float) / np.maximum(times @ wanted, 1))
    return Estimate(float(areas[0]), np.array(areas[1:]), items=count)
