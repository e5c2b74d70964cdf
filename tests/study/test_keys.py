"""A cache key changes whenever a result could."""

import importlib
import linecache
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from types import ModuleType

import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer
from taught import without_data

import lib
from lib import code, definitions
from lib.context import PRECISION_VARIABLE
from lib.data import ANY_SPACING
from lib.keys import fingerprint
from lib.store import Folder, Store
from question_study.runs import beginning, manifest
from question_study.runs.inputs import study_of
from question_study.runs.planning import Plan, Request
from question_study.runs.run import Source

CELL = """
import torch
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

SCALE, WIDTH, FILL, LAYERS = 2, 4, 6, {"a": 1, "b": 2}
TABLE = defaultdict(lambda: FILL)

@dataclass
class Sizes:
    widths: list = field(default_factory=lambda: [WIDTH])

def pool(states, dim=1):
    return states.mean(dim=dim) * SCALE * Sizes().widths[0] * TABLE["x"] * [*LAYERS.values()][0]

def unused():
    return 1

class Net(torch.nn.Module):
    def forward(self, states):
        return pool(states, dim=1) if states.device.type in {"cpu", "cuda", "mps"} else states
"""


def key(*parts):
    return Store(Folder(Path())).identify(*parts)[0]


def key_of(source):
    scope = definitions.scope_of(ModuleType("__main__"))
    for statement in definitions.compiled(source):
        exec(statement, scope)
    return key(scope["Net"])


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("2, 4, 6", "3, 4, 6", True),
        ("2, 4, 6", "2, 5, 6", True),
        ("2, 4, 6", "2, 4, 7", True),
        ('"a": 1, "b": 2', '"b": 2, "a": 1', True),
        (".mean(", ".sum(", True),
        ("states, dim=1):", "states, dim=0):", True),
        ("(dim=dim)", "(axis=dim)", True),
        ('"mps"', '"xpu"', True),
        (" in {", " not in {", True),
        ("return 1", "return 2", False),
        ("class Net", "# A comment.\n\nclass Net", False),
        ("    return states.mean", '    """Pools."""\n    # A comment.\n    return states.mean', False),
        ("def pool(states, dim=1):", "def pool(\n    states: torch.Tensor,\n    dim=1,\n):", False),
        ("import torch", "import os\nimport torch", False),
    ],
)
def test_a_key_follows_the_cells_that_a_method_uses(old, new, counts):
    assert old in CELL and (key_of(CELL.replace(old, new)) != key_of(CELL)) == counts


@pytest.mark.parametrize(
    "cell",
    [
        "def Net(): return globals()['SCALE']",
        "def Net(table): return table.query('size > @SCALE')",
        "def Net(): return eval('SCALE')",
    ],
)
def test_what_the_hasher_would_miss_is_not_cached(cell):
    with pytest.warns(lib.StudyWarning, match="not cached"):
        assert key_of(CELL + cell) != key_of(CELL + cell)


@pytest.mark.parametrize(
    "cell",
    [
        "class Net(NamedTuple):\n    size: int\n    def twice(self): return 7 * self.size",
        "import functools\n@functools.cache\ndef Net(): return 7",
        "@torch.no_grad()\ndef Net(): return 7",
        "import functools\nNet = functools.partial(pool, dim=7)",
        "class Net:\n    @property\n    def size(self): return 7",
        "_, Net = lambda: 1, lambda: 7",
        "def make(size): return lambda: size\nNet = make(7)",
        "from sklearn.feature_extraction.text import TfidfVectorizer\nNet = TfidfVectorizer(max_df=[1, 1.0][7 % 2])",
        "import pandas\nNet = pandas.DataFrame({'a': ['x'], 'b': [7]})",
    ],
)
def test_a_key_sees_into_whatever_holds_code_or_data(cell):
    assert key_of(CELL + cell) == key_of(CELL + cell) != key_of(CELL + cell.replace("7", "8"))


