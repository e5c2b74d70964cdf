import json
from collections import Counter

import py7zr
import pytest

from lib import StudyError
from question_study.files.readers import (
    Pair,
    inspect_file,
    is_dump,
    read_corpus,
    read_entries,
    read_pairs,
    read_questions,
    source_files,
)

HEADER = "id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate\n"
POSTS = """\ufeff<?xml version="1.0" encoding="utf-8"?>
<posts>
  <row Id="1" PostTypeId="1" Title="Peel &amp;amp; chop" Body="How?&#x1B;" Tags="|c++|.net|" />
  <row Id="2" PostTypeId="2" ParentId="1" Body="Slowly." />
  <row Id="3" PostTypeId="1" Title="Chop a leek" Body="" Tags="&lt;leek&gt;" />
</posts>"""
LINKS = """<postlinks>
  <row PostId="3" RelatedPostId="1" LinkTypeId="3" />
  <row PostId="1" RelatedPostId="3" LinkTypeId="1" />
  <row PostId="3" RelatedPostId="99" LinkTypeId="3" />
</postlinks>"""


def test_quoted_pairs_with_line_breaks(save):
    text = HEADER + '0\t1\t2\t"Why is moss\ngreen?"\t"Is ""moss"" a plant?"\t1\n'
    assert list(read_pairs(save("a.tsv", text))) == [Pair("Why is moss green?", 'Is "moss" a plant?', True)]


@pytest.mark.parametrize("before", [0, 6000])
@pytest.mark.parametrize(
    "questions",
    [('"Open quote, who?', 'A 3" pipe?'), ('"Moss" means?', "Plain?"), ('A 3" pipe?', '"All in quotes"')],
)
def test_unquoted_pairs_keep_their_quotation_marks(save, questions, before):
    texts = ["Plain?"] * before + list(questions)
    text = HEADER + "".join(f"{key}\t1\t2\t{text}\tOther?\t0\n" for key, text in enumerate(texts))
    assert [pair.question1 for pair in read_pairs(save("a.tsv", text))] == texts


def test_one_stray_quote_does_not_make_a_quoted_file_unquoted(save):
    text = HEADER + '0\t1\t2\t"A ""b""?"\t"C ""d""?"\t1\n1\t3\t4\t"Stray\tE?\t0\n'
    with pytest.raises(StudyError, match="line 3"):
        list(read_pairs(save("a.tsv", text)))


@pytest.mark.parametrize(
    "record",
    [
        {"question1": "A?", "question2": "B?", "label": 1, "idx": 0},
        {"sentence1": "A?", "sentence2": "B?", "label": 1.0},
        {"text1": "A?", "text2": "B?", "label": "duplicate"},
        {"questions": {"id": [1, 2], "text": ["A?", "B?"]}, "is_duplicate": True},
    ],
)
def test_the_hubs_column_names(save, record):
    assert inspect_file(save("a.jsonl", json.dumps(record)), 1) == {
        "kind": "pairs",
        "rows": 1,
        "dropped": {},
        "encoding": "ascii",
        "head": [{"question1": "A?", "question2": "B?", "is_duplicate": True}],
    }


def test_dropped_pairs_are_counted_and_na_is_a_question(save):
    rows = ["0\t1\t2\tA?\t\t0", "1\t3\t4\tn/a\tB?\t0", "1\t3\t4\tn/a\tB?\t0", "2\t5\t6\tC?\tD?\t-1"]
    dropped = Counter()
    assert list(read_pairs(save("a.tsv", HEADER + "\n".join(rows)), dropped)) == [Pair("n/a", "B?", False)]
    assert dropped == {"empty question": 1, "repeated row": 1, "is_duplicate is not 0 or 1": 1}


@pytest.mark.parametrize("labels", [["4.8", "0.0", "1.0"], ["0", "1", '"0,5"'], ["0", "1", "2", "2"]])
def test_graded_scores_are_refused(save, labels):
    rows = "".join(f"A{n},B,{label}\n" for n, label in enumerate(labels))
    with pytest.raises(StudyError, match=r"'label' holds scores.*--column is_duplicate="):
        list(read_pairs(save("a.csv", "sentence1,sentence2,label\n" + rows)))


def test_a_dumps_planted_question_is_no_question(save):
    planted = '<row Id="1000000001" PostTypeId="1" Title="Made up" Tags="x" /></posts>'
    assert [key for key, _ in read_corpus(save("Posts.xml", POSTS.replace("</posts>", planted)))] == [
        "1",
        "3",
    ]


def test_a_corpus_is_the_distinct_second_questions_and_needs_no_labels(save):
    assert read_corpus(save("a.tsv", HEADER + "0\t1\t8\tA?\tB?\t0\n1\t3\t9\tC?\t B?\t0\n")) == [("8", "B?")]
    assert read_corpus(save("b.csv", "question1,question2\nA,B\nC,B\nD,E\n")) == [("1", "B"), ("3", "E")]


@pytest.mark.parametrize(
    ("name", "text", "body"),
    [
        ("a.csv", "title,body\nB?,<p>How?</p>\n", "How?"),
        ("a.csv", "title,tags\nB?,x\n", ""),
        ("a.csv", "question1,question2,description\nA?,B?,How?\n", ""),
        ("a.txt", "B?\n", ""),
    ],
)
def test_bodies_are_read_where_the_file_has_them_unless_the_caller_decides(save, name, text, body):
    path = save(name, text)
    assert read_entries(path, Counter(), None) == [("1", "B?", body)]
    assert read_entries(path, Counter(), False) == [("1", "B?", "")]
    if not body:
        with pytest.raises(StudyError, match=r"no bodies|no body column"):
            read_entries(path, Counter(), True)


def test_a_member_of_an_archive_can_be_named(save):
    archive = save("all.zip", {"set/train.tsv": HEADER + "0\t1\t2\tA?\tB?\t1\n", "set/dev.tsv": HEADER})
    assert list(read_pairs(archive / "set/train.tsv")) == [Pair("A?", "B?", True)]
    assert source_files(archive / "set/train.tsv") == [archive]


@pytest.mark.parametrize("opened", ["site", "site/Posts.xml", "site.7z", "site.zip"])
def test_a_dump_gives_questions_links_and_a_corpus(save, tmp_path, opened):
    files = {"Posts.xml": POSTS, "PostLinks.xml": LINKS, "Tags.xml": "<tags/>"}
    save("site.zip", files)
    with py7zr.SevenZipFile(tmp_path / "site.7z", "w", filters=[{"id": py7zr.FILTER_BZIP2}]) as archive:
        for name, text in files.items():
            archive.write(save(f"site/{name}", text), name)
    before = sorted(tmp_path.rglob("*"))
    path, dropped = tmp_path / opened, Counter()
    assert is_dump(path)
    assert [question.tags for question in read_questions(path)] == [("c++", ".net"), ("leek",)]
    assert list(read_pairs(path, dropped)) == [Pair("Chop a leek", "Peel &amp; chop", True)]
    assert dropped == {"link to a deleted question": 1}
    assert read_corpus(path) == [("1", "Peel &amp; chop"), ("3", "Chop a leek")]
    names = [file.name for file in source_files(path)]
    assert names == ([opened] if opened.startswith("site.") else ["Posts.xml", "PostLinks.xml"])
    assert sorted(tmp_path.rglob("*")) == before


def test_pairs_of_a_dump_need_its_links(save):
    with pytest.raises(StudyError, match=r"PostLinks\.xml"):
        list(read_pairs(save("Posts.xml", POSTS)))
