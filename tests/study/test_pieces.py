"""The rules by which a piece of `thorough` gives a verdict, and its files."""

import shutil
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import lib
from lib import definitions, pieces, records
from lib.tagging.tagger import Tagger
from question_study.cli.main import main
from question_study.runs import notebooks
from question_study.runs.inputs import study_of
from question_study.runs.planning import Plan, Request
from question_study.runs.run import CHECKOUT, SAMPLE, stored_run
from question_study.sharing import publish


@dataclass
class Oracle(Tagger):
    """Knows the tags of a share of the questions, and claims a course of validation recalls."""

    answers: dict
    share: float
    recalls: tuple = ()
    seed: int = 0

    def fit(self, train, validation=None):
        self.history_ = [{"step": n, "recall_at_5": recall} for n, recall in enumerate(self.recalls)]
        return self

    def probabilities(self, questions):
        truth = np.array([self.answers[key] for key in questions.table["id"]], np.float32)
        knows = np.arange(len(truth)) < self.share * len(truth)
        return 0.1 + 0.8 * np.where(knows[:, None], truth, 1 - truth)


LEVEL, RISING = (0.5, 0.8, 0.803, 0.79, 0.804), (0.5, 0.8, 0.803, 0.79, 0.806)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return study_of(Plan(Request(tmp_path_factory.mktemp("pieces"), profile="sample")).prepare())


@pytest.fixture(scope="module")
def oracle(study):
    parts = study.inputs.questions.values()
    answers = {key: row.tolist() for p in parts for key, row in zip(p.table["id"], p.labels, strict=True)}
    return Oracle(answers, 1.0)


@pytest.mark.parametrize(
    ("first", "second", "no_difference", "verdict"),
    [
        ((0.9, LEVEL), (0.5, LEVEL), False, "holds"),
        ((0.9, RISING), (0.5, LEVEL), False, "holds"),
        ((0.9, LEVEL), (0.5, RISING), False, "inconclusive"),
        ((0.5, LEVEL), (0.9, RISING), False, "fails"),
        ((0.5, (0.5,)), (0.9, ()), False, "inconclusive"),
        ((0.9, LEVEL), (0.9, LEVEL), True, "holds"),
        ((0.9, RISING), (0.9, LEVEL), True, "inconclusive"),
    ],
)
def test_no_verdict_goes_against_a_network_that_was_still_learning(
    study, oracle, first, second, no_difference, verdict
):
    piece = study.piece("11")
    for name, (share, recalls) in {"a": first, "b": second}.items():
        piece.tagging.run(name, oracle.but(share=share, recalls=recalls))
    piece.test("bert-best", piece.tagging, "a", "b", no_difference=no_difference)
    assert [row["verdict"] for row in piece.claims.rows.values()] == [verdict]


def test_only_a_close_comparison_gets_further_seeds(study, oracle):
    board = (piece := study.piece("11")).tagging
    piece.most_seeds["near"] = 1
    for name, share in [("a", 0.9), ("near", 0.9), ("far", 0.5)]:
        board.run(name, oracle.but(share=share))
    piece.repeat_if_close(board, "a", "far")
    assert [len(board.results(name)) for name in board.own] == [1, 1, 1]
    piece.repeat_if_close(board, "a", "near")
    assert [[result.seed for result in board.results(name)] for name in board.own] == [[0, 1], [0], [0]]


def test_another_piece_pairs_with_stored_hits_and_needs_no_cache(study, oracle, monkeypatch):
    first, later = study.piece("11"), study.piece("12")
    first.tagging.run("linear", oracle.but(share=0.6))
    first.save()
    assert later.stored("11", later.tagging, "linear").why_missing  # a reader's session writes nothing
    monkeypatch.setattr(study, "is_running", True)
    first.save()
    fresh = first.tagging.recall("linear")
    study.cache.clear("tagger")
    assert np.array_equal(later.stored("11", later.tagging, "linear").draws, fresh.draws)
    assert later.stored("11", later.tagging, "dense-2048").why_missing  # published, but for other questions
    assert records.read_table(study.run.folder, "tagging").empty


