"""Word vectors in the text formats of GloVe and word2vec."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from lib.errors import StudyError

from .decoding import text_lines
from .locating import file_format, locate

NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf)", re.I | re.A)
HEADER = re.compile(r"(\d{1,12}) (\d{1,6})")
BATCH = 1 << 19  # numbers parsed at a time


def read_vectors(path: Path, dropped: Counter[str] | None = None) -> tuple[list[str], np.ndarray]:
    """The words in file order, and a float32 matrix with a row for each."""
    words: list[str] = []
    values = bytearray()  # grows in place, where joining the batches would take twice the memory
    for batch, matrix in vector_batches(path, Counter() if dropped is None else dropped):
        words += batch
        values += matrix.tobytes()
    return words, np.frombuffer(values, np.float32).reshape(len(words), -1)


def looks_like_vectors(path: Path) -> bool:
    file = locate(path)[0]
    if file_format(file) != "text":
        return False
    _, line = next(_lines(file), (1, ""))
    # A question may end in a number, but hardly in two that follow a single word.
    return bool(HEADER.fullmatch(line)) or _dimension(line) == len(re.findall(" +", line.lstrip(" "))) >= 2


def vector_batches(path: Path, dropped: Counter[str]) -> Iterator[tuple[list[str], np.ndarray]]:
    path = locate(path)[0]
    lines = _lines(path) if file_format(path) == "text" else iter(())
    first = next(lines, (1, ""))
    header = HEADER.fullmatch(first[1])
    promised, dimension = map(int, header.groups()) if header else (0, _dimension(first[1]))
    if dimension < 2:
        raise StudyError(f"{path}: not word vectors. Each line should be a word and its numbers.")
    lines = lines if header else chain([first], lines)
    seen: set[str] = set()
    total = 0
    while batch := list(islice(lines, BATCH // dimension + 1)):
        total += len(batch)
        words, matrix = _parse(path, batch, dimension)
        keep = []
        for row, (word, finite) in enumerate(zip(words, np.isfinite(matrix).all(axis=1), strict=True)):
            if not finite:
                dropped["not a finite number"] += 1
            elif word in seen:
                dropped["repeated word"] += 1
            else:
                seen.add(word)
                keep.append(row)
        yield [words[row] for row in keep], matrix[keep]
    if total < promised:
        raise StudyError(f"{path}: cut short. The header promises {promised:,} words, and {total:,} follow.")
    if not seen:
        raise StudyError(f"{path}: no usable word vectors.")


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Only ASCII white space separates: a no-break space may be a word, or part of one."""
    for number, line in enumerate(text_lines(path), 1):
        if line := line.replace("\t", " ").rstrip(" \r\n"):
            yield number, line


def _dimension(line: str) -> int:
    """How many numbers end the line. The first field is a word even if it reads as a number."""
    fields = [field for field in line.split(" ") if field][:0:-1]
    return next((count for count, field in enumerate(fields) if not NUMBER.fullmatch(field)), len(fields))


def _parse(path: Path, batch: list[tuple[int, str]], dimension: int) -> tuple[list[str], np.ndarray]:
    words, _, numbers = zip(*(line.partition(" ") for _, line in batch), strict=True)
    try:
        if all(numbers):
            matrix = np.loadtxt(numbers, np.float32, delimiter=" ", comments=None, ndmin=2)
            if matrix.shape == (len(batch), dimension):
                return list(words), matrix
    except ValueError:
        pass
    # The slow way: some word holds spaces, as `. . .` does in GloVe 840B, or some line is faulty.
    rows = [re.split(" +", line) for _, line in batch]
    for (number, line), row in zip(batch, rows, strict=True):
        if _dimension(line) != dimension and not (row[0] == "" and _dimension(f"_{line}") == dimension):
            raise StudyError(f"{path}: line {number} is not a word and {dimension} numbers. Is it cut short?")
    with np.errstate(over="ignore"):
        matrix = np.array([row[-dimension:] for row in rows], np.float32)
    return [" ".join(row[:-dimension]).lstrip(" ") for row in rows], matrix
