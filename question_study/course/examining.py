"""Running copies of notebooks from top to bottom, each in a kernel of its own, for the verdicts on their answers."""

import json
import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from subprocess import DEVNULL
from typing import NamedTuple

import joblib
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import v4

from lib import StudyError
from lib.definitions import code_cells
from question_study.course.checks import CORRECT, UNSOLVED
from question_study.course.exercises import Exercise, in_notebooks
from question_study.runs import notebooks, schedule
from question_study.runs.run import WORKSPACE_VARIABLE

MISSING, EXAMINER = "Not handed in.", "get_ipython().examiner"
# A student's `%pip install` must not change the lecturer's Python.
VARIABLES = {"PIP_DRY_RUN": "1", "PIP_NO_INDEX": "1", "MPLBACKEND": "agg"}
Files = dict[Path, Path]  # by their places in a copy
Steps = list[tuple[str, str]]  # where each cell stands, and its source


class Job(NamedTuple):
    cells: Steps
    exercises: list[Exercise]
    lecturers: Files
    students: Files
    start: Path = Path()  # the notebook's folder among the student's files
    is_trial: bool = False  # then the cells themselves ask for verdicts


def files_in(folder: Path) -> Files:
    """All but hidden files, caches and installed packages."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            n for n in folders if not n.startswith((".", "__")) and n not in ("cache", "site-packages")
        ]
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found |= {path.relative_to(folder): path for path in paths if path.is_file()}
    return dict(sorted(found.items()))


def better(earlier: str, later: str) -> str:
    """A right answer stays right, and a stub that is left below an attempt doesn't hide it."""
    return max(later, earlier, key=lambda verdict: {MISSING: 0, UNSOLVED: 1, CORRECT: 3}.get(verdict, 2))


def examine(jobs: list[Job], seconds: float) -> list[tuple[dict[str, str], list[str]]]:
    """For each job, the best verdict on each answer, and notes."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        parallel = joblib.Parallel(max(1, min(len(jobs), schedule.cores())), batch_size=1)
        return parallel(
            joblib.delayed(_examine)(job, Path(scratch, str(n)).resolve(), seconds)
            for n, job in enumerate(jobs)
        )


def _examine(job: Job, scratch: Path, seconds: float) -> tuple[dict[str, str], list[str]]:
    """After a step that hangs or ends the kernel, the notebook starts again without that step."""
    verdicts: dict[str, str] = {}
    notes, skipped = list[str](), list[str]()
    while True:
        fault = _run(job, scratch, skipped, seconds)
        lines = [json.loads(line) for line in (scratch / "sheet").read_text("utf-8").splitlines()]
        shutil.rmtree(scratch, ignore_errors=True)
        for _, name, verdict in (line for line in lines if line[0] == "verdict"):
            verdicts[name] = better(verdicts.get(name, MISSING), verdict)
        notes += [fault] if fault else []
        step = [line[1] for line in lines if line[0] == "step"][-1]
        if not fault or step in skipped:
            break
        skipped.append(step)
    if any(verdicts.get(exercise.name) != CORRECT for exercise in job.exercises):
        notes += [line[1] for line in lines if line[0] == "lacking"][:3]
    return verdicts, [*dict.fromkeys(notes)]


def _run(job: Job, scratch: Path, skipped: list[str], seconds: float) -> str:
    """Return what stopped the run, if anything did."""
    _copy(job, scratch)
    folders = {"IPYTHONDIR": str(scratch), WORKSPACE_VARIABLE: str(scratch)}
    notebooks.write_kernel(scratch, VARIABLES | folders | schedule.threads(schedule.cores()))
    names = [] if job.is_trial else [exercise.name for exercise in job.exercises]
    start = f"Examiner(get_ipython(), {str(scratch / 'sheet')!r}, {skipped!r})"
    lecturers = [
        ("", f"from question_study.course.examiner import Examiner\n{start};"),
        *_lecturers_cells(job.exercises),
        ("", f"{EXAMINER}.hand_over({str(scratch / 'student' / job.start)!r}, {names!r})"),
    ]
    steps = lecturers + job.cells
    notebook = v4.new_notebook()
    notebook.cells = [v4.new_code_cell(source) for _, source in steps]
    client = NotebookClient(notebook, kernel_name="python3", allow_errors=True, shutdown_kernel="immediate")
    client.km = client.create_kernel_manager()
    client.km.kernel_spec_manager = KernelSpecManager(kernel_dirs=[str(scratch)])
    with client.setup_kernel(cwd=scratch / "lecturer", stdout=DEVNULL, stderr=DEVNULL):
        for n, (where, _) in enumerate(steps):
            client.timeout = math.ceil(seconds) if where else None
            try:
                client.execute_cell(notebook.cells[n], n)
            except (CellTimeoutError, DeadKernelError) as error:
                what = (
                    "ended the kernel"
                    if isinstance(error, DeadKernelError)
                    else f"was stopped after {seconds:g} s"
                )
                if n < len(lecturers):
                    raise StudyError(f"{where or 'Starting'} {what}, and a check needs it.") from error
                return f"{where} {what}"
    return ""


def _copy(job: Job, scratch: Path) -> None:
    """The student also has the lecturer's files. Of two with one name, their module counts, and the lecturer's data."""
    given = {place: path for place, path in job.lecturers.items() if place.suffix != ".ipynb"}
    beside = {job.start / place: path for place, path in given.items()}
    data = {place: path for place, path in beside.items() if place.suffix != ".py"}
    for name, files in {"lecturer": given, "student": beside | job.students | data}.items():
        (scratch / name).mkdir(parents=True, exist_ok=True)
        for place, path in files.items():
            (scratch / name / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, scratch / name / place)


def _lecturers_cells(exercises: list[Exercise]) -> Iterator[tuple[str, str]]:
    """Their notebooks as far as the last check that is needed, with the solutions in the stubs' places."""
    for path in dict.fromkeys(exercise.notebook for exercise in exercises if exercise.check):
        checks = {each.check.place: each.name for each in exercises if each.notebook == path and each.check}
        solving = {
            each.solution.place: each.solving() for each in in_notebooks([path]).values() if each.solution
        }
        for place, source, _ in (cell for cell in code_cells(path) if cell.place <= max(checks)):
            yield f"{path}, cell {place}", source
            if place in solving:
                yield "", solving[place]
            if place in checks:
                yield "", f"{EXAMINER}.keep_check({checks[place]!r}, {source!r})"
