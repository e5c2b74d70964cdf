import base64
import csv
import errno
import gzip
import hashlib
import os
import shutil
import sys
import threading
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from filelock import FileLock

from lib.data.downloads import (
    check_in_place,
    describe,
    fetch,
    fetching,
    find,
    progress,
    reach,
    retry,
    transfer,
)
from lib.data.downloads.table import FILES
from lib.errors import StudyError

pytestmark = pytest.mark.usefixtures("server")

PAIRS = "quora_duplicate_questions.tsv"
GLOVES = ["glove-50", "glove-100", "glove-200", "glove-300"]
FAULTS = [404, 429, 503, "page", "unmarked page", "circle", "corrupt", "oversized", "cut", "stall", "silent"]


def finished(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_file())


def pair_rows(folder):
    with (folder / PAIRS).open(encoding="utf-8", newline="") as stream:
        return list(csv.reader(stream, delimiter="\t"))[1:]


def test_fetches_everything_after_saying_size_and_time(server, tmp_path):
    announced, said = describe(FILES, tmp_path), []
    fetch(FILES, tmp_path, said.append)
    assert said[: len(announced)] == announced
    assert describe(FILES, tmp_path) == []
    assert (tmp_path / "Questions.csv").read_bytes() == server.bodies["/questions/1"]
    assert (tmp_path / "Tags.csv").read_bytes() == server.bodies["/tags/0"]
    assert (tmp_path / PAIRS).read_bytes() == server.bodies["/pairs/0"]
    assert gzip.decompress((tmp_path / "glove.6B.50d.txt.gz").read_bytes()) == b"1 1\nthe 50\n"
    assert {body["fileName"] for body in server.posted} == {"Questions.csv", "Tags.csv"}
    assert not list(tmp_path.rglob("*.part"))


def test_a_complete_folder_is_left_alone(server, tmp_path):
    (tmp_path / "Tags.csv.gz").write_text("x")
    fetch(["tags"], tmp_path, pytest.fail)
    assert server.asked == []
    assert [path.name for path in tmp_path.iterdir()] == ["Tags.csv.gz"]


@pytest.mark.parametrize("fault", [429, 503, "corrupt", "unmarked page", "cut", "stall", "redirect"])
def test_a_passing_fault_is_retried(server, tmp_path, monkeypatch, fault):
    monkeypatch.setattr(transfer, "TIMEOUT", 0.3)
    server.scripts["/pairs/0"] = ["ok", fault, "ok"]
    fetch(["pairs"], tmp_path)
    assert (tmp_path / PAIRS).read_bytes() == server.bodies["/pairs/0"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_lasting_fault_moves_to_the_next_source(server, tmp_path, monkeypatch, fault):
    monkeypatch.setattr(transfer, "TIMEOUT", 0.2)
    server.scripts["/pairs/0"] = ["ok", fault]
    fetch(["pairs"], tmp_path)
    assert len(pair_rows(tmp_path)) == 3
    assert not list(tmp_path.rglob("*.part"))


def test_glue_is_joined_sorted_and_quoted(server, tmp_path):
    server.scripts["/pairs/0"] = [404]
    fetch(["pairs"], tmp_path)
    assert pair_rows(tmp_path) == [
        ["0", "1", "2", "A?", "B?", "1"],
        ["2", "3", "4", 'Is "C" hard?', "D?", "0"],
        ["10", "5", "6", '"Open quote?', "Café?", "0"],
    ]


def test_the_glove_zip_is_fetched_once_for_all_sizes(server, tmp_path):
    server.scripts["/glove-50/0"] = [404]
    fetch(GLOVES[:1], tmp_path)
    server.scripts.update({path: [404] for path in server.bodies})
    fetch(GLOVES, tmp_path)
    assert [find(name, tmp_path).read_text() for name in GLOVES] == [f"the {n[6:]}\n" for n in GLOVES]
    assert not list(tmp_path.rglob("*.part"))


@pytest.mark.parametrize("then", ["ok", "ignore range"])
def test_a_failed_download_leaves_no_file_and_goes_on_next_time(server, tmp_path, then):
    server.scripts.update({"/pairs/0": ["cut"], "/pairs/1": [404]})
    with pytest.raises(StudyError, match=r"(?s)was cut.*404.*By hand"):
        fetch(["pairs"], tmp_path)
    assert finished(tmp_path) == []
    server.scripts["/pairs/0"] = [then]
    server.asked.clear()
    fetch(["pairs"], tmp_path)
    assert (tmp_path / PAIRS).read_bytes() == server.bodies["/pairs/0"]
    assert [bool(start) for path, start in server.asked if path == "/pairs/0"] == [False, True]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"Id,Tag\n1,java\n", "1 rows instead of 2"),
        (b"Id,Name\n1,a\n2,b\n", "first line"),
        (b'Id,Tag\n1,java\n2,"py', "damaged"),
        (b"PK\x03\x04 and no more", "damaged"),
        (b"", "first line"),
    ],
)
def test_stacksample_is_checked_by_header_and_rows(server, tmp_path, body, cause):
    server.bodies["/tags/0"] = server.bodies["/tags/1"] = body
    with pytest.raises(StudyError, match=cause):
        fetch(["tags"], tmp_path)
    assert finished(tmp_path) == []


@pytest.mark.parametrize("fault", [403, 429, "page", "silent"])
def test_nothing_is_fetched_if_anything_is_out_of_reach(server, tmp_path, monkeypatch, fault):
    monkeypatch.setattr(reach, "DEADLINE", 0.5)
    server.scripts.update({f"/{name}/{i}": [fault] for name in ("questions", "tags") for i in (0, 1)})
    began = time.monotonic()
    with pytest.raises(StudyError) as caught:
        fetch(["pairs", "questions", "tags"], tmp_path)
    assert time.monotonic() - began < 1.5
    assert finished(tmp_path) == []
    for name in ("questions", "tags"):
        assert f"{FILES[name].by_hand} and put it in {tmp_path}" in str(caught.value)


