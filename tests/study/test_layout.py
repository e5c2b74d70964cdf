"""The rules of docs/layout.md."""

import ast
import re
from pathlib import Path

import pytest
from taught import NOWHERE, without_data

import lib
from lib import definitions
from question_study.runs import notebooks
from question_study.runs.inputs import study_of
from question_study.runs.run import PACKAGE
from question_study.runs.settings import load_settings


def test_lib_reaches_back_to_the_program_in_two_places_only():
    files = Path(lib.__file__).parent.rglob("*.py")
    reaching = {
        path.name
        for path in files
        if re.search(r"question_study\.\w|import question_study", path.read_text("utf-8"))
    }
    assert reaching == {"__init__.py", "__main__.py"}


def test_the_programs_imports_run_one_way():
    """Each folder may import those before it. The readers of a tagger of format 1 come from `legacy`."""
    order = ["files", "models", "runs", "legacy", "sharing", "opening", "serving", "course", "cli"]
    for path in PACKAGE.rglob("*.py"):
        if (home := path.relative_to(PACKAGE).parts[0].removesuffix(".py")) in order:
            source = re.sub("legacy import format_1", "", path.read_text("utf-8"))
            imported = {*re.findall(r"from question_study\.(\w+)", source)} & {*order}
            assert imported <= {*order[: order.index(home) + 1]}, path


def test_every_public_name_resolves():
    assert all(getattr(lib, name) for name in lib.__all__)


def test_method_cells_read_no_data_open_no_model_and_show_nothing(monkeypatch, capsys):
    monkeypatch.setattr("lib.encoders.download", lambda *_: pytest.fail("A model was opened."))
    study = study_of(without_data.run)
    numbers = ["02", "03", "04", "05", "06", "07", "08", "10", "11"]
    found = [key for number in numbers for key in study.executed(number).methods]
    assert sorted(found) == sorted(
        (task, name) for task in definitions.TASKS for name in definitions.names(task)
    )
    assert len(found) > 40 and not capsys.readouterr().out and not NOWHERE.exists()


@pytest.mark.parametrize("path", notebooks.with_pieces(), ids=lambda path: path.stem)
def test_a_notebook_imports_from_the_top_of_lib_and_starts_under_its_own_number(path):
    code = "\n".join(cell.source for cell in notebooks.read(path).cells if cell.cell_type == "code")
    assert {*re.findall(r"^(?:from|import) lib\b\S*", code, re.M)} == {"from lib"} and "globals()" not in code
    assert code.count(f'study.start("{path.name[:2]}")') == 1


def test_every_setting_is_a_parameter_of_a_notebook_that_takes_the_runs_value():
    found = set()
    for path in notebooks.with_pieces():
        (cell,) = (cell for cell in notebooks.read(path).cells if "parameters" in notebooks.tags(cell))
        names = definitions.parameters(path.name[:2])
        assert [line.partition("  #")[0] for line in cell.source.splitlines()] == [
            f'{name} = settings["{name}"]' for name in names
        ]
        found.update(names)
    assert found == set(load_settings("laptop"))


@pytest.mark.parametrize("path", notebooks.with_pieces(), ids=lambda path: path.stem)
def test_no_later_cell_takes_a_parameters_name(path):
    cells = [c for c in notebooks.read(path).cells if c.cell_type == "code"]
    code = ast.parse(
        "\n".join(c.source for c in cells if notebooks.tags(c).isdisjoint({"parameters", "colab"}))
    )
    outer = (
        node for s in code.body if not isinstance(s, ast.FunctionDef | ast.ClassDef) for node in ast.walk(s)
    )
    assigned = {node.id for node in outer if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    assert not assigned & set(definitions.parameters(path.name[:2]))


def test_the_helper_and_the_program_do_not_grow():
    files = [
        file for package in ("lib", "question_study") for file in (PACKAGE.parent / package).rglob("*.py")
    ]
    assert sum(file.read_text("utf-8").count("\n") for file in files) <= 16_648
