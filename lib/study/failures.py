"""Mistakes of both tasks, laid out as tables to read and count."""

import numpy as np
import pandas as pd

from lib.data.pairs import Pairs
from lib.data.questions import Questions
from lib.data.text import matching_words
from lib.matching.base import NOTHING, Hits
from lib.tagging import metrics


def kind_of_miss(query: str, truth: str, found_duplicate: bool, rank: int | None) -> str:
    """The first rule that applies names the kind."""
    asked, wanted = set(matching_words(query, stem=True)), set(matching_words(truth, stem=True))
    if found_duplicate:
        return "another true duplicate was found"
    if not asked:
        return "only stop words in the query"
    if rank is not None:
        return "the truth came just after the top five"
    if len(asked & wanted) < len(asked | wanted) / 4:
        return "few words in common with the truth"
    return "crowded out by look-alikes"


def misses(hits: Hits, pairs: Pairs) -> pd.DataFrame:
    """The queries whose labelled partner is not in the top five."""
    rows = []
    for n in np.flatnonzero(~(hits.positions[:, :5] == pairs.truth[:, None]).any(axis=1)):
        query, truth, positions = pairs.queries[n], pairs.corpus[pairs.truth[n]], hits.positions[n].tolist()
        top = [
            (pairs.corpus[position], float(score), pairs.corpus_clusters[position] == pairs.query_clusters[n])
            for position, score in zip(positions[:5], hits.scores[n], strict=False)
            if position != NOTHING
        ]
        found = any(is_duplicate and text != query for text, _, is_duplicate in top)
        rank = positions.index(pairs.truth[n]) + 1 if pairs.truth[n] in positions else None
        rows.append((n, query, truth, top, found, kind_of_miss(query, truth, found, rank)))
    columns = ["number", "query", "truth", "top", "found_duplicate", "kind"]
    return pd.DataFrame(rows, columns=columns).set_index("number")


def lay_out(cases: pd.DataFrame) -> pd.DataFrame:
    """Misses with a line for the query, the truth and each of the top five."""
    lines = {}
    for number, case in cases.iterrows():
        name = f"{case['kind']} (query {number})"
        lines[name, "query"], lines[name, "truth"] = (
            (case["query"], np.nan, ""),
            (case["truth"], np.nan, "yes"),
        )
        for rank, (text, score, is_duplicate) in enumerate(case["top"], 1):
            lines[name, str(rank)] = (text, score, "yes" if is_duplicate else "")
    index = pd.MultiIndex.from_tuples(lines, names=["case", "line"])
    return pd.DataFrame(list(lines.values()), index, columns=["question", "score", "duplicate"])


def per_tag(probabilities: np.ndarray, questions: Questions) -> pd.DataFrame:
    chosen, labels = metrics.top_tags(probabilities), questions.labels
    hits = (chosen & labels).sum(axis=0)
    scores = {
        "questions": labels.sum(axis=0),
        "recall": metrics.recall_per_tag(chosen, labels),
        "precision": hits / np.maximum(chosen.sum(axis=0), 1),
    }
    return pd.DataFrame(scores, index=pd.Index(questions.tags, name="tag")).dropna()


def confusions(probabilities: np.ndarray, questions: Questions) -> pd.DataFrame:
    """How often each tag was missed while another, wrong, tag came first."""
    labels = questions.labels
    missed, wrongly_first = (
        labels & ~metrics.top_tags(probabilities),
        ~labels & metrics.top_tags(probabilities, 1),
    )
    counts = pd.DataFrame(missed.T.astype(np.float32) @ wrongly_first, questions.tags, questions.tags).stack()
    counts = counts[counts > 0].astype(int).sort_values(ascending=False, kind="stable")
    return counts.rename_axis(["missed", "offered first"]).reset_index(name="questions")


def confident_mistakes(probabilities: np.ndarray, questions: Questions) -> pd.DataFrame:
    """Questions whose first tag is wrong, the surest first."""
    first = probabilities.argmax(axis=1)
    table = pd.DataFrame(
        {
            "title": questions.table["title"],
            "tags": questions.table["tags"].map(" ".join),
            "offered": np.array(questions.tags)[first],
            "probability": probabilities.max(axis=1),
        }
    )
    return table[~questions.labels[np.arange(len(first)), first]].sort_values("probability", ascending=False)
