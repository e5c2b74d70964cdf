"""Rows of a CSV or TSV file, whose delimiter and quoting are worked out from its content."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from lib import StudyError

from . import limits
from .columns import HEADER_WITHIN, header_score
from .decoding import text_lines

DELIMITERS = ",\t;|"
QUOTED = re.compile(r'"(?:[^"]++|"")*+"')


def delimited_rows(path: Path) -> Iterator[list[str]]:
    """The header, then every later row."""
    csv.field_size_limit(limits.FIELD)
    lines = text_lines(path)
    top = _sample(lines, HEADER_WITHIN)
    start, delimiter, header = _find_header(top)
    yield header
    lines = chain(top[start + 1 :], lines)
    done = start + 1
    if delimiter == "\t" and '"' not in top[start]:
        # Quora's file is quoted and GLUE's is not. They read alike up to the first quotation mark.
        for line in lines:
            if '"' in line:
                sample = [line, *_sample(lines, 5000)]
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


def _sample(lines: Iterator[str], count: int) -> list[str]:
    sample, size = [], 0
    for line in islice(lines, count):
        sample.append(line)
        size += len(line)
        if size > 1 << 20:
            break
    return sample


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line, with its delimiter and cells, that has the most known columns."""
    readings = [
        (number, delimiter, next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True)))
        for number, line in enumerate(lines)
        if line.strip()
        for delimiter in DELIMITERS
    ]
    return max(readings, key=lambda r: (header_score(r[2]), -r[0], len(r[2])), default=(0, ",", []))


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
