"""One member of a 7z archive, unpacked to a nameless temporary file, so that its name is never a path."""

from pathlib import Path, PurePosixPath
from typing import IO, Any

import py7zr
from py7zr.io import NullIO, WriterFactory

from . import limits


class _Sink(NullIO, WriterFactory):
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    def create(self, filename: str) -> "_Sink":
        return self

    def write(self, data: Any) -> int:
        return self.file.write(data)


def members(file: Any) -> list[str]:
    with py7zr.SevenZipFile(file) as archive:
        return [entry.filename for entry in archive.list() if not entry.is_directory]


def extract(path: Path, file: Any, member: str, packed: int, into: IO[bytes]) -> IO[bytes]:
    with py7zr.SevenZipFile(file) as archive:
        # Members are packed as one block, so reaching one can mean unpacking all.
        limits.check_unpacked(path, sum(entry.uncompressed for entry in archive.list()), packed)
        name = next(name for name in archive.getnames() if PurePosixPath(name).as_posix() == member)
        archive.extract(targets=[name], factory=_Sink(into))
    into.seek(0)
    return into
