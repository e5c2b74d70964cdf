"""Publishing a run's records and opening them elsewhere, with the sample in the place of the real data."""

import csv
import json
import os
import shutil
import subprocess
import sys

import nbformat
import numpy as np
import pandas as pd
import pytest
from taught import executed

import lib
from lib import definitions, metrics
from lib.store import Store
from question_study.models.compression import compress_tagger
from question_study.models.ensemble import Ensemble
from question_study.runs import notebooks, packing
from question_study.runs import run as runs
from question_study.runs.run import CHECKOUT, SAMPLE, find_workspace, stored_run
from question_study.sharing import accepting, published


@pytest.fixture(scope="module")
def store(workspace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    published.write_records(stored_run(workspace, "sample"), folder / "reference" / "records")
    return folder


@pytest.fixture(scope="module")
def elsewhere(store, tmp_path_factory):
    """A workspace that has opened them, with a copy of the pairs that has line breaks in its questions."""
    folder = tmp_path_factory.mktemp("elsewhere")
    data = shutil.copytree(SAMPLE, folder / "given")
    pairs = pd.read_csv(path := data / "quora_duplicate_questions.tsv", sep="\t", keep_default_na=False)
    for side in "12":
        broken = pairs[f"qid{side}"] % 7 == 0
        pairs.loc[broken, f"question{side}"] = pairs[f"question{side}"].str.replace(" ", "\n", n=1)
    pairs.to_csv(path, sep="\t", index=False, quoting=csv.QUOTE_MINIMAL)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runs, "PUBLISHED", store)
        patch.setitem(runs.PUBLISHED_RUNS, "reference", "sample")
        before = {path: path.read_bytes() for path in store.rglob("*.*")}
        lib.open_study("reference", folder, data=data)
        yield folder
        assert before == {path: path.read_bytes() for path in store.rglob("*.*")}


@pytest.fixture
def computed(monkeypatch):
    names, build = [], Store._build
    monkeypatch.setattr(
        Store, "_build", lambda self, made, *more: names.append(made["step"]) or build(self, made, *more)
    )
    return names


def test_every_score_interval_and_sweep_is_the_runs_and_nothing_is_computed(
    workspace, elsewhere, computed, capsys
):
    ours, theirs = lib.open_study("sample", workspace), lib.open_study("reference", elsewhere)
    assert f"Opened the published run reference in the workspace {elsewhere}." in capsys.readouterr().err
    for name in ours.tagging.measured(*ours.tagging.names):
        pd.testing.assert_frame_equal(ours.tagging.scores(name), theirs.tagging.scores(name))
        pd.testing.assert_frame_equal(ours.tagging.history(name), theirs.tagging.history(name))
        assert np.array_equal(ours.tagging.recall(name).draws, theirs.tagging.recall(name).draws)
        assert ours.tagging.loss(name).low == theirs.tagging.loss(name).low
        given = [board.probabilities(name) for board in (ours.tagging, theirs.tagging)]
        assert np.array_equal(*(metrics.top_tags(each) for each in given))
    for name in ("sif", "sbert-finetuned-leak", "best"):
        assert np.array_equal(ours.matching.hits(name, "test")[0], theirs.matching.hits(name, "test")[0])
    sweeps = [executed("06", study, "families = ") for study in (ours, theirs)]
    for trials in ("swept", "trials"):
        for first, second in zip(*(getattr(each, trials).values() for each in sweeps), strict=True):
            mrr = [
                s.matching.estimate([t], "test", "pairs", "mrr").high
                for s, t in ((ours, first), (theirs, second))
            ]
            assert first.rows == second.rows and mrr[0] == mrr[1]
    executed("02", theirs, "my-svm")
    # The lessons show some words' neighbours and weights.
    assert {*computed} == {"derived vectors, matching", "derived vectors, tagging", "embeddings"}


def test_an_edit_is_computed_and_stands_beside_the_published_result(elsewhere, computed):
    study = lib.open_study("reference", elsewhere)
    tagging, matching = study.tagging, study.matching
    table = tagging.run("linear", tagging.method("linear").but(epochs=1))
    assert table.index.tolist() == ["linear", "linear (variant: epochs=1)"]
    first, second = tagging.leaderboard("linear").values()
    assert (first - second).high - (first - second).low < first.high - first.low
    matching.trial("sif", matching.method("sif").but(alpha=0.001))
    assert computed == ["tagger linear"]
    matching.trial("sif", matching.method("sif").but(alpha=0.001, skip_unknown=False))
    assert computed[1] == "matcher sif"
    tagging.forget()


