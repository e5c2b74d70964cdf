"""A cache entry as small published files, and back: NAME.json has its facts, and NAME.npz its predictions."""

import io
import json
import shutil
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from lib import StudyError, storage
from lib.cache import Entry, read_entry, seal
from lib.keys import plain_digest
from lib.matching.protocols import PROTOCOLS
from lib.records import Result
from lib.study import Study

KEPT_TAGS, KEPT_FROM = 10, 0.1  # a question's likeliest tags, and as many again if they have this probability
JUDGE = "matcher judge"  # the one step whose weights are published
OF_THIS_MACHINE = ("files", "checksum", "published")


def pack(study: Study, entry: Entry, target: Path, only_hits: bool = False) -> None:
    """With `only_hits`, a matcher keeps which of its results were right, and not what they were."""
    kind = next(name for name in ("probabilities", "hits", "arrays") if f"{name}.npz" in entry.about["files"])
    result = Result("", 0, entry / f"{kind}.npz", None, {})
    arrays = result.found
    if kind == "probabilities":
        splits = [split for split in ("validation", "test") if split in arrays]
        arrays = {f"{split}_losses": study.tagging.losses(result, split) for split in splits}
        arrays |= {f"{s}_{part}": kept for s in splits for part, kept in _likeliest(result.found[s]).items()}
    elif entry.about.get("is_apart"):  # notebook 10 has its results, as steps of its own
        arrays = {}
    elif kind == "hits" and only_hits:
        judged = ((split, protocol) for split in entry.about["searching"] for protocol in PROTOCOLS)
        arrays = {
            f"{s}_{protocol}": study.matching.judged(result, s, protocol).relevant for s, protocol in judged
        }
    elif kind == "hits":
        arrays = {
            name: each.astype("f2") if name.endswith("_scores") else each for name, each in arrays.items()
        }
    if any(each.dtype.kind not in "biuf" for each in arrays.values()):
        raise StudyError(f"The step {entry.about['step']} holds text, which is never published.")
    save_arrays(target.with_suffix(".npz"), arrays)
    about = {key: value for key, value in entry.about.items() if key not in OF_THIS_MACHINE}
    storage.write_text(target.with_suffix(".json"), json.dumps(about | {"kind": kind}) + "\n")
    for model in entry.folder.glob("*/") if entry.about["step"] == JUDGE else ():
        shutil.copytree(model, target / model.name)


def unpack(source: Path, cache: Path) -> Entry:
    about = json.loads(source.with_suffix(".json").read_bytes())
    folder = cache / f"published-{source.name}-{plain_digest(about)[:16]}"
    if entry := read_entry(folder):
        return entry
    with np.load(source.with_suffix(".npz")) as file:
        arrays = {name: each.astype("f4") if each.dtype == "f2" else each for name, each in file.items()}
    for split in ("validation", "test") if about["kind"] == "probabilities" else ():
        if f"{split}_rest" in arrays:
            arrays[split] = _filled(*(arrays.pop(f"{split}_{part}") for part in ("kept", "values", "rest")))
    with storage.lock(folder), storage.replacing(folder) as partial:
        partial.mkdir()
        if source.is_dir():
            shutil.copytree(source, partial, dirs_exist_ok=True)
        np.savez_compressed(partial / f"{about['kind']}.npz", **arrays)
        return Entry(
            folder, seal(partial, about | {"published": "whole" if source.is_dir() else "bare"}).about
        )


def _likeliest(probabilities: np.ndarray) -> dict[str, np.ndarray]:
    """The other tags of a question get their mean, which is never above the highest of them."""
    rank = np.argsort(np.argsort(-probabilities, kind="stable"))
    kept = (rank < KEPT_TAGS) | ((rank < 2 * KEPT_TAGS) & (probabilities >= KEPT_FROM))
    others = np.ma.masked_array(probabilities, kept)
    rest = np.minimum(others.mean(axis=1, dtype=float), others.max(axis=1)).filled(0)
    return {"kept": kept, "values": probabilities[kept], "rest": rest.astype(probabilities.dtype)}


def _filled(kept: np.ndarray, values: np.ndarray, rest: np.ndarray) -> np.ndarray:
    probabilities = np.repeat(rest[:, None], kept.shape[1], axis=1)
    probabilities[kept] = values
    return probabilities


def save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    """As `np.savez_compressed`, but with LZMA, and with no date, so that equal arrays give equal bytes."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            np.save(content := io.BytesIO(), array, allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), content.getvalue(), zipfile.ZIP_LZMA)
