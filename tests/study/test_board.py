"""What happens when a reader edits a method, changes a setting, or brings a method of their own."""

import re
import shutil
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from nbformat import v4
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from taught import defined

import lib
from lib import definitions, plots, records, storage
from lib.definitions import NOTEBOOKS
from question_study.models.linear import Linear
from question_study.runs import beginning, notebooks
from question_study.runs.planning import Plan, Request
from question_study.runs.run import SAMPLE
from question_study.runs.status import STATUS_VARIABLE

Prior = defined("02", "Prior")


Plain = types.new_class(
    "Plain",
    exec_body=lambda members: members.update(
        fit=Prior.fit, probabilities=Prior.probabilities, __module__="__main__"
    ),
)


@pytest.fixture
def opened(tmp_path):
    """Opens one run again and again, as new kernels would."""
    (vectors := tmp_path / "vectors.txt").write_text("python 1 0\njava 0 1\n0 1 1\n")
    changes = ["questions=200", "network_epochs=1", "lstm_batch=64", "lstm_width=4"]
    (
        run := Plan(Request(tmp_path, profile="sample", vectors=vectors, changes=changes)).prepare()
    ).sources.pop("pairs")
    run.save()
    return lambda: lib.open_study(workspace=tmp_path)


def recorded(study):
    files = [*study.run.folder.glob("*.csv"), *study.run.folder.glob("predictions/*")]
    return {path.name: path.read_bytes() for path in files}


def entries(study):
    return {path: path.stat().st_mtime_ns for path in study.store.entries("tagger")}


def test_a_changed_setting_gives_a_variant_beside_the_recorded_row(opened):
    study = opened()
    original, before = study.tagging.scores("lstm-max"), recorded(study)
    study.settings["lstm_width"] = 8
    both = study.tagging.scores("lstm-max")
    assert both.index.tolist() == ["lstm-max", "lstm-max (variant: width=8)"]
    assert both["bce"].iloc[0] == original["bce"].item() != both["bce"].iloc[1]
    assert both["model"].str[:5].tolist() == ["1 x 4", "1 x 8"] and recorded(study) == before

    cached, later = entries(study), opened()
    later.settings["lstm_width"] = 8
    assert later.tagging.scores("lstm-max")["bce"].equals(both["bce"]) and entries(later) == cached
    again = opened().tagging
    assert again.scores("lstm-max").index.equals(both.index)
    again.forget("lstm-max")
    assert opened().tagging.scores("lstm-max").index.tolist() == ["lstm-max"] and recorded(study) == before


def test_a_variant_is_not_recorded_even_where_no_original_is(opened):
    study = opened()
    assert study.tagging.run("linear", Linear(epochs=1)).index.tolist() == ["linear (variant: epochs=1)"]
    assert not recorded(study)
    study.tagging.run("linear", Linear(epochs=2))
    assert list(study.tagging.leaderboard("linear")) == ["linear", "linear (variant: epochs=1)"]
    assert "tagging-linear-0.npz" in recorded(study)


def test_edited_code_is_a_variant_and_each_edit_has_its_own_label(opened):
    tagging = opened().tagging
    tagging.scores("prior")
    for power in (2, 3):

        class Edited(Prior):
            exponent = power

            def probabilities(self, questions):
                return super().probabilities(questions) ** self.exponent

        Edited.__name__ = "Prior"
        table = tagging.run("prior", Edited())
    assert (
        table["bce"].nunique() == 3 and table.index[1:].str.startswith("prior (variant: Prior edited").all()
    )


def test_a_saved_edit_of_a_notebook_replaces_a_row_only_through_the_runner(
    opened, save_edit, monkeypatch, tmp_path
):
    study = opened()
    study.tagging.scores("linear")
    before = recorded(study)
    save_edit("Linear(epochs=2,", "Linear(epochs=1,")
    assert opened().tagging.scores("linear").index.tolist() == ["linear", "linear (variant: epochs=1)"]
    assert recorded(study) == before
    beginning.begin(study.run, whole=False)
    assert Path(f"{study.run.folder}.previous", "tagging.csv").read_bytes() == before["tagging.csv"]
    monkeypatch.setenv(STATUS_VARIABLE, str(tmp_path / "status"))
    assert opened().tagging.scores("linear").index.tolist() == ["linear"] and recorded(study) != before
    with pytest.raises(lib.StudyError, match="builds another linear than its `method` cells"):
        opened().tagging.run("linear", Linear(epochs=5))


