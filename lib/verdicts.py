"""The two answers to each claim, which notebook 08 writes, as the table that every page shows."""

from __future__ import annotations

import html
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from lib import records
from lib.display import inline, paragraph
from lib.inputs import Run

AS_WRITTEN = ["as_written", "written_difference", "written_low", "written_high"]  # 0.3.0 wrote none of them
LEFT = 'style="text-align: left"'


def published(run: Run, table: str = "verdicts") -> pd.DataFrame:
    return records.read_table(run.published_pieces.with_name("reference"), table)


def recorded(run: Run, names: Sequence[str] = ()) -> tuple[pd.DataFrame, list[str]]:
    """Rows of the run's `verdicts.csv`, or of the published run's until it has one, and the notes below them."""
    is_own = (run.folder / "verdicts.csv").exists()
    rows, advice = (
        records.read_table(run.folder, table) if is_own else published(run, table)
        for table in ("verdicts", "advice")
    )
    rows = rows.reindex(columns=rows.columns.union(AS_WRITTEN, sort=False))
    rows, notes = (rows[rows["claim"].isin(names)], []) if names else (rows, [*advice.get("advice", ())])
    if not (is_own or run.is_published):
        notes.append("This is what the published run found. Notebook 08 has not yet judged this run.")
    elif not run.is_published and len(rows):
        data = {"sample": "the small model-written sample, which says little", "own": "your own data"}
        for source, claims in rows.groupby("source")["claim"]:
            origin = data.get(run.origin, source) if source == "this run" else "the published results"
            notes.append(f"From {origin}: `{'`, `'.join(claims)}`.")
    return rows, notes


def shown(
    run: Run,
    names: Sequence[str] = (),
    short_run: Sequence[float] = (),
    link: Callable[[Any], str] = "{0.notebook}.ipynb".format,
) -> str:
    """The recorded answers with their notes. `short_run` is a lesson's own difference, with its interval."""
    rows, notes = recorded(run, names)
    if short_run and len(rows):
        notes.insert(0, _beside(rows.iloc[0], *short_run))
    return table(rows, link) + "".join(map(paragraph, notes))


def _beside(fair: pd.Series, value: float, low: float, high: float) -> str:
    sentence = f"The short run above gives {value:+.3f} ({low:+.3f} to {high:+.3f})."
    if fair["verdict"] == "open" and (low > 0 or high < 0):
        return f"{sentence} That looks decisive, but only the fair test counts, and it leaves the claim open."
    if fair["verdict"] != "open" and value * fair["difference"] < 0:
        return f"{sentence} That leans the other way from the fair test, which is the one that counts."
    return sentence


def table(
    rows: pd.DataFrame, link: Callable[[Any], str] = "{0.notebook}.ipynb".format, intervals: bool = True
) -> str:
    """`link` gives the address of a row's fair test."""

    def answer(verdict: Any, value: float, low: float, high: float, sentence: str) -> str:
        head = [f"<strong>{inline(verdict)}</strong>"] if pd.notna(verdict) else []
        if pd.notna(value):
            head.append(f"{value:+.3f} ({low:+.3f} to {high:+.3f})" if intervals else f"{value:+.3f}")
        return f"{' '.join(head)}<br>{inline(sentence)}"

    lines = []
    for row in rows.itertuples():
        cells = [
            f'<a href="{html.escape(link(row))}">{inline(row.statement)}</a>',
            answer(
                row.as_written, row.written_difference, row.written_low, row.written_high, row.as_reported
            ),
            answer(row.verdict, row.difference, row.low, row.high, row.answer),
        ]
        line = "".join(f"<td {LEFT}>{cell}</td>" for cell in cells)
        lines.append(f'<tr data-claim="{html.escape(row.claim)}">{line}</tr>')
    header = "".join(f"<th {LEFT}>{name}</th>" for name in ("Claim", "As written", "In a fair test"))
    body = f"<thead><tr>{header}</tr></thead><tbody>{''.join(lines)}</tbody>"
    return f'<table class="verdicts mathjax_ignore">{body}</table>'
