"""The network of a saved tagger. It answers in float32, and a few questions need no torch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from lib.data.questions import Questions
from lib.tagging.informative import PADDING, TellingTokens
from lib.training import light
from lib.training.context import Context, device, using


@dataclass
class SavedNetwork:
    reader_: TellingTokens
    weights: dict[str, np.ndarray]  # those of a `PerTagEncoder`
    device: str

    @property
    def model(self) -> str:
        return self.reader_.model

    def logits(self, questions: Questions) -> np.ndarray:
        tokens = self.reader_.encode(questions)
        config = self.reader_.encoder.settings("config.json")
        if len(tokens) > light.FEW or not light.can_run(config, {name[8:] for name in self.weights}):
            from lib.training.loop import predict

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

        from lib.tagging.encoders import PerTagEncoder

        network = PerTagEncoder(self.reader_.encoder, len(self.weights["head.bias"]), blank=True)
        network.load_state_dict({name: torch.from_numpy(self.weights[name]) for name in network.state_dict()})
        with using(Context(self.device)):
            return network.to(device())
