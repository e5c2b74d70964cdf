"""Is it a duplicate at all? The part of the `best` matcher that gives a candidate a probability."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import expit

from lib import TooLittleData
from lib.cache import current
from lib.data import Pairs
from lib.matching import detection
from lib.matching.search import NOTHING, Hits, Matcher, cosine_search
from lib.matching.sentence import Sbert
from question_study.models.duplicates import groups
from question_study.models.duplicates.pair_reader import PairReader
from question_study.models.edits import EditModel
from question_study.models.features import WordingFeatures, meaning_features
from question_study.models.reranker import search_tasks
from question_study.models.saved import Envelope
from question_study.models.small_network import SmallNetwork

DETECTOR = Envelope("detector", 1, sealed_since=1)
NEIGHBOURS, JUDGED = 10, 5  # of a query: those that it is seen among, and those that may get a close reading
GROUP_CUTS = np.arange(4, 19) / 20
NUMBERS = ("floor", "slope", "intercept", "trust", "threshold", "group_cut")
ENOUGH = 5000  # candidates to learn from; with fewer, the network moves the cosine's answer only so far


@dataclass
class Detector(Matcher):
    """A matcher whose scores are probabilities. Until it is fitted or loaded, they are a guess from the cosine."""

    first: Sbert
    reader: PairReader
    corpus_size: int = 10_000  # of each search task that is cut from the training rows
    corpora: int = 1
    seed: int = 0

    floor = 0.7  # under this cosine, the cosine alone gives the probability,
    slope, intercept = 20.0, -17.0  # by these log-odds
    threshold = group_cut = 0.5
    network, trust = None, 0.0

    @property
    def model(self) -> str:
        return f"{self.first.model}, with wording" + (" and a cross-encoder" if self.reader.pairs else "")

    def index(self, corpus: Sequence[str], vectors: np.ndarray | None = None) -> Self:
        self.first.index(corpus, vectors)
        self.texts, self.wording = corpus, WordingFeatures(corpus)
        return self

    def search(self, queries: Sequence[str], k: int) -> Hits:
        positions, probabilities = self.judge(queries, self.first.search(queries, max(k, NEIGHBOURS + 1)))
        order = np.lexsort((-probabilities, positions == NOTHING))[:, :k]
        return Hits(np.take_along_axis(positions, order, 1), np.take_along_axis(probabilities, order, 1))

    def judge(self, queries: Sequence[str], hits: Hits) -> Hits:
        """The first stage's hits, with probabilities for cosines. A query's own text has probability 1."""
        probabilities = expit(self.slope * hits.scores + self.intercept)
        for start in range(0, len(queries) if self.network else 0, 8192):  # so that memory doesn't grow
            rows = slice(start, start + 8192)
            places, features = self._close_reading(queries[rows], Hits(*(part[rows] for part in hits)))
            if len(features):
                by_cosine = self.slope * hits.scores[rows][places] + self.intercept
                change = self.network.log_odds(features) - by_cosine  # type: ignore[union-attr]
                probabilities[rows][places] = expit(by_cosine + self.trust * change)
        probabilities[self._is_own(queries, hits)] = 1
        return Hits(hits.positions, np.where(hits.positions == NOTHING, 0, probabilities))

    def neighbours(self) -> Hits:
        """For each text of the corpus, the others that may be its duplicates."""
        nearest = cosine_search(self.first.corpus, self.first.corpus, NEIGHBOURS + 1)
        positions, probabilities = self.judge(self.texts, nearest.without(np.arange(len(self.texts))))
        return Hits(positions[:, :JUDGED], probabilities[:, :JUDGED])

    def groups(self, neighbours: Hits | None = None, cut: float | None = None) -> np.ndarray:
        """A group's number for each text of the corpus."""
        return groups.link(
            neighbours or self.neighbours(), self.first.corpus, cut or self.group_cut, self.floor
        )

    def fit(self, pairs: Pairs) -> Self:
        """Some training rows become tasks like the test's. The edit model and the reader learn from the others."""
        from sklearn.linear_model import LogisticRegression

        tasks, rest = search_tasks(pairs, self.corpus_size, self.corpora)
        asked = [detection.open_task(task) for task in tasks]
        found = [
            self.index(t.corpus).first.search(a.queries, NEIGHBOURS + 1)
            for t, a in zip(tasks, asked, strict=True)
        ]
        others = [hits.without(task.own_position) for task, hits in zip(asked, found, strict=True)]
        right = np.vstack(
            [task.is_duplicate(hits.positions) for task, hits in zip(asked, others, strict=True)]
        )
        cosines = np.vstack([hits.scores for hits in others])
        if right.sum() < 4 or right.all():
            raise TooLittleData(
                f"it needs 4 duplicates among its training candidates, and there are {right.sum()}"
            )
        self.floor = float(np.quantile(cosines[right], 0.03))
        line = LogisticRegression(C=1e3).fit(cosines.reshape(-1, 1), right.ravel())
        self.slope, self.intercept = float(line.coef_[0, 0]), float(line.intercept_[0])

        self.edits = EditModel().fit(rest, self.seed)
        self.history_ = getattr(self.reader.fit(rest), "history_", [])
        features, truth = [], []
        for task, each, hits in zip(tasks, asked, others, strict=True):
            places, read = self.index(task.corpus)._close_reading(each.queries, hits)
            features += list(read)
            truth += list(each.is_duplicate(hits.positions)[places])
        if len(set(truth)) == 2:
            self.network = SmallNetwork.fit(np.array(features), np.array(truth), 32, self.seed)
            self.trust = min(1.0, len(truth) / ENOUGH)
        return self

    def tune(self, validation: Pairs) -> Self:
        """Choose the thresholds: one for saying that a query has a duplicate, and one for joining groups."""
        task, clusters = detection.open_task(validation), detection.clusters_of(validation)
        first = task.first(self.index(validation.corpus).search(task.queries, 2))
        self.threshold = detection.best_threshold(*first, task.has_duplicate.sum())
        neighbours, truth = self.index(list(clusters)).neighbours(), np.array([*clusters.values()])
        self.group_cut = float(
            max(GROUP_CUTS, key=lambda cut: groups.pairwise_f1(self.groups(neighbours, cut), truth))
        )
        return self

    def _is_own(self, queries: Sequence[str], hits: Hits) -> np.ndarray:
        rows = zip(queries, hits.positions.tolist(), strict=True)
        return np.array(
            [[at != NOTHING and self.texts[at] == query for at in found] for query, found in rows]
        )

    def _close_reading(self, queries: Sequence[str], hits: Hits) -> tuple[tuple[list, list], np.ndarray]:
        """The rows and ranks of the candidates above the floor, and what is known of each."""
        usable, rows, ranks, pairs, features = (
            ~self._is_own(queries, hits) & (hits.positions != NOTHING),
            [],
            [],
            [],
            [],
        )
        for row in np.flatnonzero((usable & (hits.scores > self.floor)).any(axis=1)).tolist():
            others = np.flatnonzero(usable[row])[:NEIGHBOURS]
            found, cosines = hits.positions[row, others], hits.scores[row, others]
            meaning, rivals = (
                meaning_features(cosines, self.first.corpus[found]),
                cosines[[min(1, len(found) - 1), -1]],
            )
            for n in np.flatnonzero(cosines[:JUDGED] > self.floor):
                rows.append(row)
                ranks.append(others[n])
                pairs.append((queries[row], self.texts[found[n]]))
                features.append([*meaning[n], *rivals, *self.wording(*pairs[-1])])
            current().progress(row + 1, len(queries))
        if not pairs:
            return (rows, ranks), np.empty(0)
        return (rows, ranks), np.column_stack([features, self.edits.of(pairs), self.reader(pairs)])

    def keep(self, folder: Path) -> None:
        about = {"encoder": self.first.model} | {name: getattr(self, name) for name in NUMBERS}
        arrays = {f"reader.{name}": weight for name, weight in self.reader.weights.items()}
        arrays |= {f"network.{n}": array for n, array in enumerate(self.network or ())}
        DETECTOR.write(folder / "detector", about, arrays | {"edits": self.edits.weights})

    def restore(self, folder: Path) -> Self | None:
        if not (folder / "detector").is_dir():
            return None
        with DETECTOR.opened(folder / "detector") as (about, arrays):
            self.__dict__.update({name: float(about[name]) for name in NUMBERS}, edits=EditModel())
            self.edits.weights = arrays["edits"]
            self.reader.weights = {
                name[7:]: array for name, array in arrays.items() if name.startswith("reader.")
            }
            self.network = (
                SmallNetwork(*(arrays[f"network.{n}"] for n in range(4))) if "network.0" in arrays else None
            )
        return self
