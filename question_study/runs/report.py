"""A run as one HTML page that needs no network: the findings, then every executed notebook."""

import base64
import re
from pathlib import Path

from jinja2 import Template
from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbformat import NotebookNode, v4
from pygments.formatters import HtmlFormatter

from lib import __version__, claims, storage
from lib.display import paragraph
from lib.keys import plain_digest
from question_study.runs import notebooks, summary
from question_study.runs.run import STORED_PIECES, Run

FORMULA = re.compile(r"```.*?```|`[^`]*`|\$\$(.+?)\$\$|\$([^$\n]+)\$", re.DOTALL)
LEFT_OUT = {"colab", "solution", "answer", "stored"}  # it is for projecting, and opens with what is stored
WITHHELD = "*This output quotes the data, and is left out. `question-study run` fills it in.*"


def write_report(run: Run) -> Path:
    storage.write_text(path := run.folder / "report" / "index.html", page(run))
    return path


def page(run: Run, with_data: bool = True) -> str:
    executed = [run.folder / "notebooks" / path.name for path in notebooks.with_pieces()]
    exporter = HTMLExporter(
        template_name="basic",
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
    )
    lessons = {
        path.stem: _lesson(path, run.figures, with_data, exporter) for path in executed if path.exists()
    }
    template = Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8"), autoescape=True)
    pieces = run.pieces if run.pieces.exists() or run.origin == "own" else STORED_PIECES
    return template.render(
        run=run,
        headlines=summary.headlines(run.folder),
        replication=summary.replication(run.folder),
        replication_notes=[claims.REPLICATION_RULE, *summary.replication_notes(run.folder)],
        claims=summary.claims(run.folder),
        are_stored=pieces == STORED_PIECES,
        pieces_replication=summary.replication(pieces),
        pieces_notes=summary.replication_notes(pieces),
        pieces_claims=summary.claims(pieces),
        anchors=set(re.findall(r'<span id="((?:claim|piece)-[\w-]+)">', "".join(lessons.values()))),
        rule=claims.rule(run.settings["seeds"]),
        lessons=lessons,
        paragraph=paragraph,
        light_code=HtmlFormatter().get_style_defs(".highlight"),
        dark_code=HtmlFormatter(style="github-dark").get_style_defs(".highlight"),
    )


def _lesson(path: Path, figures: Path, with_data: bool, exporter: HTMLExporter) -> str:
    """Formulas become MathML, which browsers draw without scripts or fonts from elsewhere."""
    notebook, formulas = notebooks.read(path), list[str]()

    def set_aside(found: re.Match) -> str:
        if not found.lastindex:
            return found.group()
        formulas.append(convert(found[found.lastindex], display="block" if found[1] else "inline"))
        return f"FORMULA{len(formulas) - 1}X"

    kind = "piece" if path.name[:2] in notebooks.PIECES else "claim"
    notebook.metadata.pop("widgets", None)  # their state would go into the page as a script
    notebook.cells = [cell for cell in notebook.cells if notebooks.tags(cell).isdisjoint(LEFT_OUT)]
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            anchors = "".join(f'<span id="{kind}-{claim}"></span>' for claim in notebooks.claims_of(cell))
            cell.source = f"{anchors}\n\n{FORMULA.sub(set_aside, cell.source)}"
        elif "shows-data" in notebooks.tags(cell) and not with_data:
            cell.outputs = [v4.new_output("display_data", {"text/markdown": WITHHELD})]
        for output in cell.get("outputs", ()):
            _restyle(output, figures)
    body = _as_html(notebook, exporter, path.with_name(f".{path.stem}.json"))
    for number, formula in enumerate(formulas):
        body = body.replace(f"FORMULA{number}X", formula, 1)
    return body


def _as_html(notebook: NotebookNode, exporter: HTMLExporter, kept: Path) -> str:
    """Converting takes seconds, and most runs change few notebooks."""
    shown = [cell | {"metadata": None} for cell in notebook.cells]  # the metadata holds timings
    digest = plain_digest(__version__, shown)
    if (body := storage.read_json(kept, {}).get(digest)) is None:
        body, _ = exporter.from_notebook_node(notebook)
        storage.write_json(kept, {digest: body})
    return body


def _restyle(output: NotebookNode, figures: Path) -> None:
    data, about = output.get("data", {}), output.get("metadata", {}).get("figure")
    if about and (drawing := figures / f"{about['name']}.svg").exists():
        image = base64.b64encode(drawing.read_bytes()).decode()
        figure = Template(
            '<label class="figure"><input type="checkbox" aria-label="Enlarge">'
            '<span><img alt="{{ title }}" src="data:image/svg+xml;base64,{{ image }}"></span></label>',
            autoescape=True,
        )
        output.data = {"text/html": figure.render(title=about["title"], image=image)}
    elif "text/html" in data:  # pandas' own styles would reach every table of the page
        plain = re.sub(r"<style\b.*?</style>", "", data["text/html"], flags=re.DOTALL)
        data["text/html"] = re.sub(r"<th\b[^>]*>[^<]*", lambda name: name[0].replace("_", "_<wbr>"), plain)
