"""`question-study grade`: the exercises' checks, over a folder of returned notebooks. It runs the students' code."""

import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

from lib import StudyError
from lib.definitions import NOTEBOOKS
from question_study.course.checks import CHECKS, CORRECT

MISSING, UNNAMED = "Not handed in.", "(unnamed)"


def grade(folder: Path, seconds: float) -> dict[str, tuple[dict[str, str], list[str]]]:
    """For each student, the verdict on each exercise, and what was wrong with any notebook."""
    files = [path.relative_to(folder) for path in sorted(folder.rglob("*.[iI][pP][yY][nN][bB]"))]
    files = [path for path in files if not any(part.startswith((".", "__MACOSX")) for part in path.parts)]
    if not files:
        raise StudyError(f"{folder} is no folder with notebooks in it. Unpack any archives first.")
    found: dict[str, tuple[dict[str, str], list[str]]] = defaultdict(
        lambda: (dict.fromkeys(CHECKS, MISSING), [])
    )
    for path, name in students(files).items():
        (verdicts, notes), (answers, fault) = found[name], _examined(folder / path, seconds)
        notes += [f"{path.name}: {fault}"] if fault else []
        for name, verdict in answers.items():
            if verdicts[name] not in (MISSING, verdict):
                notes.append(f"{name} was handed in twice, and the better answer counts")
            verdicts[name] = CORRECT if verdicts[name] == CORRECT else verdict
    return dict(found)


def students(files: list[Path]) -> dict[Path, str]:
    """Whose each file is. A folder around all of them is no student if it holds folders, or several names."""
    depth = 0
    while len({path.parts[depth] for path in files}) == 1 and all(
        len(path.parts) > depth + 1 for path in files
    ):
        inner = [Path(*path.parts[depth + 1 :]) for path in files]
        are_folders = all(len(path.parts) > 1 and path.parts[0] != "notebooks" for path in inner)
        names = {student(path) for path in inner if re.search(_lessons(), path.stem, re.I)} - {UNNAMED}
        if not are_folders and len(names) < 2:
            break
        depth += 1
    return {path: student(Path(*path.parts[depth:])) for path in files}


def student(path: Path) -> str:
    """The name of the student's folder, or else the file's without the lesson's and a course site's numbers."""
    if len(path.parts) > 1 and path.parts[0] != "notebooks":
        return path.parts[0]
    if from_a_site := re.match(r"([^_]+)_(?:LATE_)?(\d{3,})_\d{3,}_", path.stem):  # name, user and file
        return f"{from_a_site[1]}_{from_a_site[2]}"
    return re.sub(rf"({_lessons()})(-\d+| \(\d+\))?", "", path.stem, flags=re.I).strip(" -_.") or UNNAMED


def _lessons() -> str:
    return "|".join(re.escape(lesson.stem) for lesson in NOTEBOOKS.glob("*.ipynb"))


def _examined(path: Path, seconds: float) -> tuple[dict[str, str], str]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        sheet, fault = Path(scratch, ".verdicts"), ""
        command = [
            sys.executable,
            "-P",
            "-m",
            "question_study.course.examining",
            str(path.resolve()),
            str(sheet),
            scratch,
        ]
        quiet = subprocess.DEVNULL
        with psutil.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) as process:
            try:
                fault = "its code ended the process" if process.wait(seconds) else ""
            except psutil.TimeoutExpired:
                fault = f"stopped after {seconds:g} s"
            finally:
                with suppress(psutil.Error):
                    for member in [*process.children(recursive=True), process]:
                        member.kill()
        lines = sheet.read_text(encoding="utf-8").splitlines() if sheet.exists() else []
    verdicts = dict(map(json.loads, lines))
    return verdicts, verdicts.pop("", fault)
