import gzip
import os
import random
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from email.utils import formatdate
from time import time

import pytest

from skewfit.catalogue.download import cache_folder, download
from skewfit.catalogue.entries import Shape, Source
from skewfit.errors import DataWarning, DownloadError

ROWS = b"1 1:0.5\n-1 2:1\n"
BLOCK = 2**16
LARGE = random.Random(0).randbytes(4 * BLOCK + 100)
PAGE = b"<!DOCTYPE html><p>Sign in"
NO_LENGTH = {"Content-Length": None}


def fetch(file):
    (path,) = download(Source("rows", "multiclass", "By us.", "Free.", (file,)))
    return path


def kept():
    return {p.name for p in cache_folder().rglob("*") if p.is_file() and p.suffix != ".lock"}


@pytest.fixture
def rows(server):
    return server.publish("sets/rows.svm", ROWS)


@pytest.fixture
def archive(server):
    return server.publish("big.zip", LARGE, "md5")


@pytest.fixture
def partial(server, archive):
    """What a run left, when it gave up after two blocks of the archive."""
    server.faults = [{"cut": 2 * BLOCK}] + [{"cut": 0}] * 3
    with pytest.raises(DownloadError, match=r"(?s)cut off.*resumes from.*big\.zip\.part"):
        fetch(archive)
    server.headers.clear()
    return cache_folder() / "big.zip.part"


@pytest.fixture
def mirror_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("SKEWFIT_MIRROR", str(tmp_path))
    (tmp_path / "sets").mkdir()
    return tmp_path


def test_a_download_shows_terms_and_progress_and_is_then_cached(server, rows, capsys):
    assert fetch(rows).read_bytes() == fetch(rows).read_bytes() == ROWS
    assert server.asked == ["/sets/rows.svm"]
    shown = capsys.readouterr().err
    assert shown.index("Terms: Free.") < shown.index("100%")


def test_a_damaged_cache_entry_is_fetched_again(rows):
    fetch(rows).write_bytes(b"rot")
    assert fetch(rows).read_bytes() == ROWS


def test_workspaces_that_want_one_file_at_once_download_it_once(server, archive):
    together = threading.Barrier(3)

    def fetch_together(_):
        together.wait()
        return fetch(archive).read_bytes()

    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(fetch_together, range(3))) == {LARGE}
    assert len(server.asked) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX file modes")
@pytest.mark.parametrize("from_mirror", [False, True])
def test_a_cached_file_is_as_readable_as_the_umask_allows(rows, mirror_folder, from_mirror):
    if from_mirror:
        (mirror_folder / rows.path).write_bytes(ROWS)
        (mirror_folder / rows.path).chmod(0o600)
    umask = os.umask(0o002)
    try:
        assert fetch(rows).stat().st_mode & 0o777 == 0o664
    finally:
        os.umask(umask)


def test_a_mirror_on_the_web_comes_first(server, rows, monkeypatch):
    monkeypatch.setenv("SKEWFIT_MIRROR", f"{server.url}/mirror/")
    server.publish("mirror/sets/rows.svm", ROWS)
    assert fetch(rows).read_bytes() == ROWS
    assert server.asked == ["/mirror/sets/rows.svm"]


@pytest.mark.parametrize(("held", "asked"), [(ROWS, 0), (b"other", 1), (None, 1)])
def test_a_mirror_folder_serves_only_a_true_copy(server, rows, mirror_folder, held, asked):
    if held:
        (mirror_folder / rows.path).write_bytes(held)
    assert fetch(rows).read_bytes() == ROWS
    assert (len(server.asked), kept()) == (asked, {"rows.svm"})


def test_an_archive_in_a_mirror_folder_is_not_copied(archive, tmp_path, monkeypatch):
    monkeypatch.setenv("SKEWFIT_MIRROR", tmp_path.as_uri())
    (tmp_path / archive.path).write_bytes(LARGE)
    assert fetch(archive) == tmp_path / archive.path
    assert not kept()


def test_a_misspelt_mirror_is_an_error_and_not_a_download(server, rows, monkeypatch, tmp_path):
    monkeypatch.setenv("SKEWFIT_MIRROR", str(tmp_path / "absent"))
    with pytest.raises(DownloadError, match="is not a folder"):
        fetch(rows)
    assert not server.asked


def test_passing_faults_are_retried(server, rows):
    server.faults = [{"status": 503}, {"body": PAGE}]
    assert fetch(rows).read_bytes() == ROWS


@pytest.mark.parametrize(
    ("fault", "cause", "attempts"),
    [
        ({"cut": 0}, "cut off", 3),
        ({"body": b"other"}, "SHA-256", 3),
        ({"body": PAGE}, "HTML page", 3),
        ({"status": 404}, "404", 1),
        ({"status": 429, "headers": {"Retry-After": 3600}}, "wait of 3,600 s", 1),
        ({"cut": 5, "ranges": False, "headers": NO_LENGTH}, "cut off, or its SHA-256", 4),
    ],
)
def test_a_lasting_fault_is_explained_and_leaves_no_file(server, rows, fault, cause, attempts):
    server.faults = [fault] * 10
    with pytest.raises(DownloadError, match=f"(?s){cause}.*SKEWFIT_MIRROR.*local copy"):
        fetch(rows)
    assert (len(server.asked), kept()) == (attempts, set())


@pytest.mark.parametrize(
    ("served", "algorithm", "cause"),
    [(LARGE[::-1], "md5", "MD5 is not"), (LARGE, None, "not a whole archive")],
    ids=["checksum", "no checksum"],
)
def test_a_wrong_archive_is_neither_kept_nor_fetched_twice(server, served, algorithm, cause):
    archive = server.publish("big.zip", LARGE, algorithm)
    server.faults = [{"body": served}]
    with pytest.raises(DownloadError, match=cause):
        fetch(archive)
    assert (len(server.asked), kept()) == (1, set())