@pytest.fixture
def save_edit(monkeypatch, tmp_path):
    """Edits the packaged notebook 02, as JupyterLab's autosave does in a checkout."""

    def forget():
        for remembered in (definitions.method_cells, definitions._entries):
            remembered.cache_clear()

    def save(old, new, cell_before="pass"):
        notebook = notebooks.read(NOTEBOOKS / "02_knn.ipynb")
        (n,) = (n for n, cell in enumerate(notebook.cells) if old in cell.source)
        notebook.cells[n].source = notebook.cells[n].source.replace(old, new)
        notebook.cells.insert(n, v4.new_code_cell(cell_before))
        shutil.copytree(NOTEBOOKS, tmp_path / "notebooks", dirs_exist_ok=True)
        notebooks.write(tmp_path / "notebooks" / "02_knn.ipynb", notebook)
        monkeypatch.setattr(definitions, "NOTEBOOKS", tmp_path / "notebooks")
        forget()

    yield save
    forget()


LINEAR = 'tagging.run("linear", Linear(epochs=2, seed=seed))'


def test_what_is_saved_after_the_run_was_made_reaches_no_file(opened, save_edit):
    opened()
    save_edit(LINEAR, 'tagging.run("linear", Linear(epochs=1))\ntagging.run("mine", Linear(epochs=3))')
    study = opened()
    edited, mine = study.tagging.scores("linear", "mine").index
    assert edited.startswith("linear (variant") and mine == "mine" and not recorded(study)


@pytest.mark.parametrize(
    "cell",
    [
        "budget.update(epochs=7)",
        "with np.errstate():\n    budget = {'epochs': 7}",
        "try:\n    budget = {'epochs': 7}\nfinally:\n    pass",
        "if budget:\n    %time budget['epochs'] = 7",
        "%matplotlib inline\n%time budget = {'epochs': 7}",
    ],
)
def test_a_method_by_name_is_the_one_that_its_cells_build(opened, save_edit, cell):
    save_edit(LINEAR, f"budget = {{'epochs': 1}}\n{cell}\n" + 'tagging.run("linear", Linear(**budget))')
    main = sys.modules["__main__"]
    assert opened().tagging.method("linear").epochs == 7 and sys.modules["__main__"] is main


def test_a_cell_magic_runs_and_a_helper_from_another_cell_needs_the_tag(opened, save_edit):
    imports = "from question_study.models.linear import Linear"
    save_edit(f"{imports}\n\n{LINEAR}", f'%%time\n{imports}\ntagging.run("linear", Linear(epochs=7))')
    assert opened().tagging.method("linear").epochs == 7
    save_edit("Linear(epochs=2,", "Linear(epochs=few(),", "def few():\n    return 7")
    with pytest.raises(lib.StudyError, match=r"Notebook 02, as it was last saved.*'few'.*tagged `method`"):
        opened().tagging.method("linear")
    assert opened().tagging.run("linear", Linear(epochs=8)).index.item().startswith("linear (variant")


def test_a_variant_has_its_settings_and_its_paired_difference_and_is_never_taken_for_the_original(opened):
    tagging = opened().tagging
    original, label = tagging.recall("knn-1"), "knn-1 (variant: k=64)"
    table = tagging.run("knn-1", tagging.method("knn-1").but(k=64))
    difference = f"{tagging.recall('knn-1') - original:+}"
    assert table["settings"].to_dict() == {"knn-1": "k=1", label: "k=64"}
    assert table["against the original"].dropna().to_dict() == {label: difference}
    sentence = tagging.compare(label, "knn-1")
    assert sentence.startswith(f"`{label}`") and sentence.endswith(f"`knn-1`: {difference}.")
    assert tagging.recall("knn-1 (original)").low == original.low != tagging.recall(label).low
    assert tagging.best_of("knn-1") == tagging.trial("knn-1", tagging.method(label), size=99).label == label
    assert label in tagging.caption("knn-1")
    with pytest.raises(lib.StudyError, match="Only the predictions"):
        tagging.fitted("knn-1 (original)")


def test_the_summary_and_the_curves_of_a_lesson_name_a_variant(opened, capsys):
    cells = [
        cell._replace(source=cell.source.replace("k=1))", "k=64))").replace("k=16))", "k=8))"))
        for cell in definitions.code_cells(NOTEBOOKS / "02_knn.ipynb")
        if "method" in cell.tags or re.search("^(seed|neighbours|sizes|chosen) = ", cell.source, re.M)
    ]
    cells.insert(0, definitions.Cell(0, "from lib import say", set()))
    lesson = definitions.execute("02", cells, opened(), runs_methods=True).module
    said = capsys.readouterr().out
    assert {label for label, _ in lesson.curves} == {"prior", "knn-16 (variant: k=8)", "linear"}
    assert lesson.chosen not in ("knn-1", "knn-16") and f"on validation data is `{lesson.chosen}`" in said


