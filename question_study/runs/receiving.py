"""Recording results that were made elsewhere: an export's, or the published ones."""

from lib import records
from lib.records import INSTALLED, Record, Result
from lib.study import Study


def receive(study: Study, methods: dict[str, dict[str, Record]]) -> None:
    """Make these records the run's originals. Their predictions and models come from the store's entries."""
    for task, of_task in methods.items():
        for record in of_task.values():
            entries = [next(iter(study.store.find(key)), None) for key in record.keys]
            model = INSTALLED.get((task, record.name))
            if model and entries[0] and (entries[0] / model).is_dir():  # a saved model needs no data
                study.install_model(entries[0] / model)
            if task not in study.run.tasks:
                continue
            results = [
                Result(record.name, int(each["seed"]), entry.arrays, each["metadata"], each["rows"])
                for each, entry in zip(record.results, entries, strict=False)
                if entry
            ]
            getattr(study, task).originals.save(record, results if all(entries) else [])
        if task in study.run.tasks:
            rows = [row for each in of_task.values() for result in each.results for row in result["rows"]]
            if rows:
                records.add_rows(study.run.folder, task, rows)
    with records.editing(study.run.folder):  # even with no method, the run has been opened
        pass
