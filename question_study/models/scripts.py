"""Telling whether a text is in a script that the encoder knows."""

import unicodedata
from collections import Counter
from functools import cache

from lib.encoders import Pretrained
from lib.text import matching_words, strip_accents

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# An English vocabulary has other alphabets' letters, so that no token need be unknown, but not their words.
FEWEST_PIECES = 1000
ONE_SCRIPT = dict.fromkeys(["HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "IDEOGRAPHIC"], "CJK")


def script(word: str) -> str:
    letter = next(filter(str.isalpha, word), "a")
    name = unicodedata.name(letter, "LATIN").partition(" ")[0]
    return ONE_SCRIPT.get(name, name)


@cache
def known_scripts(encoder: Pretrained) -> set[str]:
    tokenizer = encoder.tokenizer()
    pieces = tokenizer.decode_batch([[number] for number in tokenizer.get_vocab().values()])
    return {
        "LATIN",
        *(name for name, count in Counter(map(script, pieces)).items() if count >= FEWEST_PIECES),
    }


def knows(encoder: Pretrained, text: str) -> bool:
    """False if half of the words or more are in scripts that the encoder has no words of."""
    if text.isascii():
        return True
    words = matching_words(strip_accents(text), drop_stop_words=False)
    scripts = [script(word) for word in words if any(map(str.isalpha, word))]
    unknown = sum(name != "LATIN" and name not in known_scripts(encoder) for name in scripts)
    return not unknown or unknown < len(scripts) / 2
