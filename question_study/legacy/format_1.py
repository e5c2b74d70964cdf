"""A tagger of format 1 knows words as they were cut then, so it goes on reading text in that way."""

import re
import unicodedata

from lib.text import IDENTIFIER, english_words
from question_study.models.informative import TellingTokens
from question_study.models.linear import Linear


def words_without_marks(text: str) -> list[str]:
    apart = unicodedata.normalize("NFKD", text.replace("’", "'"))
    bare = "".join(character for character in apart if not unicodedata.combining(character))
    return english_words(re.sub(r"[^\x00-\x7f](?<!\w)", " ", bare))


class Reader(TellingTokens):
    split = staticmethod(words_without_marks)
    before_word = ""

    def title_room(self, body: str) -> int:
        return self.length // 2


class LinearPart(Linear):
    split = staticmethod(IDENTIFIER.findall)  # type: ignore[assignment]
