"""A piece of the `thorough` study: a notebook with scoreboards and tables of its own.

It keeps each item's hits beside its tables, so another piece can compare with its methods and needs no cache of it.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lib import claims, records, storage
from lib.board import Board
from lib.matching.board import MatchingBoard
from lib.stats import Estimate
from lib.tagging.board import TaggingBoard

if TYPE_CHECKING:
    from lib.study import Study

TABLES = ("tagging", "matching", "claims", "replication", "rivals", "beyond")
CLOSE = 0.02  # a smaller difference on validation data may be the noise of training
LAST_CHECKS, LEVEL = 3, 0.005


class Piece:
    def __init__(self, study: Study, number: str) -> None:
        self.study, self.number = study, number
        self.tagging, self.matching = TaggingBoard(study, is_apart=True), MatchingBoard(study, is_apart=True)
        self.claims = claims.Claims(study, study.defined("08", "CLAIMS"))
        self.tables: dict[str, pd.DataFrame] = {}
        self.most_seeds: dict[str, int] = {}  # for a method that can't afford `close_seeds`

    def repeat_if_close(self, board: Board, first: str, second: str) -> None:
        """Train both with further seeds, if little parts them on validation data."""
        if abs((board.quality(first, "validation") - board.quality(second, "validation")).value) < CLOSE:
            for name in (first, second):
                board.seeds[name] = self.most_seeds.get(name, self.study.settings["close_seeds"])

    def is_rising(self, board: Board, name: str) -> bool:
        """Whether, for any seed, the last checks still raised the best validation recall. Too few can't tell."""
        for result in board.results(name):
            recalls = [row["recall_at_5"] for row in result.facts["history"] if "recall_at_5" in row]
            before = max(recalls[:-LAST_CHECKS], default=-np.inf)
            if recalls and max(recalls) > before + LEVEL:
                return True
        return False

    def stored(self, number: str, board: Board, name: str) -> Estimate:
        """A test score from another piece, of this run or else as published, if it was made on the same items."""
        for folder in (self.study.run.pieces, self.study.run.published_pieces):
            if (path := items_file(folder, number)).exists():
                with np.load(path) as file:
                    if (key := _stored_as(board, name)) in file:
                        return board.from_items(file[key], "test", name)
        return Estimate.missing(f"Notebook {number} has not scored {name} on this test data.")

    def test(
        self,
        claim: str,
        board: Board,
        first: str,
        second: str,
        caveat: str = "",
        protocol: str | None = None,
        no_difference: bool = False,
    ) -> None:
        """Test `first` less `second`. No verdict goes against a network that was still learning."""
        self.repeat_if_close(board, first, second)
        if isinstance(board, MatchingBoard):
            protocol = protocol or "clusters"
            scores = {name: board.score(name, protocol) for name in (first, second)}
        else:
            scores = {name: board.quality(name) for name in (first, second)}
        difference = scores[first] - scores[second]
        could_overturn = scores if no_difference else [first if difference.value < 0 else second]
        rising = [name for name in could_overturn if self.is_rising(board, name)]
        each = (f"{name} {score.value:.3f}{_seeds(board, name)}" for name, score in scores.items())
        evidence = f"{', '.join(each)}." + "".join(f" {name} was still learning." for name in rising)
        comparison = f"{first} less {second}"
        self.claims.test(
            claim, protocol or "fair", comparison, difference, evidence, caveat, no_difference, bool(rising)
        )

    def save(self) -> None:
        """Only `question-study run` writes, so that a reader's changes never reach the run's files."""
        if not self.study.is_running:
            return
        tables = self.tables | {
            "claims": pd.DataFrame(self.claims.rows.values()),
            "replication": self.claims.replication,
        }
        items: dict[str, Any] = {}
        for board in (self.tagging, self.matching):
            shown = board.shown(*board.own)
            tables[board.name] = pd.DataFrame(
                row for each in shown.values() for result in each for row in result.rows
            )
            for name, results in shown.items():
                if results[0].rows[-1]["split"] == "test":
                    items[_stored_as(board, name)] = np.array(
                        [board.items(r, "test") for r in results], np.uint8
                    )
        replace_rows(self.study.run.pieces, self.number, tables)
        if items:
            with storage.replacing(items_file(self.study.run.pieces, self.number)) as partial:
                np.savez_compressed(partial, **items)


def items_file(folder: Path, number: str) -> Path:
    return folder / f"items-{number}.npz"


def rows_of(folder: Path, table: str, number: str) -> pd.DataFrame:
    rows = records.read_table(folder, table)
    return rows[rows["piece"] == int(number)] if "piece" in rows else rows


def replace_rows(folder: Path, number: str, tables: dict[str, pd.DataFrame]) -> None:
    """Put these in the place of one piece's rows. The other pieces' rows stay."""
    for table in TABLES:
        with storage.lock(folder / table):
            earlier = records.read_table(folder, table).drop(rows_of(folder, table, number).index)
            parts = [earlier, tables.get(table, pd.DataFrame()).assign(piece=int(number))]
            rows = sorted(
                (row for part in parts for row in part.to_dict("records")), key=lambda r: r["piece"]
            )
            if table == "claims":
                claims.mark_holm(rows)
            if rows:
                records.write_table(folder, table, pd.DataFrame(rows))
            else:
                storage.remove(folder / f"{table}.csv")


def _stored_as(board: Any, name: str) -> str:
    return f"{board.name} {board.test.lasting_digest[:16]} {name}"


def _seeds(board: Board, name: str) -> str:
    return f" over {count} seeds" if (count := len(board.results(name))) > 1 else ""
