"""A run's headline table and findings, built from its result files alone."""

from pathlib import Path

import pandas as pd

from lib.study import manifest, reported, tables
from lib.study.progress import duration

HEADLINE = {
    "tagging": ["prior", "knn-128", "lstm", "dense-2048", "lstm-word2vec", "linear", "bert", "best"],
    "matching": ["glove-mean", "sif", "tfidf", "bm25", "sbert", "e5", "sbert-raw", "best"],
}
VERDICT_RULE = (
    "A claim holds if the whole 95% paired bootstrap interval of its difference is above zero, fails if it is "
    "all below, and is otherwise inconclusive. A claim of no difference holds only if the interval lies within "
    "±0.01, and fails if it lies wholly outside."
)


def headlines(folder: Path) -> list[tuple[str, pd.DataFrame]]:
    """A caption and a table of text for each task that has results."""
    return [part for part in (_tagging(folder), _matching(folder)) if part]


def headline_text(folder: Path) -> str:
    return "".join(f"{caption}\n{table.to_string(index=False)}\n\n" for caption, table in headlines(folder))


def _tagging(folder: Path) -> tuple[str, pd.DataFrame] | None:
    scores = _means(tables.read(folder, "tagging").query("split == 'test'"), "tagging")
    if scores.empty:
        return None
    theirs = reported.RECALL_AT_5.reindex(scores.index)
    table = {
        "Model": scores["model"],
        "Recall at 5": _with_interval(scores, "recall_at_5", "recall"),
        "Training": scores["train_seconds"].map(duration),
        "The report": theirs.map("{:.3f}".format, na_action="ignore").fillna(""),
    }
    caption = (
        f"Tagging: {scores['data'].iloc[0]}, with {scores['n_train'].iloc[0]:,.0f} for training. Scores are on "
        f"test data, with 95% intervals. The report had other data: {reported.TAGGING_DATA}."
    )
    return caption, pd.DataFrame(table).rename_axis("Method").reset_index()


def _matching(folder: Path) -> tuple[str, pd.DataFrame] | None:
    rows = tables.read(folder, "matching").query("split == 'test'")
    clusters, pairs = (_means(rows[rows["protocol"] == name], "matching") for name in ("clusters", "pairs"))
    if clusters.empty:
        return None
    theirs = reported.MATCHING["their top5"].reindex(pairs.index)
    table = {
        "Model": clusters["model"],
        "Any duplicate first": _with_interval(clusters, "top1", "top1"),
        "Partner in top 5": pairs["top5"].map("{:.3f}".format),
        "The report, top 5": theirs.map("{:.2f}".format, na_action="ignore").fillna(""),
    }
    caption = (
        f"Matching: {pairs['data'].iloc[0]}, with {pairs['queries'].iloc[0]:,.0f} test queries. The report used "
        f"{reported.MATCHING_DATA}. The all-* encoders were trained on Quora pairs, among others."
    )
    return caption, pd.DataFrame(table).rename_axis("Method").reset_index()


def _means(rows: pd.DataFrame, task: str) -> pd.DataFrame:
    if rows.empty:
        return rows
    groups = rows.groupby("method")
    means = groups[["model", "data"]].first().join(groups.mean(numeric_only=True))
    return means.loc[[name for name in HEADLINE[task] if name in means.index]]


def _with_interval(scores: pd.DataFrame, score: str, ends: str) -> pd.Series:
    return scores.apply(
        lambda row: f"{row[score]:.3f} ({row[f'{ends}_low']:.3f} to {row[f'{ends}_high']:.3f})", axis=1
    )


def claims(folder: Path) -> list[tuple[str, pd.DataFrame, list[str]]]:
    """For each claim: its heading, a table of its tests, and their distinct notes."""
    found = []
    for name, tests in tables.read(folder, "claims").groupby("claim", sort=False):
        interval = tests.apply(
            lambda test: f"{test.difference:+.3f} ({test.low:+.3f} to {test.high:+.3f})", axis=1
        )
        table = {
            "Protocol": tests["protocol"],
            "Comparison": tests["comparison"],
            "Difference": interval.where(tests["difference"].notna(), ""),
            "Verdict": tests["verdict"],
        }
        notes = [
            *tests["evidence"].dropna().unique(),
            *(f"Caveat: {text}" for text in tests["caveat"].dropna().unique()),
        ]
        found.append((f"{name}: {tests['statement'].iloc[0]}", pd.DataFrame(table), notes))
    return found


def noise(folder: Path) -> str:
    seeds = len(manifest.read(folder).get("seeds", [0]))
    if seeds > 1:
        return (
            f"These intervals cover the choice of test items and the noise of training, over {seeds} seeds."
        )
    return "These intervals cover the choice of test items, not the noise of training, which `--set seeds=3` adds."
