import io
import zipfile

import pytest

from lib import StudyError
from question_study.files.downloads import FILES, check_in_place, describe, fetch

pytestmark = pytest.mark.usefixtures("server")

PAIRS = "quora_duplicate_questions.tsv"


def zipped(name, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def held(folder):
    """Fails on a staging folder that was left behind."""
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_fetches_everything_after_saying_its_size(server, tmp_path):
    announced, said = describe(FILES, tmp_path / "raw"), []
    fetch(FILES, tmp_path / "raw", said.append)
    assert said[: len(announced)] == announced
    assert describe(FILES, tmp_path / "raw") == []
    assert held(tmp_path / "raw") == server.bodies
    (usual := tmp_path / "usual").touch()
    assert {path.stat().st_mode for path in (tmp_path / "raw").iterdir()} == {usual.stat().st_mode}
    assert [(sent["datasetSlug"], sent["datasetVersionNumber"]) for sent in server.posted] == [
        ("stacksample", 2)
    ] * 2


def test_a_complete_folder_is_left_alone(server, tmp_path):
    (tmp_path / "Tags.csv.gz").write_text("x")
    fetch(["tags"], tmp_path, pytest.fail)
    assert server.asked == []
    assert held(tmp_path) == {"Tags.csv.gz": b"x"}


@pytest.mark.parametrize("name", ["pairs", "glove-50", "tags", "crawl"])
@pytest.mark.parametrize("fault", [403, 404, 429, 503, "page", "cut"])
def test_a_failure_leaves_nothing_and_says_what_to_do_by_hand(server, tmp_path, name, fault):
    file = FILES[name]
    server.faults[file.saved_as] = fault
    with pytest.raises(StudyError) as caught:
        fetch([name], tmp_path)
    assert f"{file.by_hand} and put it in {tmp_path}" in str(caught.value)
    assert server.asked.count(file.saved_as) == 1
    assert held(tmp_path) == {}
    server.faults.clear()
    fetch([name], tmp_path)
    assert held(tmp_path) == {file.saved_as: server.bodies[file.saved_as]}


def test_a_failure_keeps_finished_files_and_lists_all_that_are_left(server, tmp_path):
    server.bodies[PAIRS] = server.bodies[PAIRS].replace(b"A?", b"Z?")
    with pytest.raises(StudyError, match="SHA256") as caught:
        fetch(["tags", "pairs", "glove-50"], tmp_path)
    assert list(held(tmp_path)) == ["Tags.csv"]
    listed = [name for name, file in FILES.items() if file.by_hand in str(caught.value)]
    assert listed == ["pairs", "glove-50"]


def test_a_zip_named_csv_is_unpacked(server, tmp_path):
    plain = server.bodies["Questions.csv"]
    server.bodies["Questions.csv"] = zipped("Questions.csv", plain)
    fetch(["questions"], tmp_path)
    assert held(tmp_path) == {"Questions.csv": plain}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"Id,Tag\n1,java\n", "1 rows instead of 2"),
        (zipped("Tags.csv", "Id,Tag\n1,java\n"), "1 rows instead of 2"),
        (zipped("Other.csv", "Id,Tag\n1,a\n2,b\n"), "no item named"),
        (b"Id,Name\n1,a\n2,b\n", "first line"),
        (b'Id,Tag\n1,java\n2,"py', "unexpected end"),
        (b"PK\x03\x04 and no more", "first line"),
        (b"", "first line"),
    ],
)
def test_stacksample_is_checked_by_header_and_rows(server, tmp_path, body, cause):
    server.bodies["Tags.csv"] = body
    with pytest.raises(StudyError, match=cause):
        fetch(["tags"], tmp_path)
    assert held(tmp_path) == {}


def test_a_file_that_kagglehub_mounts_elsewhere_is_copied(server, tmp_path, monkeypatch):
    mounted = tmp_path / "Tags.csv"
    mounted.write_bytes(server.bodies["Tags.csv"])
    monkeypatch.setattr("kagglehub.dataset_download", lambda *_, **__: str(mounted))
    fetch(["tags"], tmp_path / "raw")
    assert held(tmp_path / "raw") == {"Tags.csv": mounted.read_bytes()}


def test_a_folder_that_cannot_be_made_is_reported(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StudyError, match="by hand"):
        fetch(["tags"], tmp_path / "file")


def test_a_file_in_place_is_checked(server, tmp_path):
    fetch(["pairs"], tmp_path)
    check_in_place(FILES, tmp_path, pytest.fail)
    (tmp_path / PAIRS).write_bytes(server.bodies[PAIRS].replace(b"A?", b"Z?"))
    with pytest.raises(StudyError, match="wrong sha256"):
        check_in_place(FILES, tmp_path, pytest.fail)
    (tmp_path / PAIRS).write_bytes(server.bodies[PAIRS][:-20])
    check_in_place(FILES, tmp_path, (said := []).append)
    assert "cut short or another copy" in said[0]
