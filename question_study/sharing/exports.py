"""A finished run as one file, so that a class neither trains nor downloads it all thirty times."""

import hashlib
import json
import re
import shutil
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

from lib import StudyError, __version__, records, storage
from lib.cache import Entry, files_in, read_entry
from lib.encoders import NEEDED, Pretrained, required_files
from lib.keys import plain_digest
from lib.records import Result
from lib.study import Study
from question_study.files import downloads
from question_study.files.readers.hints import hints
from question_study.runs import manifest, notebooks, report
from question_study.runs.inputs import study_of
from question_study.runs.planning import check_name
from question_study.runs.run import SAMPLE, Run, Source, models_of, stored_run
from question_study.sharing import upgrade

FORMAT_VERSION = 3
MOST_BYTES = 20 * 10**9
MEMBER = re.compile(r"cache/([a-z0-9-]+)/((?:\w[\w-]*/)?\w[\w.-]*)")
FIGURE = re.compile(r"figures/(\w[\w-]*\.(?:png|svg))")
CREDIT = "id,link,licence\n"


def export_run(run: Run, path: Path) -> None:
    if path.is_dir():
        raise StudyError(f"{path} is a folder. Name the file to write, such as {path / 'class.zip'}.")
    about = manifest.read(run.folder)
    for notebook in notebooks.select(tasks=run.tasks):
        if notebook.stem not in about.get("code", {}):
            raise StudyError(f"{run.name} has not run {notebook.stem}. Finish the run, then export.")
    upgrade.bring_up_to_date(run)
    study, recorded = study_of(run), records.read(run.folder)
    methods = {task: recorded[task] for task in run.tasks}
    entries = [
        kept["entry"] for task in methods.values() for each in task.values() for kept in each["results"]
    ]
    # Quora's text may not be passed on, and of a vector file only the needed words go along.
    used = dict.fromkeys([*about["steps"], *filter(None, entries)])
    steps = [name for name in used if not name.startswith(("pairs-", "whole-"))]
    lost = {name for name in steps if not read_entry(study.cache.folder / name)}
    # A sweep or a reader's method can be done without.
    if needed := sorted(
        name for name in lost if name in entries or not name.startswith(("tagger-", "matcher-"))
    ):
        raise StudyError(f"The cache no longer holds {needed[0]}. Run {run.name} again, then export.")
    steps = [name for name in steps if name not in lost]
    sources = {name: Source("", source.digest) for name, source in run.sources.items()}
    content = replace(run, sources=sources, device="auto").content()
    description = {"format_version": FORMAT_VERSION, "name": run.name, "run": content, "version": __version__}
    description |= {"models": about["models"], "pairs": _pairs_digest(study)}
    description["methods"] = methods
    with (
        storage.replacing(path) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr("export.json", json.dumps(description, indent=1))
        if run.origin == "real":
            ids = (
                key for part in study.inputs.questions.values() for key in part.table["id"] if key.isdigit()
            )
            archive.writestr(
                "attribution.csv",
                CREDIT + "".join(f"{n},https://stackoverflow.com/q/{n},CC BY-SA\n" for n in ids),
            )
        archive.writestr("report.html", report.page(run, with_data=False))
        for figure in sorted(run.figures.glob("[0-9]*.*")):
            archive.write(figure, f"figures/{figure.name}")
        for file in (file for name in steps for file in files_in(study.cache.folder / name)):
            archive.write(file, f"cache/{file.relative_to(study.cache.folder).as_posix()}")


def import_run(path: Path, workspace: Path, name: str | None, pairs: Path | None, data: Path | None) -> Run:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise StudyError(
                    f"{path} unpacks to more than {MOST_BYTES // 10**9} GB, which no export does."
                )
            about = json.loads(archive.read("export.json"))
            run = _fitting_run(about, path, workspace, name, pairs, data)
            entries = _unpack(archive, workspace / "data" / "cache")
            if "attribution.csv" in archive.namelist():
                storage.write_text(run.folder / "attribution.csv", archive.read("attribution.csv").decode())
            for figure in filter(None, map(FIGURE.fullmatch, archive.namelist())):
                with storage.replacing(run.figures / figure[1]) as partial:
                    partial.write_bytes(archive.read(figure[0]))
            if "report.html" in archive.namelist():
                storage.write_text(run.folder / "report" / "index.html", archive.read("report.html").decode())
        for earlier in ("manifest.json", *(f"{table}.csv" for table in records.KEYS)):
            storage.remove(run.folder / earlier)  # of an earlier import, which may have lacked the pairs
        if about["format_version"] == 1:
            upgrade.adopt_entries(run, entries)
        else:
            _file_away(run, about["methods"], entries)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError) as error:
        raise StudyError(
            f"{path} is not a whole export of question-study ({error}). Copy it again."
        ) from error
    run.save()
    return run


