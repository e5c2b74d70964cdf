"""A run: its workspace, name, settings and input files. `results/<run>/run.json` holds it."""

from __future__ import annotations

import hashlib
import json
import os
import warnings
from dataclasses import asdict, dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import Any

from lib import StudyError, StudyWarning, storage
from question_study.files.readers import Hints, reading_with, source_files
from question_study.runs.settings import load_settings

FORMAT_VERSION = 1
WITH_HINTS = 2  # the format of a run.json whose files have `--encoding` or `--column`
PACKAGE = Path(__file__).resolve().parent.parent
CHECKOUT = PACKAGE.parent if (PACKAGE.parent / "run_all.sh").is_file() else None
SAMPLE = CHECKOUT / "data" / "sample" if CHECKOUT else PACKAGE / "bundled" / "sample"
PUBLISHED = (CHECKOUT or PACKAGE / "bundled") / "results"
STORED_PIECES = PUBLISHED / "thorough"
MODELS = sorted((PACKAGE / "models").glob("*.py"))
DETECTOR = sorted((PACKAGE / "models" / "duplicates").glob("*.py"))
# What a cache key holds beside the source of `lib`, for a step that uses one of these packages.
SOURCES = {
    "question_study.models": MODELS,
    "question_study.models.duplicates": DETECTOR,
    "question_study.runs": [
        PACKAGE / "runs" / "preparation.py",
        *sorted((PACKAGE / "files" / "readers").glob("*.py")),
    ],
    "question_study.serving": [*MODELS, *DETECTOR, *sorted((PACKAGE / "serving").glob("*.py"))],
}
WORKSPACE_VARIABLE, RUN_VARIABLE = "QUESTION_STUDY_WORKSPACE", "QUESTION_STUDY_RUN"
COURSE_MARKER = ".student-edition"
BANKING = ("banking77-train", "banking77-test")
TASK_INPUTS = {"tagging": "questions", "matching": "pairs"}


@dataclass
class Source:
    """An input file. Steps are keyed by `digest`, so a cached one doesn't need the file itself."""

    path: str
    digest: str = ""
    stamp: list[int] = field(default_factory=list)
    hints: Hints = field(default_factory=Hints)  # type: ignore[arg-type]

    def __reduce__(self) -> tuple:
        """For keys: where a file lies, and when it was saved, don't count."""
        return Source, ("", self.digest)

    def refreshed(self) -> Source:
        """Hash the file again if its size or date has changed."""
        with reading_with(self.hints), warnings.catch_warnings(action="ignore", category=StudyWarning):
            files = source_files(Path(self.path))
        stamp = [number for file in files for number in (file.stat().st_size, file.stat().st_mtime_ns)]
        if stamp == self.stamp:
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

    published_pieces = STORED_PIECES

    @property
    def folder(self) -> Path:
        return self.workspace / "results" / self.name

    @property
    def pieces(self) -> Path:
        return self.folder / "pieces"

    @property
    def figures(self) -> Path:
        return self.workspace / "figures" / self.name

    @property
    def tasks(self) -> list[str]:
        return [task for task, source in TASK_INPUTS.items() if source in self.sources]

    @property
    def is_imported(self) -> bool:
        return any(not source.path for source in self.sources.values())

    def content(self) -> dict[str, Any]:
        stored = {key: value for key, value in asdict(self).items() if key not in ("workspace", "name")}
        for key in stored.pop("filled_in"):
            del stored["settings"][key]
        if any(source.hints for source in self.sources.values()):
            return {"format_version": WITH_HINTS, **stored}
        for source in stored["sources"].values():
            del source["hints"]
        return {"format_version": FORMAT_VERSION, **stored}

    def save(self) -> None:
        storage.write_json(self.folder / "run.json", self.content())
        storage.write_text(self.workspace / "results" / "last-run.txt", self.name + "\n")

    @classmethod
    def from_content(cls, workspace: Path, name: str, content: dict[str, Any]) -> Run:
        if content["format_version"] > WITH_HINTS:
            raise StudyError(f"The run {name} was made by a later question-study. Upgrade to open it.")
        sources = {key: Source(**source) for key, source in content["sources"].items()}
        settings = load_settings(content["profile"]) | content["settings"]
        facts = content["profile"], settings, content["origin"], sources, content["device"]
        return cls(workspace, name, *facts, frozenset(settings.keys() - content["settings"].keys()))


def models_of(settings: dict[str, Any], tasks: list[str]) -> list[str]:
    used = {
        "tagging": [settings["bert_model"]],
        "matching": [settings["sbert_model"], settings["e5_model"], *settings["panel_models"]],
    }
    return list(dict.fromkeys([settings["small_model"], *(model for task in tasks for model in used[task])]))


def find_workspace(given: str | os.PathLike | None = None) -> Path:
    """The folder given; or that of the run, student edition or checkout that we are in; or the current one."""
    if chosen := given or os.environ.get(WORKSPACE_VARIABLE):
        if Path(chosen).is_file():
            raise StudyError(f"The workspace {chosen} is a file, and must be a folder.")
        return Path(chosen).resolve()
    here = Path.cwd()
    if course := next(
        (folder for folder in (here, *here.parents) if (folder / COURSE_MARKER).exists()), None
    ):
        return course
    return CHECKOUT or here


def stored_run(workspace: Path, name: str) -> Run | None:
    content = storage.read_json(workspace / "results" / name / "run.json")
    return Run.from_content(workspace, name, content) if content else None


def find_run(workspace: Path, name: str | None = None) -> Run | None:
    """The named run, which must exist, or else the last one, if there is any."""
    if name := name or os.environ.get(RUN_VARIABLE):
        if run := stored_run(workspace, name):
            return run
        known = ", ".join(sorted(path.parent.name for path in workspace.glob("results/*/run.json"))) or "none"
        raise StudyError(f"There is no run named {name} in {workspace}. Its runs: {known}.")
    last = workspace / "results" / "last-run.txt"
    return stored_run(workspace, last.read_text(encoding="utf-8").strip()) if last.is_file() else None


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
