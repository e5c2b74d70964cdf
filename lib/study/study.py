"""`Study`: the one object that a notebook or a program needs."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch

from lib.errors import StudyError
from lib.study import manifest
from lib.study.cache import Cache
from lib.study.forecast import notebook_seconds
from lib.study.inputs import Inputs
from lib.study.planning import Plan, Request
from lib.study.progress import StepReporter, duration
from lib.study.run import Run, choose_device, find_run, find_workspace

if TYPE_CHECKING:
    from lib.study.matching import Matching
    from lib.study.tagging import Tagging


class Study:
    """One run's settings, data and experiments. Whatever isn't cached is computed when it is asked for."""

    def __init__(self, run: Run, *, noting: bool = True) -> None:
        # An LSTM's fading gradients turn denormal, which slows a CPU severalfold. Threads inherit this
        # setting when they start, so it has to come before the first parallel operation.
        torch.set_flush_denormal(True)
        self.run, self.settings = run, run.settings
        self.cache = Cache(
            run.workspace / "data" / "cache",
            choose_device(run.device),
            on_progress=StepReporter(),
            on_use=lambda entry: manifest.note_step(run, entry) if noting else None,
        )
        self.inputs = Inputs(run, self.cache)

    @cached_property
    def tagging(self) -> Tagging:
        from lib.study.tagging import Tagging

        return Tagging(self.inputs)

    @cached_property
    def matching(self) -> Matching:
        from lib.study.matching import Matching

        return Matching(self.inputs)

    def figure(
        self,
        name: str,
        title: str,
        caption: str,
        panels: int = 1,
        size: tuple[float, float] = (8, 3.6),
        **layout: Any,
    ) -> AbstractContextManager[Any]:
        """Axes to draw on. The figure is saved as `figures/<run>/<name>.png` and shown."""
        from lib.study import plots

        return plots.figure(self.run.figures / f"{name}.png", title, caption, panels, size, **layout)

    @property
    def data(self) -> str:
        return " and ".join(dict.fromkeys(self.inputs.label(task) for task in self.run.tasks))

    def forecast(self) -> dict[str, float]:
        """Each notebook's expected seconds, with nothing cached."""
        tasks, inputs = self.run.tasks, self.inputs
        questions = sum(inputs.question_entry.about["splits"].values()) if "tagging" in tasks else 0
        corpus = inputs.pair_entry.about["corpus"] if "matching" in tasks else 0
        return notebook_seconds(self.settings, questions, corpus)

    def about(self, notebook: str) -> str:
        """The sentences with which a notebook opens."""
        cold = duration(self.forecast()[notebook])
        return (
            f"This is the `{self.run.profile}` profile, on {self.data}. After the notebooks before it, this one "
            f"computes for roughly {cold} on two cores the first time, and from then on reads the cache."
        )


def open_study(name: str | None = None, workspace: str | os.PathLike | None = None) -> Study:
    """Open a run: the one named, or the last one, or else a new one with the default profile."""
    from lib.study import display

    folder = find_workspace(workspace)
    if not (run := find_run(folder, name)):
        run = Plan(Request(folder)).prepare()
        run.save()
    display.configure()
    study = Study(run)
    if manifest.read(run.folder).get("identity") not in (None, manifest.identity(study)):
        raise StudyError(
            f"The data of {run.name} has changed since it ran, and its tables would mix the two. "
            f"`question-study run --name {run.name} --only 01` starts them afresh."
        )
    return study
