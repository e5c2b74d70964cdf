"""Giving memory back between large pieces of work."""

import ctypes
import gc
import sys


def release() -> None:
    """A model that is done with hangs on by its cycles, and a run tells glibc to keep freed pages for reuse."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
