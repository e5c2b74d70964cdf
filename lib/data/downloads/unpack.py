"""From a finished download to a checked file in the layout that the readers expect."""

import csv
import hashlib
import io
import os
import shutil
import zipfile
import zlib
from pathlib import Path

from lib.data.downloads.retry import DAMAGED, SourceError
from lib.data.downloads.table import File, Source


def install(file: File, source: Source, part: Path, folder: Path) -> Path:
    """Check and unpack `part`. Only a whole file ever gets its name in `folder`."""
    unpacked = part.with_name("unpacked")
    try:
        check_checksum(part, source.checksum)
        ready = part
        # Kaggle sends a zip or the plain file under the same name.
        if _starts_with(part, b"PK\x03\x04"):
            _unzip(part, source.members or (file.name,), unpacked)
            ready = unpacked
        if file.header:
            _check_rows(ready, file)
        with ready.open("rb+") as stream:
            os.fsync(stream.fileno())  # Otherwise a power cut can keep the name and lose the content.
        return ready.replace(folder / (file.name + (".gz" if _starts_with(ready, b"\x1f\x8b") else "")))
    except (ValueError, KeyError, EOFError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        part.unlink()
        raise SourceError(f"the download is damaged: {error}", DAMAGED) from error
    finally:
        unpacked.unlink(missing_ok=True)


def _starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(magic)) == magic


def check_checksum(path: Path, checksum: str) -> None:
    if not checksum:
        return
    algorithm, expected = checksum.split(":")
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, lambda: hashlib.new(algorithm, usedforsecurity=False))
    if digest.hexdigest() != expected:
        raise ValueError(f"wrong {algorithm} checksum")


def _check_rows(path: Path, file: File) -> None:
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))  # A question's body can be long.
    with path.open(encoding="latin-1", newline="") as stream:
        rows = csv.reader(stream, strict=True)
        if next(rows, None) != file.header.split(","):
            raise ValueError(f"its first line is not {file.header}")
        count = sum(1 for row in rows if row)
    if count != file.rows:
        raise ValueError(f"{count:,} rows instead of {file.rows:,}")


def _unzip(part: Path, members: tuple[str, ...], target: Path) -> None:
    with zipfile.ZipFile(part) as archive:
        if len(members) > 1:
            _join_glue(archive, members, target)
        else:
            with archive.open(members[0]) as packed, target.open("wb") as out:
                shutil.copyfileobj(packed, out)


def _join_glue(archive: zipfile.ZipFile, members: tuple[str, ...], target: Path) -> None:
    """GLUE split and shuffled Quora's rows and dropped the CSV quoting. This undoes all three."""
    lines: list[str] = []
    for member in members:
        with io.TextIOWrapper(archive.open(member), encoding="utf-8-sig", newline="\n") as stream:
            header = stream.readline()
            lines.extend(line for line in stream if line.strip())
    lines.sort(key=lambda line: int(line.partition("\t")[0]))
    with target.open("w", encoding="utf-8", newline="") as out:
        csv.writer(out, delimiter="\t").writerows(
            line.rstrip("\r\n").split("\t") for line in [header, *lines]
        )
