"""A run's clean tables and word vectors, each prepared once and then read from the cache."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from lib.data import pairs, questions
from lib.data.pairs import Pairs
from lib.data.questions import Questions
from lib.data.readers import read_vectors
from lib.data.text import matching_words
from lib.data.vectors import WordVectors
from lib.errors import StudyError
from lib.study import models
from lib.study.cache import Cache, Entry
from lib.study.fingerprint import code_digest
from lib.study.run import Run, Source

STACKSAMPLE_ROWS = 1_264_216
FEWEST_QUESTIONS = 30
EVERYDAY_WORDS = 20_000  # kept beside the data's own words, for questions that a reader types
DERIVED_WORDS = 50_000


class Inputs:
    def __init__(self, run: Run, cache: Cache) -> None:
        self.run, self.cache, self.settings = run, cache, run.settings

    def source(self, name: str) -> Source:
        if name not in self.run.sources:
            raise StudyError(f"The run {self.run.name} has no {name}. Give it some with --{name} FILE.")
        source = self.run.sources[name]
        if source.path and Path(source.path).exists():
            source = self.run.sources[name] = source.refreshed()
        return source

    def path(self, name: str) -> Path:
        if not (path := self.source(name).path):
            raise StudyError(
                f"This step needs the {name} file itself, which an imported run lacks. "
                "Start a run of your own with --data DIR or --profile laptop."
            )
        return Path(path)

    def _step(self, name: str, key: list, build: Callable[[Path], dict | None], *modules: str) -> Entry:
        return self.cache.step(name, [key, code_digest(modules)], build)

    @cached_property
    def question_entry(self) -> Entry:
        choice = self.settings["tags"], self.settings["questions"], self.settings["seed"]

        def build(folder: Path) -> dict:
            path = self.path("questions")
            large = self.settings["questions"] > 20_000 and path.is_file() and path.stat().st_size > 5e7
            table, facts = questions.prepare(
                path, *choice, workers=min(4, os.cpu_count() or 1) if large else 1
            )
            if len(table) < FEWEST_QUESTIONS or len(facts["tags"]) < 2:
                raise StudyError(
                    f"{path} has {len(table)} usable questions and {len(facts['tags'])} tags. "
                    f"Tagging needs at least {FEWEST_QUESTIONS} questions and 2 tags."
                )
            table.to_parquet(folder / "questions.parquet", compression="zstd")
            return facts | {"splits": table["split"].value_counts().to_dict()}

        key = [self.source("questions"), choice]
        return self._step("questions", key, build, "lib.data.questions", "lib.data.readers")

    @cached_property
    def pair_entry(self) -> Entry:
        def build(folder: Path) -> dict:
            rows, facts = pairs.prepare(self.path("pairs"), self.settings["corpus"])
            queries = rows[rows["is_duplicate"]]["split"].value_counts()
            if lacking := [split for split in ("test", "validation") if split not in queries]:
                raise StudyError(
                    f"{self.path('pairs')} leaves no duplicate pair for {lacking[0]}: {len(rows)} rows, "
                    f"{queries.sum()} of them duplicates. Splits follow the order of the rows, so shuffle "
                    "a file that is sorted by label, or add pairs."
                )
            rows.to_parquet(folder / "pairs.parquet", compression="zstd")
            return facts | {"splits": rows["split"].value_counts().to_dict(), "queries": queries.to_dict()}

        key = [self.source("pairs"), self.settings["corpus"]]
        return self._step("pairs", key, build, "lib.data.pairs", "lib.data.readers")

    @cached_property
    def questions(self) -> dict[str, Questions]:
        entry = self.question_entry
        table, tags = pd.read_parquet(entry / "questions.parquet"), tuple(entry.about["tags"])
        whole = Questions(table, tags)
        return {split: whole[(table["split"] == split).to_numpy()] for split in questions.SPLITS}

    @cached_property
    def pair_rows(self) -> pd.DataFrame:
        return pd.read_parquet(self.pair_entry / "pairs.parquet")

    @cached_property
    def pairs(self) -> dict[str, Pairs]:
        rows, titles = self.pair_rows, self.pair_entry.about["titles"]
        parts = {split: rows[rows["split"] == split] for split in questions.SPLITS}
        if not titles:
            return {split: Pairs(part) for split, part in parts.items()}
        # A dump's corpus holds every title, so the other rows come along too, for their clusters alone.
        held_out = {
            split: Pairs(rows.assign(is_duplicate=rows["is_duplicate"] & (rows["split"] == split)), titles)
            for split in ("validation", "test")
        }
        return {"train": Pairs(parts["train"]), **held_out}

    def label(self, task: str) -> str:
        """The data in a few words, for captions."""
        if self.run.origin == "sample":
            return "the model-written sample"
        facts = (self.question_entry if task == "tagging" else self.pair_entry).about
        count = sum(facts["splits"].values())
        if self.run.origin == "own":
            name = Path(self.source("questions" if task == "tagging" else "pairs").path).name
            return f"{count:,} {'questions' if task == 'tagging' else 'pairs'} of {name or 'an imported run'}"
        if task == "matching":
            return f"Quora question pairs, corpus of {facts['corpus']:,}"
        if abs(facts["read"] - STACKSAMPLE_ROWS) < 1000:
            return f"{count:,} StackSample questions"
        return f"{count:,} Stack Overflow questions (not StackSample)"

    def adaptations(self) -> list[str]:
        """How the data fell short of the settings, and which rows were dropped."""
        notes, settings = [], self.settings
        for task in self.run.tasks:
            facts = (self.question_entry if task == "tagging" else self.pair_entry).about
            dropped = "; ".join(f"{count:,} {reason}" for reason, count in facts["dropped"].items())
            sizes = ", ".join(f"{facts['splits'].get(split, 0):,} {split}" for split in questions.SPLITS)
            notes.append(f"{task.capitalize()}: {self.label(task)}: {sizes}. Dropped: {dropped or 'none'}.")
            if task == "tagging" and len(facts["tags"]) < settings["tags"]:
                notes.append(f"Only {len(facts['tags'])} tags are used often enough to be learned.")
            if task == "tagging" and len(facts["tags"]) <= 5:
                notes.append("With five tags or fewer, recall at 5 is always 1. Read precision at 1 instead.")
            if task == "tagging" and facts["splits"]["train"] * 20 < settings["network_min_steps"] * 64:
                notes.append("On so few questions, networks stop after 20 epochs and encoders after 3.")
            if task == "matching" and facts["corpus"] < settings["corpus"]:
                notes.append("The pairs are too few for the full corpus, so each split has about a third.")
        if settings["vectors"] == "derived" and "vectors" not in self.run.sources:
            notes.append(
                f"Word vectors are derived from {models.short_name(settings['small_model'])}, not GloVe."
            )
        return notes

    def vectors(self, task: str) -> WordVectors:
        """The vectors that the run's methods use."""
        if "vectors" in self.run.sources:
            return self._from_file("vectors", task)
        if self.settings["vectors"] == "glove":
            return self.glove(task, self.settings["dimension"])
        return self.derived(task, self.settings["dimension"])

    def glove(self, task: str, dimension: int) -> WordVectors:
        return self._from_file(f"glove-{dimension}", task)

    def derived(self, task: str, dimension: int) -> WordVectors:
        encoder = models.load(self.settings["small_model"])

        def build(folder: Path) -> None:
            from lib.matching.sentence import derive_word_vectors

            words = ["0", *(word for word, _ in self._words(task).most_common(DERIVED_WORDS) if word != "0")]
            derive_word_vectors(encoder, words, 300).save(folder)

        entry = self._step(
            f"derived vectors, {task}",
            [encoder, self._texts(task), DERIVED_WORDS],
            build,
            "lib.matching.sentence",
        )
        whole = WordVectors.load(entry.folder)
        family = "MiniLM" if "MiniLM" in encoder.name else encoder.name
        return WordVectors(
            f"{family}-derived {dimension}-d", whole.words, np.array(whole.matrix[:, :dimension])
        )

    def whole_vectors(self, name: str) -> WordVectors:
        """All of a vector file. Its text is parsed once; after that the matrix is mapped from the cache."""

        def build(folder: Path) -> None:
            path = self.path(name)
            words, matrix = read_vectors(path)
            if name != "vectors" and matrix.shape[1] != int(name.removeprefix("glove-")):
                raise StudyError(f"{path} has {matrix.shape[1]} dimensions, unlike its name.")
            family = path.name if name == "vectors" else "GloVe"
            WordVectors(f"{family} {matrix.shape[1]}-d", words, matrix).save(folder)

        entry = self._step(
            f"whole {name}", [self.source(name)], build, "lib.data.readers", "lib.data.vectors"
        )
        return WordVectors.load(entry.folder)

    def _from_file(self, name: str, task: str) -> WordVectors:
        """Only the words that can be needed, so that networks and an export stay small."""
        everyday = EVERYDAY_WORDS if name in ("vectors", f"glove-{self.settings['dimension']}") else 0

        def build(folder: Path) -> None:
            whole, wanted = self.whole_vectors(name), self._words(task)
            rows = [n for n, word in enumerate(whole.words) if n < everyday or word in wanted]
            WordVectors(whole.name, [whole.words[n] for n in rows], whole.matrix[rows]).save(folder)

        key = [self.source(name), self._texts(task), everyday]
        modules = "lib.data.readers", "lib.data.vectors", "lib.data.text"
        return WordVectors.load(self._step(f"{name}, {task}", key, build, *modules).folder)

    def _texts(self, task: str) -> list:
        return list(self.questions.values() if task == "tagging" else self.pairs.values())

    def _words(self, task: str) -> Counter[str]:
        texts: Iterable[list[str]]
        if task == "tagging":
            texts = (text.split() for part in self.questions.values() for text in part.table["words"])
        else:
            held_out = (
                text for s in ("test", "validation") for text in self.pairs[s].corpus + self.pairs[s].queries
            )
            texts = (matching_words(text, drop_stop_words=False) for text in held_out)
        return Counter(word for words in texts for word in words)
