import numpy as np
import pytest
from scipy.stats import bootstrap

from lib.claims import Claims, holm, p_value, verdict
from lib.display import paragraph
from lib.stats import Estimate, ratio, spread

RANDOM = np.random.default_rng(0)
FIRST = RANDOM.random(1000) < 0.7
SECOND = FIRST & (RANDOM.random(1000) < 0.95)


def test_a_paired_interval_agrees_with_scipy():
    ours = ratio(FIRST, np.ones(1)) - ratio(SECOND, np.ones(1))
    theirs = bootstrap([FIRST * 1.0 - SECOND], np.mean, method="percentile", rng=np.random.default_rng(0))
    assert (ours.low, ours.high) == pytest.approx(theirs.confidence_interval, abs=0.002)


def test_copies_within_a_cluster_add_no_certainty():
    once, copied = ratio(FIRST, np.ones(1)), ratio(FIRST.repeat(9), np.ones(1), np.arange(1000).repeat(9))
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high))


def test_seeds_that_disagree_widen_the_interval():
    steady, noisy = (
        ratio(np.stack([FIRST] * 3), np.ones(1)),
        ratio(np.stack([FIRST, FIRST, ~FIRST]), np.ones(1)),
    )
    assert noisy.high - noisy.low > 3 * (steady.high - steady.low)


def test_a_ratio_weighs_items_by_their_totals():
    assert ratio(np.array([1, 0]), np.array([1, 3])).value == 0.25
    assert spread([between(0, 0), between(3, 3), between(1, 1)]).value == 3


def between(low, high):
    return Estimate((low + high) / 2, np.linspace(low, high, 2000))


@pytest.mark.parametrize(
    ("low", "high", "of_a_gain", "of_no_difference"),
    [
        (0.02, 0.05, "holds", "fails"),
        (-0.05, -0.02, "fails", "fails"),
        (-0.02, 0.02, "inconclusive", "inconclusive"),
        (-0.005, 0.005, "inconclusive", "holds"),
        (0.002, 0.008, "holds", "holds"),
        (0.005, 0.02, "holds", "inconclusive"),
    ],
)
def test_the_verdict_rule(low, high, of_a_gain, of_no_difference):
    assert (verdict(between(low, high)), verdict(between(low, high), True)) == (of_a_gain, of_no_difference)


def test_what_was_not_measured_is_not_tested():
    assert verdict(between(0, 1) - Estimate.missing("skipped")) == "not tested"


def test_a_users_text_stays_text_in_a_sentence():
    assert paragraph("<script> `<b>`").endswith(">&lt;script&gt; <code>&lt;b&gt;</code></p>")


def test_a_handful_of_cases_gives_no_verdict():
    claims = Claims(None, {"matching": {"sbert-best": "SBERT is the best."}})
    claims.test(
        "sbert-best", "clusters", "a less b", ratio(np.ones(3), np.ones(1)) - ratio(np.zeros(3), np.ones(1))
    )
    assert claims.show("sbert-best")["verdict"].item() == "not tested"


def test_holms_correction_on_paper():
    # Sorted, they must pass 0.0125, 0.0167, 0.025 and 0.05. The third fails, and so the fourth does too.
    assert holm(np.array([0.04, 0.01, 0.03, 0.016])).tolist() == [False, True, False, True]


@pytest.mark.parametrize("no_difference", [False, True])
@pytest.mark.parametrize("centre", [-0.03, -0.012, 0, 0.002, 0.006, 0.012, 0.03])
def test_a_p_value_is_small_just_where_there_is_a_verdict(centre, no_difference):
    difference = Estimate(centre, np.random.default_rng(0).normal(centre, 0.0025, 2000))
    decided = verdict(difference, no_difference) != "inconclusive"
    assert (p_value(difference, no_difference) < 0.05) == decided
