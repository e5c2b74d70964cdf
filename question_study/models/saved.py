"""The one envelope of a saved model: KIND.json, KIND.safetensors, any files beside them, and their checksums."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from lib import StudyError

CHECKSUMS = "checksums.json"


@dataclass(frozen=True)
class Envelope:
    kind: str
    version: int
    sealed_since: int = 2  # the first format with checksums
    beside: Sequence[str] = ()

    def write(
        self,
        folder: Path,
        metadata: dict[str, Any],
        arrays: dict[str, np.ndarray],
        others: Iterable[Path] = (),
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{self.kind}.json").write_text(
            json.dumps({"format_version": self.version} | metadata), "utf-8"
        )
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        (folder / f"{self.kind}.safetensors").write_bytes(save(contiguous))
        for path in others:
            shutil.copyfile(path, folder / path.name)
        (folder / CHECKSUMS).write_text(json.dumps(self._checksums(folder), indent=1), "utf-8")

    @contextmanager
    def opened(self, folder: Path) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
        """Gives the JSON and the arrays. Whatever is then found to be missing counts as damage too."""
        try:
            metadata = json.loads((folder / f"{self.kind}.json").read_bytes())
            if metadata["format_version"] > self.version:
                raise StudyError(
                    f"{folder} holds a {self.kind} of a later format, {metadata['format_version']}, and this version "
                    f"reads formats up to {self.version}. Upgrade question-study."
                )
            if metadata["format_version"] >= self.sealed_since or (folder / CHECKSUMS).exists():
                written = json.loads((folder / CHECKSUMS).read_bytes())
                for name, checksum in self._checksums(folder).items():
                    if checksum != written[name]:
                        raise ValueError(f"{name} is damaged: its checksum is wrong")
            for name in self.beside:
                json.loads((folder / name).read_bytes())
            arrays = dict(sorted(load_file(folder / f"{self.kind}.safetensors").items()))
            require_finite(*arrays.values())
            yield metadata, arrays
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            from question_study.remedies import making_again

            raise StudyError(
                f"{folder} is not a whole saved {self.kind} ({error}). {making_again(folder)}"
            ) from error

    def _checksums(self, folder: Path) -> dict[str, str]:
        names = (f"{self.kind}.json", f"{self.kind}.safetensors", *self.beside)
        return {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in names}


def require_finite(*arrays: np.ndarray) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("it is damaged: some weights are not finite numbers")


WHOLE, COMPRESSED = 2, 3  # the formats in which a tagger is written
TAGGER = Envelope("tagger", COMPRESSED, beside=("config.json", "tokenizer.json"))
MATCHER = Envelope("matcher", 2)
