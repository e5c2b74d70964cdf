"""Bytes from one address into one file, going on from where an earlier try stopped.

This is not pooch: it starts a broken download again from nothing, can't send Kaggle's POST, and ignores Retry-After.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

import requests
from urllib3.exceptions import HTTPError

from lib.data.downloads.progress import progress
from lib.data.downloads.retry import DAMAGED, LASTING, PASSING, SourceError
from lib.data.downloads.table import Source

TIMEOUT = 15.0  # Seconds of silence that count as a stall.
CHUNK = 1 << 16


@contextmanager
def ask(source: Source, start: int = 0) -> Iterator[requests.Response]:
    """The answer with its body unread. Any network failure, also while reading, is a `SourceError`."""
    # Offsets and checksums are those of the file itself, so it must not be compressed on the way.
    headers = {"Accept-Encoding": "identity"}
    if start:
        headers["Range"] = f"bytes={start}-"
    if source.post:
        headers["Content-Type"] = "application/json"
    method = "POST" if source.post else "GET"
    try:
        with requests.request(
            method, source.url, data=source.post, headers=headers, stream=True, timeout=TIMEOUT
        ) as response:
            if not (start and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):
                _refuse_errors(response)
            yield response
    except requests.TooManyRedirects as error:
        raise SourceError("it redirects in a circle", LASTING) from error
    except requests.exceptions.SSLError as error:
        raise SourceError("no secure connection (behind a proxy, set REQUESTS_CA_BUNDLE)", PASSING) from error
    except (requests.RequestException, HTTPError, ValueError) as error:
        raise SourceError("the connection failed, stalled or was cut", PASSING) from error


def _refuse_errors(response: requests.Response) -> None:
    status = response.status_code
    if status not in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
        passing = status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS) or status >= 500
        wait = response.headers.get("Retry-After", "")
        reason = f"HTTP {status} {response.reason}"
        raise SourceError(reason, PASSING if passing else LASTING, int(wait) if wait.isdecimal() else 0)
    if response.headers.get("Content-Type", "").lower().startswith(("text/html", "application/json")):
        raise SourceError("it sent a web page instead of the file", LASTING)


def download(source: Source, part: Path, label: str, say: Callable[[str], None]) -> None:
    start = part.stat().st_size if part.exists() else 0
    if source.checksum and start == source.size:
        return
    with ask(source, start) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # Nothing lies beyond what we have. The checks decide whether that is the file.
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            start = 0
        length = response.headers.get("Content-Length", "")
        total = start + int(length) if length.isdecimal() else source.size
        with part.open("ab" if start else "wb") as out, progress(label, start, total, say) as advance:
            for chunk in response.iter_content(CHUNK):
                out.write(chunk)
                advance(len(chunk))
                if out.tell() > 2 * source.size:  # An endless answer would fill the disk.
                    break
    if part.stat().st_size > 2 * source.size:
        part.unlink()
        raise SourceError("it sent far more than the file holds", DAMAGED)
