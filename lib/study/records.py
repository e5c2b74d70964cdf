"""`methods.json`: which result stands under each method's name in a run, and what made it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lib import __version__
from lib.errors import StudyError
from lib.study import storage
from lib.study.run import TASK_INPUTS

FORMAT_VERSION = 1
FIRST_VERSION = "0.1.0"  # it kept no such file, and its results don't name it
# Keys are comparable only between runs of the same code on the same Python.
RELEASE = f"{__version__} on Python {sys.version_info.major}.{sys.version_info.minor}"


def path(folder: Path) -> Path:
    return folder / "methods.json"


def read(folder: Path) -> dict[str, Any]:
    """For each task, a record for each method; and under `inherited`, the steps that came with an import."""
    blank = {"format_version": FORMAT_VERSION, "opened_with": RELEASE, "inherited": {}}
    content = blank | {task: {} for task in TASK_INPUTS} | storage.read_json(path(folder), {})
    if content["format_version"] > FORMAT_VERSION:
        raise StudyError(f"The run {folder.name} was made by a later question-study. Upgrade to open it.")
    return content


@contextmanager
def editing(folder: Path) -> Iterator[dict[str, Any]]:
    with storage.lock(path(folder)):
        content = read(folder)
        yield content
        storage.write_json(path(folder), content)


def predictions(folder: Path, task: str, name: str, seed: int) -> Path:
    safe = "".join(letter if letter.isalnum() else "-" for letter in name)
    return folder / "predictions" / f"{task}-{safe}-{seed}.npz"
