"""Files as issue trackers, forums and data frames write them."""

import csv
import io
import json
from collections import Counter

import pytest

from lib import StudyError
from question_study.cli.main import main
from question_study.files.readers import Pair, decoding, read_pairs, read_questions, reading_with

pytestmark = pytest.mark.filterwarnings("ignore:.*spaces separate")

WANTED = ("bug", "help wanted")
OBJECTS = [{"id": 7, "name": name, "default": True, "note": None} for name in WANTED]
A, B = {"title": "A", "tags": ["x"]}, {"title": "B", "tags": ["y"]}


def table(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def tags(path, **columns):
    with reading_with({"columns": columns}):
        return [question.tags for question in read_questions(path)]


@pytest.mark.parametrize(
    "value",
    [
        [*WANTED],
        OBJECTS,
        {"totalCount": 2, "pageInfo": {"hasNextPage": False}, "nodes": OBJECTS},
        {"edges": [{"cursor": "c", "node": label} for label in OBJECTS]},
        [{"title": name} for name in WANTED],
        {"id": [7, 8], "name": [*WANTED]},
        [{"id": 1, "name": ""}, {"id": 2, "name": None}, *OBJECTS],
        {"bug": True, "ui": False, "help wanted": True},
    ],
)
def test_a_structure_gives_the_same_tags_in_json_and_printed_in_a_cell(save, value):
    assert tags(save("a.json", json.dumps([{"title": "A", "labels": value}]))) == [WANTED]
    for printed in (json.dumps(value), json.dumps(value, indent=1), repr(value)):
        assert tags(save("a.csv", table(["title", "labels"], ["A", printed]))) == [WANTED]


@pytest.mark.parametrize(
    "cell",
    [
        "('bug', 'help wanted')",
        "{'bug', 'help wanted'}",
        "['bug'\n 'help wanted']",
        "array(['bug', 'help wanted'], dtype=object)",
        "[np.str_('bug'), np.str_('help wanted')]",
        '[Label(name="bug"), Label(name="help wanted")]',
        'c("bug", "help wanted")',
        '{bug,"help wanted"}',
        "[{'name': 'bug', 'note': nan}\n {'name': 'help wanted'}]",
        "{'nodes': array([{'name': 'bug'}, {'name': 'help wanted'}], dtype=object)}",
        "bug，help wanted",
        "bug、help wanted",
        "bug；help wanted",
    ],
)
def test_printed_lists(save, cell):
    text = table(["title", "tags"], ["A", cell], ["B", "[]"], ["C", "set()"], ["D", "character(0)"])
    with reading_with({"untagged": "learn"}):
        assert [question.tags for question in read_questions(save("a.csv", text))] == [WANTED, (), (), ()]


@pytest.mark.parametrize(
    "cell", ["[1, 0, 1]", "[0. 1. 0.]", "0 1 1", "(False, True)", '[{"id": 1}]', '[{"id": 1, "na']
)
def test_a_cell_that_names_no_tags_is_refused(save, cell):
    with pytest.raises(StudyError, match=r"'labels'.*--column tags="):
        tags(save("a.csv", table(["title", "labels"], ["A", cell])))


def test_a_word_in_brackets_is_a_word_and_numpys_numbers_are_apart(save):
    assert tags(save("a.csv", "title,tags\nA,[null]\nB,[ 3 17]\n")) == [("null",), ("3", "17")]


def test_numbered_labels_are_no_list_of_zeros_and_ones(save):
    path = save("a.csv", table(["title", "labels"], ["A", "[0, 1]"], ["B", "[10]"], ["C", "[1.10]"]))
    assert tags(path) == [("0", "1"), ("10",), ("1.10",)]


@pytest.mark.parametrize(
    ("cells", "last"),
    [
        (["ui; bug", "tech debt"], ("tech debt",)),
        (["tech debt", *["ops"] * 500, "ui; bug", "tech debt"], ("tech debt",)),
        (["Rock, paper; ui", "Rock, paper"], ("Rock, paper",)),
        (["bug,good first issue", *["good first issue"] * 30], ("good first issue",)),
        (["a,b", *["c d"] * 30], ("c", "d")),
    ],
)
def test_a_file_has_one_separator(save, cells, last):
    assert tags(save("a.csv", table(["title", "tags"], *enumerate(cells))))[-1] == last


@pytest.mark.parametrize(
    "names", ["Labels,Labels", "Labels,Labels.1", "tag1,tag2", "labels/0/name,labels/1/name"]
)
def test_repeated_tag_columns_are_joined(save, names):
    assert tags(save("a.csv", f"Summary,{names}\nA,bug,help wanted\nB,tech debt,\n")) == [
        WANTED,
        ("tech debt",),
    ]


def test_label_is_a_tag_only_where_there_are_no_pairs(save):
    assert tags(save("a.csv", "label,title\nhelp wanted,A\n")) == [("help wanted",)]
    assert list(read_pairs(save("b.csv", "q1,q2,label\nA,B,1\n"))) == [Pair("A", "B", True)]


def test_named_columns_of_zeros_and_ones_give_their_names(save):
    text = "title,c,C#,sql\nA,1,0,\nB,FALSE,TRUE,1.0\n"
    assert tags(save("a.csv", text), tags=["c", "C#", "SQL"]) == [("c",), ("C#", "sql")]
    with pytest.raises(StudyError, match="'2' of 'c' is not 0 or 1"):
        tags(save("a.csv", text + "C,2,0,0\n"), tags=["c", "C#", "sql"])


@pytest.mark.parametrize(
    "text",
    [
        *map(
            json.dumps,
            [
                {"users": [{"title": "Admin"}], "topic_list": {"topics": [A, B]}},
                {"data": {"issues": {"edges": [{"node": A}, {"node": B}]}}},
                {"issues": [{"id": 1, "fields": A}, {"id": 2, "fields": B}]},
                {"title": "Export", "entries": [A, B]},
                {"questions": [A, B]},
                {"open": [A], "closed": [B]},
                {"17": A, "18": B},
                [[A], [B]],
                {"summary": {"total": 2}, "data": {"issues": [A, B]}},
                {"title": "Export", "description": "", "data": {"issues": {"nodes": [A, B]}}},
                [{"title": "Sprint 1", "issues": [A]}, {"title": "Sprint 2", "issues": [B]}],
                {"version": 1, "title": ["A", "B"], "tags": [["x"], ["y"]]},
                {"columns": ["title", "tags"], "index": [0, 1], "data": [["A", ["x"]], ["B", ["y"]]]},
                [A | {"milestone": {"id": 1, "title": "v1", "description": ""}}, B],
                {"title": ["A", "B"], "tags": [["x"], ["y"]]},
                {"title": {"0": "A", "1": "B"}, "tags": {"0": ["x"], "1": ["y"]}},
                [A | {"title": {"rendered": "A"}}, B],
            ],
        ),
        json.dumps([A]) + json.dumps([B]),
        json.dumps({"results": [A]}, indent=1) + "\n" + json.dumps({"results": [B]}, indent=1),
        json.dumps(A | {"linked": [{"id": 1, "title": "C", "body": ""}]}, indent=1) + json.dumps(B, indent=1),
    ],
)
@pytest.mark.parametrize("block", [16, decoding.BLOCK])
def test_records_are_found_wherever_they_are(save, monkeypatch, text, block):
    monkeypatch.setattr(decoding, "BLOCK", block)
    found = read_questions(save("a.json", text))
    assert [(question.title, question.tags) for question in found] == [("A", ("x",)), ("B", ("y",))]


def test_a_topic_is_not_replaced_by_those_that_it_suggests_and_ids_are_kept(save):
    def read(value):
        return [question[:2] for question in read_questions(save("a.json", json.dumps(value)))]

    assert read(A | {"id": 5, "suggested": [B | {"id": 9}]}) == [("5", "A")]
    assert read({"101": A, "205": B}) == [("101", "A"), ("205", "B")]
    assert read({"id": "10", "fields": A}) == [("10", "A")]


def test_a_refusal_shows_the_records_names_however_they_nest(save):
    with pytest.raises(StudyError, match="'id', 'subject', 'tags'"):
        tags(save("a.jsonl", '{"id": 1, "subject": "S", "tags": ["a"], "cc": []}\n' * 2))
    assert tags(save("a.json", '{"tags": "x", "title":' * 60 + '"A"' + "}" * 60)) == [("x",)]


def test_records_that_are_passed_over_are_counted(save):
    path, dropped = save("a.json", json.dumps({"a": [A, {"tags": ["z"]}], "b": [{"title": "C"}]})), Counter()
    assert len(list(read_questions(path, dropped))) == 1
    assert dropped == {"no title": 1, "in another list": 1}


def test_a_lone_text_column_is_the_question_and_a_category_is_one_tag(save):
    (question,) = read_questions(save("a.csv", "Text,Category\nWhere is my card?,card arrival\n"))
    assert question == ("1", "Where is my card?", "", ("card arrival",))


def test_the_options_on_the_command_line(save, capsys):
    path = str(save("a.csv", "Тема;text;Вид\nКак дела;Тело;общий вопрос\n".encode("cp1251")))
    named = ["inspect", path, "--json", "--encoding", "cp1251", "--column", "tags=вид"]
    assert main(named) == 2 and "--column title=NAME" in capsys.readouterr().err
    assert main([*named, "--column", "title=Тема"]) == 0
    (record,) = json.loads(capsys.readouterr().out)["head"]
    assert record == {"id": "1", "title": "Как дела", "text": "Тело", "tags": ["общий вопрос"]}
    for wrong, cause in {
        "body=txet": "no column is named 'txet'",
        "titel=x": "ROLE=NAME",
        "id": "ROLE",
    }.items():
        assert main([*named, "--column", wrong]) == 2 and cause in capsys.readouterr().err
    assert main(["inspect", path, "--encoding", "rot13"]) == 2


def test_escape_codes_in_an_error_do_not_reach_the_terminal(save, capsys):
    path = save("a\x1b[2J.json", json.dumps({"error_id": 1, "error_name": "\x1b[2J\x9b"}))
    assert main(["inspect", str(path)]) == 2
    assert not {"\x1b", "\x9b"} & set(capsys.readouterr().err)
