"""Questions from any supported table, a dump, or a list of lines."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lib.markup import fold, plain_text
from lib.text import TITLE_WORDS

from .columns import cell_id
from .tables import Record, Table, nonempty, open_table
from .tags import drops_untagged, tag_reader

EMPTY_LIST = "empty list of tags"


class Question(NamedTuple):
    id: str
    title: str
    body: str
    tags: tuple[str, ...]


def read_questions(
    path: Path, dropped: Counter[str] | None = None, *, need_tags: bool = True, need_text: bool = True
) -> Iterator[Question]:
    """Stream the questions in file order, and count the rows left out in `dropped`, by reason.

    Without `need_tags`, tags are not read, and every row that has any text comes, under its id or its number.
    Without `need_text` either, so does a row that has none.
    """
    dropped = Counter() if dropped is None else dropped
    table = open_table(path, dropped)
    questions = _to_learn_from(table, dropped) if need_tags else to_answer(table, dropped, need_text)
    yield from nonempty(path, questions, "questions", dropped)


def to_answer(table: Table, dropped: Counter[str], need_text: bool = True) -> Iterator[Question]:
    """A row without a title takes the start of its body. Only one that repeats with its id is left out."""
    table.require("title")
    seen, prefix = set[int](), _id_prefix(table)
    for record in table.records:
        key, body = _own_id(record) or f"{prefix}{record['row']}", record["body"]
        title = fold(record["title"]) or " ".join(plain_text(body).split()[:TITLE_WORDS])
        if need_text and not title:
            dropped["no title"] += 1
        elif (content := hash((key, title, body))) in seen:
            dropped["repeated row"] += 1
        else:
            seen.add(content)
            yield Question(key, title, body, ())


def _to_learn_from(table: Table, dropped: Counter[str]) -> Iterator[Question]:
    table.require("title")
    tags_of, needs_a_tag, prefix = tag_reader(table, dropped), drops_untagged(table), _id_prefix(table)
    seen: dict[str | int, int] = {}
    for record in table.records:
        title, body, tags = fold(record["title"]), record["body"], tags_of(record)
        content = hash((title, body, tags))
        key = cell_id(record["id"]) or cell_id(record["shown_id"]) or content
        if not title:
            dropped["no title"] += 1
        elif tags is None:
            dropped["no tags"] += 1
        elif needs_a_tag and not tags:
            dropped[EMPTY_LIST] += 1
        elif key in seen:
            dropped["repeated row" if seen[key] == content else "repeated id"] += 1
        else:
            seen[key] = content
            yield Question(_own_id(record) or f"{prefix}{len(seen)}", title, body, tags)


def _own_id(record: Record) -> str:
    return cell_id(record["shown_id"].strip() or record["id"])


def _id_prefix(table: Table) -> str:
    """What stands before the number of a row without an id. Beside real ids, a bare number could be another row's."""
    return "row-" if table.has("id") or table.has("shown_id") else ""
