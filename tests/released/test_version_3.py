"""What version 0.3.0 stored still opens. make_fixture.py says how the files were made."""

import json

import numpy as np
import pandas as pd
import pytest
from taught import executed

import lib
from question_study.cli.main import main
from question_study.runs import planning
from question_study.runs import run as runs

VERSION = 3


def assert_same_scores(study, folder):
    for board, by, score in [
        (study.tagging, ["method"], "bce"),
        (study.matching, ["protocol", "method"], "mrr"),
    ]:
        table = pd.read_csv(folder / f"{board.name}.csv").query("split == 'test'")
        wanted, scores = table.set_index(by)[score], board.scores(*table["method"].unique())
        np.testing.assert_allclose(scores[score][wanted.index], wanted, atol=1e-6)
        assert len(scores) == len(wanted) and set(scores["version"]) == {"0.3.0"}


def assert_same_answer(old, ask, *arguments):
    key = {"tag": "tags", "match": "matches"}[arguments[0]]
    now, then = ask(*arguments, "--json").out, (old / f"{arguments[0]}.json").read_text()
    assert json.loads(now)[key] == [pytest.approx(answer, abs=1e-4) for answer in json.loads(then)[key]]


def test_a_run_opens_with_its_scores_and_models(old, ask):
    assert_same_scores(lib.open_study(workspace=old), old / "results" / "old")
    where = ["--name=old", f"--workspace={old}"]
    assert_same_answer(old, ask, "tag", "How do I undo a git rebase?", *where)
    assert_same_answer(
        old, ask, "match", "How do I clean a kettle?", f"--corpus={old / 'corpus.txt'}", *where
    )


def test_an_export_has_its_scores_weights_and_sweeps(old, imported):
    assert_same_scores(study := lib.open_study(workspace=imported), old / "results" / "old")
    for name in ("lstm", "lstm-word2vec", "bert", "best"):
        answers = study.tagging.fitted(name).probabilities(study.tagging.test)
        np.testing.assert_allclose(answers, study.tagging.probabilities(name, "test"), atol=0.02)
    trials = executed("06", study, "families = ").trials.values()
    assert {trial.metadata["version"] for trial in trials} == {"0.3.0"}
    assert not study.store.entries("tagger") + study.store.entries("matcher")


def test_a_result_of_edited_cells_is_kept_and_not_served_for_todays(old):
    stored = json.loads((path := old / "results" / "old" / "methods.json").read_text())
    stored["cells"]["tagging"]["linear"] = "those of the user"
    path.write_text(json.dumps(stored))
    assert lib.open_study(workspace=old).tagging.scores("linear")["version"].tolist() == [
        "0.3.0",
        lib.__version__,
    ]


def test_a_run_whose_model_is_out_of_reach_is_left_for_another_try(old):
    before = (path := old / "results" / "old" / "methods.json").read_bytes()
    (old / "hub").rename(old / "away")
    with pytest.raises(lib.StudyError, match="can't be downloaded"):
        lib.open_study(workspace=old)
    assert path.read_bytes() == before


def test_an_opened_copy_of_the_published_run_is_kept_with_its_tagger(old, monkeypatch):
    monkeypatch.setattr(runs, "PUBLISHED", old / "published")
    monkeypatch.setattr(planning, "load_settings", lambda *_: dict(runs.stored_run(old, "old").settings))
    before = (old / "results/reference-copy/tagging.csv").read_bytes()
    lib.open_study("reference", old, data=runs.SAMPLE)
    assert (old / "results/reference-copy.previous/tagging.csv").read_bytes() == before
    assert main(["tag", "How do I undo a git rebase?", "--name=reference", f"--workspace={old}"]) == 0
