"""Labelled question pairs, and the corpus of questions to search in."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lib.markup import fold, plain_text

from .columns import cell_flag, cell_id, cell_text
from .dump import duplicate_links, is_dump
from .question_rows import to_answer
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
    """Each distinct `question2` of a pairs file, or each question of any other.

    With `bodies`, the start of each body comes too, as plain text. With None, it does where the file has bodies.
    """
    table = open_table(path, dropped)
    if bodies and (table.holds_pairs() or not table.has("body")):
        raise table.refusal("it has no bodies, only a line of text for each question", "body")
    if table.holds_pairs():
        entries = _second_questions(table, dropped)
    else:
        entries = (
            Entry(row.id, row.title, "" if bodies is False else plain_text(row.body)[:BODY_CHARACTERS])
            for row in to_answer(table, dropped)
        )
    return list(nonempty(path, entries, "questions", dropped))


def read_corpus(path: Path) -> list[tuple[str, str]]:
    """The id and title of each entry."""
    return [(entry.id, entry.title) for entry in read_entries(path, Counter(), bodies=False)]


def names_its_rows(path: Path) -> bool:
    """Whether its ids are the file's own, and not row numbers, which mean nothing in another file."""
    return any(map(open_table(path, Counter()).has, ("id", "shown_id", "qid2")))


def read_pairs(path: Path, dropped: Counter[str] | None = None) -> Iterator[Pair]:
    """Stream the pairs in file order, and count the rows left out in `dropped`, by reason."""
    dropped = Counter() if dropped is None else dropped
    if is_dump(path):
        yield from nonempty(path, _linked(path, dropped), "duplicate links", dropped)
    else:
        yield from nonempty(path, _labelled(open_table(path, dropped), dropped), "pairs", dropped)


def read_qids(path: Path, texts: set[str]) -> dict[str, str]:
    """The first `qid` of each of these questions. The file is read only until all have been met."""
    found: dict[str, str] = {}
    if is_dump(path):
        return found
    for record in _flat_records(open_table(path, Counter()), "question1", "question2"):
        for side in "12":
            if (text := fold(record[f"question{side}"])) in texts:
                found.setdefault(text, cell_id(record[f"qid{side}"]))
        if len(found) == len(texts):
            break
    return found


def _second_questions(table: Table, dropped: Counter[str]) -> Iterator[Entry]:
    seen: set[str] = set()
    for number, record in enumerate(_flat_records(table, "question2"), 1):
        if not (text := fold(record["question2"])):
            dropped["empty question"] += 1
        elif text not in seen:
            seen.add(text)
            yield Entry(cell_id(record["qid2"]) or str(number), text)


def _labelled(table: Table, dropped: Counter[str]) -> Iterator[Pair]:
    seen: set[int] = set()
    grades: list[str] = []
    for record in _flat_records(table, "question1", "question2", "is_duplicate"):
        first, second = fold(record["question1"]), fold(record["question2"])
        label = cell_flag(cell := record["is_duplicate"].strip())
        content = hash((cell_id(record["id"]), first, second, label))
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
    match record["questions"]:
        case {"id": [one, two], "text": [first, second]}:
            cells = {"question1": first, "question2": second, "qid1": one, "qid2": two}
        case {"text": [first, second]} | [first, second]:
            cells = {"question1": first, "question2": second}
        case _:
            return record
    return record | {role: cell_text(cell) for role, cell in cells.items()}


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
