import csv
import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lib import StudyError
from question_study.course import contest
from question_study.files.readers import read_questions
from question_study.runs.run import records_of

ANSWERS = 'id,tags\n1,"[""git"", ""c#""]"\n2,"[""sql""]"\n3,"[""r""]"\n'
# Of the four true tags it has `git` and `r`. `c#` is only its sixth guess, and question 2 has no answer.
ROWS = [
    (1, tag, p)
    for tag, p in zip(["c#", "a", "b", "git", "d", "e"], [0.1, 0.9, 0.8, 0.7, 0.6, 0.5], strict=True)
]
ROWS += [(3, "r", 0.2), (3, "r", 0.2)]
SUBMISSION = pd.DataFrame(ROWS, columns=["id", "tag", "probability"]).assign(title="A title")


def scores(ask, folder):
    (folder / "answers.csv").write_text(ANSWERS)
    printed = ask("contest", "score", folder, "--csv", folder / "in").out
    return {row["submission"]: row for row in csv.DictReader(io.StringIO(printed))}


def test_a_contest_hides_its_test_and_is_never_drawn_over(tmp_path, ask, splits):
    for name in "ab":
        ask("contest", "make", tmp_path / name, f"--workspace={tmp_path}")
    train, test, answers = (
        pd.read_csv(tmp_path / "a" / f"{name}.csv") for name in ("train", "test", "answers")
    )
    assert [*test] == ["id", "title", "body"] and test["id"].equals(answers["id"])
    assert len(train) + len(test) == sum(map(len, splits.values()))
    assert train.merge(test, on=["title", "body"]).empty  # different questions may have the same title
    assert sorted(test["title"]) == sorted(splits["test"].table["title"])
    assert not test["title"].equals(pd.read_csv(tmp_path / "b" / "test.csv")["title"])
    assert [[*row.tags] for row in read_questions(tmp_path / "a" / "train.csv")] == [
        *map(json.loads, train["tags"])
    ]
    assert "left as it is" in ask("contest", "make", tmp_path / "a", f"--workspace={tmp_path}", code=2).err


def test_a_contest_hides_nothing_that_the_published_tagger_learned_from(tmp_path, splits):
    with np.load(records_of("reference") / "ids.npz") as published:
        ids = [str(published[f"tagging {split}"][0]) for split in ("train", "validation", "test")]
    table = splits["test"].table[:3].assign(id=ids)
    assert contest.make(tmp_path / "a", splits | {"test": replace(splits["test"], table=table)})[1] == 1
    assert [*pd.read_csv(tmp_path / "a" / "test.csv")["title"]] == [table["title"].iloc[2]]
    with pytest.raises(StudyError, match="learned from all"):
        contest.make(tmp_path / "b", splits | {"test": replace(splits["test"], table=table[:2])})


@pytest.mark.parametrize(
    ("rows", "note"),
    [
        ("1,7,0.9\n2,4,0.9\n3,0,0.9", "3 unknown tags"),
        ("1,git c#,0.9\n2,sql,0.9\n3,r,0.9", "such as 'git c#'"),
        ("1,git,0.9\n,c#,0.8\n2,sql,0.9\n3,r,0.9", "1 rows without an id"),
        ("1,git,1\n1,c#,2\n2,sql,1\n3,r,1", "not from 0 to 1"),
        ("0,git,0.9\n1,sql,0.9\n2,r,0.9", "1 unknown ids"),
    ],
)
def test_a_low_score_that_comes_from_the_files_form_has_a_note(tmp_path, ask, rows, note):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "ada.csv").write_text(f"id,tag,probability\n{rows}\n")
    assert note in scores(ask, tmp_path)["ada"]["notes"]


@pytest.mark.parametrize(
    "save",
    [
        lambda rows, path: rows.to_csv(path, index=False),
        lambda rows, path: rows.to_csv(path, index=False, sep=";", decimal=",", encoding="utf-8-sig"),
        lambda rows, path: rows.rename(columns=str.upper).assign(TAG=rows["tag"].str.upper()).to_csv(path),
        lambda rows, path: rows.to_csv(path, index=False, sep="\t", encoding="utf-16"),
        lambda rows, path: path.write_text("My tags\n\n" + rows.to_csv(index=False).replace("\n", "\n\n")),
        lambda rows, path: rows.to_excel(path.with_suffix(".xlsx"), index=False),
    ],
)
def test_a_submission_is_scored_on_its_five_likeliest_tags_however_it_was_saved(tmp_path, ask, save):
    (tmp_path / "in").mkdir()
    save(SUBMISSION, tmp_path / "in" / "ada.csv")
    row = scores(ask, tmp_path)["ada"]
    assert (row["recall_at_5"], row["notes"]) == (
        "0.5",
        "4 unknown tags, such as 'a'; 1 questions unanswered",
    )


def test_the_best_comes_first_and_a_broken_file_gets_a_note(tmp_path, ask):
    (returned := tmp_path / "in").mkdir()
    SUBMISSION.to_csv(returned / "ada.csv")
    (returned / "=bo.csv").write_text("id,tag,probability\n1,git,1\n1,c#,1\n2,sql,1\n3,,\n9,r,1\n")
    (returned / "cy.csv").write_text("id,tag\n1,git\n")
    (returned / "di.csv").write_text("id,tag,probability\n1,git,high\n")
    rows = scores(ask, tmp_path)
    assert {name: row["recall_at_5"] for name, row in rows.items()} == {
        "'=bo": "0.75",
        "ada": "0.5",
        "cy": "",
        "di": "",
    }
    assert [*rows][:2] == ["'=bo", "ada"] and rows["ada"]["less_first"] == "-0.25"
    assert "probability" in rows["cy"]["notes"] and "'high'" in rows["di"]["notes"]
