"""Networks over word pieces: a transformer with a tagging head, and a deep dense rival."""

from typing import Any

import torch
from torch import nn

PADDING = -1


def masked_mean(states: torch.Tensor, is_token: torch.Tensor) -> torch.Tensor:
    return (states * is_token[..., None]).sum(dim=1) / is_token.sum(dim=1, keepdim=True)


class EncoderNetwork(nn.Module):
    """A transformer, a way to pool its states, and a logit for each tag."""

    def __init__(self, encoder: Any, n_tags: int, pooling: str) -> None:
        super().__init__()
        self.encoder, self.pooling = encoder, pooling
        width = encoder.config.hidden_size
        self.head = nn.Linear(width, n_tags)
        if pooling == "per-tag":
            self.head_queries = nn.Parameter(torch.zeros(n_tags, width))

    def read(self, tokens: torch.Tensor) -> tuple[Any, torch.Tensor]:
        tokens = tokens[:, : int((tokens != PADDING).sum(dim=1).max())]  # skip columns of padding alone
        is_token = tokens != PADDING
        return self.encoder(tokens.clamp(min=0).long(), attention_mask=is_token), is_token

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        output, is_token = self.read(tokens)
        states = output.last_hidden_state
        if self.pooling == "cls":
            return self.head(output.pooler_output)
        if self.pooling == "mean":
            return self.head(masked_mean(states, is_token))
        # Each tag attends to the tokens that speak for it, so one word can decide a rare tag.
        attention = (states @ self.head_queries.T).masked_fill(~is_token[..., None], -torch.inf)
        return (attention.softmax(dim=1) * self.head(states)).sum(dim=1)

    @torch.no_grad()
    def start_from_names(self, names: torch.Tensor, log_odds: torch.Tensor) -> None:
        """Start as "the prior, plus how much the text resembles the tag's name"."""
        output, is_token = self.eval().read(names)
        meanings = masked_mean(output.last_hidden_state, is_token)
        directions = nn.functional.normalize(meanings - meanings.mean(dim=0), dim=1)
        self.head.weight.copy_(directions)
        self.head.bias.copy_(log_odds)
        if self.pooling == "per-tag":
            self.head_queries.copy_(directions / 2)


def replace_attention_with_average(encoder: Any) -> None:
    """With every query fixed at zero, all tokens score alike, and attention is a plain average."""
    for layer in encoder.encoder.layer:
        for weight in [*layer.attention.self.query.parameters(), *layer.attention.self.key.parameters()]:
            weight.requires_grad_(False).zero_()


class DeepDense(nn.Module):
    """The mean of the token embeddings, then residual blocks of two dense layers each."""

    def __init__(self, embeddings: torch.Tensor, layers: int, log_odds: torch.Tensor) -> None:
        super().__init__()
        width = embeddings.shape[1]
        self.embedding = nn.Embedding.from_pretrained(embeddings)
        self.entry, self.exit = nn.LayerNorm(width), nn.LayerNorm(width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
            for _ in range(layers // 2)
        )
        self.head = nn.Linear(width, len(log_odds))
        self.head.bias.data = log_odds

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        state = self.entry(masked_mean(self.embedding(tokens.clamp(min=0)), tokens != PADDING))
        for block in self.blocks:
            state = state + block(state) / len(self.blocks) ** 0.5  # keeps a deep sum's size in check
        return self.head(self.exit(state))
