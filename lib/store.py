"""Costly steps by their keys. An entry is a folder, written whole or not at all, and checked when it is read."""

import copy
import os
import platform
import re
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from filelock import Timeout

from lib import StudyWarning, __version__, code, keys, storage
from lib.code import Code
from lib.context import Context, Timer, asked_precision, release_memory, using

METADATA = "entry.json"
ENTRY_NAME = re.compile(r"[a-z0-9-]+-[0-9a-f]{16}(-[0-9a-f]{8})?(\.work)?")
WORK = ".work"  # the suffix of an unfinished step's folder, which holds its checkpoint
LIBRARIES = "gensim nltk numpy pandas scikit-learn scipy sentence-transformers torch transformers"


class NotStored(Exception):
    """A step has no result, and the store was told to compute none."""


@dataclass(frozen=True)
class Entry:
    folder: Path
    # Its key, what made it, its seconds, its files' checksums, and what the step returned.
    metadata: dict[str, Any]

    @property
    def has_weights(self) -> bool:
        """Whether it holds all that its step wrote. A published one holds less, or a compressed model."""
        return True

    def is_behind(self, result: Mapping[str, Any]) -> bool:
        """Whether a result with this metadata came from it. No two trainings take the very same time."""
        return self.metadata.get("training") == result.get("training")

    def __truediv__(self, name: str) -> Path:
        return self.folder / name

    def arrays(self) -> dict[str, np.ndarray]:
        """A method's predictions, or what a step of `study.cached` gave."""
        return read_arrays(self / next(name for name in self.metadata["files"] if name.endswith(".npz")))


class Layer(Protocol):
    def find(self, key: str) -> Iterable[Entry]: ...


@dataclass
class Folder:
    """A layer whose entries are folders."""

    path: Path
    _checked: dict[Path, Entry] = field(default_factory=dict, repr=False)

    def find(self, key: str) -> Iterable[Entry]:
        return self.matching(f"*-{key[:16]}-{'?' * 8}")

    def matching(self, pattern: str) -> Iterable[Entry]:
        for folder in sorted(self.path.glob(pattern)):
            if entry := self._checked.get(folder) or read_entry(folder):
                yield self._checked.setdefault(folder, entry)


