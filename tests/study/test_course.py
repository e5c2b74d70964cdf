import re
import sys

import numpy as np
import pytest
import torch
from taught import defined

from question_study.cli.main import main
from question_study.course.checks import CHECKS, feedback
from question_study.runs import notebooks
from question_study.runs.run import find_workspace

LESSONS = [path for path in notebooks.select() if path.stem != "09_ask"]
# For each exercise, edits that turn its solution into mistakes that students make.
MISTAKES = {
    "closest_overlap": [("len(a | b)", "len(a)"), ("max(", "min("), ("len(a | b)", "(len(a) + len(b))")],
    "weighted_shares": [
        ("1 / (distances + 1e-9)", "1 / distances"),
        ("1 / (distances + 1e-9)", "1 / (distances**2 + 1e-9)"),
        ("weights.sum(axis=1, keepdims=True)", "weights.sum(axis=0, keepdims=True)"),
        ("weights.sum(axis=1, keepdims=True)", "weights.sum(axis=1)"),
        ("labels).sum(axis=1)", "labels).sum(axis=2)"),
        ("weights[..., None]", "weights[:, None]"),
    ],
    "tags_named": [("map(set, map(str.split, texts))", "texts"), (", float)", ", float).T")],
    "attention_pool": [
        ("-torch.inf", "0"),
        ("softmax(dim=1)", "softmax(dim=0)"),
        ("softmax(dim=1)", "flatten().softmax(dim=0).view(is_word.shape)"),
        ("~is_word", "~is_word[0]"),
        ("sum(dim=1)", "sum(dim=(0, 1))[None]"),
    ],
    "mean_and_max": [
        (".clamp(min=1)", ""),
        ("masked_max(states, is_word)", "(states * is_word[..., None]).max(dim=1).values"),
        ("is_word.sum(dim=1, keepdim=True).clamp(min=1)", "states.shape[1]"),
        ("], dim=1)", "], dim=0)"),
    ],
    "thresholds_per_tag": [
        ("offered.sum(axis=1) + labels.sum(axis=0)", "offered.sum(axis=1)"),
        ("offered.sum(axis=1) + labels.sum(axis=0)", "labels.sum(axis=0)"),
        ("labels.sum(axis=0)", "labels.sum()"),
        (">=", ">"),
        ("argmax(axis=0)", "argmax(axis=1)"),
    ],
    "freeze_lowest": [("[:count]", "[-count:]"), ("[:count]", "[: count + 1]"), ("_(False)", " = False")],
    "fuse_rankings": [
        ("(ranking, 1)", "(ranking)"),
        ("reverse=True", "reverse=False"),
        ("points.get(item, 0) + ", ""),
    ],
    "remove_components": [
        ("svd(vectors,", "svd(vectors - vectors.mean(axis=0),"),
        (".Vh[:k]", ".Vh.T[:k]"),
        (".Vh[:k]", ".Vh[k - 1 : k]"),
        (".Vh[:k]", ".Vh[::-1][:k]"),
    ],
    "differs_in_numbers": [("\\d+", "\\d"), ("set(", "list("), ("!=", ">")],
    "threshold_for_precision": [
        ("confidence >= cut", "confidence > cut"),
        (">= precision", "> precision"),
        ("min(enough", "max(enough"),
        ("np.inf", "1"),
    ],
    "sign_flip_p_value": [
        ("np.abs((signs * differences).mean(axis=1))", "(signs * differences).mean(axis=1)"),
        ("axis=1", "axis=0"),
        ("(5000, len(differences))", "(5000, 1)"),
        ("- 1e-12", "+ 1e-12"),
        ("return ", "return np.nan if differences.any() else "),
    ],
}


def cells(path, tag):
    return [c for c in notebooks.read(path).cells if c.cell_type == "code" and tag in notebooks.tags(c)]


SOLUTIONS = {
    re.search(r"def (\w+)_solution", cell.source)[1]: cell.source.replace("_solution", "")
    for path in LESSONS
    for cell in cells(path, "solution")
}


def verdict(source):
    exec(source, {"np": np, "torch": torch, "masked_max": defined("03", "masked_max")}, made := {})
    (function,) = made.values()
    return feedback(function)


@pytest.mark.parametrize("name", CHECKS)
def test_a_check_passes_the_solution_and_fails_every_mistake(name):
    assert verdict(SOLUTIONS[name]) == "Correct."
    for right, wrong in MISTAKES[name]:
        assert right in SOLUTIONS[name]
        assert verdict(SOLUTIONS[name].replace(right, wrong)).startswith("Not yet. "), wrong


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_running_a_folded_solution_leaves_the_readers_answer_alone(path):
    for stub, solution in zip(cells(path, "stub"), cells(path, "solution"), strict=True):
        exec(f"{stub.source}\n{solution.source}", {"torch": torch}, made := {})
        assert (
            feedback(next(iter(made.values()))) == "Not solved yet."
            and solution.metadata.jupyter.source_hidden
        )


@pytest.mark.parametrize("path", notebooks.with_pieces(), ids=lambda path: path.stem)
def test_as_slides_each_step_stands_alone_and_no_answer_shows(path):
    kinds = [(cell, cell.metadata.slideshow.slide_type) for cell in notebooks.read(path).cells]
    assert all(kind == "skip" for cell, kind in kinds if "solution" in notebooks.tags(cell))
    assert all(kind == "skip" for cell, kind in kinds if "Not solved yet" in str(cell.get("outputs")))
    assert all(kind != "-" for cell, kind in kinds if cell.cell_type == "markdown")
    assert sum(kind == "slide" for _, kind in kinds) >= 5


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_has_aims_a_summary_and_exercises(path):
    prose = "".join(cell.source for cell in notebooks.read(path).cells if cell.cell_type == "markdown")
    parts = [
        "You will learn",
        "Time:",
        "## Summary",
        "1. Predict",
        "2. Implement",
        "3. Explain",
        "## Further reading",
    ]
    assert sorted(parts, key=prose.index) == parts and prose.count("*Your answer:*") == 2


def test_the_student_edition_gives_nothing_away_and_keeps_work(tmp_path, monkeypatch):
    assert main(["course", str(tmp_path)]) == 0
    for path in LESSONS:
        given = notebooks.read(tmp_path / "notebooks" / path.name).cells
        hidden = [cell.source for cell in notebooks.read(path).cells if "solution" in notebooks.tags(cell)]
        assert len(hidden) >= 3 and not {cell.source for cell in given} & set(hidden)
        assert any("stub" in notebooks.tags(cell) for cell in given) and not any(
            c.get("outputs") for c in given
        )
    for path in notebooks.select(profile="thorough"):
        assert notebooks.read(tmp_path / "notebooks" / path.name).cells == notebooks.read(path).cells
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


@pytest.mark.parametrize("path", notebooks.with_pieces(), ids=lambda path: path.stem)
def test_on_colab_the_first_cell_installs_the_package_and_hides_no_prompt(path, monkeypatch):
    """Colab itself is stood in for by its module's name."""
    monkeypatch.setitem(sys.modules, "google.colab", object())
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    source, asked = cells(path, "colab")[0].source, []
    exec(source.replace("%pip ", "pip(f'''") + "''')", {"pip": asked.append, "input": lambda prompt: "a.whl"})
    assert asked == ['install "a.whl"']
