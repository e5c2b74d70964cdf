"""What each command does. Imports stand inside them, so that a quick command stays quick."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from lib import StudyError, storage
from question_study.cli.arguments import hints_of, reading
from question_study.cli.terminal import counted, print_table
from question_study.runs.run import BANKING, CHECKOUT, Run, find_run, find_workspace, models_of, stored_run

if TYPE_CHECKING:
    from lib.scoreboard import Scoreboard
    from lib.store import Entry
    from lib.study import Study
    from question_study.runs.planning import Plan


def run(options: Namespace) -> None:
    from question_study.cli import running

    if options.dry_run:
        running.dry_run(_plan(options), options.only)
    else:
        running.run_study(_plan(options), options.only, options.jobs)


def train(options: Namespace) -> None:
    from question_study.opening import prepared
    from question_study.runs import beginning, keeping
    from question_study.runs.inputs import study_of

    run = prepared(_plan(options))
    study, is_first = study_of(run), os.environ.get("RANK", "0") == "0"
    methods = [_task_and_name(study, method) for method in options.methods]
    for task, name in methods:
        entries = getattr(study, task).train_only(name)
        if is_first:
            for seed, entry in entries.items():
                seconds = entry.metadata["training"]["seconds"]
                print(f"{name}, seed {seed}: in the cache; training took {seconds:.0f} s")
            if run.is_published:
                _say_beside_published(getattr(study, task), name, entries)
    methods = [(task, name) for task, name in methods if name in getattr(study, task).names]
    if methods and options.name and is_first and not run.is_published:  # so that `tag --name` finds it
        with storage.lock(run.folder):
            beginning.begin(run, whole=False, quietly=True)
            study = study_of(run, writes_results=True)
            with keeping.naming_replaced(run, print):
                for task, name in methods:
                    getattr(study, task).results(name)
        print(f"Recorded in the run {run.name}.")


def _say_beside_published(board: Scoreboard, name: str, entries: dict[int, Entry]) -> None:
    trained = [board.scored(name, seed, board.method(name), entry) for seed, entry in entries.items()]
    record = board.originals.records().get(name)
    if not (record and trained[0].rows and (published := board.originals.load(record, name))):
        return
    here, there = board.estimate(trained), board.estimate(published)
    edited = "" if board.is_served(record, board.describe(name)) else ", as you have edited it,"
    print(
        f"Test {board.quality_name} of {name}{edited} is {here} here, in {trained[0].metadata['precision']}.\n"
        f"The published one is {there}, in {record.precision}. The difference is {here - there:+}."
    )


def _task_and_name(study: Study, method: str) -> tuple[str, str]:
    """`best` is the tagger, and `matching:best` the matcher. Another name is looked for in the reader's notebooks."""
    from lib import definitions
    from question_study.runs import own

    first, _, rest = method.partition(":")
    asked, name = (first, rest) if rest and first in definitions.TASKS else (None, method)
    ours = (task for task in definitions.TASKS if asked in (None, task) and name in definitions.names(task))
    return next(ours, None) or own.enter(study, name, asked) or asked or "tagging", name


def fetch(options: Namespace) -> None:
    from question_study.files import downloads, models
    from question_study.runs.planning import GLOVES, Plan, Request

    plan = Plan(Request(find_workspace(options.workspace), profile=options.profile))
    if options.only in (None, "models"):
        models.fetch(models_of(plan.settings, plan.tasks), print)
    parts = {"pairs": ["pairs"], "models": [], "banking77": list(BANKING), "glove": GLOVES}
    names = parts[options.only] if options.only else plan.to_fetch
    downloads.check_in_place(names, plan.raw, print)
    downloads.fetch(names, plan.raw)
    print("All that was asked for is in place, and the next run uses it.")


