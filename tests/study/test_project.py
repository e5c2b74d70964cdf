"""A student's own notebook, sweep and table."""

import pandas as pd
import pytest
from nbformat import v4

import lib
from lib import display, records
from question_study import project
from question_study.runs import notebooks, own, report
from question_study.runs.run import stored_run

MINE = """
from dataclasses import dataclass
import numpy as np
import lib

@dataclass
class Shifted(lib.Tagger):
    shift: int = 0
    seed: int = 0
    model = "50% of a_prior"

    def fit(self, train, validation=None):
        self.shares_ = np.roll(train.labels.mean(axis=0), self.shift)
        return self

    def probabilities(self, questions):
        return np.tile(self.shares_, (len(questions), 1))

study = lib.open_study()
tagging = study.tagging
"""


def write(path, *sources, tags=()):
    notebooks.write(
        path, v4.new_notebook(cells=[v4.new_code_cell(s, metadata={"tags": [*tags]}) for s in sources])
    )


@pytest.fixture
def scope(tmp_path, monkeypatch):
    monkeypatch.setenv("QUESTION_STUDY_WORKSPACE", str(tmp_path))
    exec(MINE, made := {"__name__": "__main__"})
    return made


def test_a_readers_method_gets_variants_and_a_curve(scope, tmp_path):
    tagging = scope["tagging"]
    for shift in (0, 2, 9, 2):
        table = tagging.run("mine", scope["Shifted"](shift))
    assert table.index.tolist() == ["mine", "mine (variant: shift=2)", "mine (variant: shift=9)"]
    assert table["recall_at_5"]["mine"] == pytest.approx(tagging.recall("prior").value)
    ax = project.draw_sweep(tagging, "mine", "shift")
    assert ">shift<" in (tmp_path / "figures/sample/edited/sweep_mine-shift.svg").read_text()
    recalls = tagging.scores("mine", split="validation")["recall_at_5"].tolist()
    assert ax.lines[0].get_xydata().T.tolist() == [[0, 2, 9], pytest.approx(recalls)]
    ax.set(xlabel="places moved")
    ax.figure.savefig(tmp_path / "mine.svg")
    assert "places moved" in (tmp_path / "mine.svg").read_text()
    with pytest.raises(lib.StudyError, match="no setting rate"):
        project.draw_sweep(tagging, "mine", "rate")


def test_a_sweep_outlives_the_kernel_until_it_is_forgotten(scope):
    for shift in (0, 2, 9):
        scope["tagging"].run("mine", scope["Shifted"](shift))
    tagging = lib.open_study().tagging
    assert "shift=9" in project.table(tagging, "mine")
    project.draw_sweep(tagging, "mine", "shift")
    assert tagging.run("mine", scope["Shifted"](9))["settings"].to_dict() == {
        "mine": "shift=0",
        "mine (variant: shift=2)": "shift=2",
        "mine (variant: shift=9)": "shift=9",
    }
    tagging.forget("mine (variant: shift=2)")
    assert [*tagging.shown("mine")] == ["mine", "mine (variant: shift=9)"]
    assert tagging.method("mine").shift == 9
    tagging.forget("mine")
    assert tagging.run("mine", scope["Shifted"](9)).index.tolist() == ["mine"]


def test_a_table_counts_its_seeds_and_escapes_its_text(scope):
    (tagging := scope["tagging"]).study.settings["seeds"] = 3
    tagging.run("mine", scope["Shifted"]())
    assert tagging.scores("mine")["seeds"].item() == 3 and "seed" not in tagging.scores("mine")
    latex, markdown = (project.table(tagging, form=form) for form in ("latex", "markdown"))
    assert r"50\% of a\_prior" in latex and r"\toprule" in latex and r"50% of a\_prior" in markdown
    assert f"| 3       | {tagging.recall('mine')}" in markdown


def test_a_table_gives_any_score_and_the_difference_in_it(scope):
    tagging, matching = scope["tagging"], scope["study"].matching
    for shift in (0, 2):
        tagging.run("mine", scope["Shifted"](shift))
    for score in ("f1_at_5", "precision_at_5", "precision_at_1", "bce", "macro_recall_at_5"):
        first, second = tagging.scores("mine")[score]
        table = project.table(tagging, score=score)
        assert f"| {first:.3f} " in table and f"| {second - first:+.3f} " in table
        assert ("interval" in table) == (" to " in table) == (score != "macro_recall_at_5")
    mrr = matching.scores("tfidf")["mrr"]["pairs", "tfidf"]
    table = project.table(matching, "tfidf", score="mrr", protocol="pairs")
    assert "Test mrr under pairs (95% interval)" in table and f"| {mrr:.3f} (" in table
    with pytest.raises(lib.StudyError, match=r"no score f1\. It has .*f1_at_5"):
        project.table(tagging, score="f1")
    with pytest.raises(lib.StudyError, match="must be report or pairs or clusters"):
        project.table(matching, "tfidf", protocol="pair")


def test_a_long_column_name_may_wrap_and_the_cells_stay_as_they_are(scope):
    page = display._table(pd.DataFrame({"recall_at_5": ["read_csv $x$"]}))
    assert ">recall_<wbr>at_<wbr>5<" in page and ">read_csv $x$<" in page and "mathjax_ignore" in page


@pytest.mark.parametrize("tags", [(), ("method",)])
def test_train_finds_a_method_in_a_notebook_of_ones_own(tmp_path, ask, tags):
    write(
        tmp_path / "notebooks" / "project.ipynb", MINE, 'tagging.run("mine", Shifted(1))', "1 / 0", tags=tags
    )
    assert "mine, seed 0: in the cache" in ask("train", "mine", f"--workspace={tmp_path}").out
    assert len([*tmp_path.glob("data/cache/tagger-mine-*/")]) == 1


def test_which_notebooks_are_ones_own(tmp_path):
    for name in ("02_knn", "02_knn-Copy1", "20_mine", "Untitled"):
        write(tmp_path / f"{name}.ipynb")
    assert own.split_off(tmp_path, None) == ([tmp_path / "20_mine.ipynb"], None)
    assert own.split_off(tmp_path, "02,20") == ([tmp_path / "20_mine.ipynb"], "02")
    assert own.split_off(tmp_path, "Untitled.ipynb") == ([tmp_path / "Untitled.ipynb"], "")


def test_run_executes_it_beside_its_files_and_records_nothing(tmp_path, ask):
    variant = 'tagging.run("prior", Shifted(1))'
    write(tmp_path / "notebooks" / "20_mine.ipynb", MINE, variant, "print(open('beside.txt').read())")
    (tmp_path / "notebooks" / "beside.txt").write_text("A private line.")
    ask("--only=20", f"--workspace={tmp_path}")
    run = stored_run(tmp_path, "sample")
    page = (run.folder / "report" / "index.html").read_text("utf-8")
    assert "A private line." in page and "prior (variant" in page and "chdir" not in page
    assert "A private line." not in report.page(run, with_data=False)
    assert records.read_table(run.folder, "tagging").empty
