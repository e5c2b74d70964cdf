"""KNN and the linear tagger."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from benchmarks.measure import Row, require, timed
from lib.data import Questions
from lib.study import Study
from lib.tagging import metrics
from question_study.models.linear import Linear

KS = (1, 4, 16, 128)


def knn(study: Study) -> Iterator[Row]:
    from sklearn.neighbors import KNeighborsClassifier

    tagging, mean_vectors = study.tagging, study.defined("02", "mean_vectors")
    neighbour_shares = study.defined("02", "neighbour_shares")
    known, points = (mean_vectors(part, tagging.vectors) for part in (tagging.train, tagging.test))
    labels = tagging.train.labels

    def with_scikit_learn(k: int) -> np.ndarray:
        each_tag = KNeighborsClassifier(k, n_jobs=2).fit(known, labels).predict_proba(points)
        return np.stack([1 - shares[:, 0] for shares in each_tag], axis=1)

    ours, shares = timed(lambda: {k: neighbour_shares(points, known, labels, k) for k in KS})
    peer, theirs = timed(lambda: {k: with_scikit_learn(k) for k in KS}, 2)
    same = min(np.isclose(shares[k], theirs[k], atol=1e-6).all(axis=1).mean() for k in KS)
    require(same > 0.99, "the neighbours")
    yield Row("knn", ours, peer, f"the same shares for {same:.2%} of the questions, at the worst k")


def linear(study: Study) -> Iterator[Row]:
    train, validation = study.tagging.train, study.tagging.validation
    ours, tagger = timed(lambda: Linear().fit(train, validation))
    with tempfile.TemporaryDirectory() as folder:
        peer, fast = timed(lambda: _fasttext(train, Path(folder)), 1)
        found = fast.predict(validation.table["words"].tolist(), k=5)[0]
        answers = {
            "ours": tagger.probabilities(validation),
            "fastText": _marked(
                [[int(tag.removeprefix("__label__")) for tag in row] for row in found], validation
            ),
            "napkinXC": _marked(_napkin(tagger, train, validation, folder), validation),
        }
    recalls = (
        f"{name} {metrics.scores(p, validation.labels)['recall_at_5']:.4f}" for name, p in answers.items()
    )
    yield Row("linear", ours, peer, f"validation recall at 5: {', '.join(recalls)}")


def _fasttext(train: Questions, folder: Path) -> Any:
    """It is handed the cleaned words for nothing, while our time includes splitting the text."""
    import fasttext

    lines = (
        " ".join([*(f"__label__{tag}" for tag in np.flatnonzero(labels)), words])
        for labels, words in zip(train.labels, train.table["words"], strict=True)
    )
    (path := folder / "train.txt").write_text("\n".join(lines), encoding="utf-8")
    return fasttext.train_supervised(str(path), loss="softmax", epoch=50, lr=1.0, thread=2, verbose=0)


def _napkin(tagger: Linear, train: Questions, validation: Questions, folder: str) -> list[list[int]]:
    from napkinxc.models import PLT

    def features(questions: Questions) -> csr_matrix:
        matrix = tagger.features(questions).sorted_indices()
        return csr_matrix(
            (matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)), matrix.shape
        )

    model = PLT(folder, threads=2, seed=0)
    model.fit(features(train), [np.flatnonzero(row).tolist() for row in train.labels])
    return model.predict(features(validation), top_k=5)


def _marked(chosen: list[list[int]], questions: Questions) -> np.ndarray:
    marks = np.zeros(questions.labels.shape)
    for row, tags in zip(marks, chosen, strict=True):
        row[tags] = 1
    return marks
