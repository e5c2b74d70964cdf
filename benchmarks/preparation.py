"""Cleaning text."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measure import Row, require, timed
from lib import data
from lib.study import Study
from lib.text import BODY_WORDS, TITLE_WORDS, tagging_words
from question_study.files.readers import Question, read_questions
from question_study.runs.inputs import inputs_of


def _posts(study: Study) -> list[Question]:
    return [
        post
        for post, _ in zip(
            read_questions(Path(inputs_of(study).source("questions").path)), range(30_000), strict=False
        )
    ]


def clean(study: Study) -> Iterator[Row]:
    from bs4 import BeautifulSoup

    def with_soup(post: Question) -> str:
        body = " ".join(BeautifulSoup(post.body, "html.parser").get_text().split())
        return " ".join(tagging_words(post.title)[:TITLE_WORDS] + tagging_words(body)[:BODY_WORDS])

    posts = _posts(study)
    ours, table = timed(lambda: data.clean(posts))
    peer, words = timed(lambda: [with_soup(post) for post in posts], 2)
    same = np.mean(table["words"].to_numpy() == np.array(words, dtype=object))
    require(same > 0.99, "the words")
    yield Row("clean", ours, peer, f"{same:.2%} of {len(posts):,} questions give the same words")

    two, first = timed(lambda: data.clean(posts * 10, workers=2)["words"], 1)
    one, second = timed(lambda: data.clean(posts * 10)["words"], 1)
    require(first.equals(second), "the words")
    yield Row(
        "clean-2-cores", two, one, f"{len(first):,} questions; the peer is ours on one core; same words"
    )
