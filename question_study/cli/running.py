"""`question-study run`: check everything, then execute the notebooks in order."""

from pathlib import Path

from filelock import Timeout

from lib import StudyError, records, storage
from lib.display import duration
from question_study.files import downloads, models
from question_study.runs import forecast, notebooks, own, summary
from question_study.runs.planning import Plan
from question_study.runs.run import choose_device, models_of


def dry_run(plan: Plan, only: str | None) -> None:
    print(f"Profile {plan.profile}, with these settings (change one with --set KEY=VALUE):")
    for key, value in plan.settings.items():
        print(f"  {key} = {(','.join(value) or 'none') if isinstance(value, list) else value}")
    for name, path in plan.paths().items():
        print(f"Reads {name} from {path}")
    needed = downloads.describe(plan.to_fetch, plan.raw)
    needed += models.describe(models_of(plan.settings, plan.tasks))
    print("Downloads:", *needed or ["none"], sep="\n  ")
    if not plan.request.is_published:
        _say_time(plan, _chosen(plan, only)[0])


def _chosen(plan: Plan, only: str | None) -> tuple[list[Path], list[Path]]:
    """The study's notebooks, and the reader's."""
    if only == "":
        raise StudyError("--only names no notebook.")
    mine, rest = own.split_off(plan.request.workspace / "notebooks", only)
    return notebooks.select(rest, plan.tasks, plan.profile), mine


def run_study(plan: Plan, only: str | None, jobs: int | None) -> None:
    from question_study.opening import prepared  # these are slow to import, and a dry run needs none
    from question_study.runs import beginning, keeping, manifest, report, schedule

    (chosen, mine), device = _chosen(plan, only), choose_device(plan.request.device)
    if not plan.request.is_published:
        if chosen and plan.profile in ("thorough", "paper"):
            _say_time(plan, chosen)
        models.fetch(models_of(plan.settings, plan.tasks), print)
    run, jobs = prepared(plan), jobs or schedule.jobs_for(plan.profile, device)
    lock = storage.lock(run.folder)
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        print(f"Another process is running {run.name}. Waiting for it.")
        held = lock.acquire()
    with held:
        beginning.begin(run, whole=only is None, quietly=not chosen)
        with manifest.editing(run) as content:
            content |= {"jobs": jobs, "threads": schedule.threads(jobs)["OMP_NUM_THREADS"]}
        with keeping.naming_replaced(run, print):
            if chosen:
                schedule.execute_all(run, chosen, jobs)
        manifest.note_precision(run)
    try:
        schedule.execute_own(run, mine)
    finally:  # a fault in a reader's notebook doesn't cost the study's report
        page = report.write_report(run)
    if not chosen:
        print(f"Run {run.name}. Report: {page}")
        return
    for row in records.read_table(run.folder, "skipped").itertuples():
        print(f"The {row.task} method {row.method} was skipped: {row.reason}.")
    print(f"\n{summary.as_text(run.folder)}\n")
    print(f"Figures: {run.figures}\nTables:  {run.folder}\nReport:  {page}")
    if run.origin == "sample":
        print(
            "\nThese scores are from the small model-written sample, and say little about the methods.\n"
            "`lab --name reference` opens the real results, with no training. --profile laptop computes them again."
        )


def _say_time(plan: Plan, chosen: list[Path]) -> None:
    questions, corpus = plan.sizes()
    seconds = forecast.notebook_seconds(questions, corpus)
    sizes = {f"{questions:,} questions": questions, f"a corpus of {corpus:,}": corpus}
    total = sum(seconds.get(path.name[:2], 0) for path in chosen) / 2
    print(
        f"Expected time with nothing cached, for {' and '.join(filter(sizes.get, sizes))}: "
        f"about {duration(total)} on 2 CPU cores, with the published runs' models and budgets."
    )
    if plan.profile == "paper":
        print("Those of `paper` are far larger, and need a GPU. --profile laptop is made for a CPU.")
