"""Starting a run's folder, or starting it afresh, once its data is known to be readable."""

from collections.abc import Callable

from lib import StudyError, code
from lib.study import Study
from question_study.runs import keeping, manifest, originals
from question_study.runs.inputs import inputs_of, study_of
from question_study.runs.run import Run


def begin(run: Run, whole: bool, say: Callable[[str], None] = print, quietly: bool = False) -> Study:
    """Read all the data, and only then touch the run's earlier results. `quietly`, it says only where those go."""
    tell = (lambda text: None) if quietly else say
    tell(f"Run {run.name}: checking the data.")
    inputs = inputs_of(study := study_of(run))
    for note in inputs.adaptations():
        tell(note)
    for task in run.tasks:
        inputs.vectors(task)  # which reads any file of them

    identity = manifest.identity(run)
    if any(run.folder.glob("[!.]*")) and not (run.folder / "run.json").exists():
        say(f"{run.folder} was not made by a run. What it holds moves to {keeping.keep_previous(run)}.")
    elif not manifest.has_same_data(run):
        kept = keeping.keep_previous(run)
        say(f"The settings or data of {run.name} have changed. Its results move to {kept}.")
    study = _with_todays_originals(study, run, whole, say)
    if run.is_published:
        run.make_last()
    manifest.describe(study)
    with manifest.editing(run) as content:
        content["identity"] = identity
        if whole:
            content["steps"] = {}
    return study


def _with_todays_originals(study: Study, run: Run, whole: bool, say: Callable[[str], None]) -> Study:
    """Results that would now be computed again are kept as RUN.previous."""
    if study.store.received and not run.folder.exists():  # its imported tables have moved with it
        study = study_of(run)
    outdated = originals.outdated(described := originals.describe(study))
    if run.is_published and outdated:
        raise StudyError(
            "The notebooks, `lib` or the precision that is asked for no longer give these as the published run did: "
            f"{', '.join(record.name for _, record in outdated)}. Look at them beside it in JupyterLab, or make a run "
            "of your own with --profile laptop."
        )
    older = {each["version"] for each in manifest.recorded_metadata(run)} - {*code.accepted()["versions"]}
    if whole and not run.is_received and (outdated or older):
        kept = keeping.keep_previous(run)
        say(f"The code or precision of {run.name} has changed. Its results move to {kept}.")
        return _with_todays_originals(study, run, whole, say)
    if outdated:
        kept = keeping.keep_previous(run, move=False)
        say(f"The code or precision has changed since {run.name} ran. A copy of its results is in {kept}.")
        originals.remove(outdated)
        with manifest.editing(run) as content:
            content["code"] = {}  # no notebook has been executed as it now stands
    run.save()
    originals.add(described)
    return study
