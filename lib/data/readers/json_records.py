"""Records from JSON Lines, a JSON array, or pages of the Stack Exchange API."""

import html
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lib.errors import StudyError

from . import limits
from .decoding import text_blocks, text_lines


def json_records(path: Path) -> Iterator[Any]:
    for value in _values(path):
        if isinstance(value, dict) and "error_id" in value:
            cause = f"{value.get('error_name')}: {value.get('error_message')}"[:200]
            raise StudyError(f"{path}: this is an API error reply ({cause}). Fetch the page again.")
        if isinstance(value, dict) and isinstance(value.get("items"), list):
            yield from map(_unescaped, value["items"])
        elif isinstance(value, list):
            yield from value
        else:
            yield value


def _unescaped(item: Any) -> Any:
    """The API escapes the fields that are not HTML."""
    for key in ("title", "body_markdown"):
        if isinstance(item, dict) and isinstance(item.get(key), str):
            item[key] = html.unescape(item[key])
    return item


def _values(path: Path) -> Iterator[Any]:
    if _is_json_lines(path):
        for number, line in enumerate(text_lines(path), 1):
            if line.strip():
                yield _parse(path, line, number)
        return
    size = 0
    for block in text_blocks(path):  # measured first, so that refusing takes no memory
        size += len(block)
        limits.check_in_memory(path, size)
    yield _parse(path, "".join(text_blocks(path)), 1)


def _is_json_lines(path: Path) -> bool:
    """Whether the first line is a whole object, and more follows."""
    head = ""
    for block in text_blocks(path):
        head = (head + block).lstrip()
        first, *rest = re.split(r"[\r\n]", head, maxsplit=1)
        if following := "".join(rest).lstrip():
            return first.startswith("{") and first.rstrip().endswith("}") and following[0] not in ",]}"
        if len(head) > limits.FIELD:
            break
    return False


def _parse(path: Path, text: str, line: int) -> Any:
    try:
        value = json.loads(text, strict=False)
    except RecursionError:
        raise limits.too_deep(path) from None
    except ValueError as error:
        line += getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", "a number is too long")
        raise StudyError(f"{path}: the JSON is cut short or invalid at line {line} ({cause}).") from error
    return _checked(path, value, 1)


def _checked(path: Path, value: Any, depth: int) -> Any:
    if isinstance(value, str):
        if len(value) > limits.FIELD:
            raise limits.too_long(path)
        # JSON can hold half an emoji, which could be neither printed nor saved.
        return (
            value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        )
    if isinstance(value, (dict, list)):
        if depth > limits.NESTING:
            raise limits.too_deep(path)
        for key in value if isinstance(value, dict) else range(len(value)):
            value[key] = _checked(path, value[key], depth + 1)
    return value
