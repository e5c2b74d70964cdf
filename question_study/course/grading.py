"""`question-study grade`: the exercises' checks, over a folder of returned notebooks. It runs the students' code."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from lib import StudyError, definitions
from question_study.course import exercises
from question_study.course.checks import CORRECT
from question_study.course.examiner import BROKEN
from question_study.course.examining import MISSING, Job, better, examine, files_in
from question_study.course.students import students
from question_study.course.trial import CLOSED, try_checks
from question_study.runs import notebooks

ARCHIVES = (".zip", ".7z", ".rar", ".tar", ".tgz")
Marks = tuple[dict[str, str], list[str]]  # the verdict on each exercise, and notes


class Course(NamedTuple):
    folder: Path  # the lecturer's
    lessons: list[str]  # the notebooks' names
    exercises: dict[str, exercises.Exercise]  # those to mark

    @classmethod
    def of(cls, folder: Path | None, only: str | None, say: Callable[[str], None]) -> "Course":
        """The study's notebooks, and those of the lecturer's `folder`, which may take their places."""
        if folder and (folder / "notebooks").is_dir():
            folder = folder / "notebooks"
        own = sorted(folder.glob("[!.]*.ipynb")) if folder else []
        if folder and not own:
            raise StudyError(f"--notebooks {folder}: it is no folder with notebooks in it.")
        ours = [path for path in notebooks.with_pieces() if path.name not in {each.name for each in own}]
        # A copy of a lesson, such as JupyterLab makes, would set each of its exercises twice.
        own = [path for path in own if not any(path.stem.startswith(f"{q.stem}-Copy") for q in ours + own)]
        lessons = sorted({path.stem for path in ours + own}, key=len, reverse=True)
        if only:
            asked = {part.strip().removesuffix(".ipynb").zfill(2) for part in only.split(",")}
            if unknown := asked - {*lessons, *(lesson[:2] for lesson in lessons)}:
                raise StudyError(f"--only {min(unknown)}: there is no such notebook.")
            ours, own = (
                [path for path in paths if asked & {path.name[:2], path.stem}] for paths in (ours, own)
            )
        found = exercises.in_notebooks(ours) | exercises.in_notebooks(own)
        if unchecked := [name for name, each in found.items() if not each.has_check]:
            say(f"These have no cell tagged `check`, and are not marked: {', '.join(unchecked)}.")
        if len(unchecked) == len(found):
            raise StudyError("These notebooks have no coding exercise with a check.")
        if untried := [name for name, each in found.items() if each.check and not each.solution]:
            say(f"These have no `solution`, so nothing shows that they can be passed: {', '.join(untried)}.")
        in_order = sorted(found.values(), key=lambda each: each.notebook.name)
        return cls(
            folder or definitions.NOTEBOOKS, lessons, {each.name: each for each in in_order if each.has_check}
        )


class Returned:
    """A student's notebook. It is read loosely, as editors leave out ids, tags and metadata."""

    def __init__(self, path: Path, course: Course) -> None:
        self.code: list[tuple[str, str]] = []
        self.notes: list[str] = []
        self.verdicts: dict[str, str] = {}  # they stand unless running it gives a better one
        self.elsewhere: dict[str, str] = {}  # a note on each answer in a cell that isn't code
        self.names = {name for name, each in course.exercises.items() if each.notebook.stem in path.stem}
        try:
            for place, cell in enumerate(json.loads(path.read_bytes())["cells"], 1):
                if "solution" not in ((cell.get("metadata") or {}).get("tags") or ()):
                    self._read(f"cell {place}", cell["cell_type"], "".join(cell.get("source") or ""), course)
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            self.code, self.notes = [], ["not a notebook"]

    def _read(self, where: str, kind: str, source: str, course: Course) -> None:
        defined = [name for name in course.exercises if re.search(rf"\b(def|class) +{name} *[(:]", source)]
        self.names.update(defined)
        if kind != "code":
            self.elsewhere |= {
                name: f"{where} has {name}, but is a {kind} cell and no code" for name in defined
            }
            return
        self.code.append((where, source))
        self.names |= {n for n in course.exercises if re.search(rf"\b{n} *[(=)]|import .*\b{n}\b", source)}
        try:
            if defined:
                definitions.parsed(source)
        except (SyntaxError, ValueError, RecursionError):
            self.verdicts |= dict.fromkeys(defined, "Not yet. Its cell has a syntax error.")


