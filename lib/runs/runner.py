"""`question-study run`: check everything, then execute the notebooks in order."""

from __future__ import annotations

import time
from functools import partial
from pathlib import Path

from filelock import Timeout

from lib.data import downloads
from lib.runs import execution, manifest, notebooks, report, summary, upgrade
from lib.runs.planning import Plan
from lib.study import forecast, result_files, storage
from lib.study.run import COURSE_MARKER, TASK_INPUTS, Run, choose_device, models_of
from lib.study.status import StatusLine, duration
from lib.study.workbench import Study
from lib.training import hub


def dry_run(plan: Plan, only: str | None) -> None:
    print(f"Profile {plan.profile}, with these settings (change one with --set KEY=VALUE):")
    for key, value in plan.settings.items():
        print(f"  {key} = {(','.join(value) or 'none') if isinstance(value, list) else value}")
    for name, path in plan.paths().items():
        print(f"Reads {name} from {path}")
    needed = downloads.describe(plan.to_fetch, plan.raw) + hub.describe(models_of(plan.settings, plan.tasks))
    print("Downloads:", *needed or ["none"], sep="\n  ")
    _say_time(plan, notebooks.select(only, plan.tasks), choose_device(plan.request.device))


def prepare(plan: Plan, only: str | None = None) -> Run:
    """Everything that can be refused quickly comes before anything slow."""
    chosen, device = notebooks.select(only, plan.tasks), choose_device(plan.request.device)
    if plan.profile == "paper":
        _say_time(plan, chosen, device)
    hub.fetch(models_of(plan.settings, plan.tasks), print)
    return plan.prepare()


def run_study(run: Run, only: str | None) -> None:
    chosen, guard = notebooks.select(only, run.tasks), storage.lock(run.folder)
    try:
        guard.acquire(timeout=0)
    except Timeout:
        print(f"Another process is running {run.name}. Waiting for it.", flush=True)
        guard.acquire()
    try:
        _execute_all(run, chosen, _check_and_start(run, whole=only is None))
    finally:
        guard.release()
    for row in result_files.read(run.folder, "skipped").itertuples():
        print(f"The {row.task} method {row.method} was skipped: {row.reason}.")
    print(f"\n{summary.headline_text(run.folder)}")
    print(f"Figures: {run.figures}\nTables:  {run.folder}\nReport:  {report.write_report(run)}")
    if run.origin == "sample":
        print(
            "\nThese scores are from the small model-written sample, and say little about the methods.\n"
            "For the real study, run again with --profile laptop, which downloads the data, or with --data DIR."
        )


def _check_and_start(run: Run, whole: bool) -> dict[str, float]:
    """Read all the data, and only then touch the run's earlier results. Return the time forecast."""
    print(f"Run {run.name}: checking the data.", flush=True)
    if run.is_imported:
        upgrade.bring_up_to_date(run)
    study = Study(run)
    print(*study.inputs.adaptations(), sep="\n", flush=True)
    if "vectors" in run.sources or run.settings["vectors"] == "glove":
        for task in run.tasks:
            study.inputs.vectors(task)

    earlier, identity = manifest.read(run.folder), manifest.identity(study)
    other_code = {*earlier.get("code", {}).values()} - {manifest.method_code()}
    kept = run.folder.with_name(f"{run.name}.previous")
    if (other_code and whole and not run.is_imported) or earlier.get("identity", identity) != identity:
        print(f"The settings, data or code of {run.name} have changed. Its results move to {kept}.")
        for folder in (run.folder, run.figures):
            storage.remove(folder.with_name(kept.name))
            if folder.exists():
                folder.rename(folder.with_name(kept.name))
    elif other_code:
        print(f"The code has changed since {run.name} ran. A copy of its results is in {kept}.")
        storage.copy_folder(run.folder, kept)
    run.save()
    upgrade.bring_up_to_date(run)
    upgrade.note_cells(run)
    study = Study(run)  # with the results that have moved went the table that they were scored on
    manifest.describe(study)
    with manifest.editing(run) as content:
        content["identity"] = identity
        if whole:
            content["steps"] = {}
    return study.forecast()


def _execute_all(run: Run, chosen: list[Path], expected: dict[str, float]) -> None:
    left_out = {*TASK_INPUTS} - {*run.tasks}
    if (run.workspace / COURSE_MARKER).exists():
        left_out.add("solution")
    line, began, code = StatusLine(), time.monotonic(), manifest.method_code()
    pace = forecast.Pace({path.name[:2]: expected.get(path.name[:2], 1) for path in chosen})
    for number, path in enumerate(chosen, 1):
        label, started = f"[{number}/{len(chosen)}] {path.stem}", time.monotonic()
        on_status = partial(_show_status, line, label, pace, path.name[:2], started)
        target = run.folder / "notebooks" / path.name
        try:
            peak = execution.execute(
                notebooks.blank(path, left_out),
                target,
                notebooks.kernel_environment(run.workspace, run.name),
                on_status,
            )
        finally:
            line.finish()
        seconds = round(time.monotonic() - started, 1)
        pace.finish(path.name[:2], seconds)
        with manifest.editing(run) as content:
            facts = {
                "seconds": seconds,
                "longest_seconds": max(seconds, content.get("longest_seconds", {}).get(path.stem, 0)),
                "peak_memory_mb": peak // 10**6,
                "code": code,
            }
            for key, value in facts.items():
                content.setdefault(key, {})[path.stem] = value
        print(f"{label}: done in {duration(seconds)}, {peak / 1e9:.1f} GB at most", flush=True)
    print(f"Finished in {duration(time.monotonic() - began)}.")


def _show_status(
    line: StatusLine,
    label: str,
    pace: forecast.Pace,
    notebook: str,
    started: float,
    step: str,
    detail: str,
    of_step: float,
) -> None:
    left, overdue = pace.left(notebook, time.monotonic() - started, of_step)
    in_all = f" (in all {'at least' if overdue else 'about'} {duration(left)} left, if cold)"
    line.show(f"{label}: {step}" if step else label, detail + (in_all if left >= 1 else ""))


def _say_time(plan: Plan, chosen: list[Path], device: str) -> None:
    questions, corpus = plan.sizes()
    seconds = forecast.notebook_seconds(plan.settings, questions, corpus)
    sizes = {f"{questions:,} questions": questions, f"a corpus of {corpus:,}": corpus}
    total = sum(seconds.get(path.name[:2], 0) for path in chosen)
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
