"""Methods by name, straight from the notebooks.

A cell tagged `method` defines things, and enters them with `tagging.run("name", method)` or `matching.run`. To get them
elsewhere, a notebook's `method` cells are executed whole and in order, while `run` only notes what it is given.
A cell tagged `experiment` does other costly work, such as a sweep, and is executed only to find its stored results.
"""

import ast
import json
import re
import sys
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from lib import StudyError
from lib.keys import plain_digest

TASKS = ("tagging", "matching")
NOTEBOOKS = Path(__file__).resolve().parent / "bundled" / "notebooks"
if not NOTEBOOKS.is_dir():  # in a checkout
    NOTEBOOKS = NOTEBOOKS.parents[2] / "notebooks"
CALL = r"""^[^#\n]*?\b(tagging|matching)\.{}\(\s*["']([^"']+)["']\s*{}"""


@dataclass
class Experiment:
    """The arguments of a call of `run`, after the name."""

    method: Any
    options: dict[str, Any] = field(default_factory=dict)


@dataclass
class Definitions:
    """What a notebook's `method` cells leave behind."""

    study: Any
    module: ModuleType = field(default_factory=lambda: ModuleType("__main__"))  # as a kernel's is named
    experiments: dict[tuple[str, str], Experiment] = field(default_factory=dict)
    cells: int = 0  # how many have been begun
    is_working: bool = False  # in an `experiment` cell


DEFINING: ContextVar[Definitions | None] = ContextVar("defining", default=None)


def execute(number: str, study: Any, with_experiments: bool = False) -> Definitions:
    """Within the cells, `open_study` gives this study, and the parameters have its settings."""
    token = DEFINING.set(found := Definitions(study))
    scope = scope_of(found.module)
    try:
        for place, source, tags in _cells(number, with_experiments):
            found.cells, found.is_working = found.cells + 1, "experiment" in tags
            if found.is_working and not {*tags} & {*TASKS} <= {*study.run.tasks}:
                continue
            try:
                for statement in compiled(source):
                    exec(statement, scope)
            except Exception as error:
                advice = " A cell that it needs must be tagged `method`." * isinstance(error, NameError)
                raise StudyError(
                    f"Notebook {number}, as it was last saved, fails in cell {place}: {error}.{advice}"
                ) from error
            if "parameters" in tags:
                scope.update(
                    {name: study.settings[name] for name in parameters(number) if name in study.settings}
                )
    finally:
        DEFINING.reset(token)
    return found


def compiled(cell: str) -> list:
    """Each statement apart, as a kernel compiles them. Together they would give other code, and so other keys."""
    return [compile(ast.Module([statement], []), "<cell>", "exec") for statement in parsed(cell).body]


def parsed(cell: str) -> ast.Module:
    from IPython.core.inputtransformer2 import TransformerManager

    return ast.parse(TransformerManager().transform_cell(cell))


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


def names(task: str, notebook: str | None = None) -> list[str]:
    return [
        name for (of, name), (number, _) in _entries().items() if of == task and notebook in (None, number)
    ]


def notebook_of(task: str, name: str) -> str:
    return _entries()[task, name][0]


def parameters(number: str) -> list[str]:
    sources = "\n".join(source for _, source, tags in _cells(number) if "parameters" in tags)
    return re.findall(r"^(\w+) *=", sources, re.M)


def source_digest(task: str, name: str) -> str:
    """A hash of the cells that make a method, and of those of the methods that they take from other notebooks."""
    number, sources = _entries()[task, name]
    taken = set(re.findall(CALL.format("method", r"\)"), "\n".join(sources), re.M)) & _entries().keys()
    earlier = [source_digest(*other) for other in sorted(taken) if notebook_of(*other) < number]
    return plain_digest([*map(_without_layout, sources)], earlier)


def cells_digest(number: str, count: int, others: list[str]) -> str:
    """A hash of the first cells that an experiment needs, and of the `method` cells of other notebooks."""
    cells = [*_cells(number, True)[:count], *(cell for other in others for cell in _cells(other))]
    return plain_digest([_without_layout(source) for _, source, _ in cells])


@cache
def _without_layout(cell: str) -> Any:
    with suppress(SyntaxError):
        return _plain(parsed(cell))
    return cell


def _plain(node: Any) -> Any:
    """Published results hold a hash of this, and `ast.dump` differs from one Python to the next."""
    if isinstance(node, ast.AST):
        parts = {name: _plain(part) for name, part in ast.iter_fields(node) if part not in (None, [])}
        return [type(node).__name__, parts]
    return [*map(_plain, node)] if isinstance(node, list) else ascii(node)


@cache
def _entries() -> dict[tuple[str, str], tuple[str, list[str]]]:
    """For each task and name: the notebook's number, and its cells up to that of the call."""
    found: dict = {}
    for number in sorted(path.name[:2] for path in NOTEBOOKS.glob("[0-9][0-9]_*.ipynb")):
        sources = [source for _, source, _ in _cells(number)]
        for n, source in enumerate(sources, 1):
            for entry in re.findall(CALL.format("run", ","), source, re.M):
                found.setdefault(entry, (number, sources[:n]))
    return found


@cache
def _cells(number: str, with_experiments: bool = False) -> list[tuple[int, str, list[str]]]:
    """The `method` and `parameters` cells, each with its place and its tags."""
    wanted = {"method", "parameters", *["experiment"] * with_experiments}
    paths = sorted(NOTEBOOKS.glob(f"{number}_*.ipynb"))[:1]
    return [
        (place, "".join(cell["source"]), tags)
        for path in paths
        for place, cell in enumerate(json.loads(path.read_bytes())["cells"], 1)
        if cell["cell_type"] == "code" and wanted & {*(tags := cell["metadata"].get("tags", []))}
    ]
