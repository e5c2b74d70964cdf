"""Executing a run's notebooks, saying how far they are, and noting their times in the manifest."""

import tempfile
import time
from contextlib import closing
from pathlib import Path

from lib.runs import manifest, notebooks, schedule
from lib.runs.execution import Execution
from lib.runs.kernels import Kernels
from lib.study import forecast
from lib.study.run import COURSE_MARKER, TASK_INPUTS, Run
from lib.study.status import StatusLine, duration


def execute_all(
    run: Run, chosen: list[Path], expected: dict[str, float], jobs: int, kernels: Kernels
) -> None:
    left_out = {*TASK_INPUTS} - {*run.tasks}
    if (run.workspace / COURSE_MARKER).exists():
        left_out.add("solution")
    folder, code = run.folder / "notebooks", manifest.method_code()
    line, began = StatusLine(), time.monotonic()
    pace = forecast.Pace({path.stem: expected.get(path.name[:2], 1) for path in chosen}, jobs)
    scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    plan = schedule.Schedule(
        sorted(chosen, key=lambda path: -pace.ahead[path.stem] if jobs > 1 else 0),
        jobs,
        lambda path: Execution(notebooks.blank(path, left_out), folder / path.name, kernels),
        lambda path: Execution(notebooks.helper(path), Path(scratch.name, path.name), kernels),
    )
    with scratch, closing(line), closing(plan.finished(lambda: _show_status(line, plan, pace))) as ended:
        for number, (path, execution) in enumerate(ended, 1):
            seconds, peak = round(execution.seconds, 1), execution.peak
            pace.finish(path.stem, seconds)
            with manifest.editing(run) as content:
                longest = max(seconds, content.get("longest_seconds", {}).get(path.stem, 0))
                facts = {"seconds": seconds, "longest_seconds": longest, "peak_memory_mb": peak // 10**6}
                for key, value in (facts | {"code": code}).items():
                    content[key] = dict(sorted((content.get(key, {}) | {path.stem: value}).items()))
            line.close()
            done = f"done in {duration(seconds)}, {peak / 1e9:.1f} GB at most"
            print(f"[{number}/{len(chosen)}] {path.stem}: {done}", flush=True)
    print(f"Finished in {duration(time.monotonic() - began)}.")


def _show_status(line: StatusLine, plan: schedule.Schedule, pace: forecast.Pace) -> None:
    if running := {path.stem: each for path, each in plan.running.items()}:
        left, overdue = pace.left({name: (each.seconds, each.left_of_step) for name, each in running.items()})
        in_all = f" (in all {'at least' if overdue else 'about'} {duration(left)} left, if cold)"
        steps = [
            f"{name[:2]} {each.step}{each.detail}" if each.step else name for name, each in running.items()
        ]
        topic = " ".join(name + each.step for name, each in running.items())
        line.show(topic, " | ".join(steps) + (in_all if left >= 1 else ""))
