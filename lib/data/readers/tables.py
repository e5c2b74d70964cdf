"""Any table as records with the same column names, whatever its format."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from lib.errors import StudyError

from .binary_tables import parquet_rows, workbook_rows
from .columns import cell_text, find_columns, named_width, spelling
from .delimited import delimited_rows
from .json_records import json_records
from .locating import file_format, locate
from .xml_rows import xml_rows

Record = dict[str, Any]
GRIDS = {"text": delimited_rows, "xlsx": workbook_rows, "parquet": parquet_rows}


class Table(NamedTuple):
    path: Path
    header: Sequence[Any]
    records: Iterator[Record]

    def has(self, *columns: str) -> bool:
        return set(columns) <= find_columns(self.header).keys()

    def holds_pairs(self) -> bool:
        some = sum(map(self.has, ("question1", "question2", "questions")))
        return some >= (2 if self.has("title") else 1)

    def require(self, *columns: str, remedy: str = "") -> None:
        if missing := [column for column in columns if not self.has(column)]:
            found = ", ".join(repr(cell_text(name)[:60]) for name in self.header[:12]) or "nothing"
            raise StudyError(
                f"{self.path}: no {' or '.join(missing)} column. The header has {found}.{remedy}"
            )


def open_table(path: Path, dropped: Counter[str]) -> Table:
    files = locate(path)
    kind = file_format(files[0])
    if kind == "xml":
        posts = (row for row in xml_rows(files[0], "posts") if row.get("PostTypeId", "1") == "1")
        return Table(files[0], ["Id", "Title", "Body", "Tags"], _from_objects(posts, dropped))
    if kind == "json":
        objects = chain.from_iterable(_json_file(file) for file in files)
        top = list(islice(objects, 100))
        header = list(dict.fromkeys(key for item in top if isinstance(item, dict) for key in item))
        return Table(
            files[0] if len(files) == 1 else path, header, _from_objects(chain(top, objects), dropped)
        )
    if len(files) > 1:
        raise StudyError(f"{files[0]}: not a JSON page.")
    rows = GRIDS[kind](files[0])
    names = next(rows)
    return Table(files[0], names, _from_rows(files[0], names, rows, dropped))


def _json_file(path: Path) -> Iterator[Any]:
    file_format(path)  # refuses an error page among the pages
    return json_records(path)


def _from_objects(objects: Iterator[Any], dropped: Counter[str]) -> Iterator[Record]:
    keys: list[str] = []
    columns: dict[str, int] = {}
    for item in objects:
        if not isinstance(item, dict):
            dropped["not a record"] += 1
            continue
        if keys != list(item):
            keys = list(item)
            columns = find_columns(keys)
        yield {column: item[keys[position]] for column, position in columns.items()}


def _from_rows(
    path: Path, header: Sequence[Any], rows: Iterator[Sequence[Any]], dropped: Counter[str]
) -> Iterator[Record]:
    columns = find_columns(header)
    spelled = [spelling(name) for name in header]
    for column, position in columns.items():
        if column != "id" and spelled.count(spelled[position]) > 1:
            raise StudyError(f"{path}: two columns are named {header[position]!r}. Rename or remove one.")
    width = named_width(header)
    for row in filter(None, rows):
        if not cell_text(row[0]).strip() and _blank(row):
            continue
        if len(row) > width and not _blank(row[width:]):
            dropped["more fields than the header"] += 1
        elif row == header:
            dropped["repeated header"] += 1
        else:
            yield {column: row[position] for column, position in columns.items() if position < len(row)}


def _blank(cells: Sequence[Any]) -> bool:
    return not any(cell_text(cell).strip() for cell in cells)


def nonempty(path: Path, items: Iterator[Any], what: str, dropped: Counter[str]) -> Iterator[Any]:
    """Pass the items on, and refuse a file that gives none."""
    first = next(items, None)
    if first is None:
        reasons = ", ".join(f"{reason}: {count}" for reason, count in dropped.items())
        raise StudyError(f"{path}: no usable {what}" + (f" (dropped rows: {reasons})." if reasons else "."))
    yield first
    yield from items