def lab(options: Namespace) -> None:
    from question_study.course.edition import NOT_FOR_STUDENTS, copy_notebooks
    from question_study.opening import existing_run
    from question_study.runs.notebooks import kernel_environment, write_kernel
    from question_study.runs.run import COURSE_MARKER, TASK_INPUTS

    workspace, folder = find_workspace(options.workspace), "notebooks"
    last = existing_run(workspace, options.name, options.data)
    if (workspace / COURSE_MARKER).exists():
        left_out = NOT_FOR_STUDENTS
    elif last and not last.tasks:
        raise StudyError(f"{last.name} has no data. Import it again with --questions or --pairs.")
    elif last and len(last.tasks) == 1:  # copies without the other task's cells, so that Run All works
        folder, left_out = f"notebooks/{last.tasks[0]}-only", set(TASK_INPUTS) - set(last.tasks)
    else:
        left_out = set()
    copy_notebooks(workspace / folder, left_out)
    command = [sys.executable, "-P", "-m", "jupyterlab", f"--ServerApp.root_dir={workspace}", *options.extra]
    command.append(f"--LabApp.default_url=/lab/tree/{folder}")
    jupyter = workspace / "results" / ".jupyter"
    write_kernel(jupyter / "kernels", {})
    searched = filter(None, [str(jupyter), os.environ.get("JUPYTER_PATH")])
    environment = os.environ | kernel_environment(workspace, last.name if last else None)
    environment["JUPYTER_PATH"] = os.pathsep.join(searched)
    if os.name == "posix":
        os.execve(sys.executable, command, environment)
    subprocess.run(command, env=environment, check=False)


def inspect(options: Namespace) -> None:
    from question_study.files.readers import inspect_file

    with reading(options, options.file):
        found = inspect_file(options.file, options.head)
    if options.json:
        print(json.dumps(found))
        return
    kind = found["kind"] + (f", in {found['encoding']}" if found["encoding"] else "")
    print(f"{options.file}: {found['rows']:,} rows of {kind}. Dropped: {counted(found['dropped'])}.")
    if found.get("tagged") is False:
        print("No tags were found: it serves for `tag` and `match`. To train on it, give --column tags=NAME.")
    if found["head"]:
        rows = [[" ".join(v) if isinstance(v, list) else v for v in row.values()] for row in found["head"]]
        print_table(list(found["head"][0]), rows)


def publish(options: Namespace) -> None:
    from question_study.sharing import accepting, publish

    if CHECKOUT is None:
        raise StudyError("`publish` rewrites a checkout's notebooks and docs, so run it from a checkout.")
    workspace = find_workspace(options.workspace)
    if options.accept:
        accepting.accept(CHECKOUT, workspace, options.data)
        return
    chosen = (None if options.name else stored_run(workspace, "laptop")) or _last_run(options)
    print(f"Published {chosen.name}: {publish.publish(chosen, CHECKOUT)}, docs/ and README.md.")
    accepting.refresh_expected(CHECKOUT, chosen.profile)


def cache(options: Namespace) -> None:
    if options.action in ("export", "import") and not options.target:
        raise StudyError(f"`cache {options.action}` needs a FILE.")
    {"export": _export, "import": _import}.get(options.action, _list_or_clear)(options)


def _list_or_clear(options: Namespace) -> None:
    from lib.display import duration
    from lib.store import Folder, Store, files_in, read_entry

    store, prefix = Store(Folder(find_workspace(options.workspace) / "data" / "cache")), options.target or ""
    if options.action == "clear":
        print(f"Removed {len(store.clear(prefix))} entries. Results and downloaded data are untouched.")
        return
    rows, total = [], 0.0
    for path in store.entries(prefix):
        size, entry = sum(file.stat().st_size for file in files_in(path)) / 1e6, read_entry(path)
        rows.append((path.name, f"{size:.1f}", duration(entry.metadata["seconds"]) if entry else "not whole"))
        total += size
    print_table(["entry", "MB", "took"], rows)
    print(f"{len(rows)} entries, {total:,.0f} MB, in {store.local.path}")


def _export(options: Namespace) -> None:
    from question_study.sharing.exports import export_run

    print(export_run(_last_run(options), Path(options.target), options.with_questions))


def _import(options: Namespace) -> None:
    from question_study.sharing.imports import import_run

    workspace = find_workspace(options.workspace)
    files = {"questions": options.questions, "pairs": options.pairs}
    with reading(options, *files.values()):
        imported = import_run(Path(options.target), workspace, options.name, files, options.data)
    print(f"Imported the run {imported.name}.")
    if (report := imported.folder / "report" / "index.html").exists():
        print(f"Figures: {imported.figures}\nReport:  {report}")
    if imported.tasks:
        print("Open it with `question-study lab`.")


def _plan(options: Namespace) -> Plan:
    from question_study.runs.planning import Request, plan_for

    keys = ("name", "profile", "data", "questions", "pairs", "vectors", "device")
    given = {key: getattr(options, key) for key in keys}
    workspace = find_workspace(options.workspace)
    return plan_for(Request(workspace, changes=tuple(options.set), hints=hints_of(options), **given))


def _last_run(options: Namespace) -> Run:
    if found := find_run(find_workspace(options.workspace), options.name):
        return found
    raise StudyError("There is no run yet. `question-study run` makes one.")
