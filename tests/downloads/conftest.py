"""A scripted server on loopback, and the table of downloads swapped for tiny files on it."""

import gzip
import hashlib
import io
import json
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lib.data.downloads import retry, transfer
from lib.data.downloads.table import FILES

PAIRS_HEADER = "id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate\n"
PAGE = b"<html><body>Please sign in</body></html>"


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def bodies():
    """What each source serves, by /<name>/<position in the table>."""
    questions = (
        b"Id,OwnerUserId,CreationDate,ClosedDate,Score,Title,Body\n"
        b'1,NA,2010,NA,0,Caf\xe9?,"<p>Two\n""lines""</p>"\n2,NA,2011,NA,0,Why?,"<p>One\nmore</p>"\n'
    )
    tags = b"Id,Tag\n1,java\n2,python\n"
    glue = {
        "QQP/train.tsv": PAIRS_HEADER + '10\t5\t6\t"Open quote?\tCafé?\t0\n0\t1\t2\tA?\tB?\t1\n',
        "QQP/dev.tsv": PAIRS_HEADER + '2\t3\t4\tIs "C" hard?\tD?\t0\n',
    }
    served = {
        "/questions/0": zipped({"Questions.csv": questions}),
        "/questions/1": questions,
        "/tags/0": tags,
        "/tags/1": tags,
        "/pairs/0": (PAIRS_HEADER + "".join(f"{i}\t1\t2\tA?\tB?\t1\n" for i in range(50))).encode(),
        "/pairs/1": zipped(glue),
        "/glove/1": zipped({f"glove.6B.{size}d.txt": f"the {size}\n" for size in (50, 100, 200, 300)}),
    }
    served |= {f"/banking77-{split}/0": b"text,category\nWhere is it?,card\n" for split in ("train", "test")}
    for size in (50, 100, 200, 300):
        served[f"/glove-{size}/0"] = gzip.compress(f"1 1\nthe {size}\n".encode())
    return served


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.do_GET()

    def do_GET(self):
        path = self.path.removeprefix("/moved")
        body = self.server.bodies[path]
        script = self.server.scripts.get(self.path, ["ok"])
        step = script.pop(0) if len(script) > 1 else script[0]
        self.server.asked.append((self.path, self.headers["Range"]))
        match step:
            case int():
                self.answer(step, b"No")
            case "page":
                self.answer(200, PAGE, {"Content-Type": "text/html; charset=utf-8"})
            case "unmarked page":
                self.answer(200, PAGE)
            case "redirect" | "circle":
                self.answer(302, b"", {"Location": "/moved" + path if step == "redirect" else path})
            case "corrupt":
                self.answer(200, body[:-1] + b"#")
            case "oversized":
                self.answer(200, body * 5)
            case "cut" | "stall":
                self.answer(200, body[: len(body) // 2], {"Content-Length": len(body)})
                self.server.closing.wait(5 if step == "stall" else 0)
            case "silent":
                self.server.closing.wait(5)
            case "ok" if self.headers["Range"] and self.headers["If-Range"] == self.server.headers.get(
                "ETag"
            ):
                rest = body[int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) :]
                self.answer(206 if rest else 416, rest)
            case "ok" | "ignore range":
                self.answer(200, body)

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **self.server.headers, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    """`scripts[path]` lists the answers to come; the last repeats. The reach check takes the first."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.bodies, self.scripts, self.asked, self.posted = bodies(), {}, [], []
        self.headers = {}  # sent with every answer
        self.closing = threading.Event()

    def local(self, name, position, source):
        path = "/glove/1" if name.startswith("glove") and position else f"/{name}/{position}"
        body, algorithm = self.bodies[path], source.checksum.partition(":")[0]
        checksum = algorithm and f"{algorithm}:{hashlib.new(algorithm, body).hexdigest()}"
        url = f"http://127.0.0.1:{self.server_port}{path}"
        return replace(
            source, url=url, size=len(body), checksum=checksum, unpacked=source.unpacked and len(body)
        )

    def handle_error(self, *args):
        pass  # The reach check hangs up without reading.


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(retry, "FIRST_PAUSE", 0)
    monkeypatch.setattr(transfer, "CHUNK", 16)
    with Server() as server:
        for name, file in FILES.items():
            sources = tuple(server.local(name, *pair) for pair in enumerate(file.sources))
            monkeypatch.setitem(FILES, name, replace(file, sources=sources, rows=2))
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
