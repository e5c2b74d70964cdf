"""A Stack Exchange dump: Posts.xml, and the duplicate links in PostLinks.xml."""

from collections.abc import Iterator
from pathlib import Path

from lib import StudyError

from .archives import siblings
from .locating import file_format, locate, named
from .xml_rows import xml_rows

DUPLICATE = "3"
PLANTED = "1000000001"  # the id of an invented question that the publisher adds to every dump


def is_dump(path: Path) -> bool:
    return file_format(locate(path)[0]) == "xml"


def dump_questions(path: Path) -> Iterator[dict[str, str]]:
    rows = xml_rows(path, "posts")
    return (row for row in rows if row.get("PostTypeId", "1") == "1" and row.get("Id") != PLANTED)


def links_file(posts: Path) -> Path | None:
    found = named(siblings(posts), "PostLinks", ("xml",))
    return locate(found[0])[0] if found else None


def duplicate_links(path: Path) -> Iterator[tuple[str, str]]:
    """The ids of each question that was closed as a duplicate, and of the one that it repeats."""
    links = links_file(locate(path)[0])
    if links is None:
        raise StudyError(f"{path}: no PostLinks.xml beside Posts.xml. It holds the duplicate links.")
    file_format(links)  # refuses a pointer or an error page by name
    for row in xml_rows(links, "postlinks"):
        if row.get("LinkTypeId") == DUPLICATE:
            yield row.get("PostId", ""), row.get("RelatedPostId", "")
