"""A question's tags, from its own columns or from StackSample's second file."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from lib import StudyError, StudyWarning

from .archives import on_disk, siblings
from .columns import cell_flag, cell_id, cell_text, spelling
from .hints import hints
from .locating import locate, named
from .tables import Record, Table, open_table
from .tag_cells import listed, separators_of, split_tags

ENOUGH = 200  # cells that show how a file writes its tags
ZEROS_AND_ONES = re.compile(r"[\[(]?\s*((?:[01](?:\.0*)?|true|false)(?:[\s,;|]+|[\])]?$)){2,}[\])]?", re.I)
SHEET_ERROR = re.compile(r"#(N/A|NAME\?|VALUE!|REF!|DIV/0!|NULL!|NUM!|SPILL!|CALC!)", re.I)
TRACKER_COLUMNS = re.compile(
    "number|iid|issue(key|type)|state|status|assignees?|reporter|milestone|(html|web)url"
)
ONE_WORD = re.compile(r"[\w.#+-]+")
LABEL_OBJECT = re.compile(r"""['"]name['"]:|\(name=""")
Tags = tuple[str, ...] | None  # none are given, which is not the same as a row that is said to have none


class NoTags(StudyError):
    """The questions can be tagged or searched, but not learned from."""


def tag_reader(table: Table, dropped: Counter[str]) -> Callable[[Record], Tags]:
    """What gives a record's tags, from a second file if there is one, and else from the table's own columns."""
    if second_file := tags_file(table):
        by_id = _tags_by_id(second_file, dropped)
        return lambda record: by_id.get(cell_id(record["id"])) or None
    if not table.has("tags"):
        raise table.refusal("no tags column, and no Tags.csv with Id and Tag beside it", "tags", NoTags)
    name = spelling(table.names("tags")[0])  # a `label` or a `category` is one tag, with spaces or without
    return _cell_reader(table, may_be_spaces=name.endswith("s") or name.startswith("tag"))


def _cell_reader(table: Table, may_be_spaces: bool) -> Callable[[Record], Tags]:
    """Look through the table's tag columns, and return what gives a record's tags, each as it was first spelled."""
    names, first = table.names("tags"), list(islice(_cells(table), ENOUGH))
    flags = [_ticked(cell) for cell in first]
    is_one_hot = len(names) > 1 and flags.count(None) < len(flags) / 2
    if first and all(ZEROS_AND_ONES.fullmatch(cell_text(cell).strip()) for cell in first):
        raise table.refusal(f"{names[0]!r} holds lists of zeros and ones, and not the tags' names", "tags")
    separators, cut_at_spaces = separators_of(_plain_cells(table), may_be_spaces and len(names) == 1)
    if cut_at_spaces and not is_one_hot:
        message = (
            f"{table.path}: spaces separate the tags, so {cut_at_spaces[:60]!r} is {len(cut_at_spaces.split())} tags. "
            "If a cell is one tag, name the column `category`. If a tag may hold spaces, put commas between tags."
        )
        warnings.warn(message, StudyWarning, stacklevel=1)
    spelled: dict[str, str] = {}

    def of_cell(name: Any, cell: Any) -> Tags:
        if _is_error(cell):
            return None
        try:
            found = _ticked_name(name, cell) if is_one_hot else split_tags(cell, separators)
        except (ValueError, RecursionError) as error:
            raise table.refusal(f"the cell {str(cell)[:60]!r} of {name!r} {error}", "tags") from error
        if tags := [unicodedata.normalize("NFC", tag) for tag in found if not _is_error(tag)]:
            return tuple(spelled.setdefault(tag.casefold(), tag) for tag in tags)
        says_none = _ticked(cell) is False if is_one_hot else listed(cell) == []
        return () if says_none else None

    of_text = lru_cache(1 << 16)(of_cell)

    def of_record(record: Record) -> Tags:
        each = [(of_text if isinstance(cell, str) else of_cell)(name, cell) for name, cell in record["tags"]]
        given = [tags for tags in each if tags is not None]
        return tuple(dict.fromkeys(chain(*given))) if given else None

    return of_record


def _ticked_name(name: Any, cell: Any) -> list[str]:
    if _ticked(cell) is None and cell_text(cell).strip():
        raise ValueError("is not 0 or 1, as the others are")
    return [cell_text(name).strip()] if _ticked(cell) else []


def drops_untagged(table: Table) -> bool:
    """In a tracker's export, an issue without labels is usually one that nobody has looked at yet."""
    if "untagged" in hints():
        return hints()["untagged"] == "drop"
    return len(table.names("tags")) == 1 and (
        any(TRACKER_COLUMNS.fullmatch(spelling(name)) for name in table.header)
        or any(LABEL_OBJECT.search(str(cell)) for cell in islice(_cells(table), ENOUGH))
    )


def _is_error(cell: Any) -> bool:
    return isinstance(cell, str) and cell[:1] in "# " and bool(SHEET_ERROR.fullmatch(cell.strip()))


def _ticked(cell: Any) -> bool | None:
    return cell in ("x", "X") or cell_flag(cell)


def _cells(table: Table) -> Iterator[Any]:
    """Those of the tag columns that hold anything, from the start of the file."""
    for record in open_table(table.path, Counter()).records:
        for _, cell in record["tags"]:
            if (cell if isinstance(cell, list | dict) else cell_text(cell).strip()) and not _is_error(cell):
                yield cell


def _plain_cells(table: Table) -> Iterator[str]:
    """Until enough cells have shown a separator. If it is the space, only the whole file can show that."""
    telling = 0
    for cell in _cells(table):
        if isinstance(cell, str) and ONE_WORD.fullmatch(cell):  # as millions of StackSample's are
            continue
        with suppress(ValueError, RecursionError):
            if is_plain := listed(cell) is None:
                yield cell_text(cell)
            telling += bool(not is_plain or re.search("[|;,]", cell_text(cell)))
        if telling == ENOUGH:
            return


def tags_file(table: Table) -> Path | None:
    """Tags.csv beside a table with no tags of its own; for `2016-Questions.csv`, rather `2016-Tags.csv`."""
    if not table.has("id", "title") or any(spelling(name) != "label" for name in table.names("tags")):
        return None
    files = siblings(table.path)
    stem = re.sub("questions", "Tags", on_disk(table.path).name.split(".")[0], flags=re.I)
    found = ("Tags" in stem and named(files, stem)) or named(files, "Tags")
    # Of a packed and an unpacked copy, take the one that is saved like the questions.
    found.sort(key=lambda file: file.suffix != on_disk(table.path).suffix)
    return locate(found[0])[0] if found else None


def _tags_by_id(path: Path, dropped: Counter[str]) -> dict[str, tuple[str, ...]]:
    """Each id's tags. Shared strings keep StackSample's 3.75 million rows small."""
    table = open_table(path, skipped := Counter[str]())
    names = set(map(spelling, table.header))
    if not table.has("id", "tags") or "count" in names:
        cause = "this lacks the columns Id and Tag, or lists a site's tags and their counts"
        raise table.refusal(cause, "tags", NoTags)
    tags: dict[str, tuple[str, ...]] = {}
    tags_of = _cell_reader(table, may_be_spaces="tags" in names)
    for record in table.records:
        key = cell_id(record["id"])
        tags[key] = tuple(dict.fromkeys(tags.get(key, ()) + (tags_of(record) or ())))
    dropped.update({f"{reason} (tags file)": count for reason, count in skipped.items()})
    return tags
