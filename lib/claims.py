"""The rule that turns an interval into a verdict, and the table of a run's verdicts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lib import StudyError
from lib.stats import FEWEST_ITEMS, Estimate

if TYPE_CHECKING:
    from lib.board import Board
    from lib.study import Study

MARGIN = 0.01
REPLICATION_RULE = (
    "A figure is replicated if the report's lies within our 95% interval, or ours within a tenth of the report's. "
    "Otherwise it differs. It counts as not run if another encoder stood in for the report's."
)


def rule(seeds: int) -> str:
    return (
        "A claim holds if the whole 95% paired bootstrap interval of its difference is above zero, fails if it is "
        "all below, and is otherwise inconclusive. A claim of no difference holds only if the interval lies within "
        f"±{MARGIN}, and fails if it lies wholly outside. These intervals cover the choice of test items"
    ) + (
        f" and the noise of training, over {seeds} seeds."
        if seeds > 1
        else ", not the noise of training, which `--set seeds=3` adds."
    )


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


def p_value(difference: Estimate, claims_no_difference: bool = False) -> float:
    """One less the widest confidence at which the interval would still give a verdict."""
    if difference.why_missing:
        return np.nan
    draws, margin = difference.draws, MARGIN * claims_no_difference
    against = min((draws <= margin).sum(), (draws >= -margin).sum())
    if claims_no_difference:
        against = min(against, max((draws < -margin).sum(), (draws > margin).sum()))
    return min(1.0, 2 * (against + 1) / (len(draws) + 1))


def holm(p_values: np.ndarray, level: float = 0.05) -> np.ndarray:
    """Which tests survive: the smallest of m must pass level / m, the next level / (m - 1), until one fails."""
    order = np.argsort(p_values, kind="stable")
    passes = p_values[order] <= level / np.arange(len(order), 0, -1)
    return np.logical_and.accumulate(passes)[np.argsort(order)]


def mark_holm(rows: list[dict[str, Any]]) -> None:
    made = [row for row in rows if row["verdict"] != "not tested"]
    for row, survives in zip(made, holm(np.array([row["p_value"] for row in made])), strict=True):
        row["holm"] = "" if row["verdict"] == "inconclusive" else "survives" if survives else "lost"


def replicates(theirs: float, ours: Estimate) -> bool:
    return ours.low <= theirs <= ours.high or abs(ours.value - theirs) <= theirs / 10


class Claims:
    """Collects a run's tests of the reports' claims, and its figures beside theirs."""

    def __init__(self, study: Study, by_task: dict[str, dict[str, str]]) -> None:
        """`by_task` has each claim's name and statement."""
        self.study, self.by_task = study, by_task
        self.statements = {claim: text for claims in by_task.values() for claim, text in claims.items()}
        self.rows: dict[tuple[str, str, str], dict[str, Any]] = {}
        self.figures: dict[tuple[str, str, str], dict[str, Any]] = {}

    def test(
        self,
        claim: str,
        protocol: str,
        comparison: str,
        difference: Estimate,
        evidence: str = "",
        caveat: str = "",
        claims_no_difference: bool = False,
        undertrained: bool = False,
    ) -> None:
        if 0 < difference.items < FEWEST_ITEMS and not difference.why_missing:
            difference = Estimate.missing(
                f"Only {difference.items} independent cases: too few for a verdict."
            )
        is_open = undertrained and not difference.why_missing
        self.rows[claim, protocol, comparison] = {
            "claim": claim,
            "protocol": protocol,
            "verdict": "inconclusive" if is_open else verdict(difference, claims_no_difference),
            "difference": difference.value,
            "low": difference.low,
            "high": difference.high,
            "evidence": " ".join(filter(None, [difference.why_missing, evidence])),
            "caveat": caveat,
            "comparison": comparison,
            "statement": self.statements[claim],
            "p_value": 1.0 if is_open else p_value(difference, claims_no_difference),
            "holm": "",
        }

    def replicate(
        self,
        board: Board,
        name: str,
        score: str,
        theirs: float,
        ours: Estimate,
        why: str,
        stands_in: bool = False,
    ) -> None:
        """Set a figure of a report beside ours. `why` is the reason to give if they differ."""
        model = board.method(name).model
        if ours.why_missing or stands_in:
            verdict, why = (
                "not run",
                ours.why_missing or f"The report's encoder was not run. Our figure is {model}.",
            )
        else:
            verdict, why = (
                ("replicated", "It meets the rule.") if replicates(theirs, ours) else ("differs", why)
            )
        row = {"task": board.name, "method": name, "score": score, "report": theirs, "ours": ours.value}
        row |= {"low": ours.low, "high": ours.high, "verdict": verdict, "model": model, "reason": why}
        self.figures[board.name, name, score] = row

    @property
    def replication(self) -> pd.DataFrame:
        return pd.DataFrame(self.figures.values())

    def show(self, *claims: str) -> pd.DataFrame:
        table = pd.DataFrame(row for claim in claims for row in self.rows.values() if row["claim"] == claim)
        numbers = ["difference", "low", "high"]
        table[numbers] = table[numbers].map("{:+.3f}".format, na_action="ignore")
        return table.set_index(["claim", "protocol"])[["comparison", *numbers, "verdict", "evidence"]]

    def save(self) -> pd.DataFrame:
        """All the claims; one of a task that the run lacks is `not tested`. After an edit, no file is written."""
        tested = {row["claim"] for row in self.rows.values()}
        for task, claims in self.by_task.items():
            for claim in (claim for claim in claims if claim not in tested):
                if task in self.study.run.tasks:
                    raise StudyError(f"{claim} has not been tested yet. Run the cells above this one first.")
                self.test(claim, "report", "none", Estimate.missing("This run has no data for its task."))
        rows = sorted(self.rows.values(), key=lambda row: list(self.statements).index(row["claim"]))
        mark_holm(rows)
        self.study.record("claims", table := pd.DataFrame(rows))
        return table