def test_what_needs_weights_says_what_to_train(elsewhere, ask, capsys, monkeypatch):
    monkeypatch.setattr("lib.scoreboard.QUICK", 0)
    assert lib.open_study("reference", elsewhere).tagging.with_weights("dense-pooled") == []
    assert "question-study train tagging:dense-pooled --name reference" in capsys.readouterr().out
    published_recall = lib.open_study("reference", elsewhere).tagging.recall("dense-pooled")
    said = ask("train", "tagging:dense-pooled", "--name=reference", f"--workspace={elsewhere}").out
    assert (
        "Test recall at 5 of dense-pooled is 0." in said
        and f"The published one is {published_recall}" in said
    )
    assert lib.open_study("reference", elsewhere).tagging.with_weights("dense-pooled") == ["dense-pooled"]


@pytest.fixture
def unopened(elsewhere, tmp_path):
    """Opens the published run in a new workspace, whose cache has the tables."""
    shutil.copytree(
        elsewhere / "data", tmp_path / "data", ignore=shutil.ignore_patterns("tagger-*", "matcher-*")
    )
    return lambda: lib.open_study("reference", tmp_path, data=elsewhere / "given")


def test_the_published_weights_answer_until_the_method_is_trained(workspace, unopened, computed):
    ours, theirs = lib.open_study("sample", workspace), unopened()
    for name in ("best", "lstm-pooled"):
        answers = theirs.tagging.fitted(name).probabilities(theirs.tagging.test)
        assert abs(answers - ours.tagging.probabilities(name, "test")).mean() < 0.01
    weights = [study.matching.fitted("best").edits.weights for study in (ours, theirs)]
    assert weights[0].any() and np.allclose(*weights, rtol=1e-3, atol=1e-7)
    assert not {"tagger best", "tagger lstm-pooled", "matcher best"} & {*computed}
    assert not (theirs.run.folder / "matcher").exists()  # with it, `match` would download the panel
    theirs.tagging.train_only("lstm-pooled")
    assert "tagger lstm-pooled" in computed


def test_a_compression_that_drops_nothing_changes_no_answer(workspace, splits, tmp_path):
    whole = workspace / "results" / "sample" / "tagger"
    compress_tagger(whole, tmp_path, rank=384, linear_weights=10**9)
    answers = [Ensemble.from_folder(each).probabilities(splits["test"][:20]) for each in (whole, tmp_path)]
    np.testing.assert_allclose(*answers, atol=0.005)


def test_a_published_vocabulary_is_sorted_and_so_quotes_no_question(store):
    about = json.loads((store / "reference/records/tagger-best/tagger/tagger.json").read_text())
    assert all([*about[words]] == sorted(about[words]) for words in ("linear_words", "word_values"))


@pytest.fixture
def save_edit(tmp_path, monkeypatch):
    """Replaces a text in every notebook."""

    def forget():
        for remembered in (definitions.method_cells, definitions._entries):
            remembered.cache_clear()

    def save(old, new):
        for path in folder.glob("*.ipynb"):
            path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
        forget()

    folder = shutil.copytree(definitions.NOTEBOOKS, tmp_path / "edited")
    for module in (definitions, notebooks):
        monkeypatch.setattr(module, "NOTEBOOKS", folder)
    yield save
    forget()


def test_an_edit_from_before_the_first_opening_is_not_served(unopened, save_edit, computed):
    save_edit("eigenvectors[:, -1]", "eigenvectors[:, -2]")
    matching = unopened().matching
    matching.trial("sif", matching.method("sif").but(alpha=0.001))
    original, variant = matching.table("sif").index
    assert original == "sif" and variant.startswith("sif (variant: Sif edited") and matching.results("tfidf")
    assert computed.count("matcher sif") == 2


def test_an_edit_of_lib_is_a_variant_until_it_is_undone(unopened, monkeypatch, ask, tmp_path):
    with monkeypatch.context() as edited:
        edited.setattr(lib.text, "STOP_WORDS", lib.text.STOP_WORDS | {"zzz"})
        assert unopened().tagging.label_of("linear").startswith("linear (variant: lib edited")
        assert "no longer give" in ask("--name=reference", f"--workspace={tmp_path}", "--only=02", code=2).err
    assert unopened().tagging.label_of("linear") == "linear"


def test_a_copy_that_is_made_again_keeps_what_the_user_put_there(unopened, monkeypatch, tmp_path, capsys):
    run = unopened().run
    run.figures.mkdir(parents=True)
    for path in (run.folder / "mine.csv", run.figures / "mine.png"):
        path.write_text("mine")
    monkeypatch.setattr(published, "__version__", "99")
    unopened()
    assert "is kept as" in capsys.readouterr().err and not (run.folder / "mine.csv").exists()
    assert [path.read_text() for path in tmp_path.glob("*/reference-copy.previous/mine.*")] == ["mine"] * 2


