"""The parts of the `best` matcher: SBERT finds candidates, and a small model settles the close calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from lib import TooLittleData
from lib.data import Pairs, take_corpus
from lib.matching.search import NOTHING, Hits, Matcher
from lib.matching.sentence import Sbert
from question_study.models.edits import EditModel
from question_study.models.features import (
    MEANING,
    WORDING,
    WordingFeatures,
    cosines_with_first,
    meaning_features,
)
from question_study.models.saved import MATCHER, require_finite

FEATURES = (*MEANING, *WORDING, "edit model")
CANDIDATES = 10
CLOSE = 0.15  # a candidate further below the best cosine than this is not reconsidered
SHARPNESS = 20  # turns a difference of cosines into log-odds


def search_tasks(pairs: Pairs, corpus_size: int, most: int) -> tuple[list[Pairs], pd.DataFrame]:
    """Tasks like the test's, cut from up to half of the training rows, and the rows that are left."""
    if len(pairs.queries) < 16:
        raise TooLittleData(f"it needs 16 duplicate pairs to train on, and there are {len(pairs.queries)}")
    half, tasks, rest = max(1, len(pairs.corpus) // 2), [], pairs.rows
    for _ in range(min(most, max(1, half // corpus_size))):
        rows, rest = take_corpus(rest, min(corpus_size, half))
        tasks.append(Pairs(rows))
    return tasks, rest


class CloseCall(NamedTuple):
    """A query whose first results are nearly level."""

    row: int
    ranks: np.ndarray  # of those results
    features: np.ndarray  # a row for each


@dataclass
class Reranker(Matcher):
    """Until it is fitted or loaded its weights are zero, and it ranks as `first` does."""

    first: Sbert
    corpus_size: int = 10_000  # of each search task that is cut from the training rows
    corpora: int = 1
    seed: int = 0
    panel: Sequence[Sbert] = ()  # slower encoders, which read the close calls alone

    @cached_property
    def edits(self) -> EditModel:
        return EditModel()

    @cached_property
    def weights(self) -> np.ndarray:
        return np.zeros(len(self.features), np.float32)

    @property
    def model(self) -> str:
        others = " and ".join(member.model for member in self.panel)
        return f"{self.first.model}, re-ranked" + (f" with {others}" if others else "")

    @property
    def features(self) -> list[str]:
        return [*FEATURES, *(f"cosine by {member.model}" for member in self.panel)]

    def index(self, corpus: Sequence[str], vectors: np.ndarray | None = None) -> Self:
        self.first.index(corpus, vectors)
        self.texts, self.wording = corpus, WordingFeatures(corpus)
        return self

    def search(self, queries: Sequence[str], k: int) -> Hits:
        hits = self.rerank(queries, self.first.search(queries, max(k, CANDIDATES + 1)))
        return Hits(hits.positions[:, :k], hits.scores[:, :k])

    def rerank(self, queries: Sequence[str], first: Hits) -> Hits:
        hits = Hits(first.positions.copy(), first.scores.copy())
        for row, ranks, features in self.close_calls(queries, hits):
            positions, cosines, correction = hits.positions[row], hits.scores[row], features @ self.weights
            cosines[ranks] += correction - correction.max()  # so no score rises above its cosine
            order = np.lexsort((-cosines, positions == NOTHING))
            positions[:], cosines[:] = positions[order], cosines[order]
        return hits

    def close_calls(self, queries: Sequence[str], hits: Hits) -> list[CloseCall]:
        """The candidates near each query's best one. The query's own text is let be."""
        calls, compared = [], []
        for row, (query, positions, cosines) in enumerate(zip(queries, *hits, strict=True)):
            found = positions[: CANDIDATES + 1]
            ranks = np.flatnonzero([at != NOTHING and self.texts[at] != query for at in found])[:CANDIDATES]
            close = ranks[cosines[ranks] > cosines[ranks].max(initial=-1) - CLOSE]
            if len(close) > 1:
                texts = [self.texts[at] for at in positions[close]]
                meaning = meaning_features(cosines[ranks], self.first.corpus[positions[ranks]])[: len(close)]
                wording = [self.wording(query, text) for text in texts]
                calls.append((row, close, np.column_stack([meaning, wording, self.edits(query, texts)])))
                compared.append([query, *texts])
        opinions = [cosines_with_first(member, compared) for member in self.panel]
        return [
            CloseCall(row, close, np.column_stack([features, *cosines]))
            for (row, close, features), *cosines in zip(calls, *opinions, strict=True)
        ]

    def fit(self, pairs: Pairs) -> Self:
        """Some training rows become search tasks like the test's. The edit model learns from the others."""
        tasks, rest = search_tasks(pairs, self.corpus_size, self.corpora)
        self.edits, self.weights = EditModel(), np.zeros(len(self.features), np.float32)
        self.edits.fit(rest, self.seed)
        lists = [decided for task in tasks if task.queries for decided in self._decided_calls(task)]
        if lists:
            self.weights = self._fit_weights(*map(np.stack, zip(*lists, strict=True)))
        return self

    def _decided_calls(self, task: Pairs) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Close calls with both a right and a wrong candidate: features, cosines and labels, padded."""
        lists = []
        hits = self.index(task.corpus).first.search(task.queries, CANDIDATES + 1)
        for row, ranks, features in self.close_calls(task.queries, hits):
            right = task.corpus_clusters[hits.positions[row, ranks]] == task.query_clusters[row]
            if right.any() and not right.all():
                spare = (0, CANDIDATES - len(ranks))
                padded = np.pad(hits.scores[row, ranks], spare, constant_values=-np.inf)
                lists.append((np.pad(features, (spare, (0, 0))), padded, np.pad(right, spare)))
        return lists

    def _fit_weights(self, features: np.ndarray, cosines: np.ndarray, right: np.ndarray) -> np.ndarray:
        import torch

        from lib import training

        scale = SHARPNESS * np.maximum(features[np.isfinite(cosines)].std(axis=0), 0.01)
        inputs = torch.tensor(features / scale, dtype=torch.float32)
        scorer = torch.nn.Linear(len(self.features), 1, bias=False)
        torch.nn.init.zeros_(scorer.weight)

        def loss(network: torch.nn.Module, rows: np.ndarray) -> torch.Tensor:
            """Minus the log of the chance that a candidate drawn by a softmax of the scores is a duplicate."""
            device = scorer.weight.device
            scores = torch.from_numpy(cosines[rows]).to(device) + network(inputs[rows].to(device))[..., 0]
            # The pull to zero leaves the cosine in charge where there is little to learn from.
            pull = 5 * scorer.weight.square().sum() / len(inputs)
            logits, is_wrong = SHARPNESS * scores, torch.from_numpy(~right[rows]).to(device)
            return (logits.logsumexp(1) - logits.masked_fill(is_wrong, -np.inf).logsumexp(1)).mean() + pull

        recipe = training.Recipe(300, len(inputs), rate=0.05, warm_up=0.02, seed=self.seed)
        training.train(scorer, len(inputs), loss, recipe)
        return (scorer.weight.detach().cpu().numpy()[0] / scale).astype(np.float32)

    def save(self, folder: Path) -> None:
        weights = dict(zip(self.features, self.weights.tolist(), strict=True))
        metadata = {"encoder": self.first.model, "weights": weights}
        MATCHER.write(folder / "matcher", metadata, {"edits": self.edits.weights})

    def load(self, folder: Path) -> Self | None:
        """Of the panel, only the members that the saved matcher was fitted with stay."""
        if not (folder / "matcher").is_dir():
            return None
        with MATCHER.opened(folder / "matcher") as (metadata, arrays):
            weights = dict(metadata["weights"])
            self.panel = [member for member in self.panel if f"cosine by {member.model}" in weights]
            self.weights = np.array([weights.pop(name) for name in self.features], np.float32)
            if weights:
                raise ValueError(f"the panel lacks an encoder for its weight {next(iter(weights))!r}")
            self.edits.weights = arrays["edits"].astype(np.float32)
            require_finite(self.weights)
        return self
