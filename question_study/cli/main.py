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
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

from lib import StudyError, StudyWarning
from question_study import DISK_FULL, NotebookFailed, is_full_disk
from question_study.cli import answers, commands, teaching, terminal
from question_study.files.readers.hints import ROLES, UNTAGGED
from question_study.runs.settings import PROFILES

COMMANDS = {
    "run": "run the notebooks, computing what isn't cached",
    "train": "train methods into the cache, also under `accelerate launch`",
    "learn": "make a tagger or a matcher from your own file, with no notebook",
    "fetch": "download data and models now, for a machine that goes offline",
    "lab": "open JupyterLab on the last run, or on --name reference; other options go to JupyterLab",
    "inspect": "say what a file holds and which rows would be dropped",
    "tag": "suggest tags for questions",
    "match": "find a question's duplicates",
    "duplicates": "list the groups of duplicates within a file",
    "publish": "put a finished run's outputs into notebooks/ and the docs",
    "course": "write the student edition",
    "grade": "check the exercises in returned notebooks; this runs the students' code",
    "contest": "make a hidden split for a class, or score what it hands in",
    "cache": "see, clear, export or import what has been computed",
}
RUNNING = "run train learn"
ANSWERING = "inspect tag match duplicates"
READING = f"{RUNNING} {ANSWERING} cache"


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="question-study",
        description="A study of how machines read questions. With no command, it does `run`.",
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=metadata.version("question-study"))
    subparsers = top.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        sub = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.add_argument("--workspace", metavar="DIR", help="holds data/, figures/ and results/")
        sub.add_argument("--name", metavar="RUN", help="a new run's name, or a run other than the last")
        if name in ("tag", "match"):
            source = sub.add_mutually_exclusive_group(required=True)
            source.add_argument("text", nargs="?", metavar="TEXT")
            source.add_argument("--file", type=Path, help="a table of questions, or a .txt with one a line")
        if name in ANSWERING.split():
            form = sub.add_mutually_exclusive_group()
            form.add_argument("--json", action="store_true", help="print JSON instead of a table")
            if name != "inspect":
                form.add_argument("--csv", action="store_true", help="print CSV, in UTF-8")

    def add(names: str, argument: str, help: str | None = None, **options: Any) -> None:
        """Give an argument to each of the named commands."""
        for name in names.split():
            subparsers.choices[name].add_argument(argument, help=help, **options)

    switch = partial(add, action="store_true")
    repeatable = partial(add, action="append", default=[])
    file = partial(add, type=Path, metavar="FILE")
    folder = partial(add, type=Path, metavar="DIR")

    add("run train", "--profile", "default: laptop if there is real data, else sample", choices=PROFILES)
    folder("run train lab publish contest cache", "--data", "read the real data here, and download none")
    file(f"{RUNNING} cache", "--questions", "your own tagged questions, or your copy of an export's")
    file(f"{RUNNING} cache", "--pairs", "your own labelled pairs, or your copy of an export's")
    file("run train", "--vectors", "your own word vectors, as text")
    repeatable(RUNNING, "--set", "change a setting", metavar="KEY=VALUE")
    add(RUNNING, "--device", choices=("auto", "cpu", "cuda", "mps"), default="auto")
    add("run grade", "--only", "only these notebooks, your own among them", metavar="02,05")
    add("run", "--jobs", "notebooks at once; usually 2 on a CPU", type=int, choices=range(1, 5))
    switch("run", "--dry-run", "print settings, downloads and expected time")
    add("train", "methods", "`best` is the tagger, `matching:best` the matcher", nargs="+", metavar="METHOD")
    switch("learn", "--quick", "train no encoder")
    add("fetch", "--profile", choices=PROFILES, default="laptop")
    add("fetch", "--only", "`glove` is all four sizes", choices=("pairs", "models", "banking77", "glove"))

    file("inspect duplicates", "file")
    add("inspect", "--head", "records to show", type=int, default=5, metavar="N")
    add("tag match", "--top", "at most so many (default: 5)", type=int, default=5, metavar="K")
    switch("tag match", "--confident", "only those that reach the threshold")
    file("match", "--corpus", "the questions to search in", required=True)
    switch("duplicates", "--pairs", "list the likeliest pairs, and not groups")
    add("match duplicates", "--threshold", "a duplicate's lowest probability", type=float, metavar="P")
    add("match duplicates", "--bodies", "read bodies, or titles only", action=argparse.BooleanOptionalAction)
    add("match duplicates", "--set", "another encoder, say a multilingual one", metavar="sbert_model=MODEL")

    switch("publish", "--accept", "keep the published results after an edit that changes no prediction")
    folder("course", "folder")
    folder("grade", "folder", "a folder a student, or names in the files' names")
    add("grade", "--seconds", "the time limit of a cell (default: 60)", type=float, default=60)
    folder("grade", "--notebooks", "your own notebooks, whose exercises add to the study's")
    add("contest", "action", choices=("make", "score"))
    folder("contest", "folder", "for train.csv, test.csv and answers.csv")
    folder("contest", "returned", "for score: the submissions", nargs="?", metavar="RETURNED")
    switch("grade contest", "--csv", "print the marks in full, as CSV")
    add("cache", "action", choices=("list", "clear", "export", "import"))
    add("cache", "target", "for list and clear: the start of entries' names", nargs="?", metavar="FILE")
    switch("cache", "--with-questions", "for export: put your own files' text in too")

    add(READING, "--encoding", "of a text file, such as cp1251 or gbk", metavar="NAME")
    repeatable(READING, "--column", f"a role's columns: {', '.join(ROLES)}", metavar="ROLE=NAME[,NAME...]")
    add(
        f"{RUNNING} inspect cache",
        "--untagged",
        "learn an empty list of tags as 'no tag', or drop its row (default: drop in a tracker's export)",
        choices=UNTAGGED,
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
    # A cluster's notice ends a run as Ctrl-C does.
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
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
    say_once, usual = cache(terminal.complain), warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if category is StudyWarning:
            say_once(f"note: {message}")
        else:
            usual(message, category, *where, **more)

    # These commands are their output. The others have work to finish, whether or not anyone reads on.
    output: Any = sys.stdout if options.command in ANSWERING.split() else terminal.Unheeded(sys.stdout)
    errors: Any = terminal.Unheeded(sys.stderr)
    with warnings.catch_warnings(), redirect_stdout(output), redirect_stderr(errors):
        warnings.showwarning = show
        home = next(each for each in (commands, teaching, answers) if hasattr(each, options.command))
        getattr(home, options.command)(options)


def _fail(message: str, code: int) -> int:
    terminal.complain(message)
    return code
