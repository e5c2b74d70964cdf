"""The `<row>` elements of a Stack Exchange dump, streamed, with no DTD and so no entities."""

import re
from collections.abc import Iterator
from pathlib import Path

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from lib import StudyError

from . import limits
from .decoding import text_blocks

# Dumps hold references to control characters, which XML forbids.
CONTROL = re.compile(r"&#x0*(?:[0-8BCEF]|1[0-9A-F]|FFF[EF]);", re.I)


class _Collector:
    def __init__(self, path: Path, root: str) -> None:
        self.path, self.root, self.depth = path, root, 0
        self.rows: list[dict[str, str]] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.depth += 1
        if self.depth == 1 and tag.lower() != self.root:
            raise StudyError(f"{self.path}: this XML holds <{tag[:60]}>, not the <{self.root}> of a dump.")
        if self.depth > limits.NESTING:
            raise limits.too_deep(self.path)
        if any(len(value) > limits.FIELD for value in attributes.values()):
            raise limits.too_long(self.path)
        if tag == "row":
            self.rows.append(attributes)

    def end(self, tag: str) -> None:
        self.depth -= 1

    def close(self) -> None:
        pass


def xml_rows(path: Path, root: str) -> Iterator[dict[str, str]]:
    collector = _Collector(path, root)
    parser = DefusedXMLParser(target=collector, forbid_dtd=True)
    rest, since_row = "", 0
    try:
        for number, block in enumerate(text_blocks(path)):
            # Feeding whole tags keeps a character reference in one piece.
            text, end, rest = (rest + (block if number else block.lstrip())).rpartition(">")
            parser.feed(CONTROL.sub(" ", text + end))
            since_row = 0 if collector.rows else since_row + len(block)
            if since_row > limits.FIELD:
                raise limits.too_long(path)
            yield from collector.rows
            collector.rows.clear()
        parser.feed(rest)
        parser.close()
    except DefusedXmlException as error:
        raise StudyError(f"{path}: XML with a DTD or entities is not read. A dump has neither.") from error
    except ParseError as error:
        raise StudyError(f"{path}: the XML is cut short or invalid ({error}).") from error
    yield from collector.rows
