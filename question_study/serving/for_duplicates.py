"""A question's duplicates in a corpus of your own, and the groups within that corpus."""

import errno
import json
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lib import StudyError
from lib.context import Context, using
from lib.encoders import Pretrained
from lib.matching.search import NOTHING
from lib.matching.sentence import LONGEST
from lib.store import Folder, Store
from question_study.files.readers import Entry, check_named_columns, read_entries, reading_with
from question_study.files.readers.hints import checked_hints
from question_study.models.duplicates import contrasts, groups
from question_study.models.duplicates.hybrid import HybridMatcher, as_hits, heading, once
from question_study.models.duplicates.neighbours import NEIGHBOURS
from question_study.models.light import LightSbert
from question_study.models.scripts import MULTILINGUAL, knows
from question_study.runs.packages import PACKAGES
from question_study.runs.run import find_workspace
from question_study.serving.judges import Learned, method_for
from question_study.serving.shared_text import SharedText, after_common_start
from question_study.serving.texts import as_texts, check_threshold, check_top, cut, warn

Matches = list[dict[str, Any]]
Corpus = str | os.PathLike | Iterable[str]
POSSIBLE = 0.4  # of the threshold, from which a match is possibly a duplicate
LISTED = 3  # pairs of each question
WORTH_A_LOOK = 0.1  # of the threshold; a less likely pair is not judged a second time


class Answer(NamedTuple):
    matches: Matches
    has_duplicate: bool
    possible: bool  # no match is a duplicate, but one may be


