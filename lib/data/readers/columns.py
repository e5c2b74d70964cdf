"""The names that exports give to the columns, and the text of a cell."""

import re
from collections.abc import Sequence
from typing import Any

HEADER_WITHIN = 50  # rows

# Earlier names win. Case, spaces and punctuation don't count.
NAMES = {
    "id": ("id", "questionid", "postid", "postlink", "qid", "idx"),
    "title": ("title", "questiontitle", "posttitle", "question"),
    "body": ("body", "questionbody", "postbody", "bodymarkdown", "text", "content", "description"),
    "tags": ("tags", "questiontags", "tag", "tagname", "labels"),
    "question1": ("question1", "sentence1", "text1", "q1"),
    "question2": ("question2", "sentence2", "text2", "q2"),
    "is_duplicate": ("isduplicate", "duplicate", "label"),
    "qid2": ("qid2",),
    "questions": ("questions",),  # the hub's `quora` nests both questions in one column
}


def spelling(name: Any) -> str:
    return re.sub(r"[\W_]+", "", str(name).lower())


def find_columns(header: Sequence[Any]) -> dict[str, int]:
    """The position of each known column."""
    spelled = [spelling(name) for name in header]
    found = {}
    for column, names in NAMES.items():
        if name := next((name for name in names if name in spelled), None):
            found[column] = spelled.index(name)
    return found


def header_score(row: Sequence[Any]) -> int:
    """How much a row looks like the header, and not like a title above it such as "Questions"."""
    return len(find_columns(row).keys() - {"questions"})


def named_width(header: Sequence[Any]) -> int:
    """The number of columns, less the nameless ones at the end."""
    return max((number for number, name in enumerate(header, 1) if cell_text(name).strip()), default=0)


def cell_text(value: Any) -> str:
    """A cell as text. Only a true null is empty: `null`, `nan` and `n/a` are words."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def cell_id(value: Any) -> str:
    """An id, without the `.0` that it gains in a column of floats."""
    text = cell_text(value).strip()
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text
