"""The account of the published results: docs/findings.md, two blocks of the README and a cell of notebook 08."""

import re
import textwrap
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd
from jinja2 import StrictUndefined, Template
from tabulate import tabulate

from lib import claims, records
from question_study.runs import manifest, notebooks, summary

SAID = {"inconclusive": "is inconclusive", "not tested": "is not tested"}


def documents(checkout: Path) -> dict[Path, str]:
    """The pages as they should read."""
    reference, readme = checkout / "results" / "reference", checkout / "README.md"
    stored = checkout / "results" / "thorough"
    values = _values(reference) | {"stored": _stored(stored), "failing": failing(reference, stored)}
    source = Path(__file__).with_suffix(".md.jinja").read_text(encoding="utf-8")
    words: Any = Template(source, undefined=StrictUndefined).make_module(values)
    text = readme.read_text(encoding="utf-8")
    for name, block in {"found": _filled(words.summary()), "headline": values["headline"]}.items():
        if found := re.search(rf"<!-- {name} -->\n(.*?)<!-- /{name} -->", text, re.DOTALL):
            text = f"{text[: found.start(1)]}{block}\n\n{text[found.end(1) :]}"
    lesson = notebooks.read(path := checkout / "notebooks" / "08_findings.ipynb")
    for cell in (cell for cell in lesson.cells if "stored" in notebooks.tags(cell)):
        cell.source = _filled(words.cell())
    return {
        readme: text,
        checkout / "docs" / "findings.md": _filled(words.page()) + "\n",
        path: nbformat.writes(lesson) + "\n",
    }


def failing(reference: Path, stored: Path) -> list[str]:
    """The claims that fail a test. Stored tests replace the reference's of the same claim and protocol."""
    verdicts: dict[tuple[str, str], set[str]] = {}
    for folder in (reference, stored):
        if len(tests := records.read_table(folder, "claims")):
            verdicts |= tests.groupby(["claim", "protocol"], sort=False)["verdict"].agg(set).to_dict()
    return [*dict.fromkeys(claim for (claim, _), found in verdicts.items() if "fails" in found)]


def _common(folder: Path) -> dict[str, Any]:
    """What the template takes from either profile. A table without rows is empty text."""

    def score(task: str, column: str, name: str, protocol: str = "clusters") -> str:
        rows = records.read_table(folder, task).query("split == 'test' and method == @name")
        rows = rows[rows["protocol"] == protocol] if "protocol" in rows else rows
        return f"{rows[column].mean():.1%}"

    return {
        "recall": lambda name: score("tagging", "recall_at_5", name),
        "first": lambda name: score("matching", "top1", name),
        "partner": lambda name, protocol: score("matching", "top5", name, protocol),
        "tests": _table(summary.tests(folder)),
        "made": records.read_table(folder, "claims").get("difference", pd.Series()).count(),
        "replication": _table(summary.replication(folder)),
        "replication_notes": [*map(_escaped, summary.replication_notes(folder))],
    }


def _stored(folder: Path) -> dict[str, Any]:
    tests, beyond = (records.read_table(folder, table) for table in ("claims", "beyond"))

    def test(comparison: str, protocol: str = "fair") -> dict[str, Any]:
        row = tests[(tests["comparison"] == comparison) & (tests["protocol"] == protocol)].iloc[0].fillna("")
        notes = {part: _escaped(row[part]) for part in ("evidence", "caveat")}
        return {"lead": _lead(row), "verdict": _verdict(row), "high": row["high"], **notes}

    return _common(folder) | {
        "pieces": [name[:2] for name in manifest.read(folder).get("pieces", ())],
        "test": test,
        "rivals": records.read_table(folder, "rivals").to_dict("records"),
        "beyond": lambda experiment: beyond[beyond["experiment"] == experiment].to_dict("records"),
    }


def _lead(row: pd.Series) -> str:
    if row["verdict"] == "not tested":
        return "not compared"
    side = "ahead" if row["difference"] >= 0 else "behind"
    return f"{side} by {abs(row['difference']):.3f} ({row['low']:+.3f} to {row['high']:+.3f})"


def _verdict(row: pd.Series) -> str:
    return f"**{SAID.get(row['verdict'], row['verdict'])}**"


def _values(reference: Path) -> dict[str, Any]:
    about, tests = manifest.read(reference), records.read_table(reference, "claims")
    experiments = notebooks.experiments()
    section: dict[str, pd.DataFrame] = {}  # the tests of the claim whose heading came last

    def heading(claim: str) -> str:
        section["tests"], (path, title) = tests[tests["claim"] == claim], experiments[claim]
        link = f"[{title}](../notebooks/{path.name}), in notebook {path.name[:2]}"
        return f"### {section['tests']['statement'].iloc[0].rstrip('.')}\n\nThe experiment: {link}."

    def test(number: int) -> pd.Series:
        return section["tests"].iloc[min(number, len(section["tests"]) - 1)]

    def caveats() -> str:
        sentences = (
            part for text in section["tests"]["caveat"].dropna() for part in re.split(r"(?<=\.) ", text)
        )
        return _escaped(" ".join(dict.fromkeys(sentences)))

    return _common(reference) | {
        "profile": about["profile"],
        "machine": about["machine"],
        "rule": claims.rule(len(about["seeds"])),
        "claims": tests["claim"].unique(),
        "headline": "\n\n".join(
            f"{_escaped(text)}\n\n{_table(rows)}" for text, rows in summary.headlines(reference)
        ),
        "replication_rule": claims.REPLICATION_RULE,
        "holm": tests["holm"].value_counts().to_dict(),
        "detection": _scores(reference, "detection", ["split", "method"]),
        "groups": _scores(reference, "groups", ["split", "method"]),
        "domains": _scores(reference, "domains", ["task", "method", "score"]),
        "heading": heading,
        "lead": lambda number: _lead(test(number)),
        "caveats": caveats,
        "gap": lambda number: summary.difference(test(number)) or "unknown",
        "verdict": lambda number: _verdict(test(number)),
        "evidence": lambda number: _escaped(test(number)["evidence"]),
    }


def _scores(reference: Path, name: str, keys: list[str]) -> str:
    rows = records.read_table(reference, name).sort_values(keys[0], ascending=False, kind="stable")
    rows = rows.drop(columns=rows.filter(regex="_(low|high)$").columns)
    numbers = rows.select_dtypes(float).map("{:.3f}".format, na_action="ignore").fillna("")
    return _table(
        rows[keys].join(numbers).rename(columns=lambda column: column.replace("_", " ").capitalize())
    )


def _filled(text: str) -> str:
    """Paragraphs in even lines. A sign stays with the word before it, as at a line's start it could open a list."""

    def fill(paragraph: str) -> str:
        glued = re.sub(r" (?=[-+\d])", "\0", " ".join(paragraph.split()))
        return textwrap.fill(glued, 120, break_long_words=False, break_on_hyphens=False).replace("\0", " ")

    return "\n\n".join(part if part[:1] in "|#!" else fill(part) for part in text.strip().split("\n\n"))


def _table(table: pd.DataFrame) -> str:
    return tabulate(table.map(_escaped), "keys", "github", showindex=False, disable_numparse=True)


def _escaped(text: str) -> str:
    return re.sub(r"([*|<$])", r"\\\1", text)
