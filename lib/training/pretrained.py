"""Pre-trained encoders: which one, and how to open it without a word of chatter or a pickle."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lib.errors import StudyError
from lib.training.context import device

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer
    from tokenizers import Tokenizer

    from lib.training.light import LightEncoder


@dataclass(frozen=True)
class Pretrained:
    """A model's files. `digest` is its revision on the hub, or a hash of its folder."""

    name: str
    digest: str = field(repr=False)
    folder: Path = field(repr=False)
    is_plain: bool = field(default=False, repr=False)  # known to give the mean of `light`'s states

    def tokenizer(self) -> Tokenizer:
        from tokenizers import Tokenizer

        with self._opening():
            tokenizer = Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def transformer(self, *, stock: bool = False, blank: bool = False) -> Any:
        """`AutoModel.from_pretrained` in float32, without a pooling layer and dropout unless `stock`.

        A `blank` one has random weights.
        """
        quieten()
        from transformers import MODEL_MAPPING, AutoConfig, AutoModel

        with self._opening():
            config = AutoConfig.from_pretrained(self.folder)
            if not stock:  # within one epoch there is nothing to overfit, and dropout costs time
                config.update({key: 0.0 for key, rate in vars(config).items() if "dropout" in key and rate})
            options: dict[str, Any] = {"dtype": "float32"}
            if "add_pooling_layer" in inspect.signature(MODEL_MAPPING[type(config)]).parameters:  # type: ignore[arg-type]
                options["add_pooling_layer"] = stock
            if blank:
                return AutoModel.from_config(config, **options)
            return AutoModel.from_pretrained(self.folder, config=config, use_safetensors=True, **options)

    def sentence_transformer(self) -> SentenceTransformer:
        quieten()
        from sentence_transformers import SentenceTransformer

        options = {"use_safetensors": True, "dtype": "float32"}
        with self._opening():
            return SentenceTransformer(str(self.folder), device=device(), model_kwargs=options)

    def light(self, trained: dict[str, np.ndarray] | None = None) -> LightEncoder:
        """The same in NumPy, for a model that `is_plain`, with any `trained` weights in the place of its own."""
        from lib.training.light import LightEncoder

        # The library would copy each weight, which for a large model takes longer than using it.
        with self._opening():
            file = np.asarray(np.memmap(self.folder / "model.safetensors", np.uint8, "r"))
            start = 8 + int(file[:8].view("<u8")[0])
            header = json.loads(file[8:start].tobytes())

        def weight(name: str) -> np.ndarray:
            if trained and name in trained:
                return trained[name].astype(np.float32)
            with self._opening():
                first, last = header[name]["data_offsets"]
                return np.require(
                    file[start + first : start + last].view("<f4").reshape(header[name]["shape"]), None, "A"
                )

        return LightEncoder(self.settings("config.json"), weight)

    def settings(self, file: str) -> dict[str, Any]:
        with self._opening():
            return json.loads((self.folder / file).read_bytes())

    @contextmanager
    def _opening(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # on damaged files the libraries raise errors of every type
            cause = str(error).strip().partition("\n")[0][:200]
            raise StudyError(
                f"The model {self.name} in {self.folder} is damaged, or is no text encoder ({cause})."
            ) from error


def quieten() -> None:
    """Loading a model prints bars and tables, which would fill the notebooks."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
