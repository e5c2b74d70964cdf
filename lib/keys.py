"""Cache keys. A key may be too wide, and never too narrow.

The pickler behind `datasets`' Hasher takes what a notebook defines by value, and what a module defines by name. So a
key also holds the source of `lib` and of every module of the reader's own that is named. Nothing is ever unpickled.
"""

import ast
import dis
import hashlib
import importlib.util
import io
import json
import logging
import os
import re
import sys
import sysconfig
import time
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from lib import StudyWarning, text

OURS = ("lib", "question_study")
IMPORTED = time.time()
# These keep and show results, and make none. So a change of colour doesn't train anything again.
ONLY_SHOWING = {"board", "claims", "definitions", "display", "pieces", "plots", "records", "study"}
LIB = [  # JupyterLab's copies, such as text-checkpoint.py, are no modules
    path
    for path in sorted(Path(__file__).parent.rglob("*.py"))
    if path.stem.isidentifier() and path.stem not in ONLY_SHOWING
]
Sources = Mapping[str, Iterable[Path]]  # for a package outside `lib`, the files that decide what it does


class Unhashable(Exception):
    """A change to something could not be seen, so what depends on it must not be cached."""


class Data:
    """It never changes, so copies of a method share it, and its `digest` stands for it in a key."""

    def __deepcopy__(self, memo: dict) -> "Data":
        return self


def plain_digest(*content: Any) -> str:
    """A hash of JSON data. Stored files hold such hashes, so it must never change."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def key(*parts: Any, sources: Sources) -> str:
    """A hash of the parts and of the code behind them. If that can't be had, one that never comes again."""
    try:
        digest, modules = fingerprint(*parts)
        files = [file for package in sources if package in modules for file in sources[package]]
        if edited := [file for file in LIB + files if IMPORTED < file.stat().st_mtime <= time.time()]:
            raise Unhashable(f"{edited[0].name} has been edited since Python started. Restart the kernel")
        return plain_digest(
            digest, source_digest(LIB + files), sorted(text.STOP_WORDS), _set_by_hand(LIB + files)
        )
    except Unhashable as reason:
        warnings.warn(f"This is computed every time, and not cached: {reason}.", StudyWarning, stacklevel=2)
        return os.urandom(32).hex()


def source_digest(files: Iterable[Path]) -> str:
    return plain_digest([_parsed(file.read_bytes())[0] for file in files])


def fingerprint(*parts: Any) -> tuple[str, set[str]]:
    """A hash of the parts and of the reader's own modules among them, and every module and package that is named."""
    content, waiting, named = hashlib.sha256(), [parts], set[str]()
    try:
        while waiting:
            pickler = _pickler()(stream := io.BytesIO())
            pickler.dump(waiting.pop())
            content.update(stream.getvalue() + repr(pickler.notes).encode())
            met = {name.rsplit(".", n)[0] for name in pickler.modules for n in range(name.count(".") + 1)}
            waiting += filter(None, map(_own_module, sorted(met - named)))
            named |= met
    except Exception as error:  # an object may refuse to be pickled in any way that it likes
        raise Unhashable(str(error).rstrip(".")) from error
    return content.hexdigest(), named


@cache
def _parsed(source: bytes) -> tuple[str, dict[str, Any]]:
    """A hash of a module without its comments and layout, and the constants that it spells out."""
    tree, constants = ast.parse(source), {}
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) if name.isupper():
                with suppress(ValueError):
                    constants[name] = ast.literal_eval(value)
    return plain_digest(ast.dump(tree)), constants


def _set_by_hand(files: list[Path]) -> list[str]:
    """The constants that no longer have the values of their source, as after `text.BODY_WORDS = 50` in a cell."""
    loaded = {
        module.__file__: module for name, module in [*sys.modules.items()] if name.partition(".")[0] in OURS
    }
    return [
        f"{name} = {getattr(loaded[str(file)], name)!r}"
        for file in files
        if str(file) in loaded
        for name, value in _parsed(file.read_bytes())[1].items()
        if getattr(loaded[str(file)], name) != value
    ]


