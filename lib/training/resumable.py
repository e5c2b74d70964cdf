"""Slow work that isn't gradient descent, such as encoding a corpus, kept piece by piece for a resumed step."""

import hashlib
import json
import time
import zlib
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from lib.training.context import current


def resumable(key: list, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """What `compute` gives, or what it gave for this key before the step was interrupted."""
    context = current()
    if context.checkpoints is None:
        return compute()
    path = context.checkpoints / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]}.safetensors"
    with suppress(OSError, SafetensorError, KeyError):  # missing or damaged: compute it again
        kept = load(path.read_bytes())
        if kept["checksum"] == _checksum(kept["values"], kept["seconds"]):
            context.resumed_seconds += kept["seconds"].item()
            return kept["values"]
    started = time.monotonic()
    values = np.ascontiguousarray(compute())
    seconds = np.array([time.monotonic() - started])
    path.write_bytes(save({"values": values, "seconds": seconds, "checksum": _checksum(values, seconds)}))
    return values


def _checksum(values: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    return np.array([zlib.crc32(values.tobytes() + seconds.tobytes())])
