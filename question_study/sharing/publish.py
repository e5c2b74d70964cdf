"""`question-study publish`: a finished run goes into the notebooks, the stored results and the docs."""

import shutil
from pathlib import Path

from nbformat import NotebookNode, v4

from lib import StudyError, pieces, records, storage
from question_study.runs import manifest, notebooks, originals
from question_study.runs.inputs import inputs_of, study_of
from question_study.runs.run import PUBLISHED_RUNS, Run, stored_run
from question_study.runs.settings import load_settings
from question_study.sharing import accepting, findings, published

FROM_SAMPLE = "*This output is from the model-written sample: the real questions may not be republished.*"
MADE_FROM = ("settings", "data", "commit", "versions", "models", "device", "processor", "machine")


def publish(run: Run, checkout: Path) -> str:
    """Publish each finished method, and each notebook that was executed. Return what that was, in words."""
    name = "thorough" if run.profile == "thorough" else "reference"
    _check(run, name)
    paths, executed = notebooks.select(profile=run.profile), manifest.read(run.folder).get("code", {})
    if name == "thorough" or run.is_published:  # these add to what is published
        paths = [path for path in paths if path.stem in executed]
    if name == "reference" and not paths:
        raise StudyError(f"No notebook has been executed. Run `question-study run --name {run.name}`.")
    filled = {path: _filled(path, run, stored_run(run.workspace, "sample")) for path in paths}

    results, figures = checkout / "results" / name, checkout / "figures" / name
    count = published.write_records(run, results / "records")
    if name == "thorough":
        _add_pieces(run, paths, results)
    else:
        _replace_tables(run, results)
    for path, notebook in filled.items():
        _replace_figures(run, path.name[:2], figures)
        notebooks.write(checkout / "notebooks" / path.name, notebook)
    for path, text in findings.documents(checkout).items():
        storage.write_text(path, text)
    accepting.accept_code(checkout, keep_earlier=False)
    return f"{count} results and {len(paths)} notebooks, with results/{name}/, figures/{name}/"


def _check(run: Run, name: str) -> None:
    is_unchanged = run.settings == load_settings(PUBLISHED_RUNS[name]) and "vectors" not in run.sources
    if not (is_unchanged and run.origin == "real"):
        raise StudyError(
            f"Only an unchanged `laptop` or `thorough` run on the real data is published, and {run.name} isn't one. "
            "Choose with --name."
        )
    study = study_of(run)
    if name == "thorough" and not all(map(inputs_of(study).is_as_published, run.tasks)):
        raise StudyError(f"Pieces are published on the reference's data, and {run.name} has other questions.")
    if outdated := originals.outdated(originals.describe(study)):
        raise StudyError(
            f"The notebooks or `lib` no longer give {outdated[0][1].name} as {run.name} has it. "
            f"Run `question-study run --name {run.name}` first."
        )


def _add_pieces(run: Run, paths: list[Path], folder: Path) -> None:
    """Put the tables of these notebooks in the place of their earlier ones, and say which machine made them."""
    made = {key: value for key, value in manifest.read(run.folder).items() if key in MADE_FROM}
    every = manifest.read(folder).get("pieces", {})
    for path in paths:
        number = path.name[:2]
        tables = {table: pieces.rows_of(run.pieces, table, number) for table in pieces.TABLES}
        pieces.replace_rows(folder, number, tables)
        if (items := pieces.items_file(run.pieces, number)).exists():
            shutil.copy(items, folder)
        results = [storage.read_json(file) for file in folder.glob(f"records/{number}-*.json")]
        seconds = round(sum(each["cpu_seconds"] for each in results))
        computed = {"precision": manifest.precision_of(results), "cpu_seconds": seconds}
        if not computed.items() <= every.get(path.stem, {}).items():  # else it keeps the machine that made it
            every[path.stem] = made | computed
    storage.write_json(
        folder / "manifest.json", {"format_version": 1, "profile": "thorough", "pieces": every}
    )
    for lock in folder.glob(".*.lock"):
        lock.unlink()


def _replace_tables(run: Run, folder: Path) -> None:
    """The published run's own copy has only the tables of the notebooks that it executed. Its manifest stays."""
    if not run.is_published:
        for table in folder.glob("*.csv"):
            table.unlink()
        shutil.copy(run.folder / "manifest.json", folder)
    for table in run.folder.glob("*.csv"):
        if "source" in (rows := records.read_table(run.folder, table.stem)):
            records.write_table(folder, table.stem, rows.assign(source="published"))
        else:
            shutil.copy(table, folder)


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
    sources = [cell.source for cell in notebooks.read(path).cells]
    if not same_code or [cell.source for cell in cells] != sources:
        raise StudyError(
            f"The run {run.name} has not executed {path.stem} as it and `lib` now stand. "
            f"Run `question-study run --name {run.name}` first."
        )
    return cells
