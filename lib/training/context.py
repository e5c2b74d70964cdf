"""What a run lends to the methods inside it. None of it changes what they learn."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Context:
    device: str = "cpu"
    checkpoints: Path | None = None  # a folder; without one, training can't be resumed
    progress: Callable[[int, int], None] = lambda done, total: None
    resumed_seconds: float = 0.0  # training time that an interrupted run had already spent
    cache: Any = None  # for a step within a step
    shared_seconds: float = 0.0  # what such steps took, where another method had computed them already
    shared_cpu_seconds: float = 0.0


CONTEXT: ContextVar[Context] = ContextVar("context")


def current() -> Context:
    return CONTEXT.get(None) or Context()


def device() -> str:
    """`auto` is settled only here, as that imports torch."""
    if current().device != "auto":
        return current().device
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


@contextmanager
def using(context: Context) -> Iterator[None]:
    token = CONTEXT.set(context)
    try:
        yield
    finally:
        CONTEXT.reset(token)
