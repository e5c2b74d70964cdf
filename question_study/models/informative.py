"""How much a word says about the tags, and how to spend few tokens on the words that say most."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from tokenizers import Tokenizer

from lib.data import Questions, count_words
from lib.encoders import Pretrained, padded
from lib.method import Method
from lib.text import tagging_words

BODY_CHARACTERS = 8000  # past this a body is mostly one log, repeated


def informativeness(present: csr_array, labels: np.ndarray) -> np.ndarray:
    """For each word (a column of `present`), how far its questions' tags are from the usual ones.

    Counts are lowered by one and smoothed, so that a word gains nothing from a single question.
    """
    usual = (labels.sum(axis=0) + 0.5) / len(labels)
    together = (present.T @ csr_array(labels, dtype=np.float32)).toarray()
    given_word = (np.maximum(together - 1, 0) + 10 * usual) / (present.sum(axis=0)[:, None] + 10)
    return (given_word * np.log(given_word / usual) - given_word + usual).sum(axis=1).astype(np.float32)


def word_values(questions: Questions, tokenizer: Tokenizer) -> dict[str, float]:
    """What each training word is worth: its informativeness, less if it takes many tokens."""
    texts = questions.table["title"] + " " + questions.table["text"].str[:BODY_CHARACTERS]
    words, present = count_words(list(dict.fromkeys(tagging_words(text))) for text in texts)
    common = np.flatnonzero(present.sum(axis=0) >= 3)
    words = [words[n] for n in common]
    values = informativeness(present[:, common], questions.labels)
    costs = [len(word) for word in tokenizer.encode_batch([f" {w}" for w in words], add_special_tokens=False)]
    return {w: float(value / cost**0.5) for w, value, cost in zip(words, values, costs, strict=True) if cost}


def telling_tokens(
    title: str,
    text: str,
    room: int,
    values: dict[str, float],
    tokens: Callable[[str], list[int]],
    split: Callable = tagging_words,
) -> list[int]:
    """The most valuable body words that fit in `room` tokens: each once, in their own order."""
    in_title = set(split(title))
    words = dict.fromkeys(split(text[:BODY_CHARACTERS]))
    candidates = [word for word in words if word in values and word not in in_title]
    kept = set()
    for word in sorted(candidates, key=values.__getitem__, reverse=True):
        if len(tokens(word)) <= room:
            kept.add(word)
            room -= len(tokens(word))
    return [token for word in candidates if word in kept for token in tokens(word)]


@dataclass
class TellingTokens(Method):
    """A reader that fills its tokens with the title, and then with the most telling words of the body."""

    encoder: Pretrained
    length: int
    split = staticmethod(tagging_words)
    before_word = " "  # to RoBERTa and its kin, a piece without one continues the word before

    @property
    def model(self) -> str:
        return f"{self.encoder.name}, {self.length} chosen tokens"

    def fit(self, train: Questions) -> Self:
        return self.with_values(word_values(train, self.encoder.tokenizer()))

    def with_values(self, values: dict[str, float]) -> Self:
        self.source, self.tokenizer, self.values = self.encoder, self.encoder.tokenizer(), values
        return self

    def encode(self, questions: Questions) -> np.ndarray:
        start, end = self.tokenizer.encode("").ids
        word_tokens = cache(lambda word: self._pieces(self.before_word + word))

        def chosen(title: str, text: str) -> list[int]:
            head = [start, *self._pieces(title)[: self.title_room(text)], end]
            room = self.length - len(head)
            return head + telling_tokens(title, text, room, self.values, word_tokens, self.split)

        rows = map(chosen, questions.table["title"], questions.table["text"])
        return padded(rows, len(questions), self.length)

    def title_room(self, body: str) -> int:
        return self.length * 2 // 3 if body else self.length - 2

    def _pieces(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids
