"""`question-study run`: check everything, then execute the notebooks in order."""

from __future__ import annotations

import tempfile
import time
from contextlib import closing
from pathlib import Path

from filelock import Timeout

from lib.data import downloads
from lib.runs import manifest, notebooks, schedule, summary
from lib.runs.execution import Execution
from lib.runs.kernels import Kernels, starting
from lib.runs.planning import Plan
from lib.study import forecast, result_files, storage
from lib.study.run import COURSE_MARKER, TASK_INPUTS, Run, choose_device, models_of
from lib.study.status import StatusLine, duration
from lib.training import hub

WITH_ENCODERS = ("04", "05", "09", "10", "12", "13")


def dry_run(plan: Plan, only: str | None) -> None:
    print(f"Profile {plan.profile}, with these settings (change one with --set KEY=VALUE):")
    for key, value in plan.settings.items():
        print(f"  {key} = {(','.join(value) or 'none') if isinstance(value, list) else value}")
    for name, path in plan.paths().items():
        print(f"Reads {name} from {path}")
    needed = downloads.describe(plan.to_fetch, plan.raw) + hub.describe(models_of(plan.settings, plan.tasks))
    print("Downloads:", *needed or ["none"], sep="\n  ")
    _say_time(plan, notebooks.select(only, plan.tasks, plan.profile), choose_device(plan.request.device))


def run_study(plan: Plan, only: str | None, jobs: int | None) -> None:
    chosen, device = notebooks.select(only, plan.tasks, plan.profile), choose_device(plan.request.device)
    if plan.profile in ("thorough", "paper"):
        _say_time(plan, chosen, device)
    hub.fetch(models_of(plan.settings, plan.tasks), print)
    run, jobs = plan.prepare(), jobs or schedule.jobs_for(plan.profile, device)
    variables = notebooks.kernel_environment(run.workspace, run.name) | schedule.threads(jobs)
    guard = storage.lock(run.folder)
    try:
        guard.acquire(timeout=0)
    except Timeout:
        print(f"Another process is running {run.name}. Waiting for it.", flush=True)
        guard.acquire()
    try:
        with starting(variables, any(path.name[:2] in WITH_ENCODERS for path in chosen)) as kernels:
            from lib.runs import beginning, report  # slow imports, made while the kernels make theirs

            expected = beginning.begin(run, whole=only is None).forecast()
            with manifest.editing(run) as content:
                content |= {"jobs": jobs, "threads": variables["OMP_NUM_THREADS"]}
            _execute_all(run, chosen, expected, jobs, kernels)
    finally:
        guard.release()
    for row in result_files.read(run.folder, "skipped").itertuples():
        print(f"The {row.task} method {row.method} was skipped: {row.reason}.")
    print(f"\n{summary.headline_text(run.folder)}{summary.tests_text(run.pieces)}")
    print(f"Figures: {run.figures}\nTables:  {run.folder}\nReport:  {report.write_report(run)}")
    if run.origin == "sample":
        print(
            "\nThese scores are from the small model-written sample, and say little about the methods.\n"
            "For the real study, run again with --profile laptop, which downloads the data, or with --data DIR."
        )


def _execute_all(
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


def _say_time(plan: Plan, chosen: list[Path], device: str) -> None:
    questions, corpus = plan.sizes()
    seconds = forecast.notebook_seconds(plan.settings, questions, corpus)
    sizes = {f"{questions:,} questions": questions, f"a corpus of {corpus:,}": corpus}
    total = sum(seconds.get(path.name[:2], 0) for path in chosen) / 2
    print(
        f"Expected time with nothing cached, for {' and '.join(filter(sizes.get, sizes))}: "
        f"about {duration(total)} on 2 CPU cores."
    )
    if device != "cpu":
        print(f"This run uses {device}, which should be far quicker.")
    elif total > 6 * 3600:
        print(
            "This machine has no GPU in use. Ctrl-C stops the run; --profile laptop is made for a CPU.",
            flush=True,
        )
