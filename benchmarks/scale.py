"""Time and memory at the `laptop` size and at ten times that. Writes results/scale.csv.

The larger set repeats the real questions under new ids, so it is good for timing and for nothing else.
"""

import argparse
import csv
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.measure import measuring
from question_study.files import downloads
from question_study.files.readers import read_questions
from question_study.runs.inputs import study_of
from question_study.runs.planning import Plan, Request

STEPS = 5  # of each network, after it has turned the whole training set into numbers
NETWORKS = ("dense-small", "dense-2048", "lstm", "lstm-large", "lstm-pooled", "bert", "best")


def measure(data: Path, copies: int, folder: Path, networks: Sequence[str]) -> None:
    posts = list(read_questions(downloads.find("questions", data) or data))[:30_000]
    with (folder / "posts.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "title", "body", "tags"])
        for copy in range(copies):  # the changed title keeps a copy from being dropped as a repost
            writer.writerows((f"{copy}-{p.id}", f"{copy} {p.title}", p.body, "|".join(p.tags)) for p in posts)
    size = len(posts) * copies
    del posts
    request = Request(
        folder, data=data, questions=folder / "posts.csv", changes=[f"questions={size}"], device="cpu"
    )
    tagging = study_of(Plan(request).prepare()).tagging
    with measuring("preparation", size):
        train, few = tagging.train, tagging.validation[:2500]
    for name in ("knn-128", "linear"):
        tagger = tagging.method(name)
        with measuring(name, size):
            tagger.fit(train, few).probabilities(few)
    for name in networks:
        tagger = tagging.method(name)
        tagger = getattr(tagger, "neural", tagger)
        tagger.set_params(epochs=0, min_steps=STEPS, checks=1)
        with measuring(name, size):
            tagger.fit(train, few[:64])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--no-networks", action="store_true", help="only preparation, KNN and `linear`")
    options = parser.parse_args()
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            measure(options.data, copies, Path(folder), () if options.no_networks else NETWORKS)


if __name__ == "__main__":
    main()
