"""A reader's own notebooks, in the workspace's `notebooks/`. They use the study, and record nothing in it."""

import re
import sys
from contextlib import chdir
from pathlib import Path

from nbformat import NotebookNode, v4

from lib import definitions
from lib.study import Study
from question_study.runs import notebooks


def every(folder: Path) -> list[Path]:
    """The notebooks of a folder that are none of the study's."""
    ours = {path.name for path in notebooks.with_pieces()}
    return [path for path in sorted(folder.glob("[!.]*.ipynb")) if path.name not in ours]


def numbered(folder: Path) -> list[Path]:
    """Those with a number of their own. The others may be scratch work, or copies of a lesson."""
    taken = {path.name[:3] for path in notebooks.with_pieces()}
    return [path for path in every(folder) if re.match(r"\d\d_", path.name) and path.name[:3] not in taken]


def split_off(folder: Path, only: str | None) -> tuple[list[Path], str | None]:
    """The reader's notebooks that `--only` asks for, by number or by name, and what is left of it."""
    if only is None:
        return numbered(folder), None
    known = [(path.stem, path) for path in every(folder)]
    known += [(path.name[:2], path) for path in numbered(folder)]
    asked = [part.strip().removesuffix(".ipynb") for part in only.split(",")]
    chosen = sorted({path for name, path in known if name in asked})
    return chosen, ",".join(part for part in asked if part not in dict(known))


def ready_to_run(path: Path, without: set[str]) -> NotebookNode:
    """As in JupyterLab, it starts in its own folder. A report leaves out the cell that sees to that."""
    notebook = notebooks.blank(path, without)
    notebook.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3", "language": "python"}
    first = v4.new_code_cell(f"__import__('os').chdir({str(path.parent)!r})", metadata={"tags": ["colab"]})
    notebook.cells, notebook.nbformat_minor = [first, *notebook.cells], v4.nbformat_minor
    for number, cell in enumerate(notebook.cells):
        cell.setdefault("id", f"cell-{number}")
    return notebook


def enter(study: Study, name: str, task: str | None) -> str | None:
    """Put the method of this name on its board, if one of the notebooks runs it. Return its task.

    The cells up to its call are executed: those tagged `method` if the call's is, and else all.
    """
    for path in every(study.run.workspace / "notebooks"):
        cells = definitions.code_cells(path)
        for end, cell in enumerate(cells, 1):
            calls = re.findall(definitions.CALL.format("(?:run|add)"), cell.source, re.M)
            if found := next((of for of, called in calls if called == name and task in (None, of)), None):
                needed = cells[:end]
                if "method" in cell.tags:
                    needed = [each for each in needed if each.tags & {"method", "parameters"}]
                sys.path.append(str(path.parent))
                with chdir(path.parent):
                    definitions.execute(str(path), needed, study, runs_methods=True)
                return found
    return None
