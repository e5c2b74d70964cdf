"""SIF, and search by vectors and by words."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import Row, require, timed, timed_in_turn
from lib.data import WordVectors, count_words
from lib.matching.search import largest_products, unit_rows
from lib.study import Study
from lib.text import matching_words
from question_study.files.readers import read_vectors
from question_study.runs.inputs import inputs_of


def _distinct_questions(study: Study) -> list[str]:
    rows = study.inputs.pair_rows
    return pd.concat([rows["question1"], rows["question2"]]).unique().tolist()


def sif(study: Study) -> Iterator[Row]:
    """Both sides start from the cleaned words."""
    texts = [matching_words(question) for question in _distinct_questions(study)[:100_000]]
    words, matrix = read_vectors(Path(inputs_of(study).source("glove-50").path))
    vectors, alpha = WordVectors("GloVe 50-d", words, matrix), 1e-3
    by_word = dict(zip(vectors.words, np.array(vectors.matrix), strict=True))

    def loop() -> np.ndarray:
        counts = Counter(word for words in texts for word in words)
        total, rows = counts.total(), []
        for words in texts:
            weighted = [alpha / (alpha + counts[w] / total) * by_word[w] for w in words if w in by_word]
            rows.append(np.mean(weighted, axis=0) if weighted else np.zeros(vectors.dimension, np.float32))
        common = np.linalg.svd(np.array(rows), full_matrices=False).Vh[0]
        return np.array([row - common * (common @ row) for row in rows])

    matcher = study.defined("05", "Sif")(vectors, alpha=alpha)
    ours, embedded = timed(lambda: matcher.fit_embed(*count_words(texts)), 5)
    peer, theirs = timed(loop)
    require(np.allclose(embedded, theirs, atol=1e-3), "the embeddings")
    yield Row(
        "sif", ours, peer, f"{len(texts):,} questions; largest difference {abs(embedded - theirs).max():.0e}"
    )


def dense_search(study: Study) -> Iterator[Row]:
    import faiss

    random = np.random.default_rng(0)
    corpus, queries = (random.standard_normal((n, 384), np.float32) for n in (500_000, 1000))
    index = faiss.IndexFlatIP(384)
    index.add(corpus)
    (ours, (positions, _)), (peer, (_, theirs)) = timed_in_turn(
        lambda: largest_products(queries, corpus, 10), lambda: index.search(queries, 10), repeats=10
    )
    same = (positions == theirs).mean()
    require(same > 0.999, "the nearest vectors")
    yield Row("dense-search", ours, peer, f"{same:.2%} of the results are the same")


def lexical_search(study: Study) -> Iterator[Row]:
    import bm25s

    corpus, queries = _distinct_questions(study), study.matching.test.queries[:1000]
    matcher, other = study.matching.method("bm25").index(corpus), bm25s.BM25()
    other.index([matcher.words(question) for question in corpus], show_progress=False)
    ours, hits = timed(lambda: matcher.search(queries, 10))
    peer, theirs = timed(
        lambda: other.retrieve([*map(matcher.words, queries)], k=10, show_progress=False, n_threads=2), 2
    )
    require(np.allclose(hits.scores, theirs.scores, atol=1e-3), "the scores")
    yield Row("lexical-search", ours, peer, f"{len(corpus):,} questions; the same top ten scores")


def encode(study: Study) -> Iterator[Row]:
    """sentence-transformers' ONNX back end needs transformers 4, so its runtime is called here as it would call it."""
    import onnxruntime
    from huggingface_hub import hf_hub_download

    texts, sbert = study.matching.validation.corpus[:3000], study.matching.method("sbert-raw")
    stock = sbert.encoder.sentence_transformer()
    sbert.embed(texts[:100])
    ours, vectors = timed(lambda: sbert.embed(texts), 2)

    def with_onnx(session: onnxruntime.InferenceSession) -> np.ndarray:
        order, sums = np.argsort([-len(text) for text in texts]), []
        for rows in np.array_split(order, len(texts) // 32):
            batch = dict(
                stock.tokenizer([texts[n] for n in rows], padding=True, truncation=True, return_tensors="np")
            )
            sums.append((session.run(None, batch)[0] * batch["attention_mask"][..., None]).sum(axis=1))
        return unit_rows(np.concatenate(sums))[np.argsort(order)]

    peers = {"encode": lambda: stock.encode(texts)}
    for name, file in {"encode-onnx": "model.onnx", "encode-onnx-int8": "model_quantized.onnx"}.items():
        session = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"))
        peers[name] = partial(with_onnx, session)
    for name, peer in peers.items():
        seconds, theirs = timed(peer, 2)
        alike = (vectors * theirs).sum(axis=1).mean()
        require(alike > 0.97, "the vectors")
        yield Row(name, ours, seconds, f"{len(texts):,} questions; mean cosine with ours {alike:.4f}")
