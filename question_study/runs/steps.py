"""Which sweeps, curves and other results a notebook asked for under the runner, beside the study's own methods."""

import json
import os
from pathlib import Path
from typing import Any

from lib.store import Entry
from question_study.runs.run import Run
from question_study.runs.status import STATUS_VARIABLE

SUFFIX = ".steps"


def note(name: str, entry: Entry) -> None:
    """A line for each, so that a notebook that is cut short has listed what it finished."""
    step = {"name": name, "key": entry.metadata["key"], "rows": entry.metadata.get("rows")}
    with Path(os.environ[STATUS_VARIABLE]).with_suffix(SUFFIX).open("a", encoding="utf-8") as file:
        print(json.dumps(step), file=file)


def read(run: Run, notebook: Path) -> list[dict[str, Any]]:
    """The steps of its last execution, each with its name, key and rows, in the order of their first use."""
    path = run.folder / "notebooks" / f".{notebook.stem}{SUFFIX}"
    steps = map(json.loads, path.read_text("utf-8").splitlines() if path.exists() else ())
    return [*{(step["name"], step["key"]): step for step in steps}.values()]
