"""The notebooks as files: which there are, what their cells' tags mean, and the kernel that runs them."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from lib import StudyError, storage
from lib.definitions import NOTEBOOKS, not_whole
from question_study.runs.run import RUN_VARIABLE, TASK_INPUTS, WORKSPACE_VARIABLE

if TYPE_CHECKING:  # nbformat is slow to import
    from nbformat import NotebookNode

# The others serve both tasks, and tag a cell that needs one of them with its name.
ONE_TASK = {
    "02": "tagging",
    "03": "tagging",
    "04": "tagging",
    "05": "matching",
    "06": "matching",
    "10": "matching",
    "11": "tagging",
    "12": "tagging",
    "13": "matching",
}
PIECES = ("11", "12", "13", "14")  # what `thorough` runs; another profile runs them only when asked
# With glibc, freed tensors are kept for the next step, in huge pages. Networks then train a fifth faster or more.
KEEP_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(2**28),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
# The current folder comes last, so a reader's modules are found, and a `lib` of their own hides nothing.
LAUNCH = "import sys, ipykernel.kernelapp as app; sys.path.append(''); app.launch_new_instance()"


def select(
    only: str | None = None, tasks: Collection[str] = tuple(TASK_INPUTS), profile: str = "laptop"
) -> list[Path]:
    """The notebooks in order: the profile's for these tasks, or those numbered in `only`, as in "02,05"."""
    every = {path.name[:2]: path for path in sorted(NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))}
    possible = [number for number in every if ONE_TASK.get(number) in (None, *tasks)]
    if only is None:
        return [every[number] for number in possible if (number in PIECES) == (profile == "thorough")]
    wanted = {part.strip().partition("_")[0].zfill(2) for part in only.split(",") if only}
    for number in sorted(wanted - set(possible)):
        why = "there is no such notebook"
        if number in every:
            why = f"it needs --{TASK_INPUTS[ONE_TASK[number]]} FILE"
        raise StudyError(f"--only {number}: {why}. Choose from {', '.join(possible)}.")
    return [every[number] for number in sorted(wanted)]


def with_pieces(tasks: Collection[str] = tuple(TASK_INPUTS)) -> list[Path]:
    return [*select(tasks=tasks), *select(tasks=tasks, profile="thorough")]


def read(path: Path) -> NotebookNode:
    import nbformat

    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise not_whole(path) from error


def write(path: Path, notebook: NotebookNode) -> None:
    import nbformat

    storage.write_text(path, nbformat.writes(notebook) + "\n")


def tags(cell: NotebookNode) -> set[str]:
    return set(cell.metadata.get("tags", ()))


def blank(path: Path, without: Collection[str] = ()) -> NotebookNode:
    """A notebook with no outputs, less the cells that carry one of these tags."""
    notebook = read(path)
    notebook.cells = [cell for cell in notebook.cells if tags(cell).isdisjoint(without)]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    return notebook


def write_kernel(folder: Path, variables: dict[str, str]) -> None:
    """Make the kernel `python3` in `folder`: this very Python, with these variables set."""
    argv = [sys.executable, "-P", "-c", LAUNCH, "-f", "{connection_file}"]
    escaped = {name: value.replace("$", "$$") for name, value in variables.items()}  # Jupyter fills in $NAME
    spec = {"argv": argv, "env": escaped, "display_name": "Python 3", "language": "python"}
    storage.write_json(folder / "python3" / "kernel.json", spec)


def kernel_environment(workspace: Path, run_name: str | None) -> dict[str, str]:
    """The variables that set a kernel to this run."""
    memory = {name: os.environ.get(name, value) for name, value in KEEP_MEMORY.items()}
    return {WORKSPACE_VARIABLE: str(workspace), RUN_VARIABLE: run_name or "", **memory}
