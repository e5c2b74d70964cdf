"""The published run's data, cut from an archive of invented pages."""

import csv
import io
import json
import tarfile
from pathlib import Path

import pytest

from lib import StudyError
from question_study.files import crawl
from question_study.files.readers import Question, read_pairs, read_questions
from question_study.runs.planning import Plan, Request

ARCHIVE, PAIRS = "stackoverflow-2018.tar.gz", "quora_duplicate_questions.tsv"
WANTED = [
    Question("7", 'Why is "a < b" false?', "<p>Later\r\ntext</p>", ("c", "c++")),
    Question("12", "Page ten wins", "<p>x</p>", ("go",)),
    Question("30", "Café", "", ("r",)),
]


def item(key, title, active=1, body="", tags=("r",)):
    return {"question_id": key, "title": title, "body": body, "tags": tags, "last_activity_date": active}


def archive(pages):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as file:
        for name, content in pages.items():
            member = tarfile.TarInfo(f"top/res/stackoverflow/{name}")
            member.size = len(body := content if isinstance(content, bytes) else json.dumps(content).encode())
            file.addfile(member, io.BytesIO(body))
    return packed.getvalue()


PAGES = {
    "html/10.json": {
        "items": [item(12, "Page ten wins", 5, "<p>x</p>", ["go"]), item(7, "Old", 1), item(99, "Not listed")]
    },
    "html/2.json": {
        "error_id": 502,
        "error_name": "throttle_violation",
        "error_message": "too many requests",
    },
    "html/9.json": {
        "items": [
            item(12, "Page nine loses", 5),
            item(30, "Caf&#233;"),
            item(7, "Why is &quot;a &lt; b&quot; false?", 2, "<p>Later\r\ntext</p>", ["c", "c++"]),
        ]
    },
    "html/model.pickle": b"\x80\x04 never read",
    "text/1.json": b"not JSON",
}


@pytest.fixture(autouse=True)
def listed(monkeypatch):
    monkeypatch.setattr(crawl, "ids", lambda: ["7", "12", "30"])
    monkeypatch.setattr(crawl, "DIGEST", crawl.digest(WANTED))
    monkeypatch.setattr(crawl, "PAIR_ROWS", 2)


@pytest.fixture
def served(server, monkeypatch):
    server.bodies[ARCHIVE] = archive(PAGES)
    monkeypatch.setattr("question_study.files.downloads.check_in_place", lambda *_: None)
    return server


def test_laptop_downloads_the_crawl_and_one_size_of_glove(served, tmp_path):
    run = Plan(Request(tmp_path, profile="laptop")).prepare()
    assert sorted(served.asked) == sorted(
        [ARCHIVE, PAIRS, "glove.6B.50d.txt.gz", "banking77-train.csv", "banking77-test.csv"]
    )
    assert [*read_questions(Path(run.sources["questions"].path))] == WANTED
    assert Plan(Request(tmp_path)).profile == "sample"
    run.save()
    assert Plan(Request(tmp_path)).prepare().sources == run.sources and len(served.asked) == 5


def test_a_run_goes_on_without_banking77_and_tries_it_again_next_time(served, tmp_path):
    served.faults["banking77-train.csv"] = 503
    run = Plan(Request(tmp_path, profile="laptop")).prepare((said := []).append)
    assert "banking77-train" not in run.sources and "leaves out its section" in said[-1]
    served.faults.clear()
    assert {"banking77-train", "banking77-test"} <= {
        *Plan(Request(tmp_path, profile="laptop")).prepare().sources
    }


def test_a_run_stops_without_quoras_file_and_offers_no_copy_that_it_would_refuse(served, tmp_path):
    served.faults[PAIRS] = 503
    with pytest.raises(StudyError, match=f"{PAIRS} could not be downloaded") as caught:
        Plan(Request(tmp_path, profile="laptop")).prepare()
    assert "QQP" not in str(caught.value)


def test_a_folder_with_the_archive_serves_and_only_the_first_pairs_are_read(served, tmp_path):
    (data := tmp_path / "given").mkdir()
    for name in (ARCHIVE, "glove.6B.50d.txt.gz"):
        (data / name).write_bytes(served.bodies[name])
    rows = [("id", "qid1", "qid2", "question1", "question2", "is_duplicate")]
    rows += [(n, 2 * n, 2 * n + 1, f'Two\nlines, "é" {n}?', "B?", 1) for n in range(4)]
    with (data / PAIRS).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t").writerows(rows)

    def first_questions(**asked):
        run = Plan(Request(tmp_path, data=data, **asked)).prepare()
        return [pair.question1 for pair in read_pairs(Path(run.sources["pairs"].path))]

    assert first_questions() == ['Two lines, "é" 0?', 'Two lines, "é" 1?'] and served.asked == []
    for name in (
        "Questions.csv",
        "Tags.csv",
    ):  # StackSample, which the user goes on using, with all the pairs
        (data / name).write_bytes(served.bodies[name])
    with pytest.warns(UserWarning, match="not UTF-8"):
        assert len(first_questions()) == 4


def test_paper_keeps_stacksample_and_the_published_run_never_takes_it(served, tmp_path):
    assert "questions" in Plan(Request(tmp_path, profile="paper")).to_fetch
    (raw := tmp_path / "data" / "raw").mkdir(parents=True)
    (raw / "Questions.csv").write_text("Id,Title,Body\n80,Why?,x\n")
    (raw / "Tags.csv").write_text("Id,Tag\n80,sql\n")
    assert "crawl" not in Plan(Request(tmp_path, profile="laptop")).to_fetch
    assert "crawl" in Plan(Request(tmp_path, "reference", "laptop", is_published=True)).to_fetch


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (archive({"html/1.json": PAGES["html/10.json"]}), "lacks 1 of the 3"),
        (archive(PAGES)[:-60], "cut short"),
    ],
    ids=["a question is missing", "cut short"],
)
def test_an_archive_that_is_not_whole_is_refused(tmp_path, content, message):
    (tmp_path / ARCHIVE).write_bytes(content)
    with pytest.raises(StudyError, match=message):
        crawl.questions_in(tmp_path / ARCHIVE, tmp_path / "raw", pytest.fail)
    assert not [*tmp_path.rglob("*.csv")]


def test_other_texts_under_the_same_ids_are_pointed_out(tmp_path):
    (tmp_path / ARCHIVE).write_bytes(archive(PAGES | {"html/11.json": {"items": [item(30, "Edited", 9)]}}))
    crawl.questions_in(tmp_path / ARCHIVE, tmp_path / "raw", (said := []).append)
    assert "not its texts or tags" in said[0]
