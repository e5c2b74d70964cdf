"""A saved matcher, put to a corpus of your own: a question's duplicates, and the groups within the corpus."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from lib import StudyError
from lib.cache import Cache, Context, using
from lib.encoders import Pretrained
from lib.matching.search import NOTHING, Hits
from lib.matching.sentence import LONGEST
from question_study.files.readers import Entry, check_named_columns, read_entries, reading_with
from question_study.files.readers.hints import checked_hints
from question_study.models.duplicates import groups
from question_study.models.duplicates.detector import NEIGHBOURS, Detector
from question_study.models.duplicates.pair_reader import PairReader
from question_study.models.features import WordingFeatures
from question_study.models.light import LightSbert
from question_study.models.reranker import Reranker
from question_study.runs.run import SOURCES, Run, find_run, find_workspace
from question_study.runs.settings import checked, load_settings
from question_study.serving.scripts import MULTILINGUAL, ByCharacters, knows
from question_study.serving.texts import as_texts, check_top, cut, warn, warn_of_sample

Matches = list[dict[str, Any]]
Corpus = str | os.PathLike | Iterable[str]


class QuestionMatcher:
    def __init__(
        self, entries: list[Entry], workspace: Path, run: Run | None, model: str | None, bodies: bool
    ) -> None:
        if not entries:
            raise StudyError("The corpus is empty. Give at least one question to search in.")
        settings = run.settings if run else load_settings("laptop")
        model = checked(settings, "sbert_model", str(model)) if model else settings["sbert_model"]
        is_fitted = run and model == settings["sbert_model"] and (run.folder / "matcher").is_dir()
        self._entries, self._bodies, self._run = entries, bodies, run if is_fitted else None
        self._context = Context("auto", cache=Cache(workspace / "data" / "cache", "auto", sources=SOURCES))
        self._first = LightSbert(Pretrained(model))
        self._matcher, self._detector = (
            Reranker(self._first),
            Detector(self._first, PairReader(self._first.encoder, 0)),
        )
        self.has_threshold = bool(self._run and self._detector.restore(self._run.folder))
        if bodies:  # what was learned from short questions doesn't hold for whole posts
            self._detector.network = None
        elif self._run:
            self._matcher.panel = [LightSbert(Pretrained(member)) for member in settings["panel_models"]]
            self._matcher.load(self._run.folder / "matcher")
        self.name, self.threshold = self._run.name if self._run else None, self._detector.threshold
        self.dropped: dict[str, int] = {}  # rows of the corpus file that were left out, by reason

    def match(self, question: str, top: int = 5, confident: bool = False) -> Matches:
        """The likeliest duplicates in the corpus, as `{"id", "text", "score", "probability"}`, best first.

        With `confident`, only those whose probability reaches the threshold, which may be none.
        """
        return self.match_many([question], top, confident)[0]

    def match_many(self, questions: Iterable[str], top: int = 5, confident: bool = False) -> list[Matches]:
        return [matches for matches, _ in self._answer(questions, top, confident)]

    def has_duplicate(self, question: str) -> bool:
        return self._answer([question], 1, False)[0][1]

    def _answer(self, questions: Iterable[str], top: int, confident: bool) -> list[tuple[Matches, bool]]:
        check_top(top)
        if confident and self._run and not self.has_threshold:
            raise StudyError(f"The matcher of {self.name} was saved without a threshold. {self._remedy}")
        queries = [" ".join(question.split()) for question in cut(as_texts(questions), LONGEST)]
        answers = []
        for positions, scores, probabilities in zip(*self._search(queries, top), strict=True):
            found = [
                {"id": self._entries[at].id, "text": self._entries[at].title}
                | {"score": round(float(score), 6), "probability": round(float(probability), 6)}
                for at, score, probability in zip(positions, scores, probabilities, strict=True)
                if at != NOTHING
            ]
            accepted = list(compress(found, probabilities >= self.threshold))
            answers.append(((accepted if confident else found)[:top], bool(accepted)))
        return answers

    def _search(self, queries: list[str], top: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        hits = Hits.empty(len(queries), depth := max(min(top, len(self._entries)), NEIGHBOURS + 1))
        probabilities, known = (
            np.zeros_like(hits.scores),
            np.array([self._knows(query) for query in queries], bool),
        )
        if known.any():
            asked = list(compress(queries, known))
            with using(Context("auto")):
                first = self._indexed.first.search(asked, depth)
                judged, ranked = self._detector.judge(asked, first), self._matcher.rerank(asked, first)
            hits.positions[known], hits.scores[known] = ranked
            # The same candidates stand in another order, so sorting both by position lines them up.
            order = np.take_along_axis(np.argsort(first.positions), np.argsort(ranked.positions).argsort(), 1)
            probabilities[known] = np.take_along_axis(judged.scores, order, 1)
        if not known.all():
            hits.positions[~known], hits.scores[~known] = self._by_characters.search(
                list(compress(queries, ~known)), depth
            )
            probabilities[~known] = _guess(hits.scores[~known])
        return *hits, probabilities

    def _groups(self) -> list[list[dict[str, str]]]:
        alike = defaultdict(list)
        for entry, text in zip(self._entries, self._texts, strict=True):
            alike[text].append({"id": entry.id, "text": entry.title})
        known, unknown = ([text for text in alike if self._knows(text) == wanted] for wanted in (True, False))
        labels: dict[str, int] = {}
        if known:
            with using(self._context):
                labels.update(
                    zip(known, self._detector.index(known, self._embedded(known)).groups(), strict=True)
                )
        if unknown:
            self._warn_of_script()
            positions, scores = (
                ByCharacters().index(unknown).search(unknown, 6).without(np.arange(len(unknown)))
            )
            found = groups.link(Hits(positions, _guess(scores)), np.zeros((len(unknown), 1)), 0.5, 0)
            labels.update(zip(unknown, -1 - found, strict=True))
        by_label: dict[int, list] = defaultdict(list)
        for text, members in alike.items():
            by_label[labels[text]] += members
        return sorted((members for members in by_label.values() if len(members) > 1), key=len, reverse=True)

    def _where_from(self, corpus: Path) -> str:
        """A note on the probabilities, unless they were fitted to this very corpus."""
        guess = "The probabilities are a guess from the cosine, and their threshold comes from no run."
        if not (self._run and self.has_threshold):
            return f"{guess} {self._remedy}"
        if self._bodies:
            return "With bodies, the probabilities come from the cosine alone, by a rule fitted to short questions."
        pairs = Path(self._run.sources["pairs"].path)
        data = {"real": "Quora's pairs", "sample": "the sample"}.get(
            self._run.origin, pairs.name or "other pairs"
        )
        note = (
            f"The threshold was chosen on {data}, not on {corpus.name}, and may be off. Fit one with `learn`."
        )
        return "" if pairs == corpus.resolve() else note

    @property
    def _remedy(self) -> str:
        own = "`question-study learn --pairs FILE --name RUN` fits one to your own pairs"
        return f"{own}, and `question-study run --name {self.name}` adds one." if self._run else f"{own}."

    @cached_property
    def _texts(self) -> list[str]:
        return cut([entry.text for entry in self._entries], LONGEST)

    @cached_property
    def _indexed(self) -> Reranker:
        self._matcher.index(self._texts, self._embedded(self._texts))
        kept = self._context.cache.step("index rarity", _keep_rarity, json.dumps(self._texts))
        self._matcher.wording.rarity = json.loads((kept / "rarity.json").read_bytes())
        self._detector.texts, self._detector.wording = self._texts, self._matcher.wording
        return self._matcher

    def _embedded(self, texts: list[str]) -> np.ndarray:
        """They are kept, so that a second search encodes only the query. As one string, texts are hashed far sooner."""
        return np.load(
            self._context.cache.step("index", _keep_vectors, self._first.encoder, json.dumps(texts))
            / "vectors.npy"
        )

    @cached_property
    def _by_characters(self) -> ByCharacters:
        self._warn_of_script()
        return ByCharacters().index(self._texts)

    def _knows(self, text: str) -> bool:
        return knows(self._first.encoder, text)

    def _warn_of_script(self) -> None:
        warn(
            f"The encoder {self._first.model} doesn't know the script of a query, so that is ranked by "
            f"shared characters. To rank by meaning, use a multilingual one: --set sbert_model={MULTILINGUAL}"
        )


def load_matcher(
    corpus: Corpus,
    name: str | None = None,
    workspace: str | os.PathLike | None = None,
    *,
    bodies: bool = False,
    sbert_model: str | None = None,
    encoding: str | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
) -> QuestionMatcher:
    """The `best` matcher over a file or a list of questions. Its index is kept for the next time.

    With no run, or another `sbert_model` than the run's, the matcher is untrained, and ranks by cosine alone.
    """
    matcher = _opened(corpus, name, workspace, bodies, sbert_model, encoding, columns)
    matcher._indexed  # noqa: B018
    return matcher


def find_duplicates(
    corpus: Corpus, name: str | None = None, workspace: str | os.PathLike | None = None, **options: Any
) -> list[list[dict[str, str]]]:
    """The groups of duplicates, largest first, each a list of `{"id", "text"}`. Options are `load_matcher`'s."""
    return _opened(corpus, name, workspace, **options)._groups()


