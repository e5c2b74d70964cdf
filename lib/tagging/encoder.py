"""Taggers that fine-tune an encoder of the BERT family."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch

from lib.data.questions import Questions
from lib.pretrained import Pretrained, quieten
from lib.tagging.base import log_odds
from lib.tagging.encoder_networks import PADDING, DeepDense, EncoderNetwork, replace_attention_with_average
from lib.tagging.informative import telling_tokens, word_values
from lib.tagging.neural import NeuralTagger, shuffle

if TYPE_CHECKING:
    from tokenizers import Tokenizer


@dataclass(kw_only=True)
class EncoderTagger(NeuralTagger):
    """With `pooling="cls"` this is the report's stock BERT; the other poolings come with the quick recipe."""

    encoder: Pretrained
    tokens: int
    pooling: Literal["cls", "mean", "per-tag"] = "mean"
    choose_words: bool = False  # fill the tokens with the most telling words, not the first ones
    attention: bool = True
    random_weights: bool = False

    @property
    def model(self) -> str:
        changes = ", no attention" * (not self.attention) + ", random weights" * self.random_weights
        return f"{self.encoder.name}, {self.tokens} {'chosen ' * self.choose_words}tokens{changes}"

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return self.encoder.tokenizer()

    def transformer(self, *, blank: bool = False) -> Any:
        quieten()
        from transformers import AutoConfig, AutoModel

        stock = self.pooling == "cls"
        config = AutoConfig.from_pretrained(self.encoder.folder)
        if not stock:  # within one epoch there is nothing to overfit, and dropout costs time
            config.hidden_dropout_prob = config.attention_probs_dropout_prob = 0.0
        if blank:
            return AutoModel.from_config(config, add_pooling_layer=stock)
        transformer = AutoModel.from_pretrained(
            self.encoder.folder, config=config, add_pooling_layer=stock, use_safetensors=True
        )
        transformer.get_input_embeddings().requires_grad_(stock)
        return transformer

    def build(self, questions: Questions) -> torch.nn.Module:
        if self.choose_words:
            self.values = word_values(questions, self.tokenizer)
        network = EncoderNetwork(
            self.transformer(blank=self.random_weights), len(questions.tags), self.pooling
        )
        if not self.attention:
            replace_attention_with_average(network.encoder)
        if self.pooling != "cls":
            names = [self.tokenizer.encode(tag.replace("-", " ")).ids for tag in questions.tags]
            padded = torch.from_numpy(self._padded(names, len(names)))
            network.start_from_names(padded, torch.from_numpy(log_odds(questions.labels)))
        return network

    def encode(self, questions: Questions) -> np.ndarray:
        start, end = self.tokenizer.encode("").ids
        pairs = zip(questions.table["title"], questions.table["text"], strict=True)
        if not self.choose_words:
            rows = ([start, *self._first_tokens(f"{title} {text}"), end] for title, text in pairs)
            return self._padded(rows, len(questions))

        def chosen(title: str, text: str) -> list[int]:
            head = [start, *self._pieces(title)[: self.tokens // 2], end]
            return head + telling_tokens(title, text, self.tokens - len(head), self.values, self._word_tokens)

        return self._padded((chosen(title, text) for title, text in pairs), len(questions))

    @cached_property
    def _word_tokens(self) -> dict[str, list[int]]:
        return {word: self._pieces(word) for word in self.values}

    def _pieces(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def _first_tokens(self, text: str) -> list[int]:
        """Shuffling comes after clipping and moves whole words, so it changes the order and nothing else."""
        start = " ".join(text.split(maxsplit=self.tokens)[: self.tokens])
        encoded = self.tokenizer.encode(start, add_special_tokens=False)
        words: dict[int | None, list[int]] = {}
        for word, token in zip(encoded.word_ids, encoded.ids[: self.tokens - 2], strict=False):
            words.setdefault(word, []).append(token)
        ordered = list(words.values())
        return [token for word in (shuffle(ordered) if self.shuffled else ordered) for token in word]

    def _padded(self, rows: Iterable[list[int]], count: int) -> np.ndarray:
        tokens = np.full((count, self.tokens), PADDING, dtype=np.int32)
        for padded, row in zip(tokens, rows, strict=True):
            padded[: len(row)] = row[: self.tokens]
        return tokens


@dataclass(kw_only=True)
class DeepDenseTagger(EncoderTagger):
    """Depth without attention: it reads the encoder's tokens and keeps only their embeddings."""

    layers: int = 72

    @property
    def model(self) -> str:
        return f"{self.layers} dense layers on {self.encoder.name}'s embeddings, {self.tokens} tokens"

    def build(self, questions: Questions) -> torch.nn.Module:
        embeddings = self.transformer().get_input_embeddings().weight.detach()
        return DeepDense(embeddings, self.layers, torch.from_numpy(log_odds(questions.labels)))
