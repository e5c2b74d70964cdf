import bz2
import csv
import gzip
import io
import json
import lzma
import subprocess
import sys
from collections import Counter
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lib import StudyError, StudyWarning
from question_study.files.readers import (
    Question,
    decoding,
    inspect_file,
    read_corpus,
    read_questions,
    reading_with,
    source_files,
)

pytestmark = pytest.mark.filterwarnings("ignore::lib.StudyWarning")

HEADER = ["Id", "Title", "Body", "Tags"]
ROWS = [
    [7, "Crème brûlée, “sorted”", '<p>It says "no";</p>\n<p>why?</p>', "<c#><.net>"],
    [9, "=1+1", "", "<null>"],
]
WANTED = [Question("7", *ROWS[0][1:3], ("c#", ".net")), Question("9", "=1+1", "", ("null",))]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
UNTAGGED = "Id,Score,Title,Body\n1,NA,Melt ice,<p>How?</p>\n2,NA,Fold paper,<p>Why?</p>\n"
TAGS = "Id,Tag\n1,nan\n5,other\n1,null\n1,nan\n"


def table(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet(records):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), file)
    return file.getvalue()


SAVED_AS = {
    "csv": table(),
    "tsv": table(delimiter="\t"),
    "semicolons": table(delimiter=";"),
    "sep line": "sep=;\r\n" + table(delimiter=";"),
    "all quoted": table(quoting=csv.QUOTE_ALL, lineterminator="\n"),
    "capitals": table([[f" {name.upper()} " for name in HEADER], *ROWS]),
    "title and gaps": table([["Questions"], ["Title: export"], [], HEADER, [], ROWS[0], [""] * 4, ROWS[1]]),
    "index column": table([["", *HEADER], [0, *ROWS[0]], [1, *ROWS[1]]]),
    **{name: table().encode(name) for name in ("utf-8-sig", "utf-16", "utf-32", "cp1252")},
    **{module.__name__: module.compress(table().encode()) for module in (gzip, bz2, lzma)},
    "zip": {"export/a.csv": table(), "__MACOSX/export/._a.csv": "x", "README.md": "Notes"},
    "gzip in zip": {"a.csv.gz": gzip.compress(table().encode())},
    "json lines": "\n\n".join(map(json.dumps, RECORDS)),
    "json array": json.dumps(RECORDS, indent=1).encode("utf-16"),
    "xlsx": workbook([["Notes"]], [["Questions"], [], HEADER, [*ROWS[0], "a remark"], [], ROWS[1]]),
    "xlsx in two sheets": workbook([HEADER, ROWS[0]], [HEADER, ROWS[1]]),
    "xlsx in zip": {"a.xlsx": workbook([HEADER, *ROWS])},
    "parquet": parquet([record | {"Id": float(record["Id"])} for record in RECORDS]),
    "parquet in gzip": gzip.compress(parquet(RECORDS)),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_gives_the_same_questions_whatever_the_name(save, way):
    dropped = Counter()
    assert list(read_questions(save("posts.csv", SAVED_AS[way]), dropped)) == WANTED
    assert not dropped


@pytest.mark.parametrize(
    "cell",
    [
        *("<c++><.net>", "|c++|.net|", "c++|.net", "c++ .net", "c++, .net", "c++;.net;c++", "[c++] [.net]"),
        *("['c++', '.net']", "['c++' '.net']", '["c\\u002b+",".net"]', "{c++,.net}", ["c++", ".net"]),
        "&lt;c++&gt;&lt;.net&gt;",
    ],
)
def test_tag_notations(save, cell):
    path = save("a.jsonl", json.dumps({"title": "Link them", "tags": cell}))
    assert list(read_questions(path)) == [Question("1", "Link them", "", ("c++", ".net"))]


def test_tags_may_hold_spaces_where_the_file_shows_it(save):
    path = save("a.csv", 'title,tags\nA,Deep Sea\nB,"Deep Sea, fish"\n')
    assert [question.tags for question in read_questions(path)] == [("Deep Sea",), ("Deep Sea", "fish")]


def test_dropped_rows_are_counted_by_reason(save):
    text = "id,title,tags\n1,A,x\n1,A,x\n1,B,x\n2,,x\n3,C,\n4,D, with comma,x\nid,title,tags\n5,E\n,F,x\n"
    dropped = Counter()
    assert [question.id for question in read_questions(save("a.csv", text), dropped)] == ["1", "row-2"]
    once = ["repeated row", "repeated id", "no title", "more fields than the header", "repeated header"]
    assert dropped == dict.fromkeys(once, 1) | {"no tags": 2}


@pytest.mark.parametrize(
    ("files", "opened"),
    [
        ({"Questions.csv": UNTAGGED, "Tags.csv": TAGS}, "Questions.csv"),
        ({"questions.csv": UNTAGGED, "tags.csv.gz": gzip.compress(TAGS.encode())}, "."),
        ({"Questions.csv": {"Questions.csv": UNTAGGED}, "Tags.csv": {"Tags.csv": TAGS}}, "Questions.csv"),
        ({"old_questions.csv": UNTAGGED, "old_tags.csv": "id,tags\n1,nan null\n"}, "old_questions.csv"),
        ({"all.zip": {"Answers.csv": "x", "Questions.csv": UNTAGGED, "Tags.csv": TAGS}}, "all.zip"),
    ],
)
def test_tags_in_a_second_file(save, tmp_path, files, opened):
    paths = [save(name, content) for name, content in files.items()]
    assert inspect_file(tmp_path / opened, 5) == {
        "kind": "questions",
        "rows": 1,
        "dropped": {"no tags": 1},
        "encoding": "ascii",
        "tagged": True,
        "head": [{"id": "1", "title": "Melt ice", "text": "How?", "tags": ["nan", "null"]}],
    }
    assert source_files(tmp_path / opened) == paths
    assert sorted(tmp_path.iterdir()) == sorted(paths)


def test_a_file_to_tag_needs_no_tags(save):
    save("Tags.csv", "something else")
    assert [q.tags for q in read_questions(save("a.csv", UNTAGGED), need_tags=False)] == [(), ()]


def test_a_txt_file_has_a_question_a_line_unless_it_has_a_header(save):
    lines = save("a.txt", '"Why, though\r\n\r\n<script>  or\tnot?')
    assert read_corpus(lines) == [("1", '"Why, though'), ("3", "<script> or not?")]
    assert inspect_file(lines, 0)["rows"] == 2
    excel = save("b.txt", table(delimiter="\t").encode("utf-16"))
    assert read_corpus(excel) == [question[:2] for question in WANTED]


def test_api_pages_are_read_in_order_and_only_their_titles_unescaped(save, tmp_path):
    for number in (10, 2):
        item = {"question_id": number, "title": "It&#39;s \ud83d", "body": "<p>&lt;</p>", "tags": ["a"]}
        save(f"pages/page{number}.json", json.dumps({"items": [item], "has_more": True}))
    wanted = [Question(key, "It's \ufffd", "<p>&lt;</p>", ("a",)) for key in ("2", "10")]
    assert list(read_questions(tmp_path / "pages")) == wanted
    assert len(source_files(tmp_path / "pages")) == 2
    assert read_corpus(save("a.csv", "title\nWhat is &amp;?")) == [("1", "What is &amp;?")]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
@pytest.mark.parametrize("offset", [-1, 0, 500])
def test_a_long_body_and_a_late_first_accent(save, encoding, offset):
    start = 'title,tags,body\nA,x,"'
    body = "a" * (decoding.BLOCK - len(start) + offset) + "é\x81"
    assert next(read_questions(save("a.csv", f'{start}{body}"\n'.encode(encoding)))).body == body


@pytest.mark.parametrize("between", [0, 3 * decoding.BLOCK])
def test_a_stray_byte_in_a_utf8_file_is_never_passed_in_silence(save, between):
    path = save("a.txt", "naïve façade\n".encode() + b" " * between + b"caf\xe9 noir\n")
    with pytest.warns(StudyWarning, match="--encoding"):
        assert len(read_corpus(path)) == 2


@pytest.mark.parametrize(
    "title", ['<meta charset="iso-8859-1"> café', "😀😀 ❤️ →★½ ╔═╗", "如何合并 表" * 200_000]
)
def test_utf8_is_utf8_whatever_it_says_and_wherever_its_head_ends(save, title):
    assert read_corpus(save("a.csv", f"title\n{title}\n")) == [("1", title)]


@pytest.mark.parametrize(("encoding", "title"), [("cp1251", "Как сварить яйцо"), ("gbk", "如何合并两个表")])
def test_other_encodings_get_a_warning_until_they_are_named(save, encoding, title):
    path = save("a.csv", f"title,tags\n{title},x\n".encode(encoding))
    with pytest.warns(StudyWarning, match="--encoding"):
        read_corpus(path)
    with reading_with({"encoding": encoding}):
        assert read_corpus(path) == [("1", title)] and inspect_file(path, 0)["encoding"] == encoding


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("title", ["Why?", "Café?"])
def test_utf16_without_its_mark_is_refused_until_it_is_named(save, encoding, title):
    path = save("a.txt", f"{title}\n".encode(encoding))
    with pytest.raises(StudyError, match="--encoding utf-16-le"):
        read_corpus(path)
    with reading_with({"encoding": encoding}):
        assert read_corpus(path) == [("1", title)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("title", ["é", "a<;|é €", "“Why” – ½?", "╔═╗", "😀", "¿Qué?"])
def test_short_unicode_is_never_taken_for_a_code_page(save, encoding, title):
    assert read_corpus(save("a.txt", title.encode(encoding))) == [("1", title)]


def test_windows_1252_is_preferred_to_latin_1_and_gets_a_warning(save):
    with pytest.warns(StudyWarning, match="cp1252"):
        assert read_corpus(save("a.txt", "“5 €”".encode("cp1252"))) == [("1", "“5 €”")]


def test_utf8_under_another_named_encoding_gets_a_warning(save):
    with reading_with({"encoding": "cp1251"}), pytest.warns(StudyWarning, match="looks like UTF-8"):
        read_corpus(save("a.txt", "Как сварить яйцо"))


@pytest.mark.parametrize(
    "first", ["{} is a dict?", "{}", '{"a": 1} fails, why?', "[[1]] in R", "<!-- --> hides?"]
)
def test_a_txt_file_that_opens_with_code_is_text(save, first):
    assert read_corpus(save("a.txt", f"{first}\nWhy?\n")) == [("1", first), ("2", "Why?")]


@pytest.mark.parametrize("text", [UNTAGGED, "title,tags\nA,\nB,\n"])
def test_inspect_accepts_a_file_without_tags_and_says_so(save, text):
    found = inspect_file(save("a.csv", text), 10**30)
    assert (found["rows"], found["tagged"]) == (2, False)


def test_reading_a_csv_imports_no_slow_library(save):
    code = (
        "import pathlib, sys; from question_study.files.readers import inspect_file; "
        "inspect_file(pathlib.Path(sys.argv[1]), 1); "
        "assert not {'pandas', 'torch', 'pyarrow', 'openpyxl', 'py7zr'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", code, save("a.csv", table())], check=True, cwd=Path(__file__).parents[2]
    )


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.text('a,;|"\t\r\n <', max_size=12).map("a{}é €".format), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_comes_back(save, bodies, delimiter, encoding, quoting):
    rows = [HEADER, *([key, "A", body, "x"] for key, body in enumerate(bodies))]
    path = save("a.csv", table(rows, delimiter=delimiter, quoting=quoting).encode(encoding))
    assert [question.body for question in read_questions(path)] == bodies