def grade(folder: Path, course: Course, seconds: float, say: Callable[[str], None]) -> dict[str, Marks]:
    files = files_in(folder)
    returned = {
        place: Returned(path, course) for place, path in files.items() if ".ipynb" in path.name.lower()
    }
    if not returned:
        raise StudyError(f"{folder} is no folder with notebooks in it. Unpack any archives first.")
    marked = {place: notebook.names for place, notebook in returned.items() if notebook.names}
    work = students([*files], marked, course.lessons)
    for theirs in (theirs for theirs in work.values() if not theirs.keys() & marked):
        if archives := [place for place in theirs if {*place.suffixes} & {*ARCHIVES}]:
            raise StudyError(f"{folder / archives[0]} is an archive. Unpack it first, and remove it.")
    if unmarked := sorted({place.name for place in returned if place not in marked}):
        say(f"Nothing marks these notebooks: {', '.join(unmarked)}.")

    given = {
        p: path
        for p, path in files_in(course.folder).items()
        if not path.resolve().is_relative_to(folder.resolve())
    }
    try_checks([each for each in course.exercises.values() if each.check], given, seconds)
    jobs = {
        path: Job(
            returned[path].code,
            [course.exercises[name] for name in sorted(marked[path])],
            given,
            _copies(student, theirs, folder),
            theirs[path].parent,
        )
        for student, theirs in work.items()
        for path in theirs
        if path in marked and returned[path].code
    }
    results = dict(zip(jobs, examine([*jobs.values()], seconds), strict=True))
    return {student: _marks(theirs, returned, results, course) for student, theirs in work.items()}


def _copies(student: str, theirs: dict[Path, Path], folder: Path) -> dict[Path, Path]:
    """`ada_words.py` is also there as `words.py`, which is what Ada's notebook imports."""
    files = {place: folder / path for path, place in theirs.items()}
    return {Path(str(place).removeprefix(f"{student}_")): path for place, path in files.items()} | files


def _marks(
    theirs: dict[Path, Path], returned: dict[Path, Returned], results: dict[Path, Marks], course: Course
) -> Marks:
    verdicts, notes = dict.fromkeys(course.exercises, MISSING), list[str]()
    for path in (path for path in theirs if path in returned):
        notebook, (found, faults) = returned[path], results.get(path, ({}, []))
        for name in sorted(notebook.names):
            verdict = better(notebook.verdicts.get(name, MISSING), found.get(name, MISSING))
            if BROKEN in verdict and (check := course.exercises[name].check):
                raise exercises.fault(course.exercises[name].notebook, check, f"{verdict[9:]}. {CLOSED}")
            if verdict != CORRECT and name in notebook.elsewhere:
                faults.append(notebook.elsewhere[name])
            elif verdict == MISSING and notebook.code:
                faults.append(f"{name} is never defined")
            if MISSING not in (verdicts[name], verdict) and verdicts[name] != verdict:
                notes.append(f"{name} was handed in twice, and the better answer counts")
            verdicts[name] = better(verdicts[name], verdict)
        if not (
            notebook.names or notebook.notes or (path.stem in course.lessons and theirs.keys() & results)
        ):
            faults.append("nothing marks it")
        notes += [f"{theirs[path].name}: {note}" for note in notebook.notes + faults]
    if not theirs.keys() & returned:
        notes.append(f"no notebook, only {', '.join(place.name for place in [*theirs.values()][:3])}")
    return verdicts, notes
