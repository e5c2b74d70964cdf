"""Bytes to text, in one pass."""

import codecs
import io
import re
import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from charset_normalizer import from_bytes

from lib.errors import StudyError, StudyWarning

from . import limits
from .archives import open_bytes
from .hints import hints

BLOCK = 1 << 20
NARROW = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]  # a longer list misreads Latin-1
WIDE = ["utf_16_le", "utf_16_be", "utf_32"]
HIGH_BYTES = bytes(range(128, 256))
REMEDY = "Name its encoding, as in --encoding cp1251. Or save it as UTF-8."


def encoding_of(path: Path) -> str:
    return [encoding for encoding, _ in _decoded(path)][-1]


def text_blocks(path: Path) -> Iterator[str]:
    return (text for _, text in _decoded(path))


def text_lines(path: Path) -> Iterator[str]:
    """Lines with their ends. Only CR and LF end a line: `str.splitlines` would also break inside words."""
    return chain.from_iterable(_line_blocks(path))


def _decoded(path: Path) -> Iterator[tuple[str, str]]:
    with open_bytes(path) as stream:
        block, named = stream.read(BLOCK), hints().get("encoding")
        while block and block.isascii() and 0 not in block[:2] and not named:  # the same in each of NARROW
            yield "ascii", block.decode()
            block = stream.read(BLOCK)
        if not block:
            return
        block += stream.read(BLOCK)
        encoding = codecs.lookup(named or _chosen(path, block)).name
        if (
            named
            and encoding != "utf-8"
            and block.decode(errors="ignore").encode() == block
            and not block.isascii()
        ):
            warnings.warn(f"{path} looks like UTF-8, but is read as {encoding}.", StudyWarning, stacklevel=1)
        strict = encoding.startswith(("utf-16", "utf-32"))
        decoder = codecs.getincrementaldecoder(encoding)("strict" if strict else "replace")
        while block:
            following = stream.read(BLOCK)
            try:
                text = decoder.decode(block, final=not following)
            except UnicodeError as error:
                raise StudyError(f"{path}: the text is cut short, or is not {encoding}. {REMEDY}") from error
            if not strict and text.count("\ufffd") > block.count("\ufffd".encode()):
                warnings.warn(f"{path}: some bytes are not {encoding}. {REMEDY}", StudyWarning, stacklevel=1)
            yield encoding, text.removeprefix("\ufeff")
            block = following


def _chosen(path: Path, head: bytes) -> str:
    if not (whole := head.rstrip(HIGH_BYTES)).isascii():  # the head may end inside a character
        head = whole[: len(whole) // 2 * 2]
    candidates = WIDE if 0 in head[:2] else NARROW
    # With no threshold, symbols don't count against UTF-8. A charset that a question mentions is no hint.
    found = from_bytes(head, cp_isolation=candidates, threshold=float("inf"), preemptive_behaviour=False)
    best = min(found, key=lambda match: not (match.bom or match.encoding == "utf_8"), default=None)
    if best and best.encoding.startswith("utf"):
        return best.encoding
    if not best or (best.chaos > 0.2 and re.search(rb"[\x80-\xff]{4}", head)):  # words of nothing but accents
        raise StudyError(f"{path}: this is binary data, or not UTF-8, UTF-16 or Windows-1252. {REMEDY}")
    message = (
        f"{path} is not UTF-8, and is read as {best.encoding}. If that garbles it, give --encoding NAME."
    )
    warnings.warn(message, StudyWarning, stacklevel=1)
    return best.encoding


def _line_blocks(path: Path) -> Iterator[list[str]]:
    rest = ""
    for block in text_blocks(path):
        # Files that were joined keep their byte-order marks in the middle.
        text = (rest + block).replace("\n\ufeff", "\n")
        lines = io.StringIO(text, newline="").readlines() or [""]
        if max(len(lines[0]), len(lines[-1])) > limits.FIELD:
            raise limits.too_long(path)
        rest = lines.pop()
        yield lines
    if rest := rest.removesuffix("\x1a"):  # the end-of-file mark of DOS tools
        yield [rest]
