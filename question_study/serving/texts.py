"""Checking what a caller hands in, and saying which run answers."""

import warnings
from collections.abc import Iterable
from pathlib import Path

from lib import StudyError, StudyWarning
from question_study.runs.run import Run, folder_of, name_meant

FROM_SAMPLE = (
    "This answer is from the small model-written sample, and says little about real questions. "
    "Choose a run with --name, or make one from your own file with `question-study learn`."
)


def as_texts(questions: Iterable[str]) -> list[str]:
    texts = [questions] if isinstance(questions, str) else list(questions)
    if wrong := [text for text in texts if not isinstance(text, str)]:
        raise StudyError(f"A question must be text, and {wrong[0]!r} is not.")
    return [text.encode(errors="replace").decode() for text in texts]  # a shell can pass lone surrogates


def cut(texts: list[str], limit: int) -> list[str]:
    if any(len(text) > limit for text in texts):
        warn(f"A question is over the limit of {limit:,} characters, and only so many are read.")
    return [text[:limit] for text in texts]


def check_top(top: int) -> None:
    if top < 1:
        raise StudyError(f"top is {top}, and must be at least 1.")


def check_threshold(threshold: float) -> float:
    if not 0 < threshold <= 1:
        raise StudyError(f"The threshold is {threshold}, and must be a probability above 0 and at most 1.")
    return threshold


def model_in_service(workspace: Path, name: str | None, kind: str) -> tuple[Path, Run | None] | None:
    """The saved model of the named or the last run. While a run has none, the last one that it had answers."""
    from question_study.runs.keeping import latest_model  # it brings pandas, which `inspect` does without

    found = latest_model(workspace, meant, kind) if (meant := name_meant(workspace, name)) else None
    if found and found[0].parent != folder_of(workspace, meant):
        warn(f"The run {meant} has no new {kind} yet, so its earlier one answers, from {found[0].parent}.")
    return found


def warn_of_sample(run: Run | None, name: str | None) -> None:
    """A program that names the sample knows what it gets."""
    if run and run.origin == "sample" and not name:
        warn(FROM_SAMPLE)


def warn(message: str) -> None:
    warnings.warn(message, StudyWarning, stacklevel=3)
