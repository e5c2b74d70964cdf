"""`question-study publish`: a finished run becomes the reference, in the notebooks and the docs."""

import re
import shutil
from pathlib import Path

import pandas as pd
from nbformat import NotebookNode, v4
from tabulate import tabulate

from lib.errors import StudyError
from lib.runs import manifest, notebooks, summary
from lib.study import claims, storage
from lib.study.run import Run, stored_run
from lib.study.settings import load_settings

HEADLINE_BLOCK = re.compile(r"(?<=<!-- headline -->\n).*?(?=<!-- /headline -->)", re.DOTALL)
FROM_SAMPLE = "*This output is from the model-written sample: the real questions may not be republished.*"
HEADLINE_FIGURE = "08_headline.png"


def publish(run: Run, checkout: Path) -> None:
    if run.settings != load_settings("laptop") or run.origin != "real" or "vectors" in run.sources:
        raise StudyError(
            f"The reference is an unchanged `laptop` run on the real data, and {run.name} isn't. Choose with --name."
        )
    sample = stored_run(run.workspace, "sample")
    if sample is None or sample.origin != "sample":
        raise StudyError("Cells that print questions take the sample's output. First run --profile sample.")
    filled = {path: _filled(path, run, sample) for path in notebooks.select()}

    reference = checkout / "results" / "reference"
    with storage.replacing(reference) as partial:
        partial.mkdir()
        for path in [*run.folder.glob("*.csv"), run.folder / "manifest.json"]:
            shutil.copy(path, partial)
    with storage.replacing(checkout / "figures" / "reference") as partial:
        shutil.copytree(run.figures, partial, ignore=shutil.ignore_patterns(".*", "edited"))
    for path, notebook in filled.items():
        notebooks.write(checkout / "notebooks" / path.name, notebook)
    for path, text in documents(checkout).items():
        storage.write_text(path, text)


def documents(checkout: Path) -> dict[Path, str]:
    """The pages that quote the reference run, as they should read."""
    reference, readme = checkout / "results" / "reference", checkout / "README.md"
    headline = "".join(
        f"{_escaped(caption)}\n\n{_table(table)}\n\n" for caption, table in summary.headlines(reference)
    )
    return {
        readme: HEADLINE_BLOCK.sub(lambda _: headline, readme.read_text(encoding="utf-8")),
        checkout / "docs" / "findings.md": _findings(reference, headline),
    }


def _findings(reference: Path, headline: str) -> str:
    about = manifest.read(reference)
    parts = [
        "# Findings",
        "`question-study publish` writes this page from `results/reference/`, a run of the "
        f"`{about['profile']}` profile on {about['machine']}. [Methods](methods.md) defines each method and protocol.",
        f"![The headline scores](../figures/reference/{HEADLINE_FIGURE})",
        headline.strip(),
        "## The reports' claims",
        claims.rule(len(about["seeds"])),
        "![Each test's difference and verdict](../figures/reference/08_claims.png)",
    ]
    for heading, table, notes in summary.claims(reference):
        parts += [f"### {heading}", _table(table), *map(_escaped, notes)]
    return "\n\n".join(parts) + "\n"


def _table(table: pd.DataFrame) -> str:
    return tabulate(table.map(_escaped), "keys", "github", showindex=False, disable_numparse=True)


def _escaped(text: str) -> str:
    return re.sub(r"([*|<$])", r"\\\1", text)


def _filled(path: Path, run: Run, sample: Run) -> NotebookNode:
    """The source notebook with the run's outputs. Its own metadata stays, so no path or timing comes along."""
    notebook = notebooks.blank(path)
    for cell, real, invented in zip(notebook.cells, _cells(path, run), _cells(path, sample), strict=True):
        if cell.cell_type != "code":
            continue
        cell.execution_count, cell.outputs = real.execution_count, real.outputs
        if "shows-data" in notebooks.tags(cell):
            cell.outputs = [v4.new_output("display_data", {"text/markdown": FROM_SAMPLE}), *invented.outputs]
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        for output in cell.outputs:
            if "text/html" in output.get("data", {}):
                output.data["text/plain"] = "(shown as HTML)"
    return notebook


def _cells(path: Path, run: Run) -> list[NotebookNode]:
    executed = run.folder / "notebooks" / path.name
    cells = notebooks.read(executed).cells if executed.exists() else []
    same_code = manifest.read(run.folder).get("code", {}).get(path.stem) == manifest.method_code()
    if not same_code or [cell.source for cell in cells] != [
        cell.source for cell in notebooks.read(path).cells
    ]:
        raise StudyError(
            f"The run {run.name} has not executed {path.stem} as it and `lib` now stand. "
            f"Run `question-study run --name {run.name}` first."
        )
    return cells