def _file_away(run: Run, methods: dict, entries: list[Entry]) -> None:
    upgrade.inherit(run, entries)
    study, folders = study_of(run), {entry.folder.name: entry.folder for entry in entries}
    for board in (getattr(study, task) for task in run.tasks):
        for name, record in methods[board.name].items():
            if all(kept["entry"] in folders for kept in record["results"]):
                results = [
                    Result(
                        name,
                        int(kept["seed"]),
                        folder / board.predictions,
                        folder,
                        kept["facts"],
                        kept["rows"],
                    )
                    for kept in record["results"]
                    for folder in [folders[kept["entry"]]]
                ]
                board.ledger.file_away(name, results, key=record.get("key"))
    upgrade.adopt(run)


def _fitting_run(
    about: dict, path: Path, workspace: Path, name: str | None, pairs: Path | None, data: Path | None
) -> Run:
    if about["format_version"] > FORMAT_VERSION:
        raise StudyError(f"{path} was made by a later question-study. Upgrade to import it.")
    check_name(name := name or about["name"])
    run = Run.from_content(workspace, name, about["run"])
    if (earlier := stored_run(workspace, name)) and not earlier.is_imported:
        raise StudyError(f"{run.folder} holds a run of your own. Import under another --name.")
    for model in map(Pretrained, models_of(run.settings, run.tasks)):
        if not _is_revision(model, about["models"][model.name]):
            raise StudyError(
                f"{path} was made with revision {about['models'][model.name]} of {model.name}, not {model.revision}."
            )
    if run.sources.pop("pairs", None):
        folder = data or (SAMPLE if run.origin == "sample" else workspace / "data" / "raw")
        if not (pairs := pairs or downloads.find("pairs", folder)):
            print(
                "Only tagging is imported, as an export holds no question pairs. For matching too, run "
                "`question-study fetch --only pairs` and import again, or import with --pairs FILE."
            )
            return run
        run.sources["pairs"] = Source(str(pairs.resolve()), hints=hints()).refreshed()
        if _pairs_digest(study_of(run)) != about["pairs"]:
            raise StudyError(
                f"{path} doesn't fit the data: {pairs} holds other pairs than the run was made with."
            )
    return run


def _is_revision(model: Pretrained, digest: str) -> bool:
    """Of a model's folder, version 0.1 hashed three files, and 0.2 some more."""
    settings = [
        name
        for name in ("sentence_bert_config.json", "tokenizer_config.json")
        if (model.folder / name).exists()
    ]
    contents = (
        b"".join((model.folder / name).read_bytes() for name in names)
        for names in (NEEDED, required_files(model.folder) + settings)
    )
    return digest == model.revision or any(
        digest == hashlib.sha256(content).hexdigest() for content in contents
    )


def _pairs_digest(study: Study) -> str | None:
    if "pairs" not in study.run.sources:
        return None
    splits = study.inputs.pairs.items()
    return plain_digest({split: ["", pairs.lasting_digest] for split, pairs in splits})


def _unpack(archive: zipfile.ZipFile, cache: Path) -> list[Entry]:
    """Only plain names inside a step's folder are written, and a step is checked before it counts."""
    steps: dict[Path, list[re.Match]] = {}
    for found in filter(None, map(MEMBER.fullmatch, archive.namelist())):
        steps.setdefault(cache / found[1], []).append(found)
    entries = []
    for folder, members in steps.items():
        with storage.lock(folder), storage.replacing(folder) as partial:
            for member in members:
                (partial / member[2]).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member[0]) as source, (partial / member[2]).open("wb") as target:
                    shutil.copyfileobj(source, target)
            if not (entry := read_entry(partial)):
                raise ValueError(f"{folder.name} is damaged")
        entries.append(Entry(folder, entry.about))
    return entries
