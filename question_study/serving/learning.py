"""From a file to a saved tagger or matcher: the notebooks' `best` methods, without running a notebook."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from lib import StudyError, definitions, records, storage
from lib.matching import detection
from lib.stats import Estimate, ratio
from lib.study import Study
from lib.tagging import metrics
from question_study.files.readers.hints import checked_hints
from question_study.runs import beginning, keeping, manifest
from question_study.runs.inputs import SPLIT_BY, inputs_of, study_of
from question_study.runs.notebooks import ONE_TASK, PIECES
from question_study.runs.planning import Plan, Request
from question_study.runs.run import TASK_INPUTS, Run, find_workspace

EVERY_TAG = ("tags=1000", "vectors=derived")  # so many at most; no method here reads word vectors
QUICK = ("best_recipe=frozen", "cross_pairs=0", "panel_models=none")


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
    untagged: str | None = None,
    say: Callable[[str], None] = print,
) -> dict[str, pd.DataFrame]:
    """Train on a file, save the models as the run `name`, and return each task's scores on a held-back part.

    `quick` trains no encoder. `settings` are as for `--set`, such as `["tags=50"]`. A score's 95% interval
    stands in the columns `SCORE_low` and `SCORE_high`, and the size of that part in `n_test`.
    """
    if not (questions or pairs):
        raise StudyError("There is nothing to learn from. Give --questions FILE, --pairs FILE, or both.")
    hints = checked_hints(encoding, columns or {}, untagged)
    request = Request(find_workspace(workspace), name, "laptop", device=device, hints=hints)
    request.questions, request.pairs = (Path(path) if path else None for path in (questions, pairs))
    request.changes = (*EVERY_TAG, *QUICK * quick, *settings)
    run, scores = Plan(request).prepare(say, adding=True), {}
    with keeping.made_aside(run, say) as draft:
        say(f"Run {name}: checking the data.")
        study = beginning.begin(draft, whole=True, say=say, quietly=True)
        for note in inputs_of(study).data_notes():
            say(note)
        if questions:
            scores["tagging"] = _tagging_scores(study)
        if "matching" in run.tasks and all(map(study.matching.measured, ("best", "best-detector"))):
            scores["matching"] = _matching_scores(study)
        elif pairs:
            why = next(iter(study.matching.skipped.values()))
            raise StudyError(f"{pairs} is too small to learn from: {why}.")
        for task in keeping.MODELS_OF.keys() - scores.keys():
            _carry_over(task, run, draft)
    return scores


def _carry_over(task: str, run: Run, draft: Run) -> None:
    """What the name has learned for its other task stays with it: the models, and if they still fit, the results."""
    if not (latest := keeping.latest_model(run.workspace, run.name, keeping.MODELS_OF[task][0])):
        return
    place, earlier = latest[0].parent, latest[1]
    for model in filter(Path.is_dir, (place / kind for kind in keeping.MODELS_OF[task])):
        storage.copy_folder(model, draft.folder / model.name)
    if not earlier:
        return
    ours = _parameters(number for number, of in ONE_TASK.items() if of != task)
    theirs = _parameters(number for number, of in ONE_TASK.items() if of == task) | set(SPLIT_BY[task])
    draft.settings = draft.settings | {key: earlier.settings[key] for key in theirs - ours}
    source, recorded = earlier.sources.get(TASK_INPUTS[task]), records.read(place)
    if (
        source
        and Path(source.path).is_file()
        and source.refreshed().digest == source.digest
        and all(earlier.settings[key] == draft.settings[key] for key in theirs)
        and recorded["format_version"] == records.FORMAT_VERSION
    ):
        draft.sources = draft.sources | {TASK_INPUTS[task]: source}
        for file in [*place.glob(f"{task}.csv"), *place.glob(f"predictions/{task}-*")]:
            shutil.copy(file, draft.folder / file.relative_to(place))
        with records.editing(draft.folder) as content:
            content[task] = recorded[task]
    draft.save()
    manifest.describe(study_of(draft))
    with manifest.editing(draft) as content:
        content["identity"] = manifest.identity(draft)


def _parameters(notebooks: Iterable[str]) -> set[str]:
    return {key for number in notebooks if number not in PIECES for key in definitions.parameters(number)}


def _tagging_scores(study: Study) -> pd.DataFrame:
    """Beside the prior, which offers the most frequent tags to every question."""
    tagging, rows = study.tagging, {}
    for name in ("prior", "best"):
        cut = metrics.best_threshold(tagging.probabilities(name), tagging.validation.labels)
        score = partial(tagging.micro, tagging.results(name)[:1], "test")
        rows[name] = _with_intervals(
            len(tagging.test),
            precision_at_1=score("precision", partial(metrics.top_tags, k=1)),
            recall_at_5=score("recall"),
            f1_at_threshold=score("f1", lambda given, cut=cut: given >= cut),
        )
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")


def _matching_scores(study: Study) -> pd.DataFrame:
    """Beside the untrained matcher, and beside the prior, which says yes to each of that one's first results."""
    matching, test = study.matching, study.inputs.alike_pairs["test"]
    fitted, task = matching.fitted("best-detector"), detection.open_task(test)
    with study.working():
        (guessed, is_right), learned = (
            task.first(detector.index(test.corpus).search(task.queries, 2))
            for detector in (fitted.but(), fitted)
        )
    answers = {
        "prior": ("sbert-raw", np.full(len(guessed), is_right.mean()), is_right, 0),
        "untrained": ("sbert-raw", guessed, is_right, fitted.but().threshold),
        "best": ("best", *learned, fitted.threshold),
    }
    rows = {}
    for name, (ranker, given, right, cut) in answers.items():
        accepted, wanted = (given >= cut).astype(int), task.has_duplicate
        rows[name] = _with_intervals(
            len(task.queries),
            top1=matching.quality(ranker),
            average_precision=detection.average_precision(given, right, wanted, task.clusters),
            f1=ratio(2 * accepted * right, accepted + wanted, task.clusters),
        )
        scores = detection.scores(given, right, wanted.sum(), cut)
        rows[name]["calibration_error"] = scores["calibration_error"]
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")


def _with_intervals(n_test: int, **scores: Estimate) -> dict[str, float]:
    """If every answer is right, so is every resample. So no end is nearer to 0 or 1 than Wilson's interval allows."""
    row: dict[str, float] = {"n_test": n_test}
    for name, score in scores.items():
        margin = 1.96**2 / (score.items + 1.96**2)
        ends = {f"{name}_low": min(score.low, 1 - margin), f"{name}_high": max(score.high, margin)}
        row |= {name: score.value} | ends
    return row
