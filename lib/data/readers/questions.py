"""Questions from any supported table, a dump, or a list of lines."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from lib.errors import StudyError

from .columns import cell_id, cell_text, header_score
from .decoding import text_lines
from .locating import file_format, is_txt
from .markup import fold
from .tables import Table, nonempty, open_table
from .tags import read_tags, spaces_split, split_tags, tags_file


class Question(NamedTuple):
    id: str
    title: str
    body: str
    tags: tuple[str, ...]


def read_questions(
    path: Path, dropped: Counter[str] | None = None, *, need_tags: bool = True
) -> Iterator[Question]:
    """Stream the questions in file order, and count the rows left out in `dropped`, by reason."""
    dropped = Counter() if dropped is None else dropped
    table = open_table(path, dropped)
    questions = _lines(table.path) if not need_tags and is_list(table) else _rows(table, dropped, need_tags)
    yield from nonempty(path, questions, "questions", dropped)


def is_list(table: Table) -> bool:
    """A .txt file has a question a line, unless it has a header, as Excel's "Unicode Text" does."""
    return is_txt(table.path) and header_score(table.header) < 2 and file_format(table.path) == "text"


def separate_tags(table: Table) -> Path | None:
    """The file that has the tags of a table with none of its own."""
    return tags_file(table.path) if table.has("id", "title") and not table.has("tags") else None


def _lines(path: Path) -> Iterator[Question]:
    for number, line in enumerate(text_lines(path), 1):
        if title := fold(line):
            yield Question(str(number), title, "", ())


def _rows(table: Table, dropped: Counter[str], need_tags: bool) -> Iterator[Question]:
    table.require("title")
    second_file = separate_tags(table)
    if need_tags and not second_file:
        table.require("tags", remedy=" Add one, or put a Tags.csv with the columns Id and Tag beside it.")
    try:
        tags_by_id = read_tags(second_file, dropped) if second_file else None
    except StudyError:
        if need_tags:
            raise
        tags_by_id = None  # a neighbour that happens to be called Tags.csv is no reason to stop
    top = list(islice(table.records, 200))
    by_spaces = spaces_split([record.get("tags") for record in top])
    seen: dict[str | int, int] = {}
    for record in chain(top, table.records):
        key = cell_id(record.get("id"))
        title, body = fold(cell_text(record.get("title"))), cell_text(record.get("body"))
        tags = split_tags(record.get("tags"), by_spaces) if tags_by_id is None else tags_by_id.get(key, ())
        content = hash((title, body, tags))
        if not title:
            dropped["no title"] += 1
        elif need_tags and not tags:
            dropped["no tags"] += 1
        elif (key or content) in seen:
            dropped["repeated row" if seen[key or content] == content else "repeated id"] += 1
        else:
            seen[key or content] = content
            yield Question(key or _made_up_id(table, len(seen)), title, body, tags)


def _made_up_id(table: Table, number: int) -> str:
    """A bare number could be the id of another row."""
    return f"row-{number}" if table.has("id") else str(number)
