"""Trying a lecturer's checks before anyone is marked by them."""

from collections import defaultdict
from pathlib import Path

from lib.definitions import code_cells
from question_study.course.checks import CORRECT
from question_study.course.examiner import BROKEN
from question_study.course.examining import EXAMINER, Files, Job, examine
from question_study.course.exercises import Exercise, fault, in_notebooks

NONSENSE = "lambda *arguments, **options: object()"
CLOSED = "A check can read the files beside its notebook, but the study is closed."


def try_checks(exercises: list[Exercise], files: Files, seconds: float) -> None:
    """The solution must pass, and neither the stub nor a function that returns nonsense may."""
    paths = dict.fromkeys(exercise.notebook for exercise in exercises)
    jobs = [_job(path, [each for each in exercises if each.notebook == path], files) for path in paths]
    verdicts = {label: said for found, _ in examine(jobs, seconds) for label, said in found.items()}
    for name, path, stub, solution, check in exercises:
        of_nonsense, of_solution = (verdicts.get(f"{name} {label}", "") for label in ("nonsense", "solution"))
        if of_nonsense == CORRECT:
            advice = f"It must assert something about {name}, or define check_{name}(answer), which does."
            raise fault(path, check or stub, f"this check passes any answer. {advice}")
        if verdicts.get(f"{name} stub") == CORRECT:
            raise fault(
                path, stub, f"the stub of {name} passes its check. If you solved it, put the stub back."
            )
        if solution and of_solution != CORRECT:
            said = of_solution.removeprefix("Not yet. ") or "It is never defined"
            raise fault(
                path,
                check or solution,
                f"the solution of {name} fails its check. {said.rstrip('.')}. {CLOSED}",
            )
        if not solution and any(sign in of_nonsense for sign in (BROKEN, "FileNotFound", "ModuleNotFound")):
            said = of_nonsense.removeprefix("Not yet. ").replace("Your function", "It")
            raise fault(path, check or stub, f"nobody can pass the check of {name}. {said}. {CLOSED}")


def _job(path: Path, exercises: list[Exercise], files: Files) -> Job:
    """The notebook as a student would solve it, with a verdict after each stub and each solution."""
    after = defaultdict(list)
    for each in in_notebooks([path]).values():
        attempt = f"{EXAMINER}.attempt({each.name!r}, {{}}, '{each.name} {{}}')" * (each in exercises)
        after[each.stub.place] += [attempt.format(each.name, "stub"), attempt.format(NONSENSE, "nonsense")]
        if each.solution:
            after[each.solution.place] += [each.solving(), attempt.format(each.name, "solution")]
    cells = [
        (f"cell {cell.place}", source)
        for cell in code_cells(path)
        if "check" not in cell.tags
        for source in (cell.source, *after[cell.place])
    ]
    return Job(cells, exercises, files, {}, is_trial=True)
