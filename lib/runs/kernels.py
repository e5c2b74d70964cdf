"""Starting kernels. On Linux each is forked from one process that has imported the slow libraries already."""

import gc
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning import LocalProvisioner

SLOW_TO_IMPORT = ("ipykernel.kernelapp", "lib.opening", "lib.study.plots", "lib.study.matching_board", "nltk")
FOR_ENCODERS = ("sentence_transformers", "transformers.models.bert.modeling_bert")


class Forked:
    """A child of the parent process, with as much of `Popen` as Jupyter uses. It is never reaped there."""

    stdin = stdout = stderr = returncode = None

    def __init__(self, pid: int) -> None:
        self.pid = pid

    def poll(self) -> int | None:
        try:
            state, *_, status = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        except OSError:
            return 1
        return os.waitstatus_to_exitcode(int(status)) if state == "Z" else None

    def wait(self) -> int:
        while (code := self.poll()) is None:
            time.sleep(0.01)
        return code

    def send_signal(self, number: int = signal.SIGTERM) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)

    kill = terminate = send_signal


class Kernels:
    def __init__(self, variables: dict[str, str], parent: subprocess.Popen | None) -> None:
        self.variables, self.parent, self.turn = variables, parent, threading.Lock()

    def manager(self, **variables: str) -> AsyncKernelManager:
        """For one kernel of this very Python, with these variables too."""
        kernels, variables = self, self.variables | variables

        class Provisioner(LocalProvisioner):
            async def launch_kernel(self, cmd: list[str], **options: Any) -> Any:
                arguments = cmd[cmd.index("-f") :]
                if pid := kernels._fork(arguments, variables):
                    self.process, self.pid, self.pgid = Forked(pid), pid, pid  # type: ignore[assignment]
                    return self.connection_info
                options["env"] = os.environ | variables
                line = [sys.executable, "-m", "ipykernel_launcher", *arguments]
                return await super().launch_kernel(line, **options)

        manager = AsyncKernelManager(kernel_name="python3")
        manager.provisioner = Provisioner(kernel_spec=manager.kernel_spec, parent=manager)
        return manager

    def _fork(self, arguments: list[str], variables: dict[str, str]) -> int | None:
        with self.turn, suppress(OSError, ValueError):  # if the parent has died, a kernel starts as usual
            if self.parent and self.parent.stdin and self.parent.stdout:
                os.write(self.parent.stdin.fileno(), json.dumps([arguments, variables]).encode() + b"\n")
                return int(self.parent.stdout.readline())
        return None


@contextmanager
def starting(variables: dict[str, str], with_encoders: bool) -> Iterator[Kernels]:
    if sys.platform != "linux":  # on macOS, system libraries don't survive a fork
        yield Kernels(variables, None)
        return
    line = [sys.executable, "-P", "-m", __name__, *SLOW_TO_IMPORT, *FOR_ENCODERS * with_encoders]
    environment = {"MPLBACKEND": "module://matplotlib_inline.backend_inline"} | os.environ | variables
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(line, env=environment, start_new_session=True, **pipes) as parent:
        try:
            yield Kernels(variables, parent)
        finally:
            parent.kill()


def _serve(modules: Sequence[str]) -> None:
    """Fork a kernel for each line of input. When the run ends, so does this process, and so do its kernels."""
    answers = os.dup(1)
    os.dup2(2, 1)
    gc.disable()
    for module in modules:
        import_module(module)
    gc.freeze()
    gc.enable()
    for line in sys.stdin:
        if pid := os.fork():
            os.write(answers, b"%d\n" % pid)
            continue
        arguments, variables = json.loads(line)
        os.setsid()
        os.close(answers)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.environ.update(variables)
        import_module("ipykernel.kernelapp").launch_new_instance(arguments, parent_handle=os.getppid())
        break
    os._exit(0)


if __name__ == "__main__":
    _serve(sys.argv[1:])
