"""The student edition: the lecturer's notebooks without their solutions, checks and outputs."""

import re
from pathlib import Path

from nbformat import NotebookNode

from lib import StudyError, storage
from question_study.course import exercises
from question_study.course.examining import authored_files, try_checks
from question_study.runs import notebooks, own
from question_study.runs.run import CHECKOUT, COURSE_MARKER, LAST_RUN, TASK_INPUTS

NOT_FOR_STUDENTS = {"solution", "check"}
UNTOUCHED = re.compile(r"def [^\n]*:\s+raise NotImplementedError\s*")
SOLVED = re.compile(r"(^ {1,4}|\): )return (?!None)\S", re.M)
UNSOLVED = re.compile(r"(^ {1,4}|^def .*: )raise NotImplementedError", re.M)
WRITTEN_ANSWER = r"<summary>Answer</summary>|# *BEGIN SOLUTION|\*Your answer:\*\s*\w"
IMPORT = "    question-study cache import FILE    # only if you were given a finished run\n"
README = """\
# question-study: student edition

Install question-study as your lecturer describes. Then, in this folder:

{start}    question-study lab

Work through `notebooks/` in order, each from top to bottom. If they open on the study's published results, the first
start downloads about 200 MB of data. With no finished run, they use the small model-written sample.

Each notebook ends with exercises. Fill in the function, then run the `check` cell below it: it says whether
the answer is right, and gives a hint if not. Write the other answers in the cells marked for them.
Everything else runs with the exercises unsolved. Hand in the saved notebooks.
Notebooks 11 to 14 come with their outputs: read them, as running them anew takes hours.
"""


def copy_notebooks(folder: Path, without: set[str]) -> None:
    """Write the notebooks that `folder` lacks. One that is there may hold someone's work, and stays."""
    for source in notebooks.with_pieces(set(TASK_INPUTS) - without):
        if not (target := folder / source.name).exists():
            notebooks.write(target, _handed_out(source, without))


def _handed_out(source: Path, without: set[str]) -> NotebookNode:
    """The appendix is for reading, so it keeps the published outputs of the cells that are as published."""
    notebook = notebooks.blank(source, without)
    for path in (path for path in notebooks.select(profile="thorough") if path.name == source.name):
        published = {cell.source: cell for cell in notebooks.read(path).cells if cell.cell_type == "code"}
        for cell in notebook.cells:
            if cell.cell_type == "code" and (same := published.get(cell.source)):
                cell.outputs, cell.execution_count = same.outputs, same.execution_count
    return notebook


def write_edition(folder: Path, workspace: Path, run: str | None = None) -> list[str]:
    """From the workspace's notebooks. Return what to tell. With the `run` `reference`, it opens on that."""
    mine = workspace / "notebooks"
    sources = [mine / p.name if (mine / p.name).is_file() else p for p in notebooks.with_pieces()]
    sources += own.numbered(mine)
    is_mine = folder.resolve() == workspace and mine.is_dir() and not (folder / COURSE_MARKER).exists()
    if folder.is_file() or folder.resolve() == CHECKOUT or is_mine:
        what = "a file" if folder.is_file() else "your workspace" if is_mine else "the checkout"
        raise StudyError(f"{folder} is {what}. Name a folder of its own.")
    for source in sources:
        _refuse_untagged_solutions(source)
    found, beside = [*exercises.in_notebooks(sources).values()], authored_files(mine)
    # The study's own checks are known to be sound.
    touched = [each for each in found if each.check or not UNTOUCHED.fullmatch(each.stub.source)]
    for each in (each for each in touched if not each.has_check):
        body = exercises.bodies(each.stub.source)[each.name]
        if "TODO" not in body and SOLVED.search(exercises.UNFINISHED.split(body)[0]):
            raise each.fault("its stub looks solved. Put the stub back, or mark what is left with TODO.")
    try_checks([each for each in touched if each.has_check], beside, 600)
    texts = {COURSE_MARKER: "This folder is a question-study workspace.\n"}
    texts["README.md"] = README.format(start="" if run == "reference" else IMPORT)
    if run == "reference":
        texts[f"results/{LAST_RUN}"] = "reference\n"
    for name, text in texts.items():
        if not (folder / name).exists():
            storage.write_text(folder / name, text)
    written, differing = 0, []
    for source in sources:
        notebook, target = _handed_out(source, NOT_FOR_STUDENTS), folder / "notebooks" / source.name
        if not target.exists():
            notebooks.write(target, notebook)
            written += 1
        elif [cell.source for cell in exercises.all_cells(target)] != [
            cell.source for cell in notebook.cells
        ]:
            differing.append(source.name)
    left_out = [path.name for path in own.every(mine) if path not in sources]
    files = [str(p) for p in beside if p.suffix != ".ipynb" and not (folder / "notebooks" / p).exists()]
    unchecked = [each.name for each in found if not each.has_check]
    notes = {
        "These were there already and are untouched, though they differ from yours": differing,
        "These are left out, as their names begin with no number of their own": left_out,
        "These files beside the notebooks are left out, so copy those that the class needs": files,
        "These exercises have no cell tagged `check`, so `grade` can't mark them": unchecked,
    }
    told = [f"{note}: {', '.join(names)}." for note, names in notes.items() if names]
    return [f"Wrote {written} notebooks to {folder / 'notebooks'}.", *told]


def _refuse_untagged_solutions(path: Path) -> None:
    """Some editors and Git filters strip tags, and a tag is easily forgotten or misspelled."""
    cells, stubs = notebooks.read(path).cells, set[str]()
    names = "|".join(name for cell in cells for name in exercises.bodies(cell.source))
    named = rf"(?:(?:{names})_solution|check_(?:{names}))"
    for place, cell in enumerate(cells, 1):
        tags, defined = notebooks.tags(cell), exercises.bodies(cell.source)
        is_plain_code = cell.cell_type == "code" and "stub" not in tags
        if tags.isdisjoint(NOT_FOR_STUDENTS) and (
            re.search(rf"{WRITTEN_ANSWER}|(def|class) +{named}\b|^{named} *=", cell.source, re.M)
            or (is_plain_code and (stubs & defined.keys() or UNSOLVED.search(cell.source)))
            or {tag.lower().strip().removesuffix("s") for tag in tags} & NOT_FOR_STUDENTS
        ):
            raise StudyError(
                f"{path}, cell {place}: this is part of an exercise, and could give the class a solution. Tag it "
                "`stub`, `solution` or `check`, or take the answer out. Some editors strip tags."
            )
        stubs |= {name for name, body in defined.items() if exercises.UNFINISHED.search(body)}
