"""The default of `match` and `duplicates`: an encoder's cosine joined with TF-IDF. It needs no labelled pairs.

`benchmarks/travel.py` chooses its numbers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline

from lib.matching.search import BLOCK, Hits, Matcher
from lib.matching.sentence import Sbert
from lib.text import STOP_WORDS, identifier_parts, identifiers, matching_words, strip_accents
from question_study.models.duplicates import contrasts, groups
from question_study.models.duplicates.neighbours import NEIGHBOURS
from question_study.models.features import pair_cosines
from question_study.models.scripts import knows, script

FEATURES = ["score", "crowding", "size"]
CROWD = 10  # matches
SPARSE, DENSE = 0.45, 0.6  # the least and the most crowding that counts
SIZES = (200, 6000)  # texts in the smallest and the largest corpus that the numbers were chosen on
USUAL_SCORES = (0.06, 0.11)  # of any two texts, in a corpus on many subjects and in a corpus on one
UNLIKELY = 0.02  # the probability under which two titles are not compared word by word
ALIKE = (0.6, 0.8)  # the shares of common words between which a template counts more and more
PHRASE = 2  # words
REPOST, COPY = 0.9, 0.9999  # the scores of a text with a slightly edited one, and with itself
FILLERS = STOP_WORDS - {"on", "off", "up", "down", "in", "out", "before", "after", "above", "below"}


@dataclass
class HybridMatcher(Matcher):
    """A matcher whose scores are probabilities. A text's first line is its title, and the rest is its body."""

    first: Sbert
    even_at: float = 30  # distinct words in a text, at which TF-IDF counts as much as the encoder
    weights: tuple[float, ...] = (15.3, -16.1, -1.5)  # of the `FEATURES`, in log-odds
    bias: float = -1.8
    doubt: float = 0.7  # the share of its probability that a pair of one template loses
    group_cuts: tuple[float, float] = (0.35, 0.5)  # for the two `SIZES`

    threshold = 0.5

    @property
    def model(self) -> str:
        return f"{self.first.model} and TF-IDF"

    def cut_for(self, size: float, usual_score: float) -> float:
        """In a large corpus on one subject, such as a tracker, most near pairs are only related."""
        small, large = self.group_cuts
        cut = np.interp(size, (0, 1), (small, np.interp(usual_score, USUAL_SCORES, (large, 1))))
        return float(min(cut, expit(np.dot((REPOST, DENSE, size), self.weights) + self.bias)))

    def index(self, corpus: Sequence[str], vectors: np.ndarray | None = None) -> Self:
        """`vectors` are those of the texts' `heading`s, if they have been kept."""
        self.texts = corpus
        self.first.index([heading(text) for text in corpus], vectors)
        # Hashing gives a column also to a word that the corpus lacks, so a partial match stays partial.
        counts = HashingVectorizer(analyzer=terms, alternate_sign=False, norm=None, dtype=np.float32)
        self.tfidf = make_pipeline(counts, TfidfTransformer(sublinear_tf=True))
        self.words = self.tfidf.fit_transform(corpus)
        self.usual_length = np.median(self.words.getnnz(axis=1))
        self.size = np.interp(np.log(len(corpus)), np.log(SIZES), (0, 1))
        # The mean cosine of any two texts is the squared length of their mean vector.
        by_encoder, by_words = (np.linalg.norm(each.mean(axis=0)) for each in (self.first.corpus, self.words))
        share = self.share(self.usual_length)
        self.usual_score = float((1 - share) * by_encoder**2 + share * by_words)
        self.group_cut = self.cut_for(self.size, self.usual_score)
        return self

    def search(self, queries: Sequence[str], k: int) -> Hits:
        pairs = self.candidates(queries, max(k, NEIGHBOURS + 1))
        likeliest = pairs.sort_values("probability", ascending=False, kind="stable").groupby("query").head(k)
        return as_hits(likeliest, len(queries), k)

    def candidates(self, queries: Sequence[str], k: int) -> pd.DataFrame:
        """A row for each `query` and each `match` among its best `k`, with their `score` and `probability`."""
        headings = [heading(query) for query in queries]
        vectors = self.first._blanked(headings, self.first.embed(headings))
        return self._nearest(queries, vectors, self.tfidf.transform(queries), k)

    def neighbours(self) -> pd.DataFrame:
        """The same, with the corpus's own texts as the queries."""
        return self._nearest(self.texts, self.first.corpus, self.words, NEIGHBOURS + 1)

    def alone(self, pairs: list[tuple[str, str]]) -> np.ndarray:
        """The probabilities of pairs that have no corpus around them. They are judged as in a large, dense one."""
        features = {"score": pair_cosines(self.first, pairs), "template": [template(*pair) for pair in pairs]}
        return self.probabilities(pd.DataFrame(features).assign(crowding=DENSE, size=1, differs=False))

    def probabilities(self, pairs: pd.DataFrame) -> np.ndarray:
        """An encoder can't tell opposites from synonyms, so a pair of one template is at most a possible duplicate."""
        log_odds = pairs[FEATURES].to_numpy(float) @ self.weights + self.bias
        likely = expit(log_odds) * (1 - self.doubt * pairs["template"].to_numpy(float))
        return np.where(pairs["differs"], groups.RULED_OUT, np.maximum(likely, groups.LEAST))

    def share(self, length: Any) -> Any:
        """TF-IDF's share of a score. The more distinct words the texts have, the more those in common tell."""
        return length**2 / (length**2 + self.even_at**2)

    def _nearest(self, queries: Sequence[str], vectors: np.ndarray, words: Any, k: int) -> pd.DataFrame:
        is_known = [knows(self.first.encoder, heading(query)) for query in queries]
        shares = np.where(is_known, self.share(np.minimum(words.getnnz(axis=1), self.usual_length)), 1)
        shares, by_word, parts = shares.astype(np.float32)[:, None], self.words.T.tocsr(), []
        k, step = min(k, len(self.texts)), max(64, BLOCK // len(self.texts))
        for start in range(0, len(queries), step):
            block = slice(start, start + step)
            cosines = vectors[block] @ self.first.corpus.T
            overlaps = (words[block] @ by_word).sqrt().toarray()  # the root brings it to the cosine's scale
            scores = (1 - shares[block]) * cosines + shares[block] * overlaps
            rows, matches = np.arange(len(scores)).repeat(k), scores.argpartition(-k)[:, -k:].ravel()
            best = {"query": start + rows, "match": matches, "score": scores[rows, matches]}
            parts.append(pd.DataFrame(best))
        pairs = pd.concat(parts).query("score != 0")  # it is zero for a text with no known word
        pairs = pairs.sort_values(["query", "score", "match"], ascending=[True, False, True])
        return self._judged(queries, pairs.reset_index(drop=True))

    def _judged(self, queries: Sequence[str], pairs: pd.DataFrame) -> pd.DataFrame:
        """A high score says less among many texts, above all near ones, and between titles of one template."""
        pairs = pairs.assign(crowding=crowding(pairs), size=self.size, template=0.0, differs=False)
        near = pairs[self.probabilities(pairs) > UNLIKELY]
        titles = [(title(queries[a]), title(self.texts[b])) for a, b in near[["query", "match"]].to_numpy()]
        pairs.loc[near.index, "template"] = np.array([template(*pair) for pair in titles], float)
        pairs.loc[near.index, "differs"] = np.array([contrasts.differ(*pair) for pair in titles], bool)
        return pairs.assign(probability=self.probabilities(pairs))


def crowding(pairs: pd.DataFrame) -> pd.Series:
    """For each row, the mean score of its query's best matches other than copies. A missing one counts as 0."""
    best = pairs[pairs["score"] < COPY].groupby("query").head(CROWD)
    means = best.groupby("query")["score"].sum() / CROWD
    return pairs["query"].map(means).fillna(0).clip(SPARSE, DENSE)


def title(text: str) -> str:
    return text.partition("\n")[0]


def heading(text: str) -> str:
    """What the encoder reads: the title, or the start of the whole text if the title is as short as "Help please"."""
    return title(text) if len(title(text).split()) > 2 else " ".join(text[:300].split())


def terms(text: str) -> list[str]:
    """What TF-IDF counts: words and the parts of identifiers, and in other scripts than Latin also letter triples."""
    return [term for word in identifiers(strip_accents(text)) for term in _terms_of(word)]


@lru_cache(maxsize=1 << 17)
def _terms_of(word: str) -> list[str]:
    parts = identifier_parts(word)
    padded = [f" {part} " for part in parts if not part.isascii() and script(part) != "LATIN"]
    return parts + [part[n : n + 3] for part in padded for n in range(len(part) - 2)]


def template(first: str, second: str) -> float:
    """From 0 to 1: how far two titles are one sentence, in which each has telling words of its own."""
    a, b = sorted((_stems(first), _stems(second)))
    alignment = SequenceMatcher(None, a, b)
    if (common := alignment.quick_ratio()) < 0.5:  # this ratio ignores the order
        return 0.0
    changes = [(a[i:j], b[k:m]) for kind, i, j, k, m in alignment.get_opcodes() if kind != "equal"]
    only_a = {word for words, _ in changes for word in words}
    only_b = {word for _, words in changes for word in words}
    if only_a <= FILLERS or only_b <= FILLERS:
        return 0.0
    if len(changes) == 1 and max(map(len, changes[0])) <= PHRASE:
        return 1.0
    return float(np.interp(common, ALIKE, (0, 1)))


@lru_cache(maxsize=1 << 15)
def _stems(text: str) -> list[str]:
    """A word's first five letters stand for its stem, which needs no stemmer and knows no language."""
    return [word if word in FILLERS else word[:5] for word in matching_words(text, drop_stop_words=False)]


def as_hits(pairs: pd.DataFrame, queries: int, least: int = 1) -> Hits:
    """A row for each query, with its matches and their probabilities, in at `least` so many columns."""
    places = pairs["query"].to_numpy(), pairs.groupby("query").cumcount().to_numpy()
    hits = Hits.empty(queries, max(least, places[1].max(initial=0) + 1))
    hits.positions[places], hits.scores[places] = pairs["match"], pairs["probability"]
    return hits


def once(pairs: pd.DataFrame) -> pd.DataFrame:
    """Each pair of two texts of one corpus once, with the lower of the probabilities that its ends give it."""
    ends = np.sort(pairs[["query", "match"]], axis=1)
    ordered = pairs.assign(query=ends[:, 0], match=ends[:, 1]).query("query != match")
    return ordered.groupby(["query", "match"], as_index=False)["probability"].min()
