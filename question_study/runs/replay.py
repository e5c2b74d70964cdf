"""Finding today's keys for stored steps that were made under other keys, by executing their notebook with them."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from IPython.utils.capture import capture_output

from lib import StudyError, definitions
from lib.store import Entry
from question_study.runs.inputs import study_of
from question_study.runs.keeping import scratch_run
from question_study.runs.run import IMPORTED_ENTRIES, TASK_INPUTS, Run


class Unknown(BaseException):
    """A step has no stored result, so the notebook can't go on. No cell's `except` is meant to catch it."""


def replay(
    run: Run, notebook: Path, stored: list[tuple[str, Entry]], renamed: Mapping[str, str], may_compute: bool
) -> list[tuple[str, str, Entry]]:
    """The name, the present key and the entry of each stored step that the notebook still asks for.

    A step with a new key takes the next entry of the name that `renamed` gives for it. That holds only if the notebook
    asks for just as many steps of the name as were stored.
    """
    waiting, claimed, in_doubt = defaultdict(list), dict[tuple[str, str], Entry](), set()
    for name, entry in stored:
        waiting[name].append(entry)

    def step(name: str, work: Callable[..., Any], *inputs: Any, shared: bool = False) -> Entry:
        key, old = study.store.identify(work, *inputs)[0], renamed.get(name)
        if (name, key) not in claimed:
            if same := [entry for entry in waiting[old or name] if entry.metadata.get("key") == key]:
                waiting[old or name].remove(claimed.setdefault((name, key), same[0]))
            elif old and waiting[old]:
                claimed[name, key] = waiting[old].pop(0)
            else:
                in_doubt.add(old)
                if not may_compute:
                    raise Unknown
                return study.store.step(name, work, *inputs)
        return claimed[name, key]

    left_out = {"colab", "solution", *TASK_INPUTS} - {*run.tasks}
    cells = [cell for cell in definitions.code_cells(notebook) if cell.tags.isdisjoint(left_out)]
    unneeded = shutil.ignore_patterns(IMPORTED_ENTRIES, "notebooks", "pieces", "variants", ".*")
    with scratch_run(run, "replay") as scratch:  # a notebook draws figures and writes tables
        shutil.copytree(run.folder, scratch.folder, ignore=unneeded)
        study = study_of(scratch)
        study.store.received, study.step = study_of(run).store.received, step
        # A StudyError may be a model that can't be downloaded.
        ends = (Unknown,) if may_compute else (Unknown, StudyError)
        with suppress(*ends), capture_output():
            definitions.execute(notebook.name[:2], cells, study, runs_methods=True)
    in_doubt |= {name for name, entries in waiting.items() if entries}
    return [
        (name, key, entry)
        for (name, key), entry in claimed.items()
        if key == entry.metadata.get("key") or renamed[name] not in in_doubt
    ]
