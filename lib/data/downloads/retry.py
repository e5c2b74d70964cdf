"""How a source fails, and how often it is given another chance."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

FIRST_PAUSE = 1.0
LONGEST_PAUSE = 30.0

# How many tries a kind of failure is worth.
LASTING = 1
DAMAGED = 2  # Each try costs the whole download again.
PASSING = 5


class SourceError(Exception):
    """One source let us down. Another may not."""

    def __init__(self, reason: str, tries: int, wait: float = 0) -> None:
        super().__init__(reason)
        self.tries, self.wait = tries, wait


def retrying(
    action: Callable[[], T],
    on_retry: Callable[[SourceError], None],
    most: int = PASSING,
    pause: Callable[[float], object] = time.sleep,
) -> T:
    """`pause` waits for so many seconds. If it returns true, there is no further try."""
    attempt = 1
    while True:
        try:
            return action()
        except SourceError as error:
            if attempt >= min(error.tries, most):
                raise
            on_retry(error)
            if pause(min(max(error.wait, FIRST_PAUSE * 2 ** (attempt - 1)), LONGEST_PAUSE)):
                raise
            attempt += 1
