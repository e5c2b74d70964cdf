"""Rows keep their identity when they are answered, and labels are read as people keep them."""

import json

import pyarrow as pa
import pyarrow.parquet
import pytest

from lib import StudyError, StudyWarning
from lib.markup import plain_text
from question_study.files.readers import inspect_file, limits, read_questions, reading_with


def read(tmp_path, name, text, **options):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return list(read_questions(tmp_path / name, **options))


def test_rows_to_answer_keep_their_numbers_and_their_repeats(tmp_path):
    rows = read(tmp_path, "a.csv", "title,body\nWhy?,\n\n,<p>No title</p>\na,b,c\nWhy?,\n", need_tags=False)
    assert [(row.id, row.title) for row in rows] == [("1", "Why?"), ("2", "No title"), ("4", "Why?")]


@pytest.mark.parametrize(
    ("name", "text", "key"),
    [
        ("a.json", '[{"id": 90817, "number": 4, "title": "Why?"}]', "4"),
        ("a.csv", "Summary,Issue id,Issue key\nWhy?,10001,APP-4\n", "APP-4"),
        ("a.csv", "id,text\n11,Why?\n", "11"),
        ("a.csv", "text\nWhy?\n", "1"),
        ("a.json", '[{"id": 11, "text": "Why?"}]', "11"),
        ("a.jsonl", '{"text": "Why?"}', "1"),
    ],
)
def test_the_id_that_people_use_comes_first_and_a_lone_text_is_the_question(tmp_path, name, text, key):
    assert [(row.id, row.title) for row in read(tmp_path, name, text, need_tags=False)] == [(key, "Why?")]


@pytest.mark.parametrize(
    ("name", "text", "tags"),
    [
        ("a.csv", "title,tags\nA,Bug\nB,bug|BUG|ui\n", [("Bug",), ("Bug", "ui")]),
        ("a.csv", "title,tags\nA,bug\nB,#N/A\nC,\nD,[]\nE,n/a\n", [("bug",), (), ("n/a",)]),
        ("a.csv", "title,tag1,tag2\nA,1,0\nB,0,0\nC,,\nD,#N/A,1\n", [("tag1",), (), ("tag2",)]),
        (
            "a.json",
            '[{"title": "A", "labels": ["x"]}, {"title": "B", "labels": []}, {"title": "C"}]',
            [("x",), ()],
        ),
        ("a.csv", "title,status,tag1,tag2\nA,open,1,0\nB,open,0,0\n", [("tag1",), ()]),
        ("a.csv", "title,tags\nA,Caf\xe9\nB,cafe\u0301|caf\xe9\n", [("Caf\xe9",), ("Caf\xe9",)]),
        ("a.csv", "title,tags\nA,cafe\u0301\n", [("caf\xe9",)]),
    ],
)
def test_no_tag_is_a_label_and_a_blank_is_none(tmp_path, name, text, tags):
    assert [row.tags for row in read(tmp_path, name, text)] == tags


@pytest.mark.parametrize(
    ("labels", "feature", "tags"),
    [
        ([1, 0, -1], {"_type": "ClassLabel", "names": ["lost card", "fees"]}, [("fees",), ("lost card",)]),
        ([[0, 1], [], [1]], {"feature": {"names": ["a", "b"]}, "_type": "List"}, [("a", "b"), (), ("b",)]),
    ],
)
def test_the_hubs_parquet_has_its_class_names_beside_the_schema(tmp_path, labels, feature, tags):
    about = {"huggingface": json.dumps({"info": {"features": {"label": feature}}})}
    pyarrow.parquet.write_table(
        pa.table({"text": [*"ABC"], "label": labels}, metadata=about), tmp_path / "a.parquet"
    )
    assert [row.tags for row in read_questions(tmp_path / "a.parquet")] == tags


