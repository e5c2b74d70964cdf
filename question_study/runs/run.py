"""A run: its workspace, name, settings and input files. `results/<run>/run.json` holds it."""

from __future__ import annotations

import hashlib
import json
import os
import warnings
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from lib import StudyError, StudyWarning, storage
from lib.keys import Data
from question_study.files.readers import Hints, reading_with, source_files
from question_study.runs.settings import load_settings

FORMAT_VERSION = 1
FIRST_VERSION = "0.1.0"  # its results don't name it
WITH_HINTS = 2  # the format of a run.json whose files have `--encoding` or `--column`
PACKAGE = Path(__file__).resolve().parent.parent
CHECKOUT = PACKAGE.parent if (PACKAGE.parent / "run_all.sh").is_file() else None
SAMPLE = CHECKOUT / "data" / "sample" if CHECKOUT else PACKAGE / "bundled" / "sample"
PUBLISHED = (CHECKOUT or PACKAGE / "bundled") / "results"
STORED_PIECES = PUBLISHED / "thorough"
WORKSPACE_VARIABLE, RUN_VARIABLE = "QUESTION_STUDY_WORKSPACE", "QUESTION_STUDY_RUN"
COURSE_MARKER, LAST_RUN = ".student-edition", "last-run.txt"
PUBLISHED_RUNS = {"reference": "laptop", "thorough": "thorough"}  # with their profiles
IMPORTED = "export"  # among a run's sources, one without a file
# In a run's folder: the store's layer of what an export or an earlier version made.
IMPORTED_ENTRIES = "imported"
BANKING = ("banking77-train", "banking77-test")
TASK_INPUTS = {"tagging": "questions", "matching": "pairs"}


@dataclass
class Source(Data):
    """An input file. Steps are keyed by `digest`, so a cached one doesn't need the file itself."""

    path: str
    digest: str = ""
    stamp: list[int] = field(default_factory=list)
    hints: Hints = field(default_factory=Hints)  # type: ignore[arg-type]

    @property
    def is_there(self) -> bool:
        """A member of an archive is, if its archive is."""
        path = Path(self.path)
        return bool(self.path) and (path.exists() or any(map(Path.is_file, path.parents)))

    def refreshed(self) -> Source:
        """Hash the file again if its size or date has changed."""
        with reading_with(self.hints), warnings.catch_warnings(action="ignore", category=StudyWarning):
            if (main := Path(self.path)).is_file():
                files = _files_while(main, repr(self.hints), *_stamp([main, main.parent]))
            else:
                files = source_files(main)
        if (stamp := _stamp(files)) == self.stamp:
            return self
        content = hashlib.sha256()
        for path in files:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: content)
        if not Path(self.path).exists():  # one member of an archive
            content.update(Path(self.path).name.encode())
        if self.hints:
            content.update(json.dumps(self.hints, sort_keys=True).encode())
        return replace(self, digest=content.hexdigest(), stamp=stamp)


@cache
def _files_while(path: Path, *unchanged: Any) -> list[Path]:
    """Finding them opens the file, and a notebook asks many times."""
    return source_files(path)


def _stamp(paths: list[Path]) -> list[int]:
    return [number for path in paths for number in (path.stat().st_size, path.stat().st_mtime_ns)]


@dataclass
class Run:
    workspace: Path
    name: str
    profile: str
    settings: dict[str, Any]
    origin: str  # "sample", "real" (the reports' kind of data) or "own"
    sources: dict[str, Source]  # "questions", "pairs", "vectors", "glove-50" to "glove-300", and BANKING
    device: str = "auto"
    filled_in: frozenset[str] = frozenset()  # settings that the version that made the run didn't have
    place: str = ""  # its folders' name while it is being made, if it must not touch the run of its name

    published_pieces = STORED_PIECES

    @property
    def folder(self) -> Path:
        return folder_of(self.workspace, self.place or self.name)

    @property
    def pieces(self) -> Path:
        return self.folder / "pieces"

    @property
    def figures(self) -> Path:
        return self.workspace / "figures" / self.folder.name

    @property
    def tasks(self) -> list[str]:
        return [task for task, source in TASK_INPUTS.items() if source in self.sources]

    @property
    def is_imported(self) -> bool:
        return any(not source.path for source in self.sources.values())

    @property
    def is_published(self) -> bool:
        return self.name in PUBLISHED_RUNS and folder_of(self.workspace, self.name).name.endswith("-copy")

    @property
    def is_received(self) -> bool:
        """Then its results were made elsewhere, and are never computed again."""
        return self.is_imported or self.is_published

    def source(self, name: str) -> Source:
        """With the digest that its file has now."""
        source = self.sources[name]
        if source.is_there:
            source = self.sources[name] = source.refreshed()
        return source

    def missing_files(self) -> list[str]:
        return [each.path for each in self.sources.values() if each.path and not each.is_there]

    def content(self) -> dict[str, Any]:
        stored = asdict(self)
        del stored["workspace"], stored["name"], stored["place"]
        for key in stored.pop("filled_in"):
            del stored["settings"][key]
        if any(source.hints for source in self.sources.values()):
            return {"format_version": WITH_HINTS, **stored}
        for source in stored["sources"].values():
            del source["hints"]
        return {"format_version": FORMAT_VERSION, **stored}

    def save(self) -> None:
        storage.write_json(self.folder / "run.json", self.content())
        if not (self.place or self.is_published):
            self.make_last()

    def make_last(self) -> None:
        storage.write_text(self.workspace / "results" / LAST_RUN, self.name + "\n")

    @classmethod
    def from_content(cls, workspace: Path, name: str, content: dict[str, Any]) -> Run:
        if content["format_version"] > WITH_HINTS:
            raise StudyError(f"The run {name} was made by a later question-study. Upgrade to open it.")
        sources = {key: Source(**source) for key, source in content["sources"].items()}
        settings = load_settings(content["profile"]) | content["settings"]
        facts = content["profile"], settings, content["origin"], sources, content["device"]
        return cls(workspace, name, *facts, frozenset(settings.keys() - content["settings"].keys()))


