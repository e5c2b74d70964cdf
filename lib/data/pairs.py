"""The matching data: clusters of duplicates, and splits that share none of them."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lib.data.readers import is_dump, read_corpus, read_pairs

PAIR_COLUMNS = ["question1", "question2", "is_duplicate"]


@dataclass(frozen=True, eq=False)
class Pairs:
    """Labelled rows as a search task: a corpus, and a query for every duplicate row."""

    rows: pd.DataFrame
    others: Sequence[str] = ()  # unlabelled questions that stand in the corpus too

    @cached_property
    def corpus(self) -> list[str]:
        return list(dict.fromkeys([*self.rows["question2"], *self.others]))

    @cached_property
    def duplicates(self) -> pd.DataFrame:
        return self.rows[self.rows["is_duplicate"]]

    @cached_property
    def queries(self) -> list[str]:
        return self.duplicates["question1"].tolist()

    @cached_property
    def truth(self) -> np.ndarray:
        """For each query, where its row's `question2` stands in the corpus."""
        return pd.Index(self.corpus).get_indexer(self.duplicates["question2"])

    @cached_property
    def own_position(self) -> np.ndarray:
        """Where each query's own text stands in the corpus, or -1."""
        return pd.Index(self.corpus).get_indexer(self.queries)

    @cached_property
    def query_clusters(self) -> np.ndarray:
        return self.duplicates["cluster1"].to_numpy()

    @cached_property
    def corpus_clusters(self) -> np.ndarray:
        """Each corpus question's cluster; -1 for one that no row mentions."""
        known = dict(zip(self.rows["question1"], self.rows["cluster1"], strict=True))
        known.update(zip(self.rows["question2"], self.rows["cluster2"], strict=True))
        return np.array([known.get(question, -1) for question in self.corpus])

    @cached_property
    def digest(self) -> str:
        """For cache keys. Each notebook needs it, and it takes a tenth of the time of `lasting_digest`."""
        content = hashlib.sha256(repr((list(self.rows), list(self.others))).encode())
        for _, column in self.rows.items():
            if column.dtype.kind in "biuf":
                content.update(column.to_numpy().tobytes())
            else:
                content.update("\0".join(column.astype(str).fillna("").to_numpy()).encode() + b"\1")
        return content.hexdigest()

    @cached_property
    def lasting_digest(self) -> str:
        """Exports and stored pieces hold this, so it must never change."""
        content = self.rows.to_csv(index=False, lineterminator="\n") + "\n".join(self.others)
        return hashlib.sha256(content.encode()).hexdigest()


def with_clusters(rows: pd.DataFrame) -> pd.DataFrame:
    """Number the clusters: questions that a chain of duplicate labels joins share a number."""
    codes, questions = pd.factorize(pd.concat([rows["question1"], rows["question2"]]))
    first, second = np.split(codes, 2)
    linked = rows["is_duplicate"].to_numpy(dtype=bool)
    links = coo_array((np.ones(linked.sum()), (first[linked], second[linked])), shape=(len(questions),) * 2)
    cluster = connected_components(links, directed=False)[1]
    return rows.assign(cluster1=cluster[first], cluster2=cluster[second])


def take_corpus(rows: pd.DataFrame, size: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows read while `size` distinct `question2` gather, and the later rows clear of their clusters."""
    is_new = ~rows["question2"].duplicated()
    taken = is_new.cumsum() - is_new < size
    head, later = rows[taken], rows[~taken]
    used = np.union1d(head["cluster1"], head["cluster2"])
    return head, later[~(later["cluster1"].isin(used) | later["cluster2"].isin(used))]


def prepare(path: Path, corpus_size: int) -> tuple[pd.DataFrame, dict]:
    """Give each row its clusters and its split. Rows that would join two splits are `unused`."""
    dropped: Counter[str] = Counter()
    rows = with_clusters(pd.DataFrame(read_pairs(path, dropped), columns=PAIR_COLUMNS))
    size = min(corpus_size, max(1, rows["question2"].nunique() // 3))  # a small file is cut in thirds
    test, later = take_corpus(rows, size)
    validation, train = take_corpus(later, size)
    rows["split"] = "unused"
    for name, part in {"test": test, "validation": validation, "train": train}.items():
        rows.loc[part.index, "split"] = name
    titles = [title for _, title in read_corpus(path)] if is_dump(path) else []
    return rows, {"read": len(rows), "dropped": dict(dropped), "corpus": size, "titles": titles}
