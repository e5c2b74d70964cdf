"""The student edition: the lecturer's notebooks without their solutions, checks and outputs."""

import re
from contextlib import suppress
from pathlib import Path

from nbformat import NotebookNode

from lib import StudyError, storage
from lib.definitions import Cell
from question_study.course import exercises
from question_study.course.examining import files_in
from question_study.course.trial import try_checks
from question_study.runs import notebooks, own
from question_study.runs.run import CHECKOUT, COURSE_MARKER, LAST_RUN, TASK_INPUTS

NOT_FOR_STUDENTS = {"solution", "check"}
UNTOUCHED = re.compile(r"def [^\n]*:\s+raise NotImplementedError\s*")
WRITTEN_ANSWER = re.compile(r"<summary>Answer</summary>|# *BEGIN SOLUTION|\*Your answer:\*\s*\w")
README = """\
# question-study: student edition

Install question-study as your lecturer describes. Then, in this folder:

{start}

Work through `notebooks/` in order, each from top to bottom. {data}

Each notebook ends with exercises. Fill in the function, then run the `check` cell below it: it says whether
the answer is right, and gives a hint if not. Write the other answers in the cells marked for them.
Everything else runs with the exercises unsolved. Hand in the saved notebooks.
Notebooks 11 to 14 come with their outputs: read them, as running them anew takes hours.
"""
FROM_PUBLISHED = {
    "start": "    question-study lab",
    "data": "They open on the study's published results, so nothing is\n"
    "trained until you change something. The first start downloads about 200 MB of data.",
}
FROM_EXPORT = {
    "start": "    question-study cache import FILE    # if you were given a finished run\n    question-study lab",
    "data": "Without an imported run they use the small\nmodel-written sample, and compute what they need as they go.",
}


def copy_notebooks(folder: Path, without: set[str]) -> None:
    """Write the notebooks that `folder` lacks. One that is there may hold someone's work, and stays."""
    for source in notebooks.with_pieces(set(TASK_INPUTS) - without):
        if not (target := folder / source.name).exists():
            notebooks.write(target, _handed_out(source, without))


def _handed_out(source: Path, without: set[str]) -> NotebookNode:
    """The appendix is for reading, so it keeps the published outputs of the cells that are as published."""
    notebook = notebooks.blank(source, without)
    for path in (path for path in notebooks.select(profile="thorough") if path.name == source.name):
        published = {cell.source: cell for cell in notebooks.read(path).cells}
        for cell in (
            cell for cell in notebook.cells if cell.cell_type == "code" and cell.source in published
        ):
            cell.outputs, cell.execution_count = (
                published[cell.source].outputs,
                published[cell.source].execution_count,
            )
    return notebook


def write_edition(folder: Path, workspace: Path, run: str | None = None) -> list[str]:
    """From the workspace's notebooks. Return what to tell. With the `run` `reference`, it opens on that."""
    mine = workspace / "notebooks"
    sources = [mine / p.name if (mine / p.name).is_file() else p for p in notebooks.with_pieces()]
    sources += own.numbered(mine)
    if folder.is_file() or folder.resolve() == CHECKOUT:
        raise StudyError(
            f"{folder} is {'a file' if folder.is_file() else 'the checkout'}. Name a folder of its own."
        )
    if (
        folder.resolve() == workspace
        and any(path.parent == mine for path in sources)
        and not (folder / COURSE_MARKER).exists()
    ):
        raise StudyError(
            f"{folder} holds your own notebooks, with their solutions. Name a folder of its own."
        )
    found, beside = [*exercises.in_notebooks(sources).values()], files_in(mine)
    for source in sources:
        _refuse_untagged_solutions(source)
    _refuse_solved_stubs(found, beside)
    for name, text in {
        "README.md": README.format(**FROM_PUBLISHED if run == "reference" else FROM_EXPORT),
        **({f"results/{LAST_RUN}": f"{run}\n"} if run == "reference" else {}),
        COURSE_MARKER: "This folder is a question-study workspace.\n",
    }.items():
        if not (folder / name).exists():
            storage.write_text(folder / name, text)
    written, differing = 0, []
    for source in sources:
        notebook, target = _handed_out(source, NOT_FOR_STUDENTS), folder / "notebooks" / source.name
        if not target.exists():
            notebooks.write(target, notebook)
            written += 1
        elif not _has_cells(target, notebook):
            differing.append(source.name)
    left_out = [path.name for path in own.every(mine) if path not in sources]
    files = [str(p) for p in beside if p.suffix != ".ipynb" and not (folder / "notebooks" / p).exists()]
    notes = {
        "These were there already and are untouched, though they differ from yours": differing,
        "These are left out, as their names begin with no number of their own": left_out,
        "These files beside the notebooks are left out, so copy those that the class needs": files,
        "These exercises have no cell tagged `check`, so `grade` can't mark them": [
            each.name for each in found if not each.has_check
        ],
    }
    return [f"Wrote {written} notebooks to {folder / 'notebooks'}."] + [
        f"{note}: {', '.join(names)}." for note, names in notes.items() if names
    ]


def _refuse_untagged_solutions(path: Path) -> None:
    """Some editors and Git filters strip tags, and a tag is easily forgotten or misspelled."""
    cells = [
        Cell(n, cell.source, notebooks.tags(cell)) for n, cell in enumerate(notebooks.read(path).cells, 1)
    ]
    names = "|".join(name for cell in cells for name in exercises.bodies(cell.source))
    named_for_one = re.compile(rf"(def |class |^)(({names})_solution|check_({names}))\b *[(:=]", re.M)
    stubs: set[str] = set()
    for cell in (cell for cell in cells if cell.tags.isdisjoint(NOT_FOR_STUDENTS)):
        defined = exercises.bodies(cell.source)
        unfinished = {name for name, body in defined.items() if exercises.UNFINISHED.search(body)}
        if (
            named_for_one.search(cell.source)
            or WRITTEN_ANSWER.search(cell.source)
            or stubs & (defined.keys() - unfinished)
            or {tag.lower().strip().removesuffix("s") for tag in cell.tags} & NOT_FOR_STUDENTS
        ):
            advice = "Tag it `solution` or `check`, or take the answer out. Some editors strip tags."
            raise exercises.fault(path, cell, f"this would give the class a solution or a check. {advice}")
        stubs |= defined.keys() if "stub" in cell.tags else unfinished


def _refuse_solved_stubs(found: list[exercises.Exercise], files: dict[Path, Path]) -> None:
    for each in (each for each in found if not each.has_check):
        body = exercises.bodies(each.stub.source)[each.name]
        if re.search(r"^ +return (?!None)", body, re.M) and not re.search(r"\.\.\.|\bpass\b|TODO", body):
            advice = "Put the stub back, mark what is left to do with TODO, or give it a check."
            raise exercises.fault(each.notebook, each.stub, f"the stub of {each.name} looks solved. {advice}")
    # The study's own checks are known to be sound.
    tried = [
        each for each in found if each.check or (each.has_check and not UNTOUCHED.fullmatch(each.stub.source))
    ]
    try_checks(tried, files, 600)


def _has_cells(path: Path, notebook: NotebookNode) -> bool:
    with suppress(StudyError):
        return [cell.source for cell in notebooks.read(path).cells] == [
            cell.source for cell in notebook.cells
        ]
    return False
