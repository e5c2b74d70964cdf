"""The notebooks' classes and functions, from a run that has no data. So a `method` cell that reads any fails here."""

import tempfile
from pathlib import Path

from lib import definitions
from question_study.runs import notebooks
from question_study.runs.inputs import study_of
from question_study.runs.run import Run
from question_study.runs.settings import load_settings

NOWHERE = Path(tempfile.gettempdir(), "question-study-without-data")
without_data = study_of(Run(NOWHERE, "none", "sample", load_settings("sample"), "sample", {}))
defined = without_data.defined


def executed(number, study, until):
    """The variables of a notebook that has run in this process, as far as the cell with that text."""
    cells = definitions.code_cells(notebooks.select(number)[0])
    last = next(n for n, cell in enumerate(cells) if until in cell.source)
    needed = [
        cell for cell in cells[: last + 1] if "colab" not in cell.tags and "study.figure" not in cell.source
    ]
    return definitions.execute(number, needed, study, runs_methods=True).module
