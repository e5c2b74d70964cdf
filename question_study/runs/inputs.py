"""A run's clean tables and word vectors, each prepared once and then read from the cache."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from lib import StudyError, StudyWarning
from lib.context import flush_denormals
from lib.data import ANY_SPACING, SPLITS, LazyVectors, Pairs, Questions, WordVectors
from lib.encoders import Pretrained
from lib.store import Entry, Folder, Layer, Store, slug
from lib.study import Study
from question_study.files import crawl, quora
from question_study.files.readers import read_questions, reading_with
from question_study.files.readers.question_rows import EMPTY_LIST
from question_study.models.derived import derive_vectors
from question_study.models.duplicates.splits import alike_splits
from question_study.models.scripts import MULTILINGUAL, knows
from question_study.runs import forecast, identities, keeping, packages, packing, preparation
from question_study.runs.run import (
    BANKING,
    IMPORTED_ENTRIES,
    TASK_INPUTS,
    Run,
    Source,
    choose_device,
    records_of,
)
from question_study.runs.settings import Settings
from question_study.runs.status import StepReporter

STACKSAMPLE_ROWS = 1_264_216
GLUE_ROWS = (363_846, 404_276)  # its training split, and that joined with its validation split
EVERYDAY_WORDS = 20_000  # kept beside the data's own words, for questions that a reader types
# The settings that cut the data.
SPLIT_BY = {"tagging": ("tags", "questions", "seed"), "matching": ("corpus",)}
CUTTING = (*SPLIT_BY["tagging"], *SPLIT_BY["matching"])
Made = TypeVar("Made")


def _remembered(*settings: str) -> Callable[[Callable[..., Made]], Callable[..., Made]]:
    """Keep what a method gives for its arguments, for as long as these settings stay."""

    def decorate(make: Callable[..., Made]) -> Callable[..., Made]:
        @wraps(make)
        def remembering(self: Inputs, *arguments: Any) -> Made:
            key = (make.__name__, *arguments, *(self.settings[name] for name in settings))
            if key not in self.memory:
                self.memory[key] = make(self, *arguments)
            return self.memory[key]

        return remembering

    return decorate


class Inputs:
    def __init__(self, run: Run, store: Store, settings: dict[str, Any], memory: dict[tuple, Any]) -> None:
        self.run, self.store, self.settings, self.memory = run, store, Settings(settings), memory
        self.tables = store.without_precision()

    def under(self, settings: dict[str, Any]) -> Inputs:
        """The same data under a copy of these settings."""
        return Inputs(self.run, self.store, settings, self.memory)

    def source(self, name: str) -> Source:
        if name not in self.run.sources:
            remedy = "Put its file with the data." if "glove" in name else f"Give it some with --{name} FILE."
            raise StudyError(f"The run {self.run.name} has no {name}. {remedy}")
        return self.run.source(name)

    def splits(self, task: str) -> Mapping[str, Questions | Pairs]:
        return self.questions if task == "tagging" else self.pairs

    def cut_by(self, task: str) -> dict[str, Any]:
        return {name: self.settings[name] for name in SPLIT_BY[task]}

    def forecast(self) -> dict[str, float]:
        """Each notebook's expected seconds, with nothing cached."""
        questions = sum(self.metadata("tagging")["splits"].values()) if "tagging" in self.run.tasks else 0
        corpus = self.metadata("matching")["corpus"] if "matching" in self.run.tasks else 0
        return forecast.notebook_seconds(questions, corpus)

    def metadata(self, task: str) -> dict[str, Any]:
        return self.entry(task).metadata

    def _step(self, name: str, depends_on: tuple[str, ...], work: Callable[..., Any], *inputs: Any) -> Entry:
        """A run's imported inputs serve by their names while they fit the settings, as it may lack their files."""
        layers = [each for each in self.store.received if isinstance(each, Folder) and self._fits(depends_on)]
        candidates = (each for layer in layers for each in layer.matching(f"{slug(name)}-*"))
        imported = [each for each in candidates if each.metadata["step"] == name]
        has_files = all(each.is_there for each in inputs if isinstance(each, Source))
        if imported and not (has_files and packages.is_edited()):
            if name == "questions" and packages.is_edited():
                message = "This run lacks its file of questions, so no edit changes how they are cleaned."
                warnings.warn(message, StudyWarning, stacklevel=2)
            self.store.on_use(imported[0])
            return imported[0]
        return (self.store if work is derive_vectors else self.tables).step(name, work, *inputs)

    @_remembered(*CUTTING)
    def entry(self, task: str) -> Entry:
        """The task's table, with metadata about what was read and dropped."""
        name = TASK_INPUTS[task]
        split = preparation.split_questions if task == "tagging" else preparation.split_pairs
        return self._step(name, SPLIT_BY[task], split, self.source(name), *self.cut_by(task).values())

    def _table(self, task: str) -> pd.DataFrame:
        table = pd.read_parquet(self.entry(task) / f"{TASK_INPUTS[task]}.parquet")
        table.attrs[ANY_SPACING] = self.run.origin != "own"
        return table

    @property
    @_remembered(*SPLIT_BY["tagging"])
    def questions(self) -> dict[str, Questions]:
        return _by_split(self._table("tagging"), self.metadata("tagging")["tags"])

    @property
    @_remembered("corpus")
    def pair_rows(self) -> pd.DataFrame:
        return self._table("matching")

    @property
    @_remembered("corpus", "seed")
    def alike_pairs(self) -> dict[str, Pairs]:
        """The splits of notebook 10, each with its share of the large clusters."""
        rows, titles = self.pair_rows.drop(columns="split"), self.metadata("matching")["titles"]
        return alike_splits(rows, titles, self.settings["corpus"], self.settings["seed"])

    @property
    @_remembered("corpus")
    def pairs(self) -> dict[str, Pairs]:
        rows, titles = self.pair_rows, self.metadata("matching")["titles"]
        parts = {split: rows[rows["split"] == split] for split in SPLITS}
        if not titles:
            return {split: Pairs(part) for split, part in parts.items()}
        # A dump's corpus holds every title, so the other rows come along too, for their clusters alone.
        held_out = {
            split: Pairs(rows.assign(is_duplicate=rows["is_duplicate"] & (rows["split"] == split)), titles)
            for split in ("validation", "test")
        }
        return {"train": Pairs(parts["train"]), **held_out}

    def bodies(self) -> dict[str, str]:
        """Each question's body by its id, with its markup, as the file has it."""
        source, wanted = self.source("questions"), self._ids()
        with reading_with(source.hints):
            rows = read_questions(preparation.path_of(source, "questions"))
            return {row.id: row.body for row in rows if row.id in wanted}

    def banking(self) -> dict[str, Questions]:
        """BANKING77's splits, with each question's intent as its one tag. Empty if the run lacks its files."""
        if not all(name in self.run.sources for name in BANKING):
            return {}
        entry = self._step("banking77", (), preparation.split_banking, *map(self.source, BANKING))
        return _by_split(pd.read_parquet(entry / "questions.parquet"), entry.metadata["tags"])

    def report_rows(self) -> pd.DataFrame:
        """The rows of the matching report's own queries. There are none in other data than the published run's."""
        if not self.is_as_published("matching"):
            return self.pair_rows.head(0)
        with reading_with((source := self.source("pairs")).hints):
            rows = quora.report_pairs(Path(source.path)).merge(self.pair_rows).drop_duplicates()
        rows.attrs = self.pair_rows.attrs
        return rows

    def qids(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        """The file's ids of a split's queries and of its corpus; -1 where it has none."""
        ids = identities.of(self, "matching")
        return ids[f"matching {split} queries"], ids[f"matching {split} corpus"]

    def judgements(self) -> dict[tuple[str, str], bool]:
        """Model-labelled: whether a test query and a question of its corpus ask the same thing."""
        if not self.is_as_published("matching"):
            return {}
        numbers, test = np.concatenate(self.qids("test")), self.pairs["test"]
        return quora.judgements(dict(zip(numbers, test.queries + test.corpus, strict=True)))

    def label(self, task: str) -> str:
        """The data in a few words, for captions."""
        if self.run.origin == "sample":
            return "the model-written sample"
        metadata = self.entry(task).metadata
        count = sum(metadata["splits"].values())
        if self.run.origin == "own":
            name = Path(self.source("questions" if task == "tagging" else "pairs").path).name
            return f"{count:,} {'questions' if task == 'tagging' else 'pairs'} of {name or 'an imported run'}"
        if task == "matching":
            is_glue = metadata["read"] + sum(metadata["dropped"].values()) in GLUE_ROWS
            whose = " (GLUE's copy, whose rows differ from Quora's file)" if is_glue else ""
            return f"Quora question pairs{whose}, corpus of {metadata['corpus']:,}"
        if abs(metadata["read"] - STACKSAMPLE_ROWS) < 1000:
            return f"{count:,} StackSample questions"
        return f"{count:,} Stack Overflow questions (not StackSample)"

    @_remembered(*CUTTING)
    def is_as_published(self, task: str) -> bool:
        if self.run.origin != "real":
            return False
        was_checked = self.run.is_published and self._fits(SPLIT_BY[task])  # when it was opened
        return was_checked or identities.are_in(records_of("reference"), self, task)

    def _fits(self, settings: tuple[str, ...]) -> bool:
        return all(self.settings[name] == self.run.settings[name] for name in settings)

    def is_public(self) -> bool:
        """Whether the questions are known to be Stack Overflow's or the sample's. `--data` may hold anything."""
        if self.run.origin != "real":
            return self.run.origin == "sample"
        is_stacksample = abs(self.metadata("tagging")["read"] - STACKSAMPLE_ROWS) < 1000
        return is_stacksample or self._ids() <= {*crawl.ids()}

    def _ids(self) -> set[str]:
        return {key for part in self.questions.values() for key in part.table["id"]}

    def adaptations(self) -> list[str]:
        """The notes on the data, and how the notebooks' methods adapt to it."""
        notes, settings = self.data_notes(), self.settings
        if "tagging" in self.run.tasks:
            train = self.metadata("tagging")["splits"]["train"]
            if train * 20 < settings["network_min_steps"] * 64:
                notes.append("On so few questions, networks stop after 20 epochs and encoders after 3.")
        if not self.vectors_file:
            notes.append(f"Word vectors are derived from {Path(settings['small_model']).name}, not GloVe.")
        return notes

    def data_notes(self) -> list[str]:
        """How the data fell short of the settings, and which rows were dropped."""
        notes = []
        for task in self.run.tasks:
            metadata = self.metadata(task)
            dropped = "; ".join(f"{count:,} {reason}" for reason, count in metadata["dropped"].items())
            sizes = ", ".join(f"{metadata['splits'].get(split, 0):,} {split}" for split in SPLITS)
            notes.append(f"{task.capitalize()}: {self.label(task)}: {sizes}. Dropped: {dropped or 'none'}.")
            if self.run.origin == "real" and not self.run.is_imported:
                notes[-1] += f" These are {'' if self.is_as_published(task) else 'not '}the published run's."
            if task == "tagging":
                notes += _notes_on_tags(metadata, self.settings["tags"])
            elif metadata["corpus"] < self.settings["corpus"]:
                notes.append("The pairs are too few for the full corpus, so each split has about a third.")
            if self.run.origin == "own":
                notes += self._unknown_script(task)
        return notes

    def _unknown_script(self, task: str) -> list[str]:
        if task == "tagging":
            texts, keys = self.questions["test"].table["title"].tolist()[:200], ["small_model", "bert_model"]
        else:
            texts, keys = self.pairs["test"].corpus[:200], ["sbert_model"]
        encoders = {key: Pretrained(self.settings[key]) for key in keys}
        return [
            f"{encoder.name} doesn't know the script of these questions, so its scores say little. "
            f"Use --set {key}={MULTILINGUAL}."
            for key, encoder in encoders.items()
            if sum(not knows(encoder, text) for text in texts) > len(texts) / 10
        ]

    def vectors(self, task: str) -> WordVectors:
        """The vectors that the run's methods use."""
        if name := self.vectors_file:
            return self._from_file(task, name)
        return self.derived(task, self.settings["dimension"])

    @property
    def vectors_file(self) -> str | None:
        """The name of their source, unless they are derived."""
        if "vectors" in self.run.sources:
            return "vectors"
        return f"glove-{self.settings['dimension']}" if self.settings["vectors"] == "glove" else None

    def vectors_for(self, tasks: list[Pairs]) -> WordVectors:
        """The run's vectors hold the words of its own splits. These hold the words of other search tasks."""
        if not (name := self.vectors_file):
            return self.vectors("matching")
        making = preparation.trim_vectors, self.source(name), name, tasks, 0
        return WordVectors.load(self.tables.step(f"{name}, other tasks", *making).folder)

    def every_glove(self, task: str) -> list[WordVectors]:
        """Those of Stanford's sizes that the run has, smallest first."""
        names = [f"glove-{size}" for size in (50, 100, 200, 300)]
        return [self._from_file(task, name) for name in names if name in self.run.sources]

    @_remembered(*CUTTING, "small_model")
    def derived(self, task: str, dimension: int) -> WordVectors:
        """They are derived only when a step reads them."""
        encoder = Pretrained(self.settings["small_model"])
        making = (derive_vectors, encoder, self._texts(task))
        name = f"{'MiniLM' if 'MiniLM' in encoder.name else encoder.name}-derived {dimension}-d"
        step = self.under(self.settings)._step  # under the settings of this moment

        @cache
        def read() -> WordVectors:
            entry = step(f"derived vectors, {task}", (*SPLIT_BY[task], "small_model"), *making)
            whole = WordVectors.load(entry.folder)
            return WordVectors(name, whole.words, np.array(whole.matrix[:, :dimension]))

        return LazyVectors(read, name=name, dimension=dimension, digest=making)

    @_remembered(*CUTTING, "dimension")
    def _from_file(self, task: str, name: str) -> WordVectors:
        everyday = EVERYDAY_WORDS if name in ("vectors", f"glove-{self.settings['dimension']}") else 0
        inputs = self.source(name), name, self._texts(task), everyday
        entry = self._step(f"{name}, {task}", SPLIT_BY[task], preparation.trim_vectors, *inputs)
        return WordVectors.load(entry.folder)

    def _texts(self, task: str) -> list[Questions | Pairs]:
        splits = SPLITS if task == "tagging" else ("test", "validation")
        return [self.splits(task)[split] for split in splits]


def _by_split(table: pd.DataFrame, tags: list[str]) -> dict[str, Questions]:
    return {split: Questions(table, tuple(tags))[(table["split"] == split).to_numpy()] for split in SPLITS}


def _notes_on_tags(metadata: dict[str, Any], wanted: int) -> Iterator[str]:
    if count := metadata["dropped"].get(EMPTY_LIST):
        yield (
            f"{count:,} rows have an empty list of tags, and are left out as not yet labelled. "
            "If it means that no tag applies, give --untagged learn."
        )
    if count := metadata.get("untagged"):
        yield (
            f"{count:,} questions have no tag, and are learned as such. "
            "If they have only not been labelled yet, give --untagged drop."
        )
    if len(metadata["tags"]) < wanted:
        yield f"Only {len(metadata['tags'])} tags are used often enough to be learned."
    if len(metadata["tags"]) <= 5:
        yield "With five tags or fewer, recall at 5 is always 1. Read precision at 1 instead."


def _ready_to_compute(device: str) -> str:
    """Import torch, which a stored result doesn't need, and set it up. Return the precision of large networks."""
    from lib.precision import precision_on

    flush_denormals()
    return precision_on(device)


def study_of(
    run: Run, on_use: Callable[[Entry], None] = lambda entry: None, writes_results: bool = False
) -> Study:
    device, imported = choose_device(run.device), run.folder / IMPORTED_ENTRIES
    received: list[Layer] = [Folder(imported)] if imported.is_dir() else []
    if run.is_published:
        received.append(packing.Published(records_of(run.name)))
        if run.name == "thorough":  # a piece may show a result of the lessons
            received.append(packing.Published(records_of("reference")))
    local, precision = Folder(run.workspace / "data" / "cache"), partial(_ready_to_compute, device)
    store = Store(local, device, precision, packages.PACKAGES, received, StepReporter(), on_use)
    inputs = Inputs(run, store, run.settings, {})
    return Study(inputs, store, partial(keeping.install_model, run), writes_results)


def inputs_of(study: Study) -> Inputs:
    """A study's inputs, with all that the program knows of them."""
    return cast(Inputs, study.inputs)
