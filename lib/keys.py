"""The key of a step: a hash of its work and its inputs, which is the same on every machine.

A key may be too wide, and never too narrow. What a notebook defines stands in it as its syntax tree, with all the
variables that it reads. Installed code stands in it by name, and `code.py` watches over the part of that which is ours.
"""

import ast
import copyreg
import dataclasses
import dis
import hashlib
import importlib.util
import inspect
import json
import linecache
import logging
import re
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from lib import StudyError

OURS = ("lib", "question_study")
ONCE = "once"  # the end of a random key or digest, which never comes again
# Python keeps these in a class. They differ with its version, or appear when the class is first copied or inspected.
BOOKKEEPING = re.compile(
    r"__(module|doc|dict|weakref|annotations|firstlineno|static_attributes|slotnames|dataclass_\w+|match_args|replace"
    r"|abstractmethods|parameters|orig_bases)__|_abc_impl|set_\w+_request"
)


class Unhashable(Exception):
    """A change to something could not be seen, so what depends on it must not be cached."""


class Data:
    """It never changes, so copies of a method share it, and its `digest` stands for it in a key."""

    def __deepcopy__(self, memo: dict) -> "Data":
        return self


def plain_digest(*content: Any) -> str:
    """A hash of JSON data. Stored files hold such hashes, so it must never change."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def fingerprint(*parts: Any) -> tuple[str, set[str]]:
    """The key of the parts, and the modules whose code they name."""
    walk = _Walk()
    try:
        return walk.describe(parts), walk.modules
    except StudyError:  # such as a model that can't be downloaded
        raise
    except Exception as error:  # an object may refuse to be taken apart in any way that it likes
        raise Unhashable(str(error).rstrip(".")) from error


def syntax(node: Any) -> Any:
    """A syntax tree as JSON data, without docstrings and type hints. `ast.dump` differs from one Python to the next."""
    if isinstance(node, list):
        return [syntax(each) for each in node if not _is_docstring(each)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    if isinstance(node, ast.arg):
        return node.arg
    parts = {name: part for name, part in ast.iter_fields(node) if name != "returns"}
    if isinstance(node, ast.JoinedStr):  # Python 3.12.1 leaves empty texts in an f-string
        parts["values"] = [part for part in node.values if getattr(part, "value", None) != ""]
    given = {name: syntax(part) for name, part in parts.items() if part not in (None, [])}
    return [type(node).__name__, given]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


class _Walk:
    """Takes a value apart, down to numbers, texts and the names of installed code."""

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self.open: list[int] = []  # what is being described, the outermost first
        self.done: dict[int, tuple[Any, str]] = {}  # each thing is held, so that no other gets its id
        self.tensors: dict[int, int] = {}  # numbered, as tied weights are not the same as equal ones

    def describe(self, thing: Any) -> Any:
        if thing is None or type(thing) in (bool, int, float, str):
            return [thing]
        if id(thing) in self.open:
            return ["as above", len(self.open) - self.open.index(id(thing))]
        if id(thing) not in self.done:
            self.open.append(id(thing))
            kind, parts = self._taken_apart(thing)
            self.done[id(thing)] = thing, plain_digest(kind, [self.describe(part) for part in parts])
            self.open.pop()
        return self.done[id(thing)][1]

    def _taken_apart(self, thing: Any) -> tuple[str, Any]:
        kind = type(thing)
        if kind in (tuple, list):
            return kind.__name__, thing
        if kind is dict:
            return "dict", [*thing, *thing.values()]
        if kind in (set, frozenset):  # their order differs from one process to the next
            return kind.__name__, sorted(json.dumps(self.describe(member)) for member in thing)
        if kind is bytes:
            return "bytes", [hashlib.sha256(thing).hexdigest()]
        if isinstance(thing, Data):
            is_ours = kind.__module__.partition(".")[0] in OURS
            return "data", [getattr(thing, "name", ""), thing.digest, *([] if is_ours else _reduced(thing))]  # type: ignore[attr-defined]
        if isinstance(thing, ModuleType):
            return "module", self._module(thing.__name__)
        if isinstance(thing, FunctionType):
            return "function", self._function(thing)
        if isinstance(thing, type):
            return "class", self._class(thing)
        if isinstance(thing, CodeType):
            steps = thing.co_code, thing.co_exceptiontable, thing.co_consts, thing.co_names
            return "bytecode", [*steps, thing.co_varnames, thing.co_argcount, thing.co_flags]
        if isinstance(thing, logging.Logger | logging.Handler):
            return "log", []
        return kind.__name__, self._object(thing)

    def _object(self, thing: Any) -> list:
        kind, library = type(thing), type(thing).__module__.partition(".")[0]
        if isinstance(thing, property):
            return [thing.fget, thing.fset]
        if isinstance(thing, cached_property):
            return [thing.func]
        if isinstance(thing, staticmethod | classmethod) or hasattr(kind, "cache_info"):
            return [thing.__wrapped__]
        if library == "numpy" and kind.__name__ != "MaskedArray" and hasattr(kind, "tobytes"):
            is_text = thing.dtype.kind in "OU"
            return [thing.tolist()] if is_text else [str(thing.dtype), thing.shape, thing.tobytes()]
        if library == "pandas" and kind.__name__ in ("DataFrame", "Series"):
            columns = thing.items() if thing.ndim == 2 else [(thing.name, thing)]
            return [thing.index.tolist(), *((name, column.to_numpy()) for name, column in columns)]
        if library == "torch" and hasattr(kind, "requires_grad"):
            content = thing.detach().cpu().flatten().contiguous().view(sys.modules["torch"].uint8).numpy()
            number = self.tensors.setdefault(id(thing), len(self.tensors))
            return [str(thing.dtype), tuple(thing.shape), thing.requires_grad, number, content]
        if (hasattr(kind, "get_params") or dataclasses.is_dataclass(kind)) and hasattr(thing, "__dict__"):
            return [kind, self._settings(thing)]
        return _reduced(thing)

    def _settings(self, thing: Any) -> list:
        """Those that are not at their defaults, so that a new setting of a library's estimator changes no key."""
        defaults = inspect.signature(type(thing).__init__).parameters
        return [
            (name, value)
            for name, value in sorted(vars(thing).items())
            if name not in defaults
            or repr(self.describe(value)) != repr(self.describe(defaults[name].default))
        ]

    def _class(self, kind: type) -> list:
        if _is_installed(kind.__module__):
            self.modules.add(kind.__module__)
            return [kind.__module__, kind.__qualname__]
        members = [
            (name, member)
            for name, member in sorted(vars(kind).items())
            if not (BOOKKEEPING.fullmatch(name) or _is_made_by_dataclass(member))
        ]
        fields = [
            (field.name, field.kw_only, callable(field.default_factory) and field.default_factory)
            for field in vars(kind).get("__dataclass_fields__", {}).values()
        ]
        return [kind.__name__, type(kind), kind.__bases__, members, fields]

    def _function(self, function: FunctionType) -> list:
        code, home = function.__code__, function.__globals__.get("__name__", "__main__")
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        if _is_installed(home):  # a decorator's closure holds the function that it wraps
            self.modules.add(home)
            if "<" not in code.co_qualname:
                return [home, code.co_qualname]
            return [home, code.co_qualname, closure, code if code.co_name == "<lambda>" else None]
        if _reads_by_name(code):
            raise Unhashable(f"`{code.co_name}` looks a variable up by its name")
        read = _operands(code, "LOAD_GLOBAL", "LOAD_NAME") & function.__globals__.keys()
        variables = {name: function.__globals__[name] for name in sorted(read)}
        imported = [self._module(name) for name in sorted(_operands(code, "IMPORT_NAME"))]
        package = sys.modules.get(function.__globals__.get("__package__") or "")  # for its relative imports
        defaults = function.__defaults__, function.__kwdefaults__
        return [_source(code) or code, variables, closure, defaults, vars(function), imported, package]

    def _module(self, name: str) -> list:
        """Its name. Of one of the reader's own, also the code and the variables of its whole package."""
        if name == "__main__":
            raise Unhashable("it reads the module `__main__`")
        if _is_installed(name) or name in self.modules:
            self.modules.add(name)
            return [name]
        self.modules.add(name)
        package = importlib.import_module(top := name.partition(".")[0])
        importlib.import_module(name)
        folders = map(Path, getattr(package, "__path__", ()))
        files = [file for folder in folders for file in sorted(folder.rglob("*.py"))]
        sources = [file for file in files or [Path(str(package.__file__))] if file.stem.isidentifier()]
        saved = [plain_digest(syntax(ast.parse(file.read_bytes()))) for file in sources]
        loaded = [each for at, each in sorted(sys.modules.items()) if at.partition(".")[0] == top]
        variables = [{at: value for at, value in vars(each).items() if at[:2] != "__"} for each in loaded]
        return [name, saved, variables]


