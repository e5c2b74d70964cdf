"""From an interval to a verdict, and from a report's figure to "replicated"."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from taught import defined

from lib import claims, verdicts
from lib.stats import Estimate, mean

holm, finding, verdict, verdict_as_written, with_bound = (
    defined("08", name) for name in ("holm", "finding", "verdict", "verdict_as_written", "with_bound")
)


def between(low, high):
    return Estimate((low + high) / 2, np.repeat([low, high], 1000))


@pytest.mark.parametrize(
    ("low", "high", "found", "of_a_gain", "of_no_difference"),
    [
        (0.02, 0.05, "ahead", "holds", "fails"),
        (0.005, 0.02, "ahead", "holds", "fails"),
        (-0.05, -0.02, "behind", "fails", "fails"),
        (-0.005, 0.005, "level", "fails", "holds"),
        (0.002, 0.008, "level", "fails", "holds"),
        (-0.002, 0.012, "open", "open", "open"),
        (np.nan, np.nan, "open", "open", "open"),
    ],
)
def test_one_rule_and_one_margin_judge_every_claim(low, high, found, of_a_gain, of_no_difference):
    assert finding(low, high) == found
    assert (verdict("bert-best", found), verdict("order-irrelevant", found)) == (of_a_gain, of_no_difference)
    assert finding(low, high, survives=False) == ("level" if found == "level" else "open")


@pytest.mark.parametrize(
    ("difference", "said"), [(0.02, "holds"), (0.71 - 0.70, "fails"), (-0.05, "fails"), (np.nan, "not run")]
)
def test_as_written_a_lead_of_one_query_in_a_hundred_is_a_tie(difference, said):
    assert verdict_as_written("sbert-best", difference) == said
    assert (claims.beats(difference) == "beats") == (said == "holds")


def test_holms_correction_on_paper():
    # Sorted, they must pass 0.0125, 0.0167, 0.025 and 0.05. The third fails, and so the fourth does too.
    assert holm(np.array([0.04, 0.01, 0.03, 0.016])).tolist() == [False, True, False, True]


@pytest.mark.parametrize("centre", [-0.03, -0.012, 0, 0.002, 0.006, 0.012, 0.03])
def test_a_p_value_is_small_just_where_the_interval_excludes_zero(centre):
    difference = Estimate(centre, np.random.default_rng(0).normal(centre, 0.0025, 2000))
    assert (claims.p_value(difference) < 0.05) == (difference.low > 0 or difference.high < 0)


@pytest.mark.parametrize(
    ("difference", "unsettled", "is_decided"),
    [
        (between(0.1, 0.2), "", True),
        (between(0.1, 0.2), "It was still improving.", False),
        (mean(np.ones(3)) - 0.5, "", False),
        (Estimate.missing("It was skipped."), "", False),
    ],
)
def test_a_rising_curve_or_a_handful_of_cases_decides_nothing(difference, unsettled, is_decided):
    tests = claims.Claims()
    tests.decide("bert-best", "fair", "a less b", difference, "An answer.", unsettled)
    assert holm(tests.table["p_value"]).item() == is_decided


def test_a_later_fair_test_turns_the_earlier_one_into_support():
    tests = claims.Claims()
    tests.decide("bert-best", "fair", "short", between(0.1, 0.2), "A stand-in.")
    tests.decide("bert-best", "fair", "full", between(0.1, 0.2), "The real thing.")
    assert tests.table.set_index("comparison")["is_deciding"].to_dict() == {"short": False, "full": True}


@pytest.mark.parametrize(
    ("recalls", "rises"),
    [
        ((0.5, 0.7, 0.8, 0.803, 0.79, 0.807), False),
        ((0.5, 0.7, 0.8, 0.803, 0.809, 0.79), True),
        ((0.5, 0.6), True),
        ((0.5,), False),
    ],
)
def test_a_curve_rises_if_its_last_third_gains_enough(recalls, rises):
    assert claims.is_rising(recalls) == rises


def test_an_interval_over_folds_is_as_wide_as_the_folds_disagree():
    """Each fold's own recall is certain, so only resampling the folds can give the interval a width."""
    folds = [{"test": np.full(50, found), "true_tags": np.full(50, 4)} for found in (1, 2, 3)]
    recall = defined("11", "test_recall")(folds)
    # One draw in 27 takes the lowest fold three times, which is more than 2.5%.
    assert (recall.low, recall.value, recall.high) == pytest.approx((0.25, 0.5, 0.75))


def test_an_open_answer_gives_its_bound():
    test = {"finding": "open", "low": -0.001, "high": 0.0123, "evidence": "It is close.", "unsettled": ""}
    assert with_bound(SimpleNamespace(**test)) == "It is close. It gains 0.012 at most."
    assert "may be chance" in with_bound(SimpleNamespace(**test | {"low": 0.001}))
    assert with_bound(SimpleNamespace(**test | {"finding": "ahead"})) == "It is close."


@pytest.mark.parametrize(
    ("theirs", "ours", "is_as_written", "said"),
    [
        (0.90, (0.87, 0.88), True, "replicated"),
        (0.90, (0.86, 0.87), True, "differs"),
        (0.90, (0.70, 0.91), True, "replicated"),
        (0.90, (0.90, 0.90), False, "not run"),
        (0.050, (0.060, 0.060), True, "replicated"),
        (0.0116, (0.003, 0.003), True, "differs"),
    ],
)
def test_the_rule_for_a_replicated_figure(theirs, ours, is_as_written, said):
    figure = SimpleNamespace(
        task="tagging", method="bert", score="test recall", item="Table 3", report=theirs
    )
    tests = claims.Claims()
    tests.replicate(figure, "a model", between(*ours), "why", is_as_written)
    assert tests.replication["verdict"].item() == said


def test_a_users_text_stays_text_in_a_verdict():
    row = {
        "claim": "c",
        "statement": "A.",
        "verdict": "open",
        "answer": "<img src=x> `<b>`",
        "as_reported": "B.",
    }
    numbers = dict.fromkeys(["difference", "low", "high", *verdicts.AS_WRITTEN], np.nan)
    page = verdicts.table(pd.DataFrame([row | numbers | {"notebook": "02_knn"}]))
    assert "&lt;img src=x&gt; <code>&lt;b&gt;</code>" in page
