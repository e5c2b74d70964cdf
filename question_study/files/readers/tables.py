"""Any table as records with the same column names, whatever its format."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from lib import StudyError

from .binary_tables import parquet_rows, workbook_rows
from .columns import cell_text, find_columns, named_width, positions
from .delimited import delimited_rows
from .dump import dump_questions
from .hints import hints
from .json_records import json_records
from .locating import file_format, locate

Record = dict[str, Any]  # by role; `tags` holds a (name, cell) for each of its columns, and `row` its number
GRIDS = {"text": delimited_rows, "xlsx": workbook_rows, "parquet": parquet_rows}


class Table(NamedTuple):
    path: Path
    header: Sequence[Any]
    records: Iterator[Record]

    def has(self, *roles: str) -> bool:
        return set(roles) <= find_columns(self.header).keys()

    def names(self, role: str) -> list[str]:
        return [cell_text(self.header[n]).strip() for n in find_columns(self.header).get(role, ())]

    def holds_pairs(self) -> bool:
        some = sum(map(self.has, ("question1", "question2", "questions")))
        return some >= (2 if self.has("title") else 1)

    def refusal(self, cause: str, role: str, kind: type[StudyError] = StudyError) -> StudyError:
        found = ", ".join(repr(cell_text(name)[:60]) for name in self.header[:12]) or "nothing"
        return kind(f"{self.path}: {cause}. The header has {found}. Choose with --column {role}=NAME.")

    def require(self, *roles: str) -> None:
        if missing := [role for role in roles if not self.has(role)]:
            raise self.refusal(f"no {' or '.join(missing)} column", missing[0])


def open_table(path: Path, dropped: Counter[str]) -> Table:
    files = locate(path)
    kind = file_format(files[0])
    if kind in ("xml", "json"):
        objects = dump_questions(files[0]) if kind == "xml" else json_records(files, dropped)
        top = list(islice(objects, 100))
        keys = (key for item in top if isinstance(item, dict) for key in item)
        header = list(dict.fromkeys(chain(["Id", "Title", "Body", "Tags"] * (kind == "xml"), keys)))
        return Table(
            files[0] if len(files) == 1 else path, header, _from_objects(chain(top, objects), dropped)
        )
    if len(files) > 1:
        raise StudyError(f"{files[0]}: not a JSON page.")
    rows = GRIDS[kind](files[0])
    names = next(rows)
    return Table(files[0], names, _from_rows(files[0], names, rows, dropped))


def check_named_columns(paths: Iterable[Path]) -> None:
    """A `--column` serves the files that have it. One that none has is a slip of the keyboard."""
    named = hints().get("columns", {})
    tables = [open_table(path, Counter()) for path in paths if named]
    for role, name in ((role, name) for role, names in named.items() for name in names):
        if tables and not any(positions(name, table.header) for table in tables):
            raise tables[0].refusal(f"no column is named {name!r}", role)


def _record(columns: dict[str, list[int]], header: Sequence[Any], row: Sequence[Any]) -> Record:
    record: Record = {}
    for role, places in columns.items():
        if role == "tags":
            record[role] = [(header[n], row[n]) for n in places if n < len(row)]
        elif len(places) > 1 and role in ("title", "body"):
            record[role] = "\n\n".join(cell_text(row[n]) for n in places if n < len(row))
        elif places[0] < len(row):
            record[role] = row[places[0]]
    return record


def _from_objects(objects: Iterator[Any], dropped: Counter[str]) -> Iterator[Record]:
    keys: list[str] = []
    columns: dict[str, list[int]] = {}
    for number, item in enumerate(objects, 1):
        if not isinstance(item, dict):
            dropped["not a record"] += 1
            continue
        if keys != list(item):
            keys, columns = list(item), find_columns(list(item))
        yield _record(columns, keys, list(item.values())) | {"row": number}


def _from_rows(
    path: Path, header: Sequence[Any], rows: Iterator[Sequence[Any]], dropped: Counter[str]
) -> Iterator[Record]:
    columns, width = find_columns(header), named_width(header)
    for role, places in columns.items():
        if len(places) > 1 and role not in ("id", "shown_id", "tags", *hints().get("columns", ())):
            cause = f"two columns are named {header[places[0]]!r}"
            raise StudyError(f"{path}: {cause}. Rename one, or choose with --column {role}=NAME.")
    number = 0
    for row in filter(None, rows):
        if not cell_text(row[0]).strip() and _blank(row):
            continue
        number += row != header
        if len(row) > width and not _blank(row[width:]):
            dropped["more fields than the header"] += 1
        elif row == header:
            dropped["repeated header"] += 1
        else:
            yield _record(columns, header, row) | {"row": number}


def _blank(cells: Sequence[Any]) -> bool:
    return not any(isinstance(cell, dict) or cell_text(cell).strip() for cell in cells)


def nonempty(path: Path, items: Iterator[Any], what: str, dropped: Counter[str]) -> Iterator[Any]:
    """Pass the items on, and refuse a file that gives none."""
    first = next(items, None)
    if first is None:
        reasons = ", ".join(f"{reason}: {count}" for reason, count in dropped.items())
        remedy = f" (dropped rows: {reasons}). If the wrong column was read, choose with --column ROLE=NAME"
        raise StudyError(f"{path}: no usable {what}{remedy if reasons else ''}.")
    yield first
    yield from items
