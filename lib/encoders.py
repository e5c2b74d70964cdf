"""Pre-trained encoders: finding one, opening it without a word of chatter or a pickle, and feeding it tokens."""

from __future__ import annotations

import hashlib
import inspect
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lib import StudyError
from lib.context import device
from lib.keys import Data, plain_digest

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer
    from tokenizers import Tokenizer
    from torch import Tensor

FEW = 64  # texts; up to so many are always read in float32
PADDING = -1
FILES = ["*.json", "vocab.txt", "model.safetensors", "*/model.safetensors"]
OTHER_FORMATS = ["onnx/*", "openvino/*", "coreml/*"]
# The profiles' models: the tested revision, which results and exports are tied to, and megabytes.
KNOWN = {
    "sentence-transformers/all-MiniLM-L6-v2": ("1110a243fdf4706b3f48f1d95db1a4f5529b4d41", 91),
    "sentence-transformers/all-mpnet-base-v2": ("e8c3b32edf5434bc2275fc9bab85f82640a19130", 439),
    "sentence-transformers/all-distilroberta-v1": ("842eaed40bee4d61673a81c92d5689a8fed7a09f", 331),
    "intfloat/e5-small-v2": ("ffb93f3bd4047442299a41ebb6fa998a38507c52", 134),
    "google-bert/bert-base-uncased": ("86b5e0934494bd15c9632b12f734a8a67f723594", 441),
    "answerdotai/ModernBERT-base": ("8949b909ec900327062f0ebf497f51aef5e6f0c8", 601),
}
NEEDED = ("config.json", "tokenizer.json", "model.safetensors")
SETTINGS = ("tokenizer_config.json", "sentence_bert_config.json")  # the second is a sentence model's
MODULES = "modules.json"  # a sentence model's parts, such as its pooling
SIGNS_OF_MODULES = (MODULES, "config_sentence_transformers.json", "sentence_bert_config.json", "1_Pooling")
OF_A_MODULE = {"Pooling": ["config.json"], "Dense": ["config.json", "model.safetensors"]}


class Pretrained(Data):
    """A model on the hub or in a folder. It is downloaded or read on first use."""

    def __init__(self, source: str) -> None:
        self.source, self.name = str(source), Path(source).name

    def __repr__(self) -> str:
        return f"Pretrained({self.name!r})"

    @property
    def _is_known(self) -> bool:
        """Then its revision says all, and a stored result can be shown without downloading it."""
        return self.source in KNOWN and not Path(self.source).is_dir()

    @cached_property
    def folder(self) -> Path:
        folder = Path(self.source) if Path(self.source).is_dir() else download(self.source)
        has_modules = self._is_known and "bert-base" not in self.source.lower()
        wanted = [*required_files(folder, has_modules), *SETTINGS[: self._is_known + has_modules]]
        if lacking := [name for name in wanted if not (folder / name).is_file()]:
            raise StudyError(f"The model in {folder} lacks {', '.join(lacking)}. Pickles are not loaded.")
        return folder

    @property
    def revision(self) -> str:
        """Its commit on the hub, or a hash of every file in its folder that could be read."""
        if not Path(self.source).is_dir():
            return KNOWN[self.source][0] if self._is_known else self.folder.name
        return _folder_digest(self.folder, tuple((path, path.stat().st_mtime_ns) for path in self._files()))

    @property
    def digest(self) -> str:
        """With the hub out of reach, its cache may hold only some of a model's files, so those count too."""
        files = [] if self._is_known else self._files()
        return plain_digest(self.revision, [path.relative_to(self.folder).as_posix() for path in files])

    def _files(self) -> list[Path]:
        return [
            path
            for path in sorted(self.folder.rglob("*"))
            if path.suffix in (".json", ".txt", ".model", ".safetensors")
        ]

    def tokenizer(self) -> Tokenizer:
        from tokenizers import Tokenizer

        with self.opening():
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

        with self.opening():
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
        with self.opening():
            return SentenceTransformer(str(self.folder), device=device(), model_kwargs=options)

    def settings(self, file: str) -> dict[str, Any]:
        with self.opening():
            return json.loads((self.folder / file).read_bytes())

    @contextmanager
    def opening(self) -> Iterator[None]:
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


@cache
def download(model: str, quietly: bool = True) -> Path:
    """The model's folder in the hub's cache. The hub's client finishes a download that was cut short."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    revision = KNOWN[model][0] if model in KNOWN else None
    try:
        with disable_progress_bars() if quietly else nullcontext():
            return Path(
                snapshot_download(
                    model, revision=revision, allow_patterns=FILES, ignore_patterns=OTHER_FORMATS
                )
            )
    except Exception as error:  # the client raises many kinds
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise StudyError(
            f"{model} is no folder, and can't be downloaded from the hub: {cause}.\n"
            f"To supply it by hand, copy the files of huggingface.co/{model} into a folder, and give that folder "
            "to each setting that names the model, as in --set small_model=FOLDER (--dry-run lists the settings)."
        ) from error


def required_files(folder: Path, has_modules: bool = False) -> list[str]:
    """Without its modules a sentence model still loads, and silently gives other vectors."""
    if not (has_modules or any((folder / name).exists() for name in SIGNS_OF_MODULES)):
        return [*NEEDED]
    try:
        modules = json.loads((folder / MODULES).read_bytes()) if (folder / MODULES).exists() else []
        kinds = {module["path"]: module["type"].rpartition(".")[2] for module in modules}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise StudyError(f"{folder / MODULES} is damaged. Remove it, and get the model again.") from error
    inner = [f"{path}/{name}" for path, kind in kinds.items() for name in OF_A_MODULE.get(kind, ())]
    return [*NEEDED, MODULES, *inner]


@cache
def _folder_digest(folder: Path, files: tuple[tuple[Path, int], ...]) -> str:
    content = hashlib.sha256()
    for path, _ in files:
        content.update(path.relative_to(folder).as_posix().encode())
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: content)
    return content.hexdigest()


def padded(rows: Iterable[list[int]], count: int, length: int) -> np.ndarray:
    """`count` rows of tokens, each cut or padded to `length`."""
    tokens = np.full((count, length), PADDING, dtype=np.int32)
    for target, row in zip(tokens, rows, strict=True):
        target[: len(row)] = row[:length]
    return tokens


def read(transformer: Any, tokens: Tensor) -> tuple[Any, Tensor]:
    """The transformer's output for padded tokens, and which of its positions hold a token."""
    tokens = tokens[:, : int((tokens != PADDING).sum(dim=1).max())]  # skip columns of padding alone
    is_token = tokens != PADDING
    return transformer(tokens.clamp(min=0).long(), attention_mask=is_token.long()), is_token