def _reduced(thing: Any) -> list:
    """The parts that pickle would store. They may differ on another machine."""
    reducer = copyreg.dispatch_table.get(type(thing))  # type: ignore[attr-defined]
    parts = reducer(thing) if reducer else thing.__reduce_ex__(4)
    if isinstance(parts, str):  # a name, as that of a function written in C
        return [getattr(thing, "__module__", None), parts]
    return [*parts[:3], *([*more] if isinstance(more, Iterator) else more for more in parts[3:])]


def _is_installed(module: str) -> bool:
    """False for the notebook, and for a module of the reader's own."""
    top = module.partition(".")[0]
    if top in ("", *OURS, *sys.stdlib_module_names):
        return True
    if top == "__main__":
        return False
    is_loaded = top in sys.modules
    spec = getattr(sys.modules[top], "__spec__", None) if is_loaded else importlib.util.find_spec(top)
    if spec is None:  # not there, or made at run time
        return not is_loaded
    places, stdlib = map(str, spec.submodule_search_locations or [spec.origin]), sysconfig.get_path("stdlib")
    return any(re.search("(site|dist)-packages", at) or at.startswith(stdlib) for at in places)


def _is_made_by_dataclass(member: Any) -> bool:
    is_function = isinstance(member, FunctionType) and isinstance(inspect.unwrap(member), FunctionType)
    return is_function and inspect.unwrap(member).__code__.co_qualname.startswith("__create_fn__")


