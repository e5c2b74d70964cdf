"""`question-study publish`: a finished run goes into the notebooks, the stored results and the docs."""

import re
import shutil
from pathlib import Path

from nbformat import NotebookNode, v4

from lib import StudyError, pieces, storage
from question_study.runs import manifest, notebooks, originals
from question_study.runs.inputs import inputs_of, study_of
from question_study.runs.run import Run, stored_run
from question_study.runs.settings import load_settings
from question_study.sharing import accepting, findings, published

FROM_SAMPLE = "*This output is from the model-written sample: the real questions may not be republished.*"
MADE_FROM = ("settings", "data", "commit", "versions", "models", "device", "processor", "machine")


def publish(run: Run, checkout: Path) -> str:
    """Return what was published."""
    profile = "thorough" if run.profile == "thorough" else "laptop"
    if run.settings != load_settings(profile) or run.origin != "real" or "vectors" in run.sources:
        raise StudyError(
            f"Only an unchanged `laptop` or `thorough` run on the real data is published, and {run.name} isn't one. "
            "Choose with --name."
        )
    if profile == "thorough" and not all(map(inputs_of(study_of(run)).is_as_published, run.tasks)):
        raise StudyError(
            f"The pieces are published on the reference's data, and {run.name} has other questions."
        )
    if outdated := originals.outdated(originals.describe(study_of(run))):
        raise StudyError(
            f"The notebooks or `lib` no longer give {outdated[0][1].name} as {run.name} has it. "
            f"Run `question-study run --name {run.name}` first."
        )
    what = (_pieces if profile == "thorough" else _reference)(run, checkout)
    for path, text in findings.documents(checkout).items():
        storage.write_text(path, text)
    accepting.accept_code(checkout, keep_earlier=False)
    return what


def _pieces(run: Run, checkout: Path) -> str:
    """Each method that is finished, and the tables of each notebook that is. What else was published stays."""
    about, stored = manifest.read(run.folder), checkout / "results" / "thorough"
    paths = [path for path in notebooks.select(profile="thorough") if path.stem in about.get("code", {})]
    filled = {path: _filled(path, run, stored_run(run.workspace, "sample")) for path in paths}
    count = published.write_records(run, stored / "records")
    made = {key: value for key, value in about.items() if key in MADE_FROM}
    for path, notebook in filled.items():
        number = path.name[:2]
        tables = {table: pieces.rows_of(run.pieces, table, number) for table in pieces.TABLES}
        pieces.replace_rows(stored, number, tables)
        if (items := pieces.items_file(run.pieces, number)).exists():
            shutil.copy(items, stored)
        _replace_figures(run, number, checkout / "figures" / "thorough")
        notebooks.write(checkout / "notebooks" / path.name, notebook)
    every = manifest.read(stored).get("pieces", {})
    for path in paths:
        computed = _computed(stored / "records", path.name[:2])
        if not computed.items() <= every.get(path.stem, {}).items():  # else it keeps the machine that made it
            every[path.stem] = made | computed
    storage.write_json(
        stored / "manifest.json", {"format_version": 1, "profile": "thorough", "pieces": every}
    )
    for lock in stored.glob(".*.lock"):
        lock.unlink()
    whole = f" and the notebooks {', '.join(path.name[:2] for path in paths)}" if paths else ""
    return f"{count} results{whole}, with results/thorough/ and figures/thorough/"


def _computed(records: Path, number: str) -> dict[str, int | str]:
    """A piece's results may come from several machines."""
    results = [storage.read_json(path) for path in records.glob(f"{number}-*.json")]
    return {
        "precision": manifest.precision_of(results),
        "cpu_seconds": round(sum(each["cpu_seconds"] for each in results)),
    }


def _reference(run: Run, checkout: Path) -> str:
    """Of the published run's own copy, only the notebooks that were executed on it. Its manifest stays."""
    executed = manifest.read(run.folder).get("code", {})
    paths = [path for path in notebooks.select() if path.stem in executed or not run.is_published]
    if not paths:
        raise StudyError(
            f"No notebook has been executed on {run.name}. Run `question-study run --name {run.name}`."
        )
    filled = {path: _filled(path, run, stored_run(run.workspace, "sample")) for path in paths}

    reference, figures = checkout / "results" / "reference", checkout / "figures" / "reference"
    published.write_records(run, reference / "records")
    if not run.is_published:
        for table in reference.glob("*.csv"):
            table.unlink()
        shutil.copy(run.folder / "manifest.json", reference)
    for table in run.folder.glob("*.csv"):
        text = re.sub(r",this run(?=,|$)", ",published", table.read_text(encoding="utf-8"), flags=re.M)
        storage.write_text(reference / table.name, text)
    for path, notebook in filled.items():
        _replace_figures(run, path.name[:2], figures)
        notebooks.write(checkout / "notebooks" / path.name, notebook)
    return f"the notebooks {', '.join(path.name[:2] for path in paths)}, with results/reference/ and figures/reference/"


def _replace_figures(run: Run, number: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for figure in folder.glob(f"{number}_*"):
        figure.unlink()
    for figure in run.figures.glob(f"{number}_*"):
        shutil.copy(figure, folder)


def _filled(path: Path, run: Run, sample: Run | None) -> NotebookNode:
    """The source notebook with the run's outputs. Its own metadata stays, so no path or timing comes along."""
    notebook = notebooks.blank(path)
    if not any("shows-data" in notebooks.tags(cell) for cell in notebook.cells):
        sample = run
    elif sample is None or sample.origin != "sample":
        raise StudyError("Cells that print questions take the sample's output. First run --profile sample.")
    for cell, real, invented in zip(notebook.cells, _cells(path, run), _cells(path, sample), strict=True):
        if cell.cell_type != "code":
            continue
        cell.execution_count, cell.outputs = real.execution_count, real.outputs
        if "shows-data" in notebooks.tags(cell):
            cell.outputs = [v4.new_output("display_data", {"text/markdown": FROM_SAMPLE}), *invented.outputs]
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        for output in cell.outputs:
            if {"text/html", "text/plain"} <= {*output.get("data", {})}:
                output.data["text/plain"] = "(shown as HTML)"
    return notebook


def _cells(path: Path, run: Run) -> list[NotebookNode]:
    executed = run.folder / "notebooks" / path.name
    cells = notebooks.read(executed).cells if executed.exists() else []
    same_code = manifest.read(run.folder).get("code", {}).get(path.stem) == manifest.code_digest()
    if not same_code or [cell.source for cell in cells] != [
        cell.source for cell in notebooks.read(path).cells
    ]:
        raise StudyError(
            f"The run {run.name} has not executed {path.stem} as it and `lib` now stand. "
            f"Run `question-study run --name {run.name}` first."
        )
    return cells
