import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from lib.storage import read_json
from question_study.cli.main import main
from question_study.runs.forecast import START_SECONDS, notebook_seconds
from question_study.runs.planning import Plan, Request
from question_study.runs.run import PUBLISHED, SAMPLE, models_of
from question_study.runs.settings import load_settings


@pytest.fixture
def data(tmp_path):
    """The real files' layout: the sample less one question, and two word vectors."""
    folder = shutil.copytree(SAMPLE, tmp_path / "given")
    (folder / "Tags.csv").write_text((SAMPLE / "Tags.csv").read_text() + "1,extra\n")
    (folder / "glove.6B.50d.txt").write_text("".join(f"{word}{' 0.5' * 50}\n" for word in ("the", "0")))
    return folder


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set seads=3", "Did you mean seeds?"),
        ("--set seeds", "KEY=VALUE"),
        ("--set seeds=many", "a whole number"),
        ("--set seeds=0", "at least 1"),
        ("--set seed=99999999999999999999", "at most"),
        ("--set lstm_width=1000000", "at most 8,192"),
        ("--column tags=absent", "no column is named"),
        ("match hello --corpus a.txt --set seed=1", "sbert_model=MODEL"),
        ("--set bert_epochs=nan", "above 0"),
        ("--set bert_tokens=9000", "from 8 to 512"),
        ("--set vectors=fasttext", "glove or derived"),
        ("--set panel_models=one,,two", "commas between them, or none"),
        ("--set panel_models=a/same,b/same", "different names"),
        ("--only 02,92", "no such notebook"),
        ("--name reference --set seed=1", "a published run"),
        ("cache export out.zip --name reference", "lab --name reference"),
        ("--name ../up", "letters, digits"),
        ("--data nowhere", "no such folder"),
        ("--questions nowhere.csv", "nowhere.csv"),
        (f"--data {SAMPLE}", "glove.6B.50d.txt"),
        (f"--questions {SAMPLE / 'Questions.csv'} --only 05", "--pairs FILE"),
        ("tag hello --name absent", "no run named absent"),
        ("learn --quick", "--name RUN"),
        ("learn --name mine", "nothing to learn from"),
        ("tag hello --top 0", "at least 1"),
        ("duplicates nowhere.csv", "nowhere.csv"),
        ("cache export", "needs a FILE"),
        ("cache export out.zip", "no run yet"),
        (f"cache import {SAMPLE / 'Tags.csv'}", "not a whole export"),
        ("publish", "no run yet"),
    ],
)
def test_bad_usage_is_refused_before_any_work(tmp_path, capsys, arguments, message):
    assert main([*arguments.split(), "--workspace", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_a_dry_run_counts_the_users_file(tmp_path, capsys):
    (file := tmp_path / "a.csv").write_text(
        "title,tags\n" + "".join(f"Why {n}?,t{n % 3}\n" for n in range(604))
    )
    assert main([f"--questions={file}", "--dry-run", "--device=cpu", f"--workspace={tmp_path}"]) == 0
    assert "for 604 questions: about" in capsys.readouterr().out


def test_a_dry_run_gives_settings_downloads_and_time_and_writes_nothing(tmp_path, capsys):
    assert main(["--profile=paper", "--dry-run", "--device=cpu", f"--workspace={tmp_path}"]) == 0
    printed = capsys.readouterr().out
    assert (
        "lstm_width = 256" in printed
        and "Questions.csv: 1,930 MB" in printed
        and "hours on 2 CPU cores" in printed
        and "need a GPU" in printed
    )
    assert not any(tmp_path.iterdir())


def test_the_profile_follows_the_data_and_only_a_named_one_downloads(tmp_path, data):
    plans = [
        Plan(Request(tmp_path)),
        Plan(Request(tmp_path, data=data)),
        Plan(Request(tmp_path, profile="laptop")),
    ]
    assert [(plan.profile, bool(plan.to_fetch)) for plan in plans] == [
        ("sample", False),
        ("laptop", False),
        ("laptop", True),
    ]
    shutil.copytree(data, tmp_path / "data" / "raw")
    assert Plan(Request(tmp_path)).profile == "laptop"


def test_other_settings_or_data_get_another_name(tmp_path, data):
    def name(**asked):
        (run := Plan(Request(tmp_path, **asked)).prepare()).save()
        return run.name

    assert (name(), name(data=data), name(data=data)) == ("sample", "laptop", "laptop")
    others = [name(data=data, changes=["seeds=3"]), name(questions=data / "Questions.csv")]
    (data / "Tags.csv").write_text((SAMPLE / "Tags.csv").read_text() + "2,extra\n")
    others.append(name(data=data))
    assert len(set(others)) == 3 and all(other.startswith("laptop-") for other in others)


def test_the_sample_never_overwrites_a_real_run(tmp_path, data, capsys):
    Plan(Request(tmp_path, name="mine", data=data)).prepare().save()
    assert main(["--profile=sample", "--name=mine", f"--workspace={tmp_path}"]) == 2
    assert "holds a run on real data" in capsys.readouterr().err


def test_a_model_that_cannot_be_reached_is_reported_with_the_remedy(tmp_path, command):
    class Missing(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Missing) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path),
        }
        done = command("--workspace", tmp_path, "--set", "small_model=nobody/nothing", env=environment)
        hub.shutdown()
    assert (
        done.returncode == 2 and "--set small_model=FOLDER" in done.stderr and "Traceback" not in done.stderr
    )


def test_a_panel_is_a_list_of_models_or_folders_or_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    assert load_settings("laptop", ["panel_models=none"])["panel_models"] == []
    settings = load_settings("laptop", ["panel_models=hub/name, mine"])
    assert models_of(settings, ["matching"])[-2:] == ["hub/name", str(tmp_path / "mine")]
    assert "hub/name" not in models_of(settings, ["tagging"])


def test_inspect_prints_json_or_a_table_that_cannot_steer_the_terminal(tmp_path, capsys):
    (path := tmp_path / "posts.csv").write_text("title,tags\nRed \x1b[31m text,a|b\n,c\n")
    main(["inspect", str(path), "--json"])
    found = json.loads(capsys.readouterr().out)
    assert (found["rows"], found["dropped"], found["head"][0]["tags"]) == (1, {"no title": 1}, ["a", "b"])
    main(["inspect", str(path)])
    assert "\x1b" not in (printed := capsys.readouterr().out) and "1 no title" in printed


def test_quick_commands_and_the_data_layer_leave_torch_alone():
    script = f"""
import sys
from question_study.cli.main import main
main(["inspect", {str(SAMPLE / "Questions.csv")!r}])
assert not {{"torch", "pandas"}} & set(sys.modules)
import lib.data, lib.data, lib.data, question_study.files.downloads
assert "torch" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_the_forecast_is_the_published_time_scaled_to_each_tasks_data():
    published = read_json(PUBLISHED / "reference" / "manifest.json")["longest_seconds"]
    expected = notebook_seconds(2 * 25_457, 5_000)
    assert expected["04"] == pytest.approx(START_SECONDS + 2 * published["04_bert_finetune"])
    assert expected["05"] == pytest.approx(START_SECONDS + published["05_matching_baselines"] / 2)