def test_pauses_grow_and_follow_the_server_within_a_limit(monkeypatch):
    pauses, waits = [], iter([0, 0, 7, 3600, 0])
    monkeypatch.setattr(retry, "FIRST_PAUSE", 1)

    def busy():
        raise retry.SourceError("busy", retry.PASSING, next(waits))

    with pytest.raises(retry.SourceError):
        retry.retrying(busy, print, pause=pauses.append)
    assert pauses == [1, 2, 7, retry.LONGEST_PAUSE]


def test_retry_after_may_be_a_date(server):
    server.scripts["/pairs/0"], server.headers["Retry-After"] = (
        [429],
        formatdate(time.time() + 3600, usegmt=True),
    )
    with pytest.raises(retry.SourceError) as caught, transfer.ask(FILES["pairs"].sources[0]):
        pass
    assert caught.value.wait == pytest.approx(3600, abs=100)


@pytest.mark.parametrize("changed", [False, True])
def test_a_download_goes_on_only_if_the_file_is_still_the_same(server, tmp_path, changed):
    server.headers["ETag"] = '"first"'
    server.scripts.update({"/tags/0": ["cut"], "/tags/1": [404]})
    server.bodies["/tags/0"] = b"Id,Tag\n1,aaaaaaaaaaaaaaaaa\n2,python\n"
    with pytest.raises(StudyError):
        fetch(["tags"], tmp_path)
    server.scripts["/tags/0"], first = ["ok"], server.bodies["/tags/0"]
    server.bodies["/tags/0"] = second = first.replace(b"1,a", b"1,b")
    server.headers["ETag"] = '"second"' if changed else '"first"'
    fetch(["tags"], tmp_path)
    assert (tmp_path / "Tags.csv").read_bytes() == (second if changed else first)


def test_the_servers_own_hash_is_checked(server, tmp_path):
    right = base64.b64encode(hashlib.md5(server.bodies["/tags/0"]).digest()).decode()
    server.headers["x-goog-hash"] = f"crc32c=AAAAAA==, md5={right}"
    server.scripts.update({"/tags/0": ["corrupt"], "/tags/1": [404]})  # with the right header and row count
    with pytest.raises(StudyError, match="wrong md5"):
        fetch(["tags"], tmp_path)
    server.scripts["/tags/0"] = ["ok"]
    fetch(["tags"], tmp_path)
    assert finished(tmp_path) == ["Tags.csv"]


def test_a_file_in_place_is_checked(server, tmp_path):
    fetch(["pairs"], tmp_path)
    check_in_place(FILES, tmp_path, pytest.fail)
    (tmp_path / PAIRS).write_bytes(server.bodies["/pairs/0"].replace(b"A?", b"Z?"))
    with pytest.raises(StudyError, match="wrong sha256"):
        check_in_place(FILES, tmp_path, pytest.fail)
    (tmp_path / PAIRS).write_bytes(server.bodies["/pairs/0"][:-20])
    check_in_place(FILES, tmp_path, (said := []).append)
    assert "cut short or another copy" in said[0]


def test_the_space_needed_includes_the_zip(server, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=FILES["questions"].size + 1))
    with pytest.raises(StudyError, match="too full"):
        fetch(["questions"], tmp_path)


def test_a_probe_that_is_not_needed_stops_trying(server, monkeypatch):
    monkeypatch.setattr(retry, "FIRST_PAUSE", 20)
    server.scripts["/pairs/1"] = [503]
    earlier = set(threading.enumerate())
    assert reach.dead_sources([FILES["pairs"]]) == {FILES["pairs"]: {}}
    for thread in set(threading.enumerate()) - earlier:
        if isinstance(thread, reach._Probe):
            thread.join(60)
    assert [path for path, _ in server.asked].count("/pairs/1") == 1


def test_too_little_space_is_said_before_any_request(server, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    with pytest.raises(StudyError, match="too full"):
        fetch(["pairs"], tmp_path)
    assert server.asked == []


def test_a_disk_that_fills_is_reported_and_the_download_is_kept(server, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(StudyError, match="is full"):
        patch.setattr(os, "fsync", full)
        fetch(["questions"], tmp_path)
    assert finished(tmp_path) == []
    fetch(["questions"], tmp_path)
    assert finished(tmp_path) == ["Questions.csv"]
    assert ("/questions/0", f"bytes={len(server.bodies['/questions/0'])}-") in server.asked


def test_a_folder_that_cannot_be_made_is_reported(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StudyError, match="Cannot write"):
        fetch(["tags"], tmp_path / "file")


def test_a_second_run_waits_and_uses_the_first_runs_file(server, tmp_path):
    waiting = threading.Event()
    second = threading.Thread(
        target=fetch, args=(["tags"], tmp_path, lambda line: "Waiting" in line and waiting.set())
    )
    (tmp_path / fetching.STAGING).mkdir()
    with FileLock(tmp_path / fetching.STAGING / "lock"):
        second.start()
        assert waiting.wait(5)
        (tmp_path / "Tags.csv").write_text("from the first run")
    second.join()
    assert server.asked == []


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(tmp_path, monkeypatch, capsys, terminal):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    fetch(["pairs"], tmp_path)
    out, err = capsys.readouterr()
    assert ("100%" in err, " left" in out) == (terminal, not terminal)
