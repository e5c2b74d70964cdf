"""Printing for a command: nothing from a file steers the terminal, and no closed pipe ends a run."""

import os
import re
import sys
from typing import Any, TextIO

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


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
