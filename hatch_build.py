"""Puts the study's notebooks into the wheel. A lecturer hands the wheel out, so their own exercises stay out of it."""

import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def packaged(path: Path, checks: str) -> dict[str, Any]:
    """A lesson without the stubs, solutions and checks that the study didn't set. `checks` is the study's checks.py."""
    notebook = json.loads(path.read_bytes())

    def tagged(cell: dict[str, Any], *tags: str) -> bool:
        return any(tag in tags for tag in cell["metadata"].get("tags", ()))

    def is_the_studys(cell: dict[str, Any]) -> bool:
        names = re.findall(r"^def (\w+?)(?:_solution)?\(", "".join(cell["source"]), re.M)
        return bool(names) and all(f"def check_{name}(" in checks for name in names)

    # A lesson with exercises has two written answers. With any other number, they can't be told from a lecturer's.
    written = [cell for cell in notebook["cells"] if cell["cell_type"] != "code" and tagged(cell, "solution")]
    keeps_written = len(written) == 2 and any(map(is_the_studys, notebook["cells"]))

    def is_kept(cell: dict[str, Any]) -> bool:
        if cell in written:
            return keeps_written
        if tagged(cell, "stub", "solution") or re.search(
            r"^def \w+_solution\(", "".join(cell["source"]), re.M
        ):
            return is_the_studys(cell)
        return not tagged(cell, "check")

    return notebook | {"cells": [*filter(is_kept, notebook["cells"])]}


class Notebooks(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = TemporaryDirectory()
        checks = Path(self.root, "question_study/course/checks.py").read_text("utf-8")
        for name in self.config["notebooks"]:
            notebook = packaged(Path(self.root, "notebooks", f"{name}.ipynb"), checks)
            text = json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"
            Path(self.scratch.name, f"{name}.ipynb").write_text(text, "utf-8")
        build_data["force_include"][self.scratch.name] = "lib/bundled/notebooks"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