def test_a_variants_vote_is_not_given_to_the_original(opened):
    (tagging := opened().tagging).scores("knn-4")
    tagging.run("knn-4", tagging.method("knn-4").but(k=2))
    with pytest.raises(lib.StudyError, match="Only the predictions"):
        tagging.recall("knn-4 (original)", vote=True)


def test_a_piece_has_the_originals_that_the_runner_made(opened, monkeypatch, tmp_path):
    beginning.begin(opened().run, whole=True)
    with monkeypatch.context() as under_runner:
        under_runner.setenv(STATUS_VARIABLE, str(tmp_path / "status"))
        opened().piece("11").tagging.run("a", Linear(epochs=1))
    board = opened().piece("11").tagging
    assert board.run("a", Linear(epochs=3)).index.tolist() == ["a", "a (variant: epochs=3)"]
    board.run("a", Linear(epochs=1))
    assert board.label_of("a") == "a" and not recorded(board.study)


def test_an_earlier_kernels_method_does_not_make_this_one_edited(opened):
    opened().tagging.run("mine", Linear(epochs=1))
    (study := opened()).tagging.scores("prior")
    assert not study.is_edited


def test_a_method_that_cannot_be_cached_keeps_one_row(opened):
    tagging = opened().tagging

    class Peeking(Prior):
        def fit(self, train, validation=None):
            return super().fit(tagging.train)

    with pytest.warns(lib.StudyWarning, match="not cached"):
        tables = [tagging.run("mine", Peeking()) for _ in range(2)]
    assert tables[1].index.tolist() == ["mine"]


def test_a_cleared_result_is_computed_again(opened):
    first = (tagging := opened().tagging).run("mine", Linear(epochs=1))["train_seconds"].item()
    assert opened().tagging.run("mine", Linear(epochs=1))["train_seconds"].item() == first
    tagging.store.clear("tagger-mine")
    assert opened().tagging.run("mine", Linear(epochs=1))["train_seconds"].item() != first


def test_an_edit_of_the_stop_list_keeps_the_finished_results(opened, monkeypatch):
    (study := opened()).tagging.scores("prior", "linear")
    before = recorded(study)["tagging.csv"]
    with monkeypatch.context() as edited:
        edited.setattr(lib.text, "STOP_WORDS", lib.text.STOP_WORDS | {"zzz"})
        assert opened().tagging.label_of("linear").startswith("linear (variant: lib edited")
    assert opened().tagging.label_of("linear") == "linear"
    monkeypatch.setattr(lib.text, "STOP_WORDS", lib.text.STOP_WORDS | {"zzz"})
    beginning.begin(study.run, whole=True)
    assert Path(f"{study.run.folder}.previous", "tagging.csv").read_bytes() == before and not recorded(study)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("class Prior(Tagger):", 'import os\n\n\nclass Prior(Tagger):\n    """Counts."""\n    # A comment.'),
        ("size=(8, 2.8)", "size=(8, 4)"),
    ],
)
def test_a_harmless_edit_computes_nothing(opened, save_edit, old, new):
    (study := opened()).tagging.scores("prior", "linear")
    cached = entries(study)
    save_edit(old, new)
    assert opened().tagging.scores("prior", "linear").index.tolist() == ["prior", "linear"]
    assert entries(study) == cached


