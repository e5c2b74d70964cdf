import bm25s
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.metrics import ndcg_score
from taught import defined

from lib.data import Pairs, WordVectors
from lib.matching import protocols, search
from lib.matching.search import NOTHING, Hits, cosine_search
from question_study.runs.preparation import PAIR_COLUMNS, with_clusters

TfIdf, Bm25 = defined("05", "TfIdf"), defined("05", "Bm25")
MeanVectors, LogWeighted, Sif = (defined("05", name) for name in ("MeanVectors", "LogWeighted", "Sif"))
VECTORS = WordVectors("toy", ["cat", "dog", "owl"], np.array([[1, 0], [0, 1], [3, 4]], np.float32))
CORPUS = ["cat dog", "cat", "cat cat"]  # counts: cat 4, dog 1


def test_tfidf_agrees_with_scikit_learn(pair_splits):
    task, matcher = pair_splits["test"], TfIdf()
    counter = CountVectorizer(analyzer=matcher.words).fit(task.corpus)
    weigher = TfidfTransformer(smooth_idf=False).fit(counter.transform(task.corpus))
    weigher.idf_ = weigher.idf_ - 1  # scikit-learn adds 1 to log(N / df); the report doesn't
    queries, corpus = (weigher.transform(counter.transform(texts)) for texts in (task.queries, task.corpus))
    cosines, hits = (queries @ corpus.T).toarray(), matcher.index(task.corpus).search(task.queries, 5)
    np.testing.assert_allclose(hits.scores, -np.sort(-cosines)[:, :5], atol=1e-5)
    found = hits.positions != NOTHING
    np.testing.assert_allclose(
        np.take_along_axis(cosines, hits.positions, 1)[found], hits.scores[found], atol=1e-5
    )


def test_bm25_agrees_with_bm25s(pair_splits):
    task, matcher, theirs = pair_splits["test"], Bm25(), bm25s.BM25()
    theirs.index([*map(matcher.words, task.corpus)], show_progress=False)
    wanted = theirs.retrieve([*map(matcher.words, task.queries)], k=5, show_progress=False).scores
    np.testing.assert_allclose(matcher.index(task.corpus).search(task.queries, 5).scores, wanted, atol=1e-4)


def test_an_unknown_word_is_all_ones_unless_it_is_skipped():
    assert MeanVectors(VECTORS).index(CORPUS).embed(["cat zzz"]).tolist() == [[1, 0.5]]
    assert MeanVectors(VECTORS, skip_unknown=True).index(CORPUS).embed(["cat zzz"]).tolist() == [[1, 0]]


def test_the_log_weights_favour_the_frequent_word_and_drop_an_unseen_one():
    embedded = LogWeighted(VECTORS, alpha=1).index(CORPUS).embed(["cat dog", "owl"])
    np.testing.assert_allclose(embedded, [np.log([5, 2]) / np.log(10), [0, 0]], rtol=1e-6)


def test_sif_on_paper():
    cat, dog = 0.2 / (0.2 + 0.8), 0.2 / (0.2 + 0.2)
    common = np.linalg.svd([[cat / 2, dog / 2], [cat, 0], [cat, 0]]).Vh[0]
    wanted = np.array([3 + cat, 4]) / 2  # owl was never counted, so it has weight 1
    embedded = Sif(VECTORS, alpha=0.2).index(CORPUS).embed(["owl cat zzz"])[0]
    np.testing.assert_allclose(embedded, wanted - common * (common @ wanted), rtol=1e-4)


@pytest.mark.parametrize(
    "matcher",
    [TfIdf(), Bm25(), MeanVectors(VECTORS), LogWeighted(VECTORS, alpha=5e-4), Sif(VECTORS, alpha=1e-3)],
)
def test_empty_or_unknown_text_matches_nothing(matcher):
    hits = matcher.index([*CORPUS, "", "qqq"]).search(["", "the", "zzz", "dog"], 9)
    assert (hits.positions[:3] == NOTHING).all() and np.isfinite(hits.scores).all()
    assert hits.positions[3, 0] == 0 and not {3, 4} & {*hits.positions[3]}


@given(st.integers(0, 999), st.integers(1, 50), st.integers(1, 12))
def test_search_in_blocks_equals_a_full_sort(seed, size, k):
    random = np.random.default_rng(seed)
    queries, corpus = random.normal(size=(7, 4)), random.normal(size=(size, 4))
    offset = random.normal(size=size) if seed % 2 else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "BLOCK", 40)
        patch.setattr(search, "COLUMNS_PER_RESULT", 1)
        patch.setattr(search, "QUERIES_AT_ONCE", 5)
        positions, values = search.largest_products(queries, corpus, k, offset)
    scores = queries @ corpus.T + (0 if offset is None else offset)
    assert (positions == np.argsort(-scores)[:, :k]).all()
    np.testing.assert_allclose(values, -np.sort(-scores)[:, :k], atol=1e-5)


def test_blank_texts_that_fill_the_first_blocks_give_way_to_a_later_match(monkeypatch):
    monkeypatch.setattr(search, "BLOCK", 1)
    corpus = np.zeros((1000, 2), np.float32)
    corpus[900] = -1, 0
    hits = cosine_search(np.array([[1, 0]], np.float32), corpus, 2)
    assert hits.positions.tolist() == [[900, NOTHING]] and hits.scores.tolist() == [[-1, 0]]


def test_the_protocols_on_paper():
    rows = [("a", "b", True), ("c", "a", True), ("x", "y", False), ("c", "d", True)]
    task = Pairs(with_clusters(pd.DataFrame(rows, columns=PAIR_COLUMNS)))  # the corpus is b, a, y, d
    hits = Hits.empty(3, protocols.DEPTH + 1)
    hits.positions[0, :4], hits.positions[1, :2] = [1, 3, 2, 0], [2, 1]
    pairs, clusters = (
        protocols.scores_per_query(protocols.judge(hits, task, p)) for p in ("pairs", "clusters")
    )
    assert pairs["mrr"].tolist() == [1 / 4, 1 / 2, 0] and pairs["top2"].tolist() == [False, True, False]
    assert clusters["mrr"].tolist() == [1, 1 / 2, 0]
    assert clusters["ndcg_at_10"][0] == pytest.approx(ndcg_score([[1, 0, 1]], [[3, 2, 1]]))


def test_the_report_protocol_takes_the_first_100_queries(pair_splits):
    task = pair_splits["test"]
    hits = TfIdf().index(task.corpus).search(task.queries, 11)
    report, pairs = (protocols.judge(hits, task, protocol).relevant for protocol in ("report", "pairs"))
    assert len(pairs) > 100 and np.array_equal(report, pairs[:100])
