"""A finished run as one file, so that a class neither trains nor downloads it all thirty times."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path

from lib import StudyError, __version__, records, storage
from lib.cache import files_in, read_entry
from lib.keys import plain_digest
from lib.study import Study
from question_study.runs import manifest, notebooks, report
from question_study.runs.inputs import study_of
from question_study.runs.run import TASK_INPUTS, Run, Source
from question_study.sharing import experiments, upgrade

FORMAT_VERSION = 3
DESCRIPTION = "export.json"
CREDIT = "id,link,licence\n"


def export_run(run: Run, path: Path, with_questions: bool = False) -> str:
    """Return what the export holds, in words."""
    _check_target(path)
    if run.is_published:
        raise StudyError(
            f"Anyone can open the published run with `question-study lab --name {run.name}`, so it needs no export."
        )
    about = manifest.read(run.folder)
    for notebook in notebooks.select(tasks=run.tasks):
        if notebook.stem not in about.get("code", {}):
            raise StudyError(f"{run.name} has not run {notebook.stem}. Finish the run, then export.")
    upgrade.bring_up_to_date(run)
    study, recorded = study_of(run), records.read(run.folder)
    is_public = study.inputs.is_public()
    # Quora's text may not be passed on, whatever is asked.
    texts = {"questions": is_public or with_questions, "pairs": with_questions and run.origin == "own"}
    holds = [name for name in texts if texts[name] and name in run.sources]
    left_out = ["whole-", *(f"{name}-" for name in texts if not texts[name])]  # 0.2.0 kept whole vector files
    if not (is_public or with_questions):
        left_out.append("embeddings-")  # a text can be guessed from its vector
    cells = recorded["cells"]  # so that an importer's edit is not answered with these results
    methods = {
        task: {name: each | {"made_by": cells[task].get(name)} for name, each in recorded[task].items()}
        for task in run.tasks
    }
    listed = {
        number: [step for step, _ in experiments.finished(study, number)]
        for number in (notebook.name[:2] for notebook in notebooks.select(tasks=run.tasks))
    }
    steps = _steps(
        study,
        methods,
        [*about["steps"], *(s["entry"] for each in listed.values() for s in each)],
        tuple(left_out),
    )
    members = {f"figures/{figure.name}": figure for figure in sorted(run.figures.glob("[0-9]*.*"))}
    members |= {
        f"cache/{file.relative_to(study.cache.folder).as_posix()}": file
        for name in steps
        for file in files_in(study.cache.folder / name)
    }
    sources = {name: Source("", source.digest, [], source.hints) for name, source in run.sources.items()}
    description = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "name": run.name,
        "run": replace(run, sources=sources, device="auto").content(),
        "models": about["models"],
        **{source: data_digest(study, task) for task, source in TASK_INPUTS.items()},
        "holds": holds,
        "methods": methods,
        "experiments": listed,
        "members": [*members, "report.html"],
    }
    with (
        storage.replacing(path) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(DESCRIPTION, json.dumps(description, indent=1))
        if run.origin == "real" and is_public:
            ids = (
                key for part in study.inputs.questions.values() for key in part.table["id"] if key.isdigit()
            )
            credits = "".join(f"{n},https://stackoverflow.com/q/{n},CC BY-SA\n" for n in ids)
            archive.writestr("attribution.csv", CREDIT + credits)
        archive.writestr("report.html", report.page(run, with_data=False))
        for name, file in members.items():
            archive.write(file, name)
    return _contents(run, holds)


def data_digest(study: Study, task: str) -> str | None:
    if task not in study.run.tasks:
        return None
    splits = study.inputs.questions if task == "tagging" else study.inputs.pairs
    return plain_digest({split: ["", part.lasting_digest] for split, part in splits.items()})


def _check_target(path: Path) -> None:
    if path.is_dir():
        raise StudyError(f"{path} is a folder. Name the file to write, such as {path / 'class.zip'}.")
    if path.exists() and not (path.is_file() and not path.stat().st_size):
        if path.is_file() and zipfile.is_zipfile(path) and zipfile.Path(path, DESCRIPTION).exists():
            return
        raise StudyError(
            f"{path} is there already, and is no export, so it is left as it is. Name another file."
        )


def _steps(study: Study, methods: dict, used: list[str], left_out: tuple[str, ...]) -> list[str]:
    entries = [
        kept["entry"] for task in methods.values() for each in task.values() for kept in each["results"]
    ]
    inputs = [study.inputs.entry(task).folder.name for task in study.run.tasks]
    steps = [
        name
        for name in dict.fromkeys([*inputs, *used, *filter(None, entries)])
        if not name.startswith(left_out)
    ]
    lost = {name for name in steps if not read_entry(study.cache.folder / name)}
    # A sweep or a reader's method can be done without.
    if needed := sorted(
        name for name in lost if name in entries or not name.startswith(("tagger-", "matcher-"))
    ):
        raise StudyError(f"The cache no longer holds {needed[0]}. Run {study.run.name} again, then export.")
    return [name for name in steps if name not in lost]


def _contents(run: Run, holds: list[str]) -> str:
    said = ["It holds the scores, predictions, models and figures, and the report without its quotations."]
    if holds:
        said.append(f"It holds the text of all the {' and '.join(holds)} that the run used.")
    if lacking := [name for name in TASK_INPUTS.values() if name in run.sources and name not in holds]:
        options = " and ".join(f"--{name} FILE" for name in lacking)
        said.append(
            f"It holds none of the {' or '.join(lacking)}: whoever imports it gives the same file, with {options}."
        )
        said += ["--with-questions puts them in."] if run.origin == "own" or "questions" in lacking else []
    said.append(
        "The tags are in it, and the vocabularies of a tagger and of the word vectors are made of your data's words."
    )
    return " ".join(said)
