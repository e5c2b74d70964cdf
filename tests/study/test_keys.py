"""A cache key changes when a result could, and not otherwise."""

import inspect
import subprocess
import sys
import threading

import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer

from lib.data.readers import markup
from lib.matching import protocols
from lib.runs.planning import Plan, Request
from lib.study import definitions, steps
from lib.study.cache import Cache
from lib.study.fingerprint import fingerprint
from lib.study.workbench import Study
from lib.tagging import informative, linear

CELL = '''
import torch

SCALE = 2

def pool(states, dim=1):
    """Pools."""
    return states.mean(dim=dim) * SCALE

def unused():
    return 1

class Net(torch.nn.Module):
    def forward(self, states):
        # A comment.
        return pool(states, dim=1) if states.ndim in {2, 3} else states
'''


def key_of(source):
    exec(source, scope := {"__name__": "__main__"})
    return fingerprint(scope["Net"])


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("SCALE = 2", "SCALE = 3", True),
        (".mean(", ".sum(", True),
        ("states, dim=1):", "states, dim=0):", True),
        ("(dim=dim)", "(axis=dim)", True),
        ("{2, 3}", "{2, 4}", True),
        (" in {", " not in {", True),
        ("return 1", "return 2", False),
        ("Pools.", "Takes the mean.", False),
        ("# A comment.", "\n\n", False),
        ("pool(states, dim=1) if", "pool(\nstates,\ndim=1,\n) if", False),
    ],
)
def test_a_key_follows_the_cells_that_a_method_uses(old, new, counts):
    assert old in CELL and (key_of(CELL.replace(old, new)) != key_of(CELL)) == counts


@pytest.fixture
def edit(monkeypatch):
    def change(function, old, new):
        source = inspect.getsource(function)
        assert old in source
        exec(source.replace(old, new), dict(function.__globals__), edited := {})
        monkeypatch.setattr(function, "__code__", edited[function.__name__].__code__)

    return change


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    (folder / "vectors.txt").write_text("python 1 0\njava 0 1\n0 1 1\n")
    return Study(Plan(Request(folder, profile="sample", vectors=folder / "vectors.txt")).prepare())


@pytest.mark.parametrize(
    ("function", "old", "new", "counts"),
    [
        (linear.fit_softmax, "3 * gradient", "4 * gradient", True),
        (informative.informativeness, "10 * usual", "20 * usual", True),
        (steps.run_tagger, "tagger.fit(train,", "tagger.fit(train[:9],", True),
        (protocols.scores, ".mean()", ".max()", False),
        (markup.plain_text, "def plain_text(", "def plain_text(_, ", False),
    ],
)
def test_a_key_follows_the_code_of_lib_that_its_step_reaches(study, edit, function, old, new, counts):
    step = study.tagging.step(linear.Linear())
    before = fingerprint(step)
    edit(function, old, new)
    assert (fingerprint(step) != before) == counts


def test_a_key_is_the_same_in_another_process():
    script = "from lib.study import definitions as d, fingerprint as f; print(f.fingerprint(d.defined('05', 'Sif')))"
    there = subprocess.check_output([sys.executable, "-c", script], text=True).strip()
    assert there == fingerprint(definitions.defined("05", "Sif"))


def test_weights_and_what_an_estimator_has_learned_count():
    torch.manual_seed(0)
    assert fingerprint(torch.nn.Linear(2, 2)) != fingerprint(torch.nn.Linear(2, 2))
    assert fingerprint(CountVectorizer().fit(["owl"])) != fingerprint(CountVectorizer().fit(["cat"]))


def test_what_cannot_be_hashed_is_never_served_from_the_cache(tmp_path):
    lock, cache = threading.Lock(), Cache(tmp_path)
    assert len({cache.step("mine", lambda folder, _: None, lock).folder for _ in range(2)}) == 2


@pytest.mark.parametrize(
    ("setting", "value", "affected"),
    [
        ("bert_tokens", 40, "bert"),
        ("best_epochs", 2, "best"),
        ("word2vec_epochs", 1, "lstm-word2vec dense-word2vec lstm-word2vec-shuffled"),
        ("finetune_rows", 9, ""),
        ("accumulate", 4, ""),
    ],
)
def test_a_setting_changes_only_the_keys_that_depend_on_it(study, monkeypatch, setting, value, affected):
    def all_keys():
        return {name: fingerprint(study.tagging.method(name)) for name in study.tagging.names}

    before = all_keys()
    monkeypatch.setitem(study.settings, setting, value)
    assert {name for name, key in all_keys().items() if key != before[name]} == set(affected.split())
