"""Checking what a caller hands in, and saying which run answers."""

import warnings
from collections.abc import Iterable

from lib import StudyError, StudyWarning
from question_study.runs.run import Run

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


def warn_of_sample(run: Run | None, name: str | None) -> None:
    """A program that names the sample knows what it gets."""
    if run and run.origin == "sample" and not name:
        warn(FROM_SAMPLE)


def warn(message: str) -> None:
    warnings.warn(message, StudyWarning, stacklevel=3)
