"""The tagging experiments of a run: train by name, score, and record."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save

from lib.data.questions import Questions
from lib.data.vectors import WordVectors, train_word2vec
from lib.study import reported, storage, tables, taggers
from lib.study.cache import Entry, Timer
from lib.study.fingerprint import code_digest
from lib.study.statistics import Estimate, ratio
from lib.study.task import Task
from lib.tagging import metrics
from lib.tagging.base import Tagger
from lib.tagging.knn import Knn
from lib.tagging.saved import load_tagger, save_tagger
from lib.training.checkpoint import trained_weights

HELD_OUT = ("validation", "test")
KEEP_WEIGHTS = ("dense-pooled", "lstm-word2vec", "bert")  # the networks that 09_ask puts questions to
SHOWN = ["model", "recall_at_5", "f1_at_5", "macro_recall_at_5", "precision_at_1", "bce", "train_seconds"]


@dataclass
class Result:
    entry: Entry
    rows: list[dict[str, Any]]
    chosen: dict[str, np.ndarray]  # each split's top five


class Tagging(Task):
    name, quality_name, their_data = "tagging", "recall at 5", reported.TAGGING_DATA

    @property
    def train(self) -> Questions:
        return self.inputs.questions["train"]

    @property
    def validation(self) -> Questions:
        return self.inputs.questions["validation"]

    @property
    def test(self) -> Questions:
        return self.inputs.questions["test"]

    @cached_property
    def vectors(self) -> WordVectors:
        return self.inputs.vectors("tagging")

    @cached_property
    def _word2vec(self) -> tuple[WordVectors, Entry]:
        choice = [self.settings[key] for key in ("dimension", "word2vec_epochs", "seed")]

        def build(folder: Path) -> None:
            texts = self.train.table["words"].tolist()
            # A word needs three uses to get a vector, which a tiny set may give to none.
            train_word2vec(texts * (3 if len(texts) < 200 else 1), *choice).save(folder)

        entry = self.cache.step("word2vec", [train_word2vec, self.train, choice], build)
        return WordVectors.load(entry.folder), entry

    @property
    def word2vec(self) -> WordVectors:
        """Vectors learned from the training split alone."""
        return self._word2vec[0]

    def catalogue(self, seed: int) -> Mapping[str, Callable[[], Tagger]]:
        return taggers.catalogue(
            self.settings, len(self.train), seed, lambda: self.vectors, lambda: self.word2vec
        )

    def scores(self, *names: str, split: str = "test") -> pd.DataFrame:
        """Every score of these methods, as means over the seeds. What isn't cached is trained now."""
        rows = [row for name in names for result in self.results(name) for row in result.rows]
        if not rows:
            return pd.DataFrame(columns=SHOWN)
        table = pd.DataFrame(rows).query("split == @split").groupby("method", sort=False)
        return table[["model"]].first().join(table.mean(numeric_only=True))

    def table(self, *names: str, split: str = "test") -> pd.DataFrame:
        """The main scores, with the report's beside them where it has any."""
        theirs = reported.TAGGING.loc[reported.RECALL_AT_5.index]  # its KNN scores are of another kind
        return self.scores(*names, split=split)[SHOWN].join(theirs).dropna(axis=1, how="all")

    def probabilities(self, name: str, split: str = "validation") -> np.ndarray:
        return _probabilities(self.results(name)[0].entry)[split]

    def history(self, name: str) -> pd.DataFrame:
        """Validation scores during training."""
        return pd.DataFrame(self.results(name)[0].entry.about["history"])

    def recall(self, name: str, split: str = "test", *, vote: bool = False) -> Estimate:
        """Recall at 5, or that of KNN's majority `vote`."""
        if not self.results(name):
            return Estimate.missing(self.skipped[name])
        labels = self.inputs.questions[split].labels
        chosen = (
            [self.probabilities(name, split) > 0.5] if vote else [r.chosen[split] for r in self.results(name)]
        )
        return ratio((np.array(chosen) & labels).sum(axis=2), labels.sum(axis=1), name=name)

    def quality(self, name: str, split: str = "test") -> Estimate:
        return self.recall(name, split)

    def costs(self) -> pd.Series:
        return self.scores(*self.catalogue(0))["cpu_seconds"]

    def tag_recall(self, name: str, tag: str, split: str = "validation") -> Estimate:
        column = self.train.tags.index(tag)
        carriers = self.inputs.questions[split].labels[:, column]
        return ratio(self.results(name)[0].chosen[split][carriers, column], np.ones(1))

    def reliability(self, name: str, split: str = "test") -> dict[float, Estimate]:
        """For each tenth of the scale: the mean probability given in it, and the share of those tags that are right."""
        probabilities, labels = self.probabilities(name, split), self.inputs.questions[split].labels
        tenths = np.minimum(probabilities * 10, 9).astype(int)
        inside = [tenths == tenth for tenth in np.unique(tenths)]
        return {
            float(probabilities[at].mean()): ratio((labels & at).sum(axis=1), at.sum(axis=1)) for at in inside
        }

    def best_of(self, *names: str, vote: bool = False) -> str:
        """The one with the highest recall on validation data."""
        return max(self.measured(*names), key=lambda name: self.recall(name, "validation", vote=vote).value)

    def learning_curve(self, name: str, sizes: list[int]) -> dict[int, Estimate]:
        """Validation recall after training on the first so many questions."""
        labels, curve = self.validation.labels, {}
        for size in sizes:
            chosen = metrics.top_tags(_probabilities(self._fit(name, self.method(name), size))["validation"])
            curve[size] = ratio((chosen & labels).sum(axis=1), labels.sum(axis=1))
        rows = [
            {"method": name, "model": self.method(name).model, "n_train": size, "split": "validation"}
            | {"recall_at_5": recall.value, "low": recall.low, "high": recall.high}
            for size, recall in curve.items()
        ]
        tables.record(self.folder, "learning_curves", rows)
        return curve

    def fitted(self, name: str) -> Tagger:
        """A trained tagger to put new questions to. One whose weights aren't kept is trained again."""
        tagger, entry = self.method(name), self.results(name)[0].entry
        if name == "best":
            return load_tagger(entry / "tagger")
        if name not in KEEP_WEIGHTS:
            return tagger.fit(self.train, self.validation)
        tagger.network = tagger.build(self.train)
        tagger.network.load_state_dict(load_file(entry / "weights.safetensors"), strict=False)
        return tagger

    def fit(self, name: str, seed: int) -> Entry:
        """Train into the cache, and record nothing. Several processes may do this together."""
        return self._fit(name, self.method(name, seed), len(self.train))

    def _fit(self, name: str, tagger: Any, size: int) -> Entry:
        train = self.train if size == len(self.train) else self.train[:size]

        def build(folder: Path) -> dict:
            timer = Timer()
            with timer.running():
                tagger.fit(train, self.validation)
            splits = HELD_OUT if train is self.train else HELD_OUT[:1]
            found: dict[str, Any] = {s: tagger.probabilities(self.inputs.questions[s]) for s in splits}
            np.savez_compressed(folder / "probabilities.npz", **found)
            if name == "best":
                save_tagger(tagger, folder / "tagger")
            elif name in KEEP_WEIGHTS:
                kept_as = torch.float16 if name == "bert" else torch.float32  # to keep an export small
                weights = {
                    key: w.to("cpu", kept_as, copy=True) for key, w in trained_weights(tagger.network).items()
                }
                (folder / "weights.safetensors").write_bytes(save(weights))
            return {"training": vars(timer), "history": getattr(tagger, "history", [])}

        saving = code_digest(["lib.tagging.saved"]) if name == "best" else ""
        step = name if train is self.train else f"{name} on {size}"
        return self.cache.step(
            f"tagger {step}", [tagger, train, self.validation, self.test, saving], build, shared=True
        )

    def _compute(self, name: str, seed: int) -> Result:
        tagger = self.method(name, seed)
        entry = self._fit(name, tagger, len(self.train))
        found, costs = _probabilities(entry), [entry.about["training"]]
        if "word2vec" in name:
            costs.append(self._word2vec[1].about)  # learning the vectors is part of training
        threshold = metrics.best_threshold(found["validation"], self.validation.labels)
        rows = []
        for split, probabilities in found.items():
            labels, chosen = self.inputs.questions[split].labels, metrics.top_tags(probabilities)
            recall = ratio((chosen & labels).sum(axis=1), labels.sum(axis=1))
            rows.append(
                {
                    "method": name,
                    "model": tagger.model,
                    "n_train": len(self.train),
                    "seed": seed,
                    "split": split,
                }
                | metrics.scores(probabilities, labels)
                | {"recall_low": recall.low, "recall_high": recall.high, "threshold": threshold}
                | {"f1_at_threshold": metrics.micro_scores(probabilities >= threshold, labels)[2]}
                | {"train_seconds": sum(cost["seconds"] for cost in costs)}
                | {"cpu_seconds": sum(cost["cpu_seconds"] for cost in costs), "data": self.label}
                | (metrics.vote_scores(probabilities, labels) if isinstance(tagger, Knn) else {})
            )
        if name not in self.added:
            tables.record(self.folder, "tagging", rows)
            self._keep_predictions(entry, "probabilities.npz", name, seed)
        if name == "best" and seed == self.settings["seed"]:
            storage.copy_folder(entry / "tagger", self.folder / "tagger")
        return Result(entry, rows, {split: metrics.top_tags(found[split]) for split in found})


def _probabilities(entry: Entry) -> dict[str, np.ndarray]:
    with np.load(entry / "probabilities.npz") as file:
        return dict(file)
