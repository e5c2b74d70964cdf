"""The pages that quote the published run: docs/findings.md, which is a part of notebook 08, and the README."""

import re
from pathlib import Path

import nbformat
from markdownify import markdownify
from nbformat import NotebookNode
from tabulate import tabulate

from lib import duration, records, reported
from lib.verdicts import recorded, table
from question_study.runs import notebooks, report, summary
from question_study.runs.run import Run

MADE_FROM = "This page is [notebook 08](08_findings.ipynb) of the published run, without its code."


def documents(checkout: Path) -> dict[Path, str]:
    """The pages and the notebooks as they should read. All take their verdicts from the one table."""
    # In a workspace of its own, so that no copy which was opened in the checkout has a say.
    reference = Run(checkout / "results", "reference", "laptop", {}, "real", {})
    reference.published_pieces = checkout / "results" / "thorough"
    lessons = {path: notebooks.read(path) for path in sorted(checkout.glob("notebooks/[0-9][0-9]_*.ipynb"))}
    for notebook in lessons.values():
        report.fill_in_verdicts(notebook, reference)
    rows, advice = recorded(reference)
    blocks = {
        "discovered": _discoveries(checkout / "results"),
        "advice": " ".join(advice),
        "claims": _linked(_markdown(table(rows, intervals=False)), "notebooks"),
    }
    readme = (checkout / "README.md").read_text(encoding="utf-8")
    for name, block in blocks.items():
        if found := re.search(rf"<!-- {name} -->\n(.*?)<!-- /{name} -->", readme, re.DOTALL):
            readme = f"{readme[: found.start(1)]}{block}\n\n{readme[found.end(1) :]}"
    page = _page(lessons[checkout / "notebooks" / "08_findings.ipynb"], checkout / "results" / "reference")
    written = {path: nbformat.writes(notebook) + "\n" for path, notebook in lessons.items()}
    return written | {checkout / "README.md": readme, checkout / "docs" / "findings.md": page}


def _discoveries(results: Path) -> str:
    ours, pieces = (
        records.read_table(results / run, "tagging").query("split == 'test'").groupby("method").first()
        for run in ("reference", "thorough")
    )
    states = records.read_table(results / "thorough", "gaps").set_index("condition")["validation_recall"]
    text = Path(__file__).with_name("discoveries.md").read_text(encoding="utf-8").strip()
    return text.format(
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


def _page(lesson: NotebookNode, results: Path) -> str:
    """The text and the outputs of the cells that are tagged `findings`, and then the headline tables."""
    parts = ["# Findings", MADE_FROM]
    for cell in (cell for cell in lesson.cells if "findings" in notebooks.tags(cell)):
        if cell.cell_type == "markdown":
            parts.append(cell.source.strip())
        for output in cell.get("outputs", ()):
            if figure := output.get("metadata", {}).get("figure"):
                parts.append(f"![{figure['title']}](../figures/reference/{figure['name']}.png)")
            elif page := output.get("data", {}).get("text/html"):
                parts.append(_markdown(page))
    parts.append("## The headline scores in full")
    for caption, rows in summary.headlines(results):
        parts.append(_markdown(caption))
        parts.append(tabulate(rows, "keys", "github", showindex=False, disable_numparse=True))
    return _linked("\n\n".join(parts), "../notebooks") + "\n"


def _markdown(page: str) -> str:
    return markdownify(page.replace("<br>", ": "), table_infer_header=True, escape_underscores=False).strip()


def _linked(text: str, folder: str) -> str:
    """With its links to notebooks leading into this folder."""
    return re.sub(r"\]\((?=\d\d_\w+\.ipynb)", f"]({folder}/", text)
