"""A bar on a terminal, and a plain line now and then elsewhere, so that logs stay readable."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from lib.data.downloads.inventory import size_text

SECONDS_BETWEEN_LINES = 15.0


@contextmanager
def progress(
    label: str, start: int, total: int, say: Callable[[str], None]
) -> Iterator[Callable[[int], object]]:
    """Yields the function to call with each further count of bytes."""
    if sys.stderr.isatty():
        with tqdm(desc=label, initial=start, total=total, unit="B", unit_scale=True) as bar:
            yield bar.update
        return

    done = start
    began = said = time.monotonic()

    def advance(count: int) -> None:
        nonlocal done, said
        done += count
        now = time.monotonic()
        if now - said >= SECONDS_BETWEEN_LINES:
            said = now
            left = max(total - done, 0) * (now - began) / (done - start)
            say(f"{label}: {size_text(done)} of {size_text(total)}, {tqdm.format_interval(left)} left")

    yield advance
