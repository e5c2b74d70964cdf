"""Bytes from a file that may be packed. An archive acts as a folder: `a.zip/b.csv` names a member."""

import bz2
import gzip
import io
import lzma
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from lib import StudyError

from . import limits

ZIP = (b"PK\x03\x04", b"PK\x05\x06")
SEVEN_ZIP = b"7z\xbc\xaf\x27\x1c"
UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open} | {
    b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)
}
WORKBOOK = "xl/workbook.xml"
CHUNK = 1 << 18  # small, as each look at a file's first bytes unpacks one


@contextmanager
def refusing(path: Path, what: str) -> Iterator[None]:
    """Name the file in a library's failure: on damaged input they raise errors of every type."""
    try:
        yield
    except StudyError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise StudyError(f"{path}: cannot be read: {error.strerror}.") from error
        cause = str(error).strip()[:200] or type(error).__name__
        raise StudyError(f"{path}: the {what} is cut short, damaged or locked ({cause}).") from error


def on_disk(path: Path) -> Path:
    """The file or folder itself, or the archive that it lies in."""
    with refusing(path, "file"):
        found = next((place for place in (path, *path.parents) if place.exists()), None)
    if found is None or (found != path and not found.is_file()):
        raise StudyError(f"{path}: no such file or folder.")
    if not (found.is_file() or found.is_dir()):
        raise StudyError(f"{path}: not a regular file. Save the data to a file first.")
    return found


def listing(path: Path) -> list[Path] | None:
    """The files in a folder or an archive, or None for anything else."""
    with refusing(path, "archive"):
        if path.is_dir():
            return [path / name for name in _visible([p.name for p in path.iterdir() if p.is_file()])]
        if on_disk(path) != path:
            return None
        with path.open("rb") as file:
            names = _members(file)
        return None if names is None else [path / name for name in names]


def siblings(path: Path) -> list[Path]:
    """The files beside this one. The only file of an archive also counts those beside the archive."""
    home = on_disk(path)
    files = listing(path.parent if home == path else home) or []
    if home != path and len(files) == 1:
        return siblings(home)
    return [file for file in files if file.parent == path.parent and file != path]


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file and unpack it, going by content and not by name."""
    home = on_disk(path)
    with ExitStack() as stack:
        with refusing(path, "archive"):
            stream: Any = stack.enter_context(home.open("rb"))
            packed, used = home.stat().st_size, stream.tell
            member = None if home == path else path.relative_to(home).as_posix()
            for _ in range(limits.LAYERS + 1):
                magic = stream.peek(10)[:10]
                unpack = next((opener for mark, opener in UNPACKERS.items() if magic.startswith(mark)), None)
                if magic.startswith((*ZIP, SEVEN_ZIP)):
                    stream = seekable(stream, stack)
                    names = _members(stream)
                    if names is None:  # a workbook
                        break
                    inner = _open_member(path, stream, _pick(path, member, names), packed, stack)
                    used = lambda: packed  # noqa: E731  (archives are not read from front to back)
                elif member:
                    raise StudyError(f"{path}: no such file or folder.")
                elif unpack:
                    inner = unpack(stream)
                else:
                    break
                stream, member = io.BufferedReader(_Metered(path, stack.enter_context(inner), used)), None
            else:
                raise StudyError(f"{path}: archive nesting is over the limit of {limits.LAYERS} layers.")
        yield stream


def seekable(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    if stream.seekable():
        return stream
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def _pick(path: Path, member: str | None, names: list[str]) -> str:
    if member is None and len(names) != 1:
        raise StudyError(f"{path}: an archive inside an archive must hold one file. Unpack it first.")
    if member is not None and member not in names:
        raise StudyError(f"{path}: no such file in the archive, which holds {', '.join(names[:8])}.")
    return member or names[0]


def _open_member(path: Path, file: Any, member: str, packed: int, stack: ExitStack) -> IO[bytes]:
    if file.peek(6).startswith(SEVEN_ZIP):
        from .seven_zip import extract

        return extract(path, file, member, packed, stack.enter_context(tempfile.TemporaryFile()))
    archive = zipfile.ZipFile(file)
    entry = next(entry for entry in archive.infolist() if PurePosixPath(entry.filename).as_posix() == member)
    limits.check_unpacked(path, entry.file_size, min(packed, entry.compress_size))
    return archive.open(entry)


def _members(file: IO[bytes]) -> list[str] | None:
    magic = file.read(6)
    file.seek(0)
    names = None
    if magic.startswith(ZIP):
        with zipfile.ZipFile(file) as archive:
            names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
    elif magic == SEVEN_ZIP:
        from .seven_zip import members

        names = members(file)
    file.seek(0)
    return None if names is None or WORKBOOK in names else _visible(names)


def _visible(names: list[str]) -> list[str]:
    """Leave out what systems add (`.DS_Store`, `__MACOSX`) and names that point out of the archive."""
    return sorted(
        name.as_posix()
        for name in map(PurePosixPath, names)
        if not any(part.startswith((".", "/", "__MACOSX", "~$")) or ":" in part for part in name.parts)
    )


class _Metered(io.RawIOBase):
    """An unpacking stream that stops at the size limit, given how many packed bytes have been used."""

    def __init__(self, path: Path, source: IO[bytes], packed: Callable[[], int]) -> None:
        self.path, self.source, self.packed = path, source, packed
        self.ahead, self.size = io.BytesIO(), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self.ahead.readinto(buffer):
            return count
        chunks = []
        with refusing(self.path, "archive"):
            while chunk := self.source.read(CHUNK):
                chunks.append(chunk)
                self.size += len(chunk)
                limits.check_unpacked(self.path, self.size, self.packed())
                # What looks like a bomb is read on at once: parsing it up to the limit would be slow.
                if self.size <= limits.RATIO * self.packed():
                    break
        self.ahead = io.BytesIO(b"".join(chunks))
        return self.ahead.readinto(buffer)