PORTABLE = """
import functools, re
from dataclasses import dataclass, field

WIDTHS, PATTERN = {"b", "a"}, re.compile("a+")

@dataclass
class Base:
    width: int = 4
    parts: list = field(default_factory=lambda: [len(WIDTHS)])

    @functools.cached_property
    def label(self):
        self.seen = [f"{part:>{self.width}} {part!r}" for part in self.parts if PATTERN.match(part)]
        return self.seen

@dataclass(kw_only=True)
class Net(Base):
    rate: float = 0.1

    def fit(self, *data, epochs=2):
        return {epoch: super().label for epoch in range(epochs)}
"""
PORTABLE_KEY = "c091225987b23370"  # Python 3.11, 3.12 and 3.13 gave it


def pythons():
    """One of each minor version that this machine has."""
    found = [sys.executable, *Path.home().glob(".pyenv/versions/3.1[123].*/bin/python")]
    found += filter(None, map(shutil.which, ("python3.11", "python3.12", "python3.13")))
    versions = {
        subprocess.run([each, "-V"], capture_output=True, text=True).stdout[:11]: each for each in found
    }
    return [each for version, each in versions.items() if version]


def test_keys_and_digests_are_the_same_on_every_python():
    script = f"""
import linecache, sys, unittest.mock
sys.modules["regex"] = unittest.mock.Mock()  # the other Pythons lack it
from lib import code, keys
linecache.cache["<cell>"] = (0, None, {PORTABLE!r}.splitlines(True), "<cell>")
exec(compile({PORTABLE!r}, "<cell>", "exec"))
print(keys.fingerprint(Net(width=8))[0][:16], code.LIB.digest())
"""
    for python in pythons():
        printed = subprocess.check_output(
            [python, "-c", script], text=True, cwd=Path(lib.__file__).parents[1]
        )
        assert printed.split() == [PORTABLE_KEY, code.LIB.digest()], python


def test_a_cell_has_the_same_key_under_colabs_ipython(monkeypatch):
    """IPython 7.34 gives the lines a date, and keeps them in a second cache. Only that tells them from a file's."""
    name, scope = "/tmp/ipykernel_7/1234.py", {"__name__": "__main__"}
    entry = (len(PORTABLE), 1.7e9, PORTABLE.splitlines(keepends=True), name)
    monkeypatch.setitem(linecache.cache, name, entry)
    exec(compile(PORTABLE, name, "exec"), scope)
    assert fingerprint(scope["Net"](width=8))[0][:16] != PORTABLE_KEY
    monkeypatch.setattr(linecache, "_ipython_cache", {name: entry}, raising=False)
    assert fingerprint(scope["Net"](width=8))[0][:16] == PORTABLE_KEY


def test_what_cannot_be_hashed_is_never_served_from_the_cache(tmp_path):
    def locks():
        yield threading.Lock()

    for thing in (locks(), without_data.tagging):
        with pytest.warns(lib.StudyWarning, match="not cached"):
            assert len({Store(Folder(tmp_path)).step("mine", print, thing).folder for _ in range(2)}) == 2


USES = {
    "an import in a function": "def Net():\n    from mine import SCALE\n    return SCALE",
    "a module that another imports": "from outer import scaled\ndef Net(): return scaled()",
    "a package": "def Net():\n    import parts.inner\n    return parts.inner.scaled()",
    "a default_factory": "import mine\n@dataclass\nclass Net: a: int = field(default_factory=lambda: mine.SCALE)",
    "a defaultdict": "import mine\nSIZES = defaultdict(lambda: mine.SCALE)\ndef Net(): return SIZES[0]",
}


