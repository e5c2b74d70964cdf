"""The commands `course`, `grade` and `contest`. Imports stand inside them, so that each stays quick."""

from argparse import Namespace

from lib import StudyError
from question_study.cli.terminal import complain, print_csv, print_table
from question_study.runs.run import find_workspace


def course(options: Namespace) -> None:
    from question_study.course.edition import write_edition

    print(*write_edition(options.folder, find_workspace(options.workspace), options.name), sep="\n")


def grade(options: Namespace) -> None:
    from question_study.course import grading
    from question_study.course.checks import CORRECT
    from question_study.course.examining import MISSING

    if not 0 < options.seconds <= 86_400:
        raise StudyError(f"--seconds {options.seconds}: it must be above 0, and at most a day.")
    complain("This runs the students' code, with your rights and with no sandbox.")
    marks = grading.grade(options.folder, options.notebooks, options.only, options.seconds, complain)
    rows = []
    for student, (verdicts, notes) in marks.items():
        wrong = [name for name, verdict in verdicts.items() if verdict not in (CORRECT, MISSING)]
        details = verdicts if options.csv else {"wrong or unsolved": ", ".join(wrong)}
        correct = [*verdicts.values()].count(CORRECT)
        rows.append([student, correct, len(verdicts), *details.values(), "; ".join(notes)])
    header = ["student", "correct", "of", *details, "notes"]
    if options.csv:
        print_csv([header, *rows])
    else:
        print_table(header, rows)


def contest(options: Namespace) -> None:
    if (options.action == "score") != bool(options.returned):
        raise StudyError("Write `contest make DIR`, or `contest score DIR RETURNED`.")
    (_make if options.action == "make" else _score)(options)


def _make(options: Namespace) -> None:
    from question_study.course import contest
    from question_study.opening import existing_run
    from question_study.runs.inputs import study_of
    from question_study.runs.planning import Plan, Request

    workspace = find_workspace(options.workspace)
    run = existing_run(workspace, options.name, options.data) or Plan(Request(workspace)).prepare()
    inputs = study_of(run).inputs
    train, test = contest.make(options.folder, inputs.questions)
    print(
        f"From {inputs.label('tagging')}: {train:,} in train.csv and {test:,} in test.csv, for the class.\n"
        f"Keep {options.folder / 'answers.csv'} to yourself. Its ids can't be drawn again."
    )


def _score(options: Namespace) -> None:
    from question_study.course import contest

    found, rows = contest.score(options.folder, options.returned), []
    for name, score, note in found:
        gap = score - found[0][1]
        if options.csv:
            numbers = [score.value, score.low, score.high, gap.value, gap.low, gap.high]
            rows.append([name, *("" if score.why_missing else round(number, 6) for number in numbers), note])
        else:
            rows.append([name, f"{score}", f"{gap:+}", note])
    if options.csv:
        scores = ["recall_at_5", "low", "high", "less_first", "less_first_low", "less_first_high"]
        print_csv([["submission", *scores, "notes"], *rows])
    else:
        print_table(["submission", "recall at 5 (95% interval)", "less the first", "notes"], rows)
