"""The cached steps that turn a run's files into clean tables and word vectors."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lib.data import pairs, questions
from lib.data.pairs import Pairs
from lib.data.questions import Questions
from lib.data.readers import read_questions, read_vectors, reading_with
from lib.data.text import matching_words
from lib.data.vectors import WordVectors
from lib.errors import StudyError
from lib.study.run import Source
from lib.training.context import current
from lib.training.pretrained import Pretrained

FEWEST_QUESTIONS = 30
DERIVED_WORDS = 50_000


def split_questions(folder: Path, source: Source, tags: int, limit: int, seed: int) -> dict:
    path = _path(source, "questions")
    large = limit > 20_000 and path.is_file() and path.stat().st_size > 5e7
    with reading_with(source.hints):
        table, facts = questions.prepare(path, tags, limit, seed, min(4, os.cpu_count() or 1) if large else 1)
    if len(table) < FEWEST_QUESTIONS or len(facts["tags"]) < 2:
        raise StudyError(
            f"{path} has {len(table)} usable questions and {len(facts['tags'])} tags. "
            f"Tagging needs at least {FEWEST_QUESTIONS} questions and 2 tags.{_dropped(facts)}"
        )
    table.to_parquet(folder / "questions.parquet", compression="zstd")
    return facts | {"splits": table["split"].value_counts().to_dict()}


def split_pairs(folder: Path, source: Source, corpus: int) -> dict:
    with reading_with(source.hints):
        rows, facts = pairs.prepare(path := _path(source, "pairs"), corpus)
    queries = rows[rows["is_duplicate"]]["split"].value_counts()
    if lacking := [split for split in ("test", "validation") if split not in queries]:
        raise StudyError(
            f"{path} leaves no duplicate pair for {lacking[0]}: {len(rows)} rows, "
            f"{queries.sum()} of them duplicates. Splits follow the order of the rows, so shuffle "
            f"a file that is sorted by label, or add pairs.{_dropped(facts)}"
        )
    rows.to_parquet(folder / "pairs.parquet", compression="zstd")
    return facts | {"splits": rows["split"].value_counts().to_dict(), "queries": queries.to_dict()}


def split_banking(folder: Path, train: Source, test: Source) -> dict:
    """Its training file is sorted by intent, and every tenth question of it is kept for validation."""
    first, second = (questions.clean(read_questions(_path(each, "BANKING77"))) for each in (train, test))
    first["split"] = np.where(np.arange(len(first)) % 10 == 9, "validation", "train")
    pd.concat([first, second.assign(split="test")]).to_parquet(
        folder / "questions.parquet", compression="zstd"
    )
    return {"tags": first["tags"].explode().value_counts().index.tolist()}


def parse_vectors(folder: Path, source: Source, name: str) -> None:
    words, matrix = read_vectors(path := _path(source, name))
    if name != "vectors" and matrix.shape[1] != int(name.removeprefix("glove-")):
        raise StudyError(f"{path} has {matrix.shape[1]} dimensions, unlike its name.")
    family = path.name if name == "vectors" else "GloVe"
    WordVectors(f"{family} {matrix.shape[1]}-d", words, matrix).save(folder)


def trim_vectors(
    folder: Path, source: Source, name: str, texts: Sequence[Questions | Pairs], first: int
) -> None:
    """Only the `first` words and those of the texts, so that networks and an export stay small."""
    whole = WordVectors.load(current().cache.step(f"whole {name}", parse_vectors, source, name).folder)
    wanted = _count_words(texts)
    rows = [n for n, word in enumerate(whole.words) if n < first or word in wanted]
    WordVectors(whole.name, [whole.words[n] for n in rows], whole.matrix[rows]).save(folder)


def derive_vectors(folder: Path, encoder: Pretrained, texts: Sequence[Questions | Pairs]) -> None:
    from lib.matching.sentence import derive_word_vectors

    words = ["0", *(word for word, _ in _count_words(texts).most_common(DERIVED_WORDS) if word != "0")]
    derive_word_vectors(encoder, words, 300).save(folder)


def _count_words(texts: Sequence[Questions | Pairs]) -> Counter[str]:
    def words(part: Questions | Pairs) -> Iterable[list[str]]:
        if isinstance(part, Questions):
            return (text.split() for text in part.table["words"])
        return (matching_words(text, drop_stop_words=False) for text in part.corpus + part.queries)

    return Counter(word for part in texts for text in words(part) for word in text)


def _dropped(facts: dict) -> str:
    reasons = "; ".join(f"{count:,} {reason}" for reason, count in facts["dropped"].items())
    return f" Rows that were dropped, as repeats or for other reasons: {reasons}." if reasons else ""


def _path(source: Source, name: str) -> Path:
    if not source.path:
        raise StudyError(
            f"This step needs the {name} file itself, which an imported run lacks. "
            "Start a run of your own with --data DIR or --profile laptop."
        )
    return Path(source.path)