@dataclass
class Store:
    """It writes to its `local` layer alone. The `received` ones hold an import's results, or the published ones."""

    local: Folder
    device: str = "cpu"
    precision: Callable[[], str] = lambda: asked_precision() or "auto"  # of large networks
    packages: Mapping[str, code.Package] = field(default_factory=dict)  # beside `lib`, by their names
    received: Sequence[Layer] = ()
    on_progress: Callable[[str, int, int], None] = lambda step, done, total: None
    on_use: Callable[[Entry], None] = lambda entry: None
    any_precision: bool = False  # for steps whose results don't depend on it
    may_compute: bool = True

    def identify(self, *parts: Any) -> tuple[str, Code]:
        """The key of the parts, and the digests of the code that they use. An unhashable part gives a random key."""
        try:
            key, modules = keys.fingerprint(*parts)
        except keys.Unhashable as reason:
            warnings.warn(
                f"This is computed every time, and not cached: {reason}.", StudyWarning, stacklevel=2
            )
            key, modules = os.urandom(32).hex() + keys.ONCE, set()
        used = [name for name in self.packages if any(f"{each}.".startswith(f"{name}.") for each in modules)]
        return key, {name: self.digest_of(name) for name in ("lib", *used)}

    def digest_of(self, package: str) -> str:
        known = {"lib": code.LIB, **self.packages}
        return known[package].digest() if package in known else ""

    def serves(self, made_with: Code, precision: str | None) -> bool:
        """Whether a result of this code and precision may stand for one that is computed now."""
        if not (self.any_precision or asked_precision() in (None, precision)):
            return False
        return all(code.are_equal(name, digest, self.digest_of(name)) for name, digest in made_with.items())

    def find(self, key: str, like: Mapping[str, Any] | None = None) -> list[Entry]:
        """Every entry with this key, whichever code made it. Any that is behind the result `like` comes first."""
        entries = [entry for layer in (*self.received, self.local) for entry in layer.find(key)]
        return sorted(entries, key=lambda entry: bool(like) and not entry.is_behind(like or {}))

    def get(
        self, key: str, *, with_weights: bool = False, like: Mapping[str, Any] | None = None
    ) -> Entry | None:
        for entry in self.find(key, like):
            made = entry.metadata
            devices = {made.get("device"), self.device}
            # MPS has had faults, so local results of it and of other devices are kept apart.
            is_apart = "mps" in devices and len(devices) > 1 and entry.folder.parent == self.local.path
            is_enough = entry.has_weights or not with_weights
            if is_enough and not is_apart and self.serves(made["code"], made.get("precision")):
                return entry
        return None

    def step(
        self,
        name: str,
        work: Callable[..., dict | None],
        *inputs: Any,
        shared: bool = False,
        with_weights: bool = False,
    ) -> Entry:
        """The entry of `work(folder, *inputs)`, which writes its files and returns its metadata.

        The key is the inputs and the code of `work`, so nothing that decides the result can be left out of it.
        A `shared` step is built by all the processes of a distributed launch together, and kept by the first.
        """
        key, made_with = self.identify(work, *inputs)
        if not (entry := self.get(key, with_weights=with_weights)):
            if not self.may_compute:
                raise NotStored(name)
            made: dict[str, Any] = {"step": name, "key": key, "code": made_with}
            made |= {"precision": self.precision(), "device": self.device}
            folder = self.local.path / entry_name(made)
            if shared and os.environ.get("RANK", "0") != "0":
                with tempfile.TemporaryDirectory() as scratch:
                    return self._build(made, folder, Path(scratch), lambda output: work(output, *inputs))
            entry = self._build_once(made, folder, lambda output: work(output, *inputs))
        self.on_use(entry)
        return entry

    def shared_folder(self, name: str, *parts: Any) -> Path:
        """A folder that steps add to as they go. They check what they read from it."""
        quiet = Store(self.local, self.device, packages=self.packages).without_precision()
        return quiet.step(name, _nothing, *parts).folder

    def without_precision(self) -> Self:
        """The same store for steps in which no network has a part."""
        return replace(self, precision=lambda: "any", any_precision=True)

    def _build_once(self, made: dict[str, Any], folder: Path, build: Callable[[Path], dict | None]) -> Entry:
        self.on_progress(made["step"], 0, 0)
        with storage.lock(folder):
            if entry := read_entry(folder):  # another process built it while this one waited
                return entry
            work = folder.with_suffix(WORK)
            output = work / "output"
            storage.remove(output)
            output.mkdir(parents=True)
            try:
                entry = self._build(made, folder, output, build)
                storage.remove(folder)
                output.rename(folder)
            except BaseException:
                storage.remove(output if any(map(Path.is_file, work.iterdir())) else work)
                raise
            storage.remove(work)
        self.on_progress("", 0, 0)
        return replace(entry, folder=folder)

    def _build(
        self, made: dict[str, Any], folder: Path, output: Path, build: Callable[[Path], dict | None]
    ) -> Entry:
        context = Context(self.device, folder.with_suffix(WORK), store=self)
        context.progress = lambda done, total: self.on_progress(made["step"], done, total)
        timer = Timer()
        with using(context), timer.running():
            returned = build(output) or {}
        if timer.seconds > 1:
            release_memory()
        processes = int(os.environ.get("WORLD_SIZE", 1))
        return seal(output, made | vars(timer) | returned | {"processes": processes} | _provenance())

    def entries(self, prefix: str = "") -> list[Path]:
        """The local folders of the steps whose name starts with `prefix`, finished or not."""
        ours = (
            path for path in self.local.path.glob("*") if path.is_dir() and ENTRY_NAME.fullmatch(path.name)
        )
        return sorted(path for path in ours if path.name.startswith(prefix))

    def clear(self, prefix: str = "") -> list[Path]:
        """Remove the local entries whose name starts with `prefix`, but none that is being built."""
        removed = []
        for path in self.entries(prefix):
            with suppress(Timeout), storage.lock(path.with_suffix("")).acquire(timeout=0):
                storage.remove(path)
                removed.append(path)
        return removed


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower())


def entry_name(made: dict[str, Any]) -> str:
    """One key may have several entries, as from before and after an edit of `lib`."""
    making = keys.plain_digest(made["code"], made.get("precision"), made.get("device"))
    return f"{slug(made['step'])}-{made['key'][:16]}-{making[:8]}"


@cache
def _provenance() -> dict[str, Any]:
    import psutil

    return {
        "version": __version__,
        "commit": storage.commit_of(Path(__file__).parents[1]),
        "machine": f"{platform.system()} {platform.machine()}, {psutil.cpu_count()} cores",
        "libraries": {name: metadata.version(name) for name in LIBRARIES.split()},
    }


def save_arrays(folder: Path, compute: Callable[..., dict[str, Any]], *inputs: Any) -> None:
    """The step behind `study.cached`. It works on copies, so that the inputs keep their keys."""
    np.savez_compressed(folder / "arrays.npz", **compute(*copy.deepcopy(inputs)))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as file:
        return dict(file)


def _nothing(folder: Path, *parts: Any) -> None:
    pass


def seal(folder: Path, made: dict[str, Any]) -> Entry:
    """Make an entry of the files in `folder`."""
    files = (path for path in files_in(folder) if path != folder / METADATA)
    made = made | {"files": {path.relative_to(folder).as_posix(): checksum(path) for path in files}}
    made["checksum"] = _checksum_of(made)
    storage.write_json(folder / METADATA, made)
    return Entry(folder, made)


def read_entry(folder: Path) -> Entry | None:
    """The entry in `folder`, unless it is missing or any part of it is damaged."""
    made = storage.read_json(folder / METADATA)
    try:
        is_whole = made["checksum"] == _checksum_of(made)
        is_whole = is_whole and all(
            checksum(folder / name) == wanted for name, wanted in made["files"].items()
        )
    except (OSError, KeyError, TypeError):
        return None
    return Entry(folder, made) if is_whole else None


def _checksum_of(made: dict[str, Any]) -> str:
    return keys.plain_digest({key: made[key] for key in made if key != "checksum"})


def checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 18):
            value = zlib.crc32(block, value)
    return value


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())
