"""A server on loopback, and the table of downloads swapped for tiny files on it."""

import gzip
import hashlib
import json
import os
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from question_study.files.downloads import FILES

BODIES = {
    "stackoverflow-2018.tar.gz": gzip.compress(bytes(10240)),  # an archive with nothing in it
    "Questions.csv": (
        b"Id,OwnerUserId,CreationDate,ClosedDate,Score,Title,Body\n"
        b'1,NA,2010,NA,0,Caf\xe9?,"<p>Two\n""lines""</p>"\n2,NA,2011,NA,0,Why?,"<p>One\nmore</p>"\n'
    ),
    "Tags.csv": b"Id,Tag\n1,java\n2,python\n",
    "quora_duplicate_questions.tsv": b"id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate\n0\t1\t2\tA?\tB?\t1\n",
    **{f"banking77-{split}.csv": b"text,category\nWhere is it?,card\n" for split in ("train", "test")},
    **{f"glove.6B.{size}d.txt.gz": gzip.compress(b"1 2\nthe 1 %d\n" % size) for size in (50, 100, 200, 300)},
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        """Kaggle's API, which redirects to where the file lies."""
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posted.append(request)
        self.answer(302, b"", Location=f"/{request.get('fileName')}")

    def do_GET(self):
        name = self.path.removeprefix("/")
        self.server.asked.append(name)
        body = self.server.bodies.get(name, b"")
        match self.server.faults.get(name, None if name in self.server.bodies else 404):
            case int(status):
                self.answer(status, b"No")
            case "page":
                self.answer(200, b"<html>Please sign in</html>", **{"Content-Type": "text/html"})
            case "cut":
                self.answer(200, body[:-3], **{"Content-Length": len(body)})
            case None:
                self.answer(200, body)

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Content-Type": "text/csv", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path_factory):
    # Neither the developer's Kaggle login nor a Colab or Kaggle machine may take part.
    for variable in [name for name in os.environ if name.startswith(("KAGGLE", "COLAB", "TBE_"))]:
        monkeypatch.delenv(variable)
    home = str(tmp_path_factory.mktemp("home"))
    for variable in ("HOME", "USERPROFILE", "KAGGLE_CONFIG_DIR", "KAGGLEHUB_CACHE"):
        monkeypatch.setenv(variable, home)
    monkeypatch.setenv("KAGGLE_API_ENVIRONMENT", "TEST")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    from kagglesdk import kaggle_env

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.faults, server.asked, server.posted = dict(BODIES), {}, [], []
        base = f"http://127.0.0.1:{server.server_port}"
        # TEST alone means port 7777, which parallel tests could not share.
        monkeypatch.setitem(kaggle_env._env_to_endpoint, kaggle_env.KaggleEnv.TEST, base)
        for name, file in FILES.items():
            body = BODIES[file.saved_as]
            local = replace(file, size=len(body), rows=2 if file.rows else 0)
            if not file.rows:
                local = replace(local, address=f"{base}/{file.saved_as}")
            if algorithm := file.checksum.partition(":")[0]:
                checksum = f"{algorithm}:{hashlib.new(algorithm, body).hexdigest()}"
                local = replace(local, checksum=checksum)
            monkeypatch.setitem(FILES, name, local)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()
