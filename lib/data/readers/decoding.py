"""Bytes to text in one pass, without being told the encoding."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from lib.errors import StudyError

from . import limits
from .archives import open_bytes

BLOCK = 1 << 20
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
# Windows-1252 leaves five bytes unused. As in browsers, they keep their ISO-8859-1 meaning.
WESTERN = [bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256)]


def _as_western(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "".join(WESTERN[byte] for byte in error.object[error.start : error.end]), error.end


codecs.register_error("western", _as_western)


def marked_encoding(head: bytes) -> str | None:
    """The encoding that a byte-order mark declares, or the zero bytes of UTF-16 betray."""
    for mark, encoding in MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[0:64:2], head[1:64:2]
    if odd.count(0) > len(odd) / 2 and 0 not in even:
        return "utf-16-le"
    if even.count(0) > len(even) / 2 and 0 not in odd:
        return "utf-16-be"
    return None


def text_blocks(path: Path) -> Iterator[str]:
    """The file's text in pieces. ASCII reads the same either way, so the choice waits for other bytes."""
    with open_bytes(path) as stream:
        block = stream.read(BLOCK)
        encoding = marked_encoding(block)
        if encoding is None:
            while block and block.isascii():
                yield block.decode("ascii")
                block = stream.read(BLOCK)
            block += stream.read(BLOCK)  # the telling character may lie across the end of the block
            encoding = _guess(path, block)
        errors = "western" if encoding in ("utf-8", "utf-8-sig", "cp1252") else "strict"
        decoder = codecs.getincrementaldecoder(encoding)(errors)
        try:
            while block:
                yield decoder.decode(block)
                block = stream.read(BLOCK)
            yield decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise StudyError(f"{path}: the {encoding.upper()} text is cut short or damaged.") from error


def text_lines(path: Path) -> Iterator[str]:
    """Lines with their ends. Only CR and LF end a line: `str.splitlines` would also break inside words."""
    return chain.from_iterable(_line_blocks(path))


def _line_blocks(path: Path) -> Iterator[list[str]]:
    rest = ""
    for block in text_blocks(path):
        # Files that were joined keep their byte-order marks in the middle.
        text = (rest + block).replace("\n\ufeff", "\n")
        lines = io.StringIO(text, newline="").readlines() or [""]
        if len(lines[0]) > limits.FIELD:
            raise limits.too_long(path)
        rest = lines.pop()
        yield lines
    if rest := rest.removesuffix("\x1a"):  # the end-of-file mark of DOS tools
        yield [rest]


def _guess(path: Path, block: bytes) -> str:
    text = block.decode("utf-8", "replace")
    invalid = text.count("\ufffd") - block.count("\ufffd".encode())
    valid = len(text) - len(text.encode("ascii", "ignore")) - invalid
    if valid >= invalid:
        return "utf-8"
    if invalid > max(20, len(block) / 4):
        raise StudyError(f"{path}: the encoding is not UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return "cp1252"
