"""The cached steps that turn a run's files into clean tables and word vectors."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lib import StudyError
from lib.data import SPLITS, Pairs, Questions, WordVectors, clean, take_corpus
from question_study.files.readers import (
    is_dump,
    read_corpus,
    read_pairs,
    read_questions,
    read_vectors,
    reading_with,
)
from question_study.models.derived import word_counts
from question_study.runs.run import Source

PAIR_COLUMNS = ["question1", "question2", "is_duplicate"]
FEWEST_QUESTIONS, HELD_IN_MEMORY = 30, 40_000


def draw_questions(
    path: Path, n_tags: int, limit: int, seed: int, workers: int = 1
) -> tuple[pd.DataFrame, dict]:
    """Draw up to `limit` questions that carry a frequent tag, and give each a split, 80:10:10.

    A large file is read twice, for the tags and then for the chosen texts, so it never has to fit in memory.
    """
    dropped: Counter[str] = Counter()
    reading = read_questions(path, dropped)
    first = list(islice(reading, HELD_IN_MEMORY))
    tag_lists = [question.tags for question in chain(first, reading)]
    counts = Counter(tag for tags in tag_lists for tag in tags)
    ranked = sorted(counts, key=lambda tag: (-counts[tag], tag))
    # In a small set, a tag with a handful of uses can be neither learned nor scored.
    frequent = set(ranked[: min(n_tags, max(10, sum(count >= 5 for count in counts.values())))])
    covered = [row for row, tags in enumerate(tag_lists) if frequent.intersection(tags) or not tags]
    drawn = np.random.default_rng(seed).permutation(covered)[:limit]
    chosen = set(drawn.tolist())
    read = len(tag_lists)
    del tag_lists

    questions = first if len(first) == read else read_questions(path)
    table = clean((question for row, question in enumerate(questions) if row in chosen), workers)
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
        "untagged": sum(not tags for tags in table["tags"]),
        "dropped": dict(+dropped),
        "tag_counts": [counts[tag] for tag in ranked],
        "tags": sorted(frequent, key=lambda tag: (-in_training[tag], tag)),
    }


def with_clusters(rows: pd.DataFrame) -> pd.DataFrame:
    """Number the clusters: questions that a chain of duplicate labels joins share a number."""
    codes, questions = pd.factorize(pd.concat([rows["question1"], rows["question2"]]))
    first, second = np.split(codes, 2)
    linked = rows["is_duplicate"].to_numpy(dtype=bool)
    links = coo_array((np.ones(linked.sum()), (first[linked], second[linked])), shape=(len(questions),) * 2)
    cluster = connected_components(links, directed=False)[1]
    return rows.assign(cluster1=cluster[first], cluster2=cluster[second])


def cut_pairs(path: Path, corpus_size: int) -> tuple[pd.DataFrame, dict]:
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


def split_questions(folder: Path, source: Source, tags: int, limit: int, seed: int) -> dict:
    path = path_of(source, "questions")
    large = limit > 20_000 and path.is_file() and path.stat().st_size > 5e7
    with reading_with(source.hints):
        table, metadata = draw_questions(path, tags, limit, seed, min(4, joblib.cpu_count()) if large else 1)
    if len(table) < FEWEST_QUESTIONS or len(metadata["tags"]) < 2:
        raise StudyError(
            f"{path} has {len(table)} usable questions and {len(metadata['tags'])} tags. "
            f"Tagging needs at least {FEWEST_QUESTIONS} questions and 2 tags.{_dropped(metadata)}"
        )
    table.to_parquet(folder / "questions.parquet", compression="zstd")
    return metadata | {"splits": table["split"].value_counts().to_dict()}


def split_pairs(folder: Path, source: Source, corpus: int) -> dict:
    with reading_with(source.hints):
        rows, metadata = cut_pairs(path := path_of(source, "pairs"), corpus)
    queries = rows[rows["is_duplicate"]]["split"].value_counts()
    if lacking := [split for split in ("test", "validation") if split not in queries]:
        raise StudyError(
            f"{path} leaves no duplicate pair for {lacking[0]}: {len(rows)} rows, "
            f"{queries.sum()} of them duplicates. Splits follow the order of the rows, so shuffle "
            f"a file that is sorted by label, or add pairs.{_dropped(metadata)}"
        )
    rows.to_parquet(folder / "pairs.parquet", compression="zstd")
    return metadata | {"splits": rows["split"].value_counts().to_dict(), "queries": queries.to_dict()}


def split_banking(folder: Path, train: Source, test: Source) -> dict:
    """Its training file is sorted by intent, and every tenth question of it is kept for validation."""
    first, second = (clean(read_questions(path_of(each, "BANKING77"))) for each in (train, test))
    first["split"] = np.where(np.arange(len(first)) % 10 == 9, "validation", "train")
    both = pd.concat([first, second.assign(split="test")])
    both.to_parquet(folder / "questions.parquet", compression="zstd")
    return {"tags": first["tags"].explode().value_counts().index.tolist()}


def trim_vectors(
    folder: Path, source: Source, name: str, texts: Sequence[Questions | Pairs], first: int
) -> None:
    """Only the `first` words and those of the texts, so that reading is quick, and networks stay small."""
    words, matrix = read_vectors(path := path_of(source, name), first=first, only=word_counts(texts))
    if name != "vectors" and matrix.shape[1] != int(name.removeprefix("glove-")):
        raise StudyError(f"{path} has {matrix.shape[1]} dimensions, unlike its name.")
    family = path.name if name == "vectors" else "GloVe"
    WordVectors(f"{family} {matrix.shape[1]}-d", words, matrix).save(folder)


def _dropped(metadata: dict) -> str:
    reasons = "; ".join(f"{count:,} {reason}" for reason, count in metadata["dropped"].items())
    return f" Rows that were dropped, as repeats or for other reasons: {reasons}." if reasons else ""


def path_of(source: Source, name: str) -> Path:
    if not source.path:
        raise StudyError(
            f"This step needs the {name} file itself, which an imported run lacks. "
            "Start a run of your own with --data DIR or --profile laptop."
        )
    return Path(source.path)
