import gzip
from collections import Counter

import numpy as np
import pytest

from lib.data.readers import inspect_file, read_vectors
from lib.errors import StudyError

WORDS = ['"', "nan", "null", "12", "#", "x\xa0y", "\x85", "<unk>"]
TEXT = "".join(f"{word} {number} -2.5e-1\n" for number, word in enumerate(WORDS))


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        "8 2\n" + TEXT.replace("\n", " \r\n"),
        TEXT.replace(" ", "\t"),
        TEXT.replace(" ", "  "),
        gzip.compress(TEXT.encode()),
        {"vectors.txt": TEXT},
    ],
    ids=["glove", "word2vec", "tabs", "padded", "gzip", "zip"],
)
def test_odd_words_stay_words(save, content):
    path = save("vectors.txt", content)
    words, matrix = read_vectors(path)
    assert words == WORDS
    assert matrix.dtype == np.float32
    assert matrix.tolist() == [[number, -0.25] for number in range(8)]
    wanted = {"kind": "vectors", "rows": 8, "dropped": {}, "head": [{"word": '"'}], "encoding": "utf-8"}
    assert inspect_file(path, 1) == wanted


def test_words_with_spaces_and_dropped_rows(save):
    dropped = Counter()
    words, matrix = read_vectors(save("a.txt", "a 1 2\n. . . 3 4\na 5 6\nb nan 1\nc 1e99 1\n"), dropped)
    assert (words, matrix.tolist()) == (["a", ". . ."], [[1, 2], [3, 4]])
    assert dropped == {"repeated word": 1, "not a finite number": 2}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a 1 2\nb 3", "line 2"),
        ("a 1 2\nb", "line 2"),
        ("a 1 2\nb 3 4 5", "line 2"),
        ("a 1 2\nb 3 x", "line 2"),
        ("3 2\na 1 2\n", "cut short"),
        ("Error 404", "not word vectors"),
    ],
)
def test_faulty_vectors_are_refused(save, text, cause):
    with pytest.raises(StudyError, match=cause):
        read_vectors(save("a.txt", text))
