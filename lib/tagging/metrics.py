"""Scores of a tagger. Columns stand in order of frequency, so a tie goes to the more frequent tag."""

import numpy as np

TOP = 5


def top_tags(probabilities: np.ndarray, k: int = TOP) -> np.ndarray:
    """True at each question's `k` most probable tags."""
    chosen, rows = np.zeros(probabilities.shape, dtype=bool), np.arange(len(probabilities))
    left = np.fmax(probabilities, np.finfo(np.float32).min)  # so that even NaN is above a tag that is taken
    for _ in range(min(k, left.shape[1])):  # for a few tags, this is many times quicker than a sort
        first = rows, left.argmax(axis=1)
        chosen[first], left[first] = True, -np.inf
    return chosen


def micro_scores(chosen: np.ndarray, labels: np.ndarray) -> tuple[float, float, float]:
    """Precision, recall and F1 with every (question, tag) decision counted once."""
    hits, offered, wanted = (int(np.count_nonzero(each)) for each in (chosen & labels, chosen, labels))
    return hits / max(offered, 1), hits / max(wanted, 1), 2 * hits / max(offered + wanted, 1)


def recall_per_tag(chosen: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """NaN for a tag that none of these questions carries."""
    wanted = labels.sum(axis=0)
    return np.divide(
        (chosen & labels).sum(axis=0), wanted, out=np.full(len(wanted), np.nan), where=wanted > 0
    )


def bce(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Binary cross-entropy. Logarithms stop at -100, as PyTorch's do."""
    of_truth = np.where(labels, probabilities, 1 - probabilities.astype(np.float64))
    return float(-np.log(np.maximum(of_truth, np.exp(-100))).mean())


def best_threshold(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The cut-off with the highest micro F1, and of several the middle one. Choose it on validation data."""
    candidates = np.linspace(0.02, 0.9, 45)
    f1 = np.array([micro_scores(probabilities >= cut, labels)[2] for cut in candidates])
    tied = candidates[f1 == f1.max()]
    return float(tied[len(tied) // 2])


def f1_ceiling(labels: np.ndarray) -> float:
    """The F1 at 5 of a perfect tagger, which must still offer five tags."""
    return micro_scores(top_tags(labels.astype(np.float32)), labels)[2]


def scores(probabilities: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    chosen = top_tags(probabilities)
    precision, recall, f1 = micro_scores(chosen, labels)
    return {
        "recall_at_5": recall,
        "precision_at_5": precision,
        "f1_at_5": f1,
        "macro_recall_at_5": float(np.nanmean(recall_per_tag(chosen, labels))),
        "precision_at_1": float(labels[np.arange(len(labels)), probabilities.argmax(axis=1)].mean()),
        "bce": bce(probabilities, labels),
    }


def vote_scores(vote: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """The tagging report's scores for KNN, which says yes or no to each tag. The loss is of that 0 or 1."""
    _, recall, f1 = micro_scores(vote, labels)
    return {"vote_recall": recall, "vote_f1": f1, "vote_bce": bce(vote.astype(np.float32), labels)}
