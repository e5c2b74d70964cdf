"""Set up .venv if it needs it, then run the study in it.

    python bootstrap.py [ARGS]            question-study ARGS
    python bootstrap.py --tests [ARGS]    pytest ARGS, in the checkout
    python bootstrap.py --setup           only set up

This file starts on whatever Python the user has, so it keeps to the standard library and syntax of 3.6.
"""

import hashlib
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
STAMP = VENV / "study-stamp"
LOCK = VENV / "study-lock"
OURS = VENV / "study-made"  # set-up made this venv, and so may empty it
PARTS = ("bin", "etc", "include", "lib", "lib64", "share", "pyvenv.cfg", "Include", "Lib", "Scripts")
WINDOWS = os.name == "nt"
SCRIPTS = VENV / ("Scripts" if WINDOWS else "bin")
PYTHON = SCRIPTS / ("python.exe" if WINDOWS else "python")
STUDY = SCRIPTS / ("question-study.exe" if WINDOWS else "question-study")

VERSIONS = ("3.11", "3.12", "3.13")  # gensim has no wheel for 3.14.
SUITABLE = f"import sys; assert '%d.%d' % sys.version_info[:2] in {VERSIONS} and sys.maxsize > 2**32"

CPU_INDEX = "https://download.pytorch.org/whl/cpu"
PLATFORMS = "Linux with glibc 2.28 or later, Windows on x86-64, and macOS 14 or later on Apple silicon"


class SetupError(Exception):
    """The message names the cause and the remedy."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)  # Standard output belongs to the command that follows.


def ask(python: "list[str]", code: str) -> str:
    """What `code` prints under a suitable Python; empty if that one is absent, broken or unsuitable."""
    command = [*python, "-c", f"{SUITABLE}; {code}"]
    try:
        return os.fsdecode(subprocess.check_output(command, stderr=subprocess.DEVNULL)).strip()
    except (OSError, subprocess.CalledProcessError):
        return ""


def find_python() -> str:
    candidates = [[sys.executable], *([f"python{version}"] for version in (*VERSIONS, "3", ""))]
    if WINDOWS:
        candidates += [["py", f"-{version}"] for version in VERSIONS]
    for candidate in candidates:
        # The base interpreter, because the candidate may live in the .venv that is about to be emptied.
        found = ask(candidate, "import os; sys.stdout.buffer.write(os.fsencode(sys._base_executable))")
        if found:
            return found
    raise SetupError(
        f"The study needs a 64-bit Python {VERSIONS[0]} to {VERSIONS[-1]}, and none is on the PATH "
        f"(this one is {sys.version.split()[0]}). Install one from python.org or with your package "
        "manager, then run the command again."
    )


def wanted_stamp() -> bytes:
    """The checkout's place, which a venv's scripts hold too, and a hash of what gets installed."""
    inputs = b"\0".join((ROOT / name).read_bytes() for name in ("requirements.txt", "pyproject.toml"))
    return os.fsencode(f"{ROOT}\n{hashlib.sha256(inputs).hexdigest()}\n")


def is_ready() -> bool:
    return PYTHON.exists() and STUDY.exists() and STAMP.exists() and STAMP.read_bytes() == wanted_stamp()


def can_update() -> bool:
    """A working venv, ours or the user's own, is kept. A moved or half-made one is not."""
    stamp = STAMP.read_bytes() if STAMP.exists() else b""
    is_sound = stamp.startswith(os.fsencode(f"{ROOT}\n")) or not (OURS.exists() or stamp.count(b"\n") > 1)
    return is_sound and bool(ask([str(PYTHON)], "print(sys.prefix != sys.base_prefix or '')"))


def make_venv() -> None:
    """Only a venv that set-up made is emptied, only of a venv's own parts, and never through a link."""
    there = set(VENV.iterdir()) - {LOCK}
    if there and (VENV.is_symlink() or not OURS.exists()):
        raise SetupError(
            f"{VENV} can't be used: it has moved, or has no Python {VERSIONS[0]} to {VERSIONS[-1]}. It may be "
            "your own, so it is left as it is. Rename or remove it, then run the command again."
        )
    base = find_python()
    say(f"Making {VENV} with {base}. This happens once and takes a few minutes.")
    OURS.touch()
    STAMP.write_bytes(b"unfinished\n")
    for path in (path for path in there if path.name in PARTS):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(str(path))
        else:
            path.unlink()
    run_step([base, "-m", "venv", str(VENV)], "On Debian or Ubuntu, install python3-venv")


