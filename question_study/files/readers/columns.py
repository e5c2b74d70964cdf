"""The names that exports give to the columns, and the text of a cell."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from .hints import hints

HEADER_WITHIN = 50  # rows

# Earlier names win. Case, spaces and punctuation don't count.
NAMES = {
    "shown_id": ("issuekey", "number", "iid"),  # what people call a row by, where its `id` is internal
    "id": ("id", "questionid", "postid", "postlink", "qid", "idx"),
    "title": ("title", "questiontitle", "posttitle", "question", "summary"),
    "body": ("body", "questionbody", "postbody", "bodymarkdown", "text", "content", "description"),
    "tags": ("tags", "questiontags", "tag", "tagname", "labels", "label", "category", "intent"),
    "question1": ("question1", "sentence1", "text1", "q1"),
    "question2": ("question2", "sentence2", "text2", "q2"),
    "is_duplicate": ("isduplicate", "duplicate", "label"),
    "qid1": ("qid1",),
    "qid2": ("qid2",),
    "questions": ("questions",),  # the hub's `quora` nests both questions in one column
}
RICH_TEXT = ("text", "rendered", "raw", "value")  # where an object keeps its text
NUMBERED = re.compile(r"(?<=\D)\d+(name)?$")  # as in `Labels.1`, `tag2` and `labels/0/name`
FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true", "t", "yes", "y", "duplicate"), True) | dict.fromkeys(
    ("0", "0.0", "0,0", "false", "f", "no", "n", "not_duplicate", "not duplicate"), False
)


def spelling(name: Any) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFC", str(name)).lower())


def positions(name: str, header: Sequence[Any]) -> list[int]:
    """Where a name that the user gave stands. The exact one goes first, as `c` is not `c#`."""
    for form in (lambda cell: cell_text(cell).strip(), spelling):
        if form(name) and (found := [n for n, cell in enumerate(header) if form(cell) == form(name)]):
            return found
    return []


def find_columns(header: Sequence[Any], is_nested: bool = False) -> dict[str, list[int]]:
    """The positions of each role's columns. Inside JSON, a lone `text` is more likely a part of a record than one."""
    named = tuple((role, *names) for role, names in hints().get("columns", {}).items())
    return _find_columns(tuple(header), is_nested, named)


@lru_cache(1024)  # JSON repeats its header in every record
def _find_columns(header: tuple, is_nested: bool, named: tuple[tuple[str, ...], ...]) -> dict[str, list[int]]:
    found = {role: [n for name in names for n in positions(name, header)] for role, *names in named}
    found = {role: places for role, places in found.items() if places}
    taken = {n for places in found.values() for n in places}
    spelled = ["" if n in taken else spelling(name) for n, name in enumerate(header)]
    of_pairs = "question1" in found or not {*NAMES["question1"], "questions"}.isdisjoint(spelled)
    for role in NAMES.keys() - found.keys() - ({"shown_id"} if "id" in found else set()):
        stems = [NUMBERED.sub("", name) for name in spelled] if role == "tags" else spelled
        not_here = "label" if role == ("tags" if of_pairs else "is_duplicate") else None
        if name := next((name for name in NAMES[role] if name in stems and name != not_here), None):
            found[role] = [n for n, stem in enumerate(stems) if stem == name]
    # In `text,label` or `id,text` the text is the whole question. Beside any other column, it may be only the body.
    others = {n for n, name in enumerate(spelled) if name}.difference(*found.values())
    is_alone = (
        found.keys() - {"id", "shown_id", "tags"} == {"body"}
        and not others
        and ("tags" in found or not is_nested)
    )
    if is_alone and spelled[found["body"][0]] == "text":
        found["title"] = found.pop("body")
    return found


def header_score(row: Sequence[Any]) -> int:
    """How much a row looks like the header, and not like a title above it such as "Questions"."""
    return len(find_columns(row).keys() - {"questions", "shown_id"})


def header_rank(row: Sequence[Any], above: Sequence[Sequence[Any]]) -> int:
    """Two known names make a header, and no later row beats it. A single one may be a value, such as `question`."""
    score = min(header_score(row), 2)
    is_in_a_table = any(named_width(other) >= named_width(row) > 1 for other in above)
    return 0 if score == 1 and is_in_a_table else score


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
    if isinstance(value, dict):  # rich text
        texts = [value[key] for key in RICH_TEXT if key in value]
        return cell_text(texts[:1] or [part for part in value.values() if isinstance(part, list)])
    if isinstance(value, list):
        return " ".join(map(cell_text, value))
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def cell_id(value: Any) -> str:
    """An id, without the `.0` that it gains in a column of floats."""
    text = cell_text(value).strip()
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text


def cell_flag(value: Any) -> bool | None:
    return FLAGS.get(cell_text(value).strip().lower())
