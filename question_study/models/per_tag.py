"""The network of the `best` tagger."""

import torch
from torch import nn

from lib.encoders import Pretrained, read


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
