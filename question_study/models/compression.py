"""Saved models made small enough to publish. The tagger keeps little more than what training changed."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from lib.encoders import KNOWN, Pretrained
from question_study.models.saved import COMPRESSED, MATCHER, TAGGER

Arrays = dict[str, np.ndarray]


def compress_matcher(source: Path, target: Path) -> None:
    with MATCHER.opened(source) as (metadata, arrays):
        MATCHER.write(target, metadata, {"edits": arrays["edits"].astype(np.float16)})


def compress_tagger(source: Path, target: Path, rank: int, linear_weights: int) -> None:
    """Keep the change of each encoder matrix at this `rank`, and so many of the largest `linear_weights`."""
    with TAGGER.opened(source) as (metadata, arrays):
        for name, pretrained in _pretrained_matrices(metadata).items():
            change = arrays.pop(name).astype(np.float32) - pretrained.astype(np.float16)
            if change.any():  # the word embeddings are frozen
                left, sizes, right = np.linalg.svd(change, full_matrices=False)
                arrays[f"{name}.left"] = (left[:, :rank] * np.sqrt(sizes[:rank])).astype(np.float16)
                arrays[f"{name}.right"] = (right[:rank] * np.sqrt(sizes[:rank, None])).astype(np.float16)

        # Words stand in the order in which they were first met, which would spell out the first questions.
        words = metadata["linear_words"]
        order = sorted(range(len(words)), key=words.__getitem__)
        metadata["linear_words"] = sorted(words)
        metadata["word_values"] = {
            word: float(f"{value:.4g}") for word, value in sorted(metadata["word_values"].items())
        }
        arrays["linear.scales"] = arrays["linear.scales"][:, order]

        weights = arrays.pop("linear.weights").reshape(2, len(words), -1)[:, order].ravel()
        largest = np.sort(np.argsort(-abs(weights), kind="stable")[:linear_weights])
        arrays["linear.positions"], arrays["linear.values"] = largest.astype(np.int32), weights[largest]
        beside = [source / name for name in TAGGER.beside]
        TAGGER.write(target, metadata | {"format_version": COMPRESSED}, arrays, beside)


def expanded(metadata: dict[str, Any], compressed: Arrays) -> Arrays:
    """A compressed tagger's arrays, in the shapes of a whole one's. The pre-trained encoder is downloaded."""
    arrays = {name: array.astype(np.float32) for name, array in compressed.items()}
    for name, pretrained in _pretrained_matrices(metadata).items():
        arrays[name] = pretrained
        if f"{name}.left" in arrays:
            arrays[name] = pretrained + arrays.pop(f"{name}.left") @ arrays.pop(f"{name}.right")
    del arrays["linear.positions"]
    arrays["linear.weights"] = np.zeros((arrays["linear.scales"].size, len(metadata["tags"])), np.float32)
    np.put(arrays["linear.weights"], compressed["linear.positions"], arrays.pop("linear.values"))
    return arrays


def _pretrained_matrices(metadata: dict[str, Any]) -> Arrays:
    """Those that the tagger's encoder started from, under the tagger's names for them."""
    sources = {revision: source for source, (revision, _) in KNOWN.items()}
    encoder = Pretrained(sources[metadata["encoder"]["revision"]])
    path = encoder.folder / "model.safetensors"
    with encoder.opening():
        weights = load_file(path)
    return {
        f"network.encoder.{name}": weight
        for name, weight in weights.items()
        if weight.ndim == 2 and name.endswith(".weight") and not name.startswith("pooler")
    }
