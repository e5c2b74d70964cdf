"""Exact top-k search in blocks, so that no whole queries x corpus matrix is ever built."""

import numpy as np
import torch

BLOCK = 1 << 22  # scores held at once


def largest_products(
    queries: np.ndarray, corpus: np.ndarray, k: int, offset: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Positions and values of each query's `k` largest dot products (plus `offset`), largest first."""
    k = min(k, len(corpus))
    rows = max(1, min(len(queries), 1024))
    columns = max(k, BLOCK // rows)
    positions, values = np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float32)
    for start in range(0, len(queries), rows):
        block = _tensor(queries[start : start + rows])
        kept, where = block.new_empty((len(block), 0)), torch.empty((len(block), 0), dtype=torch.int64)
        for first in range(0, len(corpus), columns):
            scores = block @ _tensor(corpus[first : first + columns]).T
            if offset is not None:
                scores += _tensor(offset[first : first + columns])
            top = scores.topk(min(k, scores.shape[1]))
            kept, order = torch.cat([kept, top.values], dim=1).topk(k)
            where = torch.cat([where, top.indices + first], dim=1).gather(1, order)
        positions[start : start + rows], values[start : start + rows] = where, kept
    # Equal scores stand in corpus order, whichever block found them.
    final = np.lexsort((positions, -values))
    return np.take_along_axis(positions, final, 1), np.take_along_axis(values, final, 1)


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.require(array, np.float32, ["C", "W"]))
