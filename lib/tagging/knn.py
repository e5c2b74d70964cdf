"""The fast version of the search in notebook 02."""

from collections.abc import Sequence

import numpy as np

from lib.neighbours import largest_products


def neighbour_shares(
    points: np.ndarray, known: np.ndarray, labels: np.ndarray, ks: Sequence[int]
) -> dict[int, np.ndarray]:
    """For each k, the share of a point's k nearest `known` points that carry each tag."""
    centre = known.mean(axis=0)  # small numbers keep float32 exact enough
    known = known - centre
    # |p - x|² = |p|² - 2 (p·x - |x|² / 2), so the nearest x has the largest bracket.
    nearest, _ = largest_products(points - centre, known, max(ks), offset=-(known**2).sum(axis=1) / 2)
    votes, shares = np.zeros((len(points), labels.shape[1]), np.int16), {}
    for k, neighbour in enumerate(nearest.T, 1):
        votes += labels[neighbour]
        if k in ks:
            shares[k] = votes / np.float32(k)
    return shares
