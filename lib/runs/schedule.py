"""Notebooks side by side. Two processes of one thread each do far more than one process of two."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

if TYPE_CHECKING:
    from lib.runs.execution import Execution

# These only read what the others compute, so they wait for them. Any order would give the same results.
AFTER = {"06": "05", "07": "04 05", "08": "02 03 04 05 06", "09": "02 03 04 05 10", "10": "05", "12": "11"}
MEMORY_FOR_TWO = 11e9
HELP_AFTER = 3  # seconds; a notebook that computes for so long is not reading the cache


def jobs_for(profile: str, device: str) -> int:
    """Larger models leave no memory for a second notebook, and one notebook keeps a GPU busy."""
    has_room = cores() > 1 and psutil.virtual_memory().total > MEMORY_FOR_TWO
    return 2 if has_room and device == "cpu" and profile != "paper" else 1


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


def threads(jobs: int) -> dict[str, str]:
    """Fixed for the whole run, as sums come out a little differently on another number of threads."""
    count = os.environ.get("OMP_NUM_THREADS", str(max(1, cores() // jobs)))
    return dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"), count)


@dataclass
class Schedule:
    """Where no notebook is ready, a helper trains the last methods of one that is still at its first."""

    waiting: list[Path]  # the longest first
    jobs: int
    start: Callable[[Path], Execution]
    start_helper: Callable[[Path], Execution]
    running: dict[Path, Execution] = field(default_factory=dict)
    helpers: dict[Path, Execution] = field(default_factory=dict)
    helped: set[Path] = field(default_factory=set)

    def finished(self, on_tick: Callable[[], None]) -> Generator[tuple[Path, Execution], None, None]:
        """Each notebook as it ends. On a failure the others stop, and go on from their checkpoints next time."""
        try:
            while self.waiting or self.running:
                self._fill()
                time.sleep(0.05)
                for path, helper in list(self.helpers.items()):
                    if not (path in self.running and helper.is_running()):
                        # If it failed, the notebook meets the fault and reports it.
                        self.helpers.pop(path).stop()
                for path in [path for path, each in self.running.items() if not each.is_running()]:
                    (execution := self.running.pop(path)).finish()
                    yield path, execution
                on_tick()
        finally:
            for execution in [*self.running.values(), *self.helpers.values()]:
                execution.stop()

    def _fill(self) -> None:
        if len(self.running) + len(self.helpers) >= self.jobs:
            return
        unfinished = {path.name[:2] for path in [*self.waiting, *self.running]}
        for path in self.waiting:
            if unfinished.isdisjoint(AFTER.get(path.name[:2], "").split()):
                self.running[path] = self.start(path)
                self.waiting.remove(path)
                return
        for path, execution in self.running.items():
            if path not in self.helped and execution.step and execution.seconds > HELP_AFTER:
                self.helped.add(path)
                self.helpers[path] = self.start_helper(path)
                return
