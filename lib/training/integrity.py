"""Making sure that a saved model is as it was written."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

CHECKSUMS = "checksums.json"


def seal(folder: Path, names: Iterable[str]) -> None:
    (folder / CHECKSUMS).write_text(json.dumps(_checksums(folder, names), indent=1), encoding="utf-8")


def verify(folder: Path, names: Iterable[str], is_sealed: bool = True) -> None:
    """Raise `ValueError` if a file has changed. Version 0.1 wrote no checksums."""
    if is_sealed or (folder / CHECKSUMS).exists():
        written = json.loads((folder / CHECKSUMS).read_bytes())
        for name, checksum in _checksums(folder, names).items():
            if checksum != written[name]:
                raise ValueError(f"{name} is damaged: its checksum is wrong")


def require_finite(*arrays: np.ndarray) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("it is damaged: some weights are not finite numbers")


def _checksums(folder: Path, names: Iterable[str]) -> dict[str, str]:
    return {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in names}
