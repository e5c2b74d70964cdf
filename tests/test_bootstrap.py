"""The set-up scripts, in a throw-away checkout where pip and pytest are stubs."""

import ast
import json
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import bootstrap

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stubs are POSIX scripts")

ROOT = Path(__file__).parents[1]
INSTALL = ["-r requirements.txt", "--no-deps -e ."]
REPORT = "import json, os, sys; print(json.dumps([sys.argv[1:], os.getcwd(), os.getpid()])); sys.exit(7)"
STUBS = {
    "pytest.py": REPORT,
    # The real module, but without the seconds that it takes to install pip.
    "venv.py": """
import os, sys
sys.path.remove(os.environ["PYTHONPATH"])
import venv
venv.create(sys.argv[1], symlinks=True)
""",
    "pip.py": f"""
import os, pathlib, sys
if __name__ == "__main__":
    print("pip is noisy")
    with open("pip.log", "a") as log:
        print(*sys.argv[3:], file=log)
    if "PIP_STUB_FAILS" in os.environ:
        sys.exit(1)
    if "-e" in sys.argv:
        script = pathlib.Path(sys.executable).with_name("question-study")
        script.write_text("#!/usr/bin/env python\\n" + {REPORT!r})
        script.chmod(0o755)
""",
}


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    stubs, checkout = tmp_path / "stubs", tmp_path / "my checkout"
    stubs.mkdir()
    checkout.mkdir()
    for name, code in STUBS.items():
        (stubs / name).write_text(code)
    for name in ("bootstrap.py", "run_all.sh", "run_tests.sh"):
        shutil.copy(ROOT / name, checkout)
    for name in ("requirements.txt", "pyproject.toml"):
        (checkout / name).touch()
    monkeypatch.setenv("PYTHONPATH", str(stubs))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    return checkout


def set_up(checkout, python=sys.executable):
    return subprocess.run([python, checkout / "bootstrap.py", "--setup"], capture_output=True, text=True)


def installs(checkout):
    return (checkout / "pip.log").read_text().splitlines()


def test_hands_over_arguments_folder_process_and_exit_code(checkout):
    with subprocess.Popen([checkout / "run_all.sh", "tag", "two words"], stdout=subprocess.PIPE) as process:
        assert json.load(process.stdout) == [["tag", "two words"], str(checkout.parent), process.pid]
    assert process.returncode == 7


def test_runs_the_tests_in_the_checkout(checkout):
    result = subprocess.run([checkout / "run_tests.sh", "-k", "a b"], capture_output=True)
    assert json.loads(result.stdout)[:2] == [["-k", "a b"], str(checkout)]
    assert result.returncode == 7