def _source(code: CodeType) -> str | None:
    """A hash of the syntax tree of a function from a cell. A file may have been saved again since it was run."""
    # A cell's lines have no date, except in Colab's IPython 7, which lists its cells apart.
    name, cells = code.co_filename, getattr(linecache, "_ipython_cache", {})
    match cells.get(name) or linecache.cache.get(name):
        case (_, date, lines, _) if (date is None or name in cells) and name != "<string>":
            found = _functions("".join(lines)).get((code.co_name, code.co_firstlineno), [])
            return found[0] if len(found) == 1 else None
    return None


@cache
def _functions(cell: str) -> dict[tuple[str, int], list[str]]:
    """A cell's functions by their name and first line, which is that of any decorator."""
    found: dict[tuple[str, int], list[str]] = {}
    for node in ast.walk(ast.parse(cell)):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            line = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
            found.setdefault((getattr(node, "name", "<lambda>"), line), []).append(plain_digest(syntax(node)))
    return found


def _nested(code: CodeType) -> list[CodeType]:
    inner = (each for value in code.co_consts if isinstance(value, CodeType) for each in _nested(value))
    return [code, *inner]


@cache
def _operands(code: CodeType, *operations: str) -> set[str]:
    steps = (step for each in _nested(code) for step in dis.get_instructions(each))
    return {step.argval for step in steps if step.opname in operations}


def _reads_by_name(code: CodeType) -> bool:
    names = {name for each in _nested(code) for name in each.co_names}
    texts = " ".join(value for each in _nested(code) for value in each.co_consts if isinstance(value, str))
    is_query = {"query", "eval"} & names and re.search(r"(?<!\w)@[A-Za-z_]", texts)
    looks_up = {"globals", "import_module", "__import__"} & names
    return bool(is_query or looks_up or "eval" in _operands(code, "LOAD_GLOBAL"))
