"""Is it a duplicate at all? The part of the `best` matcher that gives a candidate a probability."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from lib import TooLittleData
from lib.context import current
from lib.data import Pairs
from lib.matching import detection
from lib.matching.search import NOTHING, Hits, Matcher, cosine_search
from lib.matching.sentence import Sbert
from question_study.models.duplicates import contrasts, groups
from question_study.models.duplicates.neighbours import NEAR, NEIGHBOURS, share_in_common
from question_study.models.duplicates.pair_reader import PairReader
from question_study.models.duplicates.splits import practice_tasks
from question_study.models.edits import EditModel
from question_study.models.features import WordingFeatures, pair_cosines
from question_study.models.saved import Envelope
from question_study.models.small_network import SmallNetwork

DETECTOR = Envelope("detector", 2, sealed_since=1)
JUDGED = 5  # of a query's neighbours. Within a corpus, all are.
GROUP_CUTS = np.arange(2, 17) / 20
NUMBERS = ("floor", "slope", "intercept", "trust", "threshold", "group_cut")
ENOUGH = 5000  # pairs to learn from; with fewer, the network moves the cosine's answer only so far
KEPT_EDITS = 60_000  # the edit model's largest weights
UNSURE = 1.5  # a pair whose log-odds are nearer to zero gets a close reading
AT_ONCE = 50_000  # pairs
Texts = tuple[str, str]


class Candidates(NamedTuple):
    """Pairs of a query and one of its hits."""

    places: tuple[np.ndarray, np.ndarray]  # rows and ranks
    texts: list[Texts]
    cosines: np.ndarray
    shared_neighbours: np.ndarray


@dataclass
class Detector(Matcher):
    """A matcher whose scores are probabilities. Until it is fitted or loaded, they are a guess from the cosine."""

    first: Sbert
    reader: PairReader | None = None
    corpus_size: int = 10_000  # of each task that is cut from the training rows
    with_neighbours: bool = True
    seed: int = 0

    uses_cluster_splits = True
    floor = NEAR  # under this cosine, the cosine alone gives the probability,
    slope, intercept = 20.0, -17.0  # by these log-odds
    threshold = group_cut = 0.5
    network, trust = None, 0.0
    joining = None  # weights of the network's log-odds and of the reader's, and a bias

    @property
    def model(self) -> str:
        around = " and neighbours" * self.with_neighbours
        reads = ", then a cross-encoder" * bool(self.reader and self.reader.pairs)
        return f"{self.first.model}, with wording{around}{reads}"

    def index(self, corpus: Sequence[str], vectors: np.ndarray | None = None) -> Self:
        self.first.index(corpus, vectors)
        self.texts = corpus
        return self

    def search(self, queries: Sequence[str], k: int) -> Hits:
        positions, probabilities = self.judge(queries, self.first.search(queries, max(k, NEIGHBOURS + 1)))
        order = np.lexsort((-probabilities, positions == NOTHING))[:, :k]
        return Hits(np.take_along_axis(positions, order, 1), np.take_along_axis(probabilities, order, 1))

    def by_cosine(self, hits: Hits) -> Hits:
        return Hits(
            hits.positions, expit(self.slope * hits.scores + self.intercept) * (hits.positions != NOTHING)
        )

    def judge(self, queries: Sequence[str], hits: Hits) -> Hits:
        """The first stage's hits, with probabilities for cosines. A query's own text has probability 1."""
        is_own, probabilities = self._is_own(queries, hits), self.by_cosine(hits).scores
        is_first = np.cumsum(~is_own, axis=1) <= JUDGED
        for found in self._candidates(queries, hits, is_own, is_first & (hits.scores > self.floor)):
            probabilities[found.places] = self._probabilities(found)
        # One that was only guessed at doesn't pass those that were nearer, and were judged.
        lowest = np.where(is_first & ~is_own, probabilities, 1).min(axis=1, keepdims=True)
        probabilities = np.where(
            is_first, probabilities, np.minimum(probabilities, lowest.clip(groups.LEAST))
        )
        return Hits(hits.positions, np.where(is_own, 1, probabilities).astype(np.float32))

    def alone(self, pairs: list[Texts]) -> np.ndarray:
        """The probabilities of pairs that have no corpus around them."""
        cosines = pair_cosines(self.first, pairs)
        return self._probabilities(Candidates((cosines, cosines), pairs, cosines, np.zeros(len(pairs))))

    def nearest(self, positions: np.ndarray | None = None) -> Hits:
        """For texts of the corpus, the nearest others."""
        positions = np.arange(len(self.texts)) if positions is None else positions
        return cosine_search(self.first.corpus[positions], self.first.corpus, NEIGHBOURS + 1).without(
            positions
        )

    def neighbours(self) -> Hits:
        """For each text of the corpus, the others that may be its duplicates. A pair stands once."""
        hits = self.nearest()
        is_new, probabilities = _is_new(hits), self.by_cosine(hits).scores
        for found in self._candidates(self.texts, hits, None, is_new & (hits.scores > self.floor)):
            probabilities[found.places] = self._probabilities(found)
        return Hits(np.where(is_new, hits.positions, NOTHING), (probabilities * is_new).astype(np.float32))

    def groups(self) -> np.ndarray:
        """A group's number for each text of the corpus."""
        return groups.link(self.neighbours(), self.group_cut)

    def fit(self, pairs: Pairs) -> Self:
        """Some training rows become tasks like the test's. The edit model and the reader learn from the others."""
        from sklearn.linear_model import LogisticRegression

        tasks, rest = practice_tasks(pairs, self.corpus_size)
        examples = [each for task in tasks if len(task.rows) for each in self._examples(task)]
        if not examples:
            raise TooLittleData("it needs training questions that have neighbours, and there are none")
        texts = [pair for found, _ in examples for pair in found.texts]
        cosines, shares = (np.concatenate([found[part] for found, _ in examples]) for part in (2, 3))
        truth = np.concatenate([right for _, right in examples])
        if min(truth.sum(), (~truth).sum()) < 4:
            raise TooLittleData(
                f"it needs 4 duplicates and 4 look-alikes among its training candidates, and there are {truth.sum()} "
                f"and {(~truth).sum()}"
            )
        line = LogisticRegression(C=1e3).fit(cosines[:, None], truth)
        if line.coef_[0, 0] > 0:  # a few pairs may say, by chance, that the nearer is the less likely
            self.slope, self.intercept = float(line.coef_[0, 0]), float(line.intercept_[0])
        self.floor = min(NEAR, float(np.quantile(cosines[truth], 0.03)))
        self._learn_wording([text for task in tasks for text in detection.clusters_of(task)], rest)

        close = np.flatnonzero(cosines > self.floor)
        found = Candidates((close, close), [texts[n] for n in close], cosines[close], shares[close])
        if len({*truth[close]}) == 2:
            features = self._features(found)
            self.network = SmallNetwork.fit(features, truth[close], 32, self.seed, copies=4)
            self.trust = min(1.0, len(close) / ENOUGH)
            self._learn_close_reading(found, self._log_odds(found, features), truth[close], rest)
        return self

    def tune(self, validation: Pairs) -> Self:
        """Choose the thresholds: one for saying that a query has a duplicate, and one for joining groups."""
        task, clusters = detection.open_task(validation), detection.clusters_of(validation)
        first = task.first(self.index(validation.corpus).search(task.queries, 2))
        self.threshold = max(detection.best_threshold(*first, task.has_duplicate.sum()), 0.01)
        neighbours, truth = self.index(list(clusters)).neighbours(), np.array([*clusters.values()])
        self.group_cut = float(
            max(GROUP_CUTS[::-1], key=lambda cut: groups.merit(groups.link(neighbours, cut), truth))
        )
        return self

    def _examples(self, task: Pairs) -> Iterator[tuple[Candidates, np.ndarray]]:
        """Each query's first candidates, with their labels."""
        asked = detection.open_task(task)
        hits = self.index(task.corpus).first.search(asked.queries, NEIGHBOURS + 1)
        rank = np.cumsum(~(is_own := self._is_own(asked.queries, hits)), axis=1)
        # Far ones count too, as the line is fitted to them.
        for found in self._candidates(asked.queries, hits, is_own, rank <= JUDGED):
            yield found, asked.is_duplicate(hits.positions)[found.places]

    def _learn_wording(self, texts: list[str], rows: pd.DataFrame) -> None:
        """A word's rarity comes from the training texts, as a small corpus would make every word rare."""
        self.wording, self.edits = WordingFeatures(texts), EditModel().fit(rows, self.seed)
        self.wording.rarity = {
            stem: round(rarity, 3) for stem, rarity in sorted(self.wording.rarity.items()) if rarity < 1
        }
        self.edits.weights[np.argsort(abs(self.edits.weights))[:-KEPT_EDITS]] = 0
        self.edits.weights = self.edits.weights.astype(np.float16).astype(np.float32)

    def _learn_close_reading(
        self, found: Candidates, log_odds: np.ndarray, truth: np.ndarray, rows: pd.DataFrame
    ) -> None:
        from sklearn.linear_model import LogisticRegression

        unsure = np.random.default_rng(self.seed).permutation(np.flatnonzero(abs(log_odds) < UNSURE))[:ENOUGH]
        if self.reader and len({*truth[unsure]}) == 2 and self.reader.fit(rows).weights:
            self.history_ = self.reader.history_
            both = np.column_stack([log_odds[unsure], self.reader([found.texts[n] for n in unsure])])
            line = LogisticRegression().fit(both, truth[unsure])
            self.joining = np.append(line.coef_, line.intercept_).astype(np.float32)

    def _is_own(self, queries: Sequence[str], hits: Hits) -> np.ndarray:
        rows = zip(queries, hits.positions.tolist(), strict=True)
        own = [[at != NOTHING and self.texts[at] == query for at in found] for query, found in rows]
        return np.array(own, bool).reshape(hits.positions.shape)

    def _candidates(
        self, queries: Sequence[str], hits: Hits, is_own: np.ndarray | None, wanted: np.ndarray
    ) -> Iterator[Candidates]:
        """The `wanted` hits, a part at a time. Without `is_own`, the queries are the corpus itself."""
        ours = theirs = hits
        wanted = wanted & (hits.positions != NOTHING)
        if is_own is not None:
            wanted &= ~is_own
            others_first = np.argsort(is_own, axis=1, kind="stable")
            ours = Hits(*(np.take_along_axis(part, others_first, 1) for part in (hits[0], hits[1] * ~is_own)))
            theirs, met = Hits.empty(len(self.texts), NEIGHBOURS), np.unique(hits.positions[wanted])
            theirs.positions[met], theirs.scores[met] = self.nearest(met)
        every = np.transpose(np.nonzero(wanted))
        for start in range(0, len(every), AT_ONCE):
            rows, ranks = every[start : start + AT_ONCE].T
            partners, cosines = hits.positions[rows, ranks], hits.scores[rows, ranks]
            first, second = Hits(*(part[rows] for part in ours)), Hits(*(part[partners] for part in theirs))
            texts = [(queries[row], self.texts[at]) for row, at in zip(rows, partners, strict=True)]
            yield Candidates((rows, ranks), texts, cosines, share_in_common(first, second, len(self.texts)))
            current().progress(start + len(rows), len(every))

    def _features(self, found: Candidates) -> np.ndarray:
        """They are the same whichever question of a pair comes first."""
        pairs = [(a, b) if (len(a), a) < (len(b), b) else (b, a) for a, b in found.texts]
        wording, edits = [], []
        for start in range(0, len(pairs), 2048):  # so that both find a text's words still cached
            part = pairs[start : start + 2048]
            wording += [self.wording(*pair) for pair in part]
            edits += [*self.edits.of(part)]
        return np.column_stack(
            [found.cosines, wording, edits, found.shared_neighbours * self.with_neighbours]
        )

    def _log_odds(self, found: Candidates, features: np.ndarray | None = None) -> np.ndarray:
        by_cosine = self.slope * found.cosines + self.intercept
        if not (self.network and found.texts):
            return by_cosine
        change = self.network.log_odds(self._features(found) if features is None else features) - by_cosine
        return by_cosine + self.trust * change * (found.cosines > self.floor)

    def _probabilities(self, found: Candidates) -> np.ndarray:
        log_odds = self._log_odds(found)
        is_other = np.array([contrasts.differ(*pair) for pair in found.texts], bool)
        if (
            self.reader
            and self.joining is not None
            and len(unsure := np.flatnonzero((abs(log_odds) < UNSURE) & ~is_other))
        ):
            both = np.column_stack([log_odds[unsure], self.reader([found.texts[n] for n in unsure])])
            log_odds[unsure] += self.trust * (both @ self.joining[:-1] + self.joining[-1] - log_odds[unsure])
        return np.where(is_other, groups.RULED_OUT, np.maximum(expit(log_odds), groups.LEAST))

    def save(self, folder: Path) -> None:
        metadata = {
            "encoder": self.first.model,
            "with_neighbours": self.with_neighbours,
            "rarity": self.wording.rarity,
        }
        slots = np.flatnonzero(self.edits.weights).astype(np.int32)
        arrays: dict[str, np.ndarray] = {
            "edits.slots": slots,
            "edits.weights": self.edits.weights[slots].astype(np.float16),
        }
        arrays |= {f"network.{n}": array for n, array in enumerate(self.network or ())}
        if self.reader and self.joining is not None:
            arrays |= {"joining": self.joining} | {
                f"reader.{name}": each for name, each in self.reader.weights.items()
            }
        DETECTOR.write(
            folder / "detector", metadata | {name: getattr(self, name) for name in NUMBERS}, arrays
        )

    def load(self, folder: Path) -> Self | None:
        if not (folder / "detector").is_dir():
            return None
        with DETECTOR.opened(folder / "detector") as (metadata, arrays):
            self.__dict__.update({name: float(metadata[name]) for name in NUMBERS}, edits=EditModel())
            if "network.0" in arrays:
                self.network = SmallNetwork(*(arrays[f"network.{n}"] for n in range(4)))
            if weights := {name[7:]: each for name, each in arrays.items() if name.startswith("reader.")}:
                self.reader = self.reader or PairReader(self.first.encoder, 0)
                self.reader.weights = weights
            self._load_wording(metadata, arrays)
        return self

    def _load_wording(self, metadata: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.wording, self.with_neighbours, self.joining = (
            WordingFeatures(()),
            metadata["with_neighbours"],
            arrays.get("joining"),
        )
        self.wording.rarity = metadata["rarity"]
        self.edits.weights[arrays["edits.slots"]] = arrays["edits.weights"]


def _is_new(nearest: Hits) -> np.ndarray:
    """False for a pair that has stood in an earlier row."""
    rows = np.arange(len(nearest.positions))[:, None]
    pairs = np.minimum(rows, nearest.positions) * len(rows) + np.maximum(rows, nearest.positions)
    is_new = np.zeros(pairs.shape, bool)
    is_new.flat[np.unique(pairs, return_index=True)[1]] = True
    return is_new & (nearest.positions != NOTHING)
