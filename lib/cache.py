"""Costly steps on disk: a folder each, written whole or not at all, and checked when read."""

import copy
import ctypes
import gc
import os
import re
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from filelock import Timeout

from lib import StudyError, __version__, keys, storage

ABOUT = "entry.json"
ENTRY_NAME = re.compile(r"[a-z0-9-]+-[0-9a-f]{16}(\.work)?")
WORK = ".work"  # the suffix of an unfinished step's folder, which holds its checkpoint
PRECISION_VARIABLE = "QUESTION_STUDY_PRECISION"
LIBRARIES = {
    "torch",
    "transformers",
    "sentence-transformers",
    "scikit-learn",
    "gensim",
    "nltk",
    "numpy",
    "scipy",
    "pandas",
}


@dataclass
class Context:
    """What a step lends to the methods inside it."""

    device: str = "cpu"
    checkpoints: Path | None = None  # a folder; without one, training can't be resumed
    progress: Callable[[int, int], None] = lambda done, total: None
    trainings: int = 0  # so far; each has a checkpoint of its own
    resumed_seconds: float = 0.0  # training time that an interrupted run had already spent
    cache: Any = None  # for a step within a step
    shared_seconds: float = 0.0  # what such steps took, where another method had computed them already
    shared_cpu_seconds: float = 0.0


CONTEXT: ContextVar[Context] = ContextVar("context")


def current() -> Context:
    return CONTEXT.get(None) or Context()


def device() -> str:
    """`auto` is settled only here, as that imports torch."""
    if current().device != "auto":
        return current().device
    from lib.precision import has_working_gpu

    return "cuda" if has_working_gpu() else "cpu"


@contextmanager
def using(context: Context) -> Iterator[None]:
    token = CONTEXT.set(context)
    try:
        yield
    finally:
        CONTEXT.reset(token)


def asked_precision() -> str | None:
    if (asked := os.environ.get(PRECISION_VARIABLE) or None) not in (None, "float32", "bfloat16"):
        raise StudyError(f"{PRECISION_VARIABLE} is {asked}, and must be float32 or bfloat16.")
    return asked


@cache
def library_versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in sorted(LIBRARIES)}


