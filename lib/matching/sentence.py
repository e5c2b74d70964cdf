"""Matchers that encode the whole sentence: SBERT and E5, in batches without padding."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np

from lib.context import current, device
from lib.encoders import FEW, Pretrained
from lib.matching.embeddings import VectorStore
from lib.matching.search import Hits, Matcher, cosine_search, unit_rows
from lib.text import matching_words, strip_accents

if TYPE_CHECKING:
    import torch
    from sentence_transformers import SentenceTransformer
    from torch import nn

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
        """The model, to look at or to train. Once it is open, its vectors are no longer shared."""
        return self.encoder.sentence_transformer()

    def text(self, question: str) -> str:
        question = question[:LONGEST]
        return self.prefix + (" ".join(matching_words(question)) if self.cleaned else question)

    def embed(self, questions: Sequence[str]) -> np.ndarray:
        """Unit vectors. Texts with as many tokens go through together, so no time is spent on padding."""
        texts = [self.text(question) for question in questions]
        distinct = list(dict.fromkeys(texts))
        is_stock = type(self).network is Sbert.network and "network" not in vars(self)
        vectors = (self._embed_many if len(distinct) > FEW else self._embed_few)(distinct, is_stock)
        return np.array([vectors[text] for text in texts], np.float32)

    def index(self, corpus: Sequence[str], vectors: np.ndarray | None = None) -> Self:
        """`vectors` are the corpus's embeddings, if they have been kept from an earlier time."""
        pieces = {piece.lstrip("▁Ġ").lower() for piece in self.encoder.tokenizer().get_vocab()}
        words = [*map(self._words, corpus)]
        self.vocabulary = pieces.union(*words)
        has_words = np.array([bool(each) for each in words])
        self.corpus = (self.embed(corpus) if vectors is None else vectors) * has_words[:, None]
        return self

    def search(self, queries: Sequence[str], k: int) -> Hits:
        return cosine_search(self._blanked(queries, self.embed(queries)), self.corpus, k)

    def with_gradients(self, network: nn.Module, texts: np.ndarray) -> torch.Tensor:
        """Unit vectors to train on. Short and long texts go through apart, which saves most of the padding."""
        import torch

        order = np.argsort([len(text) for text in texts], kind="stable")
        parts = []
        for rows in np.array_split(order, min(2, len(order))):
            tokens = self.network.tokenizer(
                texts[rows].tolist(), padding=True, truncation=True, max_length=128, return_tensors="pt"
            )
            parts.append(network(dict(tokens.to(self.network.device)))["sentence_embedding"])
        return torch.nn.functional.normalize(torch.cat(parts)[np.argsort(order)], dim=1)

    @cached_property
    def _stock(self) -> SentenceTransformer:
        return self.encoder.sentence_transformer()

    def _embed_few(self, texts: list[str], is_stock: bool) -> dict[str, np.ndarray]:
        return dict(zip(texts, _encode(self._stock if is_stock else self.network, texts, 8), strict=True))

    def _embed_many(self, texts: list[str], is_stock: bool) -> dict[str, np.ndarray]:
        from lib.precision import precision_on

        context, precision = current(), precision_on("cpu") if device() == "cpu" else "float32"
        if is_stock and context.store:
            path = context.store.shared_folder("embeddings", precision, self.encoder) / "vectors.db"
        else:  # fine-tuning changes the weights' sum, so a resumed step never gets vectors from before it
            weights = 0 if is_stock else sum(part.sum().item() for part in self.network.parameters())
            path = context.checkpoints and context.checkpoints / f"{self.encoder.digest}-{weights}.db"
        vectors = (store := VectorStore(path)).get(texts)
        if missing := [text for text in texts if text not in vectors]:
            network = self._stock if is_stock else self.network
            if precision == "bfloat16":  # one that only reads needs no float32 weights
                network = copy.deepcopy(network).bfloat16()
            for length, group in _by_length(network, missing):
                vectors |= store.add(group, partial(_encode, network, batch=max(1, BATCH_TOKENS // length)))
                context.progress(len(vectors), len(texts))
        return vectors

    def _words(self, question: str) -> list[str]:
        return matching_words(strip_accents(question[:LONGEST]), drop_stop_words=self.cleaned)

    def _blanked(self, questions: Sequence[str], vectors: np.ndarray) -> np.ndarray:
        """An encoder gives even noise a vector. A text with no word that it or the corpus knows gets none."""
        known = [not self.vocabulary.isdisjoint(self._words(question)) for question in questions]
        return vectors * np.array(known)[:, None]


def _encode(network: SentenceTransformer, texts: list[str], batch: int) -> np.ndarray:
    found = network.encode(texts, batch_size=batch, show_progress_bar=False)
    return unit_rows(np.asarray(found, np.float32).reshape(len(texts), -1 if texts else 0))


def _by_length(network: SentenceTransformer, texts: list[str]) -> Iterator[tuple[int, list[str]]]:
    groups = defaultdict(list)
    for start in range(0, len(texts), 4096):  # a whole corpus's tokens would fill the memory
        part = texts[start : start + 4096]
        tokens = network.tokenizer(part, truncation=True, max_length=network.max_seq_length)["input_ids"]
        for text, numbers in zip(part, tokens, strict=True):
            groups[len(numbers)].append(text)
    for length, group in groups.items():
        size = max(1, GROUP_TOKENS // length)
        yield from ((length, group[start : start + size]) for start in range(0, len(group), size))
