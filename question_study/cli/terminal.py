"""Printing for a command: nothing from a file steers the terminal, and no closed pipe ends a run."""

import csv
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from lib.storage import as_text

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], widest: int = 60) -> None:
    """Every column but the last is cut to a width that fits a terminal."""
    from tabulate import tabulate

    def cut(cell: str) -> str:
        return cell if len(cell) <= widest else cell[: widest - 3] + "..."

    lines = [[CONTROL.sub(" ", str(cell)) for cell in row] for row in rows]
    shown = [[*map(cut, cells), last] for *cells, last in lines]
    print(tabulate(shown, header, "plain", disable_numparse=True), end="\n\n")


def print_csv(rows: Iterable[Iterable[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a quote before it."""
    csv.writer(sys.stdout, lineterminator="\n").writerows(
        [as_text(CONTROL.sub(" ", cell)) if isinstance(cell, str) else cell for cell in row] for row in rows
    )


def counted(dropped: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in dropped.items()) or "none"


def complain(message: object) -> None:
    print(*(CONTROL.sub(" ", line) for line in str(message).split("\n")), sep="\n", file=Unheeded(sys.stderr))


def silence(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class Unheeded:
    """A stream that may lose its reader, as in `run | head`."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        try:
            self.stream.write(text)
            self.stream.flush()
        except BrokenPipeError:
            silence(self.stream)
        return len(text)
