"""The cells that show verdicts. A lesson runs before notebook 08 has judged, so its rows are filled in afterwards."""

from typing import Any

from nbformat import NotebookNode

from lib import verdicts
from question_study.runs.run import Run


def fill_in(notebook: NotebookNode, run: Run, **options: Any) -> None:
    """`options` are those of `verdicts.shown`."""
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        if "verdicts" in (asked := output.get("metadata", {})):
            page = verdicts.shown(run, asked["verdicts"], asked.get("short_run", ()), **options)
            output.data = {"text/html": page}
