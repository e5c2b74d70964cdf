"""Saying which step runs and how long it has left: in the terminal, or under a cell in JupyterLab."""

import os
import sys
import time
from pathlib import Path
from typing import Any

from tqdm import tqdm

STATUS_VARIABLE = "QUESTION_STUDY_STATUS"  # a file through which a notebook tells the runner its step


def under_runner() -> bool:
    """True in a notebook that `question-study run` executes."""
    return bool(os.environ.get(STATUS_VARIABLE))


class StatusLine:
    """One line that is rewritten on a terminal. Elsewhere, where a bar would flood a log, a line now and then."""

    def __init__(self) -> None:
        self.topic, self.shown = "", 0.0
        self.bar: tqdm | None = None

    def show(self, topic: str, text: str) -> None:
        if sys.stdout.isatty():
            if self.bar is None:
                self.bar = tqdm(bar_format="{desc}", file=sys.stdout, leave=False, dynamic_ncols=True)
            if text != self.bar.desc:
                self.bar.set_description_str(text)
        elif time.monotonic() - self.shown > (5 if topic != self.topic else 30):
            print(text, flush=True)
            self.topic, self.shown = topic, time.monotonic()

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
        self.bar = None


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
            began, already = self.first
            form = ", {n}/{total}, {remaining} left"
            detail = tqdm.format_meter(done, total, now - began, initial=already, bar_format=form)
        self.told = now
        if under_runner():
            Path(os.environ[STATUS_VARIABLE]).write_text(f"{step}\t{detail}", encoding="utf-8")
        elif "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
            self._under_cell(step and f"Computing {step}{detail}")
        elif step and total and os.environ.get("RANK", "0") == "0":
            self.line.show(step, step + detail)
        elif not step:
            self.line.close()

    def _under_cell(self, text: str) -> None:
        from IPython.display import display

        content = {"text/plain": text} if text else {}
        if self.output:
            self.output.update(content, raw=True)
        elif text:
            self.output = display(content, raw=True, display_id=True)
        self.output = self.output if text else None
