"""Records from JSON: any number of values, one after another, with the records anywhere inside them."""

import html
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from lib.errors import StudyError

from . import limits
from .columns import find_columns, header_score
from .decoding import text_blocks
from .locating import file_format

GAP = re.compile(r"[\s\ufeff\x1a]*")


def json_records(files: list[Path], dropped: Counter[str]) -> Iterator[Any]:
    for path in files:
        file_format(path)  # refuses an error page among the pages
        values = _values(path)
        first, as_lines = list(islice(values, 2)), False
        for value in chain(first, values):
            if isinstance(value, dict) and "error_id" in value:
                cause = repr(f"{value.get('error_name')}: {value.get('error_message')}"[:200])
                raise StudyError(f"{path}: this is an API error reply ({cause}). Fetch the page again.")
            is_page = isinstance(value, dict) and isinstance(value.get("items"), list)
            as_lines = as_lines or (len(first) > 1 and not is_page and _is_record(value))
            if as_lines and not is_page and not isinstance(value, list):
                yield value
            else:
                escaped = is_page and "total_count" not in value  # Stack Exchange's, and not GitHub's
                yield from (_unescaped(item) if escaped else item for item in _records(value, dropped))


def _records(document: Any, dropped: Counter[str]) -> list[Any]:
    """The records of the places with the most known columns: a forum's topics, and not its users."""
    places = defaultdict(list)
    for place, item in _candidates(document, ()):
        places[place].append(item)
    scores = {
        place: header_score(list({key for item in items if isinstance(item, dict) for key in item}))
        for place, items in places.items()
    }
    if not scores:  # so that the refusal can show the names that there are
        inner = document.values() if isinstance(document, dict) else [document]
        return max((part for part in inner if isinstance(part, list)), key=len, default=[document])
    best = max(scores.values())
    chosen = [place for place in places if scores[place] == best]
    chosen = [place for place in chosen if place] or chosen  # a page may have a title of its own
    if others := sum(len(items) for place, items in places.items() if place and place not in chosen):
        dropped["in another list"] += others
    return [item for place in chosen for item in places[place]]


def _candidates(value: Any, place: tuple, outer_id: Any = None) -> Iterator[tuple[tuple, Any]]:
    """Whatever has a title or a pair of questions, and its neighbours in a list, by the keys that lead there."""
    if isinstance(value, list):
        is_table = any(map(_is_record, value))
        for item in value:
            yield from [((*place, ""), item)] if is_table else _candidates(item, (*place, ""))
    elif isinstance(value, dict):
        keys, columns = list(value), find_columns(list(value))
        if is_record := _is_record(value):
            yield place, value if "id" in columns or outer_id is None else value | {"id": outer_id}
        elif rows := _transposed(value):
            yield from _candidates(rows, place)
        known = {keys[n] for places in columns.values() for n in places} if is_record else ()
        for key in keys if not (is_record and place) else ():
            if key not in known and (not is_record or isinstance(value[key], list)):
                step = "*" if re.search(r"\d", key) else key  # records may stand under their ids
                yield from _candidates(value[key], (*place, step), value.get("id") if place else None)


def _is_record(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    columns, cells = find_columns(list(value)), list(value.values())
    texts = [cells[columns[role][0]] for role in ("title", "question2", "questions") if role in columns]
    # `questions` may instead be what holds the records.
    return any(not any(_candidates(text, ("",))) for text in texts if text != []) and not _transposed(value)


def _transposed(value: dict) -> list[dict]:
    """A table that is stored a column at a time, as pandas and the hub do."""
    columns = [
        list(cells.values()) if isinstance(cells, dict) and all(map(str.isdigit, cells)) else cells
        for cells in value.values()
    ]
    if not all(isinstance(cells, list) for cells in columns) or len(set(map(len, columns))) > 1:
        return []
    return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True) if str in map(type, row)]


def _unescaped(item: Any) -> Any:
    """The API escapes the fields that are not HTML."""
    for key in ("title", "body_markdown"):
        if isinstance(item, dict) and isinstance(item.get(key), str):
            item[key] = html.unescape(item[key])
    return item


def _values(path: Path) -> Iterator[Any]:
    decode, text, lines = json.JSONDecoder(strict=False).raw_decode, "", 0
    for block in chain(text_blocks(path), [None]):
        text, at = text + (block or ""), 0
        limits.check_in_memory(path, len(text))
        if block is not None and len(text) > limits.FIELD:
            continue  # one large document, which is parsed only once it is whole
        while (at := GAP.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            try:
                value, at = decode(text, at)
            except RecursionError:
                raise limits.too_deep(path) from None
            except ValueError as error:
                cause = getattr(error, "msg", "a number is too long")
                if block is not None and (
                    "Unterminated" in cause or getattr(error, "pos", 0) > len(text) - 16
                ):
                    break  # the value goes on in the next block
                line = lines + getattr(error, "lineno", 1)
                raise StudyError(
                    f"{path}: the JSON is cut short or invalid at line {line} ({cause})."
                ) from error
            yield _checked(path, value, 1)
        text, lines = text[at:], lines + text.count("\n", 0, at)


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
