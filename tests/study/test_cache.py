import errno
import subprocess
import sys
from dataclasses import dataclass, replace

import pytest

from lib.errors import StudyError
from lib.study import fingerprint as keys
from lib.study import storage, tables, taggers
from lib.study.cache import Cache
from lib.study.planning import Plan, Request
from lib.study.study import Study
from lib.tagging.linear import Linear
from lib.training.loop import Recipe


class Counting:
    calls = 0

    def __call__(self, folder):
        self.calls += 1
        (folder / "answer.txt").write_text("42")
        return {"fact": 1}


def test_a_step_is_built_once_for_each_key(tmp_path):
    build = Counting()
    for key in (1, 1, 2):
        assert (Cache(tmp_path).step("step", key, build) / "answer.txt").read_text() == "42"
    assert build.calls == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "answer.txt").write_text("43"),
        lambda folder: (folder / "answer.txt").unlink(),
        lambda folder: (folder / "entry.json").write_text("{"),
        lambda folder: (folder / "entry.json").write_text("[]"),
        lambda folder: (p := folder / "entry.json").write_text(
            p.read_text().replace('"fact": 1', '"fact": 2')
        ),
    ],
)
def test_a_damaged_entry_is_rebuilt(tmp_path, damage):
    build = Counting()
    damage(Cache(tmp_path).step("step", 1, build).folder)
    entry = Cache(tmp_path).step("step", 1, build)
    assert (build.calls, (entry / "answer.txt").read_text(), entry.about["fact"]) == (2, "42", 1)


def test_a_full_disk_leaves_earlier_files_whole_and_no_half_entry(tmp_path):
    def fill(path):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    storage.write_text(tmp_path / "table.csv", "whole")
    with pytest.raises(OSError), storage.replacing(tmp_path / "table.csv") as partial:
        fill(partial)
    cache = Cache(tmp_path / "cache")
    with pytest.raises(OSError):
        cache.step("step", 1, lambda folder: fill(folder / "answer.txt"))
    assert (tmp_path / "table.csv").read_text() == "whole" and not cache.entries()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache", "table.csv"]


def test_clear_takes_what_is_named_and_spares_what_is_being_built(tmp_path):
    cache = Cache(tmp_path)
    for name in ("tagger a", "matcher a"):
        cache.step(name, 1, Counting())
    (theirs := tmp_path / "tagger-of-another-project").mkdir()
    removed = []
    cache.step("tagger b", 1, lambda folder: removed.extend(Cache(tmp_path).clear("tagger")))
    assert [path.name[:8] for path in removed] == ["tagger-a"] and theirs.exists()
    assert [path.name[:8] for path in cache.entries()] == ["matcher-", "tagger-b"]


def test_two_processes_build_a_step_once_and_lose_no_row(tmp_path):
    script = """
import sys, time
from pathlib import Path
from lib.study import tables
from lib.study.cache import Cache

def build(folder):
    with open(Path(sys.argv[1], "builds"), "a") as log:
        log.write("x")
    time.sleep(1)

Cache(Path(sys.argv[1])).step("slow", 1, build)
for n in range(15):
    tables.record(Path(sys.argv[1]), "benchmarks", [{"name": f"{sys.argv[2]}{n}"}])
"""
    both = [subprocess.Popen([sys.executable, "-c", script, tmp_path, name]) for name in "ab"]
    assert [process.wait(120) for process in both] == [0, 0]
    assert (tmp_path / "builds").read_text() == "x" and len(tables.read(tmp_path, "benchmarks")) == 30


@pytest.fixture
def edit(monkeypatch, tmp_path):
    """Makes the keys see a module's source as changed."""

    def change(module, old, new):
        source = keys.SOURCES[module][1]
        assert old in source
        (path := tmp_path / "module.py").write_bytes(source.replace(old, new))
        monkeypatch.setitem(keys.SOURCES, module, (path, path.read_bytes()))
        keys._parsed.cache_clear()
        return path

    yield change
    keys._parsed.cache_clear()


@pytest.mark.parametrize(
    ("module", "old", "new", "counts"),
    [
        ("lib.tagging.linear", b"3 * gradient", b"4 * gradient", True),
        ("lib.tagging.informative", b"10 * usual", b"20 * usual", True),
        ("lib.tagging.linear", b"understands code", b"knows code", False),
        ("lib.tagging.linear", b"\n", b"\r\n", False),
        ("lib.tagging.knn", b"np.int16", b"np.int32", False),
    ],
)
def test_a_key_follows_the_code_that_a_method_uses(edit, module, old, new, counts):
    before = keys.fingerprint(Linear())
    edit(module, old, new)
    assert (keys.fingerprint(Linear()) != before) == counts


def test_an_edit_under_a_running_kernel_is_refused(edit):
    edit("lib.tagging.linear", b"Adagrad", b"Adagrad").write_text("pass")
    with pytest.raises(StudyError, match="Restart the kernel"):
        keys.fingerprint(Linear())


def test_a_method_from_outside_lib_is_never_served_from_the_cache(tmp_path):
    @dataclass
    class Mine(Linear):
        pass

    build = Counting()
    for _ in range(2):
        Cache(tmp_path).step("mine", Mine(), build)
    assert build.calls == 2


def test_splitting_a_batch_for_memory_keeps_the_key():
    assert keys.fingerprint(Recipe(1, 8)) == keys.fingerprint(replace(Recipe(1, 8), accumulate=4))


@pytest.mark.parametrize(
    ("change", "affected"),
    [
        ("bert_tokens=40", {"bert"}),
        ("best_epochs=2", {"best"}),
        ("finetune_rows=9", set()),
        ("seeds=3", set()),
    ],
)
def test_a_setting_changes_only_the_keys_that_depend_on_it(tmp_path, random_vectors, change, affected):
    def all_keys(*changes):
        settings = Plan(Request(tmp_path, changes=changes)).settings
        catalogue = taggers.catalogue(settings, 800, 0, lambda: random_vectors, lambda: random_vectors)
        return {name: keys.fingerprint(make()) for name, make in catalogue.items()}

    before, after = all_keys(), all_keys(change)
    assert {name for name in before if before[name] != after[name]} == affected


def test_several_seeds_train_several_times_and_one_seed_repeats(tmp_path):
    def tagging(folder, *changes):
        return Study(Plan(Request(tmp_path / folder, changes=changes)).prepare()).tagging

    three, one = tagging("a", "seeds=3"), tagging("b")
    assert len(three.results("prior")) == 1
    assert len({result.rows[0]["bce"] for result in three.results("linear")}) == 3
    assert (three.probabilities("linear") == one.probabilities("linear")).all()
    assert tables.read(three.folder, "tagging").query("method == 'linear'")["seed"].tolist() == [
        0,
        0,
        1,
        1,
        2,
        2,
    ]


def test_text_in_a_table_is_no_formula_and_a_row_is_replaced_in_place(tmp_path):
    for rows in (
        [{"name": "=1+1", "note": "null"}, {"name": "b", "note": "x"}],
        [{"name": "=1+1", "note": "nan"}],
    ):
        tables.record(tmp_path, "benchmarks", rows)
    assert (tmp_path / "benchmarks.csv").read_text() == "name,note\n'=1+1,nan\nb,x\n"
