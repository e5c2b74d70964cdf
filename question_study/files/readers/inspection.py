"""What a file holds, and which files reading it depends on."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from lib import StudyError
from lib.markup import plain_text

from .archives import on_disk
from .decoding import encoding_of
from .dump import is_dump, links_file
from .locating import file_format, is_txt, locate
from .pair_rows import Pair, read_pairs
from .question_rows import EMPTY_LIST, Question, read_questions
from .tables import open_table
from .tags import NoTags, tags_file
from .vectors import looks_like_vectors, read_vectors


def inspect_file(path: Path, head: int) -> dict[str, Any]:
    """The file's kind and encoding, its counts of usable and dropped rows, and its first records."""
    dropped, head, file = Counter[str](), min(max(head, 0), sys.maxsize), locate(path)[0]
    if looks_like_vectors(file):
        words = iter(read_vectors(path, dropped)[0])
        found = _summary("vectors", words, head, dropped, lambda word: {"word": word})
    elif open_table(path, Counter()).holds_pairs():
        found = _summary("pairs", read_pairs(path, dropped), head, dropped, Pair._asdict)
    else:
        need_tags = _has_tags(path)
        found = _summary(
            "questions", read_questions(path, dropped, need_tags=need_tags), head, dropped, _shown
        )
        found["tagged"] = need_tags
    return found | {"encoding": None if file_format(file) in ("xlsx", "parquet") else encoding_of(file)}


def _has_tags(path: Path) -> bool:
    dropped: Counter[str] = Counter()
    try:
        return any(question.tags for question in read_questions(path, dropped))
    except StudyError as error:
        if isinstance(error, NoTags) or dropped["no tags"] or dropped[EMPTY_LIST]:
            return False
        raise


def _summary(kind: str, rows: Iterator, head: int, dropped: Counter[str], show: Callable) -> dict[str, Any]:
    records = [show(row) for row in islice(rows, head)]
    count = len(records) + sum(1 for _ in rows)
    return {"kind": kind, "rows": count, "dropped": dict(dropped), "head": records}


def _shown(row: Question) -> dict[str, Any]:
    return {"id": row.id, "title": row.title, "text": plain_text(row.body), "tags": list(row.tags)}


def source_files(path: Path) -> list[Path]:
    """Every file on disk that reading `path` depends on, the main one first."""
    files = locate(path)
    if is_txt(files[0]) and looks_like_vectors(files[0]):  # to search these for a header is slow
        return [on_disk(files[0])]
    second = links_file(files[0]) if is_dump(path) else tags_file(open_table(path, Counter()))
    return list(dict.fromkeys(on_disk(file) for file in [*files, second] if file))
