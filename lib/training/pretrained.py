"""Pre-trained encoders: which one, and how to open it without a word of chatter or a pickle."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lib.training.context import current

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer
    from tokenizers import Tokenizer


@dataclass(frozen=True)
class Pretrained:
    """A model's files. `digest` is its revision on the hub, or a hash of its folder."""

    name: str
    digest: str = field(repr=False)
    folder: Path = field(repr=False)

    def tokenizer(self) -> Tokenizer:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def transformer(self, *, stock: bool = False, blank: bool = False) -> Any:
        """`AutoModel.from_pretrained`, without BERT's pooling layer and dropout unless `stock`.

        A `blank` one has random weights.
        """
        quieten()
        from transformers import AutoConfig, AutoModel

        config = AutoConfig.from_pretrained(self.folder)
        if not stock:  # within one epoch there is nothing to overfit, and dropout costs time
            config.hidden_dropout_prob = config.attention_probs_dropout_prob = 0.0
        if blank:
            return AutoModel.from_config(config, add_pooling_layer=stock)
        return AutoModel.from_pretrained(
            self.folder, config=config, add_pooling_layer=stock, use_safetensors=True
        )

    def sentence_transformer(self) -> SentenceTransformer:
        quieten()
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(
            str(self.folder), device=current().device, model_kwargs={"use_safetensors": True}
        )


def quieten() -> None:
    """Loading a model prints bars and tables, which would fill the notebooks."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
