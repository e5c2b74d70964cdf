"""The pieces of `thorough`, and their files."""

import os
import shutil
from types import SimpleNamespace

import pandas as pd
import pytest
from expected import assert_as_expected
from taught import defined, executed

import lib
from lib import pieces, records
from lib.context import PRECISION_VARIABLE
from question_study.cli.main import main
from question_study.runs import notebooks, packing
from question_study.runs.inputs import study_of
from question_study.runs.run import CHECKOUT, SAMPLE, Run, stored_run
from question_study.runs.settings import load_settings
from question_study.sharing import accepting, publish


def test_a_piece_replaces_its_own_rows_and_only_the_others_come_from_the_store(tmp_path):
    def tests(*differences):
        return {"claims": pd.DataFrame({"claim": "c", "is_as_written": True, "difference": differences})}

    run = Run(tmp_path, "mine", "thorough", {}, "real", {})
    run.published_pieces = tmp_path / "stored"
    for number in ("11", "13"):
        pieces.replace_rows(run.published_pieces, number, tests(0.1))
    pieces.replace_rows(run.pieces, "11", tests(0.5, 0.5))
    pieces.replace_rows(run.pieces, "11", tests(0.3))
    rows = pieces.latest(run, "claims")[["piece", "difference", "source"]]
    assert rows.to_numpy().tolist() == [[11, 0.3, "this run"], [13, 0.1, "published"]]


def test_thorough_runs_the_pieces_and_keeps_clear_of_what_is_published(capsys):
    assert [path.name[:2] for path in notebooks.select(profile="thorough")] == ["11", "12", "13", "14"]
    assert main(["--profile=sample", "--name=thorough", "--dry-run"]) == 2
    assert "a published run" in capsys.readouterr().err


def test_the_pieces_run_and_one_is_published_beside_the_others(tmp_path, command, monkeypatch, no_training):
    arguments = accepting.SAMPLE_RUNS["pieces"]
    done = command("--workspace", tmp_path, *arguments, env=os.environ | {PRECISION_VARIABLE: "float32"})
    assert done.returncode == 0, done.stderr
    assert_as_expected("pieces", accepting.steps_in(tmp_path))
    run = stored_run(tmp_path, "pieces")
    claims = records.read_table(run.pieces, "claims")
    deciding = claims[claims["is_deciding"]].groupby("piece")["claim"].agg(set).to_dict()
    assert deciding == {
        11: {"dense-beats-lstm", "depth-or-attention", "order-irrelevant"},
        12: {"bert-best", "order-irrelevant"},
        13: {"sbert-best", "labels-limit"},
    }
    assert claims.query("is_deciding and piece == 12")["unsettled"].str.contains("stood in").all()
    assert "modern, with linear" in {*records.read_table(run.pieces, "pooled")["method"]}
    assert (
        "verdict" not in claims
        and not records.read_table(run.pieces, "replication").query("piece == 13")["informative"].any()
    )

    for path in ("results/reference", "results/thorough", "notebooks"):
        shutil.copytree(CHECKOUT / path, tmp_path / "clone" / path)
    shutil.rmtree(tmp_path / "clone/results/thorough/records")  # they are of other data than this run's
    shutil.copy(CHECKOUT / "README.md", tmp_path / "clone")
    run.profile, run.origin = "thorough", "real"
    monkeypatch.setattr(publish, "load_settings", lambda profile: run.settings)
    monkeypatch.setattr("question_study.runs.identities.are_in", lambda *_: True)
    listed = run.folder / "notebooks" / ".11_until_level.steps"
    listed.write_text(
        listed.read_text().partition('{"name": "jumbled"')[0]
    )  # as if it had been cut short there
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
    for number, task, method, until in [
        ("12", "tagging", "bert", '"bert", bert'),
        ("13", "matching", "small", "hybrids"),
    ]:
        board = getattr(executed(number, study, until), task)
        wanted = records.read_table(run.pieces, task).query("method == @method and split == 'test'")
        assert board.quality(method).value == pytest.approx(
            wanted.iloc[-1]["recall_at_5" if task == "tagging" else "top1"], abs=1e-6
        )
    assert study.piece("12").tagging.table("bert")["model"].item().startswith("all-MiniLM")
    assert not study.store.entries("tagger") + study.store.entries("matcher")
    steps = [step["name"] for step in packing.read_index(study.store.received[0].folder)["notebooks"]["11"]]
    assert steps[-1] == "crossed" and "attention" in steps


def test_the_folds_share_no_test_question_and_none_learns_from_its_own(splits, monkeypatch):
    fold = defined("11", "fold").__wrapped__
    monkeypatch.setitem(fold.__globals__, "tagging", SimpleNamespace(**splits))
    ids = [[{*part.table["id"]} for part in fold(tenth)] for tenth in range(6)]
    assert ids[0] == [{*splits[split].table["id"]} for split in ("train", "test")]
    assert len(set.union(*(test for _, test in ids))) == 6 * len(splits["test"])
    assert all(len(train) == len(splits["train"]) and not train & test for train, test in ids)


def test_without_a_gpu_full_size_work_is_left_out_but_a_stored_result_is_served(tmp_path, capsys):
    study = study_of(Run(tmp_path, "none", "sample", load_settings("sample"), "sample", {}))
    study.store.device, found = "cpu", []
    study.cached("stored", dict, {"x": 1})
    with study.needing_gpu("The test"):
        found.append(study.cached("stored", dict, {"x": 1})["x"])
        found.append(study.cached("new", dict, {"x": 2})["x"])
    assert found == [1] and "The test needs a GPU" in capsys.readouterr().out
    assert study.cached("new", dict, {"x": 2})["x"] == 2
