"""Pre-trained encoders: which one, and how to open it without a word of chatter or a pickle."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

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
