"""A saved matcher, put to a corpus of your own: a question's duplicates, and the groups within the corpus."""

import errno
import json
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import compress, product
from pathlib import Path
from typing import Any

import numpy as np

from lib import StudyError
from lib.context import Context, using
from lib.encoders import Pretrained
from lib.matching.search import NOTHING, Hits
from lib.matching.sentence import LONGEST
from lib.store import Folder, Store
from question_study.files.readers import Entry, check_named_columns, read_entries, reading_with
from question_study.files.readers.hints import checked_hints
from question_study.models.duplicates import contrasts, groups
from question_study.models.duplicates.detector import Detector
from question_study.models.duplicates.neighbours import NEIGHBOURS
from question_study.models.features import WordingFeatures
from question_study.models.light import LightSbert
from question_study.models.reranker import Reranker
from question_study.models.scripts import MULTILINGUAL, ByCharacters, knows
from question_study.runs.packages import PACKAGES
from question_study.runs.run import find_workspace
from question_study.serving.judges import models_for
from question_study.serving.shared_text import SharedText, after_common_start
from question_study.serving.texts import as_texts, check_threshold, check_top, cut, warn

Matches = list[dict[str, Any]]
Corpus = str | os.PathLike | Iterable[str]
LISTED = 3  # pairs of each question
WORTH_A_LOOK = 0.02  # a less likely pair is not judged a second time


