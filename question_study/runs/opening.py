"""`open_study`: from a run's name to a `Study`, whichever version made the run."""

import os
from functools import partial

from lib import StudyError, definitions, display
from lib.study import Study
from question_study.runs import manifest
from question_study.runs.inputs import study_of
from question_study.runs.planning import Plan, Request
from question_study.runs.run import find_run, find_workspace
from question_study.runs.settings import RunSettings
from question_study.runs.status import under_runner
from question_study.sharing import upgrade


def open_study(name: str | None = None, workspace: str | os.PathLike | None = None) -> Study:
    """Open a run: the one named, or the last one, or else a new one with the default profile."""
    if defining := definitions.DEFINING.get():
        return defining.study
    folder = find_workspace(workspace)
    if not (run := find_run(folder, name)):
        run = Plan(Request(folder)).prepare()
        run.save()
    display.configure()
    if manifest.read(run.folder).get("identity") not in (None, manifest.identity(study_of(run))):
        raise StudyError(
            f"The data of {run.name} has changed since it ran, and its tables would mix the two. "
            f"`question-study run --name {run.name} --only 01` starts them afresh."
        )
    upgrade.bring_up_to_date(run)
    run.settings = RunSettings(run.settings)
    return (
        study_of(run, partial(manifest.note_step, run), is_running=True) if under_runner() else study_of(run)
    )