def try_lock(descriptor: int) -> bool:
    """The system drops this lock when the process ends, however it ends."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def run_step(command: "list[str]", advice: str) -> None:
    if subprocess.call(command, cwd=str(ROOT), stdout=sys.stderr):
        raise SetupError(f"Set-up failed, for the reason above. {advice}, then run the command again.")


def has_torch_wheel() -> bool:
    if sys.platform == "darwin":
        major = int(platform.mac_ver()[0].partition(".")[0] or 0)
        return platform.machine() == "arm64" and major >= 14
    if sys.platform == "linux":
        library, version = platform.libc_ver()
        return library == "glibc" and [int(part) for part in version.split(".")[:2]] >= [2, 28]
    return platform.machine() == "AMD64"


def remedy() -> str:
    if not has_torch_wheel():
        return (
            f"The pinned torch has wheels only for {PLATFORMS}. Elsewhere, get a torch of 2.6 or later (conda-forge "
            "has more builds) and use `pip install .` beside it, or use Colab. On one of those platforms, check the "
            "network and the free disk space"
        )
    if WINDOWS:
        return (
            "If pip says that a path is too long or a file is missing, move the checkout to a short path such as "
            "C:\\study, or turn on Windows' long paths. If not, check the network and the free disk space"
        )
    return "Check the network and the free disk space"


def has_gpu() -> bool:
    return bool(shutil.which("nvidia-smi")) or Path("/proc/driver/nvidia").exists()


def install_cpu_torch(pip: "list[str]") -> None:
    """PyPI's torch for Linux brings 3 GB of CUDA libraries. A pip with sources of its own is left to them."""
    pin = re.search(r"^torch==\S+", (ROOT / "requirements.txt").read_text(), re.M)
    if not pin or sys.platform != "linux" or has_gpu():
        return
    configured = subprocess.run([*pip[:3], "config", "list"], stdout=subprocess.PIPE).stdout
    if re.search(rb"\.((extra-)?index-url|find-links|no-index)=", configured):
        return
    say(f"There is no NVIDIA GPU, so torch's CPU build (0.2 GB) comes from {CPU_INDEX}.")
    run_step(
        [*pip, "--no-deps", "--index-url", CPU_INDEX, pin.group()],
        "To take PyPI's torch, which brings 3 GB of CUDA libraries, set PIP_INDEX_URL=https://pypi.org/simple. "
        + remedy(),
    )


def install() -> None:
    stamp = wanted_stamp()
    if can_update():
        say(f"Bringing {VENV} up to date.")
        STAMP.write_bytes(b"unfinished\n")
    else:
        make_venv()
    if not ask([str(PYTHON)], "import pip; print('yes')"):  # as in a venv that uv made
        run_step([str(PYTHON), "-m", "ensurepip"], f"Install pip into {VENV}, as with `uv pip install pip`")
    pip = [str(PYTHON), "-m", "pip", "install", "--disable-pip-version-check"]
    install_cpu_torch(pip)
    for arguments in (["-r", "requirements.txt"], ["--no-deps", "-e", "."]):
        run_step(pip + arguments, remedy())
    STAMP.write_bytes(stamp)


def set_up() -> None:
    if is_ready():
        return
    VENV.mkdir(exist_ok=True)
    with LOCK.open("a") as lock:
        if not try_lock(lock.fileno()):
            say("Waiting for another run that is setting up.")
            while not try_lock(lock.fileno()):
                time.sleep(0.2)
        if not is_ready():
            install()


def hand_over(command: "list[str]") -> int:
    # Jupyter looks for its subcommands and for a kernel's `python` on the PATH.
    os.environ["PATH"] = str(SCRIPTS) + os.pathsep + os.environ.get("PATH", os.defpath)
    if not WINDOWS:
        os.execv(command[0], command)
    # Windows cannot replace a process. Ctrl-C reaches the child too, so wait for it to wind up.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command)


def main(arguments: "list[str]") -> int:
    try:
        set_up()
        if arguments[:1] == ["--setup"]:
            return 0
        if arguments[:1] == ["--tests"]:
            os.chdir(str(ROOT))
            return hand_over([str(PYTHON), "-m", "pytest", *arguments[1:]])
        return hand_over([str(STUDY), *arguments])
    except (SetupError, OSError) as error:
        say(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
