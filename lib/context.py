"""What a step lends to the methods inside it: a device, a place for checkpoints, and a clock."""

import ctypes
import gc
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from lib import StudyError

PRECISION_VARIABLE = "QUESTION_STUDY_PRECISION"


@dataclass
class Context:
    device: str = "cpu"
    checkpoints: Path | None = None  # a folder; without one, training can't be resumed
    progress: Callable[[int, int], None] = lambda done, total: None
    trainings: int = 0  # so far; each has a checkpoint of its own
    resumed_seconds: float = 0.0  # training time that an interrupted run had already spent
    store: Any = None  # for a step within a step
    shared_seconds: float = 0.0  # what such steps took, where another method had computed them already
    shared_cpu_seconds: float = 0.0


CONTEXT: ContextVar[Context] = ContextVar("context")


def current() -> Context:
    return CONTEXT.get(None) or Context()


def device() -> str:
    """`auto` is settled only here, as that imports torch."""
    if current().device != "auto":
        return current().device
    from lib.precision import has_working_gpu

    return "cuda" if has_working_gpu() else "cpu"


@contextmanager
def holding(variable: ContextVar, value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


using = partial(holding, CONTEXT)


def asked_precision() -> str | None:
    if (asked := os.environ.get(PRECISION_VARIABLE) or None) not in (None, "float32", "bfloat16"):
        raise StudyError(f"{PRECISION_VARIABLE} is {asked}, and must be float32 or bfloat16.")
    return asked


def flush_denormals() -> None:
    """An LSTM's fading gradients turn denormal, which slows a CPU severalfold.

    Threads inherit this setting when they start, so it has to come before the first parallel operation.
    """
    import torch

    torch.set_flush_denormal(True)


def release_memory() -> None:
    """A model that is done with hangs on by its cycles, and a run tells glibc to keep freed pages for reuse."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


@dataclass
class Timer:
    """Wall-clock and processor seconds of the work done inside `with timer.running():`."""

    seconds: float = 0.0
    cpu_seconds: float = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        context = current()
        wall, cpu, resumed = time.perf_counter(), time.process_time(), context.resumed_seconds
        shared, shared_cpu = context.shared_seconds, context.shared_cpu_seconds
        yield
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        whole = wall + context.resumed_seconds - resumed
        self.seconds += whole + context.shared_seconds - shared
        self.cpu_seconds += cpu * whole / max(wall, 1e-9) + context.shared_cpu_seconds - shared_cpu
