"""Exact top-k search in blocks, so that no whole queries x corpus matrix is ever built."""

import numpy as np
import torch

BLOCK = 3 << 18  # scores held at once: few enough to stay in the processor's cache
QUERIES_AT_ONCE = 1024
COLUMNS_PER_RESULT = 64  # from this width on, torch finds a top k with a heap, which is much the faster way


def largest_products(
    queries: np.ndarray, corpus: np.ndarray, k: int, offset: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Positions and values of each query's `k` largest dot products (plus `offset`), largest first."""
    k = min(k, len(corpus))
    positions, values = np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float32)
    for start in range(0, len(queries) if k else 0, QUERIES_AT_ONCE):
        rows = slice(start, start + QUERIES_AT_ONCE)
        positions[rows], values[rows] = _scan(_tensor(queries[rows]), corpus, k, offset)
    # Equal scores stand in corpus order, whichever block found them.
    final = np.lexsort((positions, -values))
    return np.take_along_axis(positions, final, 1), np.take_along_axis(values, final, 1)


def _scan(
    queries: torch.Tensor, corpus: np.ndarray, k: int, offset: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    columns = min(len(corpus), max(COLUMNS_PER_RESULT * k, BLOCK // len(queries)))
    space = queries.new_empty(len(queries) * columns)

    def products(first: int) -> torch.Tensor:
        block = _tensor(corpus[first : first + columns])
        scores = torch.mm(queries, block.T, out=space[: len(queries) * len(block)].view(-1, len(block)))
        return scores if offset is None else scores.add_(_tensor(offset[first : first + columns]))

    # The bookkeeping is NumPy's, whose small operations cost less than torch's.
    kept, where = (part.numpy() for part in products(0).topk(k))
    for first in range(columns, len(corpus), columns):
        scores = products(first)
        # A maximum is far cheaper than a top k, and most blocks hold nothing better for most queries.
        rows = np.flatnonzero(scores.amax(dim=1).numpy() > kept[:, -1])
        rivals = np.hstack([kept[rows], scores.numpy()[rows]])
        kept[rows], winners = (part.numpy() for part in torch.from_numpy(rivals).topk(k))
        as_before = where[rows[:, None], np.minimum(winners, k - 1)]
        where[rows] = np.where(winners < k, as_before, first + winners - k)
    return where, kept


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.require(array, np.float32, ["C", "W"]))
