"""What version 0.2.0 stored still opens. make_fixture.py says how the files were made."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from old_scores import assert_claims_follow_the_old_scores

import lib
from lib.context import PRECISION_VARIABLE
from question_study.cli.main import main
from question_study.legacy.runs import bring_up_to_date
from question_study.runs import beginning, manifest
from question_study.runs.run import stored_run

VERSION = 2


@pytest.mark.parametrize("way", ["imported", "old"])
def test_scores_and_the_tagger_matcher_and_detector_are_as_they_were(old, way, capsys, request):
    study = lib.open_study(workspace=(workspace := request.getfixturevalue(way)))
    for board, by, score in [
        (study.tagging, ["method"], "bce"),
        (study.matching, ["protocol", "method"], "mrr"),
    ]:
        table = pd.read_csv(old / "results" / "old" / f"{board.name}.csv").query("split == 'test'")
        wanted, scores = table.set_index(by)[score], board.scores(*table["method"].unique())
        np.testing.assert_allclose(scores[score][wanted.index], wanted, atol=1e-6)
        assert set(scores["version"]) == {"0.2.0"}

    def printed(*arguments):
        capsys.readouterr()
        assert main([*arguments, "--json", "--name=old", f"--workspace={workspace}"]) == 0
        texts = capsys.readouterr().out, (old / f"{arguments[0]}.json").read_text()
        return ([*map(json.loads, text.splitlines())] for text in texts)

    match = ["match", "How do I clean a kettle?", f"--corpus={old / 'corpus.txt'}"]
    for arguments, key in [(["tag", "How do I undo a git rebase?"], "tags"), (match, "matches")]:
        (now,), (then,) = printed(*arguments)
        assert now[key] == [pytest.approx(answer, abs=1e-4) for answer in then[key]]
    saved = json.loads((old / "results/old/detector/detector.json").read_text())
    assert lib.load_matcher(["Is tea hot?"], "old", workspace).threshold == saved["threshold"]
    assert lib.find_duplicates(["Is tea hot?", "Why?", "Is tea hot?"], "old", workspace)


def test_an_exports_networks_answer_new_questions(imported):
    tagging = lib.open_study(workspace=imported).tagging
    for name in ("lstm", "lstm-word2vec", "bert", "best"):
        answers = tagging.fitted(name).probabilities(tagging.test)
        np.testing.assert_allclose(answers, tagging.probabilities(name, "test"), atol=5e-3)


def test_a_result_of_unknown_precision_is_computed_again_if_one_is_asked_for(old, monkeypatch):
    monkeypatch.setenv(PRECISION_VARIABLE, "float32")
    versions = lib.open_study(workspace=old).tagging.scores("linear")["version"].to_dict()
    assert versions == {"linear": "0.2.0", "linear (variant: precision=float32)": lib.__version__}


def test_the_notebooks_run_on_an_export_and_train_no_network(old, imported):
    before = set((workspace := imported).glob("data/cache/*-*/"))
    assert main([f"--workspace={workspace}", "--only=08"]) == 0
    computed = {path.name[:-26] for path in set(workspace.glob("data/cache/*-*/")) - before}
    assert computed <= {
        "matcher-sif",
        "matcher-glove-downweighted",
        "matcher-glove-mean",
        "glove-trained",
        "search-time",
    }
    assert_claims_follow_the_old_scores(old, workspace)


def test_a_whole_repeat_keeps_the_old_results_aside_even_if_no_notebook_made_them(old):
    with manifest.editing(run := stored_run(old, "old")) as content:
        del content["code"]  # as after `learn`
    before = (run.folder / "tagging.csv").read_text()
    bring_up_to_date(run)
    assert not beginning.begin(run, whole=True).tagging.originals.records()["best"].results
    assert (old / "results" / "old.previous" / "tagging.csv").read_text() == before


def test_a_run_keeps_the_questions_in_its_cache_when_their_file_is_gone(old):
    shutil.unpack_archive(old / "export.zip", old / "data")  # the export has the run's cache entries
    run = stored_run(old, "old")
    run.sources["questions"].path = str(old / "gone.csv")
    run.save()
    assert set(lib.open_study(workspace=old).tagging.scores("linear", "lstm")["version"]) == {"0.2.0"}
