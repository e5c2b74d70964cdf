"""Marks, editions and the wheel, as a lecturer with a real class meets them."""

import csv
import json
import re
import runpy
import sys
import tomllib
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import pytest
from nbformat import v4

from lib import StudyError
from question_study.course import exercises
from question_study.course.students import students
from question_study.runs import notebooks
from question_study.runs.run import CHECKOUT

STUB = ("stub", "def twice(n):\n    raise NotImplementedError")
SOLUTION = ("solution", "def twice_solution(n):\n    return 2 * n")
CHECK = ("check", "def check_twice(answer):\n    assert answer(4) == 8, 'Try 4.'")
TAGS_NAMED = "def tags_named(texts, tags):\n    return [[t in x.split() for t in tags] for x in texts]"


def cell(content):
    """From its source, or from a tag and its source. The tag `markdown` is its type instead."""
    tag, source = ("", content) if isinstance(content, str) else content
    if tag == "markdown":
        return v4.new_markdown_cell(source)
    return v4.new_code_cell(source, metadata={"tags": tag.split()})


def save(path, *cells):
    notebooks.write(path, v4.new_notebook(cells=[*map(cell, cells)]))


def marks(ask, folder, *options):
    printed = ask("grade", folder / "in", "--csv", *options)
    return {row["student"]: row for row in csv.DictReader(printed.out.splitlines())}, printed.err


# Each is an exercise to double a number, with a student's cells that solve it.
RIGHT = {
    "star": ["from operator import *", "def star(n): return mul(n, 2)"],
    "helper": ["from helpers import FACTOR", "def helper(n): return FACTOR * n"],
    "imported": ["from helpers import imported"],
    "in_module": ["import helpers\nfrom question_study.course import check\ncheck(helpers.in_module)"],
    "filled": ["def filled(n): return table[n]", "table = {}", "table[4] = 8"],
    "own_file": ["def own_file(n): return n * int(open('two.txt').read())"],
    "spoiled": ["factor = 2\ndef spoiled(n): return factor * n\nfactor = 'a'"],
    "stub_below": ["def stub_below(n): return 2 * n", "def stub_below(n): raise NotImplementedError"],
    "magic": ["%%time\ndef magic(n): return 2 * n"],
    "after_error": ["import lib\nstudy = lib.open_study()\nexit()\ninput()\nafter_error = lambda n: 2 * n"],
    "after_loop": [
        "import time\nwhile True:\n    try: time.sleep(9)\n    except: pass\ndef after_loop(n): return 2 * n"
    ],
    "after_crash": ["import os; os._exit(1)", "def after_crash(n): return 2 * n"],
}
# The same with cells that don't, and what the lecturer is told.
WRONG = {
    "wrong": (["def wrong(n): return n * n", "def wrong(n): raise NotImplementedError"], "Not yet. Try 4."),
    "crashes": (["def crashes(n): os._exit(1)"], "It did not finish."),
    "peeks": (["def peeks(n): return wanted"], "NameError"),
    "syntax": (["def syntax(n) return 2 * n"], "the cell of syntax has a syntax error"),
    "prose": ([("markdown", "def prose(n): return 2 * n")], "which isn't code"),
    "folded": ([("solution", "def folded(n): return 2 * n")], "Not handed in."),
}


def test_an_answer_is_right_if_it_passes_at_any_point_of_the_run(tmp_path, ask):
    lesson = ["from helpers import wanted"]
    for name in RIGHT | WRONG:
        lesson += [
            ("stub", f"def {name}(n): ..."),
            ("check", f"assert {name}(4) == wanted, 'Try 4.'"),
        ]
    save(tmp_path / "notebooks" / "20_own.ipynb", *lesson, "wanted = None")
    (tmp_path / "notebooks" / "helpers.py").write_text("wanted = 8")
    cells = [*RIGHT.values(), *(cells for cells, _ in WRONG.values())]
    save((ada := tmp_path / "in" / "ada") / "20_own.ipynb", *chain(*cells))
    (ada / "helpers.py").write_text("FACTOR = 2\nimported = lambda n: 2 * n\ndef in_module(n): return 2 * n")
    (ada / "two.txt").write_text("2")
    (row,) = marks(ask, tmp_path, f"--notebooks={tmp_path}", "--only=20", "--seconds=5")[0].values()
    assert {name for name, verdict in row.items() if verdict == "Correct."} == {*RIGHT}
    assert all(told in row[name] + row["notes"] for name, (_, told) in WRONG.items()), row
    assert "took over 5 s" in row["notes"] and "ended the kernel" in row["notes"]