def test_publishing_the_copy_changes_no_record(unopened, store, tmp_path):
    shutil.copytree(records := store / "reference" / "records", again := tmp_path / "again")
    published.write_records(unopened().run, again)
    assert {path.relative_to(again): path.read_bytes() for path in again.rglob("*.*")} == {
        path.relative_to(records): path.read_bytes() for path in records.rglob("*.*")
    }


def test_a_rename_that_is_accepted_computes_nothing(
    unopened, save_edit, store, elsewhere, tmp_path, monkeypatch, computed
):
    monkeypatch.setattr(runs, "PUBLISHED", shutil.copytree(store, tmp_path / "published"))
    before = packing.read_index(runs.records_of("reference"))["entries"]
    save_edit("neighbour_shares", "shares_of_neighbours")
    save_edit("knn-128", "knn-many")
    renamed = {f"tagger knn-{k}": f"tagger knn-{k}" for k in (1, 4, 16)} | {
        "tagger knn-many": "tagger knn-128"
    }
    changed = accepting.carry_over("reference", tmp_path, elsewhere / "given", renamed)
    after = packing.read_index(runs.records_of("reference"))["entries"]
    assert changed == len(after.keys() - before.keys()) > 4 and {*after.values()} == {*before.values()}
    lesson = executed("02", unopened(), "my-svm")
    assert lesson.tagging.table(*lesson.neighbours).index.tolist() == ["knn-1", "knn-4", "knn-16", "knn-many"]
    assert computed == []


def test_only_equal_predictions_are_accepted():
    step = accepting.Step
    before = {"1": step("a", "x", []), "2": step("b", "y", []), "3": step("c", "z", [])}
    after = {
        "1": step("a", "x", []),
        "4": step("b", "y", []),
        "5": step("d", "z", []),
        "6": step("new", "n", []),
    }
    assert accepting.same_steps(before, after) == {"b": "b", "d": "c"}
    for key, name in (("1", "a"), ("4", "b")):
        with pytest.raises(lib.StudyError, match=f"predictions of {name} differ"):
            accepting.same_steps(before, after | {key: step(name, "other", [])})


@pytest.mark.parametrize("change", ["a question less", "two tags swapped"])
def test_other_questions_or_labels_are_refused(elsewhere, tmp_path, change):
    data = shutil.copytree(SAMPLE, tmp_path / "given")
    if change == "a question less":
        pd.read_csv(SAMPLE / "Questions.csv")[1:].to_csv(data / "Questions.csv", index=False)
    else:
        tags = pd.read_csv(SAMPLE / "Tags.csv")
        tags.replace({"Tag": {"python": "java", "java": "python"}}).to_csv(data / "Tags.csv", index=False)
    with pytest.raises(lib.StudyError, match="other questions than the published run's"):
        lib.open_study("reference", tmp_path, data=data)


def test_the_nearest_workspace_above_the_notebook_comes_first(workspace, tmp_path, monkeypatch):
    (tmp_path / "mine" / "results").mkdir(parents=True)
    (tmp_path / "mine" / "results" / "last-run.txt").write_text("sample")
    monkeypatch.chdir(tmp_path / "mine" / "results")
    assert find_workspace() == tmp_path / "mine"

    (path := workspace / "own" / "look.ipynb").parent.mkdir()
    cell = nbformat.v4.new_code_cell(
        "from question_study import opening as o; print(o.find_workspace(None, o._notebook()))"
    )
    notebooks.write(path, nbformat.v4.new_notebook(cells=[cell]))
    notebooks.write_kernel(tmp_path / "kernels", {})
    line = [sys.executable, "-m", "papermill", path, tmp_path / "out.ipynb", "-k", "python3", "-l", "python"]
    subprocess.run(
        line, env=os.environ | {"JUPYTER_PATH": str(tmp_path)}, cwd=CHECKOUT, check=True, capture_output=True
    )
    (output,) = json.loads((tmp_path / "out.ipynb").read_text())["cells"][0]["outputs"]
    assert output["text"] == [f"{workspace}\n"]


def test_a_student_edition_can_start_from_the_published_run(tmp_path, ask):
    ask("course", tmp_path, "--name=reference")
    assert (
        runs.name_meant(tmp_path, None) == "reference"
        and "cache import" not in (tmp_path / "README.md").read_text()
    )
