"""The cache of an imported run, which another processor may have computed in another precision."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from lib.cache import Cache, Entry, asked_precision, read_entry


@dataclass
class ImportedCache(Cache):
    """Unless a precision is asked for, the export's entries serve. Each says which precision made it."""

    made_in: str = ""

    def step(self, name: str, work: Callable[..., dict | None], *inputs: Any, shared: bool = False) -> Entry:
        if self.made_in != self.precision() and not asked_precision():
            key = replace(self, precision=lambda: self.made_in).key(work, inputs)
            for entry in filter(None, map(read_entry, self.folder.glob(f"*-{key[:16]}"))):
                self.on_use(entry)
                return entry
        return super().step(name, work, *inputs, shared=shared)
