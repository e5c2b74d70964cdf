"""Records from JSON: any number of values, one after another, with the records anywhere inside them."""

import html
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from lib import StudyError

from . import limits
from .columns import RICH_TEXT, find_columns, header_score
from .decoding import text_blocks
from .locating import file_format

LIST = 0  # in a place, the step into a list, or to records that stand under their ids
API_KEYS = {"link", "is_answered", "last_activity_date", "creation_date", "owner", "score", "view_count"}
_columns = partial(find_columns, is_nested=True)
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
            as_lines = as_lines or (
                len(first) > 1 and not is_page and _is_record(value) and not _transposed(value)
            )
            if as_lines and not is_page and not isinstance(value, list):
                yield _unescaped(value)
            else:
                escaped = is_page and "total_count" not in value  # Stack Exchange's, and not GitHub's
                yield from (_unescaped(item, escaped) for item in _records(value, dropped))


def _records(document: Any, dropped: Counter[str]) -> list[Any]:
    """The records of the places with tags and the most known columns: a forum's topics, and not its users."""
    places = defaultdict(list)
    for place, item in _candidates(document, ()):
        places[place].append(item)
    if not places:
        return (isinstance(document, dict) and _transposed(document, is_nested=False)) or _unrecognised(
            document
        )

    def rank(place: tuple) -> tuple[bool, int, bool]:
        keys = list({key for item in places[place] if isinstance(item, dict) for key in item})
        return "tags" in _columns(keys), header_score(keys), LIST in place

    best = max(map(rank, places))
    chosen = {place: None for place in places if rank(place) == best}
    if others := sum(len(items) for place, items in places.items() if LIST in place and place not in chosen):
        dropped["in another list"] += others
    return [item for place in chosen for item in places[place]]


def _candidates(value: Any, place: tuple, outer_id: Any = None) -> Iterator[tuple[tuple, Any]]:
    """Whatever has a title or a pair of questions, and its neighbours in a list, by the keys that lead there."""
    if isinstance(value, list):
        is_table = any(map(_is_record, value))
        for item in value:
            if is_table and not _is_record(item):
                yield (*place, LIST), item
            else:
                yield from _candidates(item, (*place, LIST))
    elif isinstance(value, dict):
        if rows := _transposed(value):
            yield from _candidates(rows, place)
            return
        columns = _columns(list(value))
        if is_record := _is_record(value):
            yield place, value if "id" in columns or outer_id is None else value | {"id": outer_id}
            if "tags" in columns and "items" not in value:
                return
        for key, part in value.items():
            steps, key_id = ((LIST,), key) if re.search(r"\d", key) else ((key,), value.get("id"))
            for inner, item in _candidates(part, (*place, *steps), key_id):
                # What has a title may only wrap the records, as a milestone does its issues.
                is_tagged = isinstance(item, dict) and "tags" in _columns(list(item))
                if not is_record or (LIST in inner[len(place) :] and (is_tagged or LIST not in place)):
                    yield inner, item


def _is_record(value: Any) -> bool:
    def is_text(role: str, cell: Any) -> bool:
        if isinstance(cell, dict):  # rich text, or the hub's pair
            return bool(cell.keys() & RICH_TEXT) and "title" not in _columns(list(cell))
        return {*map(type, cell)} == {str} if isinstance(cell, list) else role != "questions"

    columns, cells = (_columns(list(value)), [*value.values()]) if isinstance(value, dict) else ({}, [])
    return any(
        is_text(role, cells[columns[role][0]])
        for role in columns.keys() & {"title", "question2", "questions"}
    )


def _transposed(value: dict, is_nested: bool = True) -> list[dict]:
    """A table that is stored a column at a time, or as names and rows, as pandas and the hub do."""
    match value:
        case {"columns": [str(), *_] as names, "data": [list(), *_] as rows}:
            return [dict(zip(map(str, names), row, strict=False)) for row in rows if isinstance(row, list)]
    columns = {
        name: [*cells.values()] if isinstance(cells, dict) else cells
        for name, cells in value.items()
        if isinstance(cells, list) or (isinstance(cells, dict) and all(map(str.isdigit, cells)))
    }
    known = find_columns(list(columns), is_nested)
    texts = next(
        ([*columns.values()][known[role][0]] for role in ("title", "question2") if role in known), []
    )
    if str not in map(type, texts):
        return []
    whole = {name: cells for name, cells in columns.items() if len(cells) == len(texts)}
    return [dict(zip(whole, row, strict=True)) for row in zip(*whole.values(), strict=True)]


def _unrecognised(document: Any) -> list[Any]:
    """The likeliest records, so that a refusal can show which names `--column` may choose from."""
    if isinstance(document, dict) and not header_score(list(document)):
        lists = [
            part for part in document.values() if isinstance(part, list) and {*map(type, part)} <= {dict}
        ]
        return max(lists, key=len, default=[document])
    return document if isinstance(document, list) else [document]


def _unescaped(item: Any, is_on_a_page: bool = False) -> Any:
    """The API escapes the fields that are not HTML. Away from their page, its items are known by their keys."""
    if isinstance(item, dict) and (is_on_a_page or ("question_id" in item and not API_KEYS.isdisjoint(item))):
        item |= {
            key: html.unescape(item[key])
            for key in ("title", "body_markdown")
            if isinstance(item.get(key), str)
        }
    return item


def _values(path: Path) -> Iterator[Any]:
    """Each value as soon as it is whole, so that JSON Lines is streamed."""
    decode, text, lines, wanted = json.JSONDecoder(strict=False).raw_decode, "", 0, 0
    for block in chain(text_blocks(path), [None]):
        text += block or ""
        limits.check_in_memory(path, len(text))
        # A long value isn't parsed again at every block, and one large document only at the end.
        if block is not None and (len(text) < wanted or (wanted > limits.FIELD and not lines)):
            continue
        at = 0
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
        wanted = 3 * len(text)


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
