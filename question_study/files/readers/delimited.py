"""Rows of a CSV or TSV file, whose delimiter and quoting are worked out from its content."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from lib import StudyError

from . import limits
from .columns import HEADER_WITHIN, header_rank, named_width
from .decoding import text_lines
from .locating import is_txt

DELIMITERS = ",\t;|"
QUOTED = re.compile(r'"(?:[^"]++|"")*+"')


def delimited_rows(path: Path) -> Iterator[list[str]]:
    """The header, then every later row."""
    csv.field_size_limit(limits.FIELD)
    lines = text_lines(path)
    top = _sample(lines)
    done, delimiter, header = _find_header(top, may_be_a_list=is_txt(path))
    yield header
    lines = chain(top[done:], lines)
    if delimiter == "\t" and '"' not in top[done - 1]:
        # Quora's file is quoted and GLUE's is not. They read alike up to the first quotation mark.
        for line in lines:
            if '"' in line:
                sample = [line, *_sample(lines)]
                lines = chain(sample, lines)
                if _is_unquoted(sample, len(header)):
                    yield from (line.rstrip("\r\n").split("\t") for line in lines)
                break
            done += 1
            yield line.rstrip("\r\n").split("\t")
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    last = 0
    try:
        for row in reader:
            last = reader.line_num
            yield row
    except csv.Error as error:
        if "field limit" in str(error):
            raise limits.too_long(path) from error
        raise StudyError(
            f"{path}: the row at line {done + last + 1} has an unmatched quotation mark, or the file is cut "
            'short. A quotation mark inside a quoted field is written twice ("").'
        ) from error


def _sample(lines: Iterator[str]) -> list[str]:
    sample, size = [], 0
    for line in islice(lines, 5000):
        sample.append(line)
        size += len(line)
        if size > 1 << 20:
            break
    return sample


def _find_header(lines: list[str], may_be_a_list: bool) -> tuple[int, str, list[str]]:
    """The number of the header's last line, the delimiter, and the header's cells.

    A question may look like a header too. But it lies inside quotation marks, or the rows below it don't fit it.
    """
    readings = {delimiter: _first_rows(lines, delimiter) for delimiter in DELIMITERS}
    best, found = (-1, 0, 0), (0, ",", list[str]())
    for delimiter, by_line in readings.items():
        rows = list(by_line.values())
        for number, (line, cells) in enumerate(by_line.items()):
            fitting = [len(row) >= named_width(cells) for row in rows[number + 1 :]]
            is_plausible = all(line in each for each in readings.values()) and 2 * sum(fitting) > len(fitting)
            rank = header_rank(cells, rows[:number]), -line, len(cells)
            if rank > best and (is_plausible or (number == 0 and not may_be_a_list)):
                best, found = rank, (line, delimiter, cells)
    return found


def _first_rows(lines: list[str], delimiter: str) -> dict[int, list[str]]:
    """Those that aren't blank, by the number of their last line."""
    reader, rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), {}
    with suppress(csv.Error):  # a field is too long, which reading the whole file will say
        for row in islice(filter(named_width, reader), HEADER_WITHIN + 1):
            rows[reader.line_num] = row
    return rows


def _is_unquoted(lines: list[str], width: int) -> bool:
    """Whether quotation marks are plain text here, going by doubled ones and by which reading fits."""
    lines = [line for line in lines if line.strip()]
    plain = [line.rstrip("\r\n").split("\t") for line in lines]
    cells = [cell.strip() for row in plain for cell in row if '"' in cell]
    bare = [cell for cell in cells if not QUOTED.fullmatch(cell)]
    if sum('""' in cell and bool(QUOTED.fullmatch(cell)) for cell in cells) >= len(bare):
        return False
    broken_if_plain = sum(len(row) != width for row in plain)
    broken_if_quoted = 0
    reader = csv.reader(lines, delimiter="\t", strict=True)
    while reader.line_num < len(lines):
        before = reader.line_num
        try:
            fits = len(next(reader)) == width
        except csv.Error:
            fits = False
        broken_if_quoted += 0 if fits else reader.line_num - before
    return broken_if_plain < broken_if_quoted or broken_if_plain == 0
