"""Publishing a run's records and opening them elsewhere, with the sample in the place of the real data."""

import csv
import json
import os
import shutil
import subprocess
import sys
from functools import cache

import nbformat
import numpy as np
import pandas as pd
import pytest

import lib
from lib import definitions, metrics
from lib.cache import Cache
from question_study.runs import notebooks
from question_study.runs import run as runs
from question_study.runs.run import CHECKOUT, SAMPLE, find_workspace, stored_run
from question_study.sharing import published

INPUTS = ("questions", "pairs", "derived vectors")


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
    names, build = [], Cache._build
    monkeypatch.setattr(
        Cache, "_build", lambda self, name, *more: names.append(name) or build(self, name, *more)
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
    sweeps = [definitions.execute("06", study, True).module for study in (ours, theirs)]
    for trials in ("swept", "trials"):
        for first, second in zip(*(getattr(each, trials).values() for each in sweeps), strict=True):
            mrr = [
                s.matching.estimate([t], "test", "pairs", "mrr").high
                for s, t in ((ours, first), (theirs, second))
            ]
            assert first.rows == second.rows and mrr[0] == mrr[1]
    for number in ("01", "02", "03", "05", "10"):
        definitions.execute(number, theirs, True)
    assert computed == []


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
    assert computed[1:] == ["matcher sif"]


def test_what_needs_weights_says_what_to_train(elsewhere, ask, capsys, monkeypatch):
    monkeypatch.setattr("lib.board.QUICK", 0)
    assert lib.open_study("reference", elsewhere).tagging.with_weights("dense-pooled") == []
    assert "question-study train tagging:dense-pooled --name reference" in capsys.readouterr().out
    ask("train", "tagging:dense-pooled", "--name=reference", f"--workspace={elsewhere}")
    assert lib.open_study("reference", elsewhere).tagging.with_weights("dense-pooled") == ["dense-pooled"]


def test_a_sweep_whose_cells_were_edited_before_the_first_opening_is_not_served(
    elsewhere, tmp_path, monkeypatch
):
    cells = definitions._cells

    def edited(number, *more):
        return [
            (place, source.replace("[:, -1]", "[:, -2]"), tags)
            for place, source, tags in cells(number, *more)
        ]

    monkeypatch.setattr(definitions, "_cells", lambda n, *more: (edited if n == "05" else cells)(n, *more))
    monkeypatch.setattr(definitions, "_entries", cache(definitions._entries.__wrapped__))
    shutil.copytree(elsewhere / "data", tmp_path / "data")
    matching = lib.open_study("reference", tmp_path, data=elsewhere / "given").matching
    assert "published" not in matching.trial("sif", matching.method("sif").but(alpha=0.001)).facts
    assert "variant" in matching.label_of("sif") and matching.results("tfidf")[0].facts["published"]


def test_publishing_the_copy_on_another_processor_keeps_the_precision(
    elsewhere, store, tmp_path, monkeypatch
):
    stored = json.loads((store / "reference/records/index.json").read_text())["methods"]["tagging"]["linear"]
    is_exact = stored["settings"]["precision"] == "float32"
    monkeypatch.delenv("QUESTION_STUDY_PRECISION", raising=False)
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: is_exact)
    study = lib.open_study("reference", tmp_path, data=elsewhere / "given")
    study.tagging.results("linear")
    assert published._methods(study, "tagging", lambda _: "")["linear"]["settings"] == stored["settings"]


def test_other_questions_are_refused(elsewhere, tmp_path):
    data = shutil.copytree(SAMPLE, tmp_path / "given")
    pd.read_csv(SAMPLE / "Questions.csv")[1:].to_csv(data / "Questions.csv", index=False)
    with pytest.raises(lib.StudyError, match="other questions than the published run's"):
        lib.open_study("reference", tmp_path, data=data)


def test_the_nearest_workspace_above_the_notebook_comes_first(workspace, tmp_path, monkeypatch):
    (tmp_path / "mine" / "results").mkdir(parents=True)
    (tmp_path / "mine" / "results" / "last-run.txt").write_text("sample")
    monkeypatch.chdir(tmp_path / "mine" / "results")
    assert find_workspace() == tmp_path / "mine"

    (path := workspace / "own" / "look.ipynb").parent.mkdir()
    cell = nbformat.v4.new_code_cell(
        "from question_study.runs import opening as o; print(o.find_workspace(None, o._notebook()))"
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
