"""The published run's data, cut from the files as they are downloaded: a crawl of Stack Overflow, and Quora's pairs."""

import csv
import html
import io
import json
import re
import tarfile
from collections.abc import Callable, Iterable
from functools import cache
from itertools import islice
from pathlib import Path

from lib import StudyError, storage
from lib.keys import plain_digest
from lib.markup import fold
from lib.store import checksum
from question_study.files.readers import read_questions
from question_study.files.readers.archives import open_bytes, refusing

IDS = Path(__file__).with_name("question_ids.txt")
DIGEST = "d8ba7828aa256bbe4513d1c241f42e1d6ba9daf03574fe5023da3a0d338c09d5"
PAGE = re.compile(r"[^/]+/res/stackoverflow/html/(\d+)\.json")
LARGEST_PAGE = 50_000_000  # bytes; a page has 30 questions
PAIR_ROWS = 380_000


@cache
def ids() -> list[str]:
    return IDS.read_text(encoding="utf-8").split()


def digest(questions: Iterable[tuple]) -> str:
    """Of (id, title, body, tags). GitHub doesn't promise an archive's bytes, so this is what is checked."""
    return plain_digest(
        [[key, fold(title), fold(body), sorted(tags)] for key, title, body, tags in questions]
    )


def begins_as_published(path: Path) -> bool:
    """Enough to tell a copy of the published questions from StackSample, whose files have the same names."""
    return [question.id for question in islice(read_questions(path, need_tags=False), 20)] == ids()[:20]


def questions_in(archive: Path, raw: Path, say: Callable[[str], None]) -> Path:
    """The listed questions as `Questions.csv` and `Tags.csv` under `raw`, written once for an archive."""
    if not (folder := _place(archive, raw)).is_dir():
        found = _latest_copies(archive)
        if missing := [key for key in ids() if key not in found]:
            raise StudyError(
                f"{archive} lacks {len(missing):,} of the {len(ids()):,} questions of the published run, such as "
                f"{missing[0]}. Remove it, and download it again."
            )
        rows = [
            (key, html.unescape(found[key]["title"]), found[key]["body"], found[key]["tags"]) for key in ids()
        ]
        if digest(rows) != DIGEST:
            say(
                f"{archive} has the published run's question ids, but not its texts or tags. Scores may differ."
            )
        with storage.lock(folder), storage.replacing(folder) as partial:
            partial.mkdir()
            _write(partial / "Questions.csv", [("Id", "Title", "Body"), *(row[:3] for row in rows)])
            _write(partial / "Tags.csv", [("Id", "Tag"), *((row[0], tag) for row in rows for tag in row[3])])
    return folder / "Questions.csv"


def first_pairs(path: Path, raw: Path) -> Path:
    """The file itself, or a copy of its first rows if it has more than the published run read."""
    if not path.name.startswith("quora"):  # GLUE's copy is shuffled, so its first rows are others
        return path
    if not (folder := _place(path, raw)).is_dir():
        with open_bytes(path) as stream, refusing(path, "file of pairs"):
            lines = io.TextIOWrapper(stream, "latin-1", newline="").readlines()  # keeps any bytes
            rows = csv.reader(lines, delimiter="\t")
            ends = [rows.line_num for row in rows if row]  # a question may hold line breaks
        with storage.lock(folder), storage.replacing(folder) as partial:
            partial.mkdir()
            if len(ends) > PAIR_ROWS + 1 and lines[0].startswith("id\t"):
                (partial / "quora.tsv").write_bytes("".join(lines[: ends[PAIR_ROWS]]).encode("latin-1"))
    return next(folder.iterdir(), path)


def _place(path: Path, raw: Path) -> Path:
    return raw / "published" / f"{path.name.partition('.')[0]}-{checksum(path):08x}"


def _latest_copies(archive: Path) -> dict[str, dict]:
    """Of a question's copies, the one last active, and on a tie that of the highest page. Only pages are read."""
    wanted, best = set(ids()), dict[str, tuple]()
    with refusing(archive, "archive"), tarfile.open(archive, "r|*") as members:
        for member in members:
            if (page := PAGE.fullmatch(member.name)) and member.isfile() and member.size < LARGEST_PAGE:
                for item in json.load(members.extractfile(member)).get("items", ()):  # type: ignore[arg-type]
                    key, rank = str(item["question_id"]), (item["last_activity_date"], int(page[1]))
                    if key in wanted and (key not in best or rank > best[key][0]):
                        best[key] = rank, {part: item[part] for part in ("title", "body", "tags")}
    return {key: item for key, (_, item) in best.items()}


def _write(path: Path, rows: Iterable[tuple]) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        csv.writer(file).writerows(rows)
