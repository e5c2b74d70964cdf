"""The network that reads two questions as one text, so that each word can attend to the other question's."""

import torch
from torch import nn

from lib.encoders import Pretrained


class CrossEncoder(nn.Module):
    """It starts as the cosine of its two halves, which the encoder was pre-trained to make telling."""

    def __init__(self, encoder: Pretrained) -> None:
        super().__init__()
        self.encoder = encoder.transformer()
        self.encoder.get_input_embeddings().requires_grad_(False)
        self.head = nn.Linear(2 * self.encoder.config.hidden_size + 1, 1)
        with torch.no_grad():
            self.head.weight.zero_()[0, -1], self.head.bias[0] = 10, -8

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        """For each pair a row of tokens, and a row that says whose they are: 1, 2, or 0 for padding."""
        tokens, whose = pairs[..., : int((pairs[:, 1] > 0).sum(dim=1).max())].long().unbind(1)
        has_types = getattr(self.encoder.config, "type_vocab_size", 0) > 1
        types = {"token_type_ids": (whose == 2).long()} if has_types else {}
        states = self.encoder(tokens, attention_mask=(whose > 0).long(), **types).last_hidden_state.float()
        first, second = (
            (states * own[..., None]).sum(dim=1) / own.sum(dim=1, keepdim=True)
            for own in (whose == 1, whose == 2)
        )
        cosine = torch.cosine_similarity(first, second)[:, None]
        return self.head(torch.cat([states[:, 0], (first - second).abs(), cosine], dim=1))[:, 0]
