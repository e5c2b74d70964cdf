"""`question-study publish`: a finished run becomes the reference, in the notebooks and the docs."""

import shutil
from pathlib import Path

from nbformat import NotebookNode, v4

from lib.errors import StudyError
from lib.runs import findings, manifest, notebooks
from lib.study import storage
from lib.study.run import Run, stored_run
from lib.study.settings import load_settings

FROM_SAMPLE = "*This output is from the model-written sample: the real questions may not be republished.*"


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
    for path, text in findings.documents(checkout).items():
        storage.write_text(path, text)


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