@cache
def _pickler() -> type:
    from datasets.utils._dill import Pickler

    class Noting(Pickler):
        def __init__(self, stream: io.BytesIO) -> None:
            super().__init__(stream, recurse=True)
            self.modules, self.notes = set[str](), list[list]()

        def memoize(self, thing: Any) -> None:
            if type(thing) not in (tuple, bytes):  # whether equal ones are shared is chance
                super().memoize(thing)

        def _batch_setitems(self, items: Iterable[tuple], *more: Any) -> None:
            """Python adds these two to a class when it is first copied or inspected."""
            kept = [
                (name, value)
                for name, value in items
                if name != "__slotnames__" and (name != "__annotations__" or value)
            ]
            super()._batch_setitems(kept, *more)

        def persistent_id(self, thing: Any) -> Any:
            if isinstance(thing, Data):
                self.notes.append([getattr(thing, "name", ""), thing.digest])  # type: ignore[attr-defined]
                return "data" if type(thing).__module__.startswith("lib.") else None
            if isinstance(thing, logging.Logger | logging.Handler):
                return "log"
            if hasattr(type(thing), "requires_grad"):  # the pickler forgets whether a tensor is frozen
                self.notes.append([thing.requires_grad])
            if isinstance(thing, frozenset):  # its order differs from one process to the next
                return [set(thing)]
            if isinstance(thing, ModuleType):
                self.modules.add(thing.__name__)
                return thing.__name__
            if isinstance(thing, CodeType):
                steps = dis.get_instructions(thing)
                self.modules.update(step.argval for step in steps if step.opname == "IMPORT_NAME")
                if not thing.co_filename.endswith("<own>") and _reads_by_name(thing):
                    raise Unhashable(f"`{thing.co_name}` looks a variable up by its name")
            elif isinstance(thing, type | FunctionType):
                self.modules.add(thing.__module__ or "")
                if thing.__module__ == "__main__" and _is_tuple_with_methods(thing):
                    raise Unhashable(f"`{thing.__name__}` is a NamedTuple with methods")
            elif isinstance(thing, dict) and "__module__" not in thing:  # the pickler forgets the order
                self.notes.append([name for name in thing if isinstance(name, str | int)])
            return None

    return Noting


def _is_tuple_with_methods(kind: Any) -> bool:
    """dill would take its fields alone."""
    added = {name for name in vars(kind) if name[0] != "_" or name == "__call__"}
    return tuple in getattr(kind, "__bases__", ()) and bool(added - {*getattr(kind, "_fields", added)})


def _reads_by_name(code: CodeType) -> bool:
    texts = " ".join(constant for constant in code.co_consts if isinstance(constant, str))
    is_query = {"query", "eval"} & {*code.co_names} and re.search(r"(?<!\w)@[A-Za-z_]", texts)
    return bool(is_query or {"globals", "import_module", "__import__"} & {*code.co_names})


def _own_module(name: str) -> tuple | None:
    """The code and the variables of a module or package, if it is the reader's and not an installed one."""
    if not name.isidentifier() or name in (*OURS, "__main__", *sys.stdlib_module_names):
        return None
    if not (spec := importlib.util.find_spec(name)):
        return None
    places = [*map(str, spec.submodule_search_locations or [str(spec.origin)])]
    if any(
        re.search("(site|dist)-packages", at) or at.startswith(sysconfig.get_path("stdlib")) for at in places
    ):
        return None
    importlib.import_module(name)
    files = [file for at in map(Path, places) for file in (sorted(at.rglob("*.py")) if at.is_dir() else [at])]
    code = [compile(file.read_bytes(), "<own>", "exec") for file in files if file.stem.isidentifier()]
    loaded = [module for at, module in sorted(sys.modules.items()) if at.partition(".")[0] == name]
    variables = [{at: value for at, value in vars(module).items() if at[:2] != "__"} for module in loaded]
    kinds = [kind for each in variables for kind in each.values() if isinstance(kind, type)]
    attributes = [
        {at: value for at, value in vars(kind).items() if at[0] != "_" and not hasattr(value, "__get__")}
        for kind in kinds
        if kind.__module__.partition(".")[0] == name
    ]
    return code, variables, attributes, [*map(_loading, loaded)]


def _loading(module: ModuleType) -> str:
    """A module that was saved after Python started may run as it was before. So its key lasts until a reload."""
    import psutil

    file = getattr(module, "__file__", None)
    is_recent = file and Path(file).stat().st_mtime > psutil.Process().create_time()
    return vars(module.__spec__).setdefault("_loading", os.urandom(8).hex()) if is_recent else ""
