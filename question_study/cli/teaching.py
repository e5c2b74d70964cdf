"""The commands `course`, `grade` and `contest`. Imports stand inside them, so that each stays quick."""

from argparse import Namespace

from lib import StudyError
from question_study.cli.terminal import complain, print_csv, print_table
from question_study.runs.run import find_workspace


def course(options: Namespace) -> None:
    from question_study.course.edition import write_edition

    print(*write_edition(options.folder, find_workspace(options.workspace), options.name), sep="\n")


def grade(options: Namespace) -> None:
    from question_study.course import checks, examining, grading

    if not 0 < options.seconds <= 86_400:
        raise StudyError(f"--seconds {options.seconds}: it must be above 0, and at most a day.")
    course = grading.Course.of(options.notebooks, options.only, complain)
    complain("This runs the students' code, with your rights and with no sandbox.")
    header = [
        "student",
        "correct",
        "of",
        *(course.exercises if options.csv else ["wrong or unsolved"]),
        "notes",
    ]
    rows: list[list] = []
    for name, (verdicts, notes) in grading.grade(options.folder, course, options.seconds, complain).items():
        wrong = [
            exercise for exercise, said in verdicts.items() if said not in (checks.CORRECT, examining.MISSING)
        ]
        detail = [*verdicts.values()] if options.csv else [", ".join(wrong)]
        rows.append(
            [name, [*verdicts.values()].count(checks.CORRECT), len(verdicts), *detail, "; ".join(notes)]
        )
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

    found = contest.score(options.folder, options.returned)
    gaps = [score - found[0][1] for _, score, _ in found]
    if options.csv:
        header = [
            "submission",
            "recall_at_5",
            "low",
            "high",
            "less_first",
            "less_first_low",
            "less_first_high",
        ]
        rows = [
            [
                name,
                *(
                    "" if e.why_missing else round(n, 6)
                    for e in (score, gap)
                    for n in (e.value, e.low, e.high)
                ),
                note,
            ]
            for (name, score, note), gap in zip(found, gaps, strict=True)
        ]
        print_csv([[*header, "notes"], *rows])
    else:
        lines = [
            (name, f"{score}", f"{gap:+}", note) for (name, score, note), gap in zip(found, gaps, strict=True)
        ]
        print_table(["submission", "recall at 5 (95% interval)", "less the first", "notes"], lines)
