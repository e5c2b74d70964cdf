"""From an export to a run. It takes its name only once it is whole."""

import json
import re
import shutil
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

from lib import StudyError, records
from lib.encoders import Pretrained
from lib.records import Record
from lib.store import Entry, read_entry
from question_study.files import crawl, downloads
from question_study.files.readers.hints import hints
from question_study.legacy import exports as earlier_exports
from question_study.runs import keeping, originals
from question_study.runs.inputs import study_of
from question_study.runs.planning import check_name
from question_study.runs.receiving import receive
from question_study.runs.run import (
    IMPORTED,
    IMPORTED_ENTRIES,
    SAMPLE,
    TASK_INPUTS,
    Run,
    Source,
    absolute,
    models_of,
    stored_run,
)
from question_study.sharing import exports

MOST_GB = 20
MEMBER = re.compile(r"cache/([a-z0-9-]+)/((?:\w[\w-]*/)?\w[\w.-]*)")
FIGURE = re.compile(r"figures/(\w[\w-]*\.(?:png|svg))")
COPIED = {"attribution.csv": "attribution.csv", "report.html": "report/index.html"}


def import_run(
    path: Path, workspace: Path, name: str | None, files: dict[str, Path | None], data: Path | None
) -> Run:
    """`files` are the importer's own copies of the `questions` and `pairs`."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_GB * 10**9:
                raise StudyError(f"{path} unpacks to more than {MOST_GB} GB, which no export does.")
            about = json.loads(archive.read(exports.DESCRIPTION))
            run = _fitting_run(about, path, workspace, name)
            _check_members(about, archive.namelist())
            for task in run.tasks:
                if TASK_INPUTS[task] not in about.get("holds", ["questions"]):
                    _supply(run, task, about, files[TASK_INPUTS[task]], data)
            run.sources[IMPORTED] = Source("")
            with keeping.made_aside(run, print) as draft:
                entries = _unpack(archive, draft)
                if about["format_version"] < exports.FORMAT_VERSION:
                    earlier_exports.receive(draft, about, entries)
                else:
                    _receive(draft, about["methods"])
                draft.save()
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError) as error:
        raise StudyError(
            f"{path} is not a whole export of question-study ({error}). Copy it again."
        ) from error
    return run


def _receive(run: Run, methods: dict[str, dict]) -> None:
    study = study_of(run)
    for task, of_task in methods.items():
        receive(getattr(study, task), [Record(**each) for each in of_task.values()])
    with records.editing(run.folder):  # so that a run without any data has its records too
        pass
    originals.add(originals.describe(study, only_new=True))


def _fitting_run(about: dict, path: Path, workspace: Path, name: str | None) -> Run:
    if about["format_version"] > exports.FORMAT_VERSION:
        raise StudyError(f"{path} was made by a later question-study. Upgrade to import it.")
    check_name(name := name or about["name"], workspace)
    run = Run.from_content(workspace, name, about["run"])
    if (earlier := stored_run(workspace, name)) and not earlier.is_imported:
        raise StudyError(f"{run.folder} holds a run of your own. Import under another --name.")
    for model in map(Pretrained, models_of(run.settings, run.tasks)):
        revision = about["models"][model.name]
        if revision != model.revision and not earlier_exports.is_revision(model, revision):
            raise StudyError(
                f"{path} was made with revision {revision} of {model.name}, not {model.revision}."
            )
    return run


def _check_members(about: dict, members: list[str]) -> None:
    steps = {found[1] for found in map(MEMBER.fullmatch, members) if found}
    lacking = sorted({*about.get("members", ())} - {*members}) + earlier_exports.lacking(about, steps)
    if lacking:
        raise ValueError(f"it lacks {lacking[0]}")


def _supply(run: Run, task: str, about: dict, given: Path | None, data: Path | None) -> None:
    """Give the run the importer's copy of a file whose text the export doesn't hold, or else drop its task."""
    name, raw = TASK_INPUTS[task], run.workspace / "data" / "raw"
    exported, is_quora = run.sources.pop(name), name == "pairs" and run.origin == "real"
    if not given and (data or run.origin != "own"):
        given = downloads.find(name, data or (SAMPLE if run.origin == "sample" else raw))
    if not given:
        print(f"The export holds no {name}, so of {task} only the saved models are imported.")
        remedy = "after `question-study fetch --only pairs`" if is_quora else f"with --{name} FILE"
        print(f"For its notebooks too, import it again {remedy}.")
        return
    of_its_format = exports if about["format_version"] == exports.FORMAT_VERSION else earlier_exports
    cut = crawl.first_pairs(given, raw) if is_quora and given.is_file() else given
    for copy in dict.fromkeys([cut, given]):
        run.sources[name] = Source(str(absolute(copy)), hints=hints() or exported.hints).refreshed()
        if of_its_format.data_digest(study_of(replace(run, place=".none")), task) == about[name]:
            return
    raise StudyError(f"The export doesn't fit the data: {given} holds other {name} than the run's.")


def _unpack(archive: zipfile.ZipFile, run: Run) -> list[Entry]:
    """Only known members with plain names are written, and a step is checked before it counts."""
    steps = []
    for name in archive.namelist():
        if found := MEMBER.fullmatch(name):
            steps.append(run.folder / IMPORTED_ENTRIES / found[1])
            place = steps[-1] / found[2]
        elif found := FIGURE.fullmatch(name):
            place = run.figures / found[1]
        elif name in COPIED:
            place = run.folder / COPIED[name]
        else:
            continue
        place.parent.mkdir(parents=True, exist_ok=True)
        with archive.open(name) as source, place.open("wb") as target:
            shutil.copyfileobj(source, target)
    entries = []
    for folder in dict.fromkeys(steps):
        if not (entry := read_entry(folder)):
            raise ValueError(f"{folder.name} is damaged")
        entries.append(entry)
    return entries
