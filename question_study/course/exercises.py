"""Which coding exercises a course has. A cell tagged `stub` sets one, and a `solution` and a `check` may follow."""

import re
from pathlib import Path
from typing import NamedTuple

from lib import StudyError
from lib.definitions import Cell, code_cells
from question_study.course.checks import CHECKS

DEFINED = re.compile(r"^(?:def|class) +(\w+)", re.M)
UNFINISHED = re.compile(r"NotImplementedError|\.\.\.|\bpass\b|TODO")


class Exercise(NamedTuple):
    name: str
    notebook: Path
    stub: Cell
    solution: Cell | None
    check: Cell | None  # the lecturer's own

    @property
    def has_check(self) -> bool:
        return bool(self.check) or self.name in CHECKS

    def solving(self) -> str:
        """A line that, after the solution's cell, makes the solution the answer."""
        defined = DEFINED.findall(self.solution.source if self.solution else "")
        usual = [name for name in (f"{self.name}_solution", self.name) if name in defined]
        return f"{self.name} = {[*usual, *defined[-1:], f'{self.name}_solution'][0]}"


def in_notebooks(paths: list[Path]) -> dict[str, Exercise]:
    found: dict[str, Exercise] = {}
    for path in paths:
        groups: list[dict[str, Cell]] = []
        for cell in code_cells(path):
            if "stub" in cell.tags and DEFINED.search(cell.source):
                groups.append({"stub": cell})
            elif "check" in cell.tags:
                if not groups or "check" in groups[-1]:
                    raise fault(path, cell, "it is tagged `check`, but follows no `stub` of its own.")
                groups[-1]["check"] = cell
            elif "solution" in cell.tags and groups:
                earlier = groups[-1].setdefault("solution", cell)
                groups[-1]["solution"] = earlier if "_solution" in earlier.source else cell
        for cells in groups:
            if (name := _name(path, cells)) in found:
                raise fault(path, cells["stub"], f"there are two exercises named {name}. Rename one.")
            found[name] = Exercise(name, path, cells["stub"], cells.get("solution"), cells.get("check"))
    return found


def bodies(source: str) -> dict[str, str]:
    """The text of each function or class of a cell, from its name to the next one."""
    parts = DEFINED.split(source)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def _name(path: Path, cells: dict[str, Cell]) -> str:
    """Which of a stub's functions is the exercise. The others are helpers."""
    defined, together = bodies(cells["stub"].source), "\n".join(cell.source for cell in cells.values())
    names = (
        [name for name in defined if name in CHECKS or re.search(rf"\bcheck_{name}\b", together)]
        or [name for name in defined if re.search(rf"\b{name}_solution\b", together)]
        or [name for name, body in defined.items() if UNFINISHED.search(body)]
        or [*defined][-1:]
    )
    if len(names) > 1 and "check" in cells:
        raise fault(path, cells["stub"], f"it sets {' and '.join(names)}. Give each a stub of its own.")
    return names[0]


def fault(path: Path, cell: Cell, what: str) -> StudyError:
    return StudyError(f"{path}, cell {cell.place}: {what}")
