"""The folder of a run that an earlier version made, or imported."""

import json
import re
from collections import defaultdict
from typing import Any

from lib import records, storage
from lib.store import METADATA, Entry, Folder, Store, read_entry
from question_study.legacy.results import adopt, adopt_entries, are_seeds, by_step
from question_study.runs import manifest
from question_study.runs.run import FIRST_VERSION, IMPORTED_ENTRIES, TASK_INPUTS, Run

INPUT = re.compile(r"questions|pairs|banking77|.*, (tagging|matching)")  # the steps that read a run's files


def bring_up_to_date(run: Run) -> None:
    """A run whose data or settings are others than those of its folder is left as it is, to be moved aside."""
    if not (run.folder / "run.json").exists():
        return
    with storage.lock(run.folder / "upgrade"):
        old, has_records = records.read(run.folder), records.path(run.folder).exists()
        is_todays = has_records and old["format_version"] == records.FORMAT_VERSION
        if is_todays or not manifest.has_same_data(run):
            return
        if has_records:
            _adopt_records(run, old)
        elif run.is_imported:
            _keep_inputs(run, entries := _left_by_import(run))
            adopt_entries(run, entries)
        elif any((run.folder / f"{task}.csv").exists() for task in TASK_INPUTS):
            _adopt_tables(run)


def _adopt_records(run: Run, old: dict[str, Any]) -> None:
    """Predictions are for the tables that their own version read. Today's readers give those of 0.3 again."""
    used, inherited = [*manifest.read(run.folder).get("steps", ())], [*old.get("inherited", {}).values()]
    is_read_again = old.get("opened_with", "").startswith("0.3.") and not run.missing_files()
    _keep_inputs(run, _entries(run, inherited if is_read_again or run.is_imported else inherited + used))
    for task in TASK_INPUTS:
        for name, record in old[task].items():
            record.setdefault("made_by", old.get("cells", {}).get(task, {}).get(name))
    results = [each for task in TASK_INPUTS for record in old[task].values() for each in record["results"]]
    steps = [step for each in old.get("experiments", {}).values() for step in each]
    named = [*inherited, *used, *(each["entry"] for each in results + steps if each["entry"])]
    adopt(run, old, old.get("experiments", {}), _entries(run, named))


def _adopt_tables(run: Run) -> None:
    """A run of the first version has its tables and predictions, and perhaps still its entries in the cache."""
    cache, steps = run.workspace / "data" / "cache", [*manifest.read(run.folder).get("steps", ())]
    named = by_step(
        Entry(cache / n, made) for n in steps if (made := storage.read_json(cache / n / METADATA))
    )
    methods: dict[str, Any] = {}
    for task, kind in (("tagging", "tagger"), ("matching", "matcher")):
        table, methods[task] = records.read_table(run.folder, task), defaultdict(lambda: {"results": []})
        for (name, seed), rows in table.groupby(["method", "seed"], sort=False):
            results, entries = methods[task][name]["results"], named[f"{kind} {name}"]
            entry = entries[len(results)] if len(results) < len(entries) and are_seeds(entries) else None
            facts = {"version": FIRST_VERSION, "history": entry.metadata.get("history", []) if entry else []}
            plain = json.loads(rows.dropna(axis=1).to_json(orient="records"))
            results.append(
                {"seed": seed, "entry": entry and entry.folder.name, "facts": facts, "rows": plain}
            )
    _keep_inputs(run, named["questions"])
    adopt(run, methods, {}, _entries(run, steps))


def _entries(run: Run, names: list[str]) -> list[Entry]:
    found = (read_entry(run.workspace / "data" / "cache" / name) for name in dict.fromkeys(names))
    return [entry for entry in found if entry]


def _keep_inputs(run: Run, entries: list[Entry]) -> None:
    """But not those of a file that an importer has supplied."""
    supplied = {name for name, source in run.sources.items() if source.path and run.is_imported}
    for step, (entry, *_) in by_step(entries).items():
        if INPUT.fullmatch(step) and step not in supplied:
            storage.copy_folder(entry.folder, run.folder / IMPORTED_ENTRIES / entry.folder.name)


def _left_by_import(run: Run) -> list[Entry]:
    """The first version didn't note what it imported: it is whatever in the cache no other run has used."""
    others = {path.parent for path in run.workspace.glob("results/*/manifest.json")} - {run.folder}
    taken = {step for folder in others for step in manifest.read(folder).get("steps", ())}
    taken -= set(manifest.read(run.folder).get("steps", ()))
    folders = Store(Folder(run.workspace / "data" / "cache")).entries()
    in_order = [path.name for path in sorted(folders, key=lambda path: path.stat().st_mtime_ns)]
    entries = _entries(run, [name for name in in_order if name not in taken])
    return [entry for entry in entries if "version" not in entry.metadata]
