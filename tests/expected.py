"""The keys and first predictions that the sample gave when the published results were last accepted."""

import json

import pytest

from question_study.runs.run import CHECKOUT
from question_study.sharing import accepting

ADVICE = "the published results no longer fit: run `question-study publish --accept`, or publish a new run"


def assert_as_expected(run, steps):
    expected = json.loads((CHECKOUT / accepting.EXPECTED).read_text("utf-8"))[run]
    found = accepting.expected_of(steps)
    # Processors round differently, which can turn a choice on validation data, and so the keys that follow from it.
    common = found.keys() & expected.keys()
    assert names(common) == names(found) == names(expected), ADVICE
    for step in (step for step in common if "lstm" not in step):  # training an LSTM magnifies the rounding
        ours, wanted = ([*map(float, scores.split())] for scores in (found[step], expected[step]))
        assert ours == pytest.approx(wanted, abs=0.05, rel=0.03), step


def names(steps):
    return {step.rpartition(" ")[0] for step in steps}
