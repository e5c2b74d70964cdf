"""Executing one notebook with papermill, while watching its progress, its memory and Ctrl-C."""

import logging
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import papermill
import psutil
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from lib import StudyError, storage
from question_study import DISK_FULL, NO_SPACE, NotebookFailed
from question_study.runs import notebooks, steps
from question_study.runs.status import STATUS_VARIABLE

# Collecting garbage as often as Python does by default takes a fifth of a cached notebook's time.
KERNEL_OPTIONS = ["--log-level=ERROR", "--IPKernelApp.exec_lines=__import__('gc').set_threshold(100_000)"]
TO_LOWER = {
    "03": "--set accumulate=8 (the same batches, in parts), or lower dimension or questions",
    "04": "--set accumulate=4 (the same batches, in parts), or lower bert_tokens or questions",
    "05": "a lower --set corpus or encoded_corpus",
    "06": "a lower --set corpus",
}


class Execution:
    """A notebook that runs in a thread, so that Ctrl-C comes to the run and not to papermill's own handler."""

    def __init__(self, notebook: NotebookNode, target: Path, variables: dict[str, str]) -> None:
        self.target, self.failed = target, target.with_suffix(".failed.ipynb")
        self.source, self.status = (target.with_name(f".{target.stem}{end}") for end in (".ipynb", ".status"))
        self.step, self.detail = "", ""
        self.started, self.looked, self.seconds, self.peak = time.monotonic(), 0.0, 0.0, 0
        self.error: BaseException | None = None
        notebooks.write(self.source, notebook)
        for path in (self.status, self.status.with_suffix(steps.SUFFIX)):
            path.write_text("", encoding="utf-8")
        for library in ("papermill", "traitlets"):
            logging.getLogger(library).setLevel(logging.CRITICAL)
        self.kernels = target.with_name(f".{target.stem}.kernels")  # so that no kernel of the user's is taken
        notebooks.write_kernel(self.kernels, {STATUS_VARIABLE: str(self.status)} | variables)
        specs = KernelSpecManager(kernel_dirs=[str(self.kernels)])
        self.manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=specs)
        self.worker = threading.Thread(target=self._work, daemon=True)
        self.worker.start()

    def is_running(self) -> bool:
        return self.worker.is_alive()

    def look(self) -> None:
        """Note the kernel's step and its memory, but not so often as to take its processor."""
        if time.monotonic() > self.looked + 0.5:
            self.looked = time.monotonic()
            self.step, _, self.detail = self.status.read_text("utf-8").partition("\t")
            with suppress(psutil.Error):
                self.peak = max(self.peak, sum(member.memory_info().rss for member in self._family()))

    def stop(self) -> int | None:
        """End the kernel and all that it started. Return its exit code if it had ended by itself."""
        for _ in range(25):  # an interrupt can come while the kernel is being started
            if self._kernel or not self.is_running():
                break
            self.worker.join(0.2)
        kernel = self._kernel
        exit_code = kernel and kernel.poll()
        for member in self._family():
            with suppress(psutil.Error):
                member.kill()
        if kernel:
            kernel.wait()
        self.manager.cleanup_connection_file()
        for path in (self.source, self.status, self.kernels):
            storage.remove(path)
        return exit_code

    def finish(self) -> None:
        """Save the executed notebook as the target, or raise what went wrong."""
        self.seconds, exit_code = time.monotonic() - self.started, self.stop()
        if self.error:
            raise self._explained(self.error, exit_code)
        self.failed.replace(self.target)

    def _work(self) -> None:
        templates = [str(path).replace("{", "{{").replace("}", "}}") for path in (self.source, self.failed)]
        try:
            papermill.execute_notebook(
                *templates, kernel_name="python3", km=self.manager, progress_bar=False, autosave_cell_every=0,
                request_save_on_cell_execute=False, start_timeout=300, extra_arguments=KERNEL_OPTIONS,
            )  # fmt: skip
        except BaseException as error:
            self.error = error

    @property
    def _kernel(self) -> Any:
        return getattr(self.manager.provisioner, "process", None)

    def _family(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            if (kernel := self._kernel) and kernel.poll() is None:
                process = psutil.Process(kernel.pid)
                return [process, *process.children(recursive=True)]
        return []

    def _explained(self, error: BaseException, exit_code: int | None) -> BaseException:
        name = self.target.stem
        remedy = TO_LOWER.get(name[:2], "--jobs 1, or a lower --set questions or corpus")
        if isinstance(error, DeadKernelError) or exit_code is not None:
            cause = f"died with exit code {exit_code}, perhaps for lack of memory"
            if exit_code == -9:
                cause = "was killed, which is what the system does when memory runs out"
            held = f"{self.peak / 1e9:.1f} GB"
            return NotebookFailed(f"{name}: the kernel {cause}. It held {held}. Try {remedy}.")
        if not isinstance(error, papermill.PapermillExecutionError):
            return error
        first_line = error.source.strip().partition("\n")[0]
        where = f"{name}, cell {error.cell_index + 1} (`{first_line}`)"
        if NO_SPACE.search(error.evalue):
            return StudyError(f"{where}: {DISK_FULL}")
        if error.ename in ("StudyError", "TooLittleData"):
            return StudyError(f"{where}: {error.evalue}")
        if "MemoryError" in error.ename or "can't allocate memory" in error.evalue:
            return NotebookFailed(f"{where}: out of memory. Try {remedy}.")
        return NotebookFailed(f"{where}: {error.ename}: {error.evalue}\nThe traceback is in {self.failed}")
