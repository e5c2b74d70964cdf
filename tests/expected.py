"""The keys and first predictions that the sample gave when the published results were last accepted."""

import json

import pytest

from question_study.runs.run import CHECKOUT
from question_study.sharing import accepting

ADVICE = "the published results no longer fit: run `question-study publish --accept`, or publish a new run"


def assert_as_expected(run, steps):
    expected = json.loads((CHECKOUT / accepting.EXPECTED).read_text("utf-8"))[run]
    found = accepting.expected_of(steps)
    assert sorted(found) == sorted(expected), ADVICE
    for step, first in expected.items():  # processors round differently, and training magnifies that
        ours, wanted = ([*map(float, scores.split())] for scores in (found[step], first))
        assert ours == pytest.approx(wanted, abs=0.03, rel=0.03), step
