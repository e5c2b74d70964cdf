"""From likely pairs to groups of duplicates, by scipy's average linkage."""

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from lib.matching.search import NOTHING, Hits

RULED_OUT = 1e-9  # the probability of a pair that must not share a group
LEAST = 3 * RULED_OUT  # the probability of any other pair


def link(neighbours: Hits, cut: float) -> np.ndarray:
    """A group's number for each question, given its neighbours' probabilities.

    Groups join while all the pairs between them reach `cut` on average. A pair counts with its own probability,
    or with the weaker step of its best path through one other question. No group reaches across connected
    components, so each is taken by itself.
    """
    rows, ranks = np.nonzero(neighbours.positions != NOTHING)
    count = len(neighbours.positions)
    judged = csr_array(
        (neighbours.scores[rows, ranks], (rows, neighbours.positions[rows, ranks])), (count, count)
    )
    judged, groups = judged.maximum(judged.T), np.arange(count)
    components = connected_components(judged >= max(cut, 2 * RULED_OUT), directed=False)[1]
    for members in pd.Series(groups).groupby(components).indices.values():
        if len(members) == 2:  # by far the commonest case
            groups[members] = members[0]
        elif len(members) > 2:
            likeness = with_paths(judged[members][:, members].toarray())
            tree = linkage(squareform(1 - likeness, checks=False), "average")
            _, first, label = np.unique(
                fcluster(tree, 1 - cut + 1e-6, "distance"), return_index=True, return_inverse=True
            )
            groups[members] = members[first][label]
    return groups


def with_paths(direct: np.ndarray) -> np.ndarray:
    """A pair that is ruled out counts against its groups."""
    best = direct.copy()
    for through in direct:
        ends = np.ix_(*[np.flatnonzero(through)] * 2)
        best[ends] = np.maximum(best[ends], np.minimum(through[ends[0]], through[ends[1]]))
    return np.where((direct > 0) & (direct < 2 * RULED_OUT), -1, best)


def shares(groups: np.ndarray, clusters: np.ndarray) -> pd.DataFrame:
    """For each question: the size of its `group`, of its `cluster`, and of what the two have in common."""
    table = pd.DataFrame({"group": groups, "cluster": clusters})
    keys = {"group": "group", "cluster": "cluster", "both": ["group", "cluster"]}
    return pd.DataFrame({name: table.groupby(by).transform("size") for name, by in keys.items()})


def both_scores(groups: np.ndarray, clusters: np.ndarray) -> tuple[float, float]:
    """Pairwise F1, which a few large clusters decide, and B-cubed F1, which the many small ones do."""
    size = shares(groups, clusters)
    precision, recall = (size["both"] / size["group"]).mean(), (size["both"] / size["cluster"]).mean()
    pairwise = 2 * (size["both"] - 1).sum() / max((size["group"] + size["cluster"] - 2).sum(), 1)
    return float(pairwise), float(2 * precision * recall / (precision + recall))


def merit(groups: np.ndarray, clusters: np.ndarray) -> float:
    """One number to choose a cut by: the mean of the two scores' shares of the way from no groups to the right ones."""
    (pairwise, b_cubed), (_, alone) = (
        both_scores(each, clusters) for each in (groups, np.arange(len(groups)))
    )
    return (pairwise + (b_cubed - alone) / max(1 - alone, 1e-9)) / 2
