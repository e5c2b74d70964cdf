"""`open_study`: from a run's name to a `Study`, whichever version made the run."""

import os
from functools import partial

from lib.errors import StudyError
from lib.runs import manifest, upgrade
from lib.runs.planning import Plan, Request
from lib.study import display
from lib.study.run import find_run, find_workspace
from lib.study.settings import RunSettings
from lib.study.status import under_runner
from lib.study.workbench import Study


def open_study(name: str | None = None, workspace: str | os.PathLike | None = None) -> Study:
    """Open a run: the one named, or the last one, or else a new one with the default profile."""
    folder = find_workspace(workspace)
    if not (run := find_run(folder, name)):
        run = Plan(Request(folder)).prepare()
        run.save()
    display.configure()
    if manifest.read(run.folder).get("identity") not in (None, manifest.identity(Study(run))):
        raise StudyError(
            f"The data of {run.name} has changed since it ran, and its tables would mix the two. "
            f"`question-study run --name {run.name} --only 01` starts them afresh."
        )
    upgrade.bring_up_to_date(run)
    run.settings = RunSettings(run.settings)
    return Study(run, partial(manifest.note_step, run)) if under_runner() else Study(run)
