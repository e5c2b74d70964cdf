"""The `best` tagger as a folder of JSON and safetensors, which needs no other file or download."""

import json
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from lib.errors import StudyError
from lib.tagging import format_1
from lib.tagging.encoders import PerTagEncoder
from lib.tagging.informative import TellingTokens
from lib.tagging.linear import Linear
from lib.tagging.network import NetworkTagger
from lib.training import integrity
from lib.training.context import current
from lib.training.pretrained import Pretrained

FORMAT_VERSION = 2
FILES = ("tagger.json", "tagger.safetensors", "config.json", "tokenizer.json")
LINEAR_ARRAYS = ("scales", "weights", "bias", "calibration")
Parts = tuple[NetworkTagger, Linear, tuple[str, ...], np.ndarray]  # and the tags, and the joining weights


def can_hold(neural: NetworkTagger, linear: Linear) -> bool:
    """The folder holds no code, so it serves only for the parts that `read` builds."""
    kinds = type(neural), type(neural.network_), type(neural.reader_), type(linear)
    return kinds == (NetworkTagger, PerTagEncoder, TellingTokens, Linear)


def write(
    folder: Path, neural: NetworkTagger, linear: Linear, tags: tuple[str, ...], joining: np.ndarray
) -> None:
    reader = neural.reader_
    about = {
        "format_version": FORMAT_VERSION,
        "tags": tags,
        "encoder": {"name": reader.encoder.name, "revision": reader.encoder.digest},
        "tokens": reader.length,
        "word_values": reader.values,
        "linear_words": linear.words,
    }
    arrays = {
        f"network.{name}": weight.cpu().numpy() for name, weight in neural.network_.state_dict().items()
    }
    arrays |= {f"linear.{name}": getattr(linear, name) for name in LINEAR_ARRAYS}
    arrays = {name: _compact(array) for name, array in (arrays | {"joining": joining}).items()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tagger.safetensors").write_bytes(save(arrays))
    (folder / "tagger.json").write_text(json.dumps(about), encoding="utf-8")
    for name in ("config.json", "tokenizer.json"):
        (folder / name).write_bytes((reader.encoder.folder / name).read_bytes())
    integrity.seal(folder, FILES)


def read(folder: Path) -> Parts:
    try:
        about = json.loads((folder / "tagger.json").read_text(encoding="utf-8"))
        if about["format_version"] > FORMAT_VERSION:
            raise StudyError(
                f"{folder} holds a tagger of format {about['format_version']}, and this version of "
                f"question-study reads formats up to {FORMAT_VERSION}. Upgrade question-study."
            )
        integrity.verify(folder, FILES, about["format_version"])
        for name in ("config.json", "tokenizer.json"):
            json.loads((folder / name).read_bytes())
        return _assemble(about, load_file(folder / "tagger.safetensors"), folder)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise StudyError(
            f"{folder} is not a whole saved tagger ({error}). `question-study run --only 04` writes it again."
        ) from error


def _compact(array: np.ndarray) -> np.ndarray:
    """Half precision, where that loses nothing."""
    half = array.astype(np.float16, order="C")
    return half if np.array_equal(half, array) else array.copy(order="C")


def _assemble(about: dict, stored: dict, folder: Path) -> Parts:
    arrays = {name: array.astype(np.float32) for name, array in stored.items()}
    integrity.require_finite(*arrays.values())
    is_first = about["format_version"] == 1
    reader, linear = (format_1.Reader, format_1.LinearPart()) if is_first else (TellingTokens, Linear())
    encoder = Pretrained(about["encoder"]["name"], about["encoder"]["revision"], folder)
    neural = NetworkTagger(PerTagEncoder, reader(encoder, about["tokens"]))
    neural.reader_ = neural.reader.with_values(about["word_values"])
    network = PerTagEncoder(encoder, len(about["tags"]), blank=True)
    network.load_state_dict(
        {name: torch.from_numpy(arrays[f"network.{name}"]) for name in network.state_dict()}
    )
    neural.network_ = network.to(current().device)

    linear.words = about["linear_words"]
    for name in LINEAR_ARRAYS:
        setattr(linear, name, arrays[f"linear.{name}"])
    return neural, linear, tuple(about["tags"]), arrays["joining"]
