"""Three ways to say what counts as a hit, and the scores of a ranking."""

from typing import NamedTuple

import numpy as np

from lib.data.pairs import Pairs
from lib.matching.search import NOTHING, Hits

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
