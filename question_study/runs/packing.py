"""An entry as small published files, and the store's layer that reads them.

NAME.json has an entry's metadata, NAME.npz its predictions, NAME/ any weights, and `index.json` its key.
"""

import io
import json
import shutil
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from lib import StudyError, storage
from lib.matching.protocols import PROTOCOLS
from lib.records import Result
from lib.store import METADATA, Entry, read_arrays
from lib.study import Study
from question_study.models.compression import compress_matcher, compress_tagger

FORMAT_VERSION = 2
INDEX = "index.json"
KINDS = ("probabilities", "hits", "arrays")  # of a tagger, a matcher, and `study.cached`
KEPT_TAGS, KEPT_FROM = 10, 0.1  # a question's likeliest tags, and as many again if they have this probability
JUDGE = "matcher judge"
WITH_WEIGHTS = ("tagger best", "tagger lstm-pooled", "matcher best", JUDGE)
RANK, LINEAR_WEIGHTS = 16, 250_000  # what the tagger keeps; chosen on validation data


def blank_index() -> dict[str, Any]:
    parts = ("splits", "methods", "pieces", "notebooks", "entries")
    return {"format_version": FORMAT_VERSION, **{part: {} for part in parts}}


def read_index(folder: Path) -> dict[str, Any]:
    index = storage.read_json(folder / INDEX, blank_index())
    if index["format_version"] != FORMAT_VERSION:
        raise StudyError(
            f"{folder} was written by another version of question-study. Install the whole of one."
        )
    return index


class PublishedEntry(Entry):
    """Its `folder` names its files, and exists only if it has weights."""

    @property
    def has_weights(self) -> bool:
        """Only the judge's are sure to be those behind the predictions. The others just answer new questions."""
        return self.metadata["step"] == JUDGE and self.folder.is_dir()

    def arrays(self) -> dict[str, np.ndarray]:
        stored = read_arrays(self.folder.with_suffix(".npz"))
        arrays = {name: each.astype("f4") if each.dtype == "f2" else each for name, each in stored.items()}
        for split in ("validation", "test") if self.metadata["kind"] == "probabilities" else ():
            if f"{split}_rest" in arrays:
                kept, values, rest = (arrays.pop(f"{split}_{part}") for part in ("kept", "values", "rest"))
                arrays[split] = np.repeat(rest[:, None], kept.shape[1], axis=1)
                arrays[split][kept] = values
        return arrays


@dataclass
class Published:
    folder: Path
    _read: dict[str, Entry] = field(default_factory=dict, repr=False)

    @cached_property
    def files(self) -> dict[str, str]:
        return read_index(self.folder)["entries"]

    def find(self, key: str) -> Iterable[Entry]:
        if key in self.files and key not in self._read:
            source = self.folder / self.files[key]
            metadata = json.loads(source.with_suffix(".json").read_bytes())
            self._read[key] = PublishedEntry(source, metadata | {"key": key})
        return [self._read[key]] if key in self._read else []


def pack(study: Study, entry: Entry, target: Path, only_hits: bool = False) -> None:
    """With `only_hits`, a matcher keeps which of its results were right, and not what they were."""
    if isinstance(entry, PublishedEntry):
        for suffix in (".json", ".npz"):
            shutil.copy(entry.folder.with_suffix(suffix), target.with_suffix(suffix))
        if entry.folder.is_dir():
            shutil.copytree(entry.folder, target)
        return
    kind = next(name for name in KINDS if f"{name}.npz" in entry.metadata["files"])
    result, arrays = Result("", 0, entry.arrays, {}), {}
    if kind == "probabilities":
        splits = [split for split in ("validation", "test") if split in result.predictions]
        arrays = {f"{split}_losses": study.tagging.losses(result, split) for split in splits}
        for split in splits:
            arrays |= _likeliest(result.predictions[split], split)
    elif entry.metadata.get("uses_cluster_splits"):
        pass  # notebook 10 has its results, as steps of its own
    elif kind == "hits" and only_hits:
        for split, protocol in product(entry.metadata["searching"], PROTOCOLS):
            arrays[f"{split}_{protocol}"] = study.matching.judged(result, split, protocol).relevant
    else:
        for name, each in result.predictions.items():
            arrays[name] = each.astype("f2") if kind == "hits" and name.endswith("_scores") else each
    if any(each.dtype.kind not in "biuf" for each in arrays.values()):
        raise StudyError(f"The step {entry.metadata['step']} holds text, which is never published.")
    save_arrays(target.with_suffix(".npz"), arrays)
    metadata = {key: entry.metadata[key] for key in entry.metadata if key not in ("files", "checksum", "key")}
    metadata |= {"kind": kind} | ({"only_hits": True} if kind == "hits" and only_hits else {})
    storage.write_text(target.with_suffix(".json"), json.dumps(metadata) + "\n")


def pack_weights(entry: Entry, target: Path) -> None:
    """Write what a trained entry needs to answer new questions into the folder `target`."""
    if (entry / "tagger").is_dir():
        compress_tagger(entry / "tagger", target / "tagger", RANK, LINEAR_WEIGHTS)
    elif (entry / "matcher").is_dir():
        compress_matcher(entry / "matcher", target / "matcher")
    else:
        shutil.copytree(entry.folder, target, ignore=shutil.ignore_patterns("*.npz", METADATA))


def _likeliest(probabilities: np.ndarray, split: str) -> dict[str, np.ndarray]:
    """The other tags of a question get their mean, which is never above the highest of them."""
    rank = np.argsort(np.argsort(-probabilities, kind="stable"))
    kept = (rank < KEPT_TAGS) | ((rank < 2 * KEPT_TAGS) & (probabilities >= KEPT_FROM))
    others = np.ma.masked_array(probabilities, kept)
    rest = np.minimum(others.mean(axis=1, dtype=float), others.max(axis=1)).filled(0)
    parts = {"kept": kept, "values": probabilities[kept], "rest": rest.astype(probabilities.dtype)}
    return {f"{split}_{name}": part for name, part in parts.items()}


def save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    """As `np.savez_compressed`, but with LZMA, and with no date, so that equal arrays give equal bytes."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            np.save(content := io.BytesIO(), array, allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), content.getvalue(), zipfile.ZIP_LZMA)
