"""Your own questions in; tags and duplicates out. `question-study tag` and `match` are built on this."""

from __future__ import annotations

import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from lib.data.questions import Questions, clean
from lib.data.readers import Question, check_named_columns, read_corpus, reading_with
from lib.data.readers.hints import checked_hints
from lib.errors import StudyError, StudyWarning
from lib.matching.reranker import Reranker
from lib.matching.scripts import MULTILINGUAL, ByCharacters, knows
from lib.matching.search import NOTHING, Hits
from lib.matching.sentence import LONGEST, Sbert
from lib.study.cache import Cache
from lib.study.run import choose_device, find_run, find_workspace
from lib.study.settings import checked, load_settings
from lib.study.steps import indexed
from lib.tagging.joined import Joined
from lib.tagging.metrics import TOP
from lib.training.context import Context, using
from lib.training.hub import load_encoder

LONGEST_TO_TAG = 100_000  # characters of a title or a body; Stack Exchange allows 30,000
LONG_TITLE = re.compile(r"\A(?=(?:\S+ +){24})((?:\S+ +){2,19}?\S+[.?!]|(?:\S+ +){19}\S+) ")


class QuestionTagger:
    def __init__(self, tagger: Joined) -> None:
        self._tagger = tagger

    def tag(self, question: str) -> list[dict[str, Any]]:
        """The five most probable tags, as `{"tag", "probability"}`. The first line is read as the title."""
        return self.tag_many([question])[0]

    def tag_many(self, questions: Iterable[str]) -> list[list[dict[str, Any]]]:
        return most_probable(self._tagger, as_questions(questions))


class QuestionMatcher:
    def __init__(self, matcher: Reranker, corpus: Sequence[tuple[str, str]], dropped: dict[str, int]) -> None:
        self._matcher, self._corpus = matcher, corpus
        self.dropped = dict(dropped)  # rows of the corpus file that were left out, by reason

    def match(self, question: str, top: int = 5) -> list[dict[str, Any]]:
        """The likeliest duplicates in the corpus, as `{"id", "text", "score"}`, best first."""
        return self.match_many([question], top)[0]

    def match_many(self, questions: Iterable[str], top: int = 5) -> list[list[dict[str, Any]]]:
        if top < 1:
            raise StudyError(f"top is {top}, and must be at least 1.")
        queries = [" ".join(question.split()) for question in _cut(_texts(questions), LONGEST)]
        if not queries:
            return []
        hits = self._search(queries, min(top, len(self._corpus)))
        return [
            [
                {
                    "id": self._corpus[position][0],
                    "text": self._corpus[position][1],
                    "score": round(float(score), 6),
                }
                for position, score in zip(positions, scores, strict=True)
                if position != NOTHING
            ]
            for positions, scores in zip(*hits, strict=True)
        ]

    def _search(self, queries: list[str], top: int) -> Hits:
        encoder, hits = self._matcher.first.encoder, Hits.empty(len(queries), top)
        known = np.array([knows(encoder, query) for query in queries])
        for rows in filter(np.any, (known, ~known)):
            matcher = self._matcher if rows is known else self._by_characters
            hits.positions[rows], hits.scores[rows] = matcher.search(list(compress(queries, rows)), top)
        return hits

    @cached_property
    def _by_characters(self) -> ByCharacters:
        _warn(
            f"The encoder {self._matcher.first.model} doesn't know the script of a query, so that is ranked by "
            f"shared characters. To rank by meaning, use a multilingual one: --set sbert_model={MULTILINGUAL}"
        )
        return ByCharacters().index(self._matcher.texts)


def load_tagger(name: str | None = None, workspace: str | os.PathLike | None = None) -> QuestionTagger:
    """The `best` tagger of the named run, or of the last one."""
    return QuestionTagger(best_tagger(name, workspace))


def load_matcher(
    corpus: str | os.PathLike | Iterable[str],
    name: str | None = None,
    workspace: str | os.PathLike | None = None,
    *,
    sbert_model: str | None = None,
    encoding: str | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
) -> QuestionMatcher:
    """The `best` matcher over a file or a list of questions. Its index is kept for the next time.

    With no run, or another `sbert_model` than the run's, the matcher is untrained, and ranks by cosine alone.
    """
    dropped: Counter[str] = Counter()
    if isinstance(corpus, str | os.PathLike):
        with reading_with(checked_hints(encoding, columns or {})):
            check_named_columns([Path(corpus)])
            entries = read_corpus(Path(corpus), dropped)
    else:
        entries = [(str(n), " ".join(text.split())) for n, text in enumerate(_texts(corpus), 1)]
    return matcher_over(entries, dropped, name, workspace, sbert_model)