def test_a_stored_result_needs_no_torch_and_a_computed_one_has_no_denormals(opened, tmp_path):
    opened().tagging.scores("linear")
    script = f"""
import sys, lib
study = lib.open_study(workspace={str(tmp_path)!r})
study.tagging.scores("linear")
assert "torch" not in sys.modules
found = study.cached("halved", lambda least: {{"half": least / 2}}, sys.float_info.min)
assert found["half"].tobytes() == bytes(8)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_conflict_markers_in_a_notebook_are_named(opened, save_edit, tmp_path, ask):
    save_edit(LINEAR, LINEAR)
    (path := tmp_path / "notebooks" / "13_mpnet_and_rivals.ipynb").write_text(
        "{\n<<<<<<< HEAD\n=======\n>>>>>>> b\n}"
    )
    for arguments in (
        ["--only=02", "--profile=sample"],
        ["learn", f"--questions={SAMPLE / 'Questions.csv'}", "--name=a"],
    ):
        assert (
            f"{path} holds Git's conflict markers" in ask(*arguments, f"--workspace={tmp_path}", code=2).err
        )


def test_records_are_read_under_their_lock(opened):
    folder = (study := opened()).run.folder
    for read in (lambda: records.read(folder), study.tagging.originals.records):
        with ThreadPoolExecutor() as pool, storage.lock(records.path(folder)):
            reading = pool.submit(read)
            assert not wait([reading], timeout=0.2).done
        assert reading.result()


def test_a_plain_object_is_copied_and_cached(opened):
    tagging, plain = opened().tagging, Plain()
    tagging.run("plain", plain)
    cached = entries(tagging.study)
    opened().tagging.run("plain", plain)
    assert not vars(plain) and len(cached) == 1 and entries(tagging.study) == cached


def start(study, **parameters):
    """As notebook 03 does, after its `parameters` cell has set these."""
    exec('study.start("03")', {"study": study, **parameters})


def test_a_runs_own_settings_cannot_be_changed_by_hand(opened, monkeypatch, tmp_path):
    with pytest.raises(lib.StudyError, match="`parameters` cell"):
        opened().run.settings["seed"] = 1
    monkeypatch.setenv(STATUS_VARIABLE, str(tmp_path / "status"))
    with pytest.raises(lib.StudyError, match="use --set"):
        start(opened(), lstm_width=8)


def test_a_variant_names_a_setting_of_its_vectors(opened):
    (study := opened()).settings["word2vec_epochs"] = 1
    assert study.tagging.label_of("dense-word2vec") == "dense-word2vec (variant: reader__vectors__epochs=1)"


def test_other_splits_are_not_shown_beside_the_runs_own(opened):
    study = opened()
    study.tagging.scores("prior")
    study.settings["questions"] = 100
    assert study.tagging.scores("prior")["n_train"].to_dict() == {"prior (variant: questions=100)": 80}


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("lstm_widht", 8, "Did you mean lstm_width"),
        ("lstm_width", 0, "at least 1"),
        ("lstm_width", 2.5, "whole"),
    ],
)
def test_a_bad_setting_is_refused_where_it_is_made(opened, setting, value, message):
    with pytest.raises(lib.StudyError, match=message):
        opened().settings[setting] = value


def test_a_parameter_becomes_a_setting_unless_papermill_passed_a_number_as_text(opened):
    start(study := opened(), repair_rate=2e-5)
    assert study.tagging.method("lstm-max").rate == 2e-5
    with pytest.raises(lib.StudyError, match="must be a number"):
        start(study, repair_rate="2e-5")


def test_a_readers_pipeline_is_cached_and_ranked_in_its_own_colour_but_reaches_no_file(opened):
    def enter():
        tagging = opened().tagging
        tagging.run("linear-svm", make_pipeline(TfidfVectorizer(), OneVsRestClassifier(LinearSVC())))
        tagging.run("fussy", tagging.method("knn-1").but(k=999))
        tagging.record("learning_curves", pd.DataFrame([{"method": "linear-svm", "n_train": 9}]))
        return tagging

    tagging = enter()
    cached = entries(tagging.study)
    assert not recorded(tagging.study) and entries(enter().study) == cached
    scores = tagging.leaderboard("prior")
    assert list(scores) == ["prior", "linear-svm"] and scores["linear-svm"].value > scores["prior"].value
    assert plots.colour("linear-svm") not in [*plots.FAMILIES, plots.colour("another")]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda questions: questions.labels, "not given the labels"),
        (lambda questions: np.zeros(len(questions)), "in the shape"),
        (lambda questions: np.full((len(questions), len(questions.tags)), np.nan), "not finite"),
    ],
)
def test_a_method_that_peeks_or_answers_nonsense_is_refused(opened, answer, message):
    class Mine:
        def fit(self, train, validation):
            return self

        def probabilities(self, questions):
            assert "tags" not in questions.table
            return answer(questions)

    tagging = opened().tagging
    with pytest.raises(lib.StudyError, match=message):
        tagging.run("mine", Mine())
    assert list(tagging.leaderboard("prior")) == ["prior"]


def test_several_seeds_train_several_times_and_the_first_repeats(opened, tmp_path):
    one = opened()
    one.run.settings, one.run.name = one.run.settings | {"seeds": 3}, "three"
    one.run.save()
    three = opened().tagging
    assert len(three.results("prior")) == 1
    assert len({result.rows[0]["bce"] for result in three.results("linear")}) == 3
    assert three.results("linear")[0].metadata == one.tagging.results("linear")[0].metadata
    rows = records.read_table(three.folder, "tagging").query("method == 'linear'")
    assert rows["seed"].tolist() == [0, 0, 1, 1, 2, 2]
