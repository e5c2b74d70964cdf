import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import settings

from lib.context import PRECISION_VARIABLE
from lib.data import SPLITS, Pairs, Questions, WordVectors
from lib.encoders import Pretrained
from question_study.cli.main import main
from question_study.runs.preparation import cut_pairs, draw_questions
from question_study.runs.run import RUN_VARIABLE, SAMPLE, WORKSPACE_VARIABLE

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")
for variable in (RUN_VARIABLE, WORKSPACE_VARIABLE):
    os.environ.pop(variable, None)
sys.modules.setdefault("rfc3987_syntax", None)  # as the command does, for speed


@pytest.fixture(scope="session")
def splits():
    table, facts = draw_questions(SAMPLE / "Questions.csv", 25, 10_000, 0)
    whole = Questions(table, tuple(facts["tags"]))
    return {split: whole[(table["split"] == split).to_numpy()] for split in SPLITS}


@pytest.fixture(scope="session")
def encoder():
    return Pretrained("sentence-transformers/all-MiniLM-L6-v2")


@pytest.fixture(scope="session")
def pair_splits():
    rows, _ = cut_pairs(SAMPLE / "quora_duplicate_questions.tsv", 10_000)
    return {split: Pairs(rows[rows["split"] == split]) for split in SPLITS}


@pytest.fixture(scope="session")
def random_vectors(splits):
    words = sorted({"0", *" ".join(splits["train"].table["words"]).split()})
    return WordVectors(
        "random 16-d", words, np.random.default_rng(0).normal(size=(len(words), 16)).astype("f4")
    )


@pytest.fixture
def no_training():
    """Any optimiser's step fails the test. The guard is first tried on the real loop."""
    import torch
    from torch.optim.optimizer import register_optimizer_step_pre_hook

    from lib.training import Recipe, train

    hook = register_optimizer_step_pre_hook(lambda *_: pytest.fail("A network was trained."))
    try:
        with pytest.raises(pytest.fail.Exception):
            train(torch.nn.Linear(1, 1), 1, lambda network, _: network(torch.ones(1)).sum(), Recipe(1, 1))
        yield
    finally:
        hook.remove()


@pytest.fixture
def ask(capsys):
    """Runs question-study in this process, and gives what it printed."""

    def run(*arguments, code=0):
        capsys.readouterr()
        status, printed = main([*map(str, arguments)]), capsys.readouterr()
        assert status == code, printed.err
        return printed

    return run


@pytest.fixture(scope="session")
def command():
    """Runs question-study in a new process."""

    def run(*arguments, **options):
        line = [sys.executable, "-m", "lib", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, encoding="utf-8", **options)

    return run


@pytest.fixture(scope="session")
def finished(tmp_path_factory, command):
    """A workspace in which every notebook has run on the sample, and what the run printed.

    It computes in float32, as the run behind expected_sample.json does.
    """
    workspace = tmp_path_factory.mktemp("workspace")
    done = command("--workspace", workspace, env=os.environ | {PRECISION_VARIABLE: "float32"})
    assert done.returncode == 0, done.stderr
    return workspace, done.stdout


@pytest.fixture(scope="session")
def workspace(finished):
    return finished[0]
