"""A piece of the `thorough` study: a notebook with scoreboards and tables of its own.

It keeps each item's hits beside its tables, so another piece can compare with its methods and needs no cache of it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lib.errors import StudyError
from lib.matching import protocols
from lib.study import claims, piece_files, status, storage
from lib.study.board import Board
from lib.study.definitions import Experiment
from lib.study.matching_board import MatchingBoard, hits_in
from lib.study.records import Result
from lib.study.run import STORED_PIECES
from lib.study.statistics import Estimate, ratio
from lib.study.tagging_board import TaggingBoard
from lib.tagging import metrics

if TYPE_CHECKING:
    from lib.study.workbench import Study

CLOSE = 0.02  # a smaller difference on validation data may be the noise of training
LAST_CHECKS, LEVEL = 3, 0.005


class Apart(Board):
    """A board that knows only what is entered on it, and leaves the run's own methods alone."""

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self.seeds: dict[str, int] = {}
        self.most_seeds: dict[str, int] = {}

    @property
    def names(self) -> list[str]:
        return list(self._entered)

    def run(self, name: str, method: Any, most_seeds: int | None = None, **options: Any) -> pd.DataFrame:
        self.seeds[name], self.most_seeds[name] = 1, most_seeds or self.study.settings["close_seeds"]
        return super().run(name, method, **options)

    def repeat_if_close(self, first: str, second: str) -> None:
        """Train both with further seeds, if little parts them on validation data."""
        if abs((self.quality(first, "validation") - self.quality(second, "validation")).value) < CLOSE:
            self.seeds |= {name: self.most_seeds[name] for name in (first, second)}
            self._results.clear()

    def is_rising(self, name: str) -> bool:
        """Whether, for any seed, the last checks still raised the best validation recall. Too few can't tell."""
        for result in self.results(name):
            recalls = [row["recall_at_5"] for row in result.facts["history"] if "recall_at_5" in row]
            before = max(recalls[:-LAST_CHECKS], default=-np.inf)
            if recalls and max(recalls) > before + LEVEL:
                return True
        return False

    def shown(self, *names: str) -> dict[str, list[Result]]:
        return {name: results for name in names if (results := self.results(name))}

    def _experiment(self, name: str) -> Experiment:
        if name not in self._entered:
            raise StudyError(f"This notebook has not run {name}. Run the cells above this one first.")
        return self._entered[name][1]

    def _is_the_runs(self, name: str) -> bool:
        return False

    def _enter(self, name: str, experiment: Experiment) -> None:
        super()._enter(name, experiment)
        self.own.clear()

    def _seeds_of(self, name: str) -> int:
        return self.seeds.get(name, 1)


class Taggers(Apart, TaggingBoard):  # type: ignore[misc]
    test_answers = "test"

    def stored_as(self, name: str) -> str:
        return f"{self.name} {self.test.digest[:16]} {name}"

    def items(self, result: Result) -> np.ndarray:
        """For each test question, how many of its tags are among the five offered."""
        return (metrics.top_tags(result.found["test"]) & self.test.labels).sum(axis=1)

    def paired(self, items: np.ndarray, name: str) -> Estimate:
        return ratio(items, self.test.labels.sum(axis=1), name=name)


class Matchers(Apart, MatchingBoard):  # type: ignore[misc]
    test_answers = "test_positions"

    def stored_as(self, name: str) -> str:
        return f"{self.name} {self.test.lasting_digest[:16]} {name}"

    def items(self, result: Result) -> np.ndarray:
        """For each test query, whether a duplicate came first."""
        return protocols.judge(hits_in(result, "test"), self.test, "clusters").relevant[:, 0]

    def paired(self, items: np.ndarray, name: str) -> Estimate:
        return ratio(items, np.ones(1), self.test.query_clusters, name)


class Piece:
    def __init__(self, study: Study, number: str) -> None:
        self.study, self.number = study, number
        self.tagging, self.matching = Taggers(study), Matchers(study)
        self.claims = claims.Claims(study, study.defined("08", "CLAIMS"))
        self.tables: dict[str, list[dict[str, Any]]] = {}

    def stored(self, number: str, board: Taggers | Matchers, name: str) -> Estimate:
        """A test score from another piece, of this run or else as published, if it was made on the same items."""
        for folder in (self.study.run.pieces, STORED_PIECES):
            if (path := piece_files.items(folder, number)).exists():
                with np.load(path) as file:
                    if (key := board.stored_as(name)) in file:
                        return board.paired(file[key], name)
        return Estimate.missing(f"Notebook {number} has not scored {name} on this test data.")

    def test(
        self,
        claim: str,
        board: Taggers | Matchers,
        first: str,
        second: str,
        caveat: str = "",
        protocol: str | None = None,
        no_difference: bool = False,
    ) -> None:
        """Test `first` less `second`. No verdict goes against a network that was still learning."""
        board.repeat_if_close(first, second)
        if isinstance(board, Matchers):
            protocol = protocol or "clusters"
            scores = {name: board.score(name, protocol) for name in (first, second)}
        else:
            scores = {name: board.recall(name) for name in (first, second)}
        difference = scores[first] - scores[second]
        could_overturn = scores if no_difference else [first if difference.value < 0 else second]
        rising = [name for name in could_overturn if board.is_rising(name)]
        each = (f"{name} {score.value:.3f}{_seeds(board, name)}" for name, score in scores.items())
        evidence = f"{', '.join(each)}." + "".join(f" {name} was still learning." for name in rising)
        comparison = f"{first} less {second}"
        self.claims.test(
            claim, protocol or "fair", comparison, difference, evidence, caveat, no_difference, bool(rising)
        )

    def replicate(self, board: Board, name: str, score: str, theirs: float, ours: Estimate, why: str) -> None:
        verdict = "replicated" if claims.replicates(theirs, ours) else "differs"
        row = {"task": board.name, "method": name, "score": score, "report": theirs}
        row |= {"ours": ours.value, "low": ours.low, "high": ours.high, "verdict": verdict}
        reason = "It meets the rule." if verdict == "replicated" else why
        rows = [r for r in self.tables.get("replication", []) if (r["method"], r["score"]) != (name, score)]
        self.tables["replication"] = [*rows, row | {"model": board.method(name).model, "reason": reason}]

    def save(self) -> None:
        """Only `question-study run` writes, so that a reader's changes never reach the run's files."""
        if not status.under_runner():
            return
        tables, items = self.tables | {"claims": list(self.claims.rows.values())}, dict[str, Any]()
        for board in (self.tagging, self.matching):
            for name, results in board.shown(*board.names).items():
                tables.setdefault(board.name, []).extend(row for result in results for row in result.rows)
                if board.test_answers in results[0].found:
                    hits = np.array([board.items(result) for result in results], np.uint8)
                    items[board.stored_as(name)] = hits
        folder = self.study.run.pieces
        piece_files.replace(folder, self.number, {name: pd.DataFrame(rows) for name, rows in tables.items()})
        if items:
            with storage.replacing(piece_files.items(folder, self.number)) as partial:
                np.savez_compressed(partial, **items)


def _seeds(board: Apart, name: str) -> str:
    return f" over {count} seeds" if (count := len(board.results(name))) > 1 else ""