def test_the_server_says_how_long_to_wait(server, rows, waits):
    in_two_minutes = formatdate(time() + 120, usegmt=True)
    server.faults = [
        {"status": 429, "headers": {"Retry-After": 40}},
        {"status": 503, "headers": {"Retry-After": in_two_minutes}},
    ]
    assert fetch(rows).read_bytes() == ROWS
    assert waits == [40, pytest.approx(120, abs=30)]


def test_with_no_network_the_advice_about_a_local_copy_works(rows):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        rows = replace(rows, url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(DownloadError, match="no connection") as error:
            fetch(rows)
        place = cache_folder() / rows.path
        assert str(place) in str(error.value)
        place.write_bytes(ROWS)
        assert fetch(rows) == place


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_tls_fault_is_named_and_the_advice_about_it_works(server, rows, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    command += " -subj /CN=loopback -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    rows = replace(rows, url=rows.url.replace("http:", "https:"))

    with pytest.raises(DownloadError, match=r"certificate is not trusted.*REQUESTS_CA_BUNDLE"):
        fetch(rows)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
    assert fetch(rows).read_bytes() == ROWS


def test_a_file_with_an_uncertain_checksum_is_held_to_its_shape(server, rows):
    server.files["/sets/rows.svm"] = b"+1 1:.5\n-1 2:1.25\n"
    with pytest.raises(DownloadError, match="rows=2"):
        fetch(replace(rows, shape=Shape(rows=3, columns=2, classes=2)))
    server.faults = [{"cut": -2, "headers": NO_LENGTH}]  # What is left has the right shape too.
    with pytest.warns(DataWarning, match="another SHA-256"):
        path = fetch(replace(rows, shape=Shape(rows=2, columns=2, classes=2)))
    assert path.read_bytes() == server.files["/sets/rows.svm"]


def test_free_disk_is_checked_before_anything_is_written(server, archive, monkeypatch, tmp_path):
    usage = shutil.disk_usage(tmp_path)._replace(free=len(LARGE) + 1)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(DownloadError, match="GB free"):
        fetch(archive)  # It would fit, but its content would not.
    assert not kept()
    assert fetch(server.publish("big.bin", LARGE)).read_bytes() == LARGE


@pytest.mark.parametrize("headers", [{}, NO_LENGTH], ids=["length", "no length"])
def test_a_download_goes_on_for_as_long_as_each_attempt_adds_to_it(server, archive, headers):
    server.faults = [{"cut": BLOCK, "headers": headers}] * 4
    assert fetch(archive).read_bytes() == LARGE
    assert server.starts == [0, BLOCK, 2 * BLOCK, 3 * BLOCK, 4 * BLOCK]
    assert kept() == {"big.zip"}


def test_a_whole_reply_of_unknown_length_is_accepted_at_once(server, rows):
    server.faults = [{"body": gzip.compress(ROWS), "headers": {"Content-Encoding": "gzip"}}]
    assert fetch(rows).read_bytes() == ROWS
    assert len(server.asked) == 1


def test_the_next_run_resumes_what_one_gave_up_on(server, archive, partial):
    assert fetch(archive).read_bytes() == LARGE
    assert (server.starts, kept()) == ([2 * BLOCK], {"big.zip"})


def test_a_partial_file_that_is_whole_is_accepted(server, archive, partial):
    partial.write_bytes(LARGE)
    assert fetch(archive).read_bytes() == LARGE
    assert server.starts == [len(LARGE)]


@pytest.mark.parametrize("fault", [{"ranges": False}, {"start": 1000}], ids=["all", "earlier"])
def test_a_server_may_send_bytes_that_are_already_held(server, archive, partial, fault):
    server.faults = [fault]
    assert fetch(archive).read_bytes() == LARGE
    assert len(server.starts) == 1


@pytest.mark.parametrize(
    "fault",
    [
        {"body": PAGE},
        {"body": PAGE.ljust(len(LARGE))},
        {"body": b"Sign in"},
        {"body": b"Sign in", "headers": NO_LENGTH},
        {"body": b""},
        {"body": LARGE[:10]},
        {"status": 416, "headers": {"Content-Range": "bytes */25"}},
        {"ranges": False, "cut": BLOCK},
        {"start": 3 * BLOCK},
        {"headers": {"Content-Range": None}},
    ],
    ids=["page", "long page", "text", "unsized", "empty", "short", "416", "cut", "gap", "no range"],
)
def test_a_wrong_reply_cannot_harm_the_partial_file(server, archive, partial, fault):
    server.faults = [fault] * 3
    with pytest.raises(DownloadError):
        fetch(archive)
    assert partial.read_bytes() == LARGE[: 2 * BLOCK]
    assert fetch(archive).read_bytes() == LARGE
    assert server.headers[-1]["If-Range"] == server.headers[0]["If-Range"]


def test_a_file_that_has_changed_is_not_joined_to_the_old_one(server, partial):
    changed = LARGE[:BLOCK] + LARGE[BLOCK:][::-1]
    assert fetch(server.publish("big.zip", changed)).read_bytes() == changed
    assert len(server.starts) == 1


def test_the_date_stands_in_for_a_weak_etag(server, archive):
    date = "Mon, 01 Jan 2024 00:00:00 GMT"
    server.faults = [{"cut": BLOCK, "headers": {"ETag": 'W/"1"', "Last-Modified": date}}]
    fetch(archive)
    assert [headers["If-Range"] for headers in server.headers] == [None, date]
