"""`Study`: the one object that a notebook or a program needs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lib import StudyError, definitions, pieces, records, verdicts
from lib.context import Context, flush_denormals, using
from lib.data import LazyVectors, WordVectors
from lib.display import duration, say
from lib.inputs import Inputs
from lib.matching.board import MatchingBoard
from lib.scoreboard import Scoreboard
from lib.stats import Estimate
from lib.store import Entry, NotStored, Store, save_arrays
from lib.tagging.board import TaggingBoard


class Study:
    """One run's data and experiments. Whatever isn't cached is computed when it is asked for.

    `run.settings` are those that the run's results were made with. `settings` start equal, and may be changed.
    Only a study that `writes_results`, as under `question-study run`, replaces the run's tables and figures.
    Sweeps and a reader's methods go through `step`, and `on_result` hears of each, so that they can be published.
    """

    def __init__(
        self, inputs: Inputs, store: Store, install_model: Callable[[Path], None], writes_results: bool
    ) -> None:
        if "torch" in sys.modules:  # it is slow to import, and a stored result needs none of it
            flush_denormals()
        self.inputs, self.run, self.settings = inputs, inputs.run, inputs.settings
        self.store, self.install_model, self.writes_results = store, install_model, writes_results
        self.step: Callable[..., Entry] = store.step
        self.on_result: Callable[[str, Entry], None] = lambda name, entry: None
        self.tagging, self.matching = TaggingBoard(self), MatchingBoard(self)
        self._definitions: dict[tuple[str, str], definitions.Definitions] = {}

    def __reduce__(self) -> Any:
        raise TypeError("it reads `study`, `tagging` or `matching`. Hand it what it needs as a setting")

    @property
    def boards(self) -> list[Scoreboard]:
        return [getattr(self, task) for task in self.run.tasks]

    @property
    def data(self) -> str:
        return " and ".join(dict.fromkeys(board.label for board in self.boards))

    @property
    def is_edited(self) -> bool:
        """True once a setting has been changed, or a variant or a reader's own method has been run or shown."""
        has_other_methods = any(board.own or board.has_variants for board in self.boards)
        return has_other_methods or self.settings != self.run.settings

    def start(self, notebook: str) -> None:
        """Take the variables of the notebook's `parameters` cell as the settings, and say what is about to run."""
        variables = sys._getframe(1).f_globals
        parameters = {name: variables[name] for name in definitions.parameters(notebook) if name in variables}
        for name, value in parameters.items():
            if isinstance(value, str) and isinstance(self.settings.get(name), int | float):
                raise StudyError(f"{name} is the text {value!r}, and must be a number.")
            self.settings[name] = value
        changed = ", ".join(
            f"`{key}`" for key, value in self.settings.items() if value != self.run.settings[key]
        )
        if changed and self.writes_results:
            raise StudyError(
                f"The `parameters` cell changes {changed}, and a run has one value for all its notebooks. "
                "Put the cell back as it was, and use --set KEY=VALUE."
            )
        usual = self.inputs.under(self.run.settings)
        data = " and ".join(dict.fromkeys(map(usual.label, self.run.tasks)))
        cost = ""
        if self.run.is_published:
            cost = "Its results are the published ones, so only what you change or add is trained."
        elif seconds := usual.forecast().get(notebook):
            cost = (
                f"By the published run's times, this notebook computes for roughly {duration(seconds)} on one core "
                "the first time, and longer with larger models. From then on it reads the cache."
            )
        say(f"This is the `{self.run.profile}` profile, on {data}.", cost)
        say(
            ", ".join(f"`{name} = {self.settings[name]!r}`" for name in parameters) + ".",
            changed and f"What depends on {changed} is a variant, and is not recorded.",
        )

    def executed(self, notebook: str) -> definitions.Definitions:
        if (moment := (notebook, repr(self.settings))) not in self._definitions:
            cells = definitions.method_cells(notebook)
            self._definitions[moment] = definitions.execute(notebook, cells, self)
        return self._definitions[moment]

    def defined(self, notebook: str, name: str) -> Any:
        """A class, function or value from the `method` cells of another notebook, as in `defined("05", "Sif")`."""
        if not hasattr(module := self.executed(notebook).module, name):
            raise StudyError(f"Notebook {notebook} doesn't define {name} in a `method` cell.")
        return getattr(module, name)

    def piece(self, number: str) -> pieces.Piece:
        """Scoreboards and tables for one of the notebooks that `thorough` runs."""
        return pieces.Piece(self, number)

    def from_pieces(self, table: str) -> pd.DataFrame:
        """The `claims` or the `replication` of notebooks 11 to 14, with a column that says whose they are."""
        return pieces.latest(self.run, table)

    def verdicts(self, *names: str, short_run: Estimate | None = None) -> None:
        """Show the answers to these claims; or to all, with the advice. Notebook 08 writes them.

        `short_run` is a lesson's own difference for one claim, which is set beside that of the fair test.
        """
        from IPython.display import display

        ends = []
        if short_run and not short_run.why_missing:
            ends = [short_run.value, short_run.low, short_run.high]
        shown = verdicts.shown(self.run, names, ends)
        display({"text/html": shown}, raw=True, metadata={"verdicts": [*names], "short_run": ends})

    @contextmanager
    def needing_gpu(self, work: str) -> Iterator[None]:
        """Without a GPU, the block ends at its first step that has no stored result, and says so."""
        self.store.may_compute = self.store.device == "cuda" or self.settings["full_size"] == "anywhere"
        try:
            yield
        except NotStored:
            say(
                f"{work} needs a GPU, and is left out. The setting `full_size = 'anywhere'` runs it without one."
            )
        finally:
            self.store.may_compute = True

    def cached(
        self, name: str, compute: Callable[..., dict[str, Any]], *inputs: Any
    ) -> dict[str, np.ndarray]:
        """The arrays that `compute(*inputs)` gives by name. They are computed once for these inputs and code."""
        self.on_result(name, entry := self.step(name, save_arrays, compute, *inputs))
        return entry.arrays()

    def cached_vectors(
        self, name: str, sizes: Sequence[int], compute: Callable[..., dict[str, Any]], *inputs: Any
    ) -> list[WordVectors]:
        """Word vectors that are learned on first use. `compute` gives the `words`, and a matrix for each size."""
        making: tuple = (save_arrays, compute, *inputs)

        @cache
        def read(size: int) -> WordVectors:
            with np.load(self.store.step(name, *making) / "arrays.npz") as file:
                return WordVectors(f"{name} {size}-d", file["words"].tolist(), file[str(size)].astype("f4"))

        return [
            LazyVectors(partial(read, size), name=f"{name} {size}-d", dimension=size, digest=making)
            for size in sizes
        ]

    def record(self, table: str, rows: pd.DataFrame) -> None:
        """Write a whole result table, unless the reader has changed something."""
        is_open = self.writes_results or records.read_table(self.run.folder, table).empty
        if len(rows) and is_open and not self.is_edited:
            records.add_rows(self.run.folder, table, rows, whole=True)

    def working(self) -> AbstractContextManager[None]:
        """Inside this, a method that is called by hand uses the run's device, and shares its embeddings."""
        flush_denormals()
        return using(Context(self.store.device, store=self.store))

    def form(self, answer: Callable[..., pd.DataFrame | str], **fields: Any) -> None:
        """Show `answer(**values of the fields)`, and again whenever the reader changes one.

        A field is a widget, or else a text, a whole number or a list of choices, which each get a box.
        """
        from lib import forms

        forms.form(answer, fields, is_live=not self.writes_results)

    def figure(
        self,
        name: str,
        title: str,
        caption: str,
        panels: int = 1,
        size: tuple[float, float] = (8, 3.6),
        **layout: Any,
    ) -> AbstractContextManager[Any]:
        """Axes to draw on. The figure is shown, and saved in `figures/<run>/`, but never over the run's own."""
        from lib import plots

        def path() -> Path:  # the drawing itself may run a variant
            usual = self.run.figures / f"{name}.png"
            is_the_runs = not self.is_edited and (self.writes_results or not usual.exists())
            return usual if is_the_runs else usual.parent / "edited" / usual.name

        return plots.figure(path, title, caption, panels, size, **layout)