class QuestionMatcher:
    def __init__(
        self, entries: list[Entry], workspace: Path, name: str | None, model: str | None, bodies: bool | None
    ) -> None:
        if not entries:
            raise StudyError("The corpus is empty. Give at least one question to search in.")
        self._method = method_for(workspace, name, model, bodies)
        self._learned = self._method if isinstance(self._method, Learned) else None
        self._for_other_scripts = HybridMatcher(LightSbert(self._method.first.encoder))
        self._entries, self._cache = self._as_read(entries), workspace / "data" / "cache"
        self._shared = SharedText(entry.text for entry in self._entries)
        self.name, self.threshold = self._learned and self._learned.name, self._method.threshold
        self.dropped: dict[str, int] = {}  # rows of the corpus file that were left out, by reason

    def match(self, question: str, top: int = 5, confident: bool = False) -> Matches:
        """The likeliest duplicates in the corpus, as `{"id", "text", "score", "probability"}`, best first.

        With `confident`, only those whose probability reaches the threshold, which may be none.
        """
        return self.match_many([question], top, confident)[0]

    def match_many(self, questions: Iterable[str], top: int = 5, confident: bool = False) -> list[Matches]:
        return [answer.matches for answer in self._answer(_as_entries(questions), top, confident)]

    def has_duplicate(self, question: str) -> bool:
        return bool(self.match(question, top=1, confident=True))

    def level(self, probability: float) -> str:
        """What a match's probability says: `duplicate`, `possible` or `none`."""
        if probability >= self.threshold:
            return "duplicate"
        return "possible" if probability >= POSSIBLE * self.threshold else "none"

    def _answer(
        self, queries: list[Entry], top: int, confident: bool, selves: list[int] | None = None
    ) -> list[Answer]:
        """`selves` has each query's own row in the corpus, or `NOTHING`."""
        check_top(top)
        if not queries:
            return []
        own = np.array(selves or [NOTHING] * len(queries))
        # A row of the corpus is asked as it stands there, so that it is known for a copy and is no rival.
        queries = [
            query if at == NOTHING else self._entries[at] for query, at in zip(queries, own, strict=True)
        ]
        queries = self._as_read(queries)
        texts, k = self._read(queries), max(min(top, len(self._entries)), NEIGHBOURS + 1) + 1
        with using(Context("auto")):
            pairs = self._indexed.candidates(texts, k)
            if len(foreign := self._foreign(texts)) and self._learned:
                pairs = _replaced(pairs, self._by_letters.candidates(texts, k), foreign)
        pairs = pairs[pairs["match"] != own[pairs["query"]]]
        found: list[Matches] = [[] for _ in queries]
        for pair in self._second_look(queries, self._entries, pairs, self.threshold).itertuples():
            numbers = {"score": round(pair.score, 6), "probability": round(pair.probability, 6)}
            found[pair.query].append(_shown(self._entries[pair.match]) | numbers)
        answers = []
        for matches in found:
            accepted = [match for match in matches if self.level(match["probability"]) == "duplicate"]
            levels = {self.level(match["probability"]) for match in matches}
            possible = "possible" in levels and not accepted
            answers.append(Answer((accepted if confident else matches)[:top], bool(accepted), possible))
        return answers

    def _second_look(
        self, queries: list[Entry], corpus: list[Entry], pairs: pd.DataFrame, threshold: float
    ) -> pd.DataFrame:
        """What the first look didn't see, or left out, can only lower a probability."""
        probabilities, again = pairs["probability"].to_numpy(float, copy=True), dict[int, tuple[str, str]]()
        ends = pairs[["query", "match"]].to_numpy()
        for n in np.flatnonzero(probabilities > WORTH_A_LOOK * threshold).tolist():
            ours, theirs = queries[ends[n, 0]], corpus[ends[n, 1]]
            if ours.text == theirs.text or (ours.title == theirs.title and not (ours.body and theirs.body)):
                probabilities[n] = 1
            elif contrasts.differ(ours.title[:LONGEST], theirs.title[:LONGEST]):
                probabilities[n] = groups.RULED_OUT
            elif rests := after_common_start(*(self._shared.without(entry.text) for entry in (ours, theirs))):
                again[n] = rests
            elif self._shared.have_other_frames(ours.title, theirs.title):
                again[n] = ours.title, theirs.title
        if again := {n: pair for n, pair in again.items() if all(map(self._knows, pair))}:
            with using(Context("auto")):
                lowered = self._method.alone([(a[:LONGEST], b[:LONGEST]) for a, b in again.values()])
            probabilities[[*again]] = np.minimum(probabilities[[*again]], lowered)
        return pairs.assign(probability=probabilities)

    def _within(self, threshold: float | None) -> tuple[list[list[Entry]], pd.DataFrame]:
        """The corpus as lists of equal texts, and the pairs of lists that may be duplicates, likeliest first."""
        by_text = defaultdict(list)
        for entry in self._entries:
            by_text[entry.text].append(entry)
        distinct = [members[0] for members in by_text.values()]
        texts = self._read(distinct)
        with using(Context("auto")):
            pairs = self._index(self._method, texts).neighbours()
            if len(foreign := self._foreign(texts)) and self._learned:
                pairs = pairs[~pairs["match"].isin(foreign)]
                pairs = _replaced(pairs, self._index(self._for_other_scripts, texts).neighbours(), foreign)
        pairs = self._second_look(distinct, distinct, once(pairs), self._cut(threshold))
        return [*by_text.values()], pairs.sort_values("probability", ascending=False, kind="stable")

    def _groups(self, threshold: float | None = None) -> list[list[dict[str, str]]]:
        (alike, pairs), by_label = self._within(threshold), defaultdict[int, list](list)
        labels = groups.link(as_hits(pairs, len(alike)), self._cut(threshold))
        for members, label in zip(alike, labels, strict=True):
            by_label[label] += map(_shown, members)
        return sorted((members for members in by_label.values() if len(members) > 1), key=len, reverse=True)

    def _pairs(self, threshold: float | None = None) -> list[dict[str, Any]]:
        """Those that reach the threshold. If none is given, also each question's likeliest others."""
        (alike, pairs), least, met = self._within(threshold), self._cut(threshold), Counter[int]()
        listed = [(1.0, first, copy) for first, *copies in alike for copy in copies]
        for a, b, probability in pairs.itertuples(index=False):
            met.update((a, b))
            if probability >= least or (not threshold and min(met[a], met[b]) <= LISTED):
                listed.append((probability, alike[a][0], alike[b][0]))
        return [{"questions": [_shown(a), _shown(b)], "probability": round(p, 6)} for p, a, b in listed]

    def _cut(self, threshold: float | None) -> float:
        return self._method.group_cut if threshold is None else check_threshold(threshold)

    def _as_read(self, entries: list[Entry]) -> list[Entry]:
        """A run has learned from short questions, so its models get no bodies."""
        return [entry._replace(body="") for entry in entries] if self._learned else entries

    def _read(self, entries: list[Entry]) -> list[str]:
        return cut([self._shared.read(entry.title, entry.body) for entry in entries], LONGEST)

    @cached_property
    def _indexed(self) -> HybridMatcher | Learned:
        return self._index(self._method, self._read(self._entries))

    @cached_property
    def _by_letters(self) -> HybridMatcher | Learned:
        return self._index(self._for_other_scripts, self._read(self._entries))

    def _index(self, method: HybridMatcher | Learned, texts: list[str]) -> HybridMatcher | Learned:
        """The vectors are kept, so that a second search encodes only the query."""
        read = texts if self._learned else [heading(text) for text in texts]
        try:
            return method.index(texts, _kept_vectors(self._cache, method.first.encoder, read))
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                raise
        with tempfile.TemporaryDirectory() as scratch:  # the workspace can't be written to
            return method.index(texts, _kept_vectors(Path(scratch), method.first.encoder, read))

    def _knows(self, text: str) -> bool:
        return knows(self._method.first.encoder, heading(text))

    def _foreign(self, texts: list[str]) -> np.ndarray:
        """The positions of the texts whose script the encoder doesn't know."""
        if len(foreign := np.flatnonzero([not self._knows(text) for text in texts])):
            warn(
                f"The encoder {self._method.first.model} doesn't know the script of a text, so that is ranked by "
                f"shared characters. To rank by meaning, use a multilingual one: --set sbert_model={MULTILINGUAL}"
            )
        return foreign


def load_matcher(
    corpus: Corpus,
    name: str | None = None,
    workspace: str | os.PathLike | None = None,
    *,
    bodies: bool | None = None,
    sbert_model: str | None = None,
    encoding: str | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
) -> QuestionMatcher:
    """A matcher over a file or a list of questions. Its index is kept for the next time.

    It joins an encoder with TF-IDF, unless a run is named, or the last one has learned from your own pairs.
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
    bodies: bool | None = None,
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


def _replaced(pairs: pd.DataFrame, others: pd.DataFrame, queries: np.ndarray) -> pd.DataFrame:
    """`pairs`, but for these queries the `others`."""
    return pd.concat([pairs[~pairs["query"].isin(queries)], others[others["query"].isin(queries)]])


def _kept_vectors(cache: Path, encoder: Pretrained, texts: list[str]) -> np.ndarray:
    store = Store(Folder(cache), "auto", packages=PACKAGES)
    corpus = json.dumps(texts)  # as one string, the texts are hashed far sooner
    return np.load(store.step("index", _keep_vectors, encoder, corpus) / "vectors.npy")


def _keep_vectors(folder: Path, encoder: Pretrained, corpus: str) -> None:
    np.save(folder / "vectors.npy", LightSbert(encoder).embed(json.loads(corpus)))
