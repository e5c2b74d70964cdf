"""A tagging contest for a class: a hidden split, and a leaderboard of what the students hand in."""

import html
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from lib import StudyError, storage
from lib.data import Questions
from lib.stats import Estimate, ratio
from lib.tagging.metrics import TOP
from question_study.course.examining import authored_files
from question_study.files.readers.columns import cell_id, cell_text, find_columns, positions
from question_study.files.readers.locating import file_format
from question_study.files.readers.tables import GRIDS
from question_study.runs import identities
from question_study.runs.run import records_of

FILES = ("train.csv", "test.csv", "answers.csv")


def make(folder: Path, splits: dict[str, Questions]) -> tuple[int, int]:
    """Return how many questions are for training and for the test.

    The test is the run's own, less any question from which the published tagger learned or took its settings.
    """
    if there := [name for name in FILES if (folder / name).exists()]:
        raise StudyError(f"{folder} has a {there[0]} already, which is left as it is. Name another folder.")
    known = set(splits["train"].tags)
    with np.load(records_of("reference") / identities.FILE) as published:
        learned = {str(key) for split in ("train", "validation") for key in published[f"tagging {split}"]}
    posts = pd.concat(part.table for part in splits.values()).sample(frac=1)
    posts["hidden"] = (posts["split"] == "test") & ~posts["id"].isin(learned)
    posts = posts.sort_values("hidden", ascending=False, kind="stable")
    if not (cut := int(posts["hidden"].sum())):
        raise StudyError("The published tagger learned from all of this run's test. Use --name reference.")
    table = pd.DataFrame({"id": range(1, len(posts) + 1)})
    table["title"] = [storage.as_text(title) for title in posts["title"]]
    table["body"] = [f"<p>{html.escape(text, quote=False)}</p>" for text in posts["text"]]
    table["tags"] = [
        json.dumps([t for t in tags if t in known], ensure_ascii=False) for tags in posts["tags"]
    ]
    test, train = table[:cut], table[cut:]
    for name, rows in zip(FILES, (train, test.drop(columns="tags"), test[["id", "tags"]]), strict=True):
        storage.write_text(folder / name, rows.to_csv(index=False, lineterminator="\n"))
    return len(train), len(test)


def score(folder: Path, returned: Path) -> list[tuple[str, Estimate, str]]:
    """Each submission's name, its recall at 5 and a note, the best first."""
    if not (path := folder / "answers.csv").is_file():
        raise StudyError(f"{folder} has no answers.csv. `question-study contest make` writes one.")
    try:
        truth = _tags_by_id(path)
        taught = _tags_by_id(path) if (path := folder / "train.csv").is_file() else {}
    except (ValueError, TypeError) as error:
        raise StudyError(f"{path} is not as `contest make` wrote it ({error}).") from error
    totals, found = np.array([*map(len, truth.values())]), []
    known = set[str]().union(*truth.values(), *taught.values())
    for name, file in _submissions(returned, folder).items():
        try:
            offered, notes = _offered(file, known)
            hits = np.array([len(tags.intersection(offered.get(key, ()))) for key, tags in truth.items()])
            counts = {"questions unanswered": truth.keys() - offered, "unknown ids": offered.keys() - truth}
            notes += [f"{len(keys):,} {what}" for what, keys in counts.items() if keys]
            if not truth.keys() & offered:
                raise StudyError("none of its ids is in test.csv")
            found.append((name, ratio(hits, totals), "; ".join(notes)))
        except StudyError as error:
            found.append((name, Estimate.missing("not read"), str(error).removeprefix(f"{file}: ")))
    return sorted(found, key=lambda row: -np.nan_to_num(row[1].value, nan=-1))


def _tags_by_id(path: Path) -> dict[str, set[str]]:
    return {key: {*map(_spelled, json.loads(tags))} for key, tags in _columns(path, "id", "tags") if key}


def _submissions(returned: Path, folder: Path) -> dict[str, Path]:
    ours = {(folder / name).resolve() for name in FILES}
    found = {Path(returned.name): returned} if returned.is_file() else authored_files(returned)
    files = {place: path for place, path in found.items() if path.resolve() not in ours}
    if not files:
        raise StudyError(f"{returned} holds no submission.")
    short = {path: place.with_suffix("").as_posix() for place, path in files.items()}
    uses = Counter(short.values())
    return {name if uses[name] == 1 else name + path.suffix: path for path, name in short.items()}


def _offered(file: Path, known: set[str]) -> tuple[dict[str, list[str]], list[str]]:
    """Each question's five likeliest tags, and notes on the file. Of equal ones, the first in the file count."""
    rows = pd.DataFrame(_columns(file, "id", "tags", "probability"), columns=["id", "tag", "probability"])
    rows["tag"] = rows["tag"].map(_spelled)
    rows = rows[rows["tag"] != ""]
    numbers = pd.to_numeric(rows["probability"].str.replace(",", "."), errors="coerce")
    if len(odd := rows[numbers.isna()]):
        raise StudyError(f"the probability {odd['probability'].iloc[0][:20]!r} is no number")
    ranked = rows.assign(probability=numbers).sort_values("probability", ascending=False, kind="stable")
    top = ranked[ranked["id"] != ""].drop_duplicates(["id", "tag"]).groupby("id").head(TOP)
    notes = []
    if without_id := (rows["id"] == "").sum():
        notes.append(f"{without_id:,} rows without an id are left out")
    if unknown := sorted({*top["tag"]} - known):
        notes.append(f"{len(unknown):,} unknown tags, such as {unknown[0][:20]!r}")
    if not numbers.between(0, 1).all():
        notes.append("its probabilities are not from 0 to 1, and the highest count")
    return top.groupby("id")["tag"].agg(list).to_dict(), notes


def _columns(file: Path, *wanted: str) -> list[list[str]]:
    """The id, and the text of the other columns, of each row."""
    if (kind := file_format(file)) not in GRIDS:
        raise StudyError(f"{file}: it is no table. Hand in what `tag --csv` prints")
    rows = GRIDS[kind](file)
    roles = find_columns(header := next(rows))
    places = [roles.get(name) or positions(name, header) for name in wanted]
    if lacking := [name for name, place in zip(wanted, places, strict=True) if len(place) != 1]:
        raise StudyError(f"{file}: it needs one column for the {lacking[0]}. Hand in what `tag --csv` prints")
    cells = ([row[place] if place < len(row) else "" for (place,) in places] for row in rows if row != header)
    return [[cell_id(key), *map(cell_text, rest)] for key, *rest in cells]


def _spelled(tag: str) -> str:
    """Without case, and without the quote that keeps a spreadsheet from running it."""
    return tag.strip().removeprefix("'").casefold()
