"""Feeding tokens to a transformer, and the network of the `best` tagger."""

import re
from typing import Any

import torch
from torch import nn

from lib.errors import StudyError
from lib.tagging.informative import PADDING
from lib.training.pretrained import Pretrained

SCORING = re.compile(r"[._](query|key|q|k)(_lin|_proj|_bias)?\b|relative_attention_bias")


def read(transformer: Any, tokens: torch.Tensor) -> tuple[Any, torch.Tensor]:
    """The transformer's output for padded tokens, and which of its positions hold a token."""
    tokens = tokens[:, : int((tokens != PADDING).sum(dim=1).max())]  # skip columns of padding alone
    is_token = tokens != PADDING
    return transformer(tokens.clamp(min=0).long(), attention_mask=is_token.long()), is_token


def queries_and_keys(transformer: Any) -> list[tuple[nn.Parameter, torch.Tensor]]:
    """The weights that attention scores come from, each with those of its rows that do so.

    Each family of encoders names them in its own way, and some keep them in one matrix with the values.
    """
    found, width = [], transformer.config.hidden_size
    head = width // transformer.config.num_attention_heads
    for name, weight in transformer.named_parameters():
        rows = torch.arange(len(weight))
        if SCORING.search(name):
            found.append((weight, rows >= 0))
        elif ".Wqkv." in name:
            found.append((weight, rows < 2 * width))
        elif ".in_proj." in name:
            found.append((weight, rows // head % 3 < 2))
    if not found:
        raise StudyError(f"The queries and keys of a {transformer.config.model_type} model can't be found.")
    return found


def hold_at_zero(weight: nn.Parameter, rows: torch.Tensor) -> None:
    weight.data[rows] = 0
    if weight.requires_grad_(not rows.all()).requires_grad:
        kept = (~rows).view(-1, *[1] * (weight.dim() - 1))
        weight.register_hook(lambda gradient: gradient * kept.to(gradient.device))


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
