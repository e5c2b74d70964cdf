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

from joblib import Parallel, delayed
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import v4

from lib import StudyError
from lib.definitions import Cell, code_cells
from question_study.course.checks import CORRECT, UNSOLVED
from question_study.course.examiner import BROKEN
from question_study.course.exercises import Exercise, solved_cells
from question_study.runs import notebooks, schedule
from question_study.runs.run import WORKSPACE_VARIABLE

MISSING, EXAMINER = "Not handed in.", "get_ipython().examiner"
CLOSED = "A check can read the files beside its notebook, but the study is closed."
# A notebook must not install into the lecturer's Python, download a model or open a window.
VARIABLES = {"PIP_DRY_RUN": "1", "PIP_NO_INDEX": "1", "HF_HUB_OFFLINE": "1", "MPLBACKEND": "agg"}
VARIABLES["PYTHONOPTIMIZE"] = ""  # the checks are assertions
Files = dict[Path, Path]  # by their places in a copy
Marks = tuple[dict[str, str], list[str]]  # the verdict on each exercise, and notes


class Job(NamedTuple):
    cells: list[Cell]
    exercises: list[Exercise]
    files: Files  # the student's
    start: Path = Path()  # the notebook's folder among them


def authored_files(folder: Path) -> Files:
    """All but hidden files, installed packages, and what a workspace has computed."""
    found: Files = {}
    for parent, folders, names in os.walk(folder):
        skipped = ("cache", "site-packages", "results" if "notebooks" in folders else "")
        folders[:] = [name for name in folders if not name.startswith((".", "__")) and name not in skipped]
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found |= {path.relative_to(folder): path for path in paths if path.is_file()}
    return dict(sorted(found.items()))


def better(earlier: str, later: str) -> str:
    """A right answer stays right, and a stub that is left below an attempt doesn't hide it."""
    return max(later, earlier, key=lambda verdict: {MISSING: 0, UNSOLVED: 1, CORRECT: 3}.get(verdict, 2))


def examine(jobs: list[Job], lecturers: Files, seconds: float) -> list[Marks]:
    """Run the jobs side by side. `lecturers` are the files beside the lecturer's notebooks."""
    given = {place: path for place, path in lecturers.items() if place.suffix != ".ipynb"}
    return Parallel(schedule.cores(), "threading")(delayed(_examine)(job, given, seconds) for job in jobs)


def try_checks(exercises: list[Exercise], files: Files, seconds: float) -> None:
    """Mark three made-up students: one with the stubs, one who returns nonsense, and one with the solutions."""
    for path in dict.fromkeys(each.notebook for each in exercises):
        theirs = [each for each in exercises if each.notebook == path]
        stubs = [cell for cell in code_cells(path) if cell.tags.isdisjoint({"solution", "check"})]
        nonsense = [Cell(0, f"{each.name} = lambda *_, **__: object()", set()) for each in theirs]
        solutions = [cell for cell in solved_cells(path) if "check" not in cell.tags]
        marks = examine([Job(cells, theirs, {}) for cells in (stubs, nonsense, solutions)], files, seconds)
        for each in theirs:
            of_stub, of_nonsense, of_solution = (verdicts[each.name] for verdicts, _ in marks)
            if of_nonsense == CORRECT:
                raise each.fault(f"it passes any answer. Assert something in check_{each.name}(answer).")
            if of_stub == CORRECT:
                raise each.fault("its stub passes. If you solved it, put the stub back.", each.stub)
            if each.solution and of_solution != CORRECT:
                raise each.fault(f"its solution fails with {of_solution!r}. {CLOSED}")
            always_raises = "raised" in of_stub and of_stub == of_nonsense
            if not each.solution and (always_raises or "NotFoundError" in of_nonsense):
                raise each.fault(f"nobody can pass it, as it fails with {of_nonsense!r}. {CLOSED}")


def _examine(job: Job, given: Files, seconds: float) -> Marks:
    """After a step that hangs or ends the kernel, the notebook starts again without that step."""
    verdicts, notes, skipped = {each.name: MISSING for each in job.exercises}, list[str](), list[str]()
    while True:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            stopped = _run(job, given, Path(scratch).resolve(), skipped, seconds)
            lines = [*map(json.loads, Path(scratch, "sheet").read_text("utf-8").splitlines())]
        for each in job.exercises:
            for verdict in (text for name, text in lines if name == each.name):
                if BROKEN in verdict:
                    raise each.fault(f"{verdict.partition(BROKEN + ': ')[2]}. {CLOSED}")
                verdicts[each.name] = better(verdicts[each.name], verdict)
        notes += stopped
        step = dict(lines)[""]
        if not stopped or step in skipped or {*verdicts.values()} == {CORRECT}:
            return verdicts, notes
        skipped.append(step)


def _run(job: Job, given: Files, scratch: Path, skipped: list[str], seconds: float) -> list[str]:
    """Return a note on what stopped the run, if anything did."""
    _copy(job, given, scratch)
    folders = {"IPYTHONDIR": str(scratch), WORKSPACE_VARIABLE: str(scratch)}
    notebooks.write_kernel(scratch, VARIABLES | folders | schedule.threads(schedule.cores()))
    start = f"Examiner(get_ipython(), {str(scratch / 'sheet')!r}, {skipped!r})"
    folder, names = str(scratch / "student" / job.start), [each.name for each in job.exercises]
    lecturers = [
        ("", f"from question_study.course.examiner import Examiner\n{start};"),
        *_lecturers_cells(job.exercises),
        ("", f"{EXAMINER}.hand_over({folder!r}, {names!r})"),
    ]
    steps = lecturers + [(f"cell {cell.place}", cell.source) for cell in job.cells]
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
                what = f"took over {seconds:g} s" if isinstance(error, TimeoutError) else "ended the kernel"
                if n < len(lecturers):
                    raise StudyError(f"{where or 'Starting'} {what}, and a check needs it.") from error
                return [f"{where} {what}"]
    return []


def _copy(job: Job, given: Files, scratch: Path) -> None:
    """The student also has the lecturer's files. Of two with one name, their module counts, and the lecturer's data."""
    beside = {job.start / place: path for place, path in given.items()}
    data = {place: path for place, path in beside.items() if place.suffix != ".py"}
    for name, files in {"lecturer": given, "student": beside | job.files | data}.items():
        (scratch / name).mkdir()
        for place, path in files.items():
            (scratch / name / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, scratch / name / place)


def _lecturers_cells(exercises: list[Exercise]) -> Iterator[tuple[str, str]]:
    """Their notebooks as far as the last check of their own that is needed, and where each cell stands."""
    for path in dict.fromkeys(each.notebook for each in exercises if each.check):
        theirs = {each.check.place: each.name for each in exercises if each.notebook == path and each.check}
        for place, source, _ in (cell for cell in solved_cells(path) if cell.place <= max(theirs)):
            yield f"{path}, cell {place}", source
            if place in theirs:
                yield "", f"{EXAMINER}.keep_check({theirs[place]!r}, {source!r})"
