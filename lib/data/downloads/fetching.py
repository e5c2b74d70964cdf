"""Get the missing files into a folder: announce, check reach, then try each file's sources in turn."""

import errno
import hashlib
import shutil
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from lib.data.downloads.inventory import describe, missing, size_text
from lib.data.downloads.retry import SourceError, retrying
from lib.data.downloads.table import FILES, File, Source
from lib.data.downloads.unpack import install
from lib.errors import StudyError

STAGING = ".partial"  # Inside the folder, so that the last step is a rename on one disk.


def fetch(names: Iterable[str], folder: Path, say: Callable[[str], None] = print) -> None:
    """Download what `folder` lacks of `names`. A folder that lacks nothing is only read."""
    names = list(names)
    if not (lines := describe(names, folder)):
        return
    for line in lines:
        say(line)

    # Here and below: the network libraries are slow to import, and most runs download nothing.
    from filelock import FileLock, Timeout

    try:
        (folder / STAGING).mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / STAGING / "lock")
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            say(f"Waiting for another run that is downloading into {folder}")
            held = lock.acquire()
        with held:
            _fetch_all(missing(names, folder), folder, say)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise StudyError(
                f"The disk that holds {folder} is full. Free some space and run the command again: "
                "finished files are kept, and the download goes on from where it stopped."
            ) from error
        raise StudyError(f"Cannot write to {folder}: {error.strerror or error}.") from error


def _fetch_all(files: list[File], folder: Path, say: Callable[[str], None]) -> None:
    from lib.data.downloads.reach import dead_sources

    _check_space([file.sources[0] for file in files], folder)
    remote = [file for file in files if not any(_is_whole(source, folder) for source in file.sources)]
    problems = dead_sources(remote)
    if lost := [file for file in remote if len(problems[file]) == len(file.sources)]:
        reports = [_report(file, problems[file], folder) for file in lost]
        raise StudyError("\n".join(["Some data is out of reach, so nothing was downloaded.", *reports]))
    _check_space([next(s for s in file.sources if s not in problems.get(file, ())) for file in files], folder)
    for file in files:
        _fetch_one(file, problems.get(file, {}), folder, say)
        _tidy(folder)


def _check_space(sources: list[Source], folder: Path) -> None:
    """A zip stays until its content is out. Kaggle doesn't publish the size of its own: half is ample."""
    zips = [source.size if source.members else source.size // 2 for source in sources if source.unpacked]
    room = sum(source.unpacked or source.size for source in sources) + max(zips, default=0)
    staged = sum(path.stat().st_size for path in (folder / STAGING).iterdir())
    needed, free = room - staged, shutil.disk_usage(folder).free
    if needed > free:
        raise StudyError(
            f"The disk that holds {folder} is too full: the data needs at least {size_text(needed)}, and "
            f"{size_text(free)} is free. Free some space, or choose another disk with --workspace."
        )


def _fetch_one(file: File, problems: dict[Source, str], folder: Path, say: Callable[[str], None]) -> None:
    # An archive that came for another file is already here, so it goes first.
    for source in sorted(file.sources, key=lambda source: not _is_whole(source, folder)):
        if source not in problems:
            try:
                say(f"Saved {_fetch_from(source, file, folder, say)}")
                return
            except SourceError as error:
                problems[source] = str(error)
        say(f"{file.name}: giving up on {_host(source)}: {problems[source]}")
    raise StudyError(f"A download failed. Run the command again to go on.\n{_report(file, problems, folder)}")


def _fetch_from(source: Source, file: File, folder: Path, say: Callable[[str], None]) -> Path:
    from lib.data.downloads.transfer import download

    def attempt() -> Path:
        checksum = download(source, _part(source, folder), file.name, say)
        say(f"{file.name}: checking")
        return install(file, replace(source, checksum=checksum), _part(source, folder), folder)

    say(f"{file.name}: {size_text(source.size)} from {_host(source)}")
    return retrying(attempt, lambda error: say(f"{file.name}: {error}; trying again"))


def _part(source: Source, folder: Path) -> Path:
    """Named after the request, so that a download is only ever continued from the same address."""
    return folder / STAGING / f"{hashlib.sha256((source.url + source.post).encode()).hexdigest()[:16]}.part"


def _is_whole(source: Source, folder: Path) -> bool:
    part = _part(source, folder)
    return part.exists() and part.stat().st_size == source.size


def _tidy(folder: Path) -> None:
    """Drop the downloads that no missing file can use. GloVe's zip stays until all four sizes are out."""
    useful = {_part(source, folder) for file in missing(FILES, folder) for source in file.sources}
    for part in set((folder / STAGING).glob("*.part")) - useful:
        part.unlink()
        part.with_suffix(".json").unlink(missing_ok=True)


def _host(source: Source) -> str:
    return urlsplit(source.url).netloc


def _report(file: File, problems: dict[Source, str], folder: Path) -> str:
    causes = "".join(f"  {_host(source)}: {problem}\n" for source, problem in problems.items())
    return f"{file.name}\n{causes}  By hand: {file.by_hand} and put it in {folder}"
