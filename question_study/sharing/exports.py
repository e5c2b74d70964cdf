"""A finished run as one file, so that a class neither trains nor downloads it all thirty times."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path

from lib import StudyError, __version__, records, storage
from lib.keys import plain_digest
from lib.records import Record
from lib.store import Entry, files_in, read_entry
from lib.study import Study
from question_study.legacy.runs import bring_up_to_date
from question_study.runs import manifest, notebooks, report
from question_study.runs.inputs import inputs_of, study_of
from question_study.runs.run import IMPORTED_ENTRIES, TASK_INPUTS, Run, Source

FORMAT_VERSION = 4
DESCRIPTION = "export.json"


def export_run(run: Run, path: Path, with_questions: bool = False) -> str:
    """Return what the export holds, in words."""
    _check_target(path)
    if run.is_published:
        raise StudyError(f"This run needs no export: `question-study lab --name {run.name}` opens it.")
    bring_up_to_date(run)
    about = manifest.read(run.folder)
    for notebook in notebooks.select(tasks=run.tasks):
        if notebook.stem not in about.get("code", {}):
            raise StudyError(f"{run.name} has not run {notebook.stem}. Finish the run, then export.")
    study, recorded = study_of(run), records.read(run.folder)
    is_public = study.inputs.is_public()
    # Quora's text may not be passed on, whatever is asked.
    texts = {"questions": is_public or with_questions, "pairs": with_questions and run.origin == "own"}
    holds = [name for name in texts if texts[name] and name in run.sources]
    # A vector gives its text away.
    left_out = ("embeddings-", *(f"{name}-" for name in texts if not texts[name]))
    methods = {
        task: {name: each for name, each in recorded[task].items() if each["results"]} for task in run.tasks
    }
    members = {f"figures/{figure.name}": figure for figure in sorted(run.figures.glob("[0-9]*.*"))}
    for entry in _entries(study, methods, [*about["steps"]], left_out):
        for file in files_in(entry.folder):
            members[f"cache/{file.relative_to(entry.folder.parent).as_posix()}"] = file
    sources = {name: Source("", source.digest, [], source.hints) for name, source in run.sources.items()}
    description = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "name": run.name,
        "run": replace(run, sources=sources, device="auto").content(),
        "models": about["models"],
        **{source: data_digest(study, task) for task, source in TASK_INPUTS.items()},
        "holds": holds,
        "methods": methods,
        "members": [*members, "report.html"],
    }
    with (
        storage.replacing(path) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(DESCRIPTION, json.dumps(description, indent=1))
        if run.origin == "real" and is_public:
            ids = (key for part in study.inputs.questions.values() for key in part.table["id"])
            credits = "".join(f"{n},https://stackoverflow.com/q/{n},CC BY-SA\n" for n in ids if n.isdigit())
            archive.writestr("attribution.csv", f"id,link,licence\n{credits}")
        archive.writestr("report.html", report.page(run, with_data=False))
        for name, file in members.items():
            archive.write(file, name)
    return f"Wrote {path}: {path.stat().st_size / 1e6:.0f} MB. {_contents(run, holds)}"


def data_digest(study: Study, task: str) -> str | None:
    if task not in study.run.tasks:
        return None
    return plain_digest({split: part.digest for split, part in study.inputs.splits(task).items()})


def _check_target(path: Path) -> None:
    """Only an empty file or an earlier export may be written over."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    if not (path.is_file() and zipfile.is_zipfile(path) and zipfile.Path(path, DESCRIPTION).exists()):
        raise StudyError(f"{path} is there already, and is no export. Name another file, such as class.zip.")


def _entries(study: Study, methods: dict, used: list[str], left_out: tuple[str, ...]) -> list[Entry]:
    """Those of the run's inputs, of its methods, and of the other steps that it has `used`."""
    found: dict[str, Entry | None] = {}
    for name in used:
        imported = study.run.folder / IMPORTED_ENTRIES / name
        entry = read_entry(imported) or read_entry(study.store.local.path / name)
        if entry or not name.startswith(("tagger-", "matcher-")):  # a sweep can be done without
            found[name] = entry
    for name, record in (each for of_task in methods.values() for each in of_task.items()):
        for key, made in Record(**record).made() or [("", {})]:  # that of edited cells of 0.3 has no key
            entry = next(iter(study.store.find(key, made)), None)
            found[entry.folder.name if entry else name] = entry
    found |= {entry.folder.name: entry for entry in map(inputs_of(study).entry, study.run.tasks)}
    kept = {name: entry for name, entry in found.items() if not name.startswith(left_out)}
    if lost := [name for name, entry in kept.items() if not entry]:
        raise StudyError(f"The cache no longer holds {lost[0]}. Run {study.run.name} again, then export.")
    return [entry for entry in kept.values() if entry]


def _contents(run: Run, holds: list[str]) -> str:
    said = [
        "It holds the scores, predictions, models and figures, and the report without its quotations.",
        "The tags are in it, and the vocabularies of a tagger and of the word vectors are made of your data's words.",
    ]
    for name in (TASK_INPUTS[task] for task in run.tasks):
        if name in holds:
            said.append(f"It holds the text of all the {name} that the run used.")
        else:
            said.append(
                f"It holds none of the {name}: whoever imports it gives the same file, with --{name}."
            )
            if run.origin == "own" or name == "questions":
                said.append("--with-questions puts them in.")
    return " ".join(said)