@pytest.mark.parametrize("layout", ["[{0}, {0}]", "{0}\n{0}", '{{"items": [{0}]}}'])
def test_the_apis_titles_are_unescaped_however_its_items_are_saved(tmp_path, layout):
    item = json.dumps({"question_id": 1, "link": "x", "title": "Isn&#39;t a &lt; b?", "tags": ["c"]})
    assert read(tmp_path, "a.json", layout.format(item))[0].title == "Isn't a < b?"
    assert (
        read(tmp_path, "b.json", '[{"id": 1, "title": "Why &lt;?", "tags": ["c"]}]')[0].title == "Why &lt;?"
    )


def test_a_json_document_over_the_limit_is_refused_without_being_parsed_again_and_again(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "IN_MEMORY", 30 << 20)
    tries, decode = [], json.JSONDecoder.raw_decode
    monkeypatch.setattr(json.JSONDecoder, "raw_decode", lambda *given: tries.append(1) or decode(*given))
    with pytest.raises(StudyError, match="over the limit"):
        read(tmp_path, "a.json", "[" + f'{{"title": "{"why " * 250}"}},' * 32_000 + "{}]")
    assert len(tries) <= 3


def test_an_indented_block_keeps_its_tags_in_markdown_that_also_has_html():
    assert plain_text("It is <b>blank</b>:\n\n    <div>x</div>\n") == "It is blank: <div>x</div>"


def test_tags_and_repeats_go_by_the_internal_id(tmp_path):
    (tmp_path / "Tags.csv").write_text("Id,Tag\n1,py\n2,java\n3,go\n")
    rows = read(tmp_path, "Questions.csv", "Id,Number,Title\n1,2,A\n2,1,B\n3,1,C\n")
    assert [(row.id, *row.tags) for row in rows] == [("2", "py"), ("1", "java"), ("1", "go")]


@pytest.mark.parametrize("text", ['{"id": [1, 2], "text": ["A", "B"]}', '{"text": {"0": "A", "1": "B"}}'])
def test_a_lone_text_may_be_stored_as_a_column(tmp_path, text):
    assert [(row.id, row.title) for row in read(tmp_path, "a.json", text, need_tags=False)] == [
        ("1", "A"),
        ("2", "B"),
    ]


@pytest.mark.parametrize(
    ("first", "is_tracker"),
    [
        ({"number": 1, "labels": ["bug"]}, True),
        ({"state": "open", "labels": ["bug"]}, True),
        ({"labels": [{"id": 7, "name": "bug"}]}, True),
        ({"labels": {"nodes": [{"name": "bug"}]}}, True),
        ({"id": 1, "labels": ["bug"]}, False),
    ],
)
def test_an_empty_list_is_unknown_in_a_trackers_export_unless_the_user_says_otherwise(
    save, first, is_tracker
):
    path = save("a.json", json.dumps([{"title": "A"} | first, {"title": "B", "labels": []}]))
    for hints, is_dropped in [({}, is_tracker), ({"untagged": "learn"}, False), ({"untagged": "drop"}, True)]:
        with reading_with(hints):
            found = inspect_file(path, 2)
        assert [row["tags"] for row in found["head"]] == ([["bug"]] if is_dropped else [["bug"], []])
        assert found["dropped"] == ({"empty list of tags": 1} if is_dropped else {})


@pytest.mark.filterwarnings("error")
def test_cutting_tags_at_spaces_is_pointed_out_and_both_remedies_work(tmp_path):
    rows = "A,tech debt\nB,good first issue\nC,good first issue\n"
    with pytest.warns(StudyWarning, match="'good first issue' is 3 tags"):
        assert read(tmp_path, "a.csv", "title,labels\n" + rows)[-1].tags == ("good", "first", "issue")
    for text in ("title,category\n" + rows, 'title,labels\nD,"bug,ui"\n' + rows):
        assert read(tmp_path, "a.csv", text)[-1].tags == ("good first issue",)
    assert read(tmp_path, "a.csv", "title,labels\nA,bug\n")[0].tags == ("bug",)
