"""The command line: its arguments, and how errors reach the user."""

import argparse
import atexit
import gc
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from importlib import metadata
from pathlib import Path
from typing import Any

from lib import StudyError, StudyWarning
from question_study import DISK_FULL, NotebookFailed, is_full_disk
from question_study.cli import answers, commands, teaching, terminal
from question_study.files.readers.hints import ROLES, UNTAGGED
from question_study.runs.settings import PROFILES


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="question-study",
        description="A study of how machines read questions. With no command, it does `run`.",
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=metadata.version("question-study"))
    subparsers = top.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        sub = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.add_argument("--workspace", metavar="DIR", help="holds data/, figures/ and results/")
        sub.add_argument(
            "--name", metavar="RUN", help="the run's name; other commands default to the last run"
        )
        return sub

    run = command("run", "run the notebooks, computing what isn't cached")
    train = command("train", "train methods into the cache, also under `accelerate launch`")
    train.add_argument(
        "methods", nargs="+", metavar="METHOD", help="`best` is the tagger, and `matching:best` the matcher"
    )
    learn = command("learn", "make a tagger or a matcher from your own file, with no notebook")
    learn.add_argument("--quick", action="store_true", help="train no encoder")
    for sub in (run, train):
        sub.add_argument(
            "--profile", choices=PROFILES, help="default: laptop if there is real data, else sample"
        )
        sub.add_argument(
            "--data", type=Path, metavar="DIR", help="read the real data here, and download none"
        )
        sub.add_argument("--vectors", type=Path, metavar="FILE", help="your own word vectors, as text")
    for sub in (run, train, learn):
        sub.add_argument("--questions", type=Path, metavar="FILE", help="your own tagged questions")
        sub.add_argument("--pairs", type=Path, metavar="FILE", help="your own labelled pairs")
        sub.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a setting")
        sub.add_argument("--device", choices=("auto", "cpu", "cuda", "mps"), default="auto")
    run.add_argument("--only", metavar="02,05", help="only these notebooks; your own also by name")
    run.add_argument("--jobs", type=int, choices=range(1, 5), help="notebooks at once; usually 2 on a CPU")
    run.add_argument("--dry-run", action="store_true", help="print settings, downloads and expected time")

    fetch = command("fetch", "download data and models now, for a machine that goes offline")
    fetch.add_argument("--profile", choices=PROFILES, default="laptop")
    fetch.add_argument(
        "--only",
        choices=("pairs", "models", "banking77", "glove"),
        help="only this; `glove` is all four sizes",
    )
    lab = command(
        "lab", "open JupyterLab on the last run, or on --name reference; other options go to JupyterLab"
    )
    lab.add_argument(
        "--data", type=Path, metavar="DIR", help="for a published run: read its data here, and download none"
    )

    inspect = command("inspect", "say what a file holds and which rows would be dropped")
    inspect.add_argument("file", type=Path, metavar="FILE")
    inspect.add_argument("--head", type=int, default=5, metavar="N", help="records to show")
    tag, match = (
        command("tag", "suggest tags for questions"),
        command("match", "find a question's duplicates"),
    )
    for sub in (tag, match):
        source = sub.add_mutually_exclusive_group(required=True)
        source.add_argument("text", nargs="?", metavar="TEXT")
        source.add_argument("--file", type=Path, help="a table of questions, or a .txt with one a line")
        sub.add_argument("--top", type=int, default=5, metavar="K", help="at most so many (default: 5)")
        sub.add_argument("--confident", action="store_true", help="only those that reach the threshold")
    duplicates = command("duplicates", "list the groups of duplicates within a file")
    duplicates.add_argument("file", type=Path, metavar="FILE")
    duplicates.add_argument("--pairs", action="store_true", help="list the likeliest pairs, and not groups")
    match.add_argument(
        "--corpus", type=Path, required=True, metavar="FILE", help="the questions to search in"
    )
    for sub in (match, duplicates):
        sub.add_argument(
            "--threshold", type=float, metavar="P", help="the probability from which it is a duplicate"
        )
        sub.add_argument("--bodies", action="store_true", help="read the bodies too, not only the titles")
        sub.add_argument(
            "--set", metavar="sbert_model=MODEL", help="another encoder, such as a multilingual one"
        )
    for sub in (inspect, tag, match, duplicates):
        form = sub.add_mutually_exclusive_group()
        form.add_argument("--json", action="store_true", help="print JSON instead of a table")
        if sub is not inspect:
            form.add_argument("--csv", action="store_true", help="print CSV, in UTF-8")

    publish = command("publish", "put a finished run's outputs into notebooks/ and the docs")
    publish.add_argument(
        "--accept",
        action="store_true",
        help="keep the published results after an edit that changes no prediction",
    )
    publish.add_argument(
        "--data", type=Path, metavar="DIR", help="for --accept: read the published run's data here"
    )
    command("course", "write the student edition").add_argument("folder", type=Path, metavar="DIR")
    grade = command("grade", "check the exercises in returned notebooks; this runs the students' code")
    grade.add_argument(
        "folder", type=Path, metavar="DIR", help="a folder a student, or names in the files' names"
    )
    grade.add_argument("--csv", action="store_true", help="print CSV, with the verdict on each exercise")
    grade.add_argument("--seconds", type=float, default=60, help="the time limit of a cell (default: 60)")
    grade.add_argument(
        "--notebooks",
        type=Path,
        metavar="FOLDER",
        help="your own notebooks, whose exercises add to the study's",
    )
    grade.add_argument("--only", metavar="02,05", help="mark only the exercises of these notebooks")
    contest = command("contest", "make a hidden split for a class, or score what it hands in")
    contest.add_argument("action", choices=("make", "score"))
    contest.add_argument("folder", type=Path, metavar="DIR", help="for train.csv, test.csv and answers.csv")
    contest.add_argument(
        "returned", type=Path, nargs="?", metavar="RETURNED", help="for score: the submissions"
    )
    contest.add_argument("--csv", action="store_true", help="for score: print CSV")
    contest.add_argument("--data", type=Path, metavar="DIR", help="for a published run: read its data here")
    cache = command("cache", "see, clear, export or import what has been computed")
    cache.add_argument("action", choices=("list", "clear", "export", "import"))
    cache.add_argument(
        "target", nargs="?", metavar="FILE", help="for list and clear: the start of entries' names"
    )
    cache.add_argument(
        "--pairs", type=Path, metavar="FILE", help="for import: your copy of the question pairs"
    )
    cache.add_argument(
        "--questions", type=Path, metavar="FILE", help="for import: your copy of the questions"
    )
    cache.add_argument(
        "--with-questions", action="store_true", help="for export: put your own files' text in too"
    )
    cache.add_argument("--data", type=Path, metavar="DIR", help="for import: a folder that holds them")
    for sub in (run, train, learn, inspect, tag, match, duplicates, cache):
        sub.add_argument("--encoding", metavar="NAME", help="of a text file, such as cp1251 or gbk")
        sub.add_argument(
            "--column",
            action="append",
            default=[],
            metavar="ROLE=NAME[,NAME...]",
            help=f"which column has a role: {', '.join(ROLES)}",
        )
    for sub in (run, train, learn, inspect, cache):
        sub.add_argument(
            "--untagged",
            choices=UNTAGGED,
            help="learn an empty list of tags as 'no tag', or drop its row (default: drop in a tracker's export)",
        )
    return top


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    top, given, shared = parser(), list(arguments), list[str]()
    while given and given[0].partition("=")[0] in ("--workspace", "--name"):  # they may precede the command
        count = 1 if "=" in given[0] else 2
        shared, given = shared + given[:count], given[count:]
    if not given or (given[0].startswith("-") and given[0] not in ("-h", "--help", "--version")):
        given.insert(0, "run")
    options, extra = top.parse_known_args([given[0], *shared, *given[1:]])
    if extra and options.command == "cache" and options.target is None and not extra[0].startswith("-"):
        options.target = extra.pop(0)  # argparse gives up on an optional positional that follows an option
    if extra and options.command == "contest" and options.returned is None and not extra[0].startswith("-"):
        options.returned = Path(extra.pop(0))
    if extra and options.command != "lab":
        top.error(f"unrecognized arguments: {' '.join(extra)}")
    options.extra = extra
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(sys.argv[1:] if arguments is None else arguments)
    gc.set_threshold(100_000)  # collecting during imports, and at the exit, is a fifth of a short command
    atexit.register(gc.freeze)
    # nbformat's jsonschema imports this if it can, which takes seconds, for a format that no notebook has.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    if hasattr(sys.stdout, "reconfigure"):
        encoding = "utf-8" if getattr(options, "csv", False) else None
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace", line_buffering=True)
    usual = signal.signal(
        signal.SIGTERM, signal.default_int_handler
    )  # a cluster's notice ends a run as Ctrl-C does
    try:
        _execute(options)
    except KeyboardInterrupt:
        return _fail("Interrupted. The same command goes on from here.", 130)
    except BrokenPipeError:  # as in `| head`
        terminal.silence(sys.stdout)
    except Exception as error:
        if is_full_disk(error):
            return _fail(f"error: {DISK_FULL}", 2)
        if isinstance(error, StudyError | OSError | NotebookFailed):
            return _fail(f"error: {error}", 1 if isinstance(error, NotebookFailed) else 2)
        if isinstance(error, MemoryError) or re.search("allocate memory|out of memory", str(error)):
            return _fail("error: out of memory. Lower a size with --set; --dry-run lists the settings.", 1)
        raise
    finally:
        signal.signal(signal.SIGTERM, usual)
    return 0


def _execute(options: argparse.Namespace) -> None:
    said, usual = set[str](), warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if category is not StudyWarning:
            usual(message, category, *where, **more)
        elif str(message) not in said:
            said.add(str(message))
            terminal.complain(f"note: {message}")

    # These commands are their output. The others have work to finish, whether or not anyone reads on.
    output: Any = (
        sys.stdout
        if options.command in ("inspect", "tag", "match", "duplicates")
        else terminal.Unheeded(sys.stdout)
    )
    errors: Any = terminal.Unheeded(sys.stderr)
    with warnings.catch_warnings(), redirect_stdout(output), redirect_stderr(errors):
        warnings.showwarning = show
        home = next(each for each in (commands, teaching, answers) if hasattr(each, options.command))
        getattr(home, options.command)(options)


def _fail(message: str, code: int) -> int:
    terminal.complain(message)
    return code
