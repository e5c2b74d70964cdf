"""Feeding tokens to a transformer, and the network of the `best` tagger."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import nn

from lib.training.pretrained import Pretrained

PADDING = -1


def padded(rows: Iterable[list[int]], count: int, length: int) -> np.ndarray:
    """`count` rows of tokens, each cut or padded to `length`."""
    tokens = np.full((count, length), PADDING, dtype=np.int32)
    for target, row in zip(tokens, rows, strict=True):
        target[: len(row)] = row[:length]
    return tokens


def read(transformer: Any, tokens: torch.Tensor) -> tuple[Any, torch.Tensor]:
    """The transformer's output for padded tokens, and which of its positions hold a token."""
    tokens = tokens[:, : int((tokens != PADDING).sum(dim=1).max())]  # skip columns of padding alone
    is_token = tokens != PADDING
    return transformer(tokens.clamp(min=0).long(), attention_mask=is_token), is_token


class PerTagEncoder(nn.Module):
    """Each tag attends to the tokens that speak for it, so one word can decide a rare tag."""

    label = "{reader}"

    def __init__(self, encoder: Pretrained, tags: int, blank: bool = False) -> None:
        super().__init__()
        self.encoder = encoder.transformer(blank=blank)
        self.encoder.get_input_embeddings().requires_grad_(False)
        width = self.encoder.config.hidden_size
        self.head = nn.Linear(width, tags)
        self.head_queries = nn.Parameter(torch.zeros(tags, width))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        output, is_token = read(self.encoder, tokens)
        states = output.last_hidden_state
        attention = (states @ self.head_queries.T).masked_fill(~is_token[..., None], -torch.inf)
        return (attention.softmax(dim=1) * self.head(states)).sum(dim=1)
