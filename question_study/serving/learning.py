"""From a file to a saved tagger or matcher: the notebooks' `best` methods, without running a notebook."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lib import StudyError, storage
from lib.matching import detection
from lib.study import Study
from question_study.files.readers.hints import checked_hints
from question_study.runs import beginning
from question_study.runs.planning import Plan, Request
from question_study.runs.run import find_workspace

EVERY_TAG = ("tags=1000", "vectors=derived")  # so many at most; no method here reads word vectors
QUICK = ("best_recipe=frozen", "cross_pairs=0", "panel_models=none")
TAGGING_SCORES = ["precision_at_1", "recall_at_5", "f1_at_threshold"]


def learn(
    name: str,
    questions: str | os.PathLike | None = None,
    pairs: str | os.PathLike | None = None,
    workspace: str | os.PathLike | None = None,
    *,
    quick: bool = False,
    settings: Iterable[str] = (),
    device: str = "auto",
    encoding: str | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    say: Callable[[str], None] = print,
) -> dict[str, pd.DataFrame]:
    """Train on a file, save the models as the run `name`, and return each task's scores on a held-back part.

    `quick` trains no encoder. `settings` are as for `--set`, such as `["tags=50"]`.
    """
    if not (questions or pairs):
        raise StudyError("There is nothing to learn from. Give --questions FILE, --pairs FILE, or both.")
    request = Request(
        find_workspace(workspace), name, "laptop", device=device, hints=checked_hints(encoding, columns or {})
    )
    request.questions, request.pairs = (Path(path) if path else None for path in (questions, pairs))
    request.changes = (*EVERY_TAG, *QUICK * quick, *settings)
    run, scores = Plan(request).prepare(say), {}
    with storage.lock(run.folder):
        study = beginning.begin(run, whole=True, say=say)
        if questions:
            scores["tagging"] = study.tagging.scores("prior", "best")[TAGGING_SCORES]
        if (
            "matching" in run.tasks
            and study.matching.measured("best")
            and study.matching.measured("best-detector")
        ):
            scores["matching"] = _matching_scores(study)
        elif pairs:
            raise StudyError(
                f"{pairs} is too small to learn from: {next(iter(study.matching.skipped.values()))}."
            )
    return scores


def _matching_scores(study: Study) -> pd.DataFrame:
    """Beside the untrained matcher, and beside the prior, which says yes to each of that one's first results."""
    matching, task = study.matching, detection.open_task(study.matching.test)
    fitted = matching.fitted("best-detector")
    with study.working():
        (guessed, is_right), learned = (
            task.first(detector.index(matching.test.corpus).search(task.queries, 2))
            for detector in (fitted.but(), fitted)
        )
    answers = {
        "prior": ("sbert-raw", np.full(len(guessed), is_right.mean()), is_right, 0),
        "untrained": ("sbert-raw", guessed, is_right, fitted.but().threshold),
        "best": ("best", *learned, fitted.threshold),
    }
    rows = {
        name: {"top1": matching.quality(ranker).value}
        | detection.scores(given, right, task.has_duplicate.sum(), cut)
        for name, (ranker, given, right, cut) in answers.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")[
        ["top1", "average_precision", "f1", "calibration_error"]
    ].rename_axis("method")
