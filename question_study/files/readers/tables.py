"""Any table as records with the same column names, whatever its format."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from lib import StudyError

from .binary_tables import parquet_rows, workbook_rows
from .columns import NAMES, cell_text, find_columns, header_score, named_width, positions
from .decoding import text_lines
from .delimited import delimited_rows
from .dump import dump_questions
from .hints import hints
from .json_records import json_records
from .locating import file_format, is_txt, locate

Record = dict[str, Any]  # text by role; `tags` holds a (name, cell) for each column, and `row` a number
EMPTY: Record = dict.fromkeys(NAMES, "") | {"tags": ()}
GRIDS = {"text": delimited_rows, "xlsx": workbook_rows, "parquet": parquet_rows}


class Table(NamedTuple):
    path: Path
    header: Sequence[Any]
    columns: dict[str, list[int]]  # their places in the header, by role
    records: Iterator[Record]

    def has(self, *roles: str) -> bool:
        return set(roles) <= self.columns.keys()

    def names(self, role: str) -> list[str]:
        return [cell_text(self.header[n]).strip() for n in self.columns.get(role, ())]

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
    """A .txt file is a table of titles, one a line, unless it has a header, as Excel's "Unicode Text" does."""
    file, *more_pages = locate(path)
    kind = file_format(file)
    if kind in ("xml", "json"):
        objects = dump_questions(file) if kind == "xml" else json_records([file, *more_pages], dropped)
        top = list(islice(objects, 100))
        header = list(dict.fromkeys(key for item in top if isinstance(item, dict) for key in item))
        records = _from_objects(chain(top, objects), dropped)
        return Table(path if more_pages else file, header, find_columns(header), records)
    if more_pages:
        raise StudyError(f"{file}: not a JSON page.")
    rows = GRIDS[kind](file)
    names = next(rows)
    if kind == "text" and is_txt(file) and not _is_header(file, names):
        lines = enumerate(text_lines(file), 1)
        records = (EMPTY | {"title": line, "row": number} for number, line in lines if line.strip())
        return Table(file, names, {"title": []}, records)
    return Table(file, names, find_columns(names), _from_rows(file, names, rows, dropped))


def _is_header(file: Path, names: Sequence[Any]) -> bool:
    """A question may hold a comma and a known name. So it takes two such names, or one between tabs."""
    has_tabs = len(names) > 1 and "\t" in next(text_lines(file))
    return header_score(names) >= (1 if has_tabs else 2)


def check_named_columns(paths: Iterable[Path]) -> None:
    """A `--column` serves the files that have it. One that none has is a slip of the keyboard."""
    named = hints().get("columns", {})
    tables = [open_table(path, Counter()) for path in paths if named]
    for role, name in ((role, name) for role, names in named.items() for name in names):
        if tables and not any(positions(name, table.header) for table in tables):
            raise tables[0].refusal(f"no column is named {name!r}", role)


def _record(columns: dict[str, list[int]], header: Sequence[Any], row: Sequence[Any], number: int) -> Record:
    record = EMPTY | {"row": number}
    for role, places in columns.items():
        cell = row[places[0]]
        if role == "tags":
            record[role] = [(header[n], row[n]) for n in places]
        elif len(places) > 1 and role in ("title", "body"):
            record[role] = "\n\n".join(cell_text(row[n]) for n in places)
        else:
            record[role] = cell if isinstance(cell, str) or role == "questions" else cell_text(cell)
    return record


def _from_objects(objects: Iterator[Any], dropped: Counter[str]) -> Iterator[Record]:
    for number, item in enumerate(objects, 1):
        if isinstance(item, dict):
            keys = tuple(item)
            yield _record(find_columns(keys), keys, list(item.values()), number)
        else:
            dropped["not a record"] += 1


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
        if not (cell_text(row[0]).strip() or _has_text(row)):  # the first cell nearly always tells
            continue
        if row == header:
            dropped["repeated header"] += 1
            continue
        number += 1
        if len(row) > width and _has_text(row[width:]):
            dropped["more fields than the header"] += 1
        else:
            yield _record(columns, header, row if len(row) >= width else [*row, *[""] * width], number)


def _has_text(cells: Sequence[Any]) -> bool:
    return any(isinstance(cell, dict) or cell_text(cell).strip() for cell in cells)


def nonempty(path: Path, items: Iterator[Any], what: str, dropped: Counter[str]) -> Iterator[Any]:
    """Pass the items on, and refuse a file that gives none."""
    first = next(items, None)
    if first is None:
        reasons = ", ".join(f"{reason}: {count}" for reason, count in dropped.items())
        remedy = f" (dropped rows: {reasons}). If the wrong column was read, choose with --column ROLE=NAME"
        raise StudyError(f"{path}: no usable {what}{remedy if reasons else ''}.")
    return chain([first], items)
