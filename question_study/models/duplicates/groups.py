"""From likely pairs to groups of duplicates, and the score of a grouping."""

import numpy as np

from lib.matching.search import NOTHING, Hits


def link(neighbours: Hits, vectors: np.ndarray, cut: float, floor: float) -> np.ndarray:
    """A group's number for each question, given its neighbours' probabilities.

    The likeliest pairs go first. Two groups join if the pairs between them reach `cut` on average, and their mean
    cosine reaches `floor`. So one wrong pair can't chain two groups together, as it does in connected components.
    """
    rows, ranks = np.nonzero(neighbours.positions != NOTHING)
    pairs = zip(
        neighbours.scores[rows, ranks].tolist(),
        rows.tolist(),
        neighbours.positions[rows, ranks].tolist(),
        strict=True,
    )
    group, likely = np.arange(len(vectors)), sorted((pair for pair in pairs if pair[0] >= cut), reverse=True)
    members: dict[int, list[int]] = {}
    for _, *ends in likely:
        first, second = group[ends]
        if first != second:
            ours, theirs = members.get(first, [first]), members.get(second, [second])
            between = [
                neighbours.scores[own][(group[found] == other) & (found != NOTHING)]
                for own, other in ((ours, second), (theirs, first))
                for found in [neighbours.positions[own]]
            ]
            if (
                np.concatenate(between).mean() >= cut
                and vectors[ours].mean(0) @ vectors[theirs].mean(0) >= floor
            ):
                group[theirs], members[first] = first, ours + theirs
                members.pop(second, None)
    return group


def pairwise_f1(groups: np.ndarray, clusters: np.ndarray) -> float:
    """F1 over all pairs of questions: a pair is offered if it shares a group, and true if it shares a cluster."""

    def pairs(*labels: np.ndarray) -> int:
        sizes = np.unique(np.column_stack(labels), axis=0, return_counts=True)[1]
        return int((sizes * (sizes - 1)).sum()) // 2

    return 2 * pairs(groups, clusters) / max(pairs(groups) + pairs(clusters), 1)
