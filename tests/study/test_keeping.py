"""A finished model is never deleted, or put out of service by work that fails."""

import errno
import json
import multiprocessing
import os
import random
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import torch

import lib
import lib.encoders
from lib import storage
from lib.context import device
from lib.precision import has_working_gpu
from question_study.cli.main import main
from question_study.models.ensemble import Ensemble
from question_study.models.small_network import SmallNetwork
from question_study.runs import notebooks
from question_study.runs.inputs import study_of
from question_study.runs.planning import Plan, Request
from question_study.runs.run import CHECKOUT, SAMPLE

PAIRS = SAMPLE / "quora_duplicate_questions.tsv"
TINY = [f"--set={name}_model=tiny/encoder" for name in ("small", "bert", "sbert", "e5")]
TINY += [
    f"--set={each}" for each in ("questions=60", "dimension=8", "panel_models=none", "best_recipe=frozen")
]


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty workspace as the current folder, with a tiny encoder, a file to learn from and an export."""
    shutil.unpack_archive(CHECKOUT / "tests" / "released" / "version-2.zip", old := tmp_path / "old")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(old / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(
        SmallNetwork, "fit", lambda *_, **__: None
    )  # most of the time, and none of the matter
    for name, value in {
        "HF_HUB_CACHE": old / "hub",
        "HF_HUB_OFFLINE": 1,
        "QUESTION_STUDY_WORKSPACE": tmp_path,
    }.items():
        monkeypatch.setenv(name, str(value))
    lib.encoders.download.cache_clear()
    titles = pd.read_csv(SAMPLE / "Questions.csv")["Title"][:90]
    pd.DataFrame({"title": titles, "tags": ["a", "b", "c"] * 30}).to_csv(tmp_path / "posts.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def learning(*more):
    return ["learn", "--questions=posts.csv", "--quick", "--name=site", *TINY, *more]


def weights(folder):
    return (folder / "tagger.safetensors").read_bytes()


def killed_at(rename, arguments, folder, environment):
    """The command ends at once, with no clean-up, just before it renames a file or folder for the nth time."""
    import huggingface_hub.constants

    os.chdir(folder)
    os.environ.update(environment)
    vars(huggingface_hub.constants).update(HF_HUB_CACHE=environment["HF_HUB_CACHE"], HF_HUB_OFFLINE=True)
    SmallNetwork.fit, left = lambda *_, **__: None, iter(range(rename))
    for name in ("rename", "replace"):
        usual = getattr(Path, name)
        setattr(
            Path, name, lambda *paths, usual=usual: os._exit(9) if next(left, None) is None else usual(*paths)
        )
    os._exit(main(arguments))


@pytest.mark.skipif(os.name == "nt", reason="it forks")
def test_after_any_sequence_every_finished_model_opens_and_the_last_under_its_name(here):
    processes, draw = (
        multiprocessing.get_context("forkserver"),
        random.Random(int(os.environ.get("SEQUENCE_SEED", 1))),
    )
    slow = "question_study.runs.report question_study.serving.learning nltk sentence_transformers seaborn"
    slow += " sklearn.neural_network transformers.models.bert.modeling_bert torch._dynamo"
    processes.set_forkserver_preload([__name__, *slow.split()])
    finished, last = set(), {}
    steps = [
        "learn",
        "learn",
        "train",
        "import",
        "import",
        "clear",
        "refused",
        "run",
        "learn",
        "train",
        "import",
    ]
    for step in ["learn", *draw.sample(steps, len(steps))]:
        other, own = f"--set=seed={draw.randrange(3)}", ["--questions=posts.csv", "--name=site", *TINY]
        name, arguments = {
            "learn": ("site", learning(other)),
            "train": ("site", ["train", "best", *own, other]),
            "run": ("site", ["run", "--only=04", *own, other]),
            "refused": ("site", learning("--set=tags=2", "--column=tags=title", "--column=title=absent")),
            "import": ("old", ["cache", "import", "old/export.zip"]),
            "clear": (None, ["cache", "clear"]),
        }[step]
        rename = draw.randrange(3, 12) if step == "run" else draw.choice([10**6, draw.randrange(25)])
        process = processes.Process(
            target=killed_at, args=(rename if last else 10**6, arguments, here, dict(os.environ))
        )
        process.start()
        process.join()
        assert process.exitcode in (9, 2 if step == "refused" else 0), step

        saved = {
            weights(folder) for folder in here.glob("results/[!.]*/tagger") if Ensemble.from_folder(folder)
        }
        assert finished <= saved, f"{step} lost a model"
        finished = saved
        if name and step != "refused" and (process.exitcode == 0 or name in last):
            answering = weights(lib.load_tagger(name)._place)
            assert (
                process.exitcode == 0
                or answering == last[name]
                or answering == weights(here / "results" / name / "tagger")
            )
            last[name] = answering
        assert all(weights(lib.load_tagger(name)._place) == model for name, model in last.items())
    assert len(finished) > 2


def test_an_interrupted_or_refused_learn_changes_nothing(here, ask, monkeypatch):
    ask(*learning())
    (here / "pairs.tsv").write_bytes(b"".join(PAIRS.read_bytes().splitlines(True)[:400]))
    ask(*(from_pairs := ["learn", "--pairs=pairs.tsv", "--quick", "--name=site", *TINY]))
    assert set(lib.open_study("site").run.tasks) == {"tagging", "matching"}
    before = {path: path.read_bytes() for path in here.glob("results/[!.]*/*/*.safetensors")}
    assert {path.parent.name for path in before if path.parts[-3] == "site"} == {
        "tagger",
        "matcher",
        "detector",
    }

    whole = (here / "pairs.tsv").read_bytes()
    (here / "pairs.tsv").write_bytes(b"".join(whole.splitlines(True)[:30]))
    assert "too small" in ask(*from_pairs, code=2).err
    monkeypatch.setattr(Ensemble, "fit", lambda *_: signal_of_ctrl_c())
    for seed in (1, 2):
        ask(*learning(f"--set=seed={seed}"), code=130)
    assert {path: path.read_bytes() for path in here.glob("results/[!.]*/*/*.safetensors")} == before
    assert "the run site" in ask("match", "Is tea hot?", "--corpus=old/corpus.txt").err


def test_a_run_whose_file_is_gone_is_not_repeated_from_the_cache(here, ask):
    ask(*learning())
    (here / "posts.csv").rename(here / "moved.csv")
    for command in (["train", "best"], ["run", "--only=02"]):
        assert "posts.csv, which is no longer there" in ask(*command, "--name=site", code=2).err


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege there")
def test_a_link_to_the_questions_takes_the_tags_beside_the_link(here):
    data = shutil.copytree(SAMPLE, here / "given")
    (data / "Questions.csv").unlink()
    (data / "Questions.csv").symlink_to(SAMPLE / "Questions.csv")
    pd.read_csv(SAMPLE / "Tags.csv").replace("python", "snake").to_csv(data / "Tags.csv", index=False)
    tags = study_of(Plan(Request(here, profile="sample", data=data)).prepare()).tagging.train.tags
    assert "snake" in tags and "python" not in tags


def signal_of_ctrl_c():
    raise KeyboardInterrupt


def test_earlier_runs_are_numbered_and_a_copied_tagger_is_kept(here, ask):
    shutil.copytree(here / "old/results/old/tagger", here / "results/site/tagger")
    copied = weights(here / "results/site/tagger")
    training = ["train", "best", "--questions=posts.csv", "--name=site", *TINY]
    said = [ask(*training, f"--set=seed={seed}").out for seed in range(3)]
    assert all("site.previous" in each for each in said)
    assert weights(here / "results/site.previous-1/tagger") == copied and lib.load_tagger("site.previous-2")

    shutil.copytree(here / "old/results/old/tagger", here / "results/site/tagger", dirs_exist_ok=True)
    shutil.rmtree(here / "results/site.previous-1")
    (here / "results/site/methods.json").unlink()
    (here / "results/site/tagging.csv").unlink()
    assert "is kept in" in ask(*training, "--set=seed=2").out
    assert weights(here / "results/site.previous/tagger") == copied


@pytest.mark.parametrize("lost", ["tagger-best-", "questions-", "derived-vectors-tagging-", "matcher-e5-"])
def test_an_export_that_lacks_members_is_refused_and_leaves_the_earlier_import(here, ask, lost):
    with zipfile.ZipFile("old/export.zip") as whole, zipfile.ZipFile("part.zip", "w") as part:
        for name in (name for name in whole.namelist() if not name.startswith(f"cache/{lost}")):
            part.writestr(name, whole.read(name))
    shutil.copytree(here / "old/results/old/tagger", here / "results/old/tagger")
    assert "it lacks" in ask("cache", "import", "part.zip", code=2).err
    assert [path.name for path in here.glob("results/old*/*")] == ["tagger"]


def test_an_import_without_the_pairs_over_one_with_them_still_matches(here, ask):
    ask("cache", "import", "old/export.zip")
    assert "only the saved models" in ask("cache", "import", "old/export.zip", "--data=old").out
    assert (here / "results/old.previous/matching.csv").exists()
    assert "the run old" in ask("match", "Is tea hot?", "--corpus=old/corpus.txt", "--name=old").err


def test_an_export_of_ones_own_file_holds_no_question_unless_asked(here, ask, monkeypatch):
    secret = "the salary of employee"
    titles = [f"Why is {secret} {n} so {['low', 'late', 'odd'][n % 3]}?" for n in range(60)]
    pd.DataFrame({"Subject": titles, "tags": ["a", "b", "c"] * 20}).to_csv("hr.csv", index=False)
    (here / "lib").mkdir()  # the user's own, which must not hide ours from the kernel
    (here / "lib" / "__init__.py").write_text("raise SystemExit('mine')")
    ask("learn", "--questions=hr.csv", "--column=title=Subject", "--name=hr", *TINY)
    ask("--name=hr", "--only=01")
    first = notebooks.select("01")
    monkeypatch.setattr(notebooks, "select", lambda *_, profile="laptop", **__: first * (profile == "laptop"))
    assert secret in (here / "results/hr/report/index.html").read_text("utf-8")

    before = (here / "hr.csv").read_bytes()
    assert (
        "is no export" in ask("cache", "export", "hr.csv", code=2).err
        and (here / "hr.csv").read_bytes() == before
    )
    said = ask("cache", "export", "hr.zip").out
    assert "none of the questions" in said and "vocabularies" in said
    with zipfile.ZipFile("hr.zip") as archive:
        assert not [
            name for name in archive.namelist() if secret.encode() in archive.read(name) or "parquet" in name
        ]

    ask("cache", "import", "hr.zip", "--workspace=bare")
    assert lib.load_tagger("hr", "bare").tag("Why so late?")
    wrong = ["--questions=posts.csv", "--column=title=title"]
    assert "doesn't fit" in ask("cache", "import", "hr.zip", "--workspace=given", *wrong, code=2).err
    ask("cache", "import", "hr.zip", "--workspace=given", "--questions=hr.csv")
    assert "text of all the questions" in ask("cache", "export", "hr.zip", "--with-questions").out
    ask("cache", "import", "hr.zip", "--workspace=whole")
    for workspace in ("given", "whole"):
        tagging = lib.open_study("hr", workspace).tagging
        assert (
            secret in tagging.test.texts[0]
            and tagging.results("best")[0].metadata["training"]
            == json.loads((here / "results/hr/methods.json").read_text())["tagging"]["best"]["results"][0][
                "metadata"
            ]["training"]
        )


@pytest.mark.parametrize(
    "where", ["shutil.copyfile", "pathlib.Path.write_bytes", "pandas.DataFrame.to_parquet"]
)
def test_a_full_disk_says_so_whoever_wraps_the_error(here, ask, monkeypatch, where):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(where, full)
    assert "The disk is full" in ask(*learning(), code=2).err


def test_a_folder_that_was_being_replaced_comes_back(tmp_path, monkeypatch):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "weights").write_text("old")
    monkeypatch.setattr(Path, "replace", lambda *_: signal_of_ctrl_c())
    with pytest.raises(KeyboardInterrupt), storage.replacing(tmp_path / "model") as partial:
        partial.mkdir()
    assert (tmp_path / "model" / "weights").read_text() == "old"


def test_a_gpu_without_kernels_is_passed_over(monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nmore")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", "")
    has_working_gpu.cache_clear()
    with (
        lib.context.using(lib.context.Context("auto")),
        pytest.warns(lib.StudyWarning, match="no kernel image.*cu126"),
    ):
        assert device() == "cpu"
    has_working_gpu.cache_clear()
