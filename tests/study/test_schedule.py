"""Notebooks side by side, and the helper that trains ahead of one."""

import threading
from pathlib import Path

import pytest

from lib.runs import schedule
from lib.runs.planning import Plan, Request
from lib.study import status, storage
from lib.study.workbench import Study


class Ticking:
    """Stands in for a notebook that runs for so many ticks."""

    def __init__(self, name, ticks, log, fails=False):
        self.name, self.ticks, self.log, self.fails, self.step, self.seconds = (
            name,
            ticks,
            log,
            fails,
            "work",
            99,
        )
        log.append(f"start {name}")

    def is_running(self):
        self.ticks -= 1
        return self.ticks > 0

    def finish(self):
        self.log.append(f"end {self.name}")
        if self.fails:
            raise ValueError

    def stop(self):
        self.log.append(f"stop {self.name}")


def run(ticks, log, failing=""):
    plan = schedule.Schedule(
        [Path(name) for name in ticks],
        2,
        lambda path: Ticking(path.name, ticks[path.name], log, path.name == failing),
        lambda path: Ticking(f"helper {path.name}", 99, log),
    )
    list(plan.finished(lambda: None))


def test_a_notebook_waits_for_those_it_reads_and_a_free_core_helps():
    run({"04": 9, "07": 1, "05": 2}, log := [])
    assert log[:2] == ["start 04", "start 05"] and {"stop helper 04", "end 07"} <= set(log)
    assert log.index("start 07") > log.index("end 04") > log.index("start helper 04") > log.index("end 05")


def test_a_failure_stops_the_others():
    with pytest.raises(ValueError):
        run({"04": 9, "05": 2, "03": 1}, log := [], failing="05")
    assert log == ["start 04", "start 05", "end 05", "stop 04"]


def test_a_helper_passes_over_a_step_that_another_process_is_building(tmp_path):
    (vectors := tmp_path / "vectors.txt").write_text("python 1 0\njava 0 1\n0 1 1\n")
    run = Plan(Request(tmp_path, profile="sample", vectors=vectors)).prepare()
    Study(run).tagging.train_only("knn-4")
    (taken,) = tmp_path.glob("data/cache/tagger-knn-4-*")
    storage.remove(taken)
    with storage.lock(taken):
        (helper := threading.Thread(target=Study(run).train_ahead, args=["02"])).start()
        helper.join()
    built = {path.name[7:-17] for path in tmp_path.glob("data/cache/tagger-*")}
    assert (
        built == {"prior", "knn-1", "knn-16", "knn-128", "linear"}
        and not (run.folder / "tagging.csv").exists()
    )


def test_a_notebook_trains_its_own_methods_before_it_waits_for_another_process(tmp_path, monkeypatch):
    (vectors := tmp_path / "vectors.txt").write_text("python 1 0\njava 0 1\n0 1 1\n")
    run = Plan(Request(tmp_path, profile="sample", vectors=vectors)).prepare()
    Study(run).tagging.train_only("knn-4")
    (taken,) = tmp_path.glob("data/cache/tagger-knn-4-*")
    storage.remove(taken)
    monkeypatch.setenv(status.STATUS_VARIABLE, str(tmp_path / "status"))
    (study := Study(run)).start("02", {})
    waiting = threading.Event()
    study.cache.on_progress = lambda step, *_: step == "tagger knn-4" and study.cache.waits and waiting.set()
    with storage.lock(taken):
        (notebook := threading.Thread(target=study.tagging.train_only, args=["knn-4"])).start()
        assert waiting.wait(120)
        built = {path.name[7:-17] for path in tmp_path.glob("data/cache/tagger-*")}
    notebook.join()
    assert built == {"prior", "knn-1", "knn-16", "knn-128", "linear"} and taken.is_dir()
