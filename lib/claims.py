"""The comparisons that bear on the reports' claims, and the reports' figures beside ours."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lib.stats import FEWEST_ITEMS, Estimate

MARGIN = 0.01  # a smaller difference counts as none
NEAR = 0.03  # the widest gap at which a figure of a report is met
RISE = 0.005  # a network that gains more in the last third of its training has not converged


def is_rising(recalls: Sequence[float]) -> bool:
    """Whether the last third of evenly spaced checks raised the best validation recall by more than `RISE`."""
    two_thirds = recalls[: max(1, 2 * len(recalls) // 3)]
    return len(recalls) > 1 and bool(max(recalls) > max(two_thirds) + RISE)


def p_value(difference: Estimate) -> float:
    """One less the widest confidence at which the interval would still exclude zero."""
    if difference.why_missing:
        return 1.0
    against = min((difference.draws <= 0).sum(), (difference.draws >= 0).sum())
    return min(1.0, 2 * (against + 1) / (len(difference.draws) + 1))


def meets(theirs: float, ours: Estimate) -> bool:
    return ours.low <= theirs <= ours.high or abs(ours.value - theirs) <= min(NEAR, ours.value / 5)


def beats(difference: Estimate | float) -> str:
    """The verb for a difference. A plain number has no interval, and so only the margin to pass."""
    if not isinstance(difference, Estimate):
        difference = round(difference, 6)  # one query in a hundred is no more than the margin
        return "beats" if difference > MARGIN else "loses to" if difference < -MARGIN else "only ties"
    if difference.low >= -MARGIN and difference.high <= MARGIN:
        return "is level with"
    return "beats" if difference.low > 0 else "loses to" if difference.high < 0 else "shows no clear gap to"


class Claims:
    """Collects a notebook's comparisons. Each is signed so that its claim predicts a positive difference, or none."""

    def __init__(self) -> None:
        self.rows: dict[tuple[str, str, str], dict[str, Any]] = {}
        self.figures: dict[tuple[str, str, str], dict[str, Any]] = {}

    def test(
        self,
        claim: str,
        protocol: str,
        comparison: str,
        difference: Estimate,
        evidence: str,
        caveat: str = "",
    ) -> dict[str, Any]:
        """A comparison that supports a claim's answer, and gets no verdict."""
        row = {"claim": claim, "protocol": protocol, "comparison": comparison, "difference": difference.value}
        row |= {"low": difference.low, "high": difference.high, "caveat": caveat}
        row |= {"is_as_written": False, "is_deciding": False, "evidence": difference.why_missing or evidence}
        self.rows[claim, protocol, comparison] = row
        return row

    def as_written(self, claim: str, comparison: str, difference: Estimate, answer: str = "") -> None:
        """The report's own comparison, scored in its own way. One that was not run is `Estimate.missing`."""
        self._give_role("is_as_written", self.test(claim, "report", comparison, difference, answer))

    def decide(
        self,
        claim: str,
        protocol: str,
        comparison: str,
        difference: Estimate,
        answer: str,
        unsettled: str = "",
    ) -> None:
        """The one fair test of a claim. `unsettled` is a sentence on why it stays open whatever the interval says."""
        if 0 < difference.items < FEWEST_ITEMS:
            difference = Estimate.missing(f"The {difference.items} independent cases are too few for a test.")
        row = self.test(claim, protocol, comparison, difference, f"{unsettled} {answer}".strip())
        row |= {"unsettled": unsettled, "p_value": 1.0 if unsettled else p_value(difference)}
        self._give_role("is_deciding", row)

    def _give_role(self, role: str, chosen: dict[str, Any]) -> None:
        """An earlier comparison in this role goes on to support the claim."""
        for row in self.rows.values():
            if row["claim"] == chosen["claim"]:
                row[role] = row is chosen

    def replicate(
        self, figure: Any, model: str, ours: Estimate, why: str, is_as_written: bool, **more: Any
    ) -> None:
        """Set a row of `reported.FIGURES` beside our score. `why` explains a gap, and `more` sets further columns."""
        verdict = "replicated" if meets(figure.report, ours) else "differs"
        if ours.why_missing or not is_as_written:
            verdict = "not run"
        row = {name: getattr(figure, name) for name in ("task", "method", "score", "item", "report")}
        row |= {"ours": ours.value, "low": ours.low, "high": ours.high, "interval": "95% bootstrap"}
        row |= {"verdict": verdict, "model": model, "informative": True}
        row["reason"] = "It meets the rule." if verdict == "replicated" else ours.why_missing or why
        self.figures[figure.task, figure.method, figure.score] = row | more

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows.values())

    @property
    def replication(self) -> pd.DataFrame:
        return pd.DataFrame(self.figures.values())

    def show(self, *claims: str) -> pd.DataFrame:
        rows = self.table[self.table["claim"].isin(claims)]
        roles = np.select(
            [rows["is_deciding"], rows["is_as_written"]], ["fair test", "as written"], "side evidence"
        )
        shown = rows.assign(difference=in_words(rows), role=roles)
        return shown.set_index(["claim", "role"])[["protocol", "comparison", "difference", "evidence"]]


def in_words(rows: pd.DataFrame, value: str = "difference", sign: str = "+") -> pd.Series:
    """A table's column with its `low` and `high`, as text."""
    number, low, high = (rows[name].map(f"{{:{sign}.3f}}".format) for name in (value, "low", "high"))
    return (number + " (" + low + " to " + high + ")").where(rows[value].notna(), "")
