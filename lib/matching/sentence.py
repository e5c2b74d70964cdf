"""Matchers that encode the whole sentence: SBERT and E5, in batches without padding."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import nn

from lib.data.text import matching_words, strip_accents
from lib.data.vectors import WordVectors
from lib.matching.search import Hits, Matcher, cosine_search
from lib.training.context import current
from lib.training.pretrained import Pretrained
from lib.training.resumable import resumable

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

LONGEST = 10_000  # characters of a question that are read, which is more than any encoder's tokens hold
BATCH_TOKENS = 2048
GROUP_TOKENS = 16 * BATCH_TOKENS  # the most that an interruption loses


@dataclass
class Sbert(Matcher):
    encoder: Pretrained
    cleaned: bool = False  # read the text without stop words and punctuation, as the report does
    prefix: str = ""

    @property
    def model(self) -> str:
        return self.encoder.name

    @cached_property
    def network(self) -> SentenceTransformer:
        return self.encoder.sentence_transformer()

    def text(self, question: str) -> str:
        question = question[:LONGEST]
        return self.prefix + (" ".join(matching_words(question)) if self.cleaned else question)

    def encode(self, texts: list[str], batch: int) -> np.ndarray:
        return self.network.encode(
            texts, batch_size=batch, normalize_embeddings=True, show_progress_bar=False
        )

    def embed(self, questions: Sequence[str]) -> np.ndarray:
        """Unit vectors. Texts with as many tokens go through together, so no time is spent on padding."""
        texts, context = [self.text(question) for question in questions], current()
        # Fine-tuning changes the weights' sum, so an interrupted step never gets vectors from before it.
        weights = context.checkpoints and sum(part.sum().item() for part in self.network.parameters())
        vectors: dict[int, np.ndarray] = {}
        for length, rows in self._by_length(texts):
            group = [texts[row] for row in rows]
            encode = partial(self.encode, group, max(1, BATCH_TOKENS // length))
            vectors.update(zip(rows, resumable([self.encoder.digest, weights, group], encode), strict=True))
            context.progress(len(vectors), len(texts))
        return np.array([vectors[row] for row in range(len(texts))], np.float32)

    def index(self, corpus: Sequence[str], vectors: np.ndarray | None = None) -> Self:
        """`vectors` are the corpus's embeddings, if they have been kept from an earlier time."""
        pieces = {piece.lstrip("▁Ġ").lower() for piece in self.encoder.tokenizer().get_vocab()}
        self.vocabulary = pieces.union(*map(self._words, corpus))
        self.corpus = self._blanked(corpus, self.embed(corpus) if vectors is None else vectors)
        return self

    def search(self, queries: Sequence[str], k: int) -> Hits:
        return cosine_search(self._blanked(queries, self.embed(queries)), self.corpus, k)

    def with_gradients(self, network: nn.Module, texts: np.ndarray) -> torch.Tensor:
        """Unit vectors to train on. Short and long texts go through apart, which saves most of the padding."""
        order = np.argsort([len(text) for text in texts], kind="stable")
        parts = []
        for rows in np.array_split(order, min(2, len(order))):
            tokens = self.network.tokenizer(
                texts[rows].tolist(), padding=True, truncation=True, max_length=128, return_tensors="pt"
            )
            parts.append(network(dict(tokens.to(self.network.device)))["sentence_embedding"])
        return nn.functional.normalize(torch.cat(parts)[np.argsort(order)], dim=1)

    def _by_length(self, texts: list[str]) -> Iterator[tuple[int, list[int]]]:
        groups, limit = defaultdict(list), self.network.max_seq_length
        for start in range(0, len(texts), 4096):  # a whole corpus's tokens would fill the memory
            tokens = self.network.tokenizer(texts[start : start + 4096], truncation=True, max_length=limit)
            for row, numbers in enumerate(tokens["input_ids"], start):
                groups[len(numbers)].append(row)
        for length, rows in groups.items():
            size = max(1, GROUP_TOKENS // length)
            yield from ((length, rows[start : start + size]) for start in range(0, len(rows), size))

    def _words(self, question: str) -> list[str]:
        return matching_words(strip_accents(question[:LONGEST]), drop_stop_words=self.cleaned)

    def _blanked(self, questions: Sequence[str], vectors: np.ndarray) -> np.ndarray:
        """An encoder gives even noise a vector. A text with no word that it or the corpus knows gets none."""
        known = [not self.vocabulary.isdisjoint(self._words(question)) for question in questions]
        return vectors * np.array(known)[:, None]


def derive_word_vectors(encoder: Pretrained, words: list[str], dimension: int) -> WordVectors:
    """Encode each word alone, and keep the leading principal components. Fewer columns are a smaller size."""
    vectors = Sbert(encoder).embed(words).astype(np.float64)
    vectors -= vectors.mean(axis=0)
    axes = np.linalg.eigh(vectors.T @ vectors)[1][:, ::-1][:, :dimension]
    matrix = vectors @ (axes * np.where(axes.sum(axis=0) < 0, -1, 1))  # an eigenvector's sign is arbitrary
    matrix *= 0.6 / max(matrix[:, :50].std(), 1e-12)  # about GloVe's spread
    return WordVectors(encoder.name, words, matrix.astype(np.float32))
