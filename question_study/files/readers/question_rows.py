"""Questions from any supported table, a dump, or a list of lines."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from lib.markup import fold, plain_text
from lib.text import TITLE_WORDS

from .columns import cell_id, cell_text, header_score, spelling
from .decoding import text_lines
from .locating import file_format, is_txt
from .tables import Record, Table, nonempty, open_table
from .tags import NoTags, Tags, drops_untagged, read_tags, tag_reader, tags_file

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
    if not need_tags and is_list(table):
        questions = _lines(table.path)
    else:
        table.require("title")
        questions = _to_learn_from(table, dropped) if need_tags else _to_answer(table, dropped, need_text)
    yield from nonempty(path, questions, "questions", dropped)


def is_list(table: Table) -> bool:
    """A .txt file has a question a line, unless it has a header, as Excel's "Unicode Text" does."""
    return is_txt(table.path) and header_score(table.header) < 2 and file_format(table.path) == "text"


def _lines(path: Path) -> Iterator[Question]:
    for number, line in enumerate(text_lines(path), 1):
        if title := fold(line):
            yield Question(str(number), title, "", ())


def _tags_reader(table: Table, dropped: Counter[str]) -> Callable[[Record], Tags]:
    if second_file := tags_file(table):
        by_id = read_tags(second_file, dropped)
        return lambda record: by_id.get(cell_id(record.get("id"))) or None
    if not table.has("tags"):
        raise table.refusal("no tags column, and no Tags.csv with Id and Tag beside it", "tags", NoTags)
    name = spelling(table.names("tags")[0])  # a `label` or a `category` is one tag, with spaces or without
    return tag_reader(table, may_be_spaces=name.endswith("s") or name.startswith("tag"))


def _to_answer(table: Table, dropped: Counter[str], need_text: bool) -> Iterator[Question]:
    """A row without a title takes the start of its body. Only one that repeats with its id is left out."""
    seen = set[int]()
    for record in table.records:
        key = _shown_id(record) or _made_up_id(table, record["row"])
        body = cell_text(record.get("body"))
        title = fold(cell_text(record.get("title"))) or " ".join(plain_text(body).split()[:TITLE_WORDS])
        if need_text and not title:
            dropped["no title"] += 1
        elif (content := hash((key, title, body))) in seen:
            dropped["repeated row"] += 1
        else:
            seen.add(content)
            yield Question(key, title, body, ())


def _to_learn_from(table: Table, dropped: Counter[str]) -> Iterator[Question]:
    tags_of, needs_a_tag = _tags_reader(table, dropped), drops_untagged(table)
    seen: dict[str | int, int] = {}
    for record in table.records:
        key, tags = cell_id(record.get("id")) or _shown_id(record), tags_of(record)
        title, body = fold(cell_text(record.get("title"))), cell_text(record.get("body"))
        content = hash((title, body, tags))
        if not title:
            dropped["no title"] += 1
        elif tags is None:
            dropped["no tags"] += 1
        elif needs_a_tag and not tags:
            dropped[EMPTY_LIST] += 1
        elif (key or content) in seen:
            dropped["repeated row" if seen[key or content] == content else "repeated id"] += 1
        else:
            seen[key or content] = content
            yield Question(_shown_id(record) or _made_up_id(table, len(seen)), title, body, tags)


def _shown_id(record: Record) -> str:
    return cell_id(record.get("shown_id")) or cell_id(record.get("id"))


def _made_up_id(table: Table, number: int) -> str:
    """A bare number could be the id of another row."""
    return f"row-{number}" if table.has("id") or table.has("shown_id") else str(number)
