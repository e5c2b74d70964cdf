"""Writes version-N.zip: a run and its export, made by a release from the sample with a tiny random encoder.

Run `python make_fixture.py N` with the Python of a set-up checkout of that release, in that checkout.
Version 1 is commit 53d8a00, and version 2 is b82279b.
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


def released(work, *arguments):
    command = [sys.executable, "-m", "lib", *arguments, f"--workspace={work}", "--name=old"]
    environment = os.environ | {"HF_HUB_CACHE": str(work / "kept" / "hub")}
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout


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
    run = kept / "results" / "old"
    shutil.copytree(work / "results" / "old", run, ignore=shutil.ignore_patterns("notebooks", "report", ".*"))
    (run / "run.json").write_text((run / "run.json").read_text().replace(str(SAMPLE), "SAMPLE"))
    shutil.make_archive(str(Path(__file__).with_name(f"version-{sys.argv[1]}")), "zip", kept)