def release_memory() -> None:
    """A model that is done with hangs on by its cycles, and a run tells glibc to keep freed pages for reuse."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


@dataclass(frozen=True)
class Entry:
    folder: Path
    about: dict[str, Any]  # what made it, its seconds, its files' checksums, and what the step returned

    def __truediv__(self, name: str) -> Path:
        return self.folder / name


@dataclass
class Timer:
    """Wall-clock and processor seconds of the work done inside `with timer.running():`."""

    seconds: float = 0.0
    cpu_seconds: float = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        context = current()
        wall, cpu, resumed = time.perf_counter(), time.process_time(), context.resumed_seconds
        shared, shared_cpu = context.shared_seconds, context.shared_cpu_seconds
        yield
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        whole = wall + context.resumed_seconds - resumed
        self.seconds += whole + context.shared_seconds - shared
        self.cpu_seconds += cpu * whole / max(wall, 1e-9) + context.shared_cpu_seconds - shared_cpu


@dataclass
class Cache:
    folder: Path
    device: str = "cpu"
    precision: Callable[[], str] = lambda: asked_precision() or "auto"  # of the large networks
    sources: keys.Sources = field(default_factory=dict)
    on_progress: Callable[[str, int, int], None] = lambda step, done, total: None
    on_use: Callable[[Entry], None] = lambda entry: None
    inherited: dict[str, str] = field(default_factory=dict)  # an imported run's entries, by step
    by_name: dict[str, str] = field(default_factory=dict)  # those of them that stand in for their steps
    _checked: dict[Path, Entry] = field(default_factory=dict, repr=False)

    def key(self, *parts: Any) -> str:
        is_mps = self.device == "mps"  # it has had faults: keep its results apart
        return keys.key(parts, self.precision(), is_mps, sources=self.sources)

    def step(self, name: str, work: Callable[..., dict | None], *inputs: Any, shared: bool = False) -> Entry:
        """The entry of `work(folder, *inputs)`, which writes its files and returns its facts.

        The key is the inputs and the code of `work`, so nothing that decides the result can be left out of it.
        A `shared` step is built by all the processes of a distributed launch together, and kept by the first.
        """
        if name in self.by_name and (inherited := read_entry(self.folder / self.by_name[name])):
            self.on_use(inherited)
            return inherited

        def build(output: Path) -> dict | None:
            return work(output, *inputs)

        folder = self.folder / f"{re.sub(r'[^a-z0-9]+', '-', name.lower())}-{self.key(work, inputs)[:16]}"
        if not (folder in self._checked and folder.exists()):
            entry = read_entry(folder)
            if entry is None and shared and os.environ.get("RANK", "0") != "0":
                with tempfile.TemporaryDirectory() as scratch:
                    return self._build(name, folder, Path(scratch), build)
            self._checked[folder] = entry or self._build_once(name, folder, build)
            self.on_use(self._checked[folder])
        return self._checked[folder]

    def shared_folder(self, name: str, precision: str, *key: Any) -> Path:
        """A folder that steps add to as they go. They check what they read from it."""
        quiet = Cache(self.folder, self.device, lambda: precision, self.sources)
        return quiet.step(name, _nothing, *key).folder

    def inheriting(self) -> "Cache":
        """This cache, but serving an imported run's entries by their step's name, whichever code made them."""
        return replace(self, by_name=self.inherited)

    def _build_once(self, name: str, folder: Path, build: Callable[[Path], dict | None]) -> Entry:
        self.on_progress(name, 0, 0)
        with storage.lock(folder):
            if entry := read_entry(folder):  # another process built it while this one waited
                return entry
            work = folder.with_suffix(WORK)
            output = work / "output"
            storage.remove(output)
            output.mkdir(parents=True)
            try:
                entry = self._build(name, folder, output, build)
                storage.remove(folder)
                output.rename(folder)
            except BaseException:
                storage.remove(output if any(map(Path.is_file, work.iterdir())) else work)
                raise
            storage.remove(work)
        self.on_progress("", 0, 0)
        return replace(entry, folder=folder)

    def _build(self, name: str, folder: Path, output: Path, build: Callable[[Path], dict | None]) -> Entry:
        context = Context(self.device, folder.with_suffix(WORK), cache=self)
        context.progress = lambda done, total: self.on_progress(name, done, total)
        timer = Timer()
        with using(context), timer.running():
            facts = build(output) or {}
        if timer.seconds > 1:
            release_memory()
        about = {"step": name, **vars(timer), **facts, "processes": int(os.environ.get("WORLD_SIZE", 1))}
        about |= {"version": __version__, "precision": self.precision(), "device": self.device}
        return seal(output, about | {"libraries": library_versions()})

    def entries(self, prefix: str = "") -> list[Path]:
        """The folders of the steps whose name starts with `prefix`, finished or not."""
        ours = (path for path in self.folder.glob("*") if path.is_dir() and ENTRY_NAME.fullmatch(path.name))
        return sorted(path for path in ours if path.name.startswith(prefix))

    def clear(self, prefix: str = "") -> list[Path]:
        """Remove the entries whose name starts with `prefix`, but none that is being built."""
        removed = []
        for path in self.entries(prefix):
            with suppress(Timeout), storage.lock(path.with_suffix("")).acquire(timeout=0):
                storage.remove(path)
                removed.append(path)
        return removed


def keep_arrays(folder: Path, compute: Callable[..., dict[str, Any]], *inputs: Any) -> None:
    """It works on copies, so that the inputs give the same keys afterwards as they did before."""
    np.savez_compressed(folder / "arrays.npz", **compute(*copy.deepcopy(inputs)))


def _nothing(folder: Path, *key: Any) -> None:
    pass


def seal(folder: Path, about: dict[str, Any]) -> Entry:
    """Make an entry of the files in `folder`."""
    files = (path for path in files_in(folder) if path != folder / ABOUT)
    about = about | {"files": {path.relative_to(folder).as_posix(): checksum(path) for path in files}}
    about["checksum"] = keys.plain_digest({key: about[key] for key in about if key != "checksum"})
    storage.write_json(folder / ABOUT, about)
    return Entry(folder, about)


def read_entry(folder: Path) -> Entry | None:
    """The entry in `folder`, unless it is missing or any part of it is damaged."""
    about = storage.read_json(folder / ABOUT)
    try:
        whole = about["checksum"] == keys.plain_digest(
            {key: about[key] for key in about if key != "checksum"}
        )
        whole = whole and all(checksum(folder / name) == wanted for name, wanted in about["files"].items())
    except (OSError, KeyError, TypeError):
        return None
    return Entry(folder, about) if whole else None


def checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 18):
            value = zlib.crc32(block, value)
    return value


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())
