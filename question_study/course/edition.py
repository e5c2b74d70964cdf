"""The student edition: the same notebooks without their solutions or outputs."""

from pathlib import Path

from lib import StudyError, storage
from question_study.runs import notebooks
from question_study.runs.run import CHECKOUT, COURSE_MARKER, LAST_RUN, TASK_INPUTS

README = """\
# question-study: student edition

Install question-study as your lecturer describes. Then, in this folder:

{start}

Work through `notebooks/` in order, each from top to bottom. {data}

Each notebook ends with exercises. Fill in the function, then run the `check` cell below it: it says whether
the answer is right, and gives a hint if not. Write the other answers in the cells marked for them.
Everything else runs with the exercises unsolved. Hand in the saved notebooks.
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


def copy_notebooks(folder: Path, without: set[str]) -> list[Path]:
    """Write the notebooks that `folder` lacks. One that is there may hold someone's work, and stays."""
    written = []
    for source in notebooks.with_pieces(set(TASK_INPUTS) - without):
        if not (target := folder / source.name).exists():
            notebooks.write(target, notebooks.blank(source, without))
            written.append(target)
    return written


def write_edition(folder: Path, run: str | None = None) -> list[Path]:
    """With the `run` named `reference`, it opens on the published results."""
    if folder.is_file() or folder.resolve() == CHECKOUT:
        raise StudyError(
            f"{folder} is {'a file' if folder.is_file() else 'the checkout'}. Name a folder of its own."
        )
    for name, text in {
        "README.md": README.format(**FROM_PUBLISHED if run == "reference" else FROM_EXPORT),
        **({f"results/{LAST_RUN}": f"{run}\n"} if run == "reference" else {}),
        COURSE_MARKER: "This folder is a question-study workspace.\n",
    }.items():
        if not (folder / name).exists():
            storage.write_text(folder / name, text)
    return copy_notebooks(folder / "notebooks", {"solution"})