def test_a_class_gets_a_row_a_student_for_the_studys_exercises_and_the_lecturers(tmp_path, ask):
    mine, returned = tmp_path / "notebooks", tmp_path / "in"
    reads = "def check_twice(answer):\n    return answer(4) == int(open('eight.txt').read())"
    save(mine / "20_own.ipynb", STUB, SOLUTION, ("check", reads))
    (mine / "eight.txt").write_text("8")
    save(returned / "ada_20_own.ipynb", "open('left.txt', 'w')", "from words import twice", TAGS_NAMED)
    (returned / "ada_words.py").write_text("def twice(n): return n + n")
    save(returned / "=bo" / "20_own.ipynb", "def twice(n): return 9")
    (returned / "=bo" / "eight.txt").write_text("9")
    save(returned / "=bo" / ".ipynb_checkpoints" / "20_own-checkpoint.ipynb", TAGS_NAMED)
    save(returned / "cy" / "essay.ipynb", "print('hello')")
    (returned / "di.ipynb").write_text("[")
    (returned / "ed.zip").touch()
    rows, said = marks(ask, tmp_path, f"--notebooks={mine}")
    assert {name: (row["correct"], row["of"]) for name, row in rows.items()} == {
        "ada": ("2", "13"),
        "'=bo": ("0", "13"),
        "cy": ("0", "13"),
        "di": ("0", "13"),
    }
    assert "essay.ipynb: nothing marks it" in rows["cy"]["notes"] and "not a notebook" in rows["di"]["notes"]
    assert "runs the students' code" in said and "ed.zip" in said and not [*tmp_path.rglob("left.txt")]


@pytest.mark.parametrize(
    ("command", "cells", "told"),
    [
        ("grade", [STUB, SOLUTION, ("check", "def test_twice(answer): assert 0")], "cell 3.*passes any"),
        ("course", [STUB, ("check", "twice(4) == 8")], "cell 2.*passes any"),
        ("course", [STUB, SOLUTION, ("check", "assert twice(4) == 9")], "cell 3.*solution fails"),
        ("grade", [STUB, ("check", "assert twice(4) == len(tagging.train)")], "cell 2.*'tagging'.*closed"),
        ("grade", [STUB, ("check", "assert open('lost.txt').read() == twice(4)")], "cell 2.*lost.txt"),
        ("course", [STUB, ("check", "assert twice(4) = 8")], "cell 2.*SyntaxError"),
        ("course", [("stub", "def twice(n): return n + n"), SOLUTION, CHECK], "cell 1.*stub passes"),
    ],
)
def test_a_check_that_is_broken_or_passes_the_stub_is_refused(tmp_path, ask, command, cells, told):
    save(tmp_path / "notebooks" / "20_own.ipynb", *cells)
    save(tmp_path / "in" / "ada_20_own.ipynb", "def twice(n): return 2 * n")
    place = f"--notebooks={tmp_path}" if command == "grade" else f"--workspace={tmp_path}"
    assert re.search(f"20_own.ipynb, {told}", ask(command, tmp_path / "in", place, code=2).err)
    assert not (tmp_path / "in" / "notebooks").exists()


@pytest.mark.parametrize(
    ("cells", "place"),
    [
        ([STUB[1], SOLUTION[1], CHECK[1]], 1),
        (["def twice(n): pass", "def twice(n): return 2 * n"], 2),
        ([STUB, SOLUTION[1], CHECK], 2),
        ([STUB, SOLUTION, CHECK[1]], 3),
        ([STUB, ("Solutions", "answer = lambda n: 2 * n")], 2),
        ([("markdown", "<details><summary>Answer</summary>It doubles.</details>")], 1),
        ([("markdown", "*Your answer:* It doubles.")], 1),
        ([("stub", "def twice(n):\n    return n + n\n    raise NotImplementedError"), SOLUTION], 1),
    ],
)
def test_a_solution_that_would_reach_the_class_is_refused(tmp_path, ask, monkeypatch, cells, place):
    monkeypatch.setattr(notebooks, "with_pieces", list)  # reading the lessons takes a second
    save(tmp_path / "notebooks" / "20_own.ipynb", *cells)
    said = ask("course", tmp_path / "edition", f"--workspace={tmp_path}", code=2).err
    assert f"20_own.ipynb, cell {place}" in said and not (tmp_path / "edition").exists()


def test_an_edition_has_the_lecturers_stubs_and_names_what_it_leaves_out(tmp_path, ask):
    mine, lesson = tmp_path / "notebooks", notebooks.select()[0]
    edited = notebooks.read(lesson)
    edited.cells += [cell(("stub", "def free(n):\n    total = ...\n    return total"))]
    notebooks.write(mine / lesson.name, edited)
    save(mine / "20_own.ipynb", STUB, SOLUTION, CHECK)
    save(mine / "scratch.ipynb")
    (mine / "filler.txt").touch()
    said = ask("course", tmp_path / "edition", f"--workspace={tmp_path}").out
    given = "".join(path.read_text("utf-8") for path in tmp_path.glob("edition/notebooks/*"))
    assert "def twice(n)" in given and "def free" in given and "_twice" not in given and "twice_" not in given
    assert all(name in said for name in ("scratch.ipynb", "filler.txt", "free"))
    assert "your workspace" in ask("course", tmp_path, f"--workspace={tmp_path}", code=2).err


