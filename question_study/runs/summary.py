"""A run's headline tables, built from its result files alone."""

from pathlib import Path

import pandas as pd
from tabulate import tabulate

from lib import code, records, reported
from lib.display import duration
from question_study.runs.run import FIRST_VERSION

PANEL = "The panel of `best` was added after a first test score was known."


def headlines(folder: Path) -> list[tuple[str, pd.DataFrame]]:
    """A caption and a table of text for each task that has results."""
    return [part for part in (_tagging(folder), _matching(folder)) if part]


def as_text(folder: Path) -> str:
    """The headline tables and the verdicts, for a terminal."""
    parts = [
        f"{caption}\n{tabulate(table, 'keys', showindex=False, disable_numparse=True)}"
        for caption, table in headlines(folder)
    ]
    headers = {"as_written": "As written", "verdict": "Fair test", "statement": "Claim", "source": "Source"}
    if len(rows := records.read_table(folder, "verdicts").reindex(columns=[*headers]).fillna("")):
        parts.append(tabulate(rows, [*headers.values()], showindex=False))
    return "\n\n".join(parts)


def _tagging(folder: Path) -> tuple[str, pd.DataFrame] | None:
    scores = _means(records.read_table(folder, "tagging").query("split == 'test'"), "tagging")
    if scores.empty:
        return None
    theirs = reported.RECALL_AT_5.reindex(scores.index)
    table = {
        "Model": scores["model"],
        "Recall at 5": _with_interval(scores, "recall_at_5", "recall"),
        "Training": scores["train_seconds"].map(duration),
        "The report": theirs.map("{:.3f}".format).where(theirs.notna(), ""),
    }
    caption = (
        f"Tagging: {scores['data'].iloc[0]}, with {scores['n_train'].iloc[0]:,.0f} for training. Scores are on "
        f"test data, with 95% intervals. The report had other data: {reported.TAGGING_DATA}.{_made_by(scores)}"
    )
    return caption, pd.DataFrame(table).rename_axis("Method").reset_index()


def _matching(folder: Path) -> tuple[str, pd.DataFrame] | None:
    rows = records.read_table(folder, "matching").query("split == 'test'")
    clusters, pairs = (_means(rows[rows["protocol"] == name], "matching") for name in ("clusters", "pairs"))
    if clusters.empty:
        return None
    theirs = reported.MATCHING["their top5"].reindex(pairs.index)
    table = {
        "Model": clusters["model"],
        "Any duplicate first": _with_interval(clusters, "top1", "top1"),
        "Partner in top 5": pairs["top5"].map("{:.3f}".format),
        "The report, top 5": theirs.map("{:.2f}".format).where(theirs.notna(), ""),
    }
    panel = f" {PANEL}" if clusters["model"].str.contains("re-ranked with").any() else ""
    caption = (
        f"Matching: {pairs['data'].iloc[0]}, with {pairs['queries'].iloc[0]:,.0f} test queries. The report used "
        f"{reported.MATCHING_DATA}. The all-* encoders were trained on Quora pairs, among others."
        f"{panel}{_made_by(pairs)}"
    )
    return caption, pd.DataFrame(table).rename_axis("Method").reset_index()


def _means(rows: pd.DataFrame, task: str) -> pd.DataFrame:
    if rows.empty:
        return rows
    groups = rows.assign(version=rows.get("version", None)).groupby("method")
    means = groups[["model", "data", "version"]].first().join(groups.mean(numeric_only=True))
    return means.loc[[name for name in reported.HEADLINE[task] if name in means.index]]


def _made_by(scores: pd.DataFrame) -> str:
    others = sorted(set(scores["version"].fillna(FIRST_VERSION)) - {*code.accepted()["versions"]})
    return f" It holds results of question-study {', '.join(others)}." if others else ""


def _with_interval(scores: pd.DataFrame, score: str, ends: str) -> pd.Series:
    """Where a method has several seeds, the interval is that over all of them."""
    low = scores.get("low_over_seeds", scores[f"{ends}_low"]).fillna(scores[f"{ends}_low"])
    high = scores.get("high_over_seeds", scores[f"{ends}_high"]).fillna(scores[f"{ends}_high"])
    return pd.Series(map("{:.3f} ({:.3f} to {:.3f})".format, scores[score], low, high), scores.index)
