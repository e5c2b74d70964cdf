import gzip
import pickle
from collections import Counter

import numpy as np
import pytest

from lib import StudyError
from question_study.files.readers import inspect_file, read_vectors

WORDS = ['"', "nan", "null", "12", "#", "x\xa0y", "\x85", "<unk>"]
TEXT = "".join(f"{word} {number} -2.5e-1\n" for number, word in enumerate(WORDS))


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        "8 2\n" + TEXT.replace("\n", " \r\n"),
        "\ufeff" + TEXT.replace("\n", "\n\n"),
        gzip.compress(TEXT.encode()),
        {"vectors.txt": TEXT},
    ],
    ids=["glove", "word2vec", "mark and gaps", "gzip", "zip"],
)
def test_odd_words_stay_words(save, content):
    path = save("vectors.txt", content)
    words, matrix = read_vectors(path)
    assert words == WORDS
    assert matrix.dtype == np.float32
    assert matrix.tolist() == [[number, -0.25] for number in range(8)]
    wanted = {"kind": "vectors", "rows": 8, "dropped": {}, "head": [{"word": '"'}], "encoding": "utf-8"}
    assert inspect_file(path, 1) == wanted


def test_dropped_rows_are_counted_and_the_rest_keep_their_own_vectors(save):
    path, dropped = save("a.txt", "a 1 2\na 5 6\nb nan 1\nc 1e99 1\nd 3 4\n"), Counter()
    words, matrix = read_vectors(path, dropped)
    assert (words, matrix.tolist()) == (["a", "d"], [[1, 2], [3, 4]])
    assert dropped == inspect_file(path, 0)["dropped"] == {"repeated word": 1, "not a finite number": 2}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a 1 2\nb 3\n", "line 2 is not a word and 2 numbers"),
        ("a 1 2\nb\n", "line 2"),
        ("a 1 2\nb 3 4 5\n", "line 2"),
        ("a 1 2\n. . . 3 4\n", "hold a space"),
        ("a 1 2\nb 3 x\n", "'x'"),
        ("a 1 2\nb 3 0.4", "line 2 has no line break"),
        ("a\t1\t2\n", "single spaces"),
        ("a  1  2\n", "single spaces"),
        ("3 2\na 1 2\n", "cut short"),
        ("1 2\na 1 2\nb 3 4\n", "promises 1 words, and 2 follow"),
        ("1 3\na 1 2\n", "line 2"),
        ("999999999999 999999\n", "cut short"),
        ("0 2\n", "no usable"),
        ("a nan nan\n", "no usable"),
        (gzip.compress(TEXT.encode(), mtime=0)[:-9], "cut short"),
    ],
)
@pytest.mark.parametrize("read", [read_vectors, lambda path: inspect_file(path, 1)], ids=["read", "inspect"])
def test_faulty_vectors_are_refused(save, read, content, cause):
    with pytest.raises(StudyError, match=cause):
        read(save("a.txt", content))


@pytest.mark.parametrize("content", ["Error 404", pickle.dumps({"a": [1, 2]}), b"1 2\na " + bytes(8)])
def test_other_files_are_refused(save, content):
    with pytest.raises(StudyError, match=r"not word vectors|not a supported format|binary"):
        read_vectors(save("a.txt", content))
