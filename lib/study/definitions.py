"""Methods by name, straight from the notebooks' cells.

A cell tagged `method` defines things, and enters them with `tagging.run("name", method)` or `matching.run`.
To get one without its notebook, only the statements that it depends on are executed.
"""

import ast
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from lib.errors import StudyError
from lib.study import bytecode
from lib.study.fingerprint import plain_digest
from lib.study.run import NOTEBOOKS, TASK_INPUTS

MAGIC = re.compile(r"^%time +|^[%!].*", re.MULTILINE)


@dataclass
class Experiment:
    """The arguments of a call of `run`, after the name."""

    method: Any
    options: dict[str, Any] = field(default_factory=dict)


def experiment(task: str, name: str, given: dict[str, Any]) -> Experiment:
    """A method as its notebook sets it. `given` stands in for the notebook's `study` and parameters."""
    number, call, before = _entries()[task, name]
    method, *values = _evaluate(number, before, [call.args[1], *(k.value for k in call.keywords)], given)
    return Experiment(method, {str(k.arg): value for k, value in zip(call.keywords, values, strict=True)})


def defined(number: str, name: str, given: dict[str, Any] | None = None) -> Any:
    """A class, function or value from a notebook's `method` cells."""
    statements = _statements(number)
    if not any(name in _bound(statement) for statement in statements):
        raise StudyError(f"Notebook {number} doesn't define {name}.")
    return _evaluate(number, statements, [ast.parse(name, mode="eval").body], given or {})[0]


def names(task: str, notebook: str | None = None) -> list[str]:
    entries = _entries().items()
    return [name for (owner, name), (number, *_) in entries if owner == task and notebook in (None, number)]


def parameters(number: str) -> list[str]:
    return [name for statement, tags in _code(number) if "parameters" in tags for name in _bound(statement)]


def source_digest(task: str, name: str) -> str:
    """A hash of the statements that make a method, which needs none of them to be executed."""
    number, call, before = _entries()[task, name]
    return plain_digest(
        [ast.dump(node) for node in [*needed(before, [call], ["study", *parameters(number)]), call]]
    )


def _evaluate(number: str, statements: list[ast.stmt], wanted: list[ast.expr], given: dict[str, Any]) -> list:
    given = {name: given[name] for name in ("study", *parameters(number)) if name in given}
    scope, file = {"__name__": f"notebook {number}", **given}, f"<notebook {number}>"
    try:
        for statement in needed(statements, wanted, given):
            exec(compile(ast.Module([statement], []), file, "exec"), scope)
        return [eval(compile(ast.Expression(expression), file, "eval"), scope) for expression in wanted]
    except NameError as error:
        raise StudyError(
            f"Notebook {number}, as it was last saved, doesn't run from top to bottom: {error}."
        ) from error


def needed(statements: list[ast.stmt], wanted: Iterable[ast.expr], given: Iterable[str]) -> list[ast.stmt]:
    """The statements that the expressions depend on, in the notebook's order."""
    lacking = {name for expression in wanted for name in _read(expression)}
    chosen: set[ast.stmt] = set()
    while more := [
        s for s in statements if s not in chosen and (lacking - set(given)).intersection(_bound(s))
    ]:
        chosen.update(more)
        lacking.update(name for statement in more for name in _read(statement))
    return [statement for statement in statements if statement in chosen]


@cache
def _read(node: ast.stmt | ast.expr) -> set[str]:
    statement = node if isinstance(node, ast.stmt) else ast.copy_location(ast.Expr(node), node)
    return {name for name, *_ in bytecode.meaning(compile(ast.Module([statement], []), "", "exec")).globals}


@cache
def _bound(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return [(alias.asname or alias.name).partition(".")[0] for alias in statement.names]
    match statement:
        case ast.Assign(targets):
            changed = targets
        case (
            ast.AugAssign(target)
            | ast.AnnAssign(target)
            | ast.Expr(ast.Call(ast.Attribute(target, "set_params")))
        ):
            changed = [target]
        case ast.If() | ast.For():
            inner = (node for node in ast.iter_child_nodes(statement) if isinstance(node, ast.stmt))
            return [name for each in inner for name in _bound(each)]
        case _:
            changed = []
    return [name for target in changed for name in _changed_by(target)]


def _changed_by(target: ast.expr) -> list[str]:
    """`a, b.c[d] = ...` changes a and b."""
    match target:
        case ast.Name(name):
            return [name]
        case ast.Tuple(members) | ast.List(members):
            return [name for member in members for name in _changed_by(member)]
        case ast.Attribute(owner) | ast.Subscript(owner) | ast.Starred(owner):
            return _changed_by(owner)
    return []


@cache
def _entries() -> dict[tuple[str, str], tuple[str, ast.Call, list[ast.stmt]]]:
    """For each task and name: the notebook's number, the call of `run`, and the statements before it."""
    found: dict = {}
    for number in sorted(path.name[:2] for path in NOTEBOOKS.glob("[0-9][0-9]_*.ipynb")):
        for n, statement in enumerate(statements := _statements(number)):
            match statement:
                case ast.Expr(
                    ast.Call(ast.Attribute(ast.Name(task), "run"), [ast.Constant(str(name)), _]) as call
                ) if task in TASK_INPUTS:
                    found.setdefault((task, name), (number, call, statements[:n]))
    return found


@cache
def _statements(number: str) -> list[ast.stmt]:
    """Those of the `method` cells, and from other cells what they lack, such as a reader's new function."""
    tagged = {name for statement, tags in _code(number) if "method" in tags for name in _bound(statement)}
    return [
        statement
        for statement, tags in _code(number)
        if "method" in tags or (_bound(statement) and tagged.isdisjoint(_bound(statement)))
    ]


@cache
def _code(number: str) -> list[tuple[ast.stmt, list[str]]]:
    """A notebook's statements, each with its cell's tags."""
    found = []
    for path in sorted(NOTEBOOKS.glob(f"{number}_*.ipynb"))[:1]:
        for cell in json.loads(path.read_bytes())["cells"]:
            if cell["cell_type"] == "code":
                with suppress(SyntaxError):  # a cell saved in mid-edit must not stop the other notebooks
                    statements = ast.parse(MAGIC.sub("", "".join(cell["source"]))).body
                    found += [(statement, cell["metadata"].get("tags", [])) for statement in statements]
    return found
