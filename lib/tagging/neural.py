"""What all neural taggers share: numbers in, the training loop, probabilities out."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import torch
from scipy.special import expit
from torch import nn

from lib.data.questions import Questions
from lib.tagging import metrics
from lib.training.loop import Recipe, predict, train

Item = TypeVar("Item")


@dataclass(kw_only=True)
class NeuralTagger:
    """A subclass says how to `build` its network and how to `encode` questions for it."""

    recipe: Recipe
    shuffled: bool = False  # train and score on the same words in a random order

    def build(self, questions: Questions) -> nn.Module:
        raise NotImplementedError

    def encode(self, questions: Questions) -> np.ndarray:
        raise NotImplementedError

    def fit(self, questions: Questions, validation: Questions) -> Self:
        torch.manual_seed(self.recipe.seed)
        self.network = self.build(questions)
        inputs, labels = torch.from_numpy(self.encode(questions)), torch.from_numpy(questions.labels)
        held_out = self.encode(validation)

        def loss(network: nn.Module, rows: np.ndarray) -> torch.Tensor:
            device = next(network.parameters()).device
            logits = network(inputs[rows].to(device))
            return nn.functional.binary_cross_entropy_with_logits(logits, labels[rows].to(logits))

        def validate() -> dict[str, float]:
            return metrics.scores(self._probabilities(held_out), validation.labels)

        self.history = train(self.network, len(questions), loss, self.recipe, validate)
        return self

    def probabilities(self, questions: Questions) -> np.ndarray:
        return self._probabilities(self.encode(questions))

    def _probabilities(self, inputs: np.ndarray) -> np.ndarray:
        # Float32 rounds a very sure answer to 1, which would cost a loss of 100 when wrong.
        return np.minimum(expit(predict(self.network, inputs)), np.float32(1 - 1e-7))


def shuffle(words: list[Item]) -> list[Item]:
    """A random order that depends on the words alone, so a question always gets the same one."""
    order = np.random.default_rng(zlib.crc32(repr(words).encode())).permutation(len(words))
    return [words[n] for n in order]
