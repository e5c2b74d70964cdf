"""The files of the `thorough` pieces, laid out alike in a run's `pieces/` and in `results/thorough/`."""

from pathlib import Path

import pandas as pd

from lib.study import claims, result_files, storage

TABLES = ("tagging", "matching", "claims", "replication", "rivals", "beyond")


def items(folder: Path, number: str) -> Path:
    return folder / f"items-{number}.npz"


def rows_of(folder: Path, table: str, number: str) -> pd.DataFrame:
    rows = result_files.read(folder, table)
    return rows[rows["piece"] == int(number)] if "piece" in rows else rows


def replace(folder: Path, number: str, tables: dict[str, pd.DataFrame]) -> None:
    """Put these in the place of one piece's rows. The other pieces' rows stay."""
    for table in TABLES:
        with storage.lock(folder / table):
            earlier = result_files.read(folder, table).drop(rows_of(folder, table, number).index)
            parts = [earlier, tables.get(table, pd.DataFrame()).assign(piece=int(number))]
            rows = sorted(
                (row for part in parts for row in part.to_dict("records")), key=lambda r: r["piece"]
            )
            if table == "claims":
                claims.mark_holm(rows)
            if rows:
                result_files.write(folder, table, pd.DataFrame(rows))
            else:
                storage.remove(folder / f"{table}.csv")
