"""What a piece of compiled code does and which names it needs, whatever its layout and comments."""

import dis
import hashlib
from bisect import bisect_left
from functools import cache
from itertools import takewhile
from types import CodeType
from typing import Any, NamedTuple

LAYOUT = ("NOP", "EXTENDED_ARG", "RESUME")


class Meaning(NamedTuple):
    digest: str
    globals: list[tuple[str, ...]]  # each global name that is read, with the attributes taken from it
    imports: list[tuple[str, str]]  # each `from module import name`


@cache
def meaning(code: CodeType) -> Meaning:
    listing = dis.Bytecode(code)
    steps = [step for step in listing if step.opname not in LAYOUT]
    offsets = [step.offset for step in steps]
    words: list[Any] = [code.co_varnames, code.co_argcount, code.co_kwonlyargcount]
    for guarded in listing.exception_entries:  # type: ignore[attr-defined]
        words.append([bisect_left(offsets, at) for at in (guarded.start, guarded.end, guarded.target)])
    needed, imports, module = list[tuple[str, ...]](), list[tuple[str, str]](), ""
    for n, step in enumerate(steps):
        value = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        if step.opcode in dis.hasjrel:
            value = bisect_left(offsets, value)
        elif isinstance(value, CodeType):
            value, inner_needed, inner_imports = meaning(value)
            needed, imports = needed + inner_needed, imports + inner_imports
        elif isinstance(value, frozenset):
            value = sorted(map(ascii, value))
        elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            chain = takewhile(lambda later: later.opname in ("LOAD_ATTR", "LOAD_METHOD"), steps[n + 1 :])
            needed.append((value, *(later.argval for later in chain)))
        elif step.opname == "IMPORT_NAME":
            module = value
        elif step.opname == "IMPORT_FROM":
            imports.append((module, value))
        words.append([step.opname, value])
    return Meaning(hashlib.sha256(ascii(words).encode()).hexdigest(), list(dict.fromkeys(needed)), imports)
