"""Bootstrap intervals. Scores on the same items share their resamples, so a difference is paired."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

RESAMPLES = 2000
FEWEST_ITEMS = 20  # with fewer, a bootstrap interval can be narrow by chance


@dataclass(frozen=True, eq=False)
class Estimate:
    """A score and its value on each resample. `why_missing` is set where it couldn't be measured."""

    value: float
    draws: np.ndarray = field(repr=False)
    why_missing: str = ""
    items: int = 0  # how many were resampled, where that is known
    model: str = ""  # what was scored, for a figure's labels

    @classmethod
    def missing(cls, reason: str) -> Estimate:
        return cls(np.nan, np.full(RESAMPLES, np.nan), reason)

    @property
    def low(self) -> float:
        return float(np.quantile(self.draws, 0.025))

    @property
    def high(self) -> float:
        return float(np.quantile(self.draws, 0.975))

    @property
    def points(self) -> tuple[float, float, float]:
        """The value between its interval's ends, to be drawn."""
        return min(self.low, self.value), self.value, max(self.high, self.value)

    def __sub__(self, other: Estimate | float) -> Estimate:
        if not isinstance(other, Estimate):
            return Estimate(self.value - other, self.draws - other, self.why_missing, self.items)
        why_missing = self.why_missing or other.why_missing
        return Estimate(self.value - other.value, self.draws - other.draws, why_missing, self.items)

    def __format__(self, style: str) -> str:
        """`f"{score}"` gives the value with any 95% interval, and `f"{score:+}"` adds signs."""
        if self.why_missing:
            return "not measured"
        value, low, high = (f"{number:{style}.3f}" for number in (self.value, self.low, self.high))
        return value if np.isnan(self.low) else f"{value} ({low} to {high})"

    def __repr__(self) -> str:
        return format(self)


def ratio(hits: np.ndarray, totals: np.ndarray, groups: np.ndarray | None = None, name: str = "") -> Estimate:
    """Estimate sum(hits) / sum(totals) by resampling items, or whole `groups` of them.

    With a row of `hits` for each training seed, the seeds are resampled too, differently for each `name`.
    """
    hits = np.atleast_2d(hits)
    totals = np.broadcast_to(totals, hits.shape[1:])
    if not totals.any():
        return Estimate.missing("there is nothing to count")
    group = np.arange(len(totals)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sums = np.stack([np.bincount(group, weights=row) for row in [totals, *hits]]).astype(np.float32)
    resampled = np.stack([_resampled(row.tobytes()) for row in sums], axis=1, dtype=np.float64)
    seeds = np.random.default_rng(zlib.crc32(name.encode())).integers(len(hits), size=(RESAMPLES, len(hits)))
    drawn_hits = np.take_along_axis(resampled[:, 1:], seeds, axis=1).mean(axis=1)
    value = float(hits.sum() / len(hits) / totals.sum())
    draws = np.divide(drawn_hits, resampled[:, 0], out=np.full(RESAMPLES, value), where=resampled[:, 0] > 0)
    return Estimate(value, draws, items=sums.shape[1])


def mean(scores: np.ndarray, groups: np.ndarray | None = None, name: str = "") -> Estimate:
    """The mean of the items' scores, resampled as by `ratio`."""
    return ratio(scores, np.ones(1), groups, name)


def spread(estimates: Iterable[Estimate]) -> Estimate:
    """The largest less the smallest."""
    each = list(estimates)
    value, draws = np.ptp([e.value for e in each]), np.ptp([e.draws for e in each], axis=0)
    return Estimate(float(value), draws, items=each[0].items)


def tidy(estimates: Mapping[Any, Estimate], *keys: str) -> pd.DataFrame:
    """Estimates as seaborn wants them: a column for each part of their keys, and the `score`.

    Each gets three rows, for its value and its interval's ends, which `plots.INTERVAL` draws as such.
    """
    rows = [
        (*(key if isinstance(key, tuple) else (key,)), score)
        for key, estimate in estimates.items()
        if not estimate.why_missing
        for score in estimate.points
    ]
    return pd.DataFrame(rows, columns=[*keys, "score"])


def intervals(estimates: Mapping[Any, Estimate], *keys: str, score: str = "value") -> pd.DataFrame:
    """Estimates as a table: a column for each part of their keys, then the `score`, `low` and `high`."""
    rows = [
        (*(key if isinstance(key, tuple) else (key,)), e.value, e.low, e.high) for key, e in estimates.items()
    ]
    return pd.DataFrame(rows, columns=[*keys, score, "low", "high"])


@lru_cache(maxsize=256)
def _resampled(float32s: bytes) -> np.ndarray:
    """Their sum in each resample. All methods share their totals, and a notebook asks for a score many times."""
    values = np.frombuffer(float32s, np.float32)
    return times_drawn(len(values)) @ values


@lru_cache(maxsize=8)
def times_drawn(items: int) -> np.ndarray:
    random, times = np.random.default_rng(items), np.empty((RESAMPLES, items), np.float32)
    for block in np.array_split(times, min(RESAMPLES, 1 + items // 16)):  # each fits the processor's cache
        drawn = random.integers(items, size=block.shape) + items * np.arange(len(block))[:, None]
        block[:] = np.bincount(drawn.ravel(), minlength=block.size).reshape(block.shape)
    return times
