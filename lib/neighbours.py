"""Exact top-k search in blocks, so that no whole queries x corpus matrix is ever built."""

import numpy as np

BLOCK = 1 << 20  # scores held at once: few enough to stay in the processor's cache
QUERIES_AT_ONCE = 1024
COLUMNS_PER_RESULT = 64  # so that a block is wide beside what is kept of it
Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # queries' rows, corpus positions and scores


def largest_products(
    queries: np.ndarray, corpus: np.ndarray, k: int, offset: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Positions and values of each query's `k` largest dot products (plus `offset`), largest first."""
    k = min(k, len(corpus))
    positions, values = np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float32)
    for start in range(0, len(queries) if k else 0, QUERIES_AT_ONCE):
        rows = slice(start, start + QUERIES_AT_ONCE)
        positions[rows], values[rows] = _scan(queries[rows].astype(np.float32), corpus, k, offset)
    # Equal scores stand in corpus order, whichever block found them.
    final = np.lexsort((positions, -values))
    return np.take_along_axis(positions, final, 1), np.take_along_axis(values, final, 1)


def _scan(
    queries: np.ndarray, corpus: np.ndarray, k: int, offset: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    columns = min(len(corpus), max(COLUMNS_PER_RESULT * k, BLOCK // len(queries)))
    space = np.empty(len(queries) * columns, np.float32)

    def products(first: int) -> np.ndarray:
        block = np.asarray(corpus[first : first + columns], np.float32)
        scores = np.matmul(queries, block.T, out=space[: len(queries) * len(block)].reshape(-1, len(block)))
        return scores if offset is None else np.add(scores, offset[first : first + columns], out=scores)

    scores = products(0)
    where = np.argpartition(scores, -k, axis=1)[:, -k:].copy()
    kept = np.take_along_axis(scores, where, 1)
    floor = kept.min(axis=1)
    better: list[Entries] = []
    for first in range(columns, len(corpus), columns):
        scores = products(first)
        # A maximum is far cheaper than a top k, and most blocks hold nothing better for most queries.
        rows = np.flatnonzero(scores.max(axis=1) > floor)
        at, column = np.divmod(np.flatnonzero(scores[rows] > floor[rows, None]), scores.shape[1])
        better.append((rows[at], first + column, scores[rows[at], column]))
        if sum(len(each) for each, *_ in better) > kept.size // 2 or first + columns >= len(corpus):
            where, kept = _merged(where, kept, better)
            floor, better = kept[:, -1], []
    return where, kept


def _merged(where: np.ndarray, kept: np.ndarray, better: list[Entries]) -> tuple[np.ndarray, np.ndarray]:
    """Each query's largest of those kept and the better ones found since, largest first."""
    count, k = kept.shape
    so_far = np.arange(count).repeat(k), where.ravel(), kept.ravel()
    rows, positions, values = map(np.concatenate, zip(so_far, *better, strict=True))
    order = np.lexsort((-values, rows))
    chosen = order[np.searchsorted(rows[order], np.arange(count))[:, None] + np.arange(k)]
    return positions[chosen], values[chosen]
