"""Any PyTorch network as a tagger: numbers in, the training loop, probabilities out."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import safetensors.torch
import torch
from sklearn.base import clone
from torch import nn

from lib import training
from lib.context import Timer, current, flush_denormals
from lib.data import Questions, WordVectors
from lib.tagging import metrics
from lib.tagging.tagger import Tagger, sigmoid, with_validation

Item = TypeVar("Item")
SMALL = 2_000_000  # trained weights; a network of this size is always kept
flush_denormals()  # a notebook imports this before its first network computes


class NetworkTagger(Tagger):
    """Trains `network(reader.source, number of tags, **design)` on `loss(logits, labels)`.

    A `reader` has `fit(train)`, which sets the `source` of the network's inputs (word vectors or an
    encoder), and `encode(questions)`, which gives a row of numbers a question. `start(network, train,
    reader)` may set first weights. The other settings are those of `training.Recipe`, and
    `batch` may be a function of the number of training questions.
    """

    def __init__(
        self,
        network: Any,
        reader: Any,
        *,
        start: Callable | None = None,
        loss: Callable = nn.functional.binary_cross_entropy_with_logits,
        epochs: float = 3,
        batch: int | Callable[[int], int] = 64,
        rate: float = 1e-3,
        head_rate: float | None = None,
        warm_up: float = 0.0,
        checks: int = 0,
        patience: int = 0,
        min_steps: int = 0,
        most_epochs: float = 20,
        accumulate: int = 1,
        seed: int = 0,
        **design: Any,
    ) -> None:
        self.network, self.reader, self.start, self.loss = network, reader, start, loss
        self.design = dict(sorted(design.items()))  # so that their order is no edit
        self.epochs, self.batch, self.min_steps, self.most_epochs = epochs, batch, min_steps, most_epochs
        self.rate, self.head_rate, self.warm_up = rate, head_rate, warm_up
        self.checks, self.patience, self.accumulate, self.seed = checks, patience, accumulate, seed

    def __setattr__(self, name: str, value: Any) -> None:
        """`tagger.width = 8` would be lost in a copy, so it goes where `set_params` puts it."""
        is_design = "design" in vars(self) and name not in self._get_param_names()
        if is_design and name in {*self.design, *inspect.signature(self.network).parameters}:
            self.design[name] = value
        else:
            super().__setattr__(name, value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | self.design

    def set_params(self, **changes: Any) -> Self:
        arguments = inspect.signature(changes.get("network", self.network)).parameters
        for name in sorted((changes.keys() & {*arguments, *self.design}) - set(self._get_param_names())):
            self.design[name] = changes.pop(name)
        return super().set_params(**changes)

    def recipe(self, questions: int) -> training.Recipe:
        settings = {field.name: getattr(self, field.name) for field in dataclasses.fields(training.Recipe)}
        settings["batch"] = self.batch(questions) if callable(self.batch) else self.batch
        return training.Recipe(**settings)

    @property
    def model(self) -> str:
        """The network's `label`, filled in with its design. A part whose setting is empty is left out."""
        name = getattr(self.network, "__name__", type(self.network).__name__)
        design = {key: value.default for key, value in inspect.signature(self.network).parameters.items()}
        design |= self.design | {"reader": getattr(self.reader, "model", type(self.reader).__name__)}
        shown = {key: _in_words(value) for key, value in design.items()}
        label = getattr(self.network, "label", name + ", on {reader}").format(**shown)
        return ", ".join(part for part in label.split(", ") if not part.endswith(" "))

    def build(self, train: Questions) -> Self:
        """Set `reader_` and an untrained `network_`."""
        self.reader_ = clone(self.reader, safe=False).fit(train)
        torch.manual_seed(self.seed)
        if isinstance(self.network, nn.Module):
            self.network_ = copy.deepcopy(self.network)
        else:
            self.network_ = self.network(self.reader_.source, len(train.tags), **self.design)
        if self.start:
            self.start(self.network_, train, self.reader_)
        return self

    def fit(self, train: Questions, validation: Questions | None = None) -> Self:
        train, checked = with_validation(train, validation)
        self.build(train)
        inputs, labels = torch.from_numpy(self.reader_.encode(train)), torch.from_numpy(train.labels)
        held_out = self.reader_.encode(checked.unlabelled())

        def loss(network: nn.Module, rows: np.ndarray) -> torch.Tensor:
            device = next(network.parameters()).device
            logits = network(inputs[rows].to(device))
            return self.loss(logits, labels[rows].to(logits))

        def validate() -> dict[str, float]:
            found = sigmoid(training.predict(self.network_, held_out))
            scores = metrics.scores(found, checked.labels)
            at_checks[scores["bce"]] = found
            return scores

        at_checks: dict[float, np.ndarray] = {}
        self.history_ = training.train(self.network_, len(train), loss, self.recipe(len(train)), validate)
        if type(self) is NetworkTagger:  # a subclass may answer in another way than the checks did
            self.validated_ = at_checks.get(min(row.get("bce", np.inf) for row in self.history_))
        return self

    def logits(self, questions: Questions) -> np.ndarray:
        return training.predict(self.network_, self.reader_.encode(questions))

    def probabilities(self, questions: Questions) -> np.ndarray:
        return sigmoid(self.logits(questions))

    def save(self, folder: Path, even_if_large: bool) -> None:
        state = training.learned_state(self.network_)
        if sum(part.numel() for part in state.values()) > SMALL:
            if not even_if_large:
                return
            state |= {name: part.half() for name, part in state.items() if part.is_floating_point()}
        (folder / "weights.safetensors").write_bytes(safetensors.torch.save(state))

    def load(self, folder: Path, train: Questions) -> Self | None:
        if not (path := folder / "weights.safetensors").exists():
            return None
        kept, network = safetensors.torch.load_file(path), self.build(train).network_
        if kept.keys() != training.learned_state(network).keys():
            return None
        network.load_state_dict(kept, strict=False)
        return self


def _in_words(setting: Any) -> str:
    if isinstance(setting, tuple):
        return "-".join(map(str, setting))
    return setting.__name__.replace("_", " ") if hasattr(setting, "__name__") else str(setting)


def shuffle(words: list[Item]) -> list[Item]:
    """A random order that depends on the words alone, so a question always gets the same one."""
    order = np.random.default_rng(zlib.crc32(repr(words).encode())).permutation(len(words))
    return [words[n] for n in order]


def learned_once(learner: Any, train: Questions) -> WordVectors:
    """`learner.learn(train)`, shared by all the taggers that ask for it. Each is charged the time that it took."""
    context, timer = current(), Timer()
    if context.store is None:
        return learner.learn(train)
    with timer.running():
        entry = context.store.step(learner.name.split()[0], learn_vectors, learner, train)
    context.shared_seconds += max(0.0, entry.metadata["seconds"] - timer.seconds)
    context.shared_cpu_seconds += max(0.0, entry.metadata["cpu_seconds"] - timer.cpu_seconds)
    return WordVectors.load(entry.folder)


def learn_vectors(folder: Path, learner: Any, train: Questions) -> None:
    learner.learn(train).save(folder)
