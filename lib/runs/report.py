"""A run as one HTML page that needs no network: the findings, then every executed notebook."""

import html
import re
from pathlib import Path

from jinja2 import Template
from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter

from lib.runs import notebooks, summary
from lib.study import claims, storage
from lib.study.display import paragraph
from lib.study.run import Run

FORMULA = re.compile(r"```.*?```|`[^`]*`|\$\$(.+?)\$\$|\$([^$\n]+)\$", re.DOTALL)


def write_report(run: Run) -> Path:
    executed = [run.folder / "notebooks" / path.name for path in notebooks.select()]
    exporter = HTMLExporter(
        template_name="basic",
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
    )
    lessons = {path.stem: _lesson(notebooks.read(path), exporter) for path in executed if path.exists()}
    template = Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8"), autoescape=True)
    page = template.render(
        run=run,
        headlines=summary.headlines(run.folder),
        claims=summary.claims(run.folder),
        rule=claims.rule(run.settings["seeds"]),
        lessons=lessons,
        paragraph=paragraph,
        code_style=HtmlFormatter().get_style_defs(".highlight"),
    )
    storage.write_text(path := run.folder / "report" / "index.html", page)
    return path


def _lesson(notebook: NotebookNode, exporter: HTMLExporter) -> str:
    """Formulas become MathML, which browsers draw without scripts or fonts from elsewhere."""
    formulas: list[str] = []

    def set_aside(found: re.Match) -> str:
        if not found.lastindex:
            return found.group()
        formulas.append(convert(found[found.lastindex], display="block" if found[1] else "inline"))
        return f"FORMULA{len(formulas) - 1}X"

    notebook.metadata.pop("widgets", None)  # their state would go into the page as a script
    notebook.cells = [cell for cell in notebook.cells if "colab" not in notebooks.tags(cell)]
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = FORMULA.sub(set_aside, cell.source)
        elif "solution" in notebooks.tags(cell):
            folded = f"<details><summary>Solution</summary><pre>{html.escape(cell.source)}</pre></details>"
            cell.update(cell_type="raw", source=folded, metadata={"raw_mimetype": "text/html"})
            del cell["outputs"], cell["execution_count"]
    body, _ = exporter.from_notebook_node(notebook)
    for number, formula in enumerate(formulas):
        body = body.replace(f"FORMULA{number}X", formula, 1)
    return body
