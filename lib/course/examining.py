"""The process in which `grade` checks one notebook. Only the answers, and what they use, are executed."""

import ast
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import lib
from lib.course.checks import CHECKS, feedback
from lib.study import definitions


def verdicts(path: Path) -> Iterator[tuple[str, str]]:
    """Each exercise with a verdict; a later one takes the place of an earlier. The name "" is the notebook."""
    try:
        cells = [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]
        sources = [
            "".join(c["source"]) for c in cells if "solution" not in c.get("metadata", {}).get("tags", ())
        ]
    except (OSError, ValueError, KeyError, TypeError):
        yield "", "not a notebook"
        return
    statements: list[ast.stmt] = []
    answers: dict[str, bool] = {}  # whether the last cell that defines it can be parsed
    for source in sources:
        names = [name for name in CHECKS if re.search(rf"^(def +{name}\b|{name} *=)", source, re.M)]
        answers |= dict.fromkeys(names, False)
        with suppress(SyntaxError, ValueError, RecursionError):
            compile(code := ast.parse(definitions.MAGIC.sub("", source)), "", "exec")
            statements += code.body
            answers |= dict.fromkeys(names, True)
    yield from ((name, "Not yet. It did not finish.") for name in answers)
    for name, parses in answers.items():
        yield name, _verdict(name, statements) if parses else "Not yet. Its cell has a syntax error."


def _verdict(name: str, statements: list[ast.stmt]) -> str:
    scope: dict[str, Any] = {"__name__": "answer"}
    for statement in definitions.needed(statements, [ast.parse(name, mode="eval").body], ()):
        with suppress(Exception, SystemExit):  # the answer then fails on the name that it lacks
            exec(compile(ast.Module([statement], []), "<answer>", "exec"), scope)
    return feedback(scope[name], name) if name in scope else "Not yet. Its definition fails."


if __name__ == "__main__":
    notebook, sheet, scratch = map(Path, sys.argv[1:])
    vars(lib)["open_study"] = None  # so that nothing is trained
    os.chdir(scratch)
    with sheet.open("w", encoding="utf-8", buffering=1) as file:
        for line in verdicts(notebook):
            print(json.dumps(line), file=file)
