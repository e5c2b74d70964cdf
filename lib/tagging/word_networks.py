"""The dense networks and BiLSTMs, which read fixed word vectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import torch
from torch import nn

from lib.data.questions import Questions
from lib.data.text import BODY_WORDS, TITLE_WORDS
from lib.data.vectors import WordVectors
from lib.tagging.base import log_odds
from lib.tagging.neural import NeuralTagger, shuffle

PADDING, UNKNOWN = 0, 1  # the first two rows of the embedding table
SMALL, LARGE = (512, 256), (2048, 1024, 512, 256)


class Flatten(nn.Module):
    """The report's dense input: all word vectors, padding included, end to end."""

    def forward(self, vectors: torch.Tensor, is_word: torch.Tensor) -> torch.Tensor:
        return vectors.flatten(1)


def masked_max(states: torch.Tensor, is_word: torch.Tensor) -> torch.Tensor:
    """Each feature's largest value over the real words; zero for a text without any."""
    return states.masked_fill(~is_word[..., None], -torch.inf).max(dim=1).values.nan_to_num(neginf=0.0)


class PooledWords(nn.Module):
    """The dense network's repair: one layer applied to every word, then the maximum over words."""

    def __init__(self, dimension: int, width: int) -> None:
        super().__init__()
        self.each_word = nn.Linear(dimension, width)

    def forward(self, vectors: torch.Tensor, is_word: torch.Tensor) -> torch.Tensor:
        return masked_max(self.each_word(vectors), is_word).relu()


class BiLstm(nn.Module):
    """Reads the padded text both ways. `summary` says which of its states go on."""

    def __init__(self, dimension: int, width: int, layers: int, summary: str) -> None:
        super().__init__()
        self.lstm = nn.LSTM(dimension, width, layers, batch_first=True, bidirectional=True)
        self.summary = summary

    def forward(self, vectors: torch.Tensor, is_word: torch.Tensor) -> torch.Tensor:
        states, (final, _) = self.lstm(vectors)
        if self.summary == "forward-state":  # one direction's final state, after all the padding
            return final[-2]
        if self.summary == "last-step":  # both directions' outputs at the last, padded, step
            return states[:, -1]
        if self.summary == "final-states":  # the backward direction ends on the title
            return torch.cat([final[-2], final[-1]], dim=1)
        return masked_max(states, is_word)


class WordNetwork(nn.Module):
    """Word numbers to vectors, a `reader` to one vector a question, dense layers to a logit a tag."""

    def __init__(self, table: np.ndarray, reader: nn.Module, widths: Sequence[int], tanh: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding.from_pretrained(torch.from_numpy(table))
        self.reader = reader
        layers = []
        for inputs, outputs in pairwise(widths):
            layers += [nn.Linear(inputs, outputs), nn.Tanh() if tanh else nn.ReLU()]
        self.head = nn.Sequential(*layers[:-1])

    def forward(self, words: torch.Tensor) -> torch.Tensor:
        return self.head(self.reader(self.embedding(words), words != PADDING))


@dataclass(kw_only=True)
class WordTagger(NeuralTagger):
    vectors: WordVectors
    reader: Literal["flatten", "pooled-words", "forward-state", "last-step", "final-states", "pooled-states"]
    hidden: tuple[int, ...] = ()
    tanh: bool = False
    width: int = 0  # of the reader: one direction of the LSTM, or the layer on each word
    layers: int = 1
    words: int = TITLE_WORDS + BODY_WORDS
    prior_bias: bool = False

    @property
    def model(self) -> str:
        readers = {
            "flatten": f"{self.words * self.vectors.dimension:,} inputs",
            "pooled-words": "pooled words",
        }
        reader = readers.get(self.reader, f"{self.layers} x {self.width} BiLSTM")
        dense = f", dense {'-'.join(map(str, self.hidden))}" if self.hidden else ""
        return f"{reader}{dense}, on {self.vectors.name}"

    def build(self, questions: Questions) -> WordNetwork:
        dimension = self.vectors.dimension
        reader: nn.Module
        if self.reader == "flatten":
            reader, width = Flatten(), self.words * dimension
        elif self.reader == "pooled-words":
            reader, width = PooledWords(dimension, self.width), self.width
        else:
            reader = BiLstm(dimension, self.width, self.layers, self.reader)
            width = self.width if self.reader == "forward-state" else 2 * self.width
        padding, _ = self.vectors.lookup(["0"])  # the report pads with the word "0"
        table = np.vstack([padding, np.zeros_like(padding), self.vectors.matrix])
        network = WordNetwork(table, reader, [width, *self.hidden, len(questions.tags)], self.tanh)
        if self.prior_bias:
            network.head[-1].bias.data = torch.from_numpy(log_odds(questions.labels))  # type: ignore[union-attr]
        return network

    def encode(self, questions: Questions) -> np.ndarray:
        """Word numbers, not vectors: only one batch is ever expanded."""
        numbers = np.full((len(questions), self.words), PADDING, dtype=np.int32)
        position = self.vectors.position
        for row, text in zip(numbers, questions.table["words"], strict=True):
            words = text.split()[: self.words]
            words = shuffle(words) if self.shuffled else words
            row[: len(words)] = [position[word] + 2 if word in position else UNKNOWN for word in words]
        return numbers
