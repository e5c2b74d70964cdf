"""A run's result tables. Notebooks add their rows as they go, also from two processes at once."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lib.study import storage
from lib.terminal import FORMULA

KEYS = {
    "tagging": ["method", "seed", "split"],
    "matching": ["method", "seed", "split", "protocol"],
    "ablation": ["method", "vectors", "alpha", "split", "protocol"],
    "claims": ["claim", "protocol", "comparison"],
    "learning_curves": ["method", "n_train"],
    "corpus_growth": ["method", "corpus"],
    "detection": ["method", "data", "split"],
    "groups": ["method", "split"],
    "domains": ["data", "task", "method", "score"],
    "replication": ["task", "method", "score"],
    "rivals": ["method"],
    "beyond": ["experiment", "method", "condition", "score"],
    "benchmarks": ["name"],
    "finetune": ["method", "seconds"],
    "scale": ["step", "questions"],
    "skipped": ["task", "method"],
}


def read(folder: Path, table: str) -> pd.DataFrame:
    """The table, or an empty one. Only an empty cell counts as missing."""
    try:
        return pd.read_csv(folder / f"{table}.csv", keep_default_na=False, na_values=[""])
    except (FileNotFoundError, pd.errors.EmptyDataError):
        return pd.DataFrame(columns=KEYS[table])


def record(folder: Path, table: str, rows: Sequence[dict[str, Any]], *, whole: bool = False) -> None:
    """Add rows, in place of any earlier ones with the same keys, or of the `whole` table."""
    path, new = folder / f"{table}.csv", pd.DataFrame(rows).map(as_stored)
    with storage.lock(path):
        earlier = read(folder, table)
        if len(earlier) and not whole:
            both = pd.concat([earlier, new], ignore_index=True)
            first_seen = both.groupby(KEYS[table], sort=False, dropna=False).ngroup()
            new = both.loc[first_seen.drop_duplicates(keep="last").sort_values().index]
        write(folder, table, new)


def write(folder: Path, table: str, rows: pd.DataFrame) -> None:
    storage.write_text(folder / f"{table}.csv", rows.map(as_stored).to_csv(index=False, lineterminator="\n"))


def as_stored(value: Any) -> Any:
    if isinstance(value, str):
        return FORMULA.sub("'", value)  # a spreadsheet would run it
    return round(value, 6) if isinstance(value, float) else value
