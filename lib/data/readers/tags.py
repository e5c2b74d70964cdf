"""A question's tags, from one cell or from StackSample's second file."""

import json
import re
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from lib.errors import StudyError

from .archives import on_disk, siblings
from .columns import cell_id, cell_text, spelling
from .locating import locate, named
from .tables import open_table

SEPARATOR = re.compile(r"[|,;\r\n]")
QUOTED = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,'"][^,]*)""")


def split_tags(cell: Any, spaces_split: bool = True) -> tuple[str, ...]:
    """Tags in file order. Only separators go: `c#`, `.net` and `null` stay as they are."""
    if isinstance(cell, str) and cell.startswith('["'):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    if isinstance(cell, list):
        tags = [cell_text(tag.get("name") if isinstance(tag, dict) else tag) for tag in cell]
    else:
        text = cell_text(cell).strip()
        if text.startswith("&lt;"):
            text = text.replace("&lt;", "<").replace("&gt;", ">")
        if text.startswith("<") and text.endswith(">"):
            tags = re.split(r">[\s,]*<", text[1:-1])
        elif text[:1] + text[-1:] in ("[]", "{}"):  # a printed list, or Stack Overflow's `[a] [b]`
            tags = ["".join(parts) for parts in QUOTED.findall(re.sub(r"\]\s*\[", ",", text[1:-1]))]
        elif SEPARATOR.search(text) or not spaces_split:
            tags = SEPARATOR.split(text)
        else:
            tags = text.split()
    return tuple(dict.fromkeys(filter(None, map(str.strip, tags))))


def spaces_split(cells: list[Any]) -> bool:
    """False once a cell such as `machine learning, python` shows that tags here hold spaces."""
    return not any(" " in tag for cell in cells for tag in split_tags(cell))


def tags_file(questions: Path) -> Path | None:
    """Tags.csv beside the questions; for `2016-Questions.csv`, rather `2016-Tags.csv`."""
    files = siblings(questions)
    stem = re.sub("questions", "Tags", on_disk(questions).name.split(".")[0], flags=re.I)
    found = ("Tags" in stem and named(files, stem)) or named(files, "Tags")
    # Of a packed and an unpacked copy, take the one that is saved like the questions.
    found.sort(key=lambda file: file.suffix != on_disk(questions).suffix)
    return locate(found[0])[0] if found else None


def read_tags(path: Path, dropped: Counter[str]) -> dict[str, tuple[str, ...]]:
    """Each id's tags. Shared strings keep StackSample's 3.75 million rows small."""
    skipped: Counter[str] = Counter()
    table = open_table(path, skipped)
    table.require("id", "tags")
    names = set(map(spelling, table.header))
    if "count" in names:
        raise StudyError(f"{path}: this lists a site's tags and their counts, not each question's tags.")
    tags: dict[str, tuple[str, ...]] = {}
    parsed: dict[str, tuple[str, ...]] = {}
    for record in table.records:
        key, cell = cell_id(record.get("id")), cell_text(record.get("tags"))
        if cell not in parsed:
            parsed[cell] = tuple(map(sys.intern, split_tags(cell, spaces_split="tags" in names)))
        known = tags.get(key)
        tags[key] = parsed[cell] if known is None else tuple(dict.fromkeys(known + parsed[cell]))
    dropped.update({f"{reason} (tags file)": count for reason, count in skipped.items()})
    return tags
