"""A run as one HTML page that needs no network: the findings, then its notebooks and those that decide a claim."""

import base64
import hashlib
import html
import re
from pathlib import Path
from typing import Any

from jinja2 import Template
from latex2mathml.converter import convert
from nbconvert import HTMLExporter, TemplateExporter
from nbconvert.filters import Highlight2HTML
from nbformat import NotebookNode, v4
from pygments.formatters import HtmlFormatter
from traitlets.config import Config

from lib import storage
from lib.definitions import NOTEBOOKS
from lib.verdicts import recorded, shown
from question_study.runs import notebooks, own, summary
from question_study.runs.run import Run

FORMULA = re.compile(r"```.*?```|`[^`]*`|\$\$(.+?)\$\$|\$([^$\n]+)\$", re.DOTALL)
LEFT_OUT = {"colab", "solution", "answer", "check"}  # it is for projecting
# Of an output's forms, the first of these is shown. Figures have become HTML by then, and widgets need scripts.
SHOWN = ["text/html", "text/markdown", "text/latex", "image/jpeg", "text/plain"]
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


class Exporter(HTMLExporter):
    """It doesn't parse its page again to look for alt texts, which takes longer than to write it."""

    from_notebook_node = TemplateExporter.from_notebook_node  # type: ignore[assignment]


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
        section = f"{row.claim}-{row.notebook}"
        return f"#{section if section in anchors else row.notebook}"

    def within_page(found: re.Match) -> str:
        return f'<a href="#{found[1]}">{found[2]}</a>' if found[1] in lessons else found[2]

    exporter = Exporter(
        config=Config(NbConvertBase={"display_data_priority": SHOWN}),
        template_name="basic",
        filters={"highlight_code": Highlight2HTML("python")},
        default_preprocessors=[],
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
    )
    bodies = {}
    for name, notebook in lessons.items():
        if figures[name] == run.figures:
            fill_in_verdicts(notebook, run, link=link)
        body = _lesson(notebook, exporter, figures[name], with_data)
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


def fill_in_verdicts(notebook: NotebookNode, run: Run, **options: Any) -> None:
    """A lesson runs before notebook 08 has judged, so its verdicts come afterwards. `options` are those of `shown`."""
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        if "verdicts" in (asked := output.get("metadata", {})):
            output.data = {"text/html": shown(run, asked["verdicts"], asked.get("short_run", ()), **options)}


def _mark_sections(lessons: dict[str, NotebookNode], statements: dict[str, str]) -> set[str]:
    """Give each section on a claim an anchor, and a link back to the claim's row. Return the anchors."""
    anchors = set()
    for name, notebook in lessons.items():
        for cell in notebook.cells:
            for claim in sorted(claim for claim in statements if f"claim:{claim}" in notebooks.tags(cell)):
                anchors.add(anchor := f"{claim}-{name}")
                back = f'<a href="#{claim}">{html.escape(statements[claim])}</a>'
                heading, _, rest = cell.source.partition("\n")
                about = f'<p class="claim" id="{anchor}">This section bears on the claim: {back}</p>'
                cell.source = f"{heading}\n\n{about}\n{rest}"
    return anchors


def _lesson(notebook: NotebookNode, exporter: Exporter, figures: Path, with_data: bool) -> str:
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
    body, _ = exporter.from_notebook_node(notebook)
    for number, formula in enumerate(formulas):
        body = body.replace(f"FORMULA{number}X", formula, 1)
    return body


def _restyle(output: NotebookNode, figures: Path) -> None:
    data, about = output.get("data", {}), output.get("metadata", {}).get("figure", {})
    if about and (drawing := figures / f"{about['name']}.svg").exists():
        data = {"image/svg+xml": drawing.read_text(encoding="utf-8")}
    if kind := next((kind for kind in ("image/svg+xml", "image/png") if kind in data), None):
        image = data[kind] if kind == "image/png" else base64.b64encode(data[kind].encode()).decode()
        source = html.escape(f"data:{kind};base64,{image}")
        title = html.escape(about.get("title", "A figure"))
        figure = f'<button class="figure" title="Enlarge"><img alt="{title}" src="{source}"></button>'
        output.data = {"text/html": figure}
    elif "text/html" in data:  # pandas' own styles would reach every table of the page
        data["text/html"] = re.sub(r"<style\b.*?</style>", "", data["text/html"], flags=re.DOTALL)
