"""A run as one HTML page that needs no network: the findings, then its notebooks and those that decide a claim."""

import base64
import hashlib
import html
import re
from pathlib import Path
from typing import Any

from jinja2 import Template
from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbformat import NotebookNode, v4
from pygments.formatters import HtmlFormatter

from lib import __version__, storage
from lib.definitions import NOTEBOOKS
from lib.keys import plain_digest
from lib.verdicts import recorded, shown
from question_study.runs import notebooks, own, summary, verdicts
from question_study.runs.run import Run

FORMULA = re.compile(r"```.*?```|`[^`]*`|\$\$(.+?)\$\$|\$([^$\n]+)\$", re.DOTALL)
LEFT_OUT = {"colab", "solution", "answer", "check"}  # it is for projecting
# The page's one script. Its policy names this by its hash, so nothing in a notebook's output can run.
ENLARGE = """
const dialog = document.querySelector("dialog");
let place = null;
for (const button of document.querySelectorAll("button.figure")) {
  button.onclick = () => {
    dialog.querySelector("div").replaceChildren(button.firstChild.cloneNode());
    place = scrollY;
    history.pushState("enlarged", "");
    dialog.showModal();
  };
}
dialog.onclick = () => dialog.close();
dialog.onclose = () => history.state === "enlarged" && history.back();
window.onpopstate = () => {
  const before = place;  // going back may jump to the address's anchor instead
  if (before !== null) requestAnimationFrame(() => scrollTo(0, before));
  place = null;
  dialog.close();
};
"""
PUBLISHED = "*This run did not execute this notebook. It is shown as published, on the real data.*"
WITHHELD = "*This output quotes the data, and is left out. `question-study run` fills it in.*"


def write_report(run: Run) -> Path:
    storage.write_text(path := run.folder / "report" / "index.html", page(run))
    return path


def page(run: Run, with_data: bool = True) -> str:
    """Without data it has none of the reader's own notebooks either, as any of their outputs may quote it."""
    folder = run.folder / "notebooks"
    rows, _ = recorded(run)
    lessons, figures = {}, {}
    for source in notebooks.with_pieces():
        if (folder / source.name).exists():
            lessons[source.stem], figures[source.stem] = notebooks.read(folder / source.name), run.figures
        elif (is_piece := source.name[:2] in notebooks.PIECES) or source.stem in {*rows.get("notebook", ())}:
            lessons[source.stem] = notebooks.read(source)
            lessons[source.stem].cells.insert(1, v4.new_markdown_cell(PUBLISHED))
            figures[source.stem] = NOTEBOOKS.with_name("figures") / ("thorough" if is_piece else "reference")
    for path in own.every(folder) if with_data else ():
        if ".failed" not in path.suffixes:
            lessons[path.stem], figures[path.stem] = notebooks.read(path), run.figures
    anchors = _mark_sections(lessons, {row.claim: row.statement for row in rows.itertuples()})

    def link(row: Any) -> str:
        return "#" + next(
            (each for each in (f"{row.claim}-{row.notebook}", row.notebook) if each in anchors), ""
        )

    def within_page(found: re.Match) -> str:
        return f'<a href="#{found[1]}">{found[2]}</a>' if found[1] in lessons else found[2]

    bodies = {}
    for name, notebook in lessons.items():
        if figures[name] == run.figures:
            verdicts.fill_in(notebook, run, link=link)
        body = _lesson(notebook, folder / f".{name}.json", figures[name], with_data)
        bodies[name] = re.sub(r'<a href="(\d\d_\w+)\.ipynb">(.*?)</a>', within_page, body)
    template = Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8"), autoescape=True)
    return template.render(
        run=run,
        verdicts=shown(run, link=link).replace("<tr data-claim=", "<tr id="),
        headlines=summary.headlines(run.folder),
        lessons=bodies,
        script=ENLARGE,
        script_hash=base64.b64encode(hashlib.sha256(ENLARGE.encode()).digest()).decode(),
        light_code=HtmlFormatter().get_style_defs(".highlight"),
        dark_code=HtmlFormatter(style="github-dark").get_style_defs(".highlight"),
    )


def _mark_sections(lessons: dict[str, NotebookNode], statements: dict[str, str]) -> set[str]:
    """Give each section on a claim an anchor, and a link back to the claim's row. Return every anchor."""
    anchors = {*lessons}
    for name, notebook in lessons.items():
        for cell in notebook.cells:
            for claim in sorted(statements.keys() & notebooks.claims_of(cell)):
                anchors.add(anchor := f"{claim}-{name}")
                back = f'<a href="#{claim}">{html.escape(statements[claim])}</a>'
                heading, _, rest = cell.source.partition("\n")
                about = f'<p class="claim" id="{anchor}">This section bears on the claim: {back}</p>'
                cell.source = f"{heading}\n\n{about}\n{rest}"
    return anchors


def _lesson(notebook: NotebookNode, kept: Path, figures: Path, with_data: bool) -> str:
    """Formulas become MathML, which browsers draw without scripts or fonts from elsewhere."""
    formulas = list[str]()

    def set_aside(found: re.Match) -> str:
        if not found.lastindex:
            return found.group()
        formulas.append(convert(found[found.lastindex], display="block" if found[1] else "inline"))
        return f"FORMULA{len(formulas) - 1}X"

    notebook.metadata.pop("widgets", None)  # their state would go into the page as a script
    notebook.cells = [cell for cell in notebook.cells if notebooks.tags(cell).isdisjoint(LEFT_OUT)]
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = FORMULA.sub(set_aside, cell.source)
        elif "shows-data" in notebooks.tags(cell) and not with_data:
            cell.outputs = [v4.new_output("display_data", {"text/markdown": WITHHELD})]
        elif cell.cell_type == "code":  # a line of progress leaves an empty output
            cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
        for output in cell.get("outputs", ()):
            _restyle(output, figures)
    body = _as_html(notebook, kept)
    for number, formula in enumerate(formulas):
        body = body.replace(f"FORMULA{number}X", formula, 1)
    return body


def _as_html(notebook: NotebookNode, kept: Path) -> str:
    """Converting takes seconds, and most runs change few notebooks."""
    cells = [cell | {"metadata": None, "id": None} for cell in notebook.cells]  # these differ each time
    digest = plain_digest(__version__, cells)
    if (body := storage.read_json(kept, {}).get(digest)) is None:
        exporter = HTMLExporter(
            template_name="basic",
            exclude_input_prompt=True,
            exclude_output_prompt=True,
            exclude_anchor_links=True,
        )
        body, _ = exporter.from_notebook_node(notebook)
        storage.write_json(kept, {digest: body})
    return body


def _restyle(output: NotebookNode, figures: Path) -> None:
    data, about = output.get("data", {}), output.get("metadata", {}).get("figure", {})
    if about and (drawing := figures / f"{about['name']}.svg").exists():
        data = {"image/svg+xml": drawing.read_text(encoding="utf-8")}
    if kind := next((kind for kind in ("image/svg+xml", "image/png") if kind in data), None):
        image = data[kind] if kind == "image/png" else base64.b64encode(data[kind].encode()).decode()
        source, title = (
            html.escape(f"data:{kind};base64,{image}"),
            html.escape(about.get("title", "A figure")),
        )
        figure = f'<button class="figure" title="Enlarge"><img alt="{title}" src="{source}"></button>'
        output.data = {"text/html": figure}
    elif "text/html" in data:  # pandas' own styles would reach every table of the page
        data["text/html"] = re.sub(r"<style\b.*?</style>", "", data["text/html"], flags=re.DOTALL)
