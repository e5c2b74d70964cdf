"""Every matcher of the study, by name. To add one, add a line to `catalogue`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from lib.data.pairs import Pairs
from lib.data.vectors import WordVectors
from lib.matching.averages import LogWeighted, MeanVectors, Sif
from lib.matching.base import Matcher
from lib.matching.best import BestMatcher
from lib.matching.lexical import Bm25, TfIdf
from lib.matching.sentence import FineTuned, Sbert
from lib.study import models
from lib.training.loop import Recipe

LEAK = "sbert-finetuned-leak"  # trained, on purpose, on the very rows that it is scored on


def catalogue(
    settings: dict[str, Any],
    seed: int,
    train: Pairs,
    vectors: Callable[[], WordVectors],
    alpha: Callable[[str], float],
) -> dict[str, Callable[[], Matcher]]:
    """Each entry makes a matcher. `alpha` gives a method's α, as chosen on validation data."""
    rows, epochs = settings["finetune_rows"], settings["finetune_epochs"]

    def sbert(model: str = "sbert_model", **reading: Any) -> Sbert:
        return Sbert(models.load(settings[model]), **reading)

    def fine_tuned(loss: Literal["cosine", "ranking"], rows_seen: int) -> FineTuned:
        """Both losses get the steps of `epochs` passes over `rows` pairs, however many rows they see."""
        steps = epochs * math.ceil(min(rows, len(train.rows)) / 32)
        recipe = Recipe(0, batch=32, rate=2e-5, warm_up=0.1, min_steps=steps, seed=seed)
        encoder = models.load(settings["sbert_model"])
        return FineTuned(encoder, cleaned=True, loss=loss, recipe=recipe, rows=rows_seen)

    return {
        "tfidf": TfIdf,
        "tfidf-unstemmed": partial(TfIdf, stem=False),
        "tfidf-stop-words": partial(TfIdf, drop_stop_words=False),
        "bm25": Bm25,
        "glove-mean": lambda: MeanVectors(vectors()),
        "glove-mean-known": lambda: MeanVectors(vectors(), skip_unknown=True),
        "glove-downweighted": lambda: LogWeighted(vectors(), alpha=alpha("glove-downweighted")),
        "glove-downweighted-known": lambda: LogWeighted(vectors(), True, alpha=alpha("glove-downweighted")),
        "sif": lambda: Sif(vectors(), alpha=alpha("sif")),
        "sbert": partial(sbert, cleaned=True),
        "sbert-raw": sbert,
        "e5": partial(sbert, "e5_model", prefix="query: "),
        "sbert-finetuned": partial(fine_tuned, "cosine", rows),
        LEAK: partial(fine_tuned, "cosine", rows),
        "sbert-ranking": partial(fine_tuned, "ranking", rows * epochs),
        "best": lambda: best(settings, seed),
    }


def best(settings: dict[str, Any], seed: int) -> BestMatcher:
    first = Sbert(models.load(settings["sbert_model"]))
    panel = [Sbert(models.load(model)) for model in settings["panel_models"]]
    return BestMatcher(first, settings["corpus"], settings["rerank_corpora"], seed, panel)