def absolute(path: Path) -> Path:
    """A link to a file keeps its own name and folder, as the file of its tags is looked for beside it."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def models_of(settings: dict[str, Any], tasks: list[str]) -> list[str]:
    used = {
        "tagging": [settings["bert_model"]],
        "matching": [settings["sbert_model"], settings["e5_model"], *settings["panel_models"]],
    }
    return list(dict.fromkeys([settings["small_model"], *(model for task in tasks for model in used[task])]))


def find_workspace(given: str | os.PathLike | None = None, notebook: Path | None = None) -> Path:
    """The folder given; or the nearest workspace above the notebook, or above us; or the checkout; or this folder."""
    if chosen := given or os.environ.get(WORKSPACE_VARIABLE):
        if Path(chosen).is_file():
            raise StudyError(f"The workspace {chosen} is a file, and must be a folder.")
        return Path(chosen).resolve()
    here = Path.cwd()
    for folder in (*(notebook.parents if notebook else ()), here, *here.parents):
        marks = (folder / COURSE_MARKER, folder / "results" / LAST_RUN)
        if folder == CHECKOUT or any(map(os.path.exists, marks)):
            return folder
    return CHECKOUT or here


def folder_of(workspace: Path, name: str) -> Path:
    """A published run is opened as a copy, so that its own files are never written to."""
    usual = workspace / "results" / name
    is_users = (usual / "run.json").exists()  # outside a checkout, 0.2.0 let a run be named `thorough`
    return usual.with_name(f"{name}-copy") if name in PUBLISHED_RUNS and not is_users else usual


def records_of(name: str) -> Path:
    return PUBLISHED / name / "records"


def stored_run(workspace: Path, name: str) -> Run | None:
    content = storage.read_json(folder_of(workspace, name) / "run.json")
    return Run.from_content(workspace, name, content) if content else None


def name_meant(workspace: Path, name: str | None) -> str:
    """The name given, or else that of the last run, if there is any."""
    last = workspace / "results" / LAST_RUN
    return name or os.environ.get(RUN_VARIABLE) or (last.read_text("utf-8").strip() if last.is_file() else "")


def find_run(workspace: Path, name: str | None = None) -> Run | None:
    """The named run, which must exist, or else the last one, if there is any."""
    run = stored_run(workspace, meant) if (meant := name_meant(workspace, name)) else None
    if run or not (name or os.environ.get(RUN_VARIABLE)):
        return run
    if meant in PUBLISHED_RUNS:
        raise StudyError(f"{meant} has not been opened here. `question-study lab --name {meant}` opens it.")
    known = ", ".join(sorted(path.parent.name for path in workspace.glob("results/[!.]*/run.json"))) or "none"
    raise StudyError(f"There is no run named {meant} in {workspace}. Its runs: {known}.")


def choose_device(wanted: str) -> str:
    """Without the slow import of torch, if only the CPU is in question."""
    if wanted == "cpu" or (wanted == "auto" and metadata.version("torch").endswith("+cpu")):
        return "cpu"
    import torch

    from lib.precision import has_working_gpu

    if wanted == "auto":
        return "cuda" if has_working_gpu() else "cpu"
    if not (has_working_gpu() if wanted == "cuda" else torch.backends.mps.is_available()):
        raise StudyError(f"--device {wanted}: PyTorch finds no such device that works. Use --device cpu.")
    return wanted
