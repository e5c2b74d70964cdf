"""Bytes from one address into one file, going on from where an earlier try stopped.

This is not pooch: it starts a broken download again from nothing, can't send Kaggle's POST, and ignores Retry-After.
"""

import base64
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path

import requests
from urllib3.exceptions import HTTPError, InvalidHeader
from urllib3.util import Retry

from lib.data.downloads.progress import progress
from lib.data.downloads.retry import DAMAGED, LASTING, PASSING, SourceError
from lib.data.downloads.table import Source

TIMEOUT = 15.0  # Seconds of silence that count as a stall.
CHUNK = 1 << 16


@contextmanager
def ask(source: Source, start: int = 0, version: str = "") -> Iterator[requests.Response]:
    """The answer with its body unread. Any network failure, also while reading, is a `SourceError`."""
    # Offsets and checksums are those of the file itself, so it must not be compressed on the way.
    headers = {"Accept-Encoding": "identity"}
    if start:
        headers["Range"] = f"bytes={start}-"
    if start and version:  # If the file has changed since, the server sends the whole of it.
        headers["If-Range"] = version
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
        wait = 0.0
        with suppress(InvalidHeader):
            wait = Retry().parse_retry_after(response.headers.get("Retry-After", "0"))  # seconds, or a date
        reason = f"HTTP {status} {response.reason}"
        raise SourceError(reason, PASSING if passing else LASTING, wait)
    if response.headers.get("Content-Type", "").lower().startswith(("text/html", "application/json")):
        raise SourceError("it sent a web page instead of the file", LASTING)


def download(source: Source, part: Path, label: str, say: Callable[[str], None]) -> str:
    """Return the checksum that the file should have: the published one, or else the server's, if any."""
    start, notes = part.stat().st_size if part.exists() else 0, part.with_suffix(".json")
    if source.checksum and start == source.size:
        return source.checksum
    version = checksum = ""
    with suppress(OSError, ValueError):
        version, checksum = json.loads(notes.read_bytes())
    with ask(source, start, version) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return source.checksum or checksum  # The checks decide whether what we have is the file.
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            start, version, checksum = 0, _version(response), _served_checksum(response)
            part.unlink(missing_ok=True)
            notes.write_text(json.dumps([version, checksum]), encoding="utf-8")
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
    return source.checksum or checksum


def _version(response: requests.Response) -> str:
    tag = response.headers.get("ETag", "")
    return tag if tag.startswith('"') else response.headers.get("Last-Modified", "")  # A weak tag won't do.


def _served_checksum(response: requests.Response) -> str:
    """Kaggle's files lie with Google, whose hash is of the bytes as it stores them."""
    found = re.search(r"md5=([A-Za-z0-9+/]{22}==)", response.headers.get("x-goog-hash", ""))
    as_stored = response.headers.get("x-goog-stored-content-encoding", "identity") == "identity"
    return f"md5:{base64.b64decode(found[1]).hex()}" if found and as_stored else ""
