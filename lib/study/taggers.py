"""Every tagger of the study, by name. To add one, add a line to `catalogue`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from lib.data.vectors import WordVectors
from lib.study import models
from lib.tagging.base import Prior, Tagger
from lib.tagging.best import BestTagger
from lib.tagging.encoder import DeepDenseTagger, EncoderTagger
from lib.tagging.knn import Knn
from lib.tagging.linear import Linear
from lib.tagging.word_networks import LARGE, SMALL, WordTagger
from lib.training.loop import Recipe

Vectors = Callable[[], WordVectors]


def catalogue(
    settings: dict[str, Any], n_train: int, seed: int, vectors: Vectors, word2vec: Vectors
) -> dict[str, Callable[[], Tagger]]:
    """Each entry makes an untrained tagger. Vectors and models are opened only when one is called."""

    def recipe(epochs: float, batch: int, steps: int, most_epochs: int, **more: Any) -> Recipe:
        steps = min(steps, most_epochs * math.ceil(n_train / batch))
        return Recipe(epochs, batch, min_steps=steps, accumulate=settings["accumulate"], seed=seed, **more)

    def network(
        family: str, source: Vectors = vectors, as_reported: bool = False, **design: Any
    ) -> WordTagger:
        budget = recipe(
            settings["network_epochs"], settings[f"{family}_batch"], settings["network_min_steps"], 20
        )
        if not as_reported:
            budget = replace(budget, rate=settings["repair_rate"])
        return WordTagger(vectors=source(), recipe=budget, **design)

    dense = partial(network, "dense", reader="flatten")
    lstm = partial(network, "lstm", width=settings["lstm_width"], layers=settings["lstm_layers"])
    repairs = {"words": settings["pooled_words"], "prior_bias": True}
    dense_pooled = partial(dense, reader="pooled-words", width=512, **repairs)
    lstm_pooled = partial(lstm, reader="pooled-states", **repairs)
    quick = {"rate": 1.5e-4, "head_rate": 3e-3, "warm_up": 0.06}

    def bert() -> EncoderTagger:
        stock = settings["bert_recipe"] == "report"
        rates = {"rate": 2e-5, "warm_up": 0.1} if stock else quick
        steps, checks = settings["encoder_min_steps"], settings["bert_checks"]
        budget = recipe(
            settings["bert_epochs"], settings["bert_batch"], steps, 3, checks=checks, patience=2, **rates
        )
        encoder, tokens = models.load(settings["bert_model"]), settings["bert_tokens"]
        return EncoderTagger(
            encoder=encoder, tokens=tokens, pooling="cls" if stock else "mean", recipe=budget
        )

    def equal_budget(kind: type[EncoderTagger] = EncoderTagger, **change: Any) -> EncoderTagger:
        budget = recipe(0, 32, settings["ablation_steps"], 3, checks=1, **quick)
        encoder = models.load(settings["small_model"])
        return kind(encoder=encoder, tokens=settings["ablation_tokens"], recipe=budget, **change)

    def best() -> BestTagger:
        batch = 32 if n_train > 5000 else 16
        budget = recipe(settings["best_epochs"], batch, settings["encoder_min_steps"], 3, checks=1, **quick)
        neural = EncoderTagger(
            encoder=models.load(settings["small_model"]),
            tokens=settings["best_tokens"],
            pooling="per-tag",
            choose_words=True,
            recipe=replace(budget, rate=2e-4),
        )
        return BestTagger(neural, Linear(seed=seed))

    def knn(k: int) -> Knn:
        return Knn(vectors(), k)

    return {
        "prior": Prior,
        **{f"knn-{k}": partial(knn, k) for k in (1, 4, 16, 128)},
        "linear": partial(Linear, seed=seed),
        "dense-small": partial(dense, as_reported=True, hidden=SMALL, tanh=True),
        "dense-2048": partial(dense, as_reported=True, hidden=LARGE),
        "lstm": partial(lstm, reader="forward-state", as_reported=True, hidden=SMALL, tanh=True),
        "lstm-large": partial(lstm, reader="forward-state", as_reported=True, hidden=LARGE),
        "lstm-last-step": partial(lstm, reader="last-step"),
        "lstm-final-states": partial(lstm, reader="final-states"),
        "lstm-max": partial(lstm, reader="pooled-states"),
        "lstm-clipped": partial(lstm_pooled, prior_bias=False),
        "lstm-pooled": lstm_pooled,
        "lstm-word2vec": partial(lstm_pooled, word2vec),
        "dense-pooled": dense_pooled,
        "dense-word2vec": partial(dense_pooled, word2vec),
        "dense-small-shuffled": partial(dense, as_reported=True, hidden=SMALL, tanh=True, shuffled=True),
        "lstm-word2vec-shuffled": partial(lstm_pooled, word2vec, shuffled=True),
        "bert": bert,
        "encoder": equal_budget,
        "encoder-shuffled": partial(equal_budget, shuffled=True),
        "encoder-average": partial(equal_budget, attention=False),
        "encoder-random": partial(equal_budget, random_weights=True),
        "dense-72": partial(equal_budget, DeepDenseTagger, layers=72),
        "dense-4": partial(equal_budget, DeepDenseTagger, layers=4),
        "best": best,
    }
