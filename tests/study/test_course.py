import sys

import numpy as np
import pytest
import torch

from lib.cli import main
from lib.course.checks import feedback
from lib.runs import notebooks
from lib.study.run import find_workspace

LESSONS = notebooks.select()[:8]
# For each notebook, an edit that turns its solution into a mistake that students make.
MISTAKES = {
    "01": ("len(a | b)", "len(a)"),
    "02": ("1 / (distances + 1e-9)", "1 / distances"),
    "03": ("-torch.inf", "0"),
    "04": ("offered.sum(axis=1) + labels.sum(axis=0)", "offered.sum(axis=1)"),
    "05": ("enumerate(ranking, 1)", "enumerate(ranking)"),
    "06": ("svd(vectors,", "svd(vectors - vectors.mean(axis=0),"),
    "07": ("\\d+", "\\d"),
    "08": ("np.abs((signs * differences).mean(axis=1))", "(signs * differences).mean(axis=1)"),
}


def code(path, tag):
    (cell,) = (c for c in notebooks.read(path).cells if c.cell_type == "code" and tag in notebooks.tags(c))
    return cell


def verdict(source):
    exec(source, {"np": np, "torch": torch}, defined := {})
    (function,) = defined.values()
    return feedback(function)


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_check_passes_the_solution_and_fails_the_stub_and_a_mistake(path):
    solution, (right, wrong) = code(path, "solution"), MISTAKES[path.name[:2]]
    assert verdict(solution.source) == "Correct." and solution.metadata.jupyter.source_hidden
    assert verdict(code(path, "stub").source) == "Not solved yet."
    assert right in solution.source
    hint = verdict(solution.source.replace(right, wrong))
    assert hint.startswith("Not yet. ") and "raised" not in hint


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_has_aims_a_summary_and_exercises(path):
    prose = "".join(cell.source for cell in notebooks.read(path).cells if cell.cell_type == "markdown")
    parts = ["You will learn", "Time:", "## Summary", "1. Predict", "2. Implement", "3. Explain"]
    assert sorted(parts, key=prose.index) == parts


def test_the_student_edition_gives_nothing_away_and_keeps_work(tmp_path, monkeypatch):
    assert main(["course", str(tmp_path)]) == 0
    for path in LESSONS:
        given = notebooks.read(tmp_path / "notebooks" / path.name).cells
        hidden = [cell.source for cell in notebooks.read(path).cells if "solution" in notebooks.tags(cell)]
        assert len(hidden) == 3 and not {cell.source for cell in given} & set(hidden)
        assert any("stub" in notebooks.tags(cell) for cell in given) and not any(
            c.get("outputs") for c in given
        )
    (work := tmp_path / "notebooks" / LESSONS[0].name).write_text("my work")
    assert main(["course", str(tmp_path)]) == 0 and work.read_text() == "my work"
    monkeypatch.chdir(tmp_path / "notebooks")
    assert find_workspace() == tmp_path


def test_a_run_in_the_student_edition_leaves_the_stubs_unsolved(tmp_path, workspace, command):
    main(["course", str(tmp_path)])
    (tmp_path / "data").symlink_to(workspace / "data")
    done = command("--only", "07", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "results" / "sample" / "report" / "index.html").read_text(encoding="utf-8")
    assert "Not solved yet." in page and "<details>" not in page


@pytest.mark.parametrize("path", notebooks.select(), ids=lambda path: path.stem)
def test_on_colab_the_first_cell_installs_the_package_and_keeps_torch(path, monkeypatch):
    """Colab itself is stood in for by its module's name."""
    monkeypatch.setitem(sys.modules, "google.colab", object())
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    source, asked = code(path, "colab").source, []
    exec(source.replace("%pip ", "pip(f'''") + "''')", {"pip": asked.append, "input": lambda prompt: "a.whl"})
    assert asked == [f'install --quiet "a.whl" "torch=={torch.__version__}"']
