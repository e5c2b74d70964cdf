"""Recording results that were made elsewhere: an export's, or the published ones."""

from lib import records
from lib.board import Board
from lib.records import INSTALLED, Record


def receive(board: Board, received: list[Record]) -> None:
    """Make these records a board's originals. Their predictions and models come from the store's entries."""
    has_data = board.name in board.study.run.tasks
    for record in received:
        entries = [board.store.find(key, made)[0] for key, made in record.made()]
        model = not board.standalone and INSTALLED.get((board.name, record.name))
        if model and entries[0].has_weights and (entries[0] / model).is_dir():  # a saved model needs no data
            board.study.install_model(entries[0] / model)
        for result, entry in zip(record.results, entries, strict=True):
            result["seed"] = int(result["seed"])  # it becomes part of a file's name
            if has_data:
                board.originals.save_predictions(record, result["seed"], entry.arrays())
    if has_data:
        board.originals.add(received)
        rows = [row for record in received for result in record.results for row in result["rows"]]
        if rows and not board.standalone:
            records.add_rows(board.folder, board.name, rows)
