"""Cache keys: a hash of a step's data, settings and code."""

import ast
import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from lib.errors import StudyError

PACKAGE = Path(__file__).parent.parent
# Read once, so that an edit made while a kernel runs is noticed, not filed under the new code's key.
SOURCES = {
    ".".join(("lib", *path.relative_to(PACKAGE).with_suffix("").parts)).removesuffix(".__init__"): (
        path,
        path.read_bytes(),
    )
    for path in PACKAGE.rglob("*.py")
}
# Methods get their data by content, so the readers' code counts only for the steps that call them.
NOT_FOLLOWED = ("lib.data.readers", "lib.errors")
IGNORED_FIELDS = frozenset({"annotation", "returns", "type_comment", "type_ignores", "kind", "ctx"})


class UnknownCode(Exception):
    """An object's class or function is defined outside `lib`, where a change to it can't be seen."""


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(_describe(parts), sort_keys=True).encode()).hexdigest()


def code_digest(modules: Iterable[str]) -> str:
    """A hash of these modules and all that they import from `lib`.

    Comments, docstrings, annotations, layout and line ends don't count, nor does the Python version.
    """
    waiting, seen = list(modules), set()
    while waiting:
        if (module := waiting.pop()) in seen:
            continue
        seen.add(module)
        path, source = SOURCES[module]
        if path.read_bytes() != source:
            raise StudyError(f"{module} was edited after it was loaded. Restart the kernel, or run again.")
        inside = module.startswith(NOT_FOLLOWED)
        waiting += [name for name in _parsed(module)[1] if inside or not name.startswith(NOT_FOLLOWED)]
    return fingerprint([_parsed(module)[0] for module in sorted(seen)])


def method_code() -> str:
    """A hash of all the code that decides a result."""
    return code_digest(
        ["lib.study.taggers", "lib.study.matchers", "lib.matching.protocols", "lib.data.readers"]
    )


def _describe(thing: Any) -> Any:
    if thing is None or isinstance(thing, str | int | float):
        return thing
    if isinstance(thing, list | tuple):
        return [_describe(item) for item in thing]
    if isinstance(thing, dict):
        return {key: _describe(value) for key, value in thing.items()}
    if hasattr(thing, "digest"):
        return [getattr(thing, "name", ""), thing.digest]
    owner = thing if callable(thing) else type(thing)
    if owner.__module__ not in SOURCES:
        raise UnknownCode(owner.__qualname__)
    fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) and owner is not thing else ()
    settings = {field.name: _describe(getattr(thing, field.name)) for field in fields if field.compare}
    return [owner.__qualname__, code_digest([owner.__module__]), settings]


@cache
def _parsed(module: str) -> tuple[str, list[str]]:
    """A module's own hash, and the `lib` modules that it imports."""
    path, source = SOURCES[module]
    tree = ast.parse(source)
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    imported = [name for name in _imports(tree, package) if name in SOURCES and name != "lib"]
    words = list(_meaning(tree))
    if module == "lib.data.text":
        words += path.with_name("stop_words.txt").read_text(encoding="utf-8").split()
    return hashlib.sha256(" ".join(words).encode()).hexdigest(), imported


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield from (parent, *(f"{parent}.{alias.name}" for alias in node.names))


def _meaning(node: Any) -> Iterator[str]:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):  # a docstring
        return
    if isinstance(node, ast.AST):
        yield f"({type(node).__name__}"
        for name, value in sorted(ast.iter_fields(node), key=lambda field: field[0]):
            if name not in IGNORED_FIELDS and value is not None and value != []:
                yield name
                yield from _meaning(value)
        yield ")"
    elif isinstance(node, list):
        for item in node:
            yield from _meaning(item)
    else:
        yield ascii(node)
