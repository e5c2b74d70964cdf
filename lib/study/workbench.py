"""`Study`: the one object that a notebook or a program needs."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from lib.errors import StudyError
from lib.study import definitions, records, result_files
from lib.study.cache import Cache, Entry
from lib.study.forecast import notebook_seconds
from lib.study.inputs import Inputs
from lib.study.run import TASK_INPUTS, Run, choose_device
from lib.study.settings import Settings
from lib.study.status import StepReporter, duration, under_runner
from lib.training.context import Context, using

if TYPE_CHECKING:
    from lib.study.board import Board
    from lib.study.matching_board import MatchingBoard
    from lib.study.pieces import Piece
    from lib.study.tagging_board import TaggingBoard


class Study:
    """One run's data and experiments. Whatever isn't cached is computed when it is asked for.

    `run.settings` are those that the run's results were made with. `settings` start equal, and may be changed.
    """

    known_by_attribute = True

    def __init__(self, run: Run, on_use: Callable[[Entry], None] = lambda entry: None) -> None:
        # An LSTM's fading gradients turn denormal, which slows a CPU severalfold. Threads inherit this
        # setting when they start, so it has to come before the first parallel operation.
        torch.set_flush_denormal(True)
        self.run, self.settings = run, Settings(run.settings)
        inherited = records.read(run.folder)["inherited"]
        folder, device = run.workspace / "data" / "cache", choose_device(run.device)
        self.cache = Cache(folder, device, StepReporter(), on_use, inherited)
        self.inputs = Inputs(run, self.cache, self.settings, {})

    @cached_property
    def tagging(self) -> TaggingBoard:
        from lib.study.tagging_board import TaggingBoard

        return TaggingBoard(self)

    @cached_property
    def matching(self) -> MatchingBoard:
        from lib.study.matching_board import MatchingBoard

        return MatchingBoard(self)

    @cached_property
    def untouched(self) -> Study:
        """The same run, with none of the reader's changes."""
        twin = Study(self.run)
        twin.cache, twin.inputs = self.cache, Inputs(self.run, self.cache, twin.settings, self.inputs.memory)
        return twin

    @property
    def is_edited(self) -> bool:
        """True once a setting has been changed, or a variant or a reader's own method has been run."""
        return self.settings != self.run.settings or any(
            board.own or board.variants for board in self._boards
        )

    @property
    def _boards(self) -> list[Board]:
        return [vars(self)[task] for task in TASK_INPUTS if task in vars(self)]

    @property
    def given(self) -> dict[str, Any]:
        """What a notebook has once its parameters are set."""
        return {"study": self, **self.settings}

    def start(self, notebook: str, variables: dict[str, Any]) -> None:
        """Check a notebook's parameters, take them as the settings, and say what is about to run."""
        from lib.study.display import say

        names = [
            name for name in definitions.parameters(notebook) if name in variables and name in self.settings
        ]
        for name in names:
            self.settings[name] = variables[name]
            variables[name] = self.settings[name]  # papermill may have passed a number as text
        changed = ", ".join(
            f"`{key}`" for key, value in self.settings.items() if value != self.run.settings[key]
        )
        if changed and under_runner():
            raise StudyError(
                f"The `parameters` cell changes {changed}, and a run has one value for all its notebooks. "
                "Put the cell back as it was, and use --set KEY=VALUE."
            )
        if under_runner():
            self.cache.meanwhile = partial(self.train_ahead, notebook)
        say(
            f"This is the `{self.run.profile}` profile, on {self.untouched.data}. After the notebooks before it, "
            f"this one computes for roughly {duration(self.untouched.forecast()[notebook])} on one core the first "
            "time, and from then on reads the cache."
        )
        say(
            ", ".join(f"`{name} = {self.settings[name]!r}`" for name in names) + ".",
            changed and f"What depends on {changed} is a variant, and is not recorded.",
        )

    def defined(self, notebook: str, name: str) -> Any:
        """A class, function or value from the `method` cells of another notebook, as in `defined("05", "Sif")`."""
        return definitions.defined(notebook, name, self.given)

    def piece(self, number: str) -> Piece:
        """Scoreboards and tables for one of the notebooks that `thorough` runs."""
        from lib.study.pieces import Piece

        return Piece(self, number)

    def train_ahead(self, notebook: str) -> None:
        """Train a notebook's methods from its end, passing over any that another process is training."""
        self.cache.waits = False
        for board in (getattr(self, task) for task in self.run.tasks):
            for name in reversed(definitions.names(board.name, notebook)):
                record = board.ledger.record_of(name)
                if not (record.get("cells") or record.get("stands_for")):  # no older result stands for it
                    with suppress(Exception):  # the method's own cell meets any fault, and reports it
                        board.train_only(name)
        self.cache.waits = True

    def cached(
        self, name: str, compute: Callable[..., dict[str, Any]], *inputs: Any
    ) -> dict[str, np.ndarray]:
        """The arrays that `compute(*inputs)` gives by name. They are computed once for these inputs and code."""
        from lib.study.steps import keep_arrays

        with np.load(self.cache.step(name, keep_arrays, compute, *inputs) / "arrays.npz") as file:
            return dict(file)

    def record(self, table: str, rows: list[dict[str, Any]]) -> None:
        """Write a whole result table, unless the reader has changed something."""
        if (
            rows
            and not self.is_edited
            and (under_runner() or result_files.read(self.run.folder, table).empty)
        ):
            result_files.record(self.run.folder, table, rows, whole=True)

    def working(self) -> AbstractContextManager[None]:
        """Inside this, a method that is called by hand uses the run's device, and shares its embeddings."""
        return using(Context(self.cache.device, cache=self.cache))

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
        from lib.study import plots

        def path() -> Path:  # the drawing itself may run a variant
            usual = self.run.figures / f"{name}.png"
            is_the_runs = not self.is_edited and (under_runner() or not usual.exists())
            return usual if is_the_runs else usual.parent / "edited" / usual.name

        return plots.figure(path, title, caption, panels, size, **layout)

    @property
    def data(self) -> str:
        return " and ".join(dict.fromkeys(self.inputs.label(task) for task in self.run.tasks))

    def forecast(self) -> dict[str, float]:
        """Each notebook's expected seconds, with nothing cached."""
        tasks, inputs = self.run.tasks, self.inputs
        questions = sum(inputs.entry("tagging").about["splits"].values()) if "tagging" in tasks else 0
        corpus = inputs.entry("matching").about["corpus"] if "matching" in tasks else 0
        return notebook_seconds(self.settings, questions, corpus)
