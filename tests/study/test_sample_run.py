"""The whole study on the sample, through the command line, and what can be done with the finished run."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import nbformat
import numpy as np
import pandas as pd
import pytest
import torch
from expected import assert_as_expected
from PIL import Image
from safetensors.numpy import load_file, save
from taught import defined, executed

import lib
from lib.display import inline
from question_study.cli.main import main
from question_study.runs import manifest, notebooks, report
from question_study.runs.run import CHECKOUT, SAMPLE, stored_run
from question_study.sharing import accepting, publish

CLAIMS = [claim for claims in defined("08", "CLAIMS").values() for claim in claims]
REPORT_WIDTH = 896  # pixels that a figure gets on a laptop's screen
PAIRS = SAMPLE / "quora_duplicate_questions.tsv"
COLUMNS = {
    "tagging": "method model n_train seed split recall_at_5 precision_at_5 f1_at_5 macro_recall_at_5 "
    "precision_at_1 bce train_seconds",
    "matching": "method model split protocol top1 top2 top5 mrr ndcg_at_10 seconds",
    "ablation": "method vectors dimension protocol top2 top5 seconds",
    "detection": "method model data split queries average_precision f1 recall_at_precision_80 calibration_error",
    "replication": "task method score report verdict reason item informative",
    "claims": "claim protocol evidence",
    "verdicts": "claim statement verdict answer comparison as_reported notebook source",
}


@pytest.fixture(scope="module")
def results(workspace):
    return workspace / "results" / "sample"


def test_every_notebook_ran_and_the_run_says_what_it_was(finished, results):
    executed = [notebooks.read(path) for path in (results / "notebooks").glob("*.ipynb")]
    assert len(executed) == 10
    assert all(
        cell.execution_count for notebook in executed for cell in notebook.cells if cell.cell_type == "code"
    )
    assert all(
        text in finished[1] for text in ("Recall at 5", "Figures:", "model-written", "--profile laptop")
    )
    assert "\r" not in finished[1]
    about = manifest.read(results)
    assert (about["format_version"], about["profile"], len(about["seconds"])) == (1, "sample", 10)


@pytest.mark.parametrize("table", COLUMNS)
def test_result_tables_have_their_columns_and_never_say_glove(results, table):
    rows = pd.read_csv(results / f"{table}.csv")
    assert rows[COLUMNS[table].split()].notna().all().all()
    assert (
        table in ("claims", "replication", "verdicts")
        or not rows["model"].str.contains("GloVe|bert-base").any()
    )


def test_trained_methods_beat_their_baselines(results):
    recall = pd.read_csv(results / "tagging.csv").query("split == 'test'").set_index("method")["recall_at_5"]
    assert (recall[["linear", "bert", "best"]] > recall["prior"] + 0.4).all()
    top5 = pd.read_csv(results / "matching.csv").query("split == 'test' and protocol == 'pairs'")
    assert top5.set_index("method")["top5"][["sbert-raw", "best"]].min() > 0.9


def test_all_twelve_claims_have_a_verdict_and_glove_is_not_faked(results):
    verdicts = pd.read_csv(results / "verdicts.csv", index_col="claim")
    assert verdicts.index.tolist() == CLAIMS and "glove-trained" in verdicts["comparison"]["dimension-helps"]
    assert verdicts["source"][["knn-k1-best", "dense-beats-lstm"]].tolist() == ["this run", "published"]
    published = pd.read_csv(CHECKOUT / "results/reference/verdicts.csv", index_col="claim")["verdict"]
    assert all(
        published[row.Index] == row.verdict for row in verdicts.query("source == 'published'").itertuples()
    )
    page = (results / "report" / "index.html").read_text(encoding="utf-8")
    answer = inline(verdicts["answer"]["knn-k1-best"])
    assert page.count(answer) >= 4 and "has not yet judged" not in page  # the top, 02, and twice in 08


def test_each_claims_link_lands_on_the_section_with_its_deciding_number(results):
    page = (results / "report" / "index.html").read_text(encoding="utf-8")
    for row in pd.read_csv(results / "verdicts.csv").dropna(subset="difference").itertuples():
        (anchor,) = re.findall(rf'<tr id="{row.claim}"><td[^>]*><a href="#(.*?)"', page)
        section = page.partition(f'id="{anchor}"')[2].partition("<h2")[0]
        assert f"{row.difference:+.3f} ({row.low:+.3f} to {row.high:+.3f})" in section, row.claim
        assert f'<a href="#{row.claim}">' in section


def test_no_figure_has_labels_under_ten_pixels_in_the_report(workspace):
    for path in workspace.glob("figures/sample/*.svg"):
        drawing = path.read_text(encoding="utf-8")
        width = float(re.search(r'viewBox="0 0 ([\d.]+)', drawing)[1])
        sizes = [float(size) for size in re.findall(r"font(?:-size)?:[^;]*?([\d.]+)px", drawing)]
        assert min(sizes) * REPORT_WIDTH / width >= 10, path.name


def test_the_sample_has_the_expected_keys_and_predictions(workspace):
    used = manifest.read(workspace / "results" / "sample")["steps"]
    steps = accepting.steps_in(workspace).items()
    assert_as_expected(
        "lessons", {key: step for key, step in steps if any(key[:16] in name for name in used)}
    )


def test_a_second_run_computes_nothing(workspace, command):
    before = {path: path.stat().st_mtime_ns for path in workspace.glob("data/cache/*/entry.json")}
    scores = (workspace / "results" / "sample" / "tagging.csv").read_text()
    assert command("--workspace", workspace, "--only", "08").returncode == 0
    assert before == {path: path.stat().st_mtime_ns for path in workspace.glob("data/cache/*/entry.json")}
    assert scores == (workspace / "results" / "sample" / "tagging.csv").read_text()


def test_no_method_was_trained_twice_under_two_keys(workspace):
    steps = [name[:-26] for name in manifest.read(workspace / "results" / "sample")["steps"]]
    trained = [
        name
        for name in steps
        if re.match("tagger-(lstm|dense|bert|enc|best)|matcher-(sbert|best)|word2vec", name)
    ]
    assert len(trained) == len(set(trained)) > 25


def test_the_report_needs_no_network(results):
    page = (results / "report" / "index.html").read_text(encoding="utf-8")
    assert page.index('id="findings"') < page.index('id="01_data_prep"') < page.index('id="09_ask"')
    assert "<math" in page and "FORMULA" not in page and page.count("<script") == 1
    assert not re.search(r'src="(?!data:)', page)


def test_the_saved_tagger_gives_the_runs_scores_in_a_new_process(
    workspace, results, splits, command, tmp_path
):
    test = splits["test"]
    posts = pd.read_csv(SAMPLE / "Questions.csv", dtype=str).set_index("Id").loc[test.table["id"]]
    posts[["Title", "Body"]].to_csv(tmp_path / "untagged.csv")
    shutil.copytree(results / "tagger", tmp_path / "results" / "copy" / "tagger")
    done = command(
        "tag", "--file", tmp_path / "untagged.csv", "--json", "--workspace", tmp_path, "--name", "copy"
    )
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [line["id"] for line in lines] == test.table["id"].tolist()
    with np.load(results / "predictions" / "tagging-best-0.npz") as stored:
        wanted = -np.sort(-stored["test"])[:, :5]
    # It always answers in float32, whatever the run computed in.
    within = {"float32": 1e-5, "bfloat16": 0.03}[manifest.read(results)["precision"]]
    apart = abs(np.array([[tag["probability"] for tag in line["tags"]] for line in lines]) - wanted)
    assert apart.max() < within and apart.mean() < min(within, 0.005)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("tagger.json", '{"format_version": 99}', "Upgrade"),
        ("tagger.safetensors", "cut", "not a whole saved tagger"),
    ],
)
def test_a_later_or_damaged_tagger_is_refused(results, tmp_path, file, content, message):
    (shutil.copytree(results / "tagger", tmp_path / "results" / "copy" / "tagger") / file).write_text(content)
    with pytest.raises(lib.StudyError, match=message):
        lib.load_tagger("copy", tmp_path)


@pytest.mark.parametrize("kind", ["tagger", "matcher"])
@pytest.mark.parametrize("damage", ["a flipped bit", "an edited number", "no checksums", "NaN in format 1"])
def test_a_saved_model_that_has_changed_is_refused(results, tmp_path, kind, damage):
    (tmp_path / "results" / "copy").mkdir(parents=True)
    shutil.copy(results / "run.json", tmp_path / "results" / "copy")
    folder = shutil.copytree(results / kind, tmp_path / "results" / "copy" / kind)
    weights, about = folder / f"{kind}.safetensors", folder / f"{kind}.json"
    if damage == "a flipped bit":
        weights.write_bytes((content := weights.read_bytes())[:-4] + bytes([content[-4] ^ 1]) + content[-3:])
    elif damage == "an edited number":
        about.write_text(about.read_text().replace("0.0", "0.1", 1))
    else:
        (folder / "checksums.json").unlink()
    if damage == "NaN in format 1":
        about.write_text(json.dumps(json.loads(about.read_text()) | {"format_version": 1}))
        arrays = load_file(weights)
        weights.write_bytes(save(arrays | {name: arrays[name] * np.nan for name in [min(arrays)]}))
    with pytest.raises(lib.StudyError, match=f"not a whole saved {kind}"):
        lib.load_tagger("copy", tmp_path) if kind == "tagger" else lib.load_matcher(["A?"], "copy", tmp_path)


def test_a_huge_question_is_cut_and_the_user_is_told(workspace):
    huge = "undo a git rebase " * 500_000
    with pytest.warns(lib.StudyWarning, match="100,000 characters"):
        assert lib.load_tagger("sample", workspace).tag(huge)[0]["tag"] == "git"
    with pytest.warns(lib.StudyWarning, match="10,000 characters"):
        assert (
            lib.load_matcher(["Is tea hot?", "Undo a rebase"], workspace=workspace).match(huge)[0]["id"]
            == "2"
        )


def test_tagging_from_python(workspace):
    tagger = lib.load_tagger("sample", workspace)
    assert tagger.tag("How do I undo a git rebase?")[0]["tag"] == "git"
    late = "Something odd happens here today. " + "I have tried many things so far " * 12 + "in django views"
    assert "django" in [tag["tag"] for tag in tagger.tag(late)[:2]]
    assert np.isfinite([tag["probability"] for tags in tagger.tag_many(["", "zzqq"]) for tag in tags]).all()


def test_match_works_with_no_run_and_then_encodes_only_the_query(tmp_path, capsys):
    (corpus := tmp_path / "corpus.txt").write_text("Why is the sky blue?\nHow do I descale a kettle?\n")
    arguments = ["match", "removing limescale from kettles", f"--corpus={corpus}", f"--workspace={tmp_path}"]
    assert main([*arguments, "--json", "--top=1"]) == 0
    assert [match["id"] for match in json.loads(capsys.readouterr().out)["matches"]] == ["2"]
    (kept,) = tmp_path.glob("data/cache/index-*/vectors.npy")
    written = kept.stat().st_mtime_ns
    assert main(arguments) == 0 and "descale" in capsys.readouterr().out
    assert [path.stat().st_mtime_ns for path in tmp_path.glob("data/cache/index-*/vectors.npy")] == [written]


def test_a_caption_names_the_panel(workspace, monkeypatch):
    monkeypatch.setenv("QUESTION_STUDY_WORKSPACE", str(workspace))
    assert "Models: all-MiniLM-L6-v2, e5-small-v2." in lib.open_study().matching.caption("best")


def test_the_documented_new_methods_run(workspace, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # an example saves a figure
    examples = re.findall(
        r"```python\n(.*?)```", (CHECKOUT / "docs" / "experiments.md").read_text("utf-8"), re.DOTALL
    )
    monkeypatch.setenv("QUESTION_STUDY_WORKSPACE", str(workspace))
    exec("\n".join(examples), scope := {"__name__": "__main__"})
    tagging, matching = scope["tagging"], scope["matching"]
    assert matching.quality("my-letters").value > matching.quality("tfidf").value / 2 > 0.1
    assert len(tagging.own) == 3 and all(
        tagging.recall(name).value > tagging.recall("prior").value for name in tagging.own
    )


def test_a_kept_network_answers_as_it_did_without_training_again(workspace, no_training):
    tagging = lib.open_study(workspace=workspace).tagging
    for name in ("lstm-word2vec", "bert"):
        answers = tagging.fitted(name).probabilities(tagging.validation)
        apart = abs(answers - tagging.probabilities(name))
        assert apart.max() < 0.01 and apart.mean() < 0.002


def test_papermill_sets_a_parameter_and_the_variants_leave_the_run_alone(workspace, results, tmp_path):
    def files():
        paths = [
            *results.glob("*.csv"),
            *results.glob("predictions/*"),
            *workspace.glob("figures/sample/*.png"),
        ]
        return {path: path.read_bytes() for path in paths}

    before, entries = files(), set(workspace.glob("data/cache/tagger-*/"))
    line = [
        sys.executable,
        "-m",
        "papermill",
        CHECKOUT / "notebooks/03_dense_vs_lstm.ipynb",
        tmp_path / "out.ipynb",
    ]
    notebooks.write_kernel(tmp_path / "kernels", notebooks.kernel_environment(workspace, "sample"))
    environment = os.environ | {"JUPYTER_PATH": str(tmp_path)}
    subprocess.run([*line, "-p", "lstm_width", "8"], env=environment, check=True, capture_output=True)
    assert "lstm-max (variant: width=8)" in (tmp_path / "out.ipynb").read_text("utf-8") and files() == before
    computed = [path.name for path in set(workspace.glob("data/cache/tagger-*/")) - entries]
    assert len(computed) == 9 and all(name.startswith("tagger-lstm") for name in computed)
    lib.open_study(workspace=workspace).tagging.forget()


@pytest.fixture(scope="module")
def export(workspace, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "run.zip"
    assert main(["cache", "export", str(path), f"--workspace={workspace}"]) == 0
    return path


def test_an_export_holds_no_pairs_and_after_import_nothing_is_trained(export, tmp_path, command):
    assert not [name for name in zipfile.ZipFile(export).namelist() if "pairs" in name]
    assert main(["cache", "import", str(export), f"--workspace={tmp_path}"]) == 0
    imported = set(tmp_path.glob("data/cache/*-*/"))
    page = (tmp_path / "results/sample/report/index.html").read_text(encoding="utf-8")
    assert "Depth or attention?" in page and pd.read_csv(PAIRS, sep="\t")["question2"][0] not in page
    assert (tmp_path / "figures/sample/04_leaderboard.svg").exists()
    assert Image.open(tmp_path / "figures/sample/04_leaderboard.png").width >= 1920
    done = command("--workspace", tmp_path, "--only", "01,08")
    assert done.returncode == 0, done.stderr
    assert set(tmp_path.glob("data/cache/*-*/")) == imported and (tmp_path / "results/sample/tagger").is_dir()


def test_an_export_serves_a_processor_with_another_precision(
    export, results, tmp_path, monkeypatch, no_training
):
    made_in = manifest.read(results)["precision"]
    monkeypatch.delenv("QUESTION_STUDY_PRECISION", raising=False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: made_in == "float32")
    assert main(["cache", "import", str(export), f"--workspace={tmp_path}"]) == 0
    study = lib.open_study(workspace=tmp_path)
    assert study.store.precision() != made_in
    swept = executed("06", study, "families = ").trials.values()
    assert {trial.metadata["precision"] for trial in swept} == {made_in}
    assert study.tagging.results("bert")[0].metadata["precision"] == made_in


def test_an_export_never_replaces_a_folder(workspace, tmp_path):
    (tmp_path / "work.txt").write_text("mine")
    assert main(["cache", "export", str(tmp_path), f"--workspace={workspace}"]) == 2
    assert (tmp_path / "work.txt").read_text() == "mine"


def test_an_import_that_does_not_fit_says_so(export, tmp_path, capsys, monkeypatch):
    arguments = ["cache", "import", str(export), f"--workspace={tmp_path}"]
    (other := tmp_path / "other.tsv").write_bytes(b"".join(PAIRS.read_bytes().splitlines(True)[:300]))
    assert main([*arguments, f"--pairs={other}"]) == 2 and "doesn't fit the data" in capsys.readouterr().err
    monkeypatch.setattr("question_study.sharing.exports.FORMAT_VERSION", 1)
    assert main(arguments) == 2 and "Upgrade to import it" in capsys.readouterr().err
    assert not (tmp_path / "results").exists()


def test_an_import_writes_nothing_outside_the_cache(export, tmp_path):
    with zipfile.ZipFile(shutil.copy(export, tmp_path / "odd.zip"), "a") as odd:
        for name in ("../escaped", "cache/../escaped", "cache/step/../../escaped", "cache/step/../escaped"):
            odd.writestr(name, "x")
    assert (
        main(
            [
                "cache",
                "import",
                str(tmp_path / "odd.zip"),
                f"--workspace={tmp_path / 'in'}",
                f"--data={tmp_path}",
            ]
        )
        == 0
    )
    assert not [*tmp_path.rglob("escaped")]


def test_publish_marks_sample_output_and_leaves_out_paths(workspace, tmp_path, monkeypatch):
    run = stored_run(workspace, "sample")
    with pytest.raises(lib.StudyError, match="real data"):
        publish.publish(run, tmp_path)
    run.origin = "real"
    monkeypatch.setattr(publish, "load_settings", lambda profile: run.settings)
    monkeypatch.setattr(publish.published, "write_records", lambda *_: 0)  # test_published.py has those
    shutil.copytree(CHECKOUT / "notebooks", tmp_path / "notebooks")
    (tmp_path / "results" / "reference").mkdir(parents=True)
    shutil.copytree(CHECKOUT / "results" / "thorough", tmp_path / "results" / "thorough")
    (tmp_path / "README.md").write_text("top\n<!-- advice -->\nstale\n<!-- /advice -->\n")
    publish.publish(run, tmp_path)
    readme, lesson = (
        (tmp_path / "README.md").read_text("utf-8"),
        tmp_path / "notebooks" / "07_failure_cases.ipynb",
    )
    assert "stale" not in readme and "For tagging, use" in readme
    marked = [cell for cell in notebooks.read(lesson).cells if "shows-data" in notebooks.tags(cell)]
    assert marked and all(cell.outputs[0].data["text/markdown"] == publish.FROM_SAMPLE for cell in marked)
    written = [
        path.read_text("utf-8") for path in tmp_path.rglob("*.*") if path.suffix not in (".png", ".npz")
    ]
    assert not any(str(workspace) in text or "end_time" in text for text in written)


def test_the_report_follows_a_changed_output(results, tmp_path):
    shutil.copytree(results, folder := tmp_path / "results" / "sample")
    notebook = notebooks.read(path := folder / "notebooks" / "01_data_prep.ipynb")
    cell = next(cell for cell in notebook.cells if cell.get("outputs") and not notebooks.tags(cell))
    cell.outputs = [nbformat.v4.new_output("stream", text="Run once more.")]
    notebooks.write(path, notebook)
    assert "Run once more." in report.page(stored_run(tmp_path, "sample"))
