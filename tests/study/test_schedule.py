"""Notebooks side by side."""

from pathlib import Path

import pytest

from question_study.runs import schedule


class Ticking:
    """Stands in for a notebook that runs for so many ticks."""

    def __init__(self, name, ticks, log, fails=False):
        self.name, self.ticks, self.log, self.fails = name, ticks, log, fails
        log.append(f"start {name}")

    def look(self):
        self.ticks -= 1

    def is_running(self):
        return self.ticks > 0

    def finish(self):
        self.log.append(f"end {self.name}")
        if self.fails:
            raise ValueError

    def stop(self):
        self.log.append(f"stop {self.name}")


def run(ticks, log, failing="", **options):
    def start(path):
        return Ticking(path.name, ticks[path.name], log, path.name == failing)

    list(schedule.side_by_side([Path(name) for name in ticks], 2, start, lambda running: None, **options))


def test_a_notebook_waits_for_those_it_reads():
    run({"04": 9, "07": 1, "05": 2, "01": 1}, log := [])
    assert [line[0] + line[-2:] for line in log] == ["s04", "s05", "e05", "s01", "e01", "e04", "s07", "e07"]


def test_on_the_published_run_only_the_verdicts_wait():
    run({"09": 1, "08": 1, "11": 3, "04": 9}, log := [], after=schedule.AFTER_IF_PUBLISHED)
    assert log[0] == "start 09" and log.index("end 11") < log.index("start 08") < log.index("end 04")


def test_a_failure_stops_the_others():
    with pytest.raises(ValueError):
        run({"04": 9, "05": 2, "03": 1}, log := [], failing="05")
    assert log == ["start 04", "start 05", "end 05", "stop 04"]


def test_a_containers_limit_on_cores_holds(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 64)
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda *_: 1)
    assert schedule.jobs_for("laptop", "cpu") == 1 and schedule.threads(1)["OMP_NUM_THREADS"] == "1"
