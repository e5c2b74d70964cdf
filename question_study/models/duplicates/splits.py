"""Splits that are alike: each has its share of the much-asked questions."""

import math

import numpy as np
import pandas as pd

from lib import TooLittleData
from lib.data import Pairs, take_corpus

PARTS = 4  # validation, test, and two for training


def deal(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The rows whose two questions fall into one `part`.

    A cluster goes to a part whole and at random. A lone question follows the first row that names it.
    """
    random = np.random.default_rng(seed)
    linked = rows.loc[rows["is_duplicate"], "cluster1"].unique()
    parts = random.integers(PARTS, size=len(linked))
    if not {0, 1} <= {*parts}:  # in a tiny file, validation and test still get a cluster each
        parts = np.arange(len(linked)) % PARTS
    part_of = dict(zip(linked.tolist(), parts.tolist(), strict=True))
    drawn = random.integers(PARTS, size=len(rows)).tolist()
    for first, second, by_chance in zip(
        rows["cluster1"].tolist(), rows["cluster2"].tolist(), drawn, strict=True
    ):
        part_of.setdefault(second, part_of.setdefault(first, part_of.get(second, by_chance)))
    part = rows["cluster1"].map(part_of)
    return rows.assign(part=part)[part == rows["cluster2"].map(part_of)]


def practice_tasks(train: Pairs, corpus: int) -> tuple[list[Pairs], pd.DataFrame]:
    """A task like the test's from each training part, and the rows that share no cluster with those."""
    if len(train.queries) < 16:
        raise TooLittleData(f"it needs 16 duplicate pairs to train on, and there are {len(train.queries)}")
    share = 1 if train.rows["is_duplicate"].all() else 2  # the rest teaches nothing without both labels
    parts = [rows for _, rows in train.rows.groupby("part")]
    cut = [take_corpus(rows, min(corpus, math.ceil(rows["question2"].nunique() / share))) for rows in parts]
    tasks = [Pairs(head, train.others[n :: len(cut)]) for n, (head, _) in enumerate(cut)]
    return tasks, pd.concat([later for _, later in cut]).sort_index()


def alike_splits(rows: pd.DataFrame, titles: list[str], corpus: int, seed: int) -> dict[str, Pairs]:
    """A dump's `titles` that no row names are dealt out in turn."""
    dealt, named = deal(rows, seed), {*rows["question1"], *rows["question2"]} if titles else set()
    lone = [title for title in dict.fromkeys(titles) if title not in named]
    held_out = {
        split: Pairs(take_corpus(dealt[dealt["part"] == n], corpus)[0], lone[n::PARTS])
        for n, split in enumerate(("validation", "test"))
    }
    return {"train": Pairs(dealt[dealt["part"] >= 2], [*lone[2::PARTS], *lone[3::PARTS]]), **held_out}
