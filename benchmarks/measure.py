"""What the benchmarks share: the data, a stopwatch, and the row that each one returns."""

import gc
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import psutil

from lib import records
from lib.study import Study
from question_study.runs.inputs import study_of
from question_study.runs.planning import Plan, Request
from question_study.runs.run import find_workspace

Answer = TypeVar("Answer")


@dataclass
class Row:
    name: str
    ours: float  # seconds
    peer: float
    note: str  # how the two answers compare


def timed(work: Callable[[], Answer], repeats: int = 3) -> tuple[float, Answer]:
    """The least time of several tries, and the answer."""
    times = []
    for _ in range(repeats):
        gc.collect()
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    return min(times), answer


def timed_in_turn(*works: Callable[[], Answer], repeats: int) -> list[tuple[float, Answer]]:
    """For a close race: the sides take turns, so that a slow spell of the machine falls on all of them."""
    rounds = [[timed(work, 1) for work in works] for _ in range(repeats)]
    return [min(tries, key=lambda each: each[0]) for tries in zip(*rounds, strict=True)]


@contextmanager
def measuring(step: str, questions: int, own: bool = True) -> Iterator[None]:
    """Time and peak memory, with that of child processes, or of those alone."""
    me, peak, done = psutil.Process(), [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            with suppress(psutil.Error):
                peak[0] = max(peak[0], sum(p.memory_info().rss for p in [me] * own + me.children()))

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    yield
    done.set()
    row = {"step": step, "questions": questions, "seconds": round(time.perf_counter() - start, 1)}
    row["peak_gb"] = round(peak[0] / 1e9, 2)
    print(row, flush=True)
    records.add_rows(find_workspace() / "results", "scale", [row])


def require(agreement: object, what: str) -> None:
    if not agreement:
        raise SystemExit(f"error: the two sides disagree on {what}, so their times can't be compared.")


def laptop_study(data: Path, workspace: Path | None = None) -> Study:
    request = Request(workspace or find_workspace(), profile="laptop", data=data, device="cpu")
    return study_of(Plan(request).prepare())