class QuestionMatcher:
    def __init__(
        self, entries: list[Entry], workspace: Path, name: str | None, model: str | None, bodies: bool
    ) -> None:
        if not entries:
            raise StudyError("The corpus is empty. Give at least one question to search in.")
        self._entries, self._bodies, self._models = (
            entries,
            bodies,
            models_for(workspace, name, model, bodies),
        )
        self._store = Store(Folder(workspace / "data" / "cache"), "auto", packages=PACKAGES)
        self._judge, self._first = self._models.judge, self._models.judge.first
        self._shared = SharedText(entry.text for entry in entries)
        self.name, self.threshold = self._models.run and self._models.run.name, self._judge.threshold
        self.dropped: dict[str, int] = {}  # rows of the corpus file that were left out, by reason

    def match(self, question: str, top: int = 5, confident: bool = False) -> Matches:
        """The likeliest duplicates in the corpus, as `{"id", "text", "score", "probability"}`, best first.

        With `confident`, only those whose probability reaches the threshold, which may be none.
        """
        return self.match_many([question], top, confident)[0]

    def match_many(self, questions: Iterable[str], top: int = 5, confident: bool = False) -> list[Matches]:
        return [matches for matches, _ in self._answer(_as_entries(questions), top, confident)]

    def has_duplicate(self, question: str) -> bool:
        return self._answer(_as_entries([question]), 1, False)[0][1]

    def _answer(
        self, queries: list[Entry], top: int, confident: bool, selves: list[int] | None = None
    ) -> list[tuple[Matches, bool]]:
        """`selves` has each query's own row in the corpus, or `NOTHING`."""
        check_top(top)
        answers, own = [], np.array(selves or [NOTHING] * len(queries), int)
        for positions, scores, probabilities in zip(*self._search(queries, top, own), strict=True):
            found = [
                {"id": self._entries[at].id, "text": self._entries[at].title}
                | {"score": round(float(score), 6), "probability": round(float(probability), 6)}
                for at, score, probability in zip(positions, scores, probabilities, strict=True)
                if at != NOTHING
            ]
            accepted = list(compress(found, probabilities >= self.threshold))
            answers.append(((accepted if confident else found)[:top], bool(accepted)))
        return answers

    def _search(
        self, queries: list[Entry], top: int, own: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        texts = self._read(queries)
        hits = Hits.empty(len(texts), depth := max(min(top, len(self._entries)), NEIGHBOURS + 1))
        probabilities, known = np.zeros_like(hits.scores), np.array([*map(self._knows, texts)], bool)
        if known.any():
            asked = list(compress(texts, known))
            with using(Context("auto")):
                first = _without(self._indexed.first.search(asked, depth + 1), own[known])
                judged = self._judge.by_cosine(first) if self._bodies else self._judge.judge(asked, first)
                ranked = self._indexed.rerank(asked, first) if self._indexed.weights.any() else first
            hits.positions[known], hits.scores[known] = ranked
            # The same candidates stand in another order, so sorting both by position lines them up.
            order = np.take_along_axis(np.argsort(first.positions), np.argsort(ranked.positions).argsort(), 1)
            probabilities[known] = np.take_along_axis(judged.scores, order, 1)
        if not known.all():
            found = _without(
                self._by_characters.search(list(compress(texts, ~known)), depth + 1), own[~known]
            )
            hits.positions[~known], hits.scores[~known] = found
            probabilities[~known] = Detector(self._first).by_cosine(found).scores
        return *hits, self._second_look(queries, self._entries, Hits(hits.positions, probabilities)).scores

    def _second_look(self, queries: list[Entry], corpus: list[Entry], hits: Hits) -> Hits:
        """What the first look didn't see, or left out, can only lower a probability."""
        again: dict[tuple[int, int], tuple[str, str]] = {}
        for place in zip(
            *np.nonzero((hits.scores > WORTH_A_LOOK) & (hits.positions != NOTHING)), strict=True
        ):
            ours, theirs = queries[place[0]], corpus[hits.positions[place]]
            if ours.text == theirs.text:
                hits.scores[place] = 1
            elif contrasts.differ(ours.title[:LONGEST], theirs.title[:LONGEST]):
                hits.scores[place] = groups.RULED_OUT
            elif rests := after_common_start(*(self._shared.without(entry.text) for entry in (ours, theirs))):
                again[place] = rests
            elif self._shared.have_other_frames(ours.title, theirs.title):
                again[place] = ours.title, theirs.title
        if again := {place: pair for place, pair in again.items() if all(map(self._knows, pair))}:
            with using(Context("auto")):
                lowered = self._judge.alone([(a[:LONGEST], b[:LONGEST]) for a, b in again.values()])
            places = tuple(np.transpose([*again]))
            hits.scores[places] = np.minimum(hits.scores[places], lowered)
        return hits

    @cached_property
    def _alike(self) -> tuple[list[list[Entry]], Hits]:
        """The corpus as lists of equal texts, and for each list the others that may be its duplicates."""
        by_text = defaultdict(list)
        for entry in self._entries:
            by_text[entry.text].append(entry)
        distinct = [members[0] for members in by_text.values()]
        texts, hits = self._read(distinct), Hits.empty(len(distinct), NEIGHBOURS)
        is_known = np.array([*map(self._knows, texts)], bool)
        for rows, judge in ((is_known, self._by_meaning), (~is_known, self._by_spelling)):
            if len(places := np.flatnonzero(rows)):
                found = judge([texts[n] for n in places])
                hits.positions[places] = np.where(
                    found.positions == NOTHING, NOTHING, places[found.positions]
                )
                hits.scores[places] = found.scores
        return [*by_text.values()], self._second_look(distinct, distinct, hits)

    def _by_meaning(self, texts: list[str]) -> Hits:
        self._judge.index(texts, self._embedded(texts))
        with using(
            Context("auto", store=self._store if os.access(self._store.local.path, os.W_OK) else None)
        ):
            return self._judge.by_cosine(self._judge.nearest()) if self._bodies else self._judge.neighbours()

    def _by_spelling(self, texts: list[str]) -> Hits:
        self._warn_of_script()
        found = ByCharacters().index(texts).search(texts, NEIGHBOURS + 1).without(np.arange(len(texts)))
        return Detector(self._first).by_cosine(found)

    def _groups(self, threshold: float | None = None) -> list[list[dict[str, str]]]:
        (alike, neighbours), by_label = self._alike, defaultdict[int, list](list)
        labels = groups.link(
            neighbours, self._judge.group_cut if threshold is None else check_threshold(threshold)
        )
        for members, label in zip(alike, labels, strict=True):
            by_label[label] += map(_shown, members)
        return sorted((members for members in by_label.values() if len(members) > 1), key=len, reverse=True)

    def _pairs(self, threshold: float | None = None) -> list[dict[str, Any]]:
        """Those that reach the threshold. If none is given, also each question's likeliest others."""
        (alike, (positions, probabilities)), likely = self._alike, dict[tuple[int, int], float]()
        for row, rank in zip(*np.nonzero(positions != NOTHING), strict=True):
            pair = min(row, positions[row, rank]), max(row, positions[row, rank])
            likely[pair] = max(likely.get(pair, 0), float(probabilities[row, rank]))
        least, listed = (
            self._judge.group_cut if threshold is None else check_threshold(threshold),
            Counter[int](),
        )
        for pair in sorted(likely, key=likely.__getitem__, reverse=True):
            listed.update(pair)
            if likely[pair] < least and (threshold or min(listed[pair[0]], listed[pair[1]]) > LISTED):
                del likely[pair]
        pairs = [(1.0, *both) for first, *copies in alike for both in product([first], copies)]
        pairs += [(probability, alike[a][0], alike[b][0]) for (a, b), probability in likely.items()]
        return [
            {"questions": [*map(_shown, both)], "probability": round(probability, 6)}
            for probability, *both in sorted(pairs, key=lambda pair: -pair[0])
        ]

    def _read(self, entries: list[Entry]) -> list[str]:
        return cut([self._shared.without(entry.text) for entry in entries], LONGEST)

    @cached_property
    def _texts(self) -> list[str]:
        return self._read(self._entries)

    @cached_property
    def _indexed(self) -> Reranker:
        ranker = self._models.ranker
        self._judge.index(self._texts, self._embedded(self._texts))  # the two share their first stage
        ranker.texts, ranker.wording = self._texts, WordingFeatures(self._texts)
        if ranker.weights.any():
            ranker.wording.rarity = json.loads(
                self._kept("index rarity", _keep_rarity, json.dumps(self._texts)).read_bytes()
            )
        return ranker

    def _embedded(self, texts: list[str]) -> np.ndarray:
        """They are kept, so that a second search encodes only the query. As one string, texts are hashed far sooner."""
        return np.load(self._kept("index", _keep_vectors, self._first.encoder, json.dumps(texts)))

    def _kept(self, name: str, work: Callable[..., None], *inputs: Any) -> Path:
        """The one file of a cached step. Where the workspace can't be written to, it lasts only as long as we do."""
        try:
            entry = self._store.step(name, work, *inputs)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                raise
            self._scratch = tempfile.TemporaryDirectory()
            self._store = Store(Folder(Path(self._scratch.name)), "auto", packages=PACKAGES)
            entry = self._store.step(name, work, *inputs)
        return entry / next(iter(entry.metadata["files"]))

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

    With no run on real pairs, it ranks by cosine, and the published judge gives the probabilities.
    """
    matcher = _opened(corpus, name, workspace, bodies, sbert_model, encoding, columns)
    matcher._indexed  # noqa: B018
    return matcher


def find_duplicates(
    corpus: Corpus,
    name: str | None = None,
    workspace: str | os.PathLike | None = None,
    *,
    threshold: float | None = None,
    **options: Any,
) -> list[list[dict[str, str]]]:
    """The groups of duplicates, largest first, each a list of `{"id", "text"}`. Options are `load_matcher`'s."""
    return _opened(corpus, name, workspace, **options)._groups(threshold)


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
        entries = _as_entries(corpus)
    matcher = QuestionMatcher(entries, find_workspace(workspace), name, sbert_model, bodies)
    matcher.dropped = dict(dropped)
    return matcher


def _as_entries(texts: Iterable[str]) -> list[Entry]:
    return [Entry(str(n), " ".join(text.split())) for n, text in enumerate(as_texts(texts), 1)]


def _shown(entry: Entry) -> dict[str, str]:
    return {"id": entry.id, "text": entry.title}


def _without(hits: Hits, own: np.ndarray) -> Hits:
    return hits.without(np.where(own == NOTHING, -2, own))


def _keep_vectors(folder: Path, encoder: Pretrained, corpus: str) -> None:
    np.save(folder / "vectors.npy", LightSbert(encoder).embed(json.loads(corpus)))


def _keep_rarity(folder: Path, corpus: str) -> None:
    (folder / "rarity.json").write_text(
        json.dumps(WordingFeatures(json.loads(corpus)).rarity), encoding="utf-8"
    )
