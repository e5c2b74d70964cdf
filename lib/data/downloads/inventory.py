"""What a folder holds and lacks. Nothing here writes or uses the network."""

from collections.abc import Callable, Iterable
from pathlib import Path

from lib.data.downloads.table import FILES, File
from lib.data.downloads.unpack import check_checksum
from lib.errors import StudyError

ASSUMED_SPEED = 5_000_000  # Bytes a second: an ordinary home connection.


def find(name: str, folder: Path) -> Path | None:
    """The file called `name` in the table, plain or packed, under any name it is known by."""
    if name not in FILES:
        raise StudyError(f"There is no data file called {name!r}. Choose from: {', '.join(FILES)}.")
    stems = (FILES[name].name, *FILES[name].aliases)
    paths = (folder / (stem + ending) for stem in stems for ending in ("", ".gz", ".zip"))
    try:
        # A browser leaves an empty file under the final name while it downloads.
        return next((path for path in paths if path.is_file() and path.stat().st_size), None)
    except OSError as error:
        raise StudyError(f"Cannot read {folder}: {error.strerror}.") from error


def missing(names: Iterable[str], folder: Path) -> list[File]:
    return [FILES[name] for name in dict.fromkeys(names) if find(name, folder) is None]


def check_in_place(names: Iterable[str], folder: Path, say: Callable[[str], None]) -> None:
    """A file of the published size must have the published checksum. One of another size is another copy."""
    for name in names:
        path, published = find(name, folder), FILES[name].sources[0]
        if not (path and published.checksum):
            continue
        if (size := path.stat().st_size) == published.size:
            try:
                check_checksum(path, published.checksum)
            except ValueError as error:
                raise StudyError(f"{path} is damaged: {error}. Remove it, and run `fetch` again.") from error
        elif path.name == FILES[name].name and path.suffix == ".tsv":  # the one that is published unpacked
            say(
                f"{path} has {size:,} bytes and not the published {published.size:,}, so its checksum can't hold. "
                "It is cut short or another copy, and results may differ."
            )


def describe(names: Iterable[str], folder: Path) -> list[str]:
    """A line for each missing file and one for the total; empty if nothing is missing."""
    files = missing(names, folder)
    if not files:
        return []
    total = sum(file.size for file in files)
    minutes = max(1, round(total / ASSUMED_SPEED / 60))
    return [
        *(f"{file.name}: {size_text(file.size)}" for file in files),
        f"{size_text(total)} to download: about {minutes} min at {size_text(ASSUMED_SPEED)}/s",
    ]


def size_text(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
