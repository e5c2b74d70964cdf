"""Whose each returned file is. Where that can't be told, `grade` refuses."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from lib import StudyError

UNNAMED = "(unnamed)"
SITES = re.compile(  # how course sites begin a name; the groups are the student
    r"([^_]+)_(?:LATE_)?(\d{3,})_\d{3,}_"  # Canvas
    r"|[^_]*_(.+)_attempt_[\d-]{19}_?"  # Blackboard
    r"|(.+_\d+)_assignsubmission_[a-z]+_?"  # Moodle
    r"|(\d+)-\d+ - (.+?) - \w+\.? \d+, \d{4}[\d :_]*(?:[AP]M)?(?: - )?",  # Brightspace
    re.I,
)
NO_NAME = (
    r"(week|hw|homework|assignment|lab|exercise|attempt|version|copy|draft|untitled)[ _-]?\d{0,2}( of|_of)?|v\d+"
    r"|\(\d+\)|\d{4}-\d\d-\d\d[\d_-]*|notebooks?|student.edition|(re)?submi(ssions?|tted)"
    r"|final|late|new|old|backup|fixed|updated|solved|answers?|solutions?"
)
SECTION = re.compile(r"(?<![a-z])(section|class|cohort|seminar|tutorial|[a-z]{3,6}day)(?![a-z])", re.I)


class Named(NamedTuple):
    """A part of a path that may be a student's name."""

    name: str
    place: Path  # the file's, among that student's
    kind: str  # "folder", "file", or "hand-in" for a file that is named by a course site or after a lesson


def students(
    files: list[Path], marked: dict[Path, set[str]], lessons: Sequence[str]
) -> dict[str, dict[Path, Path]]:
    """Each student's files, with their places in that student's folder. `marked` has each notebook's exercises."""
    titles = (re.sub(r"^(\d\d.)", r"(\1)?", re.sub(r"[\W_]", ".", lesson)) for lesson in lessons)
    lesson = rf"({'|'.join(titles)})(-\d+)?"
    names = {path: _names(path, lesson) for path in files}
    while wrapper := _wrapper([names[path] for path in marked]):
        names = {path: each[bool(each) and each[0].name == wrapper :] for path, each in names.items()}
    owners = {path: each[0] if each else Named(UNNAMED, path, "file") for path, each in names.items()}
    found: dict[str, dict[Path, Path]] = defaultdict(dict)
    for path in marked:
        found[owners[path].name][path] = owners[path].place
    for one, other in combinations(marked, 2):
        if _is_unclear(names[one], names[other], marked[one] == marked[other], one.parent == other.parent):
            raise StudyError(
                f"Whose work {one} and {other} are, or which of them counts, can't be told. Keep one attempt. Put "
                "each student's notebooks in one folder with their name, or name the files as in ada_02_knn.ipynb. "
                "Grade each section by itself."
            )

    have_folders = {owners[path].name for path in marked if owners[path].kind == "folder"}
    without_folders = [name for name in found if name not in have_folders]
    for path in (path for path in files if path not in marked):
        name, place, kind = owners[path]
        known = (
            [name] if name in found else [each for each in without_folders if _words(each) <= _words(name)]
        )
        is_work = (
            kind == "hand-in" or path.suffix in (".ipynb", ".zip") or (kind == "folder" and have_folders)
        )
        if len(known) == 1 or (is_work and name != UNNAMED and without_folders != [UNNAMED]):
            found[known[0] if known else name][path] = place
        else:  # a module or data beside the notebooks of a whole class
            for each in without_folders:
                found[each][path] = Path(name, place) if kind == "folder" else place
    return dict(sorted(found.items()))


def _names(path: Path, lesson: str) -> list[Named]:
    found = []
    for depth, part in enumerate(path.parts, 1):
        below = path.parts[depth:]
        if site := SITES.match(part):
            place = Path(*below) if below else Path(part[site.end() :].lstrip(".") or part)
            found.append(
                Named("_".join(filter(None, site.groups())), place, "folder" if below else "hand-in")
            )
        elif below:
            found += [Named(part, Path(*below), "folder")] if _without(f"{lesson}|{NO_NAME}", part) else []
        elif name := _without(f"{lesson}|{NO_NAME}", stem := path.stem.removesuffix(".ipynb")):
            found.append(Named(name, Path(part), "hand-in" if re.search(lesson, stem, re.I) else "file"))
    return found


def _without(words: str, text: str) -> str:
    return re.sub(rf"(?<![^\W_])({words})(?![^\W_])", "", text, flags=re.I).strip(" -_.")


def _words(name: str) -> set[str]:
    return {*re.findall(r"[^\W_]+", _without(NO_NAME, name).casefold())} or {name}


def _wrapper(names: list[list[Named]]) -> str | None:
    """A folder around all notebooks is no student if it holds folders, or several names."""
    if not all(names) or len({each[0].name for each in names}) != 1:
        return None
    inner = [each[1] for each in names if len(each) > 1]
    is_class = len({each.name for each in inner}) > 1 or any(each.kind == "folder" for each in inner)
    return names[0][0].name if is_class else None


def _is_unclear(one: list[Named], other: list[Named], same_work: bool, same_folder: bool) -> bool:
    """Whether two notebooks may be one student's under two names, two students' under one, or two attempts."""
    if not (one and other):
        return bool(one or other) or same_work
    if any(len(each) > 1 and SECTION.search(each[0].name) for each in (one, other)):
        return True
    if (name := one[0].name) != other[0].name:
        return _words(name) <= _words(other[0].name) or _words(other[0].name) <= _words(name)
    inner = [each[1] for each in (one, other) if len(each) > 1]
    if len({each.name for each in inner}) > 1 and (same_work or all(each.kind != "file" for each in inner)):
        return True
    return same_work and not (same_folder and one[0].kind == "folder" and not SECTION.search(name))
