"""Text in a script that the encoder doesn't know: how to tell, and a search by characters for it."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.sparse import csr_array

from lib.encoders import Pretrained
from lib.matching.search import Hits, Lexical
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


@dataclass
class ByCharacters(Lexical):
    """The cosine of TF-IDF vectors over the letter triples of words."""

    model = "letter triples"

    def words(self, text: str) -> list[str]:
        padded = [f" {word} " for word in matching_words(strip_accents(text), drop_stop_words=False)]
        return list(dict.fromkeys(word[n : n + 3] for word in padded for n in range(len(word) - 2)))

    def corpus_weights(self, counts: csr_array) -> csr_array:
        self.idf = 1 + np.log((1 + counts.shape[0]) / (1 + counts.sum(axis=0)))
        self.unseen = 1 + np.log(1 + counts.shape[0])
        weights = csr_array(counts * self.idf)
        return csr_array(weights / np.sqrt(weights.power(2).sum(axis=1)).clip(1e-9)[:, None] * self.idf)

    def search(self, queries: Sequence[str], k: int) -> Hits:
        """Triples that the corpus lacks count towards a query's length, so a partial match stays partial."""
        hits = super().search(queries, k)
        for scores, query in zip(hits.scores, queries, strict=True):
            idf = [self.idf[self.column[w]] if w in self.column else self.unseen for w in self.words(query)]
            scores /= np.linalg.norm(idf) or 1
        return hits
