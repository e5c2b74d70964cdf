"""Methods by name, straight from the notebooks.

A cell tagged `method` defines things, and enters them with `tagging.run("name", method)` or `matching.run`. To get them
elsewhere, a notebook's `method` cells are executed whole and in order, while `run` only notes what it is given.
"""

import ast
import json
import linecache
import re
import sys
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from lib import StudyError
from lib.context import holding
from lib.keys import plain_digest

TASKS = ("tagging", "matching")
NOTEBOOKS = Path(__file__).resolve().parent / "bundled" / "notebooks"
if not NOTEBOOKS.is_dir():  # in a checkout
    NOTEBOOKS = NOTEBOOKS.parents[2] / "notebooks"
CALL = r"""^[^#\n]*?\b(tagging|matching)\.{}\(\s*["']([^"']+)["']\s*,"""


class Cell(NamedTuple):
    place: int
    source: str
    tags: set[str]


@dataclass
class MethodSpec:
    """The arguments of a call of `run`, after the name."""

    method: Any
    options: dict[str, Any] = field(default_factory=dict)


@dataclass
class Definitions:
    """What a notebook's cells leave behind."""

    study: Any
    runs_methods: bool = False  # if not, `run` only notes its method
    module: ModuleType = field(default_factory=lambda: ModuleType("__main__"))  # as a kernel's is named
    methods: dict[tuple[str, str], MethodSpec] = field(default_factory=dict)


DEFINING: ContextVar[Definitions | None] = ContextVar("defining", default=None)


def execute(notebook: str, cells: list[Cell], study: Any, runs_methods: bool = False) -> Definitions:
    """Execute cells in this process. In them, `open_study` gives this study, and parameters have its settings."""
    found = Definitions(study, runs_methods)
    scope = scope_of(found.module)
    with holding(DEFINING, found):
        for cell in cells:
            try:
                for statement in compiled(cell.source):
                    exec(statement, scope)
            except Exception as error:
                is_untagged = isinstance(error, NameError) and "method" in cell.tags
                advice = " A cell that it needs must be tagged `method`." if is_untagged else ""
                raise StudyError(
                    f"Notebook {notebook}, as it was last saved, fails in cell {cell.place}: {type(error).__name__}: "
                    f"{str(error).rstrip('.')}.{advice}"
                ) from error
            if "parameters" in cell.tags and not runs_methods:
                scope |= {name: study.settings[name] for name in _assigned(cell) if name in study.settings}
    return found


def compiled(cell: str) -> list[CodeType]:
    """As a kernel does, this compiles each statement apart, and leaves the source where a key finds it."""
    source = _as_python(cell)
    name = f"<cell {plain_digest(source)[:16]}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    return [compile(ast.Module([each], []), name, "exec") for each in ast.parse(source).body]


def parsed(cell: str) -> ast.Module:
    return ast.parse(_as_python(cell))


def _as_python(cell: str) -> str:
    from IPython.core.inputtransformer2 import TransformerManager

    return TransformerManager().transform_cell(cell)


def scope_of(module: ModuleType) -> dict[str, Any]:
    """The variables of cells that run outside a kernel. The first magic starts a shell over them."""

    @cache
    def get_ipython() -> Any:
        from IPython.core.interactiveshell import InteractiveShell
        from traitlets.config import Config

        main = sys.modules["__main__"]
        shell = InteractiveShell(user_module=module, config=Config(HistoryManager={"enabled": False}))
        shell.enable_gui, sys.modules["__main__"] = lambda gui=None: None, main  # type: ignore[method-assign]
        return shell

    def display(*things: Any, **options: Any) -> None:
        """A kernel has this built in."""

    vars(module).update(get_ipython=get_ipython, display=display)
    return vars(module)


def names(task: str) -> list[str]:
    return [name for of, name in _entries() if of == task]


def notebook_of(task: str, name: str) -> str:
    return _entries()[task, name]


def parameters(number: str) -> list[str]:
    return [name for cell in method_cells(number) if "parameters" in cell.tags for name in _assigned(cell)]


def _assigned(cell: Cell) -> list[str]:
    return re.findall(r"^(\w+) *=", cell.source, re.M)


def code_cells(path: Path) -> list[Cell]:
    try:
        return [
            Cell(place, "".join(cell["source"]), {*cell["metadata"].get("tags", ())})
            for place, cell in enumerate(json.loads(path.read_bytes())["cells"], 1)
            if cell["cell_type"] == "code"
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise not_whole(path) from error


def not_whole(path: Path) -> StudyError:
    if re.search(rb"^<{7} ", path.read_bytes(), re.M):
        return StudyError(
            f"{path} holds Git's conflict markers. Resolve them, or take one side with `git checkout`."
        )
    return StudyError(f"{path} is not a whole notebook. Open it in JupyterLab, and save it again.")


@cache
def method_cells(number: str) -> list[Cell]:
    """The `method` and `parameters` cells of one of the study's notebooks."""
    paths = sorted(NOTEBOOKS.glob(f"{number}_*.ipynb"))[:1]
    return [cell for path in paths for cell in code_cells(path) if cell.tags & {"method", "parameters"}]


@cache
def _entries() -> dict[tuple[str, str], str]:
    """For each task and name, the number of its notebook."""
    found: dict[tuple[str, str], str] = {}
    for number in sorted(path.name[:2] for path in NOTEBOOKS.glob("[0-9][0-9]_*.ipynb")):
        for cell in method_cells(number):
            for entry in re.findall(CALL.format("run"), cell.source, re.M):
                found.setdefault(entry, number)
    return found
