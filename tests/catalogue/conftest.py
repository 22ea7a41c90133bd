"""A server on loopback, which is the only address that these tests may ask."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import requests

from skewfit.catalogue import download
from skewfit.catalogue.entries import RemoteFile


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.asked.append(self.path)
        server.headers.append(self.headers)
        fault = server.faults.pop(0) if server.faults else {}
        status, headers, body = self._answer(fault.get("body", server.files.get(self.path)), fault)
        self.send_response(fault.get("status", status))
        for name, value in (headers | fault.get("headers", {})).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[: fault.get("cut")])

    def _answer(self, content, fault):
        if content is None:
            return 404, {"Content-Length": 0}, b""
        etag, size = f'"{hashlib.md5(content).hexdigest()}"', len(content)
        wanted = fault.get("ranges", True) and self.headers["Range"]
        if not wanted or self.headers["If-Range"] not in (None, etag):
            return 200, {"ETag": etag, "Content-Length": size}, content
        start = fault.get("start", int(wanted.removeprefix("bytes=").removesuffix("-")))
        if start >= size:
            return 416, {"Content-Range": f"bytes */{size}", "Content-Length": 0}, b""
        extent = f"bytes {start}-{size - 1}/{size}"
        headers = {"ETag": etag, "Content-Range": extent, "Content-Length": size - start}
        return 206, headers, content[start:]

    def log_message(self, *_):
        pass


class Server(HTTPServer):
    """Serves `files`, with ranges and ETags. Each of `faults` spoils one reply, in turn.

    A fault is a dict. `cut` ends the body after that many bytes, `ranges=False` ignores Range, and
    `start` misreads it. `status`, `headers` and `body` stand in for the true ones.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.faults, self.asked, self.headers = {}, [], [], []

    def publish(self, path, content, algorithm="sha256"):
        self.files[f"/{path}"] = content
        checksum = algorithm and f"{algorithm}:{hashlib.new(algorithm, content).hexdigest()}"
        return RemoteFile(path, f"{self.url}/{path}", checksum)

    @property
    def starts(self):
        return [int((headers["Range"] or "bytes=0-")[6:-1]) for headers in self.headers]


@pytest.fixture
def server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that the downloader would have slept."""
    seconds = []
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=seconds.append))
    return seconds


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    def get(url, real=requests.get, **options):
        assert url.partition("://")[2].startswith("127.0.0.1:")
        return real(url, **options)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(requests, "get", get)
