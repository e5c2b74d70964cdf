"""Which sources answer, found out for all files at once and within one deadline."""

import threading
import time

from lib.data.downloads.retry import SourceError, retrying
from lib.data.downloads.table import File, Source
from lib.data.downloads.transfer import ask

DEADLINE = 25.0
TRIES = 3


class _Probe(threading.Thread):
    """A daemon thread, because no socket timeout bounds a name look-up or an answer that trickles."""

    def __init__(self, source: Source, decided: threading.Event) -> None:
        super().__init__(daemon=True)
        self.source, self.decided = source, decided
        self.problem = "no answer in time"
        self.start()

    def run(self) -> None:
        try:
            retrying(self._knock, self._note, TRIES, pause=self.decided.wait)
        except SourceError as error:
            self._note(error)

    def _knock(self) -> None:
        # The real request with its body left unread: signed addresses often refuse HEAD.
        with ask(self.source):
            self.problem = ""

    def _note(self, error: SourceError) -> None:
        self.problem = str(error)


def dead_sources(files: list[File]) -> dict[File, dict[Source, str]]:
    """For each file, the sources before the first that answers, and what is wrong with them."""
    end = time.monotonic() + DEADLINE
    decided = threading.Event()
    probes = {source: _Probe(source, decided) for file in files for source in file.sources}
    dead: dict[File, dict[Source, str]] = {file: {} for file in files}
    for file in files:
        for source in file.sources:
            probes[source].join(max(end - time.monotonic(), 0))
            if not (problem := probes[source].problem):
                break
            dead[file][source] = problem
    decided.set()  # the probes that weren't needed stop knocking
    return dead
