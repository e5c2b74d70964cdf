"""The pages that give an account of the reference run: docs/findings.md, and two blocks of the README."""

import re
import textwrap
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import StrictUndefined, Template
from tabulate import tabulate

from lib.runs import manifest, notebooks, summary
from lib.study import claims, result_files

SAID = {"inconclusive": "is inconclusive", "not tested": "is not tested"}


def documents(checkout: Path) -> dict[Path, str]:
    """The pages as they should read."""
    reference, readme = checkout / "results" / "reference", checkout / "README.md"
    values = _values(reference)
    source = Path(__file__).with_suffix(".md.jinja").read_text(encoding="utf-8")
    words: Any = Template(source, undefined=StrictUndefined).make_module(values)
    text = readme.read_text(encoding="utf-8")
    for name, block in {"found": _filled(words.summary()), "headline": values["headline"]}.items():
        if found := re.search(rf"<!-- {name} -->\n(.*?)<!-- /{name} -->", text, re.DOTALL):
            text = f"{text[: found.start(1)]}{block}\n\n{text[found.end(1) :]}"
    return {readme: text, checkout / "docs" / "findings.md": _filled(words.page()) + "\n"}


def _values(reference: Path) -> dict[str, Any]:
    about, tests = manifest.read(reference), result_files.read(reference, "claims")
    tagging = result_files.read(reference, "tagging").query("split == 'test'")
    matching = result_files.read(reference, "matching").query("split == 'test' and protocol == 'clusters'")
    experiments = notebooks.experiments()
    section: dict[str, pd.DataFrame] = {}  # the tests of the claim whose heading came last

    def heading(claim: str) -> str:
        section["tests"], (path, title) = tests[tests["claim"] == claim], experiments[claim]
        link = f"[{title}](../notebooks/{path.name}), in notebook {path.name[:2]}"
        return f"### {section['tests']['statement'].iloc[0].rstrip('.')}\n\nThe experiment: {link}."

    def test(number: int) -> pd.Series:
        return section["tests"].iloc[min(number, len(section["tests"]) - 1)]

    def lead(number: int) -> str:
        row = test(number)
        side = "ahead" if row["difference"] >= 0 else "behind"
        return f"{side} by {abs(row['difference']):.3f} ({row['low']:+.3f} to {row['high']:+.3f})"

    def caveats() -> str:
        sentences = (
            part for text in section["tests"]["caveat"].dropna() for part in re.split(r"(?<=\.) ", text)
        )
        return _escaped(" ".join(dict.fromkeys(sentences)))

    tables = summary.claims(reference)
    return {
        "profile": about["profile"],
        "machine": about["machine"],
        "rule": claims.rule(len(about["seeds"])),
        "claims": tests["claim"].unique(),
        "failing": tests.query("verdict == 'fails'")["claim"].nunique(),
        "headline": "\n\n".join(
            f"{_escaped(text)}\n\n{_table(rows)}" for text, rows in summary.headlines(reference)
        ),
        "tests": _table(
            pd.concat({claim.name: claim.tests for claim in tables}, names=["Claim"]).reset_index(0)
        ),
        "recall": lambda name: f"{tagging[tagging['method'] == name]['recall_at_5'].mean():.1%}",
        "first": lambda name: f"{matching[matching['method'] == name]['top1'].mean():.1%}",
        "replication": _table(summary.replication(reference)),
        "replication_rule": claims.REPLICATION_RULE,
        "replication_notes": [*map(_escaped, summary.replication_notes(reference))],
        "made": (tests["verdict"] != "not tested").sum(),
        "holm": tests["holm"].value_counts().to_dict(),
        "detection": _scores(reference, "detection", ["split", "method"]),
        "groups": _scores(reference, "groups", ["split", "method"]),
        "domains": _scores(reference, "domains", ["task", "method", "score"]),
        "heading": heading,
        "lead": lead,
        "caveats": caveats,
        "gap": lambda number: summary.difference(test(number)) or "unknown",
        "verdict": lambda number: f"**{SAID.get(test(number)['verdict'], test(number)['verdict'])}**",
        "evidence": lambda number: _escaped(test(number)["evidence"]),
    }


def _scores(reference: Path, name: str, keys: list[str]) -> str:
    rows = result_files.read(reference, name).sort_values(keys[0], ascending=False, kind="stable")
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
