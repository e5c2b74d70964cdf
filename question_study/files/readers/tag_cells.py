"""The tags in a cell. Only separators go: `c#`, `.net` and `null` stay as they are."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from .columns import cell_flag, cell_text, spelling

SEPARATORS = ("|｜", ";；", ",，、")  # whoever uses an earlier one may have a later one inside a tag
NAME_KEYS = ("name", "tagname", "title", "label", "tag", "value", "displayname", "text", "slug")
LITERAL = re.compile(r"[\[{(].*[]})]|[\w.]++\((?=\[|[^'\"]*+['\"]).*\)", re.S)
EMPTY = ("set()", "list()", "character(0)")
# NumPy prints no commas between strings, numbers or objects, and Python would join the strings.
ITEM = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[\d}])(\s+(?=['"{\d]))?""", re.S)
QUOTED = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,'"][^,]*)""")


def split_tags(cell: Any, separators: str) -> list[str]:
    """Raises `ValueError` for a structure that names no tags."""
    tags = listed(cell)
    if tags is None:
        tags = re.split(f"[{separators}\r\n]", cell_text(cell))
    return [tag for tag in map(str.strip, tags) if tag]


def listed(cell: Any) -> list[str] | None:
    """The tags of a cell that itself shows where each ends, and None for plain text."""
    if isinstance(cell, list | dict):
        return _names(cell)
    text = cell_text(cell).strip()
    if text.startswith("&lt;"):
        text = text.replace("&lt;", "<").replace("&gt;", ">")
    if text.startswith("<") and text.endswith(">"):
        return re.split(r">[\s,]*<", text[1:-1])
    if text in EMPTY:
        return []
    if LITERAL.fullmatch(text) and not text[1:-1].isalpha() and (value := _parsed(text)) is not None:
        return _names(value)
    if (re.match(r"\[\s*[{'\"]", text) and not text.endswith("]")) or re.match(
        r"""[\[\s]*\{\s*['"]\w+['"]:""", text
    ):
        raise ValueError("is cut short or invalid")
    if text[:1] + text[-1:] in ("[]", "{}"):  # a list without quotes, or Stack Overflow's `[a] [b]`
        return ["".join(parts) for parts in QUOTED.findall(re.sub(r"\]\s*\[", ",", text[1:-1]))]
    return None


def separators_of(texts: Iterable[str], may_be_spaces: bool) -> tuple[str, str]:
    """A file has one separator: the one that most of its cells show, or else the space.

    The second value is the commonest cell that is cut at its spaces, if any is.
    """
    votes, spaced, pieces = Counter[str](), Counter[str](), set[str]()
    for text in texts:
        if present := [kind for kind in (*SEPARATORS, "\r\n") if any(mark in text for mark in kind)]:
            votes[present[0]] += 20 if len(present) > 1 else 1
            pieces.update(map(str.strip, re.split(f"[{present[0]}]", text)))
        elif len(text.split()) > 1:
            spaced[text.strip() if len(spaced) < 100_000 else next(iter(spaced))] += 1  # bounds the memory
    # A few stray commas change nothing, unless they show that a cell with spaces is one tag.
    if may_be_spaces and spaced.total() > 20 * votes.total() and pieces.isdisjoint(spaced):
        return r"\s" + "".join(votes), spaced.most_common(1)[0][0]
    return max(votes, key=votes.__getitem__, default=""), ""


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=str)
    code = ITEM.sub(lambda found: found[1] + ("," if found[2] else ""), text)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return _value(ast.parse(code, mode="eval").body)
    return None


def _value(node: ast.expr) -> Any:
    """Like `literal_eval`, but `array([...])`, `c(...)` and `Label(name=...)` stand for what they hold."""
    match node:
        case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
            return [_value(part) for part in parts]
        case ast.Dict(keys, parts):
            return {_value(key): _value(part) for key, part in zip(keys, parts, strict=True) if key}
        case ast.Name("nan"):  # how pandas prints a missing value
            return None
        case ast.Call(_, parts, keywords):
            return [_value(part) for part in [*parts, *(k.value for k in keywords if k.arg in NAME_KEYS)]]
    return ast.literal_eval(node)


def _names(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [name for part in value for name in _names(part)]
    if not isinstance(value, dict):
        return [cell_text(value)]
    by_key = {spelling(key): part for key, part in value.items()}
    if named := [by_key[key] for key in NAME_KEYS if key in by_key and not isinstance(by_key[key], bool)]:
        return _names(next(filter(None, named), ""))
    for kind in (list, dict):  # GraphQL's `nodes`, `edges` and `node`
        if inner := [part for part in value.values() if isinstance(part, kind)]:
            return _names(inner[0])
    if None in map(cell_flag, value.values()) or "id" in by_key:
        raise ValueError("holds an object without a name")
    return [cell_text(key) for key, flag in value.items() if cell_flag(flag)]