@pytest.fixture
def own_modules(tmp_path, monkeypatch):
    (tmp_path / "parts").mkdir()
    for name in ("outer.py", "parts/inner.py"):
        (tmp_path / name).write_text("def scaled():\n    import mine\n    return mine.SCALE\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def save(scale):
        """As if it was saved yesterday, and Python then started."""
        (tmp_path / "mine.py").write_text(f"SCALE = {scale}\n")
        for path in tmp_path.rglob("*.py"):
            os.utime(path, (0, 0))
        for name in ("mine", "outer", "parts", "parts.inner"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()

    yield save
    save(0)


@pytest.mark.parametrize("use", USES)
def test_a_key_follows_a_constant_in_the_readers_own_module(own_modules, use):
    keys = []
    for scale in (2, 2, 3):
        own_modules(scale)
        keys.append(key_of(CELL + USES[use]))
    sys.modules["mine"].SCALE = 4
    assert keys[0] == keys[1] != keys[2] != key_of(CELL + USES[use])


def test_a_result_of_a_module_that_was_saved_but_not_reloaded_is_not_served_later(own_modules, tmp_path):
    cell = CELL + "import mine\ndef Net(): return mine.scale()"
    own_modules("0\ndef scale(): return 2")
    key_of(cell)
    (tmp_path / "mine.py").write_text("SCALE = 0\ndef scale(): return 3\n")
    stale = key_of(cell)
    importlib.reload(sys.modules["mine"])
    assert key_of(cell) != stale


def test_a_result_is_served_in_another_process_until_the_code_that_computes_is_edited(tmp_path):
    for package in ("lib", "question_study", "notebooks"):
        shutil.copytree(Path(lib.__file__).parents[1] / package, tmp_path / package)
    script = """
from pathlib import Path
from lib import text
from lib.store import Folder, Store
from question_study.models.linear import Linear
from question_study.runs.packages import PACKAGES

def work(folder, thing):
    pass

store = Store(Folder(Path("cache")), packages=PACKAGES)
print(*(store.step("step", work, thing).metadata["seconds"] for thing in (text.identifier_parts, Linear())))
"""

    def entries_after(file, old, new):
        source = (tmp_path / file).read_text("utf-8")
        assert old in source
        (tmp_path / file).write_text(source.replace(old, new), "utf-8")
        return subprocess.check_output([sys.executable, "-c", script], text=True, cwd=tmp_path).split()

    first = entries_after("lib/plots.py", "#777777", "#888888")
    assert entries_after("lib/text.py", 'once for each task."""', 'once a task."""  # A comment.') == first
    of_lib, linear = entries_after("question_study/models/linear.py", "3 * gradient", "4 * gradient")
    assert of_lib == first[0] and linear != first[1]
    assert entries_after("lib/text.py", "BODY_WORDS = 300", "BODY_WORDS = 30")[0] != of_lib
    assert entries_after("lib/text.py", "BODY_WORDS = 30", "BODY_WORDS = 300") == [of_lib, linear]


def test_data_counts_by_its_labels_and_for_public_data_not_by_its_white_space(splits, pair_splits):
    questions, rows = splits["test"], pair_splits["test"].rows.copy()
    first, second = questions.tags[:2]
    swapped = questions.table["tags"].map(
        lambda tags: [{first: second, second: first}.get(t, t) for t in tags]
    )
    assert key(questions) != key(lib.Questions(questions.table.assign(tags=swapped), questions.tags))
    for is_public in (False, True):
        rows.attrs[ANY_SPACING] = is_public
        broken = rows.assign(question1=rows["question1"].str.replace(" ", "\n"))
        assert (key(lib.Pairs(rows)) == key(lib.Pairs(broken))) == is_public
        assert key(lib.Pairs(rows)) != key(lib.Pairs(rows.assign(is_duplicate=~rows["is_duplicate"])))


def test_a_key_does_not_depend_on_which_classes_have_been_used():
    study = study_of(without_data.run)
    sif, mean = (study.defined("05", name)(None) for name in ("Sif", "MeanVectors"))
    before = fingerprint(sif)
    fingerprint(mean.but(), study.defined("05", "LogWeighted").__annotations__)
    assert fingerprint(sif) == before


def test_a_key_follows_what_a_cell_changes_in_place(own_modules, splits, random_vectors, monkeypatch):
    own_modules("1\nclass Sizes:\n    width = 4")
    mine, layer, questions = importlib.import_module("mine"), torch.nn.Linear(1, 1), splits["test"][:5]
    changes = [
        lambda: None,
        lambda: setattr(mine.Sizes, "width", 5),
        lambda: layer.requires_grad_(False),
        lambda: questions.table.__setitem__("words", "owl"),
        lambda: questions.labels.fill(False),
        lambda: monkeypatch.setattr(lib.text, "BODY_WORDS", 3),
        lambda: monkeypatch.setattr(lib.text, "STOP_WORDS", frozenset()),
    ]
    store = Store(Folder(Path()))
    keys = [(change(), repr(store.identify(mine.Sizes, layer, questions)))[1] for change in changes]
    assert len(set(keys)) == len(changes) and repr(store.identify(mine.Sizes, layer, questions)) == keys[-1]
    with pytest.raises(lib.StudyError, match="don't change"):
        random_vectors.matrix = 2 * random_vectors.matrix


def test_a_file_counts_by_its_content_and_not_by_its_place_or_date():
    here, there, other = (
        fingerprint(Source(*each)) for each in [("a", "1", [1]), ("b", "1", [2]), ("a", "2", [1])]
    )
    assert here == there != other


def test_weights_and_what_an_estimator_has_learned_count():
    torch.manual_seed(0)
    assert fingerprint(torch.nn.Linear(2, 2)) != fingerprint(torch.nn.Linear(2, 2))
    assert fingerprint(CountVectorizer().fit(["owl"])) != fingerprint(CountVectorizer().fit(["cat"]))


@pytest.fixture
def study(tmp_path):
    (tmp_path / "vectors.txt").write_text("python 1 0\njava 0 1\n0 1 1\n")
    changes = ["questions=100", "lstm_width=4", "network_epochs=0.1"]
    Plan(
        Request(tmp_path, profile="sample", vectors=tmp_path / "vectors.txt", changes=changes)
    ).prepare().save()
    return lib.open_study(workspace=tmp_path)


def test_a_result_says_what_made_it_and_another_precision_is_computed_again(study, monkeypatch):
    results = []
    for precision in ("bfloat16", "float32"):
        monkeypatch.setenv(PRECISION_VARIABLE, precision)
        results += lib.open_study(workspace=study.run.workspace).tagging.results("dense-2048")
        assert (results[-1].metadata["precision"], results[-1].metadata["device"]) == (precision, "cpu")
        assert results[-1].metadata["libraries"]["torch"].startswith(torch.__version__.partition("+")[0])
    assert results[1].label == "dense-2048 (variant: precision=float32)"
    assert (results[0].predictions["test"] != results[1].predictions["test"]).any()
    repeated = beginning.begin(study.run, whole=True).tagging.results("dense-2048")
    manifest.note_precision(study.run)
    assert (repeated[0].label, repeated[0].metadata) == ("dense-2048", results[1].metadata)
    assert manifest.read(study.run.folder)["precision"] == "float32"
    monkeypatch.setenv(PRECISION_VARIABLE, "int8")
    with pytest.raises(lib.StudyError, match="must be float32 or bfloat16"):
        study.tagging.results("prior")


@pytest.mark.parametrize(
    ("setting", "value", "affected"),
    [
        ("bert_tokens", 40, "bert"),
        ("best_epochs", 2, "best"),
        ("word2vec_epochs", 1, "lstm-word2vec dense-word2vec lstm-word2vec-shuffled"),
        ("finetune_rows", 9, ""),
    ],
)
def test_a_setting_changes_only_the_keys_that_depend_on_it(study, setting, value, affected):
    def all_keys():
        return {name: key(study.tagging.method(name)) for name in study.tagging.names}

    before = all_keys()
    study.settings[setting] = value
    assert {name for name, key in all_keys().items() if key != before[name]} == set(affected.split())
