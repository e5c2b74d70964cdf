"""The tagging data: choose the questions, clean them, split them."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from lib.data.readers import Question, plain_text, read_questions
from lib.data.text import BODY_WORDS, TITLE_WORDS, tagging_words
from lib.errors import StudyError

SPLITS = ("train", "validation", "test")
COLUMNS = ["id", "title", "text", "tags", "words", "title_length", "body_length"]


@dataclass(frozen=True, eq=False)
class Questions:
    """A table of clean questions, and the tags to predict, the most frequent in training first."""

    table: pd.DataFrame
    tags: tuple[str, ...] = ()

    @classmethod
    def from_texts(cls, texts: Sequence[str]) -> Questions:
        """Untagged questions: a text's first line is its title, and the rest its body."""
        parts = [text.strip().partition("\n") for text in texts]
        return cls(clean(Question(str(n), title, body, ()) for n, (title, _, body) in enumerate(parts, 1)))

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
            labels[row, [column[tag] for tag in tags if tag in column]] = True
        return labels

    @cached_property
    def digest(self) -> str:
        content = hashlib.sha256(repr(self.tags).encode())
        for row in zip(*(self.table[column] for column in ("title", "text", "words", "tags")), strict=True):
            content.update("\0".join([*row[:3], *row[3], "\n"]).encode())
        return content.hexdigest()


def clean(questions: Iterable[Question], workers: int = 1) -> pd.DataFrame:
    """Clean questions as they stream by. `words` is the clipped text that the report's models read."""
    remaining = map(tuple, questions)  # plain tuples reach another process several times sooner
    chunks = iter(lambda: list(islice(remaining, 2000)), [])
    tables = Parallel(n_jobs=workers)(delayed(_clean_chunk)(chunk) for chunk in chunks)
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)


def _clean_chunk(questions: list[tuple]) -> pd.DataFrame:
    rows = []
    for key, title, body, tags in questions:
        text = plain_text(body)
        of_title, of_body = tagging_words(title), tagging_words(text)
        words = " ".join(of_title[:TITLE_WORDS] + of_body[:BODY_WORDS])
        rows.append((key, title, text, list(tags), words, len(of_title), len(of_body)))
    return pd.DataFrame(rows, columns=COLUMNS)


def prepare(path: Path, n_tags: int, limit: int, seed: int, workers: int = 1) -> tuple[pd.DataFrame, dict]:
    """Draw up to `limit` questions that carry a frequent tag, and give each a split, 80:10:10.

    The file is read twice, for the tags and then for the chosen texts, so it never has to fit in memory.
    """
    dropped: Counter[str] = Counter()
    tag_lists = [question.tags for question in read_questions(path, dropped)]
    counts = Counter(tag for tags in tag_lists for tag in tags)
    ranked = sorted(counts, key=lambda tag: (-counts[tag], tag))
    # In a small set, a tag with a handful of uses can be neither learned nor scored.
    frequent = set(ranked[: min(n_tags, max(10, sum(count >= 5 for count in counts.values())))])
    covered = [row for row, tags in enumerate(tag_lists) if frequent.intersection(tags)]
    drawn = np.random.default_rng(seed).permutation(covered)[:limit]
    chosen = set(drawn.tolist())
    read = len(tag_lists)
    del tag_lists

    table = clean((question for row, question in enumerate(read_questions(path)) if row in chosen), workers)
    table = table.iloc[np.searchsorted(np.sort(drawn), drawn)]
    repeated = table.duplicated("words")  # a repost would otherwise stand in two splits
    table = table[~repeated].reset_index(drop=True)
    held_out = round(len(table) / 10)
    table["split"] = np.repeat(SPLITS, [len(table) - 2 * held_out, held_out, held_out])

    in_training = Counter(tag for tags in table.loc[table["split"] == "train", "tags"] for tag in tags)
    dropped.update({"no frequent tag": read - len(covered), "not drawn": len(covered) - len(chosen)})
    dropped["same words as another question"] = int(repeated.sum())
    return table, {
        "read": read,
        "covered": len(covered),
        "dropped": dict(+dropped),
        "tag_counts": [counts[tag] for tag in ranked],
        "tags": sorted(frequent, key=lambda tag: (-in_training[tag], tag)),
    }
