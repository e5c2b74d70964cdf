"""From an export to a run. It takes its name only once it is whole."""

import json
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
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

MOST_BYTES = 20 * 10**9
MEMBER = re.compile(r"cache/([a-z0-9-]+)/((?:\w[\w-]*/)?\w[\w.-]*)")
FIGURE = re.compile(r"figures/(\w[\w-]*\.(?:png|svg))")
COPIED = {"attribution.csv": "attribution.csv", "report.html": "report/index.html"}


def import_run(
    path: Path,
    workspace: Path,
    name: str | None,
    files: dict[str, Path | None],
    data: Path | None,
    say: Callable[[str], None] = print,
) -> Run:
    """`files` are the importer's own copies of the `questions` and `pairs`."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise StudyError(
                    f"{path} unpacks to more than {MOST_BYTES // 10**9} GB, which no export does."
                )
            about = json.loads(archive.read(exports.DESCRIPTION))
            run = _fitting_run(about, path, workspace, name)
            _check_members(about, archive.namelist())
            for task in run.tasks:
                _supply(run, task, about, files.get(TASK_INPUTS[task]), data, path, say)
            run.sources[IMPORTED] = Source("")
            with keeping.made_aside(run, say) as draft:
                entries = _unpack(archive, draft.folder / IMPORTED_ENTRIES)
                _copy_pages(archive, draft)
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


def _supply(
    run: Run,
    task: str,
    about: dict,
    given: Path | None,
    data: Path | None,
    path: Path,
    say: Callable[[str], None],
) -> None:
    """Give the run the importer's copy of a file whose text the export doesn't hold, or else drop its task."""
    if (name := TASK_INPUTS[task]) in about.get("holds", ["questions"]):
        return
    exported, raw = run.sources.pop(name), run.workspace / "data" / "raw"
    if not given and (data or run.origin != "own"):
        given = downloads.find(name, data or (SAMPLE if run.origin == "sample" else raw))
    if not given:
        fetching = "run `question-study fetch --only pairs` and import again, or " * (
            name == "pairs" and run.origin == "real"
        )
        say(
            f"The export holds no {name}, so of {task} only the saved models are imported. For its notebooks too, "
            f"{fetching}import with --{name} FILE."
        )
        return
    digest_of = (
        exports if about["format_version"] == exports.FORMAT_VERSION else earlier_exports
    ).data_digest
    for copy in _copies(given, raw, name == "pairs" and run.origin == "real"):
        run.sources[name] = Source(str(absolute(copy)), hints=hints() or exported.hints).refreshed()
        if digest_of(study_of(replace(run, place=".none")), task) == about[name]:
            return
    raise StudyError(f"{path} doesn't fit the data: {given} holds other {name} than the run was made with.")


def _copies(file: Path, raw: Path, may_be_cut: bool) -> Iterator[Path]:
    if may_be_cut and file.is_file() and (cut := crawl.first_pairs(file, raw)) != file:
        yield cut
    yield file


def _copy_pages(archive: zipfile.ZipFile, run: Run) -> None:
    places = {name: run.folder / place for name, place in COPIED.items() if name in archive.namelist()}
    places |= {
        found[0]: run.figures / found[1] for found in map(FIGURE.fullmatch, archive.namelist()) if found
    }
    for name, place in places.items():
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_bytes(archive.read(name))


def _unpack(archive: zipfile.ZipFile, cache: Path) -> list[Entry]:
    """Only plain names inside a step's folder are written, and a step is checked before it counts."""
    steps: dict[Path, list[re.Match]] = {}
    for found in filter(None, map(MEMBER.fullmatch, archive.namelist())):
        steps.setdefault(cache / found[1], []).append(found)
    entries = []
    for folder, members in steps.items():
        for member in members:
            (folder / member[2]).parent.mkdir(parents=True, exist_ok=True)
            with archive.open(member[0]) as source, (folder / member[2]).open("wb") as target:
                shutil.copyfileobj(source, target)
        if not (entry := read_entry(folder)):
            raise ValueError(f"{folder.name} is damaged")
        entries.append(entry)
    return entries