def test_a_piece_replaces_its_own_rows_and_holm_covers_all(tmp_path):
    def tests(*p_values):
        return {"claims": pd.DataFrame({"claim": "c", "verdict": "holds", "p_value": p_values})}

    pieces.replace_rows(tmp_path, "13", tests(0.04))
    assert records.read_table(tmp_path, "claims")["holm"].tolist() == ["survives"]
    pieces.replace_rows(tmp_path, "11", tests(0.5, 0.5, 0.5))
    pieces.replace_rows(tmp_path, "11", tests(0.03))
    rows = records.read_table(tmp_path, "claims")
    assert rows[["piece", "holm"]].to_numpy().tolist() == [[11, "lost"], [13, "lost"]]


def test_thorough_runs_the_pieces_and_keeps_clear_of_what_is_published(capsys):
    assert [path.name[:2] for path in notebooks.select(profile="thorough")] == ["11", "12", "13", "14"]
    assert main(["--profile=sample", "--name=thorough", "--dry-run"]) == 2
    assert "a published run" in capsys.readouterr().err


def test_the_pieces_run_and_one_is_published_beside_the_others(tmp_path, command, monkeypatch, no_training):
    sizes = (
        "questions=150 tags=10 corpus=30 close_seeds=1 long_epochs=1 network_epochs=0.5 finetune_epochs=1 "
    )
    sizes += "dimension=8 word2vec_epochs=1 bert_tokens=12 bert_frozen=5 panel_models=none rerank_corpora=1"
    changes = [f"--set={size}" for size in sizes.split()]
    done = command("--workspace", tmp_path, "--profile=sample", "--name=t", "--only=11,12,13,14", *changes)
    assert done.returncode == 0, done.stderr
    run = stored_run(tmp_path, "t")
    claims = records.read_table(run.pieces, "claims")
    assert claims.groupby("piece")["claim"].nunique().to_dict() == {11: 3, 12: 1, 13: 2}
    assert "stored by notebook 11" in claims.set_index("comparison")["evidence"]["bert less dense-2048"]

    for path in ("results/reference", "results/thorough", "notebooks"):
        shutil.copytree(CHECKOUT / path, tmp_path / "clone" / path)
    shutil.copy(CHECKOUT / "README.md", tmp_path / "clone")
    run.profile, run.origin = "thorough", "real"
    monkeypatch.setattr(publish, "load_settings", lambda profile: run.settings)
    monkeypatch.setattr("question_study.sharing.identities.are_published", lambda *_: True)
    (unfinished,) = tmp_path.glob("data/cache/tagger-lstm-level-shuffled-*/")
    shutil.rmtree(unfinished)
    with publish.manifest.editing(run) as about:
        about["code"] = {"14_beyond": about["code"]["14_beyond"]}
    publish.publish(run, tmp_path / "clone")
    for table, source in {"beyond": run.pieces, "claims": CHECKOUT / "results/thorough"}.items():
        published = records.read_table(tmp_path / "clone/results/thorough", table)
        pd.testing.assert_frame_equal(published, records.read_table(source, table))

    # Another machine goes on from each method that was finished.
    monkeypatch.setattr("question_study.runs.run.PUBLISHED", tmp_path / "clone" / "results")
    monkeypatch.setattr("question_study.runs.planning.load_settings", lambda *_: dict(run.settings))
    study = lib.open_study("thorough", tmp_path / "other", data=SAMPLE)
    for number, task, method in [("12", "tagging", "bert"), ("13", "matching", "ranking-loss")]:
        board = getattr(definitions.execute(number, study, True).module, task)
        wanted = records.read_table(run.pieces, task).query("method == @method and split == 'test'")
        assert board.results(method)[0].facts["published"] and board.quality(method).value == pytest.approx(
            wanted.iloc[-1]["recall_at_5" if task == "tagging" else "top1"], abs=1e-6
        )
    steps = [
        step["name"] for step in records.read(study.run.folder)["experiments"]["11"] if step["stands_for"]
    ]
    assert steps[-1] == "tagger lstm-level" and "tagger attention" in steps
