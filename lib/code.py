"""Digests of the installed code that computes results, and which of them a maintainer has accepted as equal."""

import ast
import json
import os
import sys
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from lib import StudyWarning, text
from lib.keys import ONCE, OURS, plain_digest, syntax

ACCEPTED = Path(__file__).with_name("accepted.json")
SAVED_STOP_WORDS = Path(__file__).with_name("stop_words.txt").read_text(encoding="utf-8").split()
# These keep and show results, and make none. So a change of colour doesn't train anything again.
ONLY_KEEPING = "__main__ code definitions inputs keys pieces records storage store study variants"
ONLY_SHOWING = "board claims display forms plots scoreboard verdicts"
Code = dict[str, str]  # a digest for each package that had a part in a result


class Package:
    """The source files that decide what a package computes, as they were when Python started."""

    def __init__(self, files: Iterable[Path]) -> None:
        modules = (file for file in sorted(files) if file.stem.isidentifier())  # unlike text-checkpoint.py
        self.sources = {file: file.read_bytes() for file in modules if file.stem != "__init__"}

    def digest(self) -> str:
        """Comments, docstrings and layout don't count. The stop list does, and any constant that a cell has set."""
        for file, source in self.sources.items():
            if (saved := file.read_bytes()) != source and _parsed(saved)[0] != _parsed(source)[0]:
                warnings.warn(
                    f"This is computed every time, and not cached: {file.name} has been edited since Python "
                    "started. Restart the kernel.",
                    StudyWarning,
                    stacklevel=2,
                )
                return os.urandom(8).hex() + ONCE
        trees = [_parsed(source)[0] for source in self.sources.values()]
        return plain_digest(trees, SAVED_STOP_WORDS, sorted(text.STOP_WORDS), self._set_by_hand())[:16]

    def _set_by_hand(self) -> list[str]:
        """The constants that no longer have the values of their source, as after `text.BODY_WORDS = 50`."""
        ours = (module for name, module in [*sys.modules.items()] if name.startswith(OURS))
        loaded = {getattr(module, "__file__", None): module for module in ours}
        return [
            f"{name} = {getattr(module, name)!r}"
            for file, source in self.sources.items()
            if (module := loaded.get(str(file)))
            for name, value in _parsed(source)[1].items()
            if getattr(module, name) != value
        ]


@cache
def _parsed(source: bytes) -> tuple[str, dict[str, Any]]:
    """A hash of a module's syntax tree, and the constants that it spells out."""
    tree, constants = ast.parse(source), {}
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) if name.isupper():
                with suppress(ValueError):
                    constants[name] = ast.literal_eval(value)
            case ast.AugAssign(ast.Name(name)):
                constants.pop(name, None)
    return plain_digest(syntax(tree)), constants


@cache
def accepted() -> dict[str, Any]:
    """The `versions` that give today's results, and for each package its digests in `code`, the latest last."""
    return json.loads(ACCEPTED.read_bytes())


def are_equal(package: str, first: str, second: str) -> bool:
    return first == second or {first, second} <= {*accepted()["code"].get(package, ())}


_FOLDER = Path(__file__).parent
LIB = Package(
    {*_FOLDER.rglob("*.py")} - {_FOLDER / f"{name}.py" for name in f"{ONLY_KEEPING} {ONLY_SHOWING}".split()}
)
