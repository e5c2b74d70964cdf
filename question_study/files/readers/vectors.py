"""Word vectors in the text formats of GloVe and word2vec, parsed by gensim."""

import re
import string
import tempfile
from collections import Counter
from collections.abc import Container, Iterator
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
    from gensim.models import KeyedVectors  # slow to import

    try:
        # gensim opens a file by its name and ending. A plain copy lets it read our archives and encodings.
        with tempfile.TemporaryDirectory() as folder, np.errstate(over="ignore"):
            plain = Path(folder) / "vectors.txt"
            with plain.open("w", encoding="utf-8") as out:
                for n, line in enumerate(_checked_lines(path)):
                    if only is None or n < max(first, 1) or line[: line.index(" ")] in only:
                        out.write(line)
            loaded = KeyedVectors.load_word2vec_format(str(plain), no_header=True)
    except ValueError as error:
        raise StudyError(f"{path}: a line is not a word and its numbers ({str(error)[:200]}).") from error
    except OSError as error:
        raise StudyError(
            f"{path}: cannot be copied to a temporary file: {error.strerror}. Set TMPDIR to a folder with room."
        ) from error
    # gensim keeps the first of a repeated word, and leaves a row of zeros at the end for each of the others.
    words = list(loaded.key_to_index)
    matrix = loaded.vectors[: len(words)]
    finite = np.isfinite(matrix).all(axis=1)
    if dropped is not None:
        dropped += Counter(
            {"repeated word": len(loaded.vectors) - len(words), "not a finite number": int((~finite).sum())}
        )
    if not finite.any():
        raise StudyError(f"{path}: no usable word vectors.")
    if finite.all():
        return words, matrix  # without a second copy in memory
    return [word for word, keep in zip(words, finite, strict=True) if keep], matrix[finite]


def looks_like_vectors(path: Path) -> bool:
    if file_format(path) != "text":
        return False
    line = next(filter(str.strip, text_lines(path)), "").strip(string.whitespace)
    numbers = re.split("[ \t]+", line)[1:]
    # A question may end in a number, but hardly in two that follow a single word.
    return bool(HEADER.fullmatch(line)) or (len(numbers) >= 2 and all(map(NUMBER.fullmatch, numbers)))


def _checked_lines(path: Path) -> Iterator[str]:
    """The lines below any header. gensim would spread a lone number over a row, and stop at a header's count."""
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
        yield line + "\n"
    if promised not in (None, total):
        fault = "cut short" if total < (promised or 0) else "too long"
        raise StudyError(f"{path}: {fault}. The header promises {promised:,} words, and {total:,} follow.")
    if not total or (dimension or 0) < 2:
        raise StudyError(f"{path}: no usable word vectors.")
