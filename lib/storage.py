"""Writing files so that a reader, a crash or a full disk never meets half of one."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a scratch path for a file or folder, which takes the place of `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial, old = (path.with_name(f".{kind}-{os.getpid()}-{path.name}") for kind in ("partial", "old"))
    try:
        yield partial
        if path.is_dir() and partial.is_dir():
            path.rename(old)
        partial.replace(path)
    finally:
        if old.exists() and not path.exists():  # it was interrupted between the two renames
            old.rename(path)
        remove(partial)
        remove(old)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def copy_folder(source: Path, target: Path) -> None:
    with lock(target), replacing(target) as partial:
        shutil.copytree(source, partial, ignore=shutil.ignore_patterns(".*.lock", ".partial-*", ".old-*"))


def as_text(cell: str) -> str:
    """A quote goes before what a spreadsheet would run as a formula."""
    return re.sub(r"^(?=[=+\-@\t\r])", "'", cell)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1) + "\n")


def read_json(path: Path, default: Any = None) -> Any:
    """The object in a JSON file, or `default` if it is missing or damaged."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError, RecursionError):
        return default
    return content if isinstance(content, dict) else default


def lock(path: Path) -> FileLock:
    """A lock on `path` between processes. The system releases it if its holder is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.with_name(f".{path.name}.lock"))


def commit_of(checkout: Path) -> str | None:
    """The commit that a checkout stands at. An installed package has none."""
    if not (checkout / ".git").exists():
        return None
    try:
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40"]
        return subprocess.check_output(command, cwd=checkout, text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        return None
