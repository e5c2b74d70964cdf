"""Starting a run's folder, or starting it afresh, once its data is known to be readable."""

from collections.abc import Callable

from lib import StudyError, __version__, records, storage
from lib.cache import asked_precision
from lib.study import Study
from question_study.runs import keeping, manifest
from question_study.runs.inputs import study_of
from question_study.runs.run import Run
from question_study.sharing import published, upgrade


def begin(run: Run, whole: bool, say: Callable[[str], None] = print, quietly: bool = False) -> Study:
    """Read all the data, and only then touch the run's earlier results. `quietly`, it says only where those go."""
    if not quietly:
        say(f"Run {run.name}: checking the data.")
    if run.is_received:
        upgrade.bring_up_to_date(run)
    if run.is_published and (edited := published.edited(run)):
        raise StudyError(
            f"The notebooks no longer build {', '.join(edited)} as the published run did. Look at them beside it in "
            "JupyterLab, or make a run of your own with --profile laptop."
        )
    study = study_of(run)
    for note in study.inputs.adaptations():
        if not quietly:
            say(note)
    if "vectors" in run.sources or run.settings["vectors"] == "glove":
        for task in run.tasks:
            study.inputs.vectors(task)

    earlier, identity = manifest.read(run.folder), manifest.identity(study)
    other_code = {*earlier.get("code", {}).values()} - {manifest.method_code()} or _is_outdated(run, whole)
    if any(run.folder.glob("[!.]*")) and not (run.folder / "run.json").exists():
        say(f"{run.folder} was not made by a run. What it holds moves to {keeping.set_aside(run)}.")
    elif (other_code and whole and not run.is_received) or earlier.get("identity", identity) != identity:
        kept = keeping.set_aside(run)
        say(f"The settings, data, precision or code of {run.name} have changed. Its results move to {kept}.")
    elif other_code and not run.is_published and not _has_copy(run):
        storage.copy_folder(run.folder, kept := records.room_beside(run.folder))
        say(f"The code or precision has changed since {run.name} ran. A copy of its results is in {kept}.")
    run.save()
    if run.is_published:
        run.make_last()
    upgrade.bring_up_to_date(run)
    upgrade.note_cells(run)
    memory = {} if run.is_imported or study.cache.inherited else study.inputs.memory
    study = study_of(run)  # with the results that have moved went the table that they were scored on
    study.inputs.memory.update(memory)
    manifest.describe(study)
    with manifest.editing(run) as content:
        content["identity"] = identity
        if whole:
            content["steps"] = {}
    return study


def _has_copy(run: Run) -> bool:
    """Whether these very results have been kept already, as when one notebook after another is run again."""
    return any(records.is_same(run.folder, kept, "*.csv") for kept in records.earlier(run.folder))


def _is_outdated(run: Run, whole: bool) -> bool:
    """Whether its results have another precision than is asked for, or, if all is run, are of another version."""
    facts = [] if run.is_received else manifest.recorded_facts(run)
    return any(
        asked_precision() not in (None, each.get("precision")) or (whole and each["version"] != __version__)
        for each in facts
    )
