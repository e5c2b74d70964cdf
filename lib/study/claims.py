"""The reports' twelve conclusions, and the rule that turns an interval into a verdict."""

from pathlib import Path
from typing import Any

import pandas as pd

from lib.errors import StudyError
from lib.study import tables
from lib.study.statistics import Estimate

CLAIMS = {
    "knn-k1-best": "One neighbour is best.",
    "dense-beats-lstm": "A dense network beats a BiLSTM.",
    "order-irrelevant": "Tagging gains nothing from word order.",
    "bert-best": "BERT is the best tagger.",
    "depth-or-attention": "Left open: depth or attention? Read here as “attention matters”.",
    "embeddings-beat-tfidf": "Word embeddings match better than TF-IDF.",
    "downweighting-helps": "The log weights improve on the plain mean.",
    "sif-stable": "SIF is less sensitive to α than the log weights are.",
    "dimension-helps": "Accuracy rises with dimension, and time rises linearly.",
    "sbert-best": "SBERT is the best matcher.",
    "finetuning-hurts": "Fine-tuning SBERT lowers its accuracy.",
    "labels-limit": "Many failures are the labels' fault.",
}
TAGGING_CLAIMS = list(CLAIMS)[:5]
NO_DIFFERENCE = ("order-irrelevant",)
MARGIN = 0.01
FEWEST_ITEMS = 20  # with fewer, a bootstrap interval can be narrow by chance


def verdict(difference: Estimate, claims_no_difference: bool = False) -> str:
    """Each difference is signed so that the claim predicts a positive one, or else none at all."""
    if difference.why_missing:
        return "not tested"
    low, high = difference.low, difference.high
    if claims_no_difference:
        holds, fails = low >= -MARGIN and high <= MARGIN, low > MARGIN or high < -MARGIN
    else:
        holds, fails = low > 0, high < 0
    return "holds" if holds else "fails" if fails else "inconclusive"


class Claims:
    """Collects the tests of a run, and writes `claims.csv`."""

    def __init__(self, folder: Path, tasks: list[str]) -> None:
        self.folder, self.tasks = folder, tasks
        self.rows: dict[tuple[str, str, str], dict[str, Any]] = {}

    def test(
        self,
        claim: str,
        protocol: str,
        comparison: str,
        difference: Estimate,
        evidence: str = "",
        caveat: str = "",
    ) -> None:
        if 0 < difference.items < FEWEST_ITEMS and not difference.why_missing:
            difference = Estimate.missing(
                f"Only {difference.items} independent cases: too few for a verdict."
            )
        self.rows[claim, protocol, comparison] = {
            "claim": claim,
            "protocol": protocol,
            "verdict": verdict(difference, claim in NO_DIFFERENCE),
            "difference": difference.value,
            "low": difference.low,
            "high": difference.high,
            "evidence": " ".join(filter(None, [difference.why_missing, evidence])),
            "caveat": caveat,
            "comparison": comparison,
            "statement": CLAIMS[claim],
        }

    def show(self, *claims: str) -> pd.DataFrame:
        table = pd.DataFrame(row for claim in claims for row in self.rows.values() if row["claim"] == claim)
        numbers = ["difference", "low", "high"]
        table[numbers] = table[numbers].map("{:+.3f}".format, na_action="ignore")
        return table.set_index(["claim", "protocol"])[["comparison", *numbers, "verdict", "evidence"]]

    def save(self) -> pd.DataFrame:
        """Write all twelve claims. One of a task that the run lacks is `not tested`."""
        for claim in CLAIMS.keys() - {row["claim"] for row in self.rows.values()}:
            if ("tagging" if claim in TAGGING_CLAIMS else "matching") in self.tasks:
                raise StudyError(f"{claim} has not been tested yet. Run the cells above this one first.")
            self.test(claim, "report", "none", Estimate.missing("This run has no data for its task."))
        rows = sorted(self.rows.values(), key=lambda row: list(CLAIMS).index(row["claim"]))
        tables.record(self.folder, "claims", rows, whole=True)
        return pd.DataFrame(rows)
