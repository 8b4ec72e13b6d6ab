"""The real gcsfs against a small stand-in for Google Cloud Storage, on loopback."""

import http.server
import json
import threading
import time

import fsspec
import pytest
from google.oauth2.credentials import Credentials

from common.storage import object_store
from common.storage.object_store import ObjectStore

pytest.importorskip("gcsfs")


class Bucket(http.server.BaseHTTPRequestHandler):
    """It holds one object, takes it in resumable pieces, and gives it back byte by byte."""

    def do_GET(self):
        if self.headers["Authorization"] != "Bearer ready":
            return self.answer(403, b"Anonymous caller")
        self.answer(200, self.server.content, pause=self.server.pause)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if "uploadType=resumable" in self.path:
            return self.answer(200, b"", Location=f"{self.server.url}/pieces")
        self.server.pieces.append(body)
        self.answer(200, json.dumps({"name": "run/big", "size": "0"}).encode())

    def answer(self, status, body, pause=0, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        for byte in body:
            time.sleep(pause)
            self.wfile.write(bytes([byte]))

    def log_message(self, *_):
        pass


@pytest.fixture
def bucket(monkeypatch):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Bucket)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.content, server.pause, server.pieces = b"weights", 0, []
    # With a token given, gcsfs looks for none, and so asks no metadata service.
    server.options = {"endpoint_url": server.url, "token": Credentials("ready")}
    monkeypatch.setitem(fsspec.config.conf, "gs", server.options)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()


def test_credentials_that_come_after_a_refusal_are_used(bucket):
    bucket.options["token"] = "anon"
    store = ObjectStore("gs://bucket/run")
    with pytest.raises(OSError, match="Anonymous caller"):
        store.read("a")
    bucket.options["token"] = Credentials("ready")
    assert store.read("a") == b"weights"


def test_a_large_object_goes_up_in_small_pieces(bucket):
    content = bytes(range(256)) * 40_000
    ObjectStore("gs://bucket/run").write("big", content)
    assert b"".join(bucket.pieces) == content and max(map(len, bucket.pieces)) == 4 << 20


def test_a_request_that_gets_on_may_outlast_the_limit_on_silence(bucket, monkeypatch):
    monkeypatch.setattr(object_store, "_SILENCE_SECONDS", 5.0)
    bucket.content, bucket.pause = b"x" * 120, 0.05
    assert ObjectStore("gs://bucket/run").read("a") == bucket.content
