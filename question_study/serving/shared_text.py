"""What many texts of a corpus share, such as a prefix, an issue form or a mail footer, is no evidence."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from lib.text import matching_words

# "[Bug]", "(Android)" and "Stage 2:", or several of them
LABEL = re.compile(r"(?:\[[^\]]{1,60}\]:? *|\([^)]{1,40}\):? +|[^:?.\[\]|]{1,40}(?::| [-–—|]) +)")
RUN = 8  # words in a row, wherever they stand
FEWEST = 3  # texts
ENDS_SHARE = (
    0.05  # of the texts have a shorter start or end in common, before it counts as a prefix or a footer
)
LONG_START = 300  # characters
Words = tuple[str, ...]


class SharedText:
    def __init__(self, texts: Iterable[str]) -> None:
        distinct = [*dict.fromkeys(texts)]
        labels = Counter(label for text in distinct for label in {form for _, form in _labels(text)})
        self.labels = {label for label, count in labels.items() if count >= FEWEST}
        self.runs, self.ends = set[int](), set[Words]()
        rows = [_folded(self.parted(text)[1]) for text in distinct]
        runs = Counter(run for words in rows for run in {*_runs(words)})
        many = max(FEWEST, math.ceil(0.7 * math.sqrt(len(rows))))
        self.runs = {run for run, count in runs.items() if count >= many}
        ends = Counter(end for words in rows for end in _ends(words))
        common = (end for end, count in ends.items() if count >= max(FEWEST + 1, ENDS_SHARE * len(rows)))
        self.ends = {end for end in common if len(_content(end[1:])) >= 3}

    def parted(self, text: str) -> tuple[str, str]:
        """The shared labels that a text opens with, and the rest."""
        start = 0
        for end, label in _labels(text):
            if label not in self.labels:
                break
            start = end
        return text[:start], text[start:]

    def without(self, text: str) -> str:
        """What is the text's own. One that would have hardly anything left stays as it is."""
        return self._split(text)[0]

    def read(self, title: str, body: str) -> str:
        """The title's own words, and on a second line the body's. A body may be all form, and then has none."""
        own = " ".join(self._own_and_lost(self.parted(body)[1])[0])
        return f"{self.without(title)}\n{own}" if own else self.without(title)

    def have_other_frames(self, first: str, second: str) -> bool:
        """Whether two titles' labels or shared words differ, as in "Python: sort it" and "Java: sort it"."""
        labels = [{label for _, label in _labels(text)} for text in (first, second)]
        lost = [self._split(text)[1] for text in (first, second)]
        return any(ours - theirs and theirs - ours for ours, theirs in (labels, lost))

    def _split(self, text: str) -> tuple[str, set[str]]:
        own, lost = self._own_and_lost(rest := self.parted(text)[1])
        return (" ".join(own), lost) if lost and len(_content(own)) >= 2 else (rest, set())

    def _own_and_lost(self, text: str) -> tuple[list[str], set[str]]:
        words, folded = text.split(), _folded(text)
        if not (self.runs or self.ends):
            return words, set()
        shared = {n + k for n, run in enumerate(_runs(folded)) if run in self.runs for k in range(RUN)}
        for side, *end in (end for end in _ends(folded) if end in self.ends):
            shared.update(range(len(end)) if side == "start" else range(len(words) - len(end), len(words)))
        return [word for n, word in enumerate(words) if n not in shared], {folded[n] for n in shared}


def after_common_start(first: str, second: str) -> tuple[str, str] | None:
    """What follows a long start, which may be all that an encoder has read of the two."""
    same = next((n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), len(first))
    start = first.rfind(" ", 0, same) + 1
    rests = first[start:], second[start:]
    return rests if start > LONG_START and all(_content([rest]) for rest in rests) else None


def _labels(text: str) -> Iterator[tuple[int, str]]:
    """Where each ends, and its form. A phrase before a colon is a label only if at least as much follows."""
    start = 0
    while (found := LABEL.match(text, start)) and (after := _content([text[found.end() :]])):
        if found[0][0] not in "[(" and len(_content([found[0]])) > len(after):
            return
        start = found.end()
        yield start, re.sub(r"\d+", "0", found[0].strip().lower())


def _folded(text: str) -> Words:
    return tuple(text.lower().split())


def _runs(words: Words) -> Iterator[int]:
    return (hash(words[n : n + RUN]) for n in range(len(words) - RUN + 1))


def _ends(words: Words) -> Iterator[Words]:
    for count in range(3, min(RUN, len(words) - 1)):
        yield from (("start", *words[:count]), ("end", *words[-count:]))


def _content(words: Iterable[str]) -> list[str]:
    return matching_words(" ".join(words)[:2000])
