"""Starting a run's folder, or starting it afresh, once its data is known to be readable."""

from collections.abc import Callable

from lib import __version__, storage
from lib.cache import asked_precision
from lib.study import Study
from question_study.runs import manifest
from question_study.runs.inputs import study_of
from question_study.runs.run import Run
from question_study.sharing import upgrade


def begin(run: Run, whole: bool, say: Callable[[str], None] = print) -> Study:
    """Read all the data, and only then touch the run's earlier results."""
    say(f"Run {run.name}: checking the data.")
    if run.is_imported:
        upgrade.bring_up_to_date(run)
    study = study_of(run)
    for note in study.inputs.adaptations():
        say(note)
    if "vectors" in run.sources or run.settings["vectors"] == "glove":
        for task in run.tasks:
            study.inputs.vectors(task)

    earlier, identity = manifest.read(run.folder), manifest.identity(study)
    other_code = {*earlier.get("code", {}).values()} - {manifest.method_code()} or _is_outdated(run, whole)
    kept = run.folder.with_name(f"{run.name}.previous")
    if (other_code and whole and not run.is_imported) or earlier.get("identity", identity) != identity:
        say(f"The settings, data, precision or code of {run.name} have changed. Its results move to {kept}.")
        for folder in (run.folder, run.figures):
            storage.remove(folder.with_name(kept.name))
            if folder.exists():
                folder.rename(folder.with_name(kept.name))
    elif other_code:
        say(f"The code or precision has changed since {run.name} ran. A copy of its results is in {kept}.")
        storage.copy_folder(run.folder, kept)
    run.save()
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


def _is_outdated(run: Run, whole: bool) -> bool:
    """Whether its results have another precision than is asked for, or, if all is run, are of another version."""
    facts = [] if run.is_imported else manifest.recorded_facts(run)
    return any(
        asked_precision() not in (None, each.get("precision")) or (whole and each["version"] != __version__)
        for each in facts
    )
