"""The data that methods get: questions with tags, pairs of questions, and word vectors."""

from __future__ import annotations

import hashlib
import json
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from joblib import Parallel, delayed
from scipy.sparse import csr_array

from lib import StudyError, text
from lib.keys import Data, plain_digest
from lib.markup import plain_text

SPLITS = ("train", "validation", "test")
COLUMNS = ["id", "title", "text", "tags", "words", "title_length", "body_length"]
TEXTS, CLUSTERS = ("title", "text", "question1", "question2"), ("cluster1", "cluster2")
# Copies of the public data sets differ in their white space. In a table with this in its `attrs`, a key ignores that.
ANY_SPACING = "any_spacing"


@dataclass(frozen=True, eq=False)
class Questions(Data):
    """A table of clean questions, and the tags to predict, the most frequent in training first."""

    table: pd.DataFrame
    tags: tuple[str, ...] = ()

    @classmethod
    def from_texts(cls, texts: Sequence[str]) -> Questions:
        """Untagged questions: a text's first line is its title, and the rest its body."""
        parts = [each.strip().partition("\n") for each in texts]
        return cls(clean((str(n), title, body, ()) for n, (title, _, body) in enumerate(parts, 1)))

    def __len__(self) -> int:
        return len(self.table)

    @property
    def shape(self) -> tuple[int]:
        """With this, scikit-learn cuts questions into folds as it does an array."""
        return (len(self),)

    def __getitem__(self, rows: slice | np.ndarray | tuple) -> Questions:
        rows = rows[0] if isinstance(rows, tuple) else rows
        return Questions(self.table.iloc[rows].reset_index(drop=True), self.tags)

    @property
    def texts(self) -> list[str]:
        """Each question's title and body as one text."""
        return (self.table["title"] + " " + self.table["text"]).tolist()

    def unlabelled(self) -> Questions:
        """What a method is given to predict."""
        return Questions(self.table.drop(columns="tags", errors="ignore"), self.tags)

    @cached_property
    def labels(self) -> np.ndarray:
        """A row a question and a column a tag: true where the question carries the tag."""
        if "tags" not in self.table:
            raise StudyError("A method is not given the labels of the questions that it predicts.")
        column = {tag: n for n, tag in enumerate(self.tags)}
        labels = np.zeros((len(self), len(self.tags)), dtype=bool)
        for row, tags in enumerate(self.table["tags"]):
            for tag in tags:
                if tag in column:
                    labels[row, column[tag]] = True
        return labels

    @property
    def digest(self) -> list[str]:
        return [_digest(self, self.table, self.tags), self.labels_digest if "tags" in self.table else ""]

    @property
    def labels_digest(self) -> str:
        """A hash of the ids and labels alone."""
        ids = "\0".join([*self.tags, *self.table["id"].astype(str).tolist()]).encode()
        return hashlib.sha256(ids + np.packbits(self.labels).tobytes()).hexdigest()


def clean(questions: Iterable[tuple], workers: int = 1) -> pd.DataFrame:
    """Clean (id, title, body, tags) as they stream by. `words` is the clipped text that the report's models read."""
    remaining = map(tuple, questions)  # plain tuples reach another process several times sooner
    chunks = iter(lambda: list(islice(remaining, 2000)), [])
    tables = Parallel(n_jobs=workers)(delayed(_clean_chunk)(chunk) for chunk in chunks)
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)


def _clean_chunk(questions: list[tuple]) -> pd.DataFrame:
    rows = []
    for key, title, body, tags in questions:
        plain = plain_text(body)
        of_title, of_body = text.tagging_words(title), text.tagging_words(plain)
        words = " ".join(of_title[: text.TITLE_WORDS] + of_body[: text.BODY_WORDS])
        rows.append((key, title, plain, list(tags), words, len(of_title), len(of_body)))
    return pd.DataFrame(rows, columns=COLUMNS)


@dataclass(frozen=True, eq=False)
class Pairs(Data):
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

    @property
    def digest(self) -> str:
        return _digest(self, self.rows, self.others)

    @cached_property
    def labels_digest(self) -> str:
        """A hash of which rows are duplicates, and which share a cluster."""
        return _hash(_renumbered(self.rows[["is_duplicate", *CLUSTERS]]), ())


def splits_digest(splits: Mapping[str, Questions | Pairs]) -> str:
    """A hash of a task's ids and labels. Two results can be compared only if theirs are equal."""
    return plain_digest([splits[split].labels_digest for split in SPLITS])


