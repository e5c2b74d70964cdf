"""A run's earlier results are never deleted: they move aside, and their models answer until new ones are whole."""

import filecmp
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from lib import storage
from question_study.runs.run import Run, folder_of, stored_run

MODELS_OF = {"tagging": ("tagger",), "matching": ("matcher", "detector")}


def keep_previous(run: Run, move: bool = True) -> Path:
    """Move or copy a run's results and figures to RUN.previous. What had that name gets the next number."""
    name, folders = f"{run.folder.name}.previous", (run.folder, run.figures)
    number = 1 + max((_number(path) for folder in folders for path in earlier(folder)), default=0)
    for folder in folders:
        if (kept := folder.with_name(name)).exists():
            kept.rename(folder.with_name(f"{name}-{number}"))
        if folder.exists():
            folder.rename(kept) if move else storage.copy_folder(folder, kept)
    return run.folder.with_name(name)


def earlier(folder: Path) -> list[Path]:
    """What a run's folder has held before, the latest first: RUN.previous, then RUN.previous-N down to 1."""
    numbered = (path for path in folder.parent.glob(f"{folder.name}.previous-*") if _number(path))
    paths = [folder.with_name(f"{folder.name}.previous"), *sorted(numbered, key=_number, reverse=True)]
    return [path for path in paths if path.exists()]


def install_model(run: Run, model: Path) -> None:
    """Copy a saved model into the run. One that it replaces is kept, wherever that came from."""
    with storage.lock(run.folder / "installing"):
        if _is_same(model, installed := run.folder / model.name):
            return
        kept = (place / model.name for place in earlier(run.folder))
        if installed.is_dir() and not any(_is_same(installed, each) for each in kept):
            keep_previous(run, move=False)
        storage.copy_folder(model, installed)


@contextmanager
def scratch_run(run: Run, purpose: str) -> Iterator[Run]:
    """The same run in hidden folders, which are removed afterwards."""
    scratch = replace(run, place=f".{purpose}-{run.folder.name}")
    with ExitStack() as cleaning:
        for folder in (scratch.folder, scratch.figures):
            storage.remove(folder)  # what a killed process left
            cleaning.callback(storage.remove, folder)
        yield scratch


@contextmanager
def made_aside(run: Run, say: Callable[[str], None]) -> Iterator[Run]:
    """A stand-in to make the run in. Only if that ends well does it take the run's place."""
    with storage.lock(run.folder), scratch_run(run, "draft") as draft:
        yield draft
        if run.folder.exists() or run.figures.exists():
            say(f"What {run.name} held before is kept as {keep_previous(run)}.")
        for made, place in ((draft.figures, run.figures), (draft.folder, run.folder)):
            if made.exists():
                made.rename(place)
        if not run.is_published:
            run.make_last()


@contextmanager
def naming_replaced(run: Run, say: Callable[[str], None]) -> Iterator[None]:
    before = len(earlier(run.folder))
    yield
    for place in earlier(run.folder)[: -before or None]:
        say(f"A model that this replaced is kept in {place}.")


def latest_model(workspace: Path, name: str, kind: str) -> tuple[Path, Run | None] | None:
    """The run's saved model, or else the last one that it had, and the run that made it."""
    folder = folder_of(workspace, name)
    for place in (folder, *earlier(folder)):
        if (place / kind).is_dir():
            return place / kind, stored_run(workspace, name if place == folder else place.name)
    return None


def _number(path: Path) -> int:
    digits = path.name.rpartition(".previous-")[2]
    return int(digits) if digits.isdecimal() else 0


def _is_same(first: Path, second: Path) -> bool:
    names = [path.name for path in first.iterdir()]
    return filecmp.cmpfiles(first, second, names, shallow=False)[0] == names
