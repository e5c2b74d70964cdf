"""Training a cross-encoder on labelled pairs, and putting pairs to it."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd

from lib.context import current, device
from lib.encoders import FEW, Pretrained
from lib.matching.embeddings import VectorStore
from lib.matching.search import unit_rows
from lib.method import Method
from question_study.models.features import overlap, wording
from question_study.models.light import is_plain, light_encoder

TOKENS = 64  # of both questions together
HARD = 0.3  # a pair that is no duplicate teaches something if it shares this much of its words


@dataclass
class PairReader(Method):
    """With no `pairs` to train on, or only one kind, it says nothing: its log-odds are zero."""

    encoder: Pretrained
    pairs: int
    rate: float = 1e-4
    seed: int = 0

    @cached_property
    def weights(self) -> dict[str, np.ndarray]:
        """Those that training has changed."""
        return {}

    def fit(self, rows: pd.DataFrame) -> Self:
        from torch import cat, nn, tensor

        from lib import training
        from question_study.models.duplicates.cross_encoder import CrossEncoder

        labelled = zip(rows["question1"], rows["question2"], rows["is_duplicate"], strict=True)
        hard = (
            row for row in labelled if row[2] or overlap(*(wording(text).content for text in row[:2])) >= HARD
        )
        chosen = list(islice(hard, self.pairs))
        if len({label for *_, label in chosen}) < 2:
            return self
        inputs, labels = self._tokens([row[:2] for row in chosen]), tensor([float(row[2]) for row in chosen])

        def loss(network: nn.Module, rows: np.ndarray) -> Any:
            rows, device = rows[_shortest_first(inputs[rows])], next(network.parameters()).device
            thirds = np.array_split(rows, min(3, len(rows)))  # which saves most of the padding
            logits = cat([network(tensor(inputs[third], device=device)) for third in thirds])
            return nn.functional.binary_cross_entropy_with_logits(logits, labels[rows].to(device))

        network = CrossEncoder(self.encoder)
        self.history_ = training.train(
            network, len(chosen), loss, training.Recipe(1, 32, self.rate, 2e-3, 0.06, seed=self.seed)
        )
        self.weights = {name: w.half().numpy() for name, w in training.learned_state(network).items()}
        return self

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """Log-odds, the same whichever question comes first."""
        keys = ["\0".join(sorted(text.replace("\0", " ") for text in pair)) for pair in pairs]
        if not (self.weights and keys):
            return np.zeros(len(keys), np.float32)
        distinct, context = list(dict.fromkeys(keys)), current()
        if len(distinct) <= FEW and is_plain(self.encoder):
            return self._lightly(self._tokens([key.split("\0") for key in keys]))
        from lib.precision import precision_on

        learned = [zlib.crc32(self.weights[name].tobytes()) for name in sorted(self.weights)]
        folder = context.store and context.store.shared_folder(
            "embeddings", precision_on(device()), PairReader, self.encoder, learned
        )
        found = (store := VectorStore(folder and folder / "pairs.db")).get(distinct)
        missing = sorted((key for key in distinct if key not in found), key=len)
        for start in range(0, len(missing), 2048):
            found |= store.add(missing[start : start + 2048], self._read)
            context.progress(len(found), len(distinct))
        return np.array([found[key][0] for key in keys])

    def _read(self, keys: list[str]) -> np.ndarray:
        from lib.training import predict

        order = _shortest_first(inputs := self._tokens([key.split("\0") for key in keys]))
        return predict(self._network, inputs[order])[np.argsort(order), None]

    @cached_property
    def _network(self) -> Any:
        import torch

        from question_study.models.duplicates.cross_encoder import CrossEncoder

        network = CrossEncoder(self.encoder)
        network.load_state_dict({name: torch.tensor(w) for name, w in self.weights.items()}, strict=False)
        return network.to(device())

    def _lightly(self, inputs: np.ndarray) -> np.ndarray:
        """What `CrossEncoder` does, without torch."""
        tokens, whose = inputs[..., : (inputs[:, 1] > 0).sum(axis=1).max()].swapaxes(0, 1)
        encoder = light_encoder(self.encoder, {name[8:]: weight for name, weight in self.weights.items()})
        states = encoder(tokens, whose > 0, is_second=whose == 2)
        first, second = (states.mean(axis=1, where=(whose == n)[..., None]) for n in (1, 2))
        cosine = (unit_rows(first) * unit_rows(second)).sum(axis=1)
        read = np.column_stack([states[:, 0], abs(first - second), cosine])
        return read @ self.weights["head.weight"][0] + self.weights["head.bias"]

    def _tokens(self, pairs: Sequence[Sequence[str]]) -> np.ndarray:
        tokenizer, inputs = self.encoder.tokenizer(), np.zeros((len(pairs), 2, TOKENS), np.int32)
        tokenizer.enable_truncation(TOKENS)
        for row, (first, second) in zip(inputs, pairs, strict=True):
            encoded = tokenizer.encode(first[:1000], second[:1000])
            length = len(encoded)
            middle = [*encoded.sequence_ids[:-1], 1].index(1)
            row[0, :length], row[1, :middle], row[1, middle:length] = encoded.ids, 1, 2
        return inputs


def _shortest_first(inputs: np.ndarray) -> np.ndarray:
    return np.argsort((inputs[:, 1] > 0).sum(axis=1), kind="stable")