def take_corpus(rows: pd.DataFrame, size: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows read while `size` distinct `question2` gather, and the later rows clear of their clusters."""
    is_new = ~rows["question2"].duplicated()
    taken = is_new.cumsum() - is_new < size
    head, later = rows[taken], rows[~taken]
    used = np.union1d(head["cluster1"], head["cluster2"])
    return head, later[~(later["cluster1"].isin(used) | later["cluster2"].isin(used))]


class WordVectors(Data):
    """`name` says where the vectors came from. It goes on every table and figure that uses them."""

    name: str
    words: Sequence[str]
    matrix: np.ndarray
    digest: Any

    def __init__(self, name: str, words: Sequence[str], matrix: np.ndarray, digest: Any = "") -> None:
        digest = digest or hashlib.sha256("\n".join(words).encode() + matrix.tobytes()).hexdigest()
        vars(self).update(name=name, words=words, matrix=matrix.view(), digest=digest)
        self.matrix.flags.writeable = False

    def __setattr__(self, name: str, value: Any) -> None:
        raise StudyError("Word vectors don't change. Make others with `WordVectors(name, words, matrix)`.")

    def __repr__(self) -> str:
        return f"WordVectors({self.name!r})"

    @cached_property
    def dimension(self) -> int:
        return self.matrix.shape[1]

    @cached_property
    def position(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words)), strict=True))

    def lookup(self, words: Sequence[str], unknown: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """A vector for each word, filled with `unknown` where there is none, and which words have one."""
        rows = np.array([self.position.get(word, -1) for word in words], dtype=np.int64)
        known = rows >= 0
        matrix = np.asarray(self.matrix).take(rows, axis=0)
        matrix[~known] = unknown
        return matrix, known

    def save(self, folder: Path) -> None:
        np.save(folder / "matrix.npy", self.matrix)
        about = {"name": self.name, "digest": self.digest, "words": list(self.words)}
        (folder / "words.json").write_text(json.dumps(about), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> WordVectors:
        about = json.loads((folder / "words.json").read_text(encoding="utf-8"))
        return cls(matrix=np.load(folder / "matrix.npy", mmap_mode="r"), **about)


class LazyVectors(WordVectors):
    """Vectors that are read on first use, so that naming them in a method costs nothing.

    What is `known` beforehand, such as a `name`, a `dimension` and as their `digest` the step that makes them,
    needs no reading.
    """

    def __init__(self, read: Callable[[], WordVectors], **known: Any) -> None:
        vars(self).update(read=read, **known)

    def __getattr__(self, name: str) -> Any:
        if name not in ("name", "words", "matrix", "digest"):
            raise AttributeError(name)
        return getattr(self.read(), name)

    def __reduce__(self) -> tuple:
        return WordVectors, (self.name, self.words, self.matrix)


def count_words(texts: Iterable[Sequence[str]]) -> tuple[list[str], csr_array]:
    """The distinct words of some texts, and a sparse matrix with an entry for each use of one."""
    position: dict[str, int] = defaultdict(count().__next__)  # numbers each word when it is first met
    columns, ends = array("i"), [0]
    for words in texts:
        columns.extend(map(position.__getitem__, words))
        ends.append(len(columns))
    uses = (np.ones(len(columns), np.float32), np.array(columns), np.array(ends, np.int32))
    return list(position), csr_array(uses, shape=(len(ends) - 1, len(position)))


def _digest(owner: Data, table: pd.DataFrame, more: Sequence[str]) -> str:
    """It is hashed again only if a cell has changed the table, which is far quicker to see."""
    now = table.drop(columns="tags", errors="ignore")
    if not now.equals(vars(owner).get("_hashed")):
        vars(owner).update(_hashed=now, _hash=_hash(table, more))
    return vars(owner)["_hash"]


def _hash(table: pd.DataFrame, more: Sequence[str]) -> str:
    any_spacing = table.attrs.get(ANY_SPACING)
    if any_spacing and {*CLUSTERS} <= {*table}:
        table = _renumbered(table)
    content = hashlib.sha256()
    for name, column in [*table.items(), ("text", pd.Series(more, dtype=str))]:
        if column.dtype.kind in "biuf":
            cells = column.to_numpy(np.float64).tobytes()
        elif name == "tags":
            cells = "\0".join("\2".join(sorted(tags)) for tags in column).encode()
        else:
            texts = pa.array(column.astype(str).fillna("")).cast(pa.large_binary())  # as UTF-8, uncopied
            cells = b"\0".join(texts.to_numpy(zero_copy_only=False))
        content.update(f"\1{name}\1".encode())
        content.update(cells.translate(None, b" \t\r\n") if any_spacing and name in TEXTS else cells)
    return content.hexdigest()


def _renumbered(rows: pd.DataFrame) -> pd.DataFrame:
    """A cluster's number depends on the rest of the file, so here they are numbered as they come."""
    numbers = pd.factorize(rows[[*CLUSTERS]].to_numpy().ravel())[0].reshape(-1, 2)
    return rows.assign(cluster1=numbers[:, 0], cluster2=numbers[:, 1])
