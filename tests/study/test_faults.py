"""What a user sees, and what is left, when a run goes wrong."""

import os
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest
from nbformat import v4

import lib
from lib.storage import write_json
from question_study.cli.main import main
from question_study.runs import notebooks, status
from question_study.runs.planning import Plan, Request

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


def with_notebook(folder, *cells):
    folder.mkdir(exist_ok=True)
    notebook = v4.new_notebook(cells=[v4.new_markdown_cell("# A lesson"), *map(v4.new_code_cell, cells)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebooks.write(folder / "03_lesson.ipynb", notebook)
    return folder


@pytest.mark.parametrize(
    ("cell", "code", "message"),
    [
        ("1 / 0", 1, "03_lesson, cell 3 (`1 / 0`): ZeroDivisionError: division by zero"),
        ("raise OSError(28, 'No space left on device')", 2, "The disk is full. Earlier results are whole."),
        ("import os; os.kill(os.getpid(), 9)", 1, "when memory runs out"),
        ("raise MemoryError", 1, "--set accumulate=8"),
    ],
)
def test_a_failure_names_its_place_and_cause(tmp_path, monkeypatch, capsys, cell, code, message):
    monkeypatch.setattr(notebooks, "NOTEBOOKS", with_notebook(tmp_path / "lessons", "x = 1", cell))
    (earlier := tmp_path / "results" / "sample" / "notebooks" / "03_lesson.ipynb").parent.mkdir(parents=True)
    earlier.write_text("an earlier result")
    Plan(Request(tmp_path)).prepare().save()
    assert main(["--workspace", str(tmp_path)]) == code
    assert message in capsys.readouterr().err and earlier.read_text() == "an earlier result"


def test_a_kernel_of_the_users_own_named_python3_is_left_alone(tmp_path, monkeypatch):
    spec = {
        "argv": ["no-such-wrapper", "--connection={connection_file}"],
        "language": "python",
        "display_name": "Mine",
    }
    write_json(tmp_path / "jupyter" / "kernels" / "python3" / "kernel.json", spec)
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    cell = f"import sys; assert sys.executable == {sys.executable!r}"
    monkeypatch.setattr(notebooks, "NOTEBOOKS", with_notebook(tmp_path / "lessons", cell))
    assert main(["--workspace", str(tmp_path / "$HOME")]) == 0


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def start(preamble, *arguments):
    script = "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    script += f"{preamble}\nfrom question_study.cli.main import main; sys.exit(main())"
    return subprocess.Popen(
        [sys.executable, "-c", script, *map(str, arguments)], stderr=subprocess.PIPE, text=True
    )


@pytest.mark.parametrize("sent", ["SIGINT", "SIGKILL"])
def test_no_kernel_outlives_its_run(tmp_path, sent):
    cell = f"import os, time; open(os.path.join({str(tmp_path)!r}, f'kernel-{{os.getpid()}}'), 'w'); time.sleep(300)"
    lessons = with_notebook(tmp_path / "lessons", cell)
    shutil.copy(lessons / "03_lesson.ipynb", lessons / "02_lesson.ipynb")
    preamble = "import pathlib; from question_study.runs import notebooks\n"
    preamble += f"notebooks.NOTEBOOKS = pathlib.Path({str(lessons)!r})"
    with start(preamble, "--workspace", tmp_path, "--jobs=2") as run:
        wait_for(lambda: len([*tmp_path.glob("kernel-*")]) == 2)
        kernels = [psutil.Process(int(path.name[7:])) for path in tmp_path.glob("kernel-*")]
        run.send_signal(getattr(signal, sent))
        wait_for(
            lambda: all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in kernels),
            60,
        )
        if sent == "SIGINT":
            assert run.wait(60) == 130 and "Traceback" not in run.stderr.read()


def test_after_kill_9_the_same_command_goes_on_to_the_same_result(tmp_path):
    (vectors := tmp_path / "vectors.txt").write_text("python 1 0\njava 0 1\n0 1 1\n")
    arguments = ["train", "lstm-pooled", "--profile=sample", f"--vectors={vectors}", "--set=network_epochs=2"]
    every_step = "from lib import training; training.SECONDS_BETWEEN = 0"
    with start(every_step, *arguments, "--workspace", tmp_path / "broken") as run:
        wait_for(lambda: [*tmp_path.glob("broken/data/cache/*.work/*.safetensors")])
        run.kill()
    assert not [*tmp_path.glob("broken/data/cache/tagger-*/entry.json")]
    for name in ("broken", "whole"):
        with start(every_step, *arguments, "--workspace", tmp_path / name) as run:
            assert run.wait(120) == 0
    resumed, unbroken = (
        path.read_bytes() for path in tmp_path.glob("*/data/cache/tagger-*/probabilities.npz")
    )
    assert resumed == unbroken and not [*tmp_path.glob("broken/data/cache/*.work")]


def test_a_finished_count_leaves_no_estimate_standing(tmp_path, monkeypatch):
    monkeypatch.setenv(status.STATUS_VARIABLE, str(file := tmp_path / "status"))
    clock, report, said = iter([0, 10, 10.1, 20, 30]), status.StepReporter(), []
    monkeypatch.setattr(status, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    for done, total in [(1, 4), (3, 4), (4, 4), (50, 200), (100, 200)]:
        report("step", done, total)
        said.append(file.read_text().split("\t")[1])
    assert said == ["", ", 3/4, 00:05 left", "", "", ", 100/200, 00:20 left"]


def test_a_run_outlives_its_reader_in_a_workspace_with_braces_on_a_file_with_hints(tmp_path):
    rows = "".join(f"Вопрос {n} о деле {n % 7};{'аб'[n % 2]}\n" for n in range(60))
    (file := tmp_path / "posts.csv").write_bytes(f"Тема;Вид\n{rows}".encode("cp1251"))
    workspace, hints = tmp_path / "a{}b{c}", ["--encoding=cp1251", "--column=title=Тема", "--column=tags=Вид"]
    line = [sys.executable, "-m", "lib", f"--questions={file}", *hints, "--only=01", "--name=own"]
    with subprocess.Popen([*line, f"--workspace={workspace}"], stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        run.stdout.close()
    assert run.returncode == 0 and (workspace / "results" / "own" / "report" / "index.html").exists()
    shutil.rmtree(workspace / "data")
    assert set(lib.open_study("own", workspace).tagging.train.tags) == {"а", "б"}


def test_the_list_shows_an_entry_whose_description_is_damaged(tmp_path, capsys):
    (entry := tmp_path / "data" / "cache" / f"step-{'0' * 16}").mkdir(parents=True)
    (entry / "entry.json").write_text("[]")
    assert main(["cache", "list", f"--workspace={tmp_path}"]) == 0 and "not whole" in capsys.readouterr().out


def test_a_refusal_for_too_few_rows_says_where_the_rest_went(tmp_path, capsys):
    (file := tmp_path / "a.csv").write_text(
        "id,title,tags\n" + "".join(f"{n},Same,t{n % 2}\n" for n in range(50))
    )
    assert main([f"--questions={file}", f"--workspace={tmp_path}"]) == 2
    assert "49 same words as another question" in capsys.readouterr().err
