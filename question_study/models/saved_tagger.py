"""The `best` tagger as a folder of JSON and safetensors. Unless compressed, it needs no download."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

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
        is_token = tokens != PADDING
        states = light.LightEncoder(config, lambda name: self.weights[f"encoder.{name}"])(tokens, is_token)
        attention = np.where(is_token[..., None], states @ self.weights["head_queries"].T, -np.inf)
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


def write(folder: Path, tagger: Any) -> None:
    """Save a fitted `Ensemble`."""
    reader, network = tagger.neural.reader_, tagger.neural.network_
    metadata = {
        "format_version": WHOLE,
        "tags": tagger.tags,
        "threshold": tagger.threshold,
        "encoder": {"name": reader.encoder.name, "revision": reader.encoder.revision},
        "tokens": reader.length,
        "word_values": reader.values,
        "linear_words": tagger.linear.words,
    }
    arrays = {f"network.{name}": weight.cpu().numpy() for name, weight in network.state_dict().items()}
    arrays |= {f"linear.{name}": getattr(tagger.linear, name) for name in LINEAR_ARRAYS}
    arrays |= {"joining": tagger.weights, "company": tagger.cooccurrence}
    arrays |= {f"second_look.{n}": array for n, array in enumerate(tagger.stacker or ())}
    compact = {name: _compact(array) for name, array in arrays.items()}
    TAGGER.write(folder, metadata, compact, [reader.encoder.folder / name for name in TAGGER.beside])


def _compact(array: np.ndarray) -> np.ndarray:
    """Half precision, where that loses nothing."""
    half = array.astype(np.float16)
    return half if np.array_equal(half, array) else array


def read(folder: Path, into: Any) -> None:
    """Give an `Ensemble` all that the saved one had learned."""
    with TAGGER.opened(folder) as (metadata, stored):
        if metadata["format_version"] == COMPRESSED:
            stored = compression.expanded(metadata, stored)
        arrays = {name: array.astype(np.float32, copy=False) for name, array in stored.items()}
        is_first = metadata["format_version"] == 1  # it has no threshold and no co-occurrences

        encoder = Pretrained(str(folder))
        encoder.name, encoder.folder = metadata["encoder"]["name"], folder  # its weights are among the arrays
        reader = (format_1.Reader if is_first else TellingTokens)(encoder, metadata["tokens"])
        weights = {name[8:]: array for name, array in arrays.items() if name.startswith("network.")}
        into.neural = SavedNetwork(reader.with_values(metadata["word_values"]), weights, current().device)

        into.linear = format_1.LinearPart() if is_first else Linear()
        into.linear.words, into.tags = metadata["linear_words"], tuple(metadata["tags"])
        for name in LINEAR_ARRAYS:
            setattr(into.linear, name, arrays[f"linear.{name}"])
        if not len(into.tags) == len(into.linear.bias) == len(weights["head.bias"]):
            raise ValueError("its parts have different tags")

        into.weights, into.threshold, into.stacker = arrays["joining"], metadata.get("threshold"), None
        into.cooccurrence = np.zeros((len(into.tags),) * 2, np.float32) if is_first else arrays["company"]
        if "second_look.0" in arrays:
            into.stacker = SmallNetwork(*(arrays[f"second_look.{n}"] for n in range(4)))
