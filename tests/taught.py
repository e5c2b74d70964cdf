"""The notebooks' classes and functions, from a run that has no data. So a `method` cell that reads any fails here."""

import tempfile
from pathlib import Path

from question_study.runs.inputs import study_of
from question_study.runs.run import Run
from question_study.runs.settings import load_settings

NOWHERE = Path(tempfile.gettempdir(), "question-study-without-data")
without_data = study_of(Run(NOWHERE, "none", "sample", load_settings("sample"), "sample", {}))
defined = without_data.defined
