import gzip
import io
import json
import tracemalloc
import zipfile
from contextlib import suppress

import openpyxl
import py7zr
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lib import StudyError
from question_study.files.readers import decoding, inspect_file, limits, read_questions

pytestmark = pytest.mark.filterwarnings("ignore::lib.StudyWarning")

CSV = b'Id,Title,Body,Tags\n1,Boil an egg,"<p>How\nlong?</p>",eggs\n'
XML = b'<posts><row Id="1" Title="Boil an egg" Tags="eggs"/></posts>'


def zipped(content, name="a.csv"):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def seven_zipped(content):
    file = io.BytesIO()
    with py7zr.SevenZipFile(file, "w", filters=[{"id": py7zr.FILTER_DEFLATE}]) as archive:
        archive.writestr(content, "a.csv")
    return file.getvalue()


def workbook(title="Boil an egg"):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Title", "Tags"])
    book.active.append([title, "eggs"])
    book.save(file)
    return file.getvalue()


def parquet(title="Boil an egg"):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"title": [title], "tags": [["eggs"]]}), file)
    return file.getvalue()


def refusal(path):
    with pytest.raises(StudyError) as error:
        inspect_file(path, 5)
    assert path.name in str(error.value)
    return str(error.value).replace(str(path), "")


REFUSED = [
    ("empty", b"\xef\xbb\xbf\r\n"),
    ("no usable questions", "title,tags\n"),
    ("no title column", "name,tags\nA,x\n"),
    ("no is_duplicate column", "question1\tquestion2\nA\tB\n"),
    ("two columns are named", "title,tags,Title\nA,x,B\n"),
    ("line 2 has an unmatched", CSV[:-15]),
    ("Git LFS", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"),
    ("'403 Forbidden'", "\n<!DOCTYPE html><html><head><title>403 Forbidden</title></head></html>"),
    ("AccessDenied", '<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>'),
    ("bad_parameter", '{"error_id":400,"error_message":"site is required","error_name":"bad_parameter"}'),
    ("invalid at line 2", '{"title":"A","tags":"x"}\n{"title":"B","ta'),
    ("XML is cut short", XML[:-5]),
    ("<users>", '<?xml version="1.0"?><users/>'),
    ("entities", '<?xml version="1.0"?><!DOCTYPE posts [<!ENTITY a "b">]><posts><row Title="&a;"/></posts>'),
    ("cut short", gzip.compress(CSV)[:-9]),
    ("cut short", zipped(CSV)[:-30]),
    ("cut short", seven_zipped(CSV)[:-30]),
    ("cut short", workbook()[:-30]),
    ("cut short", parquet()[:-30]),
    ("cut short", CSV.decode().encode("utf-16")[:-1]),
    ("several files (a.csv, b.csv)", {"a.csv": CSV, "b.csv": CSV}),
    ("holds no files", {"../outside.csv": CSV, "/outside.csv": CSV}),
    ("Save it as .xlsx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"),
    ("binary", bytes(range(256))),
    ("nesting", '{"title":"A","tags":' + "[" * 101 + "]" * 101 + "}"),
    ("nesting", "[" * 100_000),
    ("nesting", "<posts>" + "<a>" * 101),
    ("nesting", zipped(zipped(gzip.compress(gzip.compress(CSV))))),
]


@pytest.mark.parametrize(("cause", "content"), REFUSED, ids=[cause for cause, _ in REFUSED])
def test_a_refusal_names_the_file_and_the_cause(save, tmp_path, cause, content):
    path = save("in/data.csv", content)
    assert cause in refusal(path)
    assert sorted(tmp_path.rglob("*")) == [path.parent, path]


def test_a_missing_file(save, tmp_path):
    assert "no such file" in refusal(tmp_path / "absent.csv")
    assert "no such file" in refusal(save("a.csv", CSV) / "b.csv")
    assert "no such file" in refusal(save("a.zip", zipped(CSV)) / "b.csv")


def test_a_sites_tag_list_is_not_joined_to_questions(save):
    save("Tags.csv", "Id,TagName,Count\n1,eggs,40\n")
    with pytest.raises(StudyError, match="counts"):
        next(read_questions(save("Questions.csv", "Id,Title\n1,Fold paper\n")))


def test_entities_in_a_workbook_are_not_expanded(save):
    with zipfile.ZipFile(io.BytesIO(workbook("MARK"))) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    for name, part in parts.items():
        if b"MARK" in part:
            parts[name] = b'<!DOCTYPE a [<!ENTITY e "grown">]>' + part.replace(b"MARK", b"&e;")
    assert "workbook" in refusal(save("a.xlsx", parts))


@pytest.mark.parametrize(
    "content",
    [
        lambda text: f'title,tags\n"{text}",x\n',
        lambda text: "title,tags\n" + text.replace("\n", ","),
        lambda text: json.dumps({"title": text, "tags": "x"}),
        lambda text: f'<posts><row Title="{text}" Tags="x"/></posts>',
        workbook,
        parquet,
    ],
)
def test_the_field_limit_holds_in_every_format(save, monkeypatch, content):
    monkeypatch.setattr(limits, "FIELD", 1000)
    assert "limit of 1,000 characters" in refusal(save("a", content("word\n" * 300)))


def test_the_limit_on_what_cannot_be_streamed(save, monkeypatch):
    monkeypatch.setattr(limits, "IN_MEMORY", 20)
    assert "over the limit" in refusal(save("a.json", '[{"title": "Boil an egg", "tags": "eggs"}]'))
    assert "over the limit" in refusal(save("a.xlsx", workbook()))


def test_json_lines_are_still_streamed_after_a_long_record(save, monkeypatch):
    for module, name, value in [
        (decoding, "BLOCK", 100),
        (limits, "FIELD", 1000),
        (limits, "IN_MEMORY", 5000),
    ]:
        monkeypatch.setattr(module, name, value)
    records = [
        {"title": f"Egg {n}", "body": "boil " * (190 if n == 2 else 1), "tags": "eggs"} for n in range(200)
    ]
    assert len(list(read_questions(save("a.jsonl", "\n".join(map(json.dumps, records)))))) == 200


@pytest.mark.parametrize("pack", [gzip.compress, zipped, seven_zipped])
def test_a_bomb_is_refused_in_little_memory(save, pack):
    bomb = pack(CSV + b"\n" * (40 << 20))
    path = save("a.csv", bomb * 50 if pack is gzip.compress else bomb)
    tracemalloc.start()
    try:
        assert "unpacked size" in refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 64 << 20
    finally:
        tracemalloc.stop()


SOUND = [
    CSV,
    CSV.replace(b",", b"\t"),
    XML,
    b'{"items":[{"title":"A","tags":["x"]}]}',
    b"2 2\na 1 2\nb 3 4\n",
]
SOUND += [gzip.compress(CSV, mtime=0), zipped(CSV), workbook(), parquet()]


@settings(
    derandomize=True, database=None, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck)
)
@given(st.integers(0, len(SOUND) - 1), st.integers(0, 9999), st.integers(0, 9), st.binary(max_size=4))
def test_damaged_input_is_read_or_refused_and_never_crashes(save, which, where, cut, noise):
    data = SOUND[which]
    at = where * len(data) // 9999
    with suppress(StudyError):
        inspect_file(save("a.csv", data[:at] + noise + data[at + cut :]), 5)
