"""Executing a run's notebooks side by side. Two processes of one thread each do far more than one process of two."""

import os
import time
from collections.abc import Callable, Generator
from contextlib import closing
from graphlib import TopologicalSorter
from pathlib import Path

import joblib
import psutil

from lib.display import duration
from question_study.runs import manifest, notebooks, own
from question_study.runs.execution import Execution
from question_study.runs.run import COURSE_MARKER, TASK_INPUTS, Run
from question_study.runs.status import STATUS_VARIABLE, StatusLine

# These use what the others compute or save, so they wait for them.
AFTER = {"06": "05", "07": "04 05", "08": "02 03 04 05 06 11 12 13", "09": "02 03 04 05 10", "10": "05"}
AFTER_IF_PUBLISHED = {"08": "11 12 13"}  # the lessons' results and models are there already
# The longest start first, so that the cores end together.
FIRST = ("09", "05", "04", "10", "03", "08", "12", "11", "13")
MEMORY_FOR_TWO = 11e9


def jobs_for(profile: str, device: str) -> int:
    """Larger models leave no memory for a second notebook, and one notebook keeps a GPU busy."""
    has_room = cores() > 1 and psutil.virtual_memory().total > MEMORY_FOR_TWO
    return 2 if has_room and device == "cpu" and profile != "paper" else 1


def cores() -> int:
    """Those that this process may use, within any container's limit."""
    return min(joblib.cpu_count(), psutil.cpu_count(logical=False) or joblib.cpu_count())


def threads(jobs: int) -> dict[str, str]:
    """Fixed for the whole run, as sums come out a little differently on another number of threads."""
    count = os.environ.get("OMP_NUM_THREADS", str(max(1, cores() // jobs)))
    return dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"), count)


def side_by_side(
    paths: list[Path],
    jobs: int,
    start: Callable[[Path], Execution],
    on_tick: Callable[[dict[Path, Execution]], None],
    after: dict[str, str] = AFTER,
) -> Generator[tuple[Path, Execution], None, None]:
    """Each notebook as it ends. Of those that are ready, the first in `paths` starts first.

    On a failure the others stop, and go on from their checkpoints next time.
    """
    order = TopologicalSorter[Path]()
    for path in paths:
        order.add(path, *(other for other in paths if other.name[:2] in after.get(path.name[:2], "").split()))
    order.prepare()
    ready, running = list[Path](), dict[Path, Execution]()
    try:
        while order.is_active():
            ready = sorted([*ready, *order.get_ready()], key=paths.index)
            while ready and len(running) < jobs:
                path = ready.pop(0)
                running[path] = start(path)
            time.sleep(0.05)
            for path, execution in [*running.items()]:
                execution.look()
                if not execution.is_running():
                    running.pop(path).finish()
                    order.done(path)
                    yield path, execution
            on_tick(running)
    finally:
        for execution in running.values():
            execution.stop()


def execute_own(run: Run, paths: list[Path]) -> None:
    """One after another, and as in JupyterLab: what they change is a variant, and they record nothing."""
    variables = notebooks.kernel_environment(run.workspace, run.name) | {STATUS_VARIABLE: ""}

    def start(path: Path) -> Execution:
        print(f"Running your notebook {path.stem}.", flush=True)
        notebook = own.ready_to_run(path, _left_out(run) | {"check"})
        return Execution(notebook, run.folder / "notebooks" / path.name, variables)

    for path in paths:
        with closing(side_by_side([path], 1, start, lambda running: None)) as ended:
            print(f"{path.stem}: done in {duration(next(ended)[1].seconds)}", flush=True)


def _left_out(run: Run) -> set[str]:
    is_students = (run.workspace / COURSE_MARKER).exists()
    return {*TASK_INPUTS} - {*run.tasks} | ({"solution"} if is_students else set())


def execute_all(run: Run, chosen: list[Path], jobs: int) -> None:
    """Say how far the notebooks are, and note their times in the manifest."""
    variables = notebooks.kernel_environment(run.workspace, run.name) | threads(jobs)
    code, line, began = manifest.code_digest(), StatusLine(), time.monotonic()

    def start(path: Path) -> Execution:
        notebook = notebooks.blank(path, _left_out(run))
        return Execution(notebook, run.folder / "notebooks" / path.name, variables)

    def show(running: dict[Path, Execution]) -> None:
        steps = [f"{path.name[:2]} {each.step}" if each.step else path.stem for path, each in running.items()]
        if details := [step + each.detail for step, each in zip(steps, running.values(), strict=True)]:
            line.show(" ".join(steps), " | ".join(details))

    if jobs > 1:
        chosen = sorted(chosen, key=lambda path: [*FIRST, path.name[:2]].index(path.name[:2]))
    after = AFTER_IF_PUBLISHED if run.is_published else AFTER
    with closing(line), closing(side_by_side(chosen, jobs, start, show, after)) as ended:
        for number, (path, execution) in enumerate(ended, 1):
            seconds, peak = round(execution.seconds, 1), execution.peak
            with manifest.editing(run) as content:
                longest = max(seconds, content.get("longest_seconds", {}).get(path.stem, 0))
                measured = {"seconds": seconds, "longest_seconds": longest, "peak_memory_mb": peak // 10**6}
                for key, value in (measured | {"code": code}).items():
                    content[key] = dict(sorted((content.get(key, {}) | {path.stem: value}).items()))
            line.close()
            done = f"done in {duration(seconds)}, {peak / 1e9:.1f} GB at most"
            print(f"[{number}/{len(chosen)}] {path.stem}: {done}", flush=True)
    print(f"Finished in {duration(time.monotonic() - began)}.")
