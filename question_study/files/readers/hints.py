"""What the user has said about the files that are being read: `--encoding`, `--column` and `--untagged`."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from functools import partial
from typing import TypedDict

from lib import StudyError
from lib.context import holding

ROLES = ("title", "body", "tags", "id", "question1", "question2", "is_duplicate")
UNTAGGED = ("learn", "drop")  # what becomes of a row whose list of tags is empty


class Hints(TypedDict, total=False):
    encoding: str
    columns: dict[str, list[str]]  # by role
    untagged: str


_IN_FORCE: ContextVar[Hints] = ContextVar("hints")
reading_with = partial(holding, _IN_FORCE)  # as in `with reading_with(hints):`


def checked_hints(
    encoding: str | None, columns: Mapping[str, str | Sequence[str]], untagged: str | None = None
) -> Hints:
    given = Hints(untagged=untagged) if untagged else Hints()
    if untagged not in (None, *UNTAGGED):
        raise StudyError(f"--untagged {untagged}: it must be {' or '.join(UNTAGGED)}.")
    if encoding is not None:
        try:
            "a".encode(encoding)
        except (LookupError, ValueError):
            raise StudyError(
                f"--encoding {encoding}: there is no such encoding. Try cp1251 or gbk."
            ) from None
        given["encoding"] = encoding
    for role, listed in columns.items():
        names = [name.strip() for name in (listed.split(",") if isinstance(listed, str) else listed)]
        if role not in ROLES or not names or not all(names):
            raise StudyError(f"--column {role}: write it as ROLE=NAME, with one of {', '.join(ROLES)}.")
        if len(names) > 1 and role not in ROLES[:3]:
            raise StudyError(f"--column {role}: only title, body and tags can have several columns.")
        given.setdefault("columns", {})[role] = names
    return given


def hints() -> Hints:
    return _IN_FORCE.get(Hints())
