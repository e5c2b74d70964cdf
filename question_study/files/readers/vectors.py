"""Word vectors in the text formats of GloVe and word2vec."""

import re
import string
from collections import Counter
from collections.abc import Container, Iterator
from itertools import compress
from pathlib import Path

import numpy as np

from lib import StudyError

from .decoding import text_lines
from .locating import file_format, locate

HEADER = re.compile(r"(\d{1,12}) (\d{1,6})")
NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf)", re.I | re.A)


def read_vectors(
    path: Path, dropped: Counter[str] | None = None, first: int = 0, only: Container[str] | None = None
) -> tuple[list[str], np.ndarray]:
    """The words in file order, and a float32 matrix with a row for each. Given `only`, those and the `first` ones."""
    path = locate(path)[0]
    if not looks_like_vectors(path):
        raise StudyError(f"{path}: not word vectors. Each line should be a word and its numbers.")
    words: dict[str, None] = {}
    dropped = Counter() if dropped is None else dropped

    def wanted_numbers() -> Iterator[str]:
        for n, line in enumerate(_checked_lines(path)):
            word, _, numbers = line.partition(" ")
            if word in words:
                dropped["repeated word"] += 1
            elif only is None or n < max(first, 1) or word in only:
                words[word] = None
                yield numbers

    try:
        matrix = np.loadtxt(wanted_numbers(), np.float32, comments=None, ndmin=2)
    except ValueError as error:
        raise StudyError(f"{path}: a line is not a word and its numbers ({str(error)[:200]}).") from error
    finite = np.asarray(np.isfinite(matrix).all(axis=1))
    if not finite.any():
        raise StudyError(f"{path}: no usable word vectors.")
    if finite.all():
        return list(words), matrix  # without a second copy in memory
    dropped["not a finite number"] += int((~finite).sum())
    return list(compress(words, finite)), matrix[finite]


def looks_like_vectors(path: Path) -> bool:
    if file_format(path) != "text":
        return False
    line = next(filter(str.strip, text_lines(path)), "").strip(string.whitespace)
    numbers = re.split("[ \t]+", line)[1:]
    # A question may end in a number, but hardly in two that follow a single word.
    return bool(HEADER.fullmatch(line)) or (len(numbers) >= 2 and all(map(NUMBER.fullmatch, numbers)))


def _checked_lines(path: Path) -> Iterator[str]:
    """The lines below any header. A file that is cut short or unevenly separated is refused."""
    promised, dimension, total = None, None, 0
    for number, whole in enumerate(text_lines(path), 1):
        if not (line := whole.rstrip(string.whitespace)):  # a no-break space may be a word
            continue
        if dimension is None and (header := HEADER.fullmatch(line)):
            promised, dimension = map(int, header.groups())
            continue
        dimension = line.count(" ") if dimension is None else dimension
        if "\t" in line or "  " in line:
            raise StudyError(
                f"{path}: line {number} has tabs or padding. Separate the fields by single spaces."
            )
        if line.count(" ") != dimension:
            raise StudyError(
                f"{path}: line {number} is not a word and {dimension} numbers. "
                "Is it cut short, or does its word hold a space?"
            )
        if line == whole:
            raise StudyError(
                f"{path}: line {number} has no line break, so its last number may be cut short. "
                "If the file is whole, end it with a line break."
            )
        total += 1
        yield line
    if promised not in (None, total):
        fault = "cut short" if total < (promised or 0) else "too long"
        raise StudyError(f"{path}: {fault}. The header promises {promised:,} words, and {total:,} follow.")
    if not total or (dimension or 0) < 2:
        raise StudyError(f"{path}: no usable word vectors.")
