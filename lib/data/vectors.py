"""Word vectors, whatever they came from."""

from __future__ import annotations

import hashlib
import json
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count, islice
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class WordVectors:
    """`name` says where the vectors came from. It goes on every table and figure that uses them."""

    name: str
    words: Sequence[str] = field(repr=False)
    matrix: np.ndarray = field(repr=False)
    digest: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if not self.digest:
            content = hashlib.sha256("\n".join(self.words).encode() + self.matrix.tobytes())
            object.__setattr__(self, "digest", content.hexdigest())

    def __sklearn_clone__(self) -> WordVectors:
        return self  # nothing changes them, so copies of a method can share them

    @property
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


def count_words(texts: Iterable[Sequence[str]]) -> tuple[list[str], csr_array]:
    """The distinct words of some texts, and a sparse matrix with an entry for each use of one."""
    position: dict[str, int] = defaultdict(count().__next__)  # numbers each word when it is first met
    columns, ends, number = array("i"), array("q", [0]), position.__getitem__
    remaining = iter(texts)
    while chunk := list(islice(remaining, 256)):
        columns.fromlist(list(map(number, chain.from_iterable(chunk))))
        ends.fromlist(list(map(len, chunk)))
    uses = (np.ones(len(columns), np.float32), np.array(columns), np.cumsum(ends, dtype=np.int32))
    return list(position), csr_array(uses, shape=(len(ends) - 1, len(position)))
