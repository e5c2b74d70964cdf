"""Which coding exercises a course has. A cell tagged `stub` sets one, and a `solution` and a `check` may follow."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from lib import StudyError
from lib.definitions import Cell, code_cells
from question_study.course.checks import CHECKS

UNFINISHED = re.compile(r"NotImplementedError|TODO|(\.\.\.|\bpass) *(#|$)", re.M)


class Exercise(NamedTuple):
    name: str
    notebook: Path
    stub: Cell
    solution: Cell | None
    check: Cell | None  # the lecturer's own

    @property
    def has_check(self) -> bool:
        return bool(self.check) or self.name in CHECKS

    def fault(self, what: str, cell: Cell | None = None) -> StudyError:
        place = (cell or self.check or self.stub).place
        return StudyError(f"{self.notebook}, cell {place}, the exercise {self.name}: {what}")


def in_notebooks(paths: list[Path]) -> dict[str, Exercise]:
    found: dict[str, Exercise] = {}
    for path in paths:
        groups: list[list[Cell]] = []
        for cell in code_cells(path):
            if "stub" in cell.tags and bodies(cell.source):
                groups.append([cell])
            elif "check" in cell.tags and (not groups or any("check" in each.tags for each in groups[-1])):
                raise StudyError(f"{path}, cell {cell.place}: this `check` follows no `stub` of its own.")
            elif groups and cell.tags & {"solution", "check"}:
                groups[-1].append(cell)
        for exercise in (_exercise(path, *group) for group in groups):
            if found.setdefault(exercise.name, exercise) is not exercise:
                raise exercise.fault("there are two of this name. Rename one.", exercise.stub)
    return found


def _exercise(path: Path, stub: Cell, *cells: Cell) -> Exercise:
    """One of a stub's functions is the exercise, and the others are helpers."""
    defined, below = bodies(stub.source), "\n".join(cell.source for cell in cells)
    name, *others = (
        [name for name in defined if name in CHECKS or re.search(rf"\bcheck_{name}\b", below)]
        or [name for name in defined if re.search(rf"\b{name}_solution\b", below)]
        or [name for name, body in defined.items() if UNFINISHED.search(body)]
        or [*defined][-1:]
    )
    solves = re.compile(rf"^((def|class) +{name}(_solution)?\b|{name}(_solution)? *=)", re.M)
    solution = next((cell for cell in cells if "solution" in cell.tags and solves.search(cell.source)), None)
    exercise = Exercise(name, path, stub, solution, next((c for c in cells if "check" in c.tags), None))
    if others and exercise.has_check:
        raise exercise.fault(f"{others[0]} needs a stub of its own.", stub)
    return exercise


def solved_cells(path: Path) -> list[Cell]:
    """A notebook's code, in which each solution takes its exercise's name."""
    cells = {cell.place: cell for cell in code_cells(path)}
    for name, _, _, solution, _ in in_notebooks([path]).values():
        if solution and f"{name}_solution" in solution.source:
            cells[solution.place] = solution._replace(source=f"{solution.source}\n{name} = {name}_solution")
    return [*cells.values()]


def all_cells(path: Path) -> list[Cell]:
    """Each has its type among its tags. Editors leave out ids and metadata, and a broken file has no cells."""
    try:
        return [
            Cell(n, "".join(cell["source"]), {cell["cell_type"], *cell.get("metadata", {}).get("tags", ())})
            for n, cell in enumerate(json.loads(path.read_bytes())["cells"], 1)
        ]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return []


def bodies(source: str) -> dict[str, str]:
    """The text of each function or class of a cell, from its name to the next one."""
    parts = re.split(r"^(?:def|class) +(\w+)", source, flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))
