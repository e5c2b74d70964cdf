"""What a pair's surroundings say. A much-asked question has many near neighbours, which its duplicates share."""

import numpy as np
from scipy.sparse import csr_array

from lib.matching.search import Hits

NEIGHBOURS = 30
NEAR, FAR = (
    0.6,
    0.5,
)  # cosines: from the first a neighbour counts as shared, and under the second all are alike
BANDS = (slice(0, 1), slice(1, 4), slice(4, 10), slice(10, NEIGHBOURS))


def crowding(ours: Hits, theirs: Hits, cosines: np.ndarray, corpus: int) -> np.ndarray:
    """A row for each pair, from the neighbours of its two questions, whichever of them comes first."""
    first, second = (
        np.column_stack([np.maximum(hits.scores[:, band], FAR).mean(axis=1) for band in BANDS])
        for hits in (ours, theirs)
    )
    for each in (first, second):  # a query is not in the corpus, but is its candidate's neighbour too
        each[:, 0] = np.maximum(each[:, 0], cosines)
    a, b = (_nearness(hits, corpus) for hits in (ours, theirs))
    shared, either = a.minimum(b).sum(axis=1), a.maximum(b).sum(axis=1)
    columns = [
        np.minimum(first, second),
        np.maximum(first, second),
        np.log1p(shared),
        shared / np.maximum(either, 1e-6),
    ]
    return np.column_stack(columns)


def _nearness(hits: Hits, corpus: int) -> csr_array:
    rows, ranks = np.nonzero(hits.scores[:, :NEIGHBOURS] > NEAR)
    return csr_array(
        (hits.scores[rows, ranks] - NEAR, (rows, hits.positions[rows, ranks])), (len(hits.scores), corpus)
    )
