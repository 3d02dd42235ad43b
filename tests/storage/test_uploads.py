"""An upload to S3 that loses its connection stores nothing, wherever it is cut."""

import contextlib
import select
import socket

import fsspec
import numpy as np
import pytest

from deceptray.errors import RunError
from deceptray.storage.store import Store
from tests import servers

pytestmark = pytest.mark.slow
DATA = np.random.default_rng(0).bytes(20_000)


class Cutter(servers.Gate):
    """Forwards a connection's first request as far as `cut` bytes past its headers, then drops it."""

    cut, headers = None, b""

    def finish_request(self, client, _):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.target)) as server:
            request = b""
            while b"\r\n\r\n" not in request and (data := client.recv(1 << 16)):
                request += data
            self.headers = request.split(b"\r\n\r\n")[0] + b"\r\n\r\n"
            end = len(self.headers) + self.cut
            server.sendall(request[:end])
            sent = len(request)
            while sent < end:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    if source is server:
                        client.sendall(data)
                    else:
                        server.sendall(data[: end - sent])
                        sent += len(data)
            server.shutdown(socket.SHUT_WR)
            while server.recv(1 << 16):  # once the server hangs up, it has stored whatever it will
                pass


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with servers.S3(tmp_path_factory.mktemp("s3")) as s3, pytest.MonkeyPatch.context() as patch:
        for name, value in s3.env.items():
            patch.setenv(name, value)
        yield s3


@pytest.fixture
def cutter(s3, monkeypatch):
    with Cutter(s3.ports[0]) as cutter:
        options = {"endpoint_url": f"http://127.0.0.1:{cutter.port}", "skip_instance_cache": True}
        options["config_kwargs"] = {"retries": {"total_max_attempts": 1}}
        monkeypatch.setitem(fsspec.config.conf, "s3", options)
        monkeypatch.setattr(type(s3.fs), "retries", 1)
        yield cutter


@pytest.mark.parametrize("cut", [-5, 0, 1, len(DATA) - 1])
@pytest.mark.parametrize("earlier", [None, b"an earlier report"], ids=["new", "replacing"])
def test_a_cut_upload_changes_nothing(s3, cutter, tmp_path, cut, earlier):
    path, cutter.cut = f"bucket/{tmp_path.name}/file", cut
    if earlier:
        s3.fs.pipe_file(path, earlier)
    with pytest.raises(RunError, match="Could not write"):
        Store(f"s3://bucket/{tmp_path.name}").write("file", DATA)
    assert cutter.headers.startswith(f"PUT /{path} ".encode())
    assert (s3.fs.cat_file(path) if s3.fs.exists(path) else None) == earlier


def test_a_whole_upload_is_stored_and_carries_one_checksum(s3, cutter):
    cutter.cut = len(DATA) + 1  # never reached
    assert Store("s3://bucket/whole").write("file", DATA) == len(DATA)
    assert s3.fs.cat_file("bucket/whole/file") == DATA
    assert b"content-md5:" in cutter.headers.lower() and b"checksum" not in cutter.headers.lower()


def test_an_upload_in_parts_is_stored(s3, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": s3.env["AWS_ENDPOINT_URL"]})
    data = DATA * 5300
    Store("s3://bucket/parts").write("file", data)
    assert "-" in s3.fs.info("bucket/parts/file")["ETag"]  # S3 marks an upload in parts so
    assert s3.fs.cat_file("bucket/parts/file") == data
