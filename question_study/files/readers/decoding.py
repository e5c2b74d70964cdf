"""Bytes to text, in one pass."""

import codecs
import io
import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from charset_normalizer import from_bytes

from lib import StudyError, StudyWarning

from . import limits
from .archives import open_bytes
from .hints import hints

BLOCK = 1 << 20
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]  # a longer list misreads Latin-1
HIGH_BYTES = bytes(range(128, 256))
REMEDY = "Name its encoding, as in --encoding cp1251. Or save it as UTF-8."


def encoding_of(path: Path) -> str:
    return next((encoding for encoding, _ in _decoded(path) if encoding != "ascii"), "ascii")


def text_blocks(path: Path) -> Iterator[str]:
    return (text for _, text in _decoded(path))


def text_lines(path: Path) -> Iterator[str]:
    """Lines with their ends. Only CR and LF end a line: `str.splitlines` would also break inside words."""
    return chain.from_iterable(_line_blocks(path))


def _decoded(path: Path) -> Iterator[tuple[str, str]]:
    with open_bytes(path) as stream:
        block, named = stream.read(BLOCK), hints().get("encoding")
        while block and block.isascii() and not named:  # it says nothing about the encoding
            yield "ascii", block.decode()
            block = stream.read(BLOCK)
        if not block:
            return
        block += stream.read(BLOCK)
        found = _detected(block)
        encoding = codecs.lookup(named or found).name
        if not named and not found.startswith("utf"):
            message = (
                f"{path} is not UTF-8, and is read as {found}. If that garbles it, give --encoding NAME."
            )
            warnings.warn(message, StudyWarning, stacklevel=1)
        elif found == "utf_8" and not encoding.startswith("utf") and not block.isascii():
            warnings.warn(f"{path} looks like UTF-8, but is read as {encoding}.", StudyWarning, stacklevel=1)
        strict = encoding.startswith(("utf-16", "utf-32"))
        decoder = codecs.getincrementaldecoder(encoding)("strict" if strict else "replace")
        while block:
            following = stream.read(BLOCK)
            try:
                text = decoder.decode(block, final=not following)
            except UnicodeError as error:
                raise StudyError(f"{path}: the text is cut short, or is not {encoding}. {REMEDY}") from error
            if not strict and "\ufffd" in text and text.count("\ufffd") > block.count("\ufffd".encode()):
                warnings.warn(f"{path}: some bytes are not {encoding}. {REMEDY}", StudyWarning, stacklevel=1)
            yield encoding, text.removeprefix("\ufeff")
            block = following


def _detected(head: bytes) -> str:
    # Where the file goes on, the head may end inside a character.
    if len(head) == 2 * BLOCK and not (whole := head.rstrip(HIGH_BYTES)).isascii():
        head = whole[: len(whole) // 2 * 2]
    # No sample is scored, so the first encoding that fits wins. Scores take short UTF-8 for Windows-1252.
    best = from_bytes(head, steps=1, chunk_size=0, cp_isolation=ENCODINGS, preemptive_behaviour=False).best()
    assert best is not None  # any bytes are Latin-1
    return best.encoding


def _line_blocks(path: Path) -> Iterator[list[str]]:
    rest = ""
    for block in text_blocks(path):
        if "\ufeff" in (text := rest + block):  # files that were joined keep their byte-order marks
            text = text.replace("\n\ufeff", "\n")
        lines = io.StringIO(text, newline="").readlines() or [""]
        if max(len(lines[0]), len(lines[-1])) > limits.FIELD:
            raise limits.too_long(path)
        rest = lines.pop()
        yield lines
    if rest := rest.removesuffix("\x1a"):  # the end-of-file mark of DOS tools
        yield [rest]
