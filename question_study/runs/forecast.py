"""How long each notebook takes with nothing cached: the published runs' times, scaled to the size of the data."""

from lib import records, storage
from question_study.runs.notebooks import ONE_TASK
from question_study.runs.run import PUBLISHED, STORED_PIECES

START_SECONDS = 5  # a kernel's, whatever the data


def notebook_seconds(questions: int, corpus: int) -> dict[str, float]:
    """On one core. It knows nothing of other models or budgets than the published ones."""
    about = storage.read_json(PUBLISHED / "reference" / "manifest.json")
    shares = {
        "tagging": questions / sum(about["data"]["questions"]["splits"].values()),
        "matching": corpus / about["settings"]["corpus"],
    }
    seconds = {name[:2]: took for name, took in about["longest_seconds"].items()}
    for task in shares:  # of the pieces, only their methods' times are published
        rows = records.read_table(STORED_PIECES, task).drop_duplicates(["piece", "method", "seed"])
        seconds |= {str(number): took for number, took in rows.groupby("piece")["cpu_seconds"].sum().items()}
    return {
        number: START_SECONDS + took * shares.get(ONE_TASK.get(number, ""), max(shares.values()))
        for number, took in seconds.items()
    }
