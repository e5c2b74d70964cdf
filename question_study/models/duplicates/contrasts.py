"""Small differences that make another question of it, and that an encoder hardly sees."""

import re
from functools import lru_cache
from typing import NamedTuple

from lib.text import matching_words
from question_study.models.features import overlap

NEGATION = re.compile(
    r"\b(?:not|no|never|non|without|cannot|unable|nothing|none|\w+n['’]t|(?:do|does|did|is|ca|wo)nt)\b"
)
FAILING = re.compile(
    r"\b(?:fail\w*|broken|stop\w*|missing|refus\w*|avoid\w*|prevent\w*|lack\w*|disabl\w*|impossible)\b"
)
NUMBER = re.compile(r"\d+(?:\.\d+)*")
SPELLED = dict(
    zip(
        ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"],
        range(2, 13),
        strict=True,
    )
)
SPELLED |= {"first": 1, "second": 2, "third": 3, "fourth": 4, "fifth": 5}
TOWARDS = re.compile(r"(\bfrom\b|\b(?:in|on)?to\b|-+>|=>|→)")
UNDOING = ("un", "dis", "de", "non", "in", "im")
NEAR = 3  # words to each side of a "to"
MOSTLY = 0.6  # of the other words are shared, where a negation is the difference and not another wording


class Marks(NamedTuple):
    words: frozenset[str]
    is_negated: bool
    is_failing: bool
    numbers: frozenset[str]
    moves: frozenset[tuple[str, str]]  # from one word to another


def differ(first: str, second: str) -> bool:
    """Whether the texts differ in a negation, a number or version, or the direction of "from A to B"."""
    a, b = marks(first), marks(second)
    if a.numbers - b.numbers and b.numbers - a.numbers:
        return True
    if any((to, start) in b.moves - a.moves for start, to in a.moves - b.moves):
        return True
    if overlap(a.words, b.words) >= MOSTLY and a.is_negated != b.is_negated:
        plain, negated = (b, a) if a.is_negated else (a, b)
        # "Login fails" says what "Login doesn't work" does, and "unsafe" what "not safe" does.
        return not (plain.is_failing > negated.is_failing or _undoes(plain.words, negated.words))
    return a.is_negated == b.is_negated and (_undoes(a.words, b.words) or _undoes(b.words, a.words))


@lru_cache(maxsize=1 << 15)
def marks(text: str) -> Marks:
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text.lower())
    text = re.sub(r"\b(?:or not|not only)\b", " ", text)
    numbers = {re.sub(r"(\.0+)+$", "", number) for number in NUMBER.findall(text)}
    numbers |= {str(SPELLED[word]) for word in re.findall(r"[a-z]+", text) if word in SPELLED}
    words = frozenset(matching_words(NEGATION.sub(" ", text), stem=True))
    return Marks(
        words, bool(NEGATION.search(text)), bool(FAILING.search(text)), frozenset(numbers), _moves(text)
    )


def _undoes(ours: frozenset[str], theirs: frozenset[str]) -> bool:
    """As "uninstall" does "install", in texts that have no other difference."""
    if len(ours - theirs) != 1 or len(theirs - ours) != 1:
        return False
    (word,), (other,) = ours - theirs, theirs - ours
    return any(word == prefix + stem for prefix in UNDOING for stem in (other, other.removeprefix("en")))


def _moves(text: str) -> frozenset[tuple[str, str]]:
    pieces = TOWARDS.split(text)
    words = [
        matching_words(piece, stem=True, drop_stop_words=len(piece.split()) > 1) for piece in pieces[::2]
    ]
    moves: set[tuple[str, str]] = set()
    for marker, before, after in zip(pieces[1::2], words, words[1:], strict=False):
        starts, ends = (after[:NEAR], before[-NEAR:]) if marker == "from" else (before[-NEAR:], after[:NEAR])
        moves.update((start, end) for start in starts for end in ends if start != end)
    return frozenset(moves)
