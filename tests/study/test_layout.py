"""The rules of docs/layout.md."""

import ast
import re

import pytest

from lib.runs import notebooks
from lib.study import definitions
from lib.study.run import PACKAGE
from lib.study.settings import load_settings

MAY_IMPORT = {
    "data": [],
    "training": [],
    "tagging": ["data", "training", "neighbours"],
    "matching": ["data", "training", "neighbours"],
    "study": ["data", "training", "tagging", "matching"],
    "runs": ["data", "training", "study"],
}


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_run_one_way(part):
    source = "".join(path.read_text("utf-8") for path in (PACKAGE / part).rglob("*.py"))
    assert set(re.findall(r"from lib\.(\w+)", source)) <= {part, "errors", "terminal", *MAY_IMPORT[part]}


def test_the_studys_methods_need_only_their_method_cells():
    for number, call, before in definitions._entries().values():
        needed = definitions.needed(before, [call], ["study", *definitions.parameters(number)])
        tags = dict(definitions._code(number))
        assert all("method" in tags[statement] for statement in needed), ast.unparse(call)


@pytest.mark.parametrize(("number", "name"), [("03", "BiLstm"), ("05", "FineTuned"), ("07", "find_misses")])
def test_getting_a_class_or_function_opens_no_run(monkeypatch, number, name):
    monkeypatch.setattr("lib.opening.open_study", None)
    assert definitions.defined(number, name).__name__ == name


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
