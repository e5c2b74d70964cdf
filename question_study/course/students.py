"""Whose each returned notebook is. Where that can't be told, `grade` refuses."""

import re
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from lib import StudyError

SITES = re.compile(  # how course sites begin a name; the groups are the student
    r"([^_]+)_(?:LATE_)?(\d{3,})_\d{3,}_"  # Canvas
    r"|[^_]*_(.+)_attempt_[\d-]{19}_?"  # Blackboard
    r"|(.+_\d+)_assignsubmission_[a-z]+_?"  # Moodle
    r"|(\d+)-\d+ - (.+?) - \w+\.? \d+, \d{4}[\d :_]*(?:[AP]M)?(?: - )?"  # Brightspace
)
NO_NAME = (
    r"(week|hw|homework|assignment|lab|exercise|attempt|version|copy|draft|untitled)[ _-]?\d{0,2}([ _]of)?|v\d+"
    r"|\(\d+\)|\d{4}-\d\d-\d\d[\d_-]*|notebooks?|student.edition|(re)?submi(ssions?|tted)"
    r"|final|late|new|old|backup|fixed|updated|solved|answers?|solutions?"
)
SECTION = re.compile(r"section|\bclass\b|group|cohort|seminar|tutorial|(mon|tues|wednes|thurs|fri)day", re.I)


class Named(NamedTuple):
    """A part of a path that may be a student's name."""

    name: str
    folder: Path | None  # if the part is one
    is_likely: bool = True  # unlike the name of a file that names no lesson


def students(work: dict[Path, set[str]], lessons: Sequence[str]) -> dict[Path, Named]:
    """The student of each notebook. `work` has the exercises that each one is about."""
    patterns = [re.sub(r"[\W_]", ".", lesson) for lesson in sorted(lessons, key=len, reverse=True)]
    titles = "|".join(re.sub(r"^(\d\d.)", r"(\1)?", each) for each in patterns)  # the number may be left out
    names = {path: _names(path, rf"({titles})(-\d+)?") for path in work}
    while _has_wrapper([*names.values()]):
        names = {path: each[1:] for path, each in names.items()}
    # If each folder holds a folder of another name, the outer ones may be sections.
    inner = {each[1].name if len(each) > 1 and each[1].folder else None for each in names.values()}
    are_sections = len(inner) > 1 and all(inner) and not any(SITES.search(str(path)) for path in work)
    for one, other in combinations(work, 2):
        same_folder = one.parent == other.parent
        if are_sections or _is_unclear(names[one], names[other], work[one], work[other], same_folder):
            raise StudyError(
                f"Whose work {one} and {other} are, or which of them counts, can't be told. Keep one attempt. Put "
                "each student's notebooks in one folder, or name the files as in ada_02_knn.ipynb, with a name that "
                "is no part of another's. Grade each section by itself."
            )
    return {path: each[0] if each else Named("(unnamed)", Path()) for path, each in names.items()}


def _names(path: Path, lesson: str) -> list[Named]:
    found = []
    for depth, part in enumerate([*path.parts[:-1], path.stem], 1):
        folder = Path(*path.parts[:depth]) if depth < len(path.parts) else None
        if site := SITES.match(part):
            found.append(Named("_".join(filter(None, site.groups())), folder))
        elif name := _without(f"{lesson}|{NO_NAME}", part):
            found.append(Named(part if folder else name, folder, bool(folder or re.search(lesson, part))))
    return found


def _without(words: str, text: str) -> str:
    return re.sub(rf"(?<![^\W_])({words})(?![^\W_])", "", text, flags=re.I).strip(" -_.")


def _has_wrapper(names: list[list[Named]]) -> bool:
    """A folder around all notebooks is no student if it holds folders, or several names."""
    if not all(names) or len({each[0].name for each in names}) != 1:
        return False
    inner = [each[1] for each in names if len(each) > 1]
    return len({each.name for each in inner if each.is_likely}) > 1 or any(each.folder for each in inner)


def _is_unclear(one: list[Named], other: list[Named], work: set, others: set, same_folder: bool) -> bool:
    """Whether two notebooks may be one student's under two names, two students' under one, or two attempts."""
    same_work = bool(work & others)
    if not (one and other):
        return bool(one or other) or same_work
    if any(len(each) > 1 and each[1].is_likely and SECTION.search(each[0].name) for each in (one, other)):
        return True
    if one[0].name != other[0].name:
        are_parts = work and others and not (same_work or one[0].is_likely)  # as ada_1 and ada_2 may be
        word = r"[^\W_\d]+" if are_parts else r"[^\W_]+"
        words = [{*re.findall(word, _without(NO_NAME, each[0].name).lower())} for each in (one, other)]
        return words[0] <= words[1] or words[1] <= words[0]
    if len(one) > 1 and len(other) > 1 and one[1].name != other[1].name:
        return same_work or (one[1].is_likely and other[1].is_likely)
    return same_work and not (same_folder and one[0].folder and not SECTION.search(one[0].name))
