"""Cache keys: a hash of a step's data and settings, and of the code that it can reach.

Code is hashed as loaded, function by function, so a class in a notebook counts like one in `lib`, and an edit
changes only the keys of the steps that use it. Comments, docstrings, layout and libraries' code don't count.
"""

import dataclasses
import hashlib
import json
import re
import sys
import sysconfig
import types
from functools import cached_property, partial
from importlib import import_module
from pathlib import PurePath
from typing import Any

import joblib
import numpy as np
import pandas as pd

from lib.study import bytecode

# These keep, time and report work, and change no result.
BOOKKEEPING = (
    "lib.data.readers.hints",  # a file's digest holds its hints
    "lib.errors",
    "lib.study.cache",
    "lib.study.storage",
    "lib.training.checkpoint",
    "lib.training.context",
    "lib.training.precision",  # like the device, it is recorded beside a result
    "lib.training.vector_store",
)
HANDLE_SETTINGS = ("__repr__", "__setattr__")  # the settings themselves count, not how they are shown or set
STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class UnknownCode(Exception):
    """Something can't be hashed, so a change to it could not be seen."""


def plain_digest(*content: Any) -> str:
    """A hash of JSON data. Stored files hold such hashes, so it must never change."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def fingerprint(*parts: Any) -> str:
    try:
        return plain_digest(_Describer()(parts))
    except RecursionError as error:
        raise UnknownCode("it is nested too deeply") from error


def _is_ours(module: str) -> bool:
    """True for `lib`, a notebook and a reader's own files; false for the installed libraries."""
    if module.partition(".")[0] in ("lib", "__main__") or module not in sys.modules:
        return module not in BOOKKEEPING
    file = getattr(sys.modules[module], "__file__", None)
    return file is not None and not (
        file.startswith(STANDARD_LIBRARY) or re.search("(site|dist)-packages", file)
    )


class _Describer:
    """Turns anything into JSON data that changes when the thing does."""

    def __init__(self) -> None:
        self.known: dict[int, tuple[Any, str]] = {}  # holding the thing keeps its id from being reused

    def __call__(self, thing: Any) -> Any:
        if thing is None or isinstance(thing, str | int | float):
            return thing
        if isinstance(thing, list | tuple):
            return [self(item) for item in thing]
        if isinstance(thing, dict):
            return [[self(key), self(value)] for key, value in thing.items()]
        if isinstance(thing, set | frozenset):
            return sorted(map(self, thing), key=repr)
        if id(thing) not in self.known:
            self.known[id(thing)] = thing, "itself"  # for a function or class that refers to itself
            self.known[id(thing)] = thing, plain_digest(self._anything_else(thing))
        return self.known[id(thing)][1]

    def _anything_else(self, thing: Any) -> Any:
        if isinstance(thing, type):
            return self._class(thing)
        if isinstance(thing, types.FunctionType):
            return self._function(thing)
        if isinstance(thing, types.ModuleType):
            if _is_ours(thing.__name__):
                raise UnknownCode(f"the whole module {thing.__name__}")
            return thing.__name__
        if isinstance(thing, types.MethodType):
            return self([thing.__func__, thing.__self__])
        if isinstance(thing, partial):
            return self([thing.func, thing.args, thing.keywords])
        if isinstance(thing, property | cached_property):
            return self(thing.fget if isinstance(thing, property) else thing.func)
        if hasattr(thing, "__wrapped__"):
            return self(thing.__wrapped__)
        return [self(type(thing)), self._state(thing)]

    def _state(self, thing: Any) -> Any:
        if isinstance(getattr(thing, "digest", None), str):  # data that knows its own hash
            return [getattr(thing, "name", ""), thing.digest]
        if hasattr(thing, "get_params"):
            # Its attributes too, as a method may lean on another that has been trained.
            settings, idle = vars(thing) | thing.get_params(deep=False), getattr(thing, "not_in_key", ())
            return self({name: settings[name] for name in sorted(settings) if name not in idle})
        if hasattr(thing, "known_by_attribute"):
            raise UnknownCode(type(thing).__name__)
        if hasattr(thing, "detach"):  # a tensor
            return joblib.hash(thing.detach().cpu().double().numpy())
        if isinstance(thing, PurePath | re.Pattern | bytes):
            return ascii([thing.pattern, thing.flags] if isinstance(thing, re.Pattern) else thing)
        if dataclasses.is_dataclass(thing):
            return self({field.name: getattr(thing, field.name) for field in dataclasses.fields(thing)})
        if getattr(thing, "__dict__", None) and not isinstance(thing, np.ndarray | pd.DataFrame | pd.Series):
            return self(vars(thing))
        try:
            return joblib.hash(thing)
        except Exception as error:  # an object may refuse to be serialised in any way that it likes
            raise UnknownCode(type(thing).__name__) from error

    def _class(self, kind: type) -> Any:
        if not _is_ours(kind.__module__):
            return [kind.__module__.partition(".")[0], kind.__qualname__]
        members = {name: member for name, member in sorted(vars(kind).items()) if _is_written(name, member)}
        if "digest" in members or "digest" in getattr(kind, "__annotations__", ()):
            # Data counts by its content, not by the code that made it.
            members = {
                name: member for name, member in members.items() if not isinstance(member, classmethod)
            }
        return [kind.__name__, self(kind.__bases__), self(members), getattr(kind, "_fields", ())]

    def _function(self, function: types.FunctionType) -> Any:
        if not _is_ours(function.__globals__.get("__name__", "")):
            name = [function.__globals__["__name__"].partition(".")[0], function.__code__.co_qualname]
            return [name, self(getattr(function, "__wrapped__", None))]
        meaning = bytecode.meaning(function.__code__)
        used = [
            _follow(function.__globals__[name], attributes)
            for name, *attributes in meaning.globals
            if name in function.__globals__
        ]
        inside = [
            (at, name) for at, name in meaning.imports if at.startswith("lib.") and at not in BOOKKEEPING
        ]
        used += [getattr(import_module(at), name) for at, name in inside]
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        return [meaning.digest, self([function.__defaults__, function.__kwdefaults__, enclosed, used])]


def _follow(thing: Any, attributes: list[str]) -> Any:
    """Of a module or a study, only the attribute that the code takes counts."""
    for name in attributes:
        is_module = isinstance(thing, types.ModuleType)
        if not (
            _is_ours(thing.__name__) or thing.__name__ in BOOKKEEPING
            if is_module
            else hasattr(thing, "known_by_attribute")
        ):
            break
        thing = getattr(thing, name, None)
    return thing


def _is_written(name: str, member: Any) -> bool:
    """False for what Python, dataclasses and scikit-learn add to a class."""
    if isinstance(member, types.FunctionType):
        return name not in HANDLE_SETTINGS and not member.__code__.co_qualname.startswith("__create_fn__")
    is_accessor = hasattr(type(member), "__get__") and not (
        callable(member) or isinstance(member, property | cached_property | classmethod)
    )
    return not (name.startswith(("__", "_abc_", "_sklearn_")) or is_accessor)
