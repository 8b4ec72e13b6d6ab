"""The real gcsfs against a small stand-in for Google Cloud Storage, on loopback."""

import http.server
import json
import random
import re
import threading

import fsspec
import pytest
from google.oauth2.credentials import Credentials

from common.archive.archive import Archive
from common.archive.files import Files
from common.base.errors import Unavailable
from common.storage.object_store import ObjectStore, Refused
from tests.support import archives
from tests.support.s3 import S3


class Bucket(http.server.BaseHTTPRequestHandler):
    """It holds one object, and notes each piece of it that comes or goes."""

    def do_GET(self):
        if self.headers["Authorization"] != "Bearer ready":
            return self.answer(403, b"Anonymous caller")
        content = self.server.content
        if "alt=media" not in self.path:
            about = {"name": "run/big", "bucket": "bucket", "size": str(len(content))}
            return self.answer(200, json.dumps(about).encode())
        first, last = map(int, re.findall(r"\d+", self.headers["Range"] or f"0-{len(content)}"))
        self.server.pieces.append(content[first : last + 1])
        self.answer(200, content[first : last + 1])

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if "uploadType=resumable" in self.path:
            return self.answer(200, b"", Location=f"{self.server.url}/pieces")
        self.server.pieces.append(body)
        self.answer(200, json.dumps({"name": "run/big", "size": "0"}).encode())

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def bucket(monkeypatch):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Bucket)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.content, server.pieces = b"weights", []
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


@pytest.mark.parametrize("size", [7, 8 << 20, 9_000_000])
def test_an_object_comes_down_whole_in_small_pieces(bucket, tmp_path, size):
    bucket.content = random.Random(0).randbytes(size)
    assert ObjectStore("gs://bucket/run").download("big", tmp_path / "big")
    assert (tmp_path / "big").read_bytes() == bucket.content
    assert max(map(len, bucket.pieces)) == min(size, 4 << 20)


def test_a_shard_comes_down_in_small_pieces(bucket, tmp_path):
    archives.write(tmp_path, archives.NESTED, archives.noise(archives.NESTED, 40, steps=1000))
    (shard,) = tmp_path.glob("*.gz")
    bucket.content = shard.read_bytes()
    assert len(list(Files("gs://bucket/run").read("big"))) == 40
    assert len(bucket.pieces) > 1 and max(map(len, bucket.pieces)) == 4 << 20


def test_an_archive_that_refuses_us_is_not_waited_for(bucket, caplog):
    bucket.options["token"] = "anon"
    with pytest.raises(Unavailable, match=r"permission to read was refused.*Anonymous caller"):
        Archive("gs://bucket/run", 600).spec_if_any()
    assert "trying again" not in caplog.text


def test_on_s3_a_wrong_key_fails_at_once_and_one_that_lapses_is_waited_for(
    start, tmp_path, monkeypatch
):
    right, uri = S3(start, tmp_path).environment, "s3://bucket/logs"
    for name, value in right.items():
        monkeypatch.setenv(name, value)
    episodes = archives.noise(archives.NESTED, 40, steps=1000)
    archive = archives.write(uri, archives.NESTED, episodes[:1])
    with pytest.raises(Unavailable, match="no such bucket"):
        archives.write("s3://missing/logs", archives.NESTED, [])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "lapsed")
    with pytest.raises(Refused):
        ObjectStore(uri).write("a", b"")
    with pytest.raises(Unavailable, match="credentials"):
        archives.read(uri)

    def renew(message, *arguments):
        warnings.append(message % arguments)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", right["AWS_SECRET_ACCESS_KEY"])

    warnings = []
    monkeypatch.setattr("common.archive.archive._log.warning", renew)
    archive._store._objects._client = None  # It looks for credentials again.
    archive.add(episodes[1:])
    assert "renew them" in warnings[0]
    assert archive.remove({episodes[0].id, episodes[1].id}) == 2
    assert archives.as_bytes(archives.read(uri)) == archives.as_bytes(episodes[2:])
