import hashlib
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lib import text


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        ("C++ or C# on .NET, in R?", "c++ or c# on .net in r"),
        ("ASP.NET at jsfiddle.net", "asp.net at jsfiddle net"),
        ("for (i++; abc#1)", "for i abc 1"),
        ("I can’t, won't, and don't", "i can not will not and do not"),
        ("It's the user's, we're told", "it is the user s we are told"),
        ("print('t') + 'd'", "print t d"),
        ("Café cafe\u0301 ❤️", "cafe cafe"),
        ("काम कम क्यों है?", "काम कम क्यों है"),
        ("தமிழ் மொழி", "தமிழ் மொழி"),
        ("한국어, мой", "한국어 мой"),
        ("バス、パス、ﾊﾞｽ", "バス パス バス"),
        ("用C#写", "用 c# 写"),
        ("日本語", "日 日本 本 本語 語"),
        ("กินข้าว", "กิน นข้ ข้า าว"),
        ("", ""),
    ],
)
def test_tagging_words(raw, words):
    assert text.tagging_words(raw) == words.split()


@given(st.text("abz019_ .,-\n\x00", max_size=40))
def test_the_ascii_shortcut_gives_the_same_words_as_a_pattern(raw):
    assert text.tagging_words(raw) == re.findall(r"[a-z0-9]+", raw)


def test_identifiers_are_split_at_dots_and_humps():
    assert text.identifier_parts("pd.readCsv") == ["pd.readcsv", "pd", "readcsv", "read", "csv"]
    assert text.identifier_parts("XMLParser") == ["xmlparser", "xml", "parser"]
    assert text.identifier_parts("C++") == ["c++"]


def test_every_cleaning_keeps_the_marks_of_a_word_and_cuts_text_without_spaces():
    for cut in (text.tagging_words, text.matching_words, text.identifiers):
        assert cut("किताब पढ़ो") == ["किताब", "पढ़ो"]
        assert cut("テ\u3099ータ") == cut("データ") == ["デー", "ータ"]


def test_stop_words_go_before_punctuation():
    assert text.matching_words("Is it the owner's, or is it?") == ["owner", "s", "it"]
    assert text.matching_words("The ponies running", stem=True) == ["poni", "run"]


def test_the_stop_list_is_nltks_of_2023():
    content = Path(text.__file__).with_name("stop_words.txt").read_text().encode()
    assert hashlib.sha256(content).hexdigest().startswith("019f104ba2ed07436d05f9cdd3383034")
