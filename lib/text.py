"""Text to words, once for each task."""

import re
import unicodedata
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path

import regex

TITLE_WORDS = 35
BODY_WORDS = 300

# NLTK's English list as it stood in 2023 (179 words). Later releases have more.
STOP_WORDS = frozenset(Path(__file__).with_name("stop_words.txt").read_text(encoding="utf-8").split())

_IRREGULAR = {"can't": "can not", "won't": "will not", "shan't": "shall not", "let's": "let us"}
_SAYS_IS = ("it", "that", "what", "there", "here", "he", "she", "who", "where", "how")
_WHOLE_WORDS = _IRREGULAR | {f"{word}'s": f"{word} is" for word in _SAYS_IS}
_ENDINGS = {"n't": " not", "'re": " are", "'ve": " have", "'ll": " will", "'d": " would", "'m": " am"}
_CONTRACTED = re.compile(r"'(?<=[a-z]')(?:t|re|ve|ll|d|m|s)\b")
_LAST_WORD = re.compile(r"[a-z]*$")
# The text is in lower case by then, so capitals can stand in for the signs that must outlive punctuation.
_SIGNS_TO_KEEP = {
    "PP ": re.compile(r"\+\+(?<=[cg]..)(?<![^\W_]...)"),
    "H ": re.compile(r"#(?<=[cfj].)(?<![^\W_]..)"),
    "Dnet": re.compile(r"\.net\b(?:(?<!\w....)|(?<=\basp....)|(?<=\bvb....)|(?<=\bado....))"),
}
_ASCII_PUNCTUATION = bytes(byte for byte in range(128) if not chr(byte).isalnum())
_ONLY_WORDS = bytes.maketrans(b"PHD" + _ASCII_PUNCTUATION, b"+#." + b" " * len(_ASCII_PUNCTUATION))
# Patterns for `regex`, which knows scripts and marks. A mark after a letter is part of the word.
_OTHER_PUNCTUATION = r"[^\x00-\x7f\p{L}\p{N}\p{M}]|\p{M}(?<![\p{L}\p{M}].)\p{M}*"
_ACCENTS = r"\p{M}(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}].)\p{M}*"  # writers often leave these out
_UNSPACED = r"(?:[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Line_Break=Complex_Context}]\p{M}*)+"
_HUMP = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
IDENTIFIER = re.compile(r"\w+(?:[.\-]\w+)*(?:#|\+\+)?|\.(?<!\w\.)\w+|[$@]\w+|=>|->|::|<-|%>%|<\?|\{\{|</")


def strip_accents(text: str) -> str:
    """`café` becomes `cafe`. Marks that make another word stay, such as Hindi vowels and Japanese voicing."""
    if text.isascii():
        return text
    apart = unicodedata.normalize("NFKD", text.replace("’", "'"))
    return unicodedata.normalize("NFC", regex.sub(_ACCENTS, "", apart))


def with_spaces(text: str) -> str:
    """Chinese, Japanese, Thai and the like mark no words, so each pair of characters stands in for one."""
    return regex.sub(_UNSPACED, _character_pairs, unicodedata.normalize("NFC", text))


def _character_pairs(run: regex.Match) -> str:
    characters, words = regex.findall(r"\X", run.group()), []
    for first, second in zip_longest(characters, characters[1:]):
        if len(characters) == 1 or regex.match(r"\p{Han}", first):  # these have a meaning alone
            words.append(first)
        if second:
            words.append(first + second)
    return f" {' '.join(words)} "


def expand_contractions(text: str) -> str:
    """Spell out the contractions of a lower-case text. A possessive 's stays."""
    pieces, done = [], 0
    for found in _CONTRACTED.finditer(text):
        before = text[max(done, found.start() - 12) : found.start()]
        word = _LAST_WORD.search(before).group()  # type: ignore[union-attr]
        pieces += [text[done : found.start() - len(word)], _spelled_out(word + found.group())]
        done = found.end()
    return "".join([*pieces, text[done:]])


def _spelled_out(word: str) -> str:
    if word in _WHOLE_WORDS:
        return _WHOLE_WORDS[word]
    for ending, full in _ENDINGS.items():
        if word.endswith(ending):
            return word.removesuffix(ending) + full
    return word


def tagging_words(text: str) -> list[str]:
    """The tagging report's cleaning. `c#`, `c++` and `.net` stay whole."""
    return english_words(_other_scripts(strip_accents(text)))


def english_words(text: str) -> list[str]:
    text = expand_contractions(text.lower())
    for stand_in, sign in _SIGNS_TO_KEEP.items():
        text = sign.sub(stand_in, text)
    return _plain_words(text)


def _other_scripts(text: str) -> str:
    """Put a space wherever a word ends without ASCII punctuation."""
    return text if text.isascii() else with_spaces(regex.sub(_OTHER_PUNCTUATION, " ", text))


def _plain_words(text: str) -> list[str]:
    """Cut at ASCII punctuation. A table over bytes is several times quicker than a pattern."""
    return text.encode().translate(_ONLY_WORDS).decode().split()


def identifiers(text: str) -> list[str]:
    """Words as a programmer reads them: dotted names, `$variables` and telling operators stay whole."""
    if text.isascii():
        return IDENTIFIER.findall(text)
    return regex.findall(IDENTIFIER.pattern, with_spaces(text))


def identifier_parts(identifier: str) -> list[str]:
    """`pd.readCsv` gives itself, `pd`, `readcsv`, `read` and `csv`."""
    parts = [identifier, *identifier.replace("-", ".").split(".")]
    if not identifier.endswith(("#", "+")):
        parts += _HUMP.findall(identifier)
    return list(dict.fromkeys(part.lower() for part in parts if part))


def matching_words(text: str, *, drop_stop_words: bool = True, stem: bool = False) -> list[str]:
    """The matching report's cleaning. Stop words go before punctuation does, so "it?" survives."""
    kept = [word for word in text.lower().split() if not (drop_stop_words and word in STOP_WORDS)]
    words = _plain_words(_other_scripts(" ".join(kept)))
    return [_stem(word) for word in words] if stem else words


@lru_cache(maxsize=1 << 18)
def _stem(word: str) -> str:
    from nltk.stem import PorterStemmer  # slow to import, and few callers stem

    return PorterStemmer().stem(word)
