"""A piece of the `thorough` study: a notebook with scoreboards and tables of its own."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lib import claims, records, storage
from lib.inputs import Run
from lib.matching.board import MatchingBoard
from lib.tagging.board import TaggingBoard

if TYPE_CHECKING:
    from lib.study import Study

TABLES = ("tagging", "matching", "claims", "replication", *records.ONLY_IN_PIECES)


class Piece:
    def __init__(self, study: Study, number: str) -> None:
        self.study, self.number, self.claims = study, number, claims.Claims()
        self.tagging = TaggingBoard(study, standalone=number)
        self.matching = MatchingBoard(study, standalone=number)
        self.tables: dict[str, pd.DataFrame] = {}

    def save(self) -> None:
        """Only `question-study run` writes, so that a reader's changes never reach the run's files."""
        if not self.study.writes_results:
            return
        tables = self.tables | {"claims": self.claims.table, "replication": self.claims.replication}
        items: dict[str, Any] = {}
        for board in (self.tagging, self.matching):
            shown = board.shown(*board.own)
            rows = [row for results in shown.values() for result in results for row in result.rows]
            tables[board.name] = pd.DataFrame(rows)
            for name, results in shown.items():
                if results[0].rows[-1]["split"] == "test":
                    hits = np.array([board.items(result, "test") for result in results], np.uint8)
                    items[f"{board.name} {board.test.labels_digest[:16]} {name}"] = hits
        replace_rows(self.study.run.pieces, self.number, tables)
        if items:
            with storage.replacing(items_file(self.study.run.pieces, self.number)) as partial:
                np.savez_compressed(partial, **items)


def items_file(folder: Path, number: str) -> Path:
    return folder / f"items-{number}.npz"


def rows_of(folder: Path, table: str, number: str) -> pd.DataFrame:
    rows = records.read_table(folder, table)
    return rows[rows["piece"] == int(number)] if "piece" in rows else rows


def latest(run: Run, table: str) -> pd.DataFrame:
    """The pieces' rows, each with its `source`: this run where it has executed a piece, and else the published ones."""
    own, published = (records.read_table(folder, table) for folder in (run.pieces, run.published_pieces))
    if {"is_as_written", "interval"}.isdisjoint(own):  # an earlier version judged by other rules
        own = own.head(0)
    rows = [row | {"source": "this run"} for row in own.to_dict("records")]
    others = (row for row in published.to_dict("records") if row["piece"] not in {*own.get("piece", ())})
    return pd.DataFrame([*rows, *(row | {"source": "published"} for row in others)])


def replace_rows(folder: Path, number: str, tables: dict[str, pd.DataFrame]) -> None:
    """Put these in the place of one piece's rows. The other pieces' rows stay."""
    for table in TABLES:
        with storage.lock(folder / table):
            earlier = records.read_table(folder, table).drop(rows_of(folder, table, number).index)
            new = tables.get(table, pd.DataFrame()).assign(piece=int(number))
            if rows := earlier.to_dict("records") + new.to_dict("records"):
                rows.sort(key=lambda row: row["piece"])
                records.write_table(folder, table, pd.DataFrame(rows))
            else:
                storage.remove(folder / f"{table}.csv")
