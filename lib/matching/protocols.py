"""Three ways to say what counts as a hit, and the scores of a ranking."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from lib.context import Timer
from lib.data import LazyVectors, Pairs
from lib.matching.search import NOTHING, Hits, Matcher
from lib.method import parts

PROTOCOLS = ("report", "pairs", "clusters")
DEPTH = 10  # results that are scored; search one deeper, as `clusters` may remove one
REPORT_QUERIES = 100


class Judged(NamedTuple):
    relevant: np.ndarray  # a row a query: which of its results are hits
    possible: np.ndarray  # how many hits the corpus holds for it
    clusters: np.ndarray  # its cluster, by which queries are resampled


def judge(hits: Hits, pairs: Pairs, protocol: str) -> Judged:
    if protocol != "clusters":
        queries = slice(REPORT_QUERIES if protocol == "report" else None)
        relevant = (hits.positions[:, :DEPTH] == pairs.truth[:, None])[queries]
        return Judged(relevant, np.ones(len(relevant), int), pairs.query_clusters[queries])
    found = hits.without(pairs.own_position).positions[:, :DEPTH]
    relevant = (pairs.corpus_clusters[found] == pairs.query_clusters[:, None]) & (found != NOTHING)
    ordered, asked = np.sort(pairs.corpus_clusters), pairs.query_clusters
    sizes = np.searchsorted(ordered, asked, "right") - np.searchsorted(ordered, asked)
    return Judged(relevant, sizes - (pairs.own_position >= 0), asked)


def scores_per_query(judged: Judged) -> dict[str, np.ndarray]:
    relevant = judged.relevant
    rank = np.arange(1, relevant.shape[1] + 1)
    gain = 1 / np.log2(rank + 1)
    ideal = np.cumsum(gain)[np.clip(judged.possible, 1, len(gain)) - 1]
    return {
        **{f"top{k}": relevant[:, :k].any(axis=1) for k in (1, 2, 5)},
        "mrr": (relevant / rank).max(axis=1),
        "ndcg_at_10": relevant @ gain / ideal,
    }


def scores(judged: Judged) -> dict[str, float]:
    return {name: float(values.mean()) for name, values in scores_per_query(judged).items()}


def teach(matcher: Any, train: Pairs | None, validation: Pairs | None) -> dict[str, float]:
    """Fit and tune a matcher, as far as it does either. Return the numbers among its settings that it chose."""
    before = dict(vars(matcher))
    if hasattr(matcher, "fit"):
        matcher.fit(train)
    if hasattr(matcher, "tune") and validation is not None:
        matcher.tune(validation)
    settings = matcher.get_params(deep=False) if isinstance(matcher, Matcher) else {}
    return {
        name: value
        for name, value in settings.items()
        if before.get(name) is None and isinstance(value, float)
    }


def run_matcher(
    folder: Path, matcher: Any, train: Pairs | None, held_out: dict[str, Pairs]
) -> dict[str, Any]:
    """The cached step behind a matcher's result."""
    matcher, training, searching = clone(matcher, safe=False), Timer(), {split: Timer() for split in held_out}
    for vectors in (part for part in parts(matcher) if isinstance(part, LazyVectors)):
        len(vectors.words)  # reads them, before any clock starts
    with training.running():
        chosen = teach(matcher, train, held_out.get("validation"))
    found: dict[str, Any] = {}
    for split, pairs in held_out.items():
        with searching[split].running():
            positions, scores = matcher.index(pairs.corpus).search(pairs.queries, DEPTH + 1)
        found |= {f"{split}_positions": np.asarray(positions, np.int32), f"{split}_scores": scores}
    np.savez_compressed(folder / "hits.npz", **found)
    if isinstance(matcher, Matcher):
        matcher.save(folder)
    times = {"training": vars(training), "searching": {s: vars(timer) for s, timer in searching.items()}}
    return times | {"chosen": chosen, "history": getattr(matcher, "history_", [])}