def test_sets_up_once_even_when_two_start_together(checkout):
    runs = [subprocess.Popen([sys.executable, checkout / "bootstrap.py", "--setup"]) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    assert set_up(checkout).stderr == ""
    assert installs(checkout) == INSTALL


@pytest.mark.parametrize("changed", ["requirements.txt", "pyproject.toml", ".venv/study-stamp"])
def test_an_outdated_or_users_own_venv_is_updated_in_place(checkout, changed):
    set_up(checkout)
    (checkout / ".venv/kept").touch()
    if changed.startswith(".venv"):
        (checkout / changed).unlink()
    else:
        (checkout / changed).write_text("# changed")
    assert set_up(checkout).returncode == 0
    assert installs(checkout) == INSTALL * 2
    assert (checkout / ".venv/kept").exists()


def test_a_moved_venv_is_made_anew_even_from_its_own_python(checkout):
    set_up(checkout)
    (checkout / ".venv/lib/stale").touch()
    moved = checkout.rename(checkout.with_name("moved"))
    assert set_up(moved, moved / ".venv/bin/python").returncode == 0
    assert installs(moved) == INSTALL * 2
    assert not (moved / ".venv/lib/stale").exists()


def test_a_venv_whose_python_is_gone_is_made_anew(checkout):
    set_up(checkout)
    (checkout / ".venv/bin/python").unlink()
    assert set_up(checkout).returncode == 0
    assert (checkout / ".venv/bin/python").exists()


def test_a_failed_install_is_reported_and_not_taken_for_whole(checkout, monkeypatch):
    monkeypatch.setenv("PIP_STUB_FAILS", "1")
    failed = set_up(checkout)
    assert failed.returncode == 2
    assert "Set-up failed" in failed.stderr and "Traceback" not in failed.stderr
    (checkout / ".venv/lib/half").touch()
    monkeypatch.delenv("PIP_STUB_FAILS")
    assert set_up(checkout).returncode == 0
    assert not (checkout / ".venv/lib/half").exists()


@pytest.mark.parametrize("is_link", [False, True])
def test_a_venv_that_set_up_did_not_make_is_never_emptied(checkout, is_link):
    (folder := checkout.parent / "mine" if is_link else checkout / ".venv").mkdir()
    (folder / "lib").mkdir()
    (folder / "lib" / "work.txt").write_text("mine")
    if is_link:
        (folder / "study-made").touch()  # another checkout's
        (checkout / ".venv").symlink_to(folder)
    result = set_up(checkout)
    assert (
        result.returncode == 2 and "left as it is" in result.stderr and (folder / "lib" / "work.txt").exists()
    )


def test_a_venv_without_pip_gets_it_and_keeps_what_it_holds(checkout):
    subprocess.run([sys.executable, "-m", "venv", checkout / ".venv"], check=True)
    (checkout / ".venv/lib/kept").touch()
    stubs = checkout.parent / "stubs"
    (stubs / "pip.py").rename(stubs / "later.py")
    (stubs / "ensurepip.py").write_text(
        f"import os; os.rename({str(stubs / 'later.py')!r}, {str(stubs / 'pip.py')!r})"
    )
    assert set_up(checkout).returncode == 0
    assert installs(checkout) == INSTALL and (checkout / ".venv/lib/kept").exists()


def test_says_which_python_to_install(checkout):
    (checkout.parent / "stubs/sitecustomize.py").write_text("import sys; sys.version_info = (3, 14, 0)")
    result = set_up(checkout)
    assert result.returncode == 2
    assert "Python 3.11 to 3.13" in result.stderr


def test_the_wrapper_says_when_there_is_no_python(checkout):
    result = subprocess.run([checkout / "run_all.sh"], env={"PATH": str(checkout)}, capture_output=True)
    assert result.returncode == 2
    assert b"Install Python" in result.stderr


@pytest.fixture
def index(tmp_path, monkeypatch):
    """The real pip, with no settings of this machine, and an index of torch on loopback. Gives the requests."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            super().do_GET()

    (tmp_path / "torch").mkdir()
    with zipfile.ZipFile(tmp_path / "torch" / "torch-1.2+cpu-py3-none-any.whl", "w") as wheel:
        wheel.writestr(
            "torch-1.2+cpu.dist-info/METADATA", "Metadata-Version: 2.1\nName: torch\nVersion: 1.2+cpu"
        )
        wheel.writestr("torch-1.2+cpu.dist-info/WHEEL", "Wheel-Version: 1.0")
    (tmp_path / "requirements.txt").write_text("numpy==2\ntorch==1.2\n")
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(bootstrap, "ROOT", tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        monkeypatch.setattr(bootstrap, "CPU_INDEX", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield asked
        server.shutdown()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere PyPI's torch has no CUDA")
@pytest.mark.parametrize("given", [None, "a GPU", "PIP_INDEX_URL", "PIP_FIND_LINKS"])
def test_torch_comes_from_its_cpu_index_unless_there_is_a_gpu_or_pip_has_sources(index, monkeypatch, given):
    monkeypatch.setattr(bootstrap, "has_gpu", lambda: given == "a GPU")
    if given and given.startswith("PIP"):
        monkeypatch.setenv(given, bootstrap.CPU_INDEX + "/own")
    options = ["--dry-run", "--disable-pip-version-check", "--no-cache-dir"]
    bootstrap.install_cpu_torch([sys.executable, "-m", "pip", "install", *options])
    assert index == ([] if given else ["/torch/", "/torch/torch-1.2%2Bcpu-py3-none-any.whl"])


@pytest.mark.parametrize(
    ("chip", "version", "fits"),
    [("arm64", "15.1", True), ("arm64", "13.6", False), ("x86_64", "15.1", False)],
)
def test_the_advice_on_a_mac_without_a_wheel(monkeypatch, chip, version, fits):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(bootstrap.platform, "machine", lambda: chip)
    monkeypatch.setattr(bootstrap.platform, "mac_ver", lambda: (version, (), chip))
    assert ("macOS 14" not in bootstrap.remedy()) == fits


def test_parses_on_old_python():
    ast.parse((ROOT / "bootstrap.py").read_text(), feature_version=(3, 6))
