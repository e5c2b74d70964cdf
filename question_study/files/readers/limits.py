"""Bounds on what a file may ask of the machine, all well above real use."""

from collections.abc import Iterable
from pathlib import Path

from lib import StudyError

FIELD = 10_000_000  # characters in a field or a line; Stack Exchange allows 30,000 in a post
UNPACKED = 32 << 30  # bytes from one packed file
RATIO = 250  # text packs about 5 to 1, and a bomb 1,000 to 1
RATIO_FROM = 32 << 20  # below this many bytes any ratio is harmless
IN_MEMORY = 256 << 20  # a JSON document or a workbook, which cannot be streamed
NESTING = 100  # levels of JSON or XML
LAYERS = 3  # packed files inside each other


def too_long(path: Path) -> StudyError:
    return StudyError(f"{path}: a field or line is over the limit of {FIELD:,} characters.")


def too_deep(path: Path) -> StudyError:
    return StudyError(f"{path}: nesting is over the limit of {NESTING} levels.")


def check_fields(path: Path, cells: Iterable[object]) -> None:
    if any(isinstance(cell, (str, bytes)) and len(cell) > FIELD for cell in cells):
        raise too_long(path)


def check_unpacked(path: Path, unpacked: int, packed: int) -> None:
    if unpacked > min(UNPACKED, max(RATIO_FROM, RATIO * packed)):
        raise StudyError(
            f"{path}: the unpacked size is over the limit ({UNPACKED >> 30} GiB, or {RATIO} times the "
            "packed size). If you trust the file, unpack it first."
        )


def check_in_memory(path: Path, size: int) -> None:
    if size > IN_MEMORY:
        raise StudyError(
            f"{path}: the size is over the limit of {IN_MEMORY >> 20} MiB for a JSON document or a "
            "workbook. Save it as CSV, JSON Lines or Parquet."
        )
