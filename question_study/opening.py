"""From a run's name to a run that is ready, whichever version made it, and `open_study`."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from lib import StudyError, definitions, display, records
from lib.study import Study
from question_study.legacy.runs import bring_up_to_date
from question_study.runs import manifest, originals, steps
from question_study.runs.inputs import study_of
from question_study.runs.planning import Plan, Request, is_published
from question_study.runs.run import Run, find_run, find_workspace, name_meant
from question_study.runs.settings import RunSettings
from question_study.runs.status import under_runner
from question_study.sharing import published


def open_study(
    name: str | None = None,
    workspace: str | os.PathLike | None = None,
    *,
    data: str | os.PathLike | None = None,
) -> Study:
    """Open a run: the one named, or the last one, or else a new one with the default profile.

    `reference` is the published run. Its data is downloaded if it is missing, unless the folder `data` has it.
    """
    if defining := definitions.DEFINING.get():
        return defining.study
    say = partial(print, file=sys.stdout if _in_a_kernel() else sys.stderr)
    folder = find_workspace(workspace, _notebook() if _in_a_kernel() else None)
    if not (run := existing_run(folder, name, Path(data) if data else None, say)):
        run = Plan(Request(folder)).prepare(say)
        run.save()
    display.configure()
    if not manifest.has_same_data(run):
        raise StudyError(
            f"The data of {run.name} has changed since it ran, and its tables would mix the two. "
            f"`question-study run --name {run.name} --only 01` starts them afresh."
        )
    bring_up_to_date(run)
    run.settings = RunSettings(run.settings)
    if under_runner():
        study = study_of(run, manifest.noting_steps(run), writes_results=True)
        study.on_result = steps.note
        return study
    say(f"Opened the {'published ' * run.is_published}run {run.name} in the workspace {folder}.")
    for path in run.missing_files():
        say(f"{path} is no longer there, so the run uses what it read from that file earlier.")
    study = study_of(run)
    if not records.path(run.folder).exists():
        originals.add(originals.describe(study))
    return study


def prepared(plan: Plan) -> Run:
    request = plan.request
    if request.is_published:
        return published.opened(request.workspace, str(request.name), request.data, request.device)
    bring_up_to_date(run := plan.prepare())
    return run


def existing_run(
    workspace: Path, name: str | None, data: Path | None = None, say: Callable[[str], None] = print
) -> Run | None:
    """As `find_run`, but a published run is made ready."""
    if is_published(workspace, meant := name_meant(workspace, name)) and not under_runner():
        run = published.opened(workspace, meant, data, say=say)
        if not name_meant(workspace, None):
            run.make_last()
        return run
    if data:
        raise StudyError("A folder of data is given here only for a published run, as with --name reference.")
    return find_run(workspace, name)


def _in_a_kernel() -> bool:
    return "ipykernel" in sys.modules and bool(sys.modules["IPython"].get_ipython())


def _notebook() -> Path | None:
    """The notebook that papermill or nbconvert is executing, unless it is an installed one.

    JupyterLab starts a kernel in its notebook's folder, and these start it wherever they were called.
    """
    with suppress(psutil.Error):
        parent = psutil.Process(os.getppid())
        if named := [part for part in parent.cmdline() if part.endswith(".ipynb")]:
            path = Path(parent.cwd(), named[0]).resolve()
            return None if path.parent == definitions.NOTEBOOKS else path
    return None
