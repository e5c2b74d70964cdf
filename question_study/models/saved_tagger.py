"""The `best` tagger as a folder of JSON and safetensors. Unless compressed, it needs no download."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from lib.context import Context, current, device, using
from lib.data import Questions
from lib.encoders import FEW, PADDING, Pretrained
from question_study.legacy import format_1
from question_study.models import compression, light
from question_study.models.informative import TellingTokens
from question_study.models.linear import Linear
from question_study.models.saved import COMPRESSED, TAGGER, WHOLE
from question_study.models.small_network import SmallNetwork

LINEAR_ARRAYS = ("scales", "weights", "bias", "calibration")


class Parts(NamedTuple):
    neural: Any
    linear: Linear
    tags: tuple[str, ...]
    weights: np.ndarray  # those that join the two
    cooccurrence: np.ndarray
    stacker: SmallNetwork | None
    threshold: float | None  # format 1 has none


@dataclass
class SavedNetwork:
    """It answers in float32, and a few questions need no torch."""

    reader_: TellingTokens
    weights: dict[str, np.ndarray]  # those of a `PerTagEncoder`
    device: str

    @property
    def model(self) -> str:
        return self.reader_.model

    def logits(self, questions: Questions) -> np.ndarray:
        tokens = self.reader_.encode(questions)
        config = self.reader_.encoder.settings("config.json")
        if len(tokens) > FEW or not light.can_run(config, {name[8:] for name in self.weights}):
            from lib.training import predict

            return predict(self.network_, tokens, exactly=True)
        tokens = tokens[:, : (tokens != PADDING).sum(axis=1).max()]
        states = light.LightEncoder(config, lambda name: self.weights[f"encoder.{name}"])(
            tokens, tokens != PADDING
        )
        attention = np.where((tokens != PADDING)[..., None], states @ self.weights["head_queries"].T, -np.inf)
        each = states @ self.weights["head.weight"].T + self.weights["head.bias"]
        return (softmax(attention, axis=1) * each).sum(axis=1)

    @cached_property
    def network_(self) -> Any:
        import torch

        from question_study.models.per_tag import PerTagEncoder

        network = PerTagEncoder(self.reader_.encoder, len(self.weights["head.bias"]), blank=True)
        network.load_state_dict({name: torch.from_numpy(self.weights[name]) for name in network.state_dict()})
        with using(Context(self.device)):
            return network.to(device())


def can_hold(neural: Any, linear: Linear) -> bool:
    """The folder holds no code, so it serves only for the parts that `read` builds."""
    from lib.tagging.network import NetworkTagger
    from question_study.models.per_tag import PerTagEncoder

    kinds = type(neural), type(neural.network_), type(neural.reader_), type(linear)
    return kinds == (NetworkTagger, PerTagEncoder, TellingTokens, Linear)


def write(folder: Path, parts: Parts) -> None:
    reader, network = parts.neural.reader_, parts.neural.network_
    metadata = {
        "format_version": WHOLE,
        "tags": parts.tags,
        "threshold": parts.threshold,
        "encoder": {"name": reader.encoder.name, "revision": reader.encoder.revision},
        "tokens": reader.length,
        "word_values": reader.values,
        "linear_words": parts.linear.words,
    }
    arrays = {f"network.{name}": weight.cpu().numpy() for name, weight in network.state_dict().items()}
    arrays |= {f"linear.{name}": getattr(parts.linear, name) for name in LINEAR_ARRAYS}
    arrays |= {"joining": parts.weights, "company": parts.cooccurrence}
    arrays |= {f"second_look.{n}": array for n, array in enumerate(parts.stacker or ())}
    compact = {name: _compact(array) for name, array in arrays.items()}
    TAGGER.write(folder, metadata, compact, [reader.encoder.folder / name for name in TAGGER.beside])


def read(folder: Path) -> Parts:
    with TAGGER.opened(folder) as (metadata, arrays):
        if metadata["format_version"] == COMPRESSED:
            arrays = compression.expanded(metadata, arrays)
        return _assemble(metadata, arrays, folder)


def _compact(array: np.ndarray) -> np.ndarray:
    """Half precision, where that loses nothing."""
    half = array.astype(np.float16, order="C")
    return half if np.array_equal(half, array) else array.copy(order="C")


def _assemble(metadata: dict, stored: dict, folder: Path) -> Parts:
    arrays = {name: array.astype(np.float32, copy=False) for name, array in stored.items()}
    is_first = metadata["format_version"] == 1
    reader, linear = (format_1.Reader, format_1.LinearPart()) if is_first else (TellingTokens, Linear())
    encoder = Pretrained(str(folder))
    encoder.name, encoder.folder = metadata["encoder"]["name"], folder  # its weights are among the arrays
    weights = {name[8:]: array for name, array in arrays.items() if name.startswith("network.")}
    neural = SavedNetwork(
        reader(encoder, metadata["tokens"]).with_values(metadata["word_values"]), weights, current().device
    )

    linear.words, tags = metadata["linear_words"], tuple(metadata["tags"])
    for name in LINEAR_ARRAYS:
        setattr(linear, name, arrays[f"linear.{name}"])
    if not len(tags) == len(linear.bias) == len(weights["head.bias"]):
        raise ValueError("its parts have different tags")
    stacker = (
        SmallNetwork(*(arrays[f"second_look.{n}"] for n in range(4))) if "second_look.0" in arrays else None
    )
    cooccurrence = np.zeros((len(tags),) * 2, np.float32) if is_first else arrays["company"]
    return Parts(neural, linear, tags, arrays["joining"], cooccurrence, stacker, metadata.get("threshold"))
