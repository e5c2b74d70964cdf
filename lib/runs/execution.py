"""Executing one notebook with papermill, while watching its progress, its memory and Ctrl-C."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import papermill
import psutil
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from lib.errors import DISK_FULL, NotebookFailed, StudyError
from lib.runs import notebooks
from lib.study import storage
from lib.study.status import STATUS_VARIABLE

TO_LOWER = {
    "03": "--set accumulate=8 (the same batches, in parts), or lower dimension or questions",
    "04": "--set accumulate=4 (the same batches, in parts), or lower bert_tokens or questions",
    "05": "a lower --set corpus or encoded_corpus",
    "06": "a lower --set corpus",
}


def execute(
    notebook: NotebookNode,
    target: Path,
    variables: dict[str, str],
    on_status: Callable[[str, str, float], None],
) -> int:
    """Run `notebook` and save it as `target`. Return the kernel's peak memory in bytes."""
    status, failed = target.with_name(".status"), target.with_suffix(".failed.ipynb")
    source = target.with_name(f".{target.name}")
    notebooks.write(source, notebook)
    status.write_text("", encoding="utf-8")
    environment = dict(os.environ)
    os.environ.update(variables | {STATUS_VARIABLE: str(status)})
    for library in ("papermill", "traitlets"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    manager, errors = AsyncKernelManager(kernel_name="python3"), []

    templates = [str(path).replace("{", "{{").replace("}", "}}") for path in (source, failed)]  # to papermill

    def work() -> None:
        try:
            papermill.execute_notebook(
                *templates, kernel_name="python3", km=manager, progress_bar=False, autosave_cell_every=0,
                request_save_on_cell_execute=False, start_timeout=300, extra_arguments=["--log-level=ERROR"],
            )  # fmt: skip
        except BaseException as error:
            errors.append(error)

    # In a thread, so that Ctrl-C comes here and not to papermill's own handler.
    worker, peak = threading.Thread(target=work, daemon=True), 0
    worker.start()
    try:
        while worker.is_alive():
            worker.join(0.2)
            peak = max(peak, _memory(manager))
            step, detail, left, *_ = [*status.read_text(encoding="utf-8").rsplit("\t", 2), "", ""]
            on_status(step, detail, float(left or 0))
    finally:
        exit_code = _stop(manager, worker)
        os.environ.clear()
        os.environ.update(environment)
        storage.remove(status)
        storage.remove(source)
    if errors:
        raise _explained(errors[0], target, failed, exit_code, peak)
    failed.replace(target)
    return peak


def _process(manager: AsyncKernelManager) -> Any:
    return getattr(manager.provisioner, "process", None)


def _family(manager: AsyncKernelManager) -> list[psutil.Process]:
    with suppress(psutil.Error):
        if (process := _process(manager)) and process.returncode is None:
            kernel = psutil.Process(process.pid)
            return [kernel, *kernel.children(recursive=True)]
    return []


def _memory(manager: AsyncKernelManager) -> int:
    with suppress(psutil.Error):
        return sum(member.memory_info().rss for member in _family(manager))
    return 0


def _stop(manager: AsyncKernelManager, worker: threading.Thread) -> int | None:
    """End the kernel and all that it started. Return its exit code if it had ended by itself."""
    for _ in range(25):  # an interrupt can come while the kernel is being started
        if _process(manager) or not worker.is_alive():
            break
        worker.join(0.2)
    process = _process(manager)
    exit_code = process and process.poll()
    for member in _family(manager):
        with suppress(psutil.Error):
            member.kill()
    if process:
        process.wait()
    manager.cleanup_connection_file()
    return exit_code


def _explained(
    error: BaseException, target: Path, failed: Path, exit_code: int | None, peak: int
) -> BaseException:
    name, remedy = target.stem, TO_LOWER.get(target.name[:2], "a lower --set questions or corpus")
    if isinstance(error, DeadKernelError) or exit_code is not None:
        cause = "was killed, which is what the system does when memory runs out" if exit_code == -9 else (
            f"died with exit code {exit_code}, perhaps for lack of memory"
        )  # fmt: skip
        return NotebookFailed(
            f"{name}{_last_cell(failed)}: the kernel {cause}. It held {peak / 1e9:.1f} GB. Try {remedy}."
        )
    if not isinstance(error, papermill.PapermillExecutionError):
        return error
    first_line = error.source.strip().partition("\n")[0]
    where = f"{name}, cell {error.cell_index + 1} (`{first_line}`)"
    if error.ename in ("StudyError", "TooLittleData"):
        return StudyError(f"{where}: {error.evalue}")
    if "[Errno 28]" in error.evalue or "No space left" in error.evalue:
        return StudyError(f"{where}: {DISK_FULL}")
    if "MemoryError" in error.ename or "can't allocate memory" in error.evalue:
        return NotebookFailed(f"{where}: out of memory. Try {remedy}.")
    return NotebookFailed(f"{where}: {error.ename}: {error.evalue}\nThe traceback is in {failed}")


def _last_cell(failed: Path) -> str:
    with suppress(OSError, ValueError):
        cells = enumerate(notebooks.read(failed).cells, 1)
        return f", cell {max(n for n, cell in cells if cell.metadata.get('papermill', {}).get('start_time'))}"
    return ""
