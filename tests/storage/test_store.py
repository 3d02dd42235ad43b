"""The real S3 client against a server on loopback that asks it to slow down."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import numpy as np
import pyarrow as pa
import pytest

from deceptray.errors import RunError
from deceptray.storage.store import Store, as_parquet, vector_column

TABLE = pa.table({"layer_1": vector_column(np.random.default_rng(0).normal(size=(500, 64)))})
SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"


class Throttling(BaseHTTPRequestHandler):
    """Holds one object, and refuses as many reads of it as the server's `refusals` say."""

    def answer(self, status, content, length=None):
        self.send_response(status)
        self.send_header("Content-Length", str(length or len(content)))
        self.send_header("ETag", '"1"')
        self.end_headers()
        self.wfile.write(content)

    def do_HEAD(self):
        self.answer(200, b"", len(self.server.content))

    def do_GET(self):
        self.server.refusals -= 1
        if self.server.refusals >= 0:
            return self.answer(503, SLOW_DOWN)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        return self.answer(206, self.server.content[first : last + 1])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Throttling) as server:
        server.content, server.refusals = as_parquet(TABLE), 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        options = {"endpoint_url": f"http://127.0.0.1:{server.server_port}", "key": "key", "secret": "secret"}
        options["client_kwargs"] = {"region_name": "us-east-1"}
        monkeypatch.setitem(fsspec.config.conf, "s3", options)
        yield server
        server.shutdown()


def test_a_request_to_slow_down_is_retried(server):
    server.refusals = 2
    assert Store("s3://bucket/run").read_table("shard.parquet") == TABLE and server.refusals < 0


def test_only_real_damage_is_called_damage(server, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf["s3"], "config_kwargs", {"retries": {"total_max_attempts": 1}})
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    store = Store("s3://bucket/run")
    server.refusals = 1000
    for read in (store.read_table, store.row_count):
        with pytest.raises(RunError, match="reduce your request rate") as refusal:
            read("shard.parquet")
        assert "Delete" not in str(refusal.value)
    server.refusals, server.content = 0, server.content[:5000] + b"?" * 8 + server.content[5008:]
    with pytest.raises(RunError, match=r"damaged.*Delete it"):
        store.read_table("shard.parquet")
