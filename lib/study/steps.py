"""The cached steps that train and run a method. Their code is part of every result's key."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from lib.data.pairs import Pairs
from lib.data.questions import Questions
from lib.data.vectors import WordVectors
from lib.errors import StudyError
from lib.matching.protocols import DEPTH
from lib.matching.search import Matcher
from lib.matching.sentence import Sbert
from lib.study.cache import Cache, Timer
from lib.tagging.tagger import Tagger
from lib.training.context import current
from lib.training.method import is_estimator


class InPlace:
    """Holds a method that lacks `get_params`. It can't be copied or keyed, so it is trained as it is, each time."""

    known_by_attribute = True

    def __init__(self, method: Any) -> None:
        self.method = method


def untrained(method: Any) -> Any:
    return method.method if isinstance(method, InPlace) else clone(method) if is_estimator(method) else method


def run_tagger(
    folder: Path, tagger: Any, train: Questions, held_out: dict[str, Questions], keep: bool
) -> dict[str, Any]:
    tagger, timer = untrained(tagger), Timer()
    with timer.running():
        tagger.fit(train, held_out["validation"])
    found: dict[str, Any] = {}
    for split, questions in held_out.items():
        known = getattr(tagger, "validated_", None) if split == "validation" else None
        found[split] = np.asarray(tagger.probabilities(questions.unlabelled())) if known is None else known
        if found[split].shape != questions.labels.shape or not np.isfinite(found[split]).all():
            raise StudyError(
                f"`probabilities` must give finite numbers in the shape {questions.labels.shape}: a row a question "
                f"and a column a tag. It gave the shape {found[split].shape}, with "
                f"{(~np.isfinite(found[split])).sum()} that are not finite."
            )
    np.savez_compressed(folder / "probabilities.npz", **found)
    if isinstance(tagger, Tagger):
        tagger.keep(folder, keep)
    return {"training": vars(timer), "history": getattr(tagger, "history_", [])}


def run_matcher(
    folder: Path, matcher: Any, train: Pairs | None, held_out: dict[str, Pairs]
) -> dict[str, Any]:
    matcher, training, searching = untrained(matcher), Timer(), {split: Timer() for split in held_out}
    if train is not None:
        with training.running():
            matcher.fit(train)
            if hasattr(matcher, "tune"):
                matcher.tune(held_out["validation"])
    found: dict[str, Any] = {}
    for split, pairs in held_out.items():
        with searching[split].running():
            positions, scores = matcher.index(pairs.corpus).search(pairs.queries, DEPTH + 1)
        found |= {f"{split}_positions": np.asarray(positions, np.int32), f"{split}_scores": scores}
    np.savez_compressed(folder / "hits.npz", **found)
    if isinstance(matcher, Matcher):
        matcher.keep(folder)
    times = {"training": vars(training), "searching": {s: vars(timer) for s, timer in searching.items()}}
    return times | {"history": getattr(matcher, "history_", [])}


def learned_once(learner: Any, train: Questions) -> WordVectors:
    """`learner.learn(train)`, shared by all the taggers that ask for it. Each is charged the time that it took."""
    context, timer = current(), Timer()
    if context.cache is None:
        return learner.learn(train)
    with timer.running():
        entry = context.cache.step(learner.name.split()[0], _learn_vectors, learner, train)
    context.shared_seconds += max(0.0, entry.about["seconds"] - timer.seconds)
    context.shared_cpu_seconds += max(0.0, entry.about["cpu_seconds"] - timer.cpu_seconds)
    return WordVectors.load(entry.folder)


def _learn_vectors(folder: Path, learner: Any, train: Questions) -> None:
    learner.learn(train).save(folder)


def keep_arrays(folder: Path, compute: Callable[..., dict[str, Any]], *inputs: Any) -> None:
    np.savez_compressed(folder / "arrays.npz", **compute(*inputs))


def indexed(matcher: Any, corpus: list[str], cache: Cache) -> Matcher:
    """The matcher over this corpus. Embeddings are kept, so that a second search encodes only the query."""
    encoder = getattr(matcher, "first", matcher)
    if type(encoder) is not Sbert:  # a subclass may have been trained
        return matcher.index(corpus)
    entry = cache.step("index", _embed, encoder, corpus)
    return matcher.index(corpus, np.load(entry / "vectors.npy"))


def _embed(folder: Path, encoder: Sbert, corpus: list[str]) -> None:
    np.save(folder / "vectors.npy", encoder.embed(corpus))
