"""Which question each row of a published prediction is for: Stack Overflow's ids, and Quora's `qid`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lib.data import splits_digest
from question_study.files.readers import read_qids, reading_with
from question_study.runs import packing, run

if TYPE_CHECKING:
    from question_study.runs.inputs import Inputs

FILE = "ids.npz"
HELD_OUT = ("validation", "test")


def of(inputs: Inputs, task: str) -> dict[str, np.ndarray]:
    """The ids in the order of a split's rows. A question without a number has -1."""
    if task == "tagging":
        return {f"tagging {split}": _numbers(part.table["id"]) for split, part in inputs.questions.items()}
    texts = {f"matching {split} corpus": inputs.pairs[split].corpus for split in HELD_OUT}
    texts |= {f"matching {split} queries": inputs.pairs[split].queries for split in HELD_OUT}
    source = inputs.source("pairs")
    with reading_with(source.hints):
        qids = read_qids(Path(source.path), {text for each in texts.values() for text in each})
    return {name: _numbers([qids.get(text, "") for text in each]) for name, each in texts.items()}


def are_in(folder: Path, inputs: Inputs, task: str) -> bool:
    """Whether a task's splits have the ids and the labels of the records in `folder`."""
    if not ((folder / FILE).exists() and Path(inputs.source(run.TASK_INPUTS[task]).path).is_file()):
        return False
    if packing.read_index(folder)["splits"].get(task) != splits_digest(inputs.splits(task)):
        return False
    with np.load(folder / FILE) as stored:
        return all(np.array_equal(stored.get(name), ids) for name, ids in of(inputs, task).items())


def _numbers(ids: Sequence[str]) -> np.ndarray:
    return np.array([int(key) if key.isdecimal() and len(key) < 10 else -1 for key in ids], np.int32)
