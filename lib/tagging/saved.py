"""The `best` tagger as a folder of JSON and safetensors, which needs no other file or download."""

import json
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from lib.errors import StudyError
from lib.pretrained import Pretrained
from lib.tagging.best import BestTagger
from lib.tagging.encoder import EncoderTagger
from lib.tagging.encoder_networks import EncoderNetwork
from lib.tagging.linear import Linear
from lib.training.context import current
from lib.training.loop import Recipe

FORMAT_VERSION = 1
LINEAR_ARRAYS = ("scales", "weights", "bias", "calibration")


def save_tagger(tagger: BestTagger, folder: Path) -> None:
    neural = tagger.neural
    about = {
        "format_version": FORMAT_VERSION,
        "tags": tagger.tags,
        "encoder": {"name": neural.encoder.name, "revision": neural.encoder.digest},
        "tokens": neural.tokens,
        "word_values": neural.values,
        "linear_words": tagger.linear.words,
    }
    arrays = {f"network.{name}": weight.cpu().numpy() for name, weight in neural.network.state_dict().items()}
    arrays |= {f"linear.{name}": getattr(tagger.linear, name) for name in LINEAR_ARRAYS}
    arrays = {name: _compact(array) for name, array in (arrays | {"joining": tagger.weights}).items()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tagger.safetensors").write_bytes(save(arrays))
    (folder / "tagger.json").write_text(json.dumps(about), encoding="utf-8")
    for name in ("config.json", "tokenizer.json"):
        (folder / name).write_bytes((neural.encoder.folder / name).read_bytes())


def load_tagger(folder: Path) -> BestTagger:
    try:
        about = json.loads((folder / "tagger.json").read_text(encoding="utf-8"))
        if about["format_version"] != FORMAT_VERSION:
            raise StudyError(
                f"{folder} holds a tagger of format {about['format_version']}, and this version of "
                f"question-study reads format {FORMAT_VERSION}. Upgrade question-study."
            )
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


def _assemble(about: dict, stored: dict, folder: Path) -> BestTagger:
    arrays = {name: array.astype(np.float32) for name, array in stored.items()}
    neural = EncoderTagger(
        encoder=Pretrained(about["encoder"]["name"], about["encoder"]["revision"], folder),
        tokens=about["tokens"],
        pooling="per-tag",
        choose_words=True,
        recipe=Recipe(epochs=0, batch=1),
    )
    neural.values = about["word_values"]
    network = EncoderNetwork(neural.transformer(blank=True), len(about["tags"]), neural.pooling)
    network.load_state_dict(
        {name: torch.from_numpy(arrays[f"network.{name}"]) for name in network.state_dict()}
    )
    neural.network = network.to(current().device)

    linear = Linear()
    linear.words = about["linear_words"]
    for name in LINEAR_ARRAYS:
        setattr(linear, name, arrays[f"linear.{name}"])
    tagger = BestTagger(neural, linear)
    tagger.tags, tagger.weights = tuple(about["tags"]), arrays["joining"]
    return tagger