@pytest.mark.parametrize("below", [[], [SOLUTION], [CHECK]])
def test_a_helper_in_a_stub_is_not_the_exercise(tmp_path, below):
    save(tmp_path / "a.ipynb", ("stub", f"def above(x): return x[..., 0]\n{STUB[1]}\ndef under(): 1"), *below)
    assert [*exercises.in_notebooks([tmp_path / "a.ipynb"])] == ["twice"]


def test_the_wheel_has_the_studys_lessons_whole_and_none_of_a_lecturers_answers(tmp_path, monkeypatch):
    """hatchling is there only during a build, so its base class is stood in for."""
    interface = SimpleNamespace(BuildHookInterface=object)
    monkeypatch.setitem(sys.modules, "hatchling.builders.hooks.plugin.interface", interface)
    packaged = runpy.run_path(str(CHECKOUT / "hatch_build.py"))["packaged"]
    checks = (CHECKOUT / "question_study/course/checks.py").read_text("utf-8")
    wheel = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["tool"]["hatch"]["build"]
    lessons = notebooks.with_pieces()
    assert wheel["targets"]["wheel"]["hooks"]["custom"]["notebooks"] == [path.stem for path in lessons]
    assert all(packaged(path, checks) == json.loads(path.read_bytes()) for path in lessons)

    edited = notebooks.read(lessons[0])
    edited.cells += map(cell, [("stub", "def twice(n): return n + n"), SOLUTION, SOLUTION[1], CHECK])
    edited.cells.append(v4.new_markdown_cell("It is twice as large.", metadata={"tags": ["solution"]}))
    notebooks.write(tmp_path / "edited.ipynb", edited)
    kept = str(packaged(tmp_path / "edited.ipynb", checks))
    assert "closest_overlap_solution" in kept
    assert not any(text in kept for text in ("def twice", "check_twice", "It is twice as large"))


def owners(files):
    """A file is about the exercise of notebook 01 if it has a 1 or that name, and else about that of 02."""
    work = {Path(f"{file}.ipynb"): {"01" if re.search("01|prep", file) else "02"} for file in files}
    return [owner.name for owner in students(work, ["01_data_prep", "02_knn"]).values()]


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (["Week 2/ada/02_knn", "Week 2/bo/notebooks/02_knn"], ["ada", "bo"]),
        (["Week 1/ada/01_data_prep", "Week 2/ada/02_knn", "Week 2/bo/02_knn"], ["ada", "ada", "bo"]),
        (["all/ada_02_knn", "all/bo_01_data_prep"], ["ada", "bo"]),
        (["ada/01_data_prep", "ada/02_knn", "ada/02_knn-Copy1"], ["ada"] * 3),
        (["ada/01", "ada/02", "bo/nlp/mine"], ["ada", "ada", "bo"]),
        (["ada/student-edition/notebooks/02_knn"], ["ada"]),
        (["student_1", "student_2", "student_12"], ["student_1", "student_2", "student_12"]),
        (["liada_410_7003_02_knn", "liada_LATE_410_7002_01_data_prep-1"], ["liada_410"] * 2),
        (["HW_ada_attempt_2026-10-05-09-14-02_02_knn", "HW_bo_attempt_2026-10-05-09-14-02_x"], ["ada", "bo"]),
        (["Ada_7_assignsubmission_file/a/02_knn", "Bo_8_assignsubmission_file/b/02_knn"], ["Ada_7", "Bo_8"]),
    ],
)
def test_a_student_is_found_in_a_wrapper_folder_and_in_a_course_sites_names(files, names):
    assert owners(files) == names


@pytest.mark.parametrize(
    "files",
    [
        ["02_knn", "02_knn (1)"],
        ["Week 2/02_knn", "Week 2/02_knn-1"],
        ["ada_02_knn", "02_knn"],
        ["ada_02_knn", "ada_02_knn (1)", "bo_02_knn"],
        ["ada_02_knn", "ada_02_knn_second_try"],
        ["ada_01", "ada_02"],
        ["ada/02_knn", "Ada (1)/02_knn"],
        ["ada/attempt 1/02_knn", "ada/attempt 2/02_knn", "bo/02_knn"],
        ["HW_ada_attempt_2026-10-05-09-14-02_02_knn", "HW_ada_attempt_2026-10-06-21-40-51_02_knn"],
        ["red/ada/02_knn", "red/bo/02_knn", "blue/cy/02_knn"],
        ["red/ada/02_knn", "blue/bo/02_knn"],
        ["red/ada", "red/bo", "blue/cy"],
        ["Section A/ada_02_knn", "Section B/bo_02_knn"],
    ],
)
def test_attempts_copies_and_sections_that_leave_a_student_unclear_are_refused(files):
    with pytest.raises(StudyError, match="Whose work"):
        owners(files)
