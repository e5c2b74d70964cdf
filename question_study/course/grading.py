"""`question-study grade`: the exercises' checks, over a folder of returned notebooks. It runs the students' code."""

import re
from collections.abc import Callable
from pathlib import Path

from lib import StudyError
from lib.definitions import NOTEBOOKS, Cell
from question_study.course import examining
from question_study.course.checks import CORRECT
from question_study.course.examining import MISSING, Files, Job, Marks, authored_files
from question_study.course.exercises import Exercise, all_cells, in_notebooks
from question_study.course.students import SITES, Named, students
from question_study.runs import notebooks

Say = Callable[[str], None]


def grade(
    folder: Path, lecturers: Path | None, only: str | None, seconds: float, say: Say
) -> dict[str, Marks]:
    """Each student's marks, on the study's exercises and those in the folder `lecturers`."""
    if lecturers and (lecturers / "notebooks").is_dir():
        lecturers = lecturers / "notebooks"
    lessons, exercises = _course(lecturers, only, say)
    files = authored_files(folder)
    returned = {place: all_cells(path) for place, path in files.items() if place.suffix.lower() == ".ipynb"}
    if not returned:
        raise StudyError(f"{folder} is no folder with notebooks in it. Unpack any archives first.")
    work = {
        place: {name for name, each in exercises.items() if _is_about(place, cells, each)}
        for place, cells in returned.items()
    }
    owners, jobs = students(work, lessons), {}
    for place in (place for place in work if work[place]):
        code = [cell for cell in returned[place] if "code" in cell.tags and "solution" not in cell.tags]
        theirs = [exercises[name] for name in sorted(work[place])]
        jobs[place] = Job(code, theirs, *_folder_of(place, owners, files))
    folders = {owner.folder for owner in owners.values()}
    strays = [p for p in files if p.suffix == ".zip" or (p not in returned and folders.isdisjoint(p.parents))]
    if unmarked := sorted({place.name for place in work if not work[place]} | {*map(str, strays)}):
        say(f"Nothing marks these: {', '.join(unmarked)}.")

    beside = authored_files(lecturers or NOTEBOOKS)
    given = {place: path for place, path in beside.items() if folder.resolve() not in path.resolve().parents}
    examining.try_checks([each for each in exercises.values() if each.check], given, seconds)
    results = dict(zip(jobs, examining.examine([*jobs.values()], given, seconds), strict=True))
    marks: dict[str, Marks] = {}
    for place, cells in returned.items():
        verdicts, notes = marks.setdefault(owners[place].name, (dict.fromkeys(exercises, MISSING), []))
        found, faults = results.get(place, ({}, [] if place.stem in lessons else ["nothing marks it"]))
        for name, verdict in found.items():
            faults += [] if verdict == CORRECT else _why_not_run(name, verdict, cells)
            if MISSING not in (verdicts[name], verdict) and verdicts[name] != verdict:
                faults.append(f"{name} was handed in twice, and the better answer counts")
            verdicts[name] = examining.better(verdicts[name], verdict)
        notes += [f"{place.name}: {fault}" for fault in (faults if cells else ["not a notebook, or empty"])]
    return dict(sorted(marks.items()))


def _course(folder: Path | None, only: str | None, say: Say) -> tuple[list[str], dict[str, Exercise]]:
    """The names of all lessons, and the exercises to mark. A notebook in `folder` may take the place of the study's."""
    own = sorted(folder.glob("[!.]*.ipynb")) if folder else []
    if folder and not own:
        raise StudyError(f"--notebooks {folder}: it is no folder with notebooks in it.")
    paths = {path.stem: path for path in [*notebooks.with_pieces(), *own]}
    # A copy of a lesson, such as JupyterLab makes, would set each of its exercises twice.
    lessons = [stem for stem in paths if not any(stem.startswith(f"{other}-Copy") for other in paths)]
    asked = {part.strip().removesuffix(".ipynb").zfill(2) for part in only.split(",")} if only else set()
    if unknown := asked - {*lessons, *(lesson[:2] for lesson in lessons)}:
        raise StudyError(f"--only {min(unknown)}: there is no such notebook.")
    chosen = [paths[stem] for stem in lessons if not only or asked & {stem, stem[:2]}]
    found = in_notebooks([path for path in chosen if path not in own])
    found |= in_notebooks([path for path in chosen if path in own])
    if untried := [name for name, each in found.items() if each.check and not each.solution]:
        say(f"These have no `solution`, so nothing shows that they can be passed: {', '.join(untried)}.")
    if unchecked := [name for name, each in found.items() if not each.has_check]:
        say(f"These have no cell tagged `check`, and are not marked: {', '.join(unchecked)}.")
    if len(unchecked) == len(found):
        raise StudyError("These notebooks have no coding exercise with a check.")
    return lessons, {name: each for name, each in found.items() if each.has_check}


def _is_about(place: Path, cells: list[Cell], exercise: Exercise) -> bool:
    named = re.compile(
        rf"(\b(def|class) +|\bimport .*\b|\bcheck\(){exercise.name}\b|^{exercise.name} *=", re.M
    )
    return exercise.notebook.stem in place.stem or any(named.search(cell.source) for cell in cells)


def _folder_of(place: Path, owners: dict[Path, Named], files: Files) -> tuple[Files, Path]:
    """The files around a notebook, less other students' notebooks, and its own folder among them."""
    owner = owners[place]
    root = owner.folder or place.parent
    theirs = (each for each in files if root in each.parents and owners.get(each, owner).name == owner.name)
    found = {each.relative_to(root): files[each] for each in theirs}
    # `ada_words.py` is also there as `words.py`, which is what Ada's notebook imports.
    for each in [each for each in found if each.suffix and f"_{owner.name}_" in f"_{each.name}"]:
        found[each.parent / SITES.sub("", each.name).removeprefix(f"{owner.name}_")] = found[each]
    return found, place.parent.relative_to(root)


def _why_not_run(name: str, verdict: str, cells: list[Cell]) -> list[str]:
    places = [cell for cell in cells if re.search(rf"\b(def|class) +{name} *[(:]", cell.source)]
    notes = [
        f"{name} is in cell {cell.place}, which isn't code" for cell in places if "code" not in cell.tags
    ]
    if not notes and verdict == MISSING:
        return [f"the cell of {name} has a syntax error, or fails" if places else f"{name} is never defined"]
    return notes
