"""Writes version-N.zip: a run and its export, made by a release from the sample with a tiny random encoder.

Run `python make_fixture.py N` with the Python of a set-up checkout of that release, in that checkout.
Version 1 is commit 53d8a00, version 2 is b82279b, and version 3 is e026785.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import torch
from tokenizers import BertWordPieceTokenizer
from transformers import BertConfig, BertModel, BertTokenizer

WIDTH = 8 if sys.argv[1] == "1" else 12  # at 12, version 2 keeps no dense network, so its export stays small
SETTINGS = f"questions=150 tags=10 corpus=40 dimension={WIDTH} lstm_width=4 network_epochs=1 panel_models=tiny/encoder"
MODELS = [f"{name}_model=tiny/encoder" for name in ("small", "bert", "sbert", "e5")]
SAMPLE = Path.cwd() / "data" / "sample"
# Version 3 has a published run. This one stands in for it, and is opened as a copy, in which `best` is trained.
OPEN_A_COPY = """
import sys
from pathlib import Path
from question_study.cli.main import main
from question_study.runs import planning, run as runs
from question_study.sharing import published

old = runs.stored_run(work := Path(sys.argv[1]), "old")
published.write_records(old, work / "published" / "reference" / "records")
runs.PUBLISHED, planning.load_settings = work / "published", lambda *_: dict(old.settings)
sys.exit(main(["train", "best", "--name=reference", f"--data={runs.SAMPLE}", f"--workspace={work}"]))
"""


def write_encoder(repository):
    """In the layout of the hub's cache, so that it has a name and no path."""
    (folder := repository / "snapshots" / ("1" * 40)).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(folder.name)
    pieces = BertWordPieceTokenizer()
    pieces.train_from_iterator(pd.read_csv(SAMPLE / "Questions.csv")["Title"], vocab_size=600)
    BertTokenizer(vocab=pieces.get_vocab()).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": WIDTH, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    BertModel(BertConfig(vocab_size=600, **sizes)).save_pretrained(folder)


def python(work, *arguments):
    environment = os.environ | {"HF_HUB_CACHE": str(work / "kept" / "hub")}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout


def released(work, *arguments):
    return python(work, "-m", "lib", *arguments, f"--workspace={work}", "--name=old")


with tempfile.TemporaryDirectory() as scratch:
    work, kept = Path(scratch), Path(scratch, "kept")
    write_encoder(kept / "hub" / "models--tiny--encoder")
    released(work, "run", "--profile=sample", *(f"--set={each}" for each in [*SETTINGS.split(), *MODELS]))
    for figure in work.glob("figures/old/*.*"):
        if figure.stem != "02_knn":
            figure.unlink()
    released(work, "cache", "export", kept / "export.zip")
    (kept / "corpus.txt").write_text(
        "Why is the sky blue?\nHow do I descale a kettle?\nIs tea good for me?\n"
    )
    (kept / "tag.json").write_bytes(released(work, "tag", "How do I undo a git rebase?", "--json"))
    (kept / "match.json").write_bytes(
        released(work, "match", "How do I clean a kettle?", f"--corpus={kept / 'corpus.txt'}", "--json")
    )
    if sys.argv[1] == "3":
        python(work, "-c", OPEN_A_COPY, work)
    for run in work.glob("results/[!.]*/"):
        left_out = ["notebooks", "report", ".*", *["predictions"] * (run.name != "old")]
        shutil.copytree(run, kept / "results" / run.name, ignore=shutil.ignore_patterns(*left_out))
    for file in kept.glob("results/*/*.json"):
        file.write_text(file.read_text().replace(str(SAMPLE), "SAMPLE"))
    for fetched in (kept / "hub").iterdir():
        if fetched.name != "models--tiny--encoder":
            shutil.rmtree(fetched) if fetched.is_dir() else fetched.unlink()
    shutil.make_archive(str(Path(__file__).with_name(f"version-{sys.argv[1]}")), "zip", kept)
