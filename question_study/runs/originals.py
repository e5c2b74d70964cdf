"""A run's originals: the key that each of the study's methods has, as its notebook and the run's settings make it."""

from contextlib import suppress

from lib import StudyError, records, storage
from lib.board import Board
from lib.records import Record
from lib.study import Study

Described = dict[Board, dict[str, Record]]


def describe(study: Study, only_new: bool = False) -> Described:
    """The methods as their notebooks now stand. One whose notebook fails is left out."""
    found: Described = {board: {} for board in study.boards}
    for board, described in found.items():
        for name in board.names:
            if not (only_new and name in board.originals.records()):
                with suppress(StudyError):
                    described[name] = board.describe(name)
    return found


def outdated(described: Described) -> list[tuple[Board, Record]]:
    """The originals that the notebooks, the code or the precision that is asked for no longer give."""
    return [
        (board, record)
        for board, now in described.items()
        for name, record in board.originals.records().items()
        if name not in board.names or (name in now and not board.is_served(record, now[name]))
    ]


def remove(originals: list[tuple[Board, Record]]) -> None:
    """Their results and their variants leave the run, so keep a copy first."""
    for board, record in originals:
        board.forget(record.name)
        board.originals.remove(record)
        for table in (board.name, "skipped"):
            _drop_rows(board, table, record.name)


def add(described: Described) -> None:
    """Make these the originals of the names that have none."""
    for board, now in described.items():
        with records.editing(board.folder) as content:
            content[board.name] = {name: vars(record) for name, record in now.items()} | content[board.name]


def _drop_rows(board: Board, table: str, name: str) -> None:
    with storage.lock(board.folder / f"{table}.csv"):
        rows = records.read_table(board.folder, table)
        if (is_its := (rows["method"] == name) & (rows.get("task", board.name) == board.name)).any():
            records.write_table(board.folder, table, rows[~is_its])
