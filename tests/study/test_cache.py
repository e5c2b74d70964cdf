import errno
import subprocess
import sys

import pytest

from lib import records, storage
from lib.store import Folder, Store


class Counting:
    """Its count is kept out of its key."""

    calls = 0

    def __reduce__(self):
        return int, ()

    def __call__(self, folder, key):
        self.calls += 1
        (folder / "answer.txt").write_text("42")
        return {"fact": 1}


pytestmark = pytest.mark.filterwarnings("ignore:This is computed every time")


def test_a_step_is_built_once_for_each_key(tmp_path):
    build = Counting()
    for key in (1, 1, 2):
        assert (Store(Folder(tmp_path)).step("step", build, key) / "answer.txt").read_text() == "42"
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
    damage(Store(Folder(tmp_path)).step("step", build, 1).folder)
    entry = Store(Folder(tmp_path)).step("step", build, 1)
    assert (build.calls, (entry / "answer.txt").read_text(), entry.metadata["fact"]) == (2, "42", 1)


def test_a_full_disk_leaves_earlier_files_whole_and_no_half_entry(tmp_path):
    def fill(path):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    storage.write_text(tmp_path / "table.csv", "whole")
    with pytest.raises(OSError), storage.replacing(tmp_path / "table.csv") as partial:
        fill(partial)
    cache = Store(Folder(tmp_path / "cache"))
    with pytest.raises(OSError):
        cache.step("step", lambda folder: fill(folder / "answer.txt"))
    assert (tmp_path / "table.csv").read_text() == "whole" and not cache.entries()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache", "table.csv"]


def test_clear_takes_what_is_named_and_spares_what_is_being_built(tmp_path):
    cache = Store(Folder(tmp_path))
    for name in ("tagger a", "matcher a"):
        cache.step(name, Counting(), name)
    (theirs := tmp_path / "tagger-of-another-project").mkdir()
    removed = []
    cache.step("tagger b", lambda folder: removed.extend(Store(Folder(tmp_path)).clear("tagger")))
    assert [path.name[:8] for path in removed] == ["tagger-a"] and theirs.exists()
    assert [path.name[:8] for path in cache.entries()] == ["matcher-", "tagger-b"]


def test_two_processes_build_a_step_once_and_lose_no_row(tmp_path):
    script = """
import sys, time
from pathlib import Path
from lib import records
from lib.store import Folder, Store

def build(folder):
    with open(Path(sys.argv[1], "builds"), "a") as log:
        log.write("x")
    time.sleep(1)

Store(Folder(Path(sys.argv[1]))).step("slow", build)
for n in range(15):
    records.add_rows(Path(sys.argv[1]), "benchmarks", [{"name": f"{sys.argv[2]}{n}"}])
"""
    both = [subprocess.Popen([sys.executable, "-c", script, tmp_path, name]) for name in "ab"]
    assert [process.wait(120) for process in both] == [0, 0]
    assert (tmp_path / "builds").read_text() == "x" and len(records.read_table(tmp_path, "benchmarks")) == 30


def test_text_in_a_table_is_no_formula_and_a_row_is_replaced_in_place(tmp_path):
    for rows in (
        [{"name": "=1+1", "note": "null"}, {"name": "b", "note": "x"}],
        [{"name": "=1+1", "note": "nan"}],
    ):
        records.add_rows(tmp_path, "benchmarks", rows)
    assert (tmp_path / "benchmarks.csv").read_text() == "name,note\n'=1+1,nan\nb,x\n"
