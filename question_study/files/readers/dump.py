"""A Stack Exchange dump: Posts.xml, and the duplicate links in PostLinks.xml."""

import re
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from lib import StudyError

from . import limits
from .archives import siblings
from .decoding import text_blocks
from .locating import file_format, locate, named

DUPLICATE = "3"
PLANTED = "1000000001"  # the id of an invented question that the publisher adds to every dump
# Dumps hold references to control characters, which XML forbids.
CONTROL = re.compile(r"&#x0*(?:[0-8BCEF]|1[0-9A-F]|FFF[EF]);", re.I)


def is_dump(path: Path) -> bool:
    return file_format(locate(path)[0]) == "xml"


def dump_questions(path: Path) -> Iterator[dict[str, str]]:
    for row in _rows(path, "posts"):
        if row.get("PostTypeId", "1") == "1" and row.get("Id") != PLANTED:
            yield {"Id": "", "Title": "", "Body": "", "Tags": ""} | row


def links_file(posts: Path) -> Path | None:
    found = named(siblings(posts), "PostLinks", ("xml",))
    return locate(found[0])[0] if found else None


def duplicate_links(path: Path) -> Iterator[tuple[str, str]]:
    """The ids of each question that was closed as a duplicate, and of the one that it repeats."""
    links = links_file(locate(path)[0])
    if links is None:
        raise StudyError(f"{path}: no PostLinks.xml beside Posts.xml. It holds the duplicate links.")
    file_format(links)  # refuses a pointer or an error page by name
    for row in _rows(links, "postlinks"):
        if row.get("LinkTypeId") == DUPLICATE:
            yield row.get("PostId", ""), row.get("RelatedPostId", "")


def _rows(path: Path, root: str) -> Iterator[dict[str, str]]:
    """The attributes of each `<row>`, streamed, with no DTD and so no entities."""
    rows: list[dict[str, str]] = []
    open_tags: list[str] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        if not open_tags and tag.lower() != root:
            raise StudyError(f"{path}: this XML holds <{tag[:60]}>, not the <{root}> of a dump.")
        open_tags.append(tag)
        if len(open_tags) > limits.NESTING:
            raise limits.too_deep(path)
        limits.check_fields(path, attributes.values())
        if tag == "row":
            rows.append(attributes)

    target = SimpleNamespace(start=start, end=lambda tag: open_tags.pop())
    parser, rest, since_row = DefusedXMLParser(target=target, forbid_dtd=True), "", 0
    try:
        for number, block in enumerate(text_blocks(path)):
            # Feeding whole tags keeps a character reference in one piece.
            text, end, rest = (rest + (block if number else block.lstrip())).rpartition(">")
            parser.feed(CONTROL.sub(" ", text + end))
            since_row = 0 if rows else since_row + len(block)
            if since_row > limits.FIELD:
                raise limits.too_long(path)
            yield from rows
            rows.clear()
        parser.feed(rest)
        parser.close()
    except DefusedXmlException as error:
        raise StudyError(f"{path}: XML with a DTD or entities is not read. A dump has neither.") from error
    except ParseError as error:
        raise StudyError(f"{path}: the XML is cut short or invalid ({error}).") from error
    yield from rows