def matcher_over(
    entries: list[tuple[str, str]],
    dropped: dict[str, int],
    name: str | None,
    workspace: str | os.PathLike | None,
    sbert_model: str | None,
) -> QuestionMatcher:
    if not entries:
        raise StudyError("The corpus is empty. Give at least one question to search in.")
    folder = find_workspace(workspace)
    run = find_run(folder, name)
    cache = Cache(folder / "data" / "cache", choose_device("auto"))
    with using(Context(cache.device)):
        settings = run.settings if run else load_settings("laptop")
        model = checked(settings, "sbert_model", str(sbert_model)) if sbert_model else settings["sbert_model"]
        matcher = Reranker(Sbert(load_encoder(model)))
        if run and model == settings["sbert_model"] and (run.folder / "matcher").is_dir():
            matcher.panel = [Sbert(load_encoder(member)) for member in settings["panel_models"]]
            matcher.load(run.folder / "matcher")
        indexed(matcher, _cut([text for _, text in entries], LONGEST), cache)
        return QuestionMatcher(matcher, entries, dropped)


def best_tagger(name: str | None, workspace: str | os.PathLike | None) -> Joined:
    folder = find_workspace(workspace)
    if name and (folder / "results" / name / "tagger").is_dir():  # also a tagger that was copied here alone
        place = folder / "results" / name
    elif (run := find_run(folder, name)) and (run.folder / "tagger").is_dir():
        place = run.folder
    else:
        others = sorted(path.parent.name for path in folder.glob("results/*/tagger"))
        raise StudyError(
            (f"The run {run.name} has no tagger. " if run else "There is no tagger yet. ")
            + "`question-study run --only 04` makes one; add --profile laptop or --questions FILE for real data."
            + (f" Or choose another run with --name: {', '.join(others)}." if others else "")
        )
    with using(Context(choose_device("auto"))):
        return Joined.load(place / "tagger")


def as_questions(texts: Iterable[str]) -> Questions:
    """A long first line is no title: its first sentence or twenty words are, and the rest joins the body."""
    texts = _cut(_texts(texts), LONGEST_TO_TAG)
    return Questions.from_texts([LONG_TITLE.sub(r"\1\n", text.strip()) for text in texts])


def rows_as_questions(rows: list[Question]) -> Questions:
    titles = _cut([row.title for row in rows], LONGEST_TO_TAG)
    bodies = _cut([row.body for row in rows], LONGEST_TO_TAG)
    return Questions(
        clean(
            Question(row.id, title, body, ()) for row, title, body in zip(rows, titles, bodies, strict=True)
        )
    )


def most_probable(tagger: Joined, questions: Questions) -> list[list[dict[str, Any]]]:
    if not len(questions):
        return []
    if not np.isfinite(probabilities := tagger.probabilities(questions)).all():
        raise StudyError("The saved tagger is damaged: its answers are not numbers. Run notebook 04 again.")
    return [
        [
            {"tag": tagger.tags[n], "probability": round(float(row[n]), 6)}
            for n in np.argsort(-row, kind="stable")[:TOP]
        ]
        for row in probabilities
    ]


def _cut(texts: list[str], limit: int) -> list[str]:
    if any(len(text) > limit for text in texts):
        _warn(f"A question is over the limit of {limit:,} characters, and only so many are read.")
    return [text[:limit] for text in texts]


def _warn(message: str) -> None:
    warnings.warn(message, StudyWarning, stacklevel=2)


def _texts(questions: Iterable[str]) -> list[str]:
    texts = [questions] if isinstance(questions, str) else list(questions)
    if wrong := [text for text in texts if not isinstance(text, str)]:
        raise StudyError(f"A question must be text, and {wrong[0]!r} is not.")
    return [text.encode(errors="replace").decode() for text in texts]  # a shell can pass lone surrogates
