"""Matching as the corpus grows from the test set's to the whole file, with the test queries unchanged."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from lib.data.pairs import Pairs
from lib.matching import protocols
from lib.matching.base import Hits
from lib.matching.sentence import Sbert
from lib.study import tables
from lib.study.matching import Matching
from lib.study.statistics import Estimate, ratio


def corpus_sizes(matching: Matching) -> list[int]:
    first, whole = len(matching.test.corpus), len(_grown(matching).corpus)
    return [*(first * times for times in (1, 2, 4, 10) if first * times < whole), whole]


def accuracy_by_size(matching: Matching, name: str) -> dict[int, Estimate]:
    """Top-5 accuracy under `pairs`. An encoder goes only as far as the `encoded_corpus` setting."""
    matcher, grown, sizes = matching.method(name), _grown(matching), corpus_sizes(matching)
    if isinstance(matcher, Sbert):
        sizes = [size for size in sizes if size <= matching.settings["encoded_corpus"]] or sizes[:1]

    def build(folder: Path) -> None:
        corpus = grown.corpus[: sizes[-1]]
        vectors = matcher.embed(corpus) if isinstance(matcher, Sbert) else None
        found: dict[str, Any] = {}
        for size in sizes:
            matcher.index(corpus[:size], *([] if vectors is None else [vectors[:size]]))
            found[str(size)] = matcher.search(grown.queries, 5).positions.astype(np.int32)
        np.savez_compressed(folder / "positions.npz", **found)

    entry = matching.cache.step(f"growth {name}", [matcher, grown, sizes], build)
    curve = {}
    with np.load(entry / "positions.npz") as file:
        for size in sizes:
            judged = protocols.judge(Hits(file[str(size)], np.empty(0)), matching.test, "pairs")
            curve[size] = ratio(protocols.scores_per_query(judged)["top5"], np.ones(1), judged.clusters)
    rows = [
        {"method": name, "model": matcher.model, "corpus": size, "protocol": "pairs"}
        | {"top5": score.value, "low": score.low, "high": score.high}
        for size, score in curve.items()
    ]
    tables.record(matching.folder, "corpus_growth", rows)
    return curve


@lru_cache(maxsize=1)
def _grown(matching: Matching) -> Pairs:
    """The test set, with every other `question2` of the file after its corpus."""
    return Pairs(
        matching.test.rows, [*matching.test.others, *matching.inputs.pair_rows["question2"].unique()]
    )
