"""A question that looks like a header is a question."""

import csv
import io
from collections import Counter

import openpyxl
import pytest

from lib import StudyError
from question_study.files.readers import inspect_file, read_corpus, read_questions

LOOKALIKE = "id, title, body, tags, score"


@pytest.mark.parametrize("above", [[], [["My export"], []]])
@pytest.mark.parametrize("header", [["title", "body"], ["title", "notes"]])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "body", [LOOKALIKE, f"SELECT\n {LOOKALIKE}\nFROM posts", "Mine is\nid|title|tags\n" + "1|a|b\n" * 60]
)
def test_a_line_of_a_body_is_never_the_header(save, above, header, delimiter, body):
    rows = [["A", "plain"], ["B", body], ["C", "plain"]]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([*above, header, *rows])
    found = read_questions(save("a.csv", text.getvalue()), dropped := Counter(), need_tags=False)
    assert [question.title for question in found] == ["A", "B", "C"] and not dropped


@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize("question", [LOOKALIKE, "Can I select id, title, body, and then sort?"])
def test_a_list_with_such_a_question_is_still_a_list(save, place, question):
    lines = ["Why is it slow?", "Hello, is anyone there?", "Where is the log?"]
    lines.insert(place, question)
    path = save("a.txt", "\n".join(lines))
    assert [text for _, text in read_corpus(path)] == lines and inspect_file(path, 0)["rows"] == 4


def test_a_value_that_is_also_a_columns_name_makes_no_header(save, tmp_path):
    rows = [["Subject", "Kind"], ["It crashes", "bug"], ["Is it free?", "question"], ["It hangs", "bug"]]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    for path in (tmp_path / "a.xlsx", save("a.csv", "\n".join(map(",".join, rows)))):
        with pytest.raises(StudyError, match="The header has 'Subject', 'Kind'"):
            read_corpus(path)


def test_between_tabs_one_known_name_makes_a_txt_file_a_table(save):
    path = save("a.txt", "Title\tAuthor\nWhy?\tAnn\nHow?\tBo\n".encode("utf-16"))
    assert read_corpus(path) == [("1", "Why?"), ("2", "How?")]
    assert len(read_corpus(save("b.txt", "Why\tso?\nSummary\nHow?\n"))) == 3
