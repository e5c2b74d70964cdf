"""Saying which step runs and how long it has left: in the terminal, or under a cell in JupyterLab."""

import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any

STATUS_VARIABLE = "QUESTION_STUDY_STATUS"  # a file through which a notebook tells the runner its step


def duration(seconds: float) -> str:
    for unit, size, least in (("days", 86400, 2), ("hours", 3600, 2), ("min", 60, 1.5)):
        if seconds >= least * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 1 else "under 1 s"


class StatusLine:
    """One line that is rewritten on a terminal. Elsewhere, a plain line now and then."""

    def __init__(self) -> None:
        self.live, self.topic, self.shown = sys.stdout.isatty(), "", 0.0

    def show(self, topic: str, detail: str) -> None:
        line, waited = f"{topic}{detail}", time.monotonic() - self.shown
        if self.live:
            width = shutil.get_terminal_size().columns - 1
            print(f"\r{line[:width]:<{width}}", end="", flush=True)
        elif waited > (5 if topic != self.topic else 30):
            print(line, flush=True)
            self.topic, self.shown = topic, time.monotonic()

    def finish(self, line: str = "") -> None:
        if self.live:
            print(f"\r{'':<{shutil.get_terminal_size().columns - 1}}\r", end="")
        if line:
            print(line, flush=True)


class StepReporter:
    """Called by the cache with a step's name and progress; with an empty name when it is done."""

    def __init__(self) -> None:
        self.first, self.told = (0.0, 0), 0.0  # the time and count at the first report
        self.line = StatusLine()
        self.output: Any = None

    def __call__(self, step: str, done: int, total: int) -> None:
        now, detail = time.monotonic(), ""
        if done == total or not self.first[1] or done < self.first[1]:
            self.first = (now, 0 if done == total else done)  # a step can count several things in turn
        elif now - self.told < 1:
            return
        elif done > self.first[1]:
            left = (total - done) * (now - self.first[0]) / (done - self.first[1])
            detail = f", {done}/{total}, {duration(left)} left"
        self.told = now
        if path := os.environ.get(STATUS_VARIABLE):
            Path(path).write_text(f"{step}\t{detail}", encoding="utf-8")
        elif "ipykernel" in sys.modules:
            self._under_cell(step and f"Computing {step}{detail}")
        elif step and total and os.environ.get("RANK", "0") == "0":
            self.line.show(step, detail)
        elif not step:
            self.line.finish()

    def _under_cell(self, text: str) -> None:
        from IPython.display import display

        content = {"text/plain": text} if text else {}
        if self.output:
            self.output.update(content, raw=True)
        elif text:
            self.output = display(content, raw=True, display_id=True)
        self.output = self.output if text else None
