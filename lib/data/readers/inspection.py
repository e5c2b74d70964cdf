"""What a file holds, and which files reading it depends on."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from .archives import on_disk
from .dump import is_dump, links_file
from .locating import locate
from .markup import plain_text
from .pairs import read_pairs
from .questions import is_list, read_questions, separate_tags
from .tables import open_table
from .vectors import looks_like_vectors, vector_batches


def inspect_file(path: Path, head: int) -> dict[str, Any]:
    """The file's kind, its counts of usable and dropped rows, and its first records."""
    dropped: Counter[str] = Counter()
    rows: Iterator[Any]
    head = max(head, 0)
    if looks_like_vectors(path):
        kind, rows = "vectors", (word for words, _ in vector_batches(path, dropped) for word in words)
        records = [{"word": word} for word in islice(rows, head)]
    elif (table := open_table(path, Counter())).holds_pairs() and not is_list(table):
        kind, rows = "pairs", read_pairs(path, dropped)
        records = [pair._asdict() for pair in islice(rows, head)]
    else:
        kind, rows = "questions", read_questions(path, dropped, need_tags=not is_list(table))
        records = [
            {"id": key, "title": title, "text": plain_text(body), "tags": list(tags)}
            for key, title, body, tags in islice(rows, head)
        ]
    count = len(records) + sum(1 for _ in rows)
    return {"kind": kind, "rows": count, "dropped": dict(dropped), "head": records}


def source_files(path: Path) -> list[Path]:
    """Every file on disk that reading `path` depends on, the main one first."""
    files = locate(path)
    second = links_file(files[0]) if is_dump(path) else separate_tags(open_table(path, Counter()))
    return list(dict.fromkeys(on_disk(file) for file in [*files, second] if file))
