"""Small differences that make another question of it, and that an encoder hardly sees."""

import re
from functools import lru_cache
from itertools import permutations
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
SPELLED = {"two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9, "ten": 10}
SPELLED |= {"first": 1, "second": 2, "third": 3, "fourth": 4, "fifth": 5}
TICKET = re.compile(r"^\W*(?:#\d+|[A-Z]{2,}-\d+[\]):])")  # which numbers the report, and not what it is about
TOWARDS = re.compile(r"(\bfrom\b|\b(?:in|on)?to\b|-+>|=>|→)")
UNDOING = ("un", "dis", "de", "non", "in", "im")
OPPOSITES = {("work", "fail"), ("work", "broken"), ("succe", "fail"), ("pass", "fail")}  # as stems
NEAR = 3  # words to each side of a "to"
MOSTLY = 0.6  # of the other words are shared, where a negation is the difference and not another wording


class Marks(NamedTuple):
    words: frozenset[str]  # other than negations and numbers
    negations: int
    is_failing: bool
    numbers: frozenset[str]
    says_one: bool  # which is often no number
    moves: frozenset[tuple[str, str]]  # from one word to another


def differ(first: str, second: str) -> bool:
    """Whether the texts differ in a negation, a number or version, or the direction of "from A to B"."""
    a, b = marks(first), marks(second)
    is_reversed = any((to, start) in b.moves - a.moves for start, to in a.moves - b.moves)
    return is_reversed or _in_numbers(a, b) or _in_negation(a, b)


@lru_cache(maxsize=1 << 15)
def marks(text: str) -> Marks:
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", TICKET.sub("", text).lower())
    text = re.sub(r"\b(?:or not|not only)\b", " ", text).replace("c++", "cpp").replace("c#", "csharp")
    numbers = {re.sub(r"(\.0+)+$", "", number) for number in NUMBER.findall(text)}
    plain = re.findall(r"[a-z]+", text)
    numbers |= {str(SPELLED[word]) for word in plain if word in SPELLED}
    stems = matching_words(NUMBER.sub(" ", NEGATION.sub(" ", text)), stem=True)
    words = frozenset(stem for stem in stems if stem not in SPELLED and stem != "one")
    negations, is_failing = len(NEGATION.findall(text)), bool(FAILING.search(text))
    return Marks(words, negations, is_failing, frozenset(numbers), "one" in plain, _moves(text))


def _in_numbers(a: Marks, b: Marks) -> bool:
    """Each has a number that the other lacks, or both have numbers and nothing else differs."""
    if a.numbers - b.numbers and b.numbers - a.numbers:
        return True
    ours, theirs = (each.numbers or {"1"} if each.says_one else each.numbers for each in (a, b))
    return bool(a.words == b.words and ours and theirs and ours != theirs)


def _in_negation(a: Marks, b: Marks) -> bool:
    if a.negations == b.negations:
        return _undoes(a.words, b.words)
    plain, negated = sorted((a, b), key=lambda each: each.negations)
    # "Login fails" says what "Login doesn't work" does, and "unsafe" what "not safe" does.
    says_it_otherwise = plain.is_failing > negated.is_failing or _undoes(a.words, b.words)
    return overlap(a.words, b.words) >= MOSTLY and not says_it_otherwise


def _undoes(ours: frozenset[str], theirs: frozenset[str]) -> bool:
    """As "uninstall" does "install", in texts that have no other difference."""
    if len(ours - theirs) != 1 or len(theirs - ours) != 1:
        return False
    return any(
        (word, other) in OPPOSITES
        or other in (prefix + stem for prefix in UNDOING for stem in (word, word.removeprefix("en")))
        for word, other in permutations(ours ^ theirs)
    )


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
