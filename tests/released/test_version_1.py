"""What version 0.1.0 stored still opens. make_fixture.py says how the files were made."""

import json
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from old_scores import assert_claims_follow_the_old_scores

import lib
from question_study.cli.main import main
from question_study.runs.run import SAMPLE

VERSION = 1


@pytest.fixture
def imported_by_the_old_version(old):
    """That version unpacked the entries and the `best` models, and wrote run.json."""
    with zipfile.ZipFile(old / "export.zip") as archive:
        archive.extractall(old / "data")
    run = json.loads((old / "data" / "export.json").read_text())["run"]
    run["sources"]["pairs"]["path"] = str(SAMPLE / "quora_duplicate_questions.tsv")
    for part in ("tagger", "matcher"):
        shutil.copytree(old / "results" / "old" / part, old / "results" / "class" / part)
    (old / "results" / "class" / "run.json").write_text(json.dumps(run))
    (old / "results" / "last-run.txt").write_text("class")
    (old / "results" / "old" / "manifest.json").unlink()
    return old


@pytest.mark.parametrize("way", ["imported", "imported_by_the_old_version", "old"])
def test_scores_predictions_and_best_models_are_as_they_were(old, way, capsys, request):
    stored = old / "results" / "old"
    tables = {
        task: pd.read_csv(stored / f"{task}.csv").query("split == 'test'") for task in ("tagging", "matching")
    }
    study = lib.open_study(workspace=(workspace := request.getfixturevalue(way)))
    for board, by, score in [
        (study.tagging, ["method"], "bce"),
        (study.matching, ["protocol", "method"], "mrr"),
    ]:
        wanted = tables[board.name].set_index(by)[score]
        scores = board.scores(*tables[board.name]["method"].unique())
        np.testing.assert_allclose(scores[score][wanted.index], wanted, atol=1e-6)
        assert board.table("best")["made by version"].item() == "0.1.0"
        assert "question-study 0.1.0" in board.caption("best")
    with np.load(stored / "predictions" / "tagging-bert-0.npz") as predictions:
        assert (study.tagging.probabilities("bert", "test") == predictions["test"]).all()

    match = ["match", "How do I clean a kettle?", f"--corpus={old / 'corpus.txt'}"]
    for arguments, key in [(["tag", "How do I undo a git rebase?"], "tags"), (match, "matches")]:
        capsys.readouterr()
        assert main([*arguments, "--json", f"--name={study.run.name}", f"--workspace={workspace}"]) == 0
        now, then = (
            json.loads(text)[key]
            for text in (capsys.readouterr().out, (old / f"{arguments[0]}.json").read_text())
        )
        kept = [{name: answer[name] for name in then[0]} for answer in now]
        assert kept == [pytest.approx(answer, abs=1e-4) for answer in then]
    assert main(["tag", "Why?", "--confident", f"--name={study.run.name}", f"--workspace={workspace}"]) == 2
    said = capsys.readouterr().err
    assert "without a threshold" in said and "question-study learn" in said


def test_an_old_exports_networks_answer_new_questions_and_an_edit_stands_beside_its_results(imported):
    tagging = lib.open_study(workspace=imported).tagging
    for name in ("dense-pooled", "lstm-word2vec", "bert", "best"):
        answers = tagging.fitted(name).probabilities(tagging.validation)
        np.testing.assert_allclose(answers, tagging.probabilities(name), atol=1e-3)
    table = tagging.run("linear", tagging.method("linear").but(epochs=1))
    assert table["made by version"].fillna("").to_dict() == {
        "linear": "0.1.0",
        "linear (variant: epochs=1)": "",
    }


def test_an_edit_to_lib_is_not_answered_with_an_old_result(imported, monkeypatch):
    workspace = imported
    assert len(lib.open_study(workspace=workspace).tagging.scores("linear")) == 1
    monkeypatch.setattr("lib.text.BODY_WORDS", 299)
    assert lib.open_study(workspace=workspace).tagging.scores("linear")["version"].tolist() == [
        "0.1.0",
        lib.__version__,
    ]


def test_the_notebooks_run_on_an_old_run_that_has_lost_its_cache(old):
    before = (old / "results/old/tagging.csv").read_text()
    assert main([f"--workspace={old}", "--name=old", "--only=04"]) == 0
    assert (old / "results/old/tagging.csv").read_text() == before and not [*old.glob("data/cache/tagger-*")]


def test_the_notebooks_run_on_an_old_export_and_train_none_of_its_methods(old, imported):
    before = set((workspace := imported).glob("data/cache/*-*/"))
    assert main([f"--workspace={workspace}", "--only=04,08"]) == 0
    computed = {path.name[:-26] for path in set(workspace.glob("data/cache/*-*/")) - before}
    assert computed <= {
        "matcher-sif",
        "matcher-glove-downweighted",
        "matcher-glove-mean",
        "glove-trained",
        "search-time",
    }
    assert_claims_follow_the_old_scores(old, workspace)
    assert "results of question-study 0.1.0" in (workspace / "results/old/report/index.html").read_text(
        "utf-8"
    )
