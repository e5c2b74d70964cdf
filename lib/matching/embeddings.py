"""Texts' vectors on disk, so that neither another step nor a resumed one encodes a text again."""

import hashlib
import sqlite3
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lib.context import current, release_memory


@dataclass
class VectorStore:
    """It holds no text, only hashes. Whatever can't be read or written is encoded again."""

    path: Path | None

    def get(self, texts: Iterable[str]) -> dict[str, np.ndarray]:
        """The step is charged the time that these vectors took, whoever computed them."""
        release_memory()  # a model is opened next, for the texts that are not found
        found, context = {}, current()
        for table in self._opened():
            with self._forgiving():
                for text in texts:
                    match table.execute(
                        "SELECT * FROM vectors WHERE key = ?", [key := _key(text)]
                    ).fetchone():
                        case (_, bytes(content), checksum) if checksum == zlib.crc32(key + content):
                            seconds, cpu_seconds, *_ = np.frombuffer(content, np.float32, 2).tolist()
                            found[text] = np.frombuffer(content, np.float32, offset=8)
                            context.shared_seconds += seconds
                            context.shared_cpu_seconds += cpu_seconds
        return found

    def put(self, texts: list[str], vectors: np.ndarray, seconds: float, cpu_seconds: float) -> None:
        each = struct.pack("ff", seconds / len(texts), cpu_seconds / len(texts))
        rows = ((_key(text), each + vector.tobytes()) for text, vector in zip(texts, vectors, strict=True))
        for table in self._opened():
            with self._forgiving(), table:
                table.execute("CREATE TABLE IF NOT EXISTS vectors (key PRIMARY KEY, content, checksum)")
                sealed = ((key, content, zlib.crc32(key + content)) for key, content in rows)
                table.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", sealed)

    def _opened(self) -> Iterator[sqlite3.Connection]:
        if self.path and self.path.parent.is_dir():
            with closing(sqlite3.connect(self.path, timeout=60)) as table:
                yield table

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError:  # still empty, busy, or the disk is full
            pass
        except sqlite3.DatabaseError:  # damaged
            Path(str(self.path)).write_bytes(b"")


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()[:16]
