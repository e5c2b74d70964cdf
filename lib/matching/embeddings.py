"""Texts' vectors on disk, so that neither another step nor a resumed one encodes a text again."""

import hashlib
import sqlite3
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lib.context import Timer, current, release_memory


@dataclass
class VectorStore:
    """It holds no text, only hashes. Whatever can't be read or written is encoded again."""

    path: Path | None

    def get(self, texts: list[str]) -> dict[str, np.ndarray]:
        """The step is charged the time that these vectors took, whoever computed them."""
        found, context = {}, current()
        with self._table() as table:
            for text in texts:
                match table.execute("SELECT * FROM vectors WHERE key = ?", [_key(text)]).fetchone():
                    case (bytes(key), bytes(content), checksum) if checksum == zlib.crc32(key + content):
                        seconds, cpu_seconds = struct.unpack_from("ff", content)
                        found[text] = np.frombuffer(content, np.float32, offset=8)
                        context.shared_seconds += seconds
                        context.shared_cpu_seconds += cpu_seconds
        if len(found) < len(texts):  # a model is opened next
            release_memory()
        return found

    def add(self, texts: list[str], encode: Callable[[list[str]], np.ndarray]) -> dict[str, np.ndarray]:
        """Encode these texts, and keep their vectors with the time that each took."""
        with (timer := Timer()).running():
            vectors = dict(zip(texts, encode(texts), strict=True))
        times = struct.pack("ff", timer.seconds / len(texts), timer.cpu_seconds / len(texts))
        with self._table() as table:
            table.execute("CREATE TABLE IF NOT EXISTS vectors (key PRIMARY KEY, content, checksum)")
            for text, vector in vectors.items():
                key, content = _key(text), times + vector.tobytes()
                checksum = zlib.crc32(key + content)
                table.execute("REPLACE INTO vectors VALUES (?, ?, ?)", [key, content, checksum])
        return vectors

    @contextmanager
    def _table(self) -> Iterator[sqlite3.Connection]:
        path = self.path if self.path and self.path.parent.is_dir() else ":memory:"
        try:
            with closing(sqlite3.connect(path, timeout=60)) as table, table:
                yield table
        except sqlite3.OperationalError:  # still empty, busy, or the disk is full
            pass
        except sqlite3.DatabaseError:  # damaged
            Path(path).write_bytes(b"")


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()[:16]