def matcher_over(
    entries: list[Entry],
    name: str | None,
    workspace: str | os.PathLike | None,
    model: str | None,
    bodies: bool,
) -> QuestionMatcher:
    folder = find_workspace(workspace)
    matcher = QuestionMatcher(entries, folder, find_run(folder, name), model, bodies)
    warn_of_sample(matcher._run, name)
    return matcher


def _opened(
    corpus: Corpus,
    name: str | None,
    workspace: str | os.PathLike | None,
    bodies: bool = False,
    sbert_model: str | None = None,
    encoding: str | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
) -> QuestionMatcher:
    dropped: Counter[str] = Counter()
    if isinstance(corpus, str | os.PathLike):
        with reading_with(checked_hints(encoding, columns or {})):
            check_named_columns([Path(corpus)])
            entries = read_entries(Path(corpus), dropped, bodies)
    else:
        entries = [Entry(str(n), " ".join(text.split())) for n, text in enumerate(as_texts(corpus), 1)]
    matcher = matcher_over(entries, name, workspace, sbert_model, bodies)
    matcher.dropped = dict(dropped)
    return matcher


def _keep_vectors(folder: Path, encoder: Pretrained, corpus: str) -> None:
    np.save(folder / "vectors.npy", LightSbert(encoder).embed(json.loads(corpus)))


def _keep_rarity(folder: Path, corpus: str) -> None:
    (folder / "rarity.json").write_text(
        json.dumps(WordingFeatures(json.loads(corpus)).rarity), encoding="utf-8"
    )


def _guess(cosines: np.ndarray) -> np.ndarray:
    return expit(Detector.slope * cosines + Detector.intercept)
