"""What runs inside the kernel that grades a notebook: first the lecturer's cells, and then the student's."""

import ast
import json
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from traceback import walk_tb
from typing import Any

import lib
from lib import definitions
from question_study.course import checks
from question_study.course.checks import CORRECT, feedback

BROKEN = "The check itself fails"


class Examiner:
    """It notes each step on a sheet before taking it, so that one which hangs or crashes can be skipped."""

    def __init__(self, shell: Any, sheet: str, skipped: list[str]) -> None:
        self.shell, self.sheet, self.skipped, self.statements = shell, Path(sheet), skipped, 0
        self.checks: dict[str, Callable] = {}  # the lecturer's own
        self.unsolved: set[str] = set()
        self.tried: dict[str, list[Callable]] = defaultdict(list)
        self.run_code, shell.run_code, shell.examiner = shell.run_code, self.run_statement, self
        shell.events.register("post_run_cell", lambda result: self.look(again=True))
        shell.ask_exit = sys.exit  # `exit()` ends a statement, and not the kernel
        shell.showtraceback = shell.display_pub.publish = lambda *_, **__: None
        sys.stdout = sys.stderr = Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115
        vars(lib)["open_study"] = None  # so that nothing is trained

    async def run_statement(self, *arguments: Any, **options: Any) -> None:
        """An error ends one statement and not its cell, as most errors come only from the closed study."""
        self.statements += 1
        if self.begins(str(self.statements)):
            await self.run_code(*arguments, **options)
        self.look(again=False)

    def keep_check(self, name: str, source: str) -> None:
        """Keep a lecturer's cell as a check. It will see their variables and imports as they are now."""
        scope, variables = self.shell.user_ns, dict(self.shell.user_ns)

        def check(answer: Callable) -> None:
            scope.update(variables | {name: answer})
            try:
                statements = definitions.parsed(source).body
                for node, code in zip(statements, definitions.compiled(source), strict=True):
                    if not isinstance(node, ast.Import | ast.ImportFrom):  # it would find a student's module
                        exec(code, scope)
                passed = scope[f"check_{name}"](answer) if f"check_{name}" in scope else None
            except NameError as error:
                *_, (frame, _) = walk_tb(error.__traceback__)
                if frame.f_globals is scope:
                    raise AssertionError(f"{BROKEN}: {error}") from error
                raise
            assert passed is None or passed

        self.checks[name] = check

    def hand_over(self, folder: str, names: list[str]) -> None:
        """The student starts in their own folder, with none of the lecturer's variables or modules."""
        for name, module in [*sys.modules.items()]:
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(self.sheet.parent)):
                del sys.modules[name]
        self.shell.user_module, self.shell.user_ns = self.shell.prepare_user_module()
        sys.modules["__main__"] = self.shell.user_module
        self.shell.init_user_ns()
        os.chdir(folder)
        self.folder, self.unsolved = folder, set(names)
        vars(checks)["feedback"] = lambda answer: self.attempt(answer.__name__, answer)  # their own `check`

    def look(self, again: bool) -> None:
        """Try each new answer, or each one `again`, as a cell may have defined what it needs."""
        for name in sorted(self.unsolved):
            answer = self.shell.user_ns.get(name)
            if callable(answer) and (again or answer not in self.tried[name]):
                self.attempt(name, answer)

    def attempt(self, name: str, answer: Callable) -> str:
        if name not in self.unsolved:
            return CORRECT
        self.tried[name].append(answer)
        verdict = "Not yet. It did not finish."
        if self.begins(f"{name} {self.tried[name].index(answer)}"):
            with chdir(self.folder):
                verdict = feedback(answer, name, self.checks.get(name))
        self.write(name, verdict)
        if verdict == CORRECT:
            self.unsolved.remove(name)
        return verdict

    def begins(self, step: str) -> bool:
        self.write("", step)
        return step not in self.skipped

    def write(self, name: str, text: str) -> None:
        """A line of the sheet is an exercise and its verdict, or no name and a step."""
        with self.sheet.open("a", encoding="utf-8") as file:
            print(json.dumps([name, text]), file=file)
