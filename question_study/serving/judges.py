"""What answers `match` and `duplicates`: the default, or the models that a run learned from pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from lib import storage
from lib.encoders import Pretrained
from lib.matching.search import NOTHING, Hits
from question_study.legacy.detector_1 import FirstDetector
from question_study.models.duplicates.detector import Detector
from question_study.models.duplicates.hybrid import HybridMatcher
from question_study.models.features import WordingFeatures
from question_study.models.light import LightSbert
from question_study.models.reranker import Reranker
from question_study.runs.run import Run, find_run, records_of
from question_study.runs.settings import checked, load_settings
from question_study.serving.texts import model_in_service

PUBLISHED = "reference"


@dataclass
class Learned:
    """A run's re-ranker gives the order, and its judge the probabilities. It answers as `HybridMatcher` does."""

    ranker: Reranker
    judge: Detector
    run: Run | None  # the published one has none until it is opened
    is_fitted: bool  # if not, the judge guesses from the cosine

    def __post_init__(self) -> None:
        self.name = self.run.name if self.run else PUBLISHED
        self.first, self.alone = self.judge.first, self.judge.alone
        self.threshold, self.group_cut = self.judge.threshold, self.judge.group_cut

    def index(self, corpus: Sequence[str], vectors: np.ndarray) -> Self:
        self.judge.index(corpus, vectors)  # the two share their first stage
        self.ranker.texts, self.ranker.wording = corpus, WordingFeatures(corpus)
        return self

    def candidates(self, queries: Sequence[str], k: int) -> pd.DataFrame:
        first = self.first.search(queries, k)
        ranked = self.ranker.rerank(queries, first) if self.ranker.weights.any() else first
        return _as_pairs(ranked, "score").merge(_as_pairs(self.judge.judge(queries, first), "probability"))

    def neighbours(self) -> pd.DataFrame:
        return _as_pairs(self.judge.neighbours(), "probability")


def _as_pairs(hits: Hits, column: str) -> pd.DataFrame:
    places = np.nonzero(hits.positions != NOTHING)
    return pd.DataFrame({"query": places[0], "match": hits.positions[places], column: hits.scores[places]})


def method_for(
    workspace: Path, name: str | None, model: str | None, bodies: bool | None
) -> HybridMatcher | Learned:
    """What was learned from Quora or the sample suits few other files, so such a run answers only when it is named."""

    def may_answer(run: Run) -> bool:
        return bool(name) or run.origin == "own"

    def saved(kind: str) -> tuple[Path | None, Run | None]:
        place, run = model_in_service(workspace, name, kind) or (None, None)
        return (place.parent, run) if place and run and may_answer(run) else (None, None)

    (ranker_folder, run), (judge_folder, judges_run) = saved("matcher"), saved("detector")
    if name == PUBLISHED:
        judge_folder = judge_folder or records_of(PUBLISHED) / "matcher-judge"
    else:
        run = run or find_run(workspace, name)
    settings = run.settings if run and may_answer(run) else load_settings("laptop")
    model = checked(settings, "sbert_model", str(model)) if model else settings["sbert_model"]
    first = LightSbert(Pretrained(model))
    if judges_run and judges_run.settings["sbert_model"] != model:
        judge_folder = None
    # A run has learned from short questions, and with its own encoder.
    if bodies or model != settings["sbert_model"] or not (ranker_folder or judge_folder):
        return HybridMatcher(first)
    ranker, judge = Reranker(first), Detector(first)
    if ranker_folder:
        ranker.panel = [LightSbert(Pretrained(member)) for member in settings["panel_models"]]
        ranker.load(ranker_folder)
    if judge_folder:
        if storage.read_json(judge_folder / "detector" / "detector.json", {}).get("format_version") == 1:
            judge = FirstDetector(first)
        judge.load(judge_folder)
    return Learned(ranker, judge, run, bool(judge_folder))
