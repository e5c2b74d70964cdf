"""A model's download, by the hub's own client from a server on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

COMMIT = "a" * 40
FILES = {
    name: name.encode()
    for name in ("config.json", "tokenizer.json", "model.safetensors", "tokenizer_config.json")
}
PROGRAM = """
import time, lib
time.sleep = lambda seconds: None  # between the client's tries
try:
    print(*sorted(path.name for path in lib.Pretrained("some/model").folder.iterdir()))
except lib.StudyError as error:
    print(error)
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.partition("?")[0].rpartition("/")[2]
        if "/tree/" in self.path:
            sizes = {
                name: {"size": len(body), "oid": hashlib.sha1(body).hexdigest()}
                for name, body in FILES.items()
            }
            body = json.dumps(
                [{"type": "file", "path": name} | size for name, size in sizes.items()]
            ).encode()
        else:
            body = FILES.get(name) or json.dumps({"id": "some/model", "sha": COMMIT}).encode()
        self.send_response(429 if self.server.refuses(self.path) else 200)
        headers = {
            "Content-Length": len(body),
            "ETag": f'"{hashlib.sha1(body).hexdigest()}"',
            "X-Repo-Commit": COMMIT,
        }
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_model_that_was_cut_short_by_a_429_is_never_taken_for_whole(hub, tmp_path):
    def opened(refuses):
        hub.refuses = refuses
        variables = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        variables |= {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "0", "NO_PROXY": "127.0.0.1"}
        variables |= {"HF_HUB_DISABLE_TELEMETRY": "1", "no_proxy": "127.0.0.1"}
        return subprocess.check_output([sys.executable, "-c", PROGRAM], env=os.environ | variables, text=True)

    assert "can't be downloaded" in opened(lambda path: path.endswith("tokenizer_config.json"))
    assert "can't be downloaded" in opened(lambda path: True)
    assert opened(lambda path: False).split() == sorted(FILES)
    assert opened(lambda path: True).split() == sorted(FILES)
