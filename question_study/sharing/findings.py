"""The pages that quote the published run: docs/findings.md, which is a part of notebook 08, and the README."""

import re
import textwrap
from pathlib import Path

import nbformat
from markdownify import markdownify
from nbformat import NotebookNode
from tabulate import tabulate

from lib import duration, records, reported
from lib.verdicts import recorded, table
from question_study.runs import notebooks, summary, verdicts
from question_study.runs.run import Run

MADE_FROM = (
    "This page is [notebook 08](../notebooks/08_findings.ipynb) of the published run, without its code."
)

DISCOVERIES = Path(__file__).with_name("discoveries.md")


def documents(checkout: Path) -> dict[Path, str]:
    """The pages and the notebooks as they should read. All take their verdicts from the one table."""
    # In a workspace of its own, so that no copy which was opened in the checkout has a say.
    reference = Run(checkout / "results", "reference", "laptop", {}, "real", {})
    reference.published_pieces = checkout / "results" / "thorough"
    lessons = {path: notebooks.read(path) for path in sorted(checkout.glob("notebooks/[0-9][0-9]_*.ipynb"))}
    for notebook in lessons.values():
        verdicts.fill_in(notebook, reference)
    rows, advice = recorded(reference)
    blocks = {
        "discovered": _discoveries(checkout / "results"),
        "advice": _filled(" ".join(advice)),
        "claims": _markdown(table(rows, intervals=False), "notebooks"),
    }
    readme = (checkout / "README.md").read_text(encoding="utf-8")
    for name, block in blocks.items():
        if found := re.search(rf"<!-- {name} -->\n(.*?)<!-- /{name} -->", readme, re.DOTALL):
            readme = f"{readme[: found.start(1)]}{block}\n\n{readme[found.end(1) :]}"
    return {
        checkout / "README.md": readme,
        checkout / "docs" / "findings.md": _page(
            lessons[checkout / "notebooks" / "08_findings.ipynb"], checkout
        ),
        **{path: nbformat.writes(notebook) + "\n" for path, notebook in lessons.items()},
    }


def _discoveries(results: Path) -> str:
    ours, pieces = (
        records.read_table(results / run, "tagging").query("split == 'test'").groupby("method").first()
        for run in ("reference", "thorough")
    )
    states = records.read_table(results / "thorough", "gaps").set_index("condition")["validation_recall"]
    return (
        DISCOVERIES.read_text(encoding="utf-8")
        .strip()
        .format(
            dense=reported.RECALL_AT_5["dense-small"],
            lstm=reported.RECALL_AT_5["lstm"],
            prior=ours["recall_at_5"]["prior"],
            forward=states["ReLU, forward state"],
            backward=states["ReLU, backward state"],
            linear=ours["recall_at_5"]["linear"],
            seconds=duration(ours["cpu_seconds"]["linear"]),
            bert=pieces["recall_at_5"]["bert"],
            hours=duration(pieces["cpu_seconds"]["bert"]),
        )
    )


def _page(lesson: NotebookNode, checkout: Path) -> str:
    """The text and the outputs of the cells that are tagged `findings`, and then the headline tables."""
    parts = ["# Findings", MADE_FROM]
    for cell in (cell for cell in lesson.cells if "findings" in notebooks.tags(cell)):
        if cell.cell_type == "markdown":
            parts.append(_filled(_linked(cell.source, "../notebooks")))
        for output in cell.get("outputs", ()):
            if figure := output.get("metadata", {}).get("figure"):
                parts.append(f"![{figure['title']}](../figures/reference/{figure['name']}.png)")
            elif page := output.get("data", {}).get("text/html"):
                parts.append(_markdown(page, "../notebooks"))
    parts.append("## The headline scores in full")
    for caption, rows in summary.headlines(checkout / "results" / "reference"):
        parts += [
            _markdown(caption),
            tabulate(rows, "keys", "github", showindex=False, disable_numparse=True),
        ]
    return "\n\n".join(parts) + "\n"


def _markdown(page: str, folder: str = "") -> str:
    return _filled(
        _linked(
            markdownify(page.replace("<br>", ": "), table_infer_header=True, escape_underscores=False), folder
        )
    )


def _linked(text: str, folder: str) -> str:
    return re.sub(r"\]\((?=\d\d_\w+\.ipynb)", f"]({folder}/", text)


def _filled(text: str) -> str:
    """Paragraphs in even lines. A sign stays with the word before it, as at a line's start it could open a list."""

    def fill(paragraph: str) -> str:
        glued = re.sub(r" (?=[-+\d])", "\0", " ".join(paragraph.split()))
        return textwrap.fill(glued, 120, break_long_words=False, break_on_hyphens=False).replace("\0", " ")

    return "\n\n".join(part if part[:1] in "|#-" else fill(part) for part in text.strip().split("\n\n"))
