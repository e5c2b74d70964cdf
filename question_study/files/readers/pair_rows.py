"""Labelled question pairs, and the corpus of questions to search in."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lib import StudyError
from lib.markup import fold, plain_text

from .columns import cell_flag, cell_id, cell_text
from .dump import duplicate_links, is_dump
from .question_rows import is_list, read_questions
from .tables import Record, Table, nonempty, open_table

NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(e-?\d+)?", re.I)
BODY_CHARACTERS = 9000  # more than an encoder reads, even after a long form
UNLABELLED = ("-1", "-1.0")


class Pair(NamedTuple):
    question1: str
    question2: str
    is_duplicate: bool


class Entry(NamedTuple):
    id: str
    title: str
    body: str = ""

    @property
    def text(self) -> str:
        return f"{self.title} {self.body}" if self.body else self.title


def read_entries(path: Path, dropped: Counter[str], bodies: bool | None) -> list[Entry]:
    """What `read_corpus` gives, and with `bodies` the start of each question's body, as plain text.

    If `bodies` is None, they are read where the file has a column for them.
    """
    table = open_table(path, Counter())
    only_lines = table.holds_pairs() or is_list(table)
    if bodies is None:
        bodies = table.has("body") and not only_lines
    if not bodies:
        return [Entry(*pair) for pair in read_corpus(path, dropped)]
    if only_lines:
        raise StudyError(f"--bodies: {path} has no bodies, only a line of text for each question.")
    table.require("body")
    rows = read_questions(path, dropped, need_tags=False)
    return [Entry(row.id, row.title, fold(plain_text(row.body))[:BODY_CHARACTERS]) for row in rows]


def names_its_rows(path: Path) -> bool:
    """Whether its ids are the file's own, and not row numbers, which mean nothing in another file."""
    return not is_list(table := open_table(path, Counter())) and any(
        map(table.has, ("id", "shown_id", "qid2"))
    )


def read_pairs(path: Path, dropped: Counter[str] | None = None) -> Iterator[Pair]:
    """Stream the pairs in file order, and count the rows left out in `dropped`, by reason."""
    dropped = Counter() if dropped is None else dropped
    if is_dump(path):
        yield from nonempty(path, _linked(path, dropped), "duplicate links", dropped)
    else:
        yield from nonempty(path, _labelled(open_table(path, dropped), dropped), "pairs", dropped)


def read_corpus(path: Path, dropped: Counter[str] | None = None) -> list[tuple[str, str]]:
    """The id and text of each distinct `question2` of a pairs file, or of each title of any other."""
    dropped = Counter() if dropped is None else dropped
    table = open_table(path, in_table := Counter[str]())
    if is_list(table) or not table.holds_pairs():
        return [(question.id, question.title) for question in read_questions(path, dropped, need_tags=False)]
    ids: dict[str, str] = {}
    for number, record in enumerate(_flat_records(table, "question2"), 1):
        if text := fold(cell_text(record.get("question2"))):
            ids.setdefault(text, cell_id(record.get("qid2")) or str(number))
        else:
            dropped["empty question"] += 1
    dropped.update(in_table)
    return list(nonempty(path, ((key, text) for text, key in ids.items()), "questions", dropped))


def read_qids(path: Path, texts: set[str]) -> dict[str, str]:
    """The first `qid` of each of these questions. The file is read only until all have been met."""
    found: dict[str, str] = {}
    for record in (
        () if is_dump(path) else _flat_records(open_table(path, Counter()), "question1", "question2")
    ):
        for side in "12":
            if (text := fold(cell_text(record.get(f"question{side}")))) in texts:
                found.setdefault(text, cell_id(record.get(f"qid{side}")))
        if len(found) == len(texts):
            break
    return found


def _labelled(table: Table, dropped: Counter[str]) -> Iterator[Pair]:
    seen: set[int] = set()
    grades: list[str] = []
    for record in _flat_records(table, "question1", "question2", "is_duplicate"):
        first, second = fold(cell_text(record.get("question1"))), fold(cell_text(record.get("question2")))
        label = cell_flag(cell := cell_text(record.get("is_duplicate")).strip())
        content = hash((cell_id(record.get("id")), first, second, label))
        if not (first and second):
            dropped["empty question"] += 1
        elif label is None:
            dropped["is_duplicate is not 0 or 1"] += 1
            grades += [cell] if NUMBER.fullmatch(cell[:40]) and cell not in UNLABELLED else []
        elif content in seen:
            dropped["repeated row"] += 1
        else:
            seen.add(content)
            yield Pair(first, second, label)
    # One whole number is a slip. Among graded scores, a 1 would mean "hardly alike".
    if len(grades) > len(seen) / 20 and (len(grades) > 1 or not grades[0].isdigit()):
        cause = (
            f"{table.names('is_duplicate')[0]!r} holds scores such as {grades[0][:20]}, and not only 0 and 1"
        )
        raise table.refusal(cause, "is_duplicate")


def _flat_records(table: Table, *columns: str) -> Iterator[Record]:
    if table.has("questions") and not table.has("question2"):
        table.require(*(column for column in columns if column == "is_duplicate"))
        return map(_unnested, table.records)
    table.require(*columns)
    return table.records


def _unnested(record: Record) -> Record:
    """The hub's layout: `{"questions": {"id": [1, 2], "text": ["a", "b"]}}`."""
    match record.get("questions"):
        case {"id": [one, two], "text": [first, second]}:
            return record | {"question1": first, "question2": second, "qid1": one, "qid2": two}
        case {"text": [first, second]} | [first, second]:
            return record | {"question1": first, "question2": second}
    return record


def _linked(path: Path, dropped: Counter[str]) -> Iterator[Pair]:
    links = Counter(duplicate_links(path))
    titles = dict(read_corpus(path))
    for (post, original), count in links.items():
        if count > 1:
            dropped["repeated row"] += count - 1
        if post in titles and original in titles:
            yield Pair(titles[post], titles[original], True)
        else:
            dropped["link to a deleted question"] += 1
