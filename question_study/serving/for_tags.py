"""A saved tagger, put to new questions."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from lib import StudyError
from lib.context import Context, using
from lib.data import Questions, clean
from lib.tagging.metrics import TOP
from question_study.files.readers import Question
from question_study.models.ensemble import Ensemble
from question_study.remedies import making_again
from question_study.runs.planning import is_published
from question_study.runs.run import Run, find_run, find_workspace, name_meant, records_of
from question_study.serving.texts import as_texts, check_top, cut, model_in_service, warn, warn_of_sample

PUBLISHED_TAGGER = records_of("reference") / "tagger-best" / "tagger"
LONGEST = 100_000  # characters of a title or a body; Stack Exchange allows 30,000
LONG_TITLE = re.compile(r"\A(?=(?:\S+ +){24})((?:\S+ +){2,19}?\S+[.?!]|(?:\S+ +){19}\S+) ")
Tags = list[dict[str, Any]]


class QuestionTagger:
    def __init__(self, tagger: Ensemble, place: Path, run: Run | None) -> None:
        self._tagger, self._place, self._run = tagger, place, run
        self.name = run.name if run else place.parent.name  # a tagger may have been copied here alone
        if place == PUBLISHED_TAGGER:
            self.name = "reference"
        self.threshold = tagger.threshold  # chosen on its validation data

    def tag(self, question: str, top: int = TOP, confident: bool = False) -> Tags:
        """The most probable tags, as `{"tag", "probability"}`. The first line is read as the title.

        With `confident`, only those that reach the threshold, which may be none.
        """
        return self.tag_many([question], top, confident)[0]

    def tag_many(self, questions: Iterable[str], top: int = TOP, confident: bool = False) -> list[Tags]:
        return self._answer(as_questions(questions), top, confident)

    def _answer(self, questions: Questions, top: int, confident: bool) -> list[Tags]:
        check_top(top)
        if confident and self.threshold is None:
            raise StudyError(
                f"The tagger of {self.name} was saved without a threshold. `question-study run --name {self.name}` "
                "trains it again with one, and so does `question-study learn --questions FILE --name RUN`."
            )
        if not len(questions):
            return []
        if not np.isfinite(probabilities := self._tagger.probabilities(questions)).all():
            raise StudyError(
                f"{self._place} is damaged: its answers are not numbers. {making_again(self._place)}"
            )
        is_empty = [not text.strip() for text in questions.texts]
        if any(is_empty):
            warn("A question has no text, and so gets no tags.")
        return [
            [
                {"tag": self._tagger.tags[n], "probability": round(float(row[n]), 6)}
                for n in np.argsort(-row, kind="stable")[:top]
                if not empty and (not confident or row[n] >= self.threshold)
            ]
            for row, empty in zip(probabilities, is_empty, strict=True)
        ]


def load_tagger(name: str | None = None, workspace: str | os.PathLike | None = None) -> QuestionTagger:
    """The `best` tagger of the named run, or of the last one, or else the published one."""
    place, run = _tagger_meant(find_workspace(workspace), name)
    warn_of_sample(run, name)
    with using(Context("auto")):
        return QuestionTagger(Ensemble.from_folder(place), place, run)


def _tagger_meant(workspace: Path, name: str | None) -> tuple[Path, Run | None]:
    """A run on the model-written sample answers only if it is named, or was imported."""
    meant = name_meant(workspace, name)
    place, run = model_in_service(workspace, name, "tagger") or (None, None)
    if not place and not is_published(workspace, meant):
        run = find_run(workspace, name)
    if not (place or run) or (run and run.origin == "sample" and not (name or run.is_imported)):
        return PUBLISHED_TAGGER, None
    if place:
        return place, run
    others = ["reference", *sorted(path.parent.name for path in workspace.glob("results/[!.]*/tagger"))]
    raise StudyError(
        f"The run {meant} has no tagger. `question-study learn --questions FILE --name RUN` "
        "makes one from your own file, and `question-study run --only 04` from the study's data. "
        f"Or choose another run with --name: {', '.join(others)}."
    )


def as_questions(texts: Iterable[str]) -> Questions:
    """A long first line is no title: its first sentence or twenty words are, and the rest joins the body."""
    return Questions.from_texts(
        [LONG_TITLE.sub(r"\1\n", text.strip()) for text in cut(as_texts(texts), LONGEST)]
    )


def rows_as_questions(rows: list[Question]) -> Questions:
    titles, bodies = cut([row.title for row in rows], LONGEST), cut([row.body for row in rows], LONGEST)
    posts = zip(rows, titles, bodies, strict=True)
    return Questions(clean((row.id, title, body, ()) for row, title, body in posts))
