"""The `best` tagger as a folder of JSON and safetensors, which needs no other file or download."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from lib.errors import StudyError
from lib.tagging import format_1
from lib.tagging.informative import TellingTokens
from lib.tagging.linear import Linear
from lib.tagging.serving import SavedNetwork
from lib.training import integrity
from lib.training.context import current
from lib.training.pretrained import Pretrained
from lib.training.small_network import SmallNetwork

FORMAT_VERSION = 2
FILES = ("tagger.json", "tagger.safetensors", "config.json", "tokenizer.json")
LINEAR_ARRAYS = ("scales", "weights", "bias", "calibration")


class Parts(NamedTuple):
    neural: Any
    linear: Linear
    tags: tuple[str, ...]
    weights: np.ndarray  # those that join the two
    company: np.ndarray
    second_look: SmallNetwork | None
    threshold: float | None  # format 1 has none


def can_hold(neural: Any, linear: Linear) -> bool:
    """The folder holds no code, so it serves only for the parts that `read` builds."""
    from lib.tagging.encoders import PerTagEncoder
    from lib.tagging.network import NetworkTagger

    kinds = type(neural), type(neural.network_), type(neural.reader_), type(linear)
    return kinds == (NetworkTagger, PerTagEncoder, TellingTokens, Linear)


def write(folder: Path, parts: Parts) -> None:
    reader, network = parts.neural.reader_, parts.neural.network_
    about = {
        "format_version": FORMAT_VERSION,
        "tags": parts.tags,
        "threshold": parts.threshold,
        "encoder": {"name": reader.encoder.name, "revision": reader.encoder.digest},
        "tokens": reader.length,
        "word_values": reader.values,
        "linear_words": parts.linear.words,
    }
    arrays = {f"network.{name}": weight.cpu().numpy() for name, weight in network.state_dict().items()}
    arrays |= {f"linear.{name}": getattr(parts.linear, name) for name in LINEAR_ARRAYS}
    arrays |= {"joining": parts.weights, "company": parts.company}
    arrays |= {f"second_look.{n}": array for n, array in enumerate(parts.second_look or ())}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tagger.safetensors").write_bytes(save({name: _compact(a) for name, a in arrays.items()}))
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
        integrity.verify(folder, FILES, is_sealed=about["format_version"] > 1)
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
    weights = {name[8:]: array for name, array in arrays.items() if name.startswith("network.")}
    neural = SavedNetwork(
        reader(encoder, about["tokens"]).with_values(about["word_values"]), weights, current().device
    )

    linear.words, tags = about["linear_words"], tuple(about["tags"])
    for name in LINEAR_ARRAYS:
        setattr(linear, name, arrays[f"linear.{name}"])
    if not len(tags) == len(linear.bias) == len(weights["head.bias"]):
        raise ValueError("its parts have different tags")
    second_look = (
        SmallNetwork(*(arrays[f"second_look.{n}"] for n in range(4))) if "second_look.0" in arrays else None
    )
    company = np.zeros((len(tags),) * 2, np.float32) if is_first else arrays["company"]
    return Parts(neural, linear, tags, arrays["joining"], company, second_look, about.get("threshold"))
