"""Downloading the catalogue's files into a cache that all workspaces share.

A file is looked for in the cache, then in the mirror, then at its publisher, and is verified
wherever it is found. An archive can be many gigabytes, so it is treated differently in three ways:
one in a mirror on disk is not copied, an unfinished one is kept for the next run, and one that
arrives wrong is not downloaded again in the same run.
"""

import hashlib
import os
import re
import shutil
import ssl
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

import platformdirs
import requests
from filelock import FileLock
from tqdm import tqdm
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from skewfit.atomic import whole_file
from skewfit.catalogue.entries import RemoteFile, Shape, Source
from skewfit.catalogue.unpacking import opens_as_archive, require_space
from skewfit.errors import DownloadError, InputError, note

_ATTEMPTS = 3
_TIMEOUT_SECONDS = 30
_LONGEST_WAIT_SECONDS = 300
_CHUNK_BYTES = 2**16
_CUT_OFF = "the download was cut off"
_CHECKSUM_NAMES = {"md5": "MD5", "sha256": "SHA-256"}
_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(?:(\d+)|\*)")
_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", re.IGNORECASE)


class _SourceError(Exception):
    """Why one address did not deliver a file, and whether and when to ask it again."""

    def __init__(self, reason: object, *, retry: bool = True, wait_seconds: float = 0) -> None:
        super().__init__(reason)
        self.retry, self.wait_seconds = retry, wait_seconds


def download(source: Source) -> list[Path]:
    """Print a source's credit and terms, and return the paths of its verified files."""
    print(f"{source.name}: {source.credit} Terms: {source.terms}", file=sys.stderr)
    if not source.folder:
        return [_fetch(file) for file in source.files]
    place = _in_mirror(source.folder)
    if not (place and Path(place).is_dir()):
        raise DownloadError(
            f"{source.name} has no public address. Set SKEWFIT_MIRROR to a folder that holds "
            f"{source.folder}, or use the whole of {source.counterpart}."
        )
    return [Path(place)]


def cache_folder() -> Path:
    """Return the folder that SKEWFIT_CACHE names, or else skewfit's in the user's cache."""
    return Path(os.environ.get("SKEWFIT_CACHE") or platformdirs.user_cache_dir("skewfit"))


def _fetch(file: RemoteFile) -> Path:
    """Return a verified copy of a file, from the first place that can supply one."""
    cached = cache_folder() / file.path
    failures = []
    if cached.exists():  # This takes no lock, so a cache may be read-only.
        try:
            return _verified(file, cached)
        except (_SourceError, OSError) as error:
            failures.append(f"  {cached}: {error}")
    for address in filter(None, (_in_mirror(file.path), file.url)):
        try:
            if _is_remote(address):
                return _from_server(file, address, cached)
            return _from_disk(file, Path(address), cached)
        except (_SourceError, OSError) as error:
            failures.append(f"  {address}: {error}")
    if (partial := _PartialFile(cached)).size:
        failures.append(f"The next run resumes from {partial.path}. Delete it to start afresh.")
    raise DownloadError(
        "\n".join([f"Could not get {file.name}:", *failures])
        + f"\nSet SKEWFIT_MIRROR to a folder or URL that holds {file.path},"
        + f"\nor put a local copy at {cached}."
    )


def _in_mirror(path: str) -> str | None:
    """Return the URL or local path that a file would have in the mirror, if one is set."""
    mirror = os.environ.get("SKEWFIT_MIRROR")
    if not mirror:
        return None
    if _is_remote(mirror):
        return f"{mirror.rstrip('/')}/{quote(path)}"
    folder = Path(url2pathname(urlsplit(mirror).path) if mirror.startswith("file:") else mirror)
    if not folder.expanduser().is_dir():
        raise DownloadError(f"SKEWFIT_MIRROR is {mirror}, but {folder.absolute()} is not a folder.")
    return str(folder.expanduser() / path)


def _is_remote(address: str) -> bool:
    return address.startswith(("http://", "https://"))


def _from_disk(file: RemoteFile, path: Path, cached: Path) -> Path:
    _verified(file, path)
    if file.is_archive:
        return path
    with path.open("rb") as original, whole_file(cached) as copy:
        shutil.copyfileobj(original, copy)
    return cached


def _from_server(file: RemoteFile, url: str, cached: Path) -> Path:
    cached.parent.mkdir(parents=True, exist_ok=True)
    partial = _PartialFile(cached)
    with FileLock(f"{cached}.lock"):  # Two workspaces must not append to one partial file.
        with suppress(_SourceError, OSError):
            return _verified(file, cached)  # Another workspace got it while this one waited.
        try:
            _complete(file, url, partial)
            return partial.path.replace(cached)
        finally:
            if not (file.is_archive and partial.size):
                partial.discard()


def _verified(file: RemoteFile, path: Path) -> Path:
    """Return the path if it holds the catalogue's file, and else raise _SourceError."""
    if _matches_checksum(file, path):
        return path
    with path.open("rb") as content:
        _refuse_html(content.read(_CHUNK_BYTES))
    if not file.checksum:
        if not opens_as_archive(path):
            raise _SourceError("it is not a whole archive")
    elif not file.shape:
        algorithm = file.checksum.partition(":")[0]
        raise _SourceError(f"its {_CHECKSUM_NAMES[algorithm]} is not the catalogue's")
    elif (found := _shape(path)) != file.shape:
        raise _SourceError(f"it has {found}, not {file.shape}")
    else:
        note(f"{file.name} has the expected rows, columns and classes, but another SHA-256.")
    return path


def _matches_checksum(file: RemoteFile, path: Path) -> bool:
    if not file.checksum:
        return False
    algorithm, digest = file.checksum.split(":")
    with path.open("rb") as content:
        return hashlib.file_digest(content, algorithm).hexdigest() == digest


def _refuse_html(start: bytes) -> None:
    if _HTML.match(start):
        raise _SourceError("it is an HTML page, not the data")


def _shape(path: Path) -> Shape:
    from skewfit.loading.files import load  # The readers are slow to import.

    try:
        data = load(path)
    except InputError:
        raise _SourceError("it cannot be read as data") from None
    return Shape(len(data.y), len(data.feature_names), len(data.label_names))


class _PartialFile:
    """The bytes of a download so far, with the ETag or date of the version that they came from."""

    def __init__(self, cached: Path) -> None:
        self.path = cached.with_name(f"{cached.name}.part")
        self._version = cached.with_name(f"{cached.name}.version")

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        self._version.unlink(missing_ok=True)

    def request_headers(self) -> dict[str, str]:
        """Return headers that ask for the rest of the file, or for all of it if it has changed."""
        headers = {"Accept-Encoding": "identity"}  # A range must count the file's own bytes.
        if self.size:
            headers["Range"] = f"bytes={self.size}-"
            if self._version.exists() and (version := self._version.read_text("latin-1")):
                headers["If-Range"] = version
        return headers

    def extend(self, response: requests.Response, start: int, total: int | None) -> None:
        """Add a reply, whose body begins at byte `start` of a file of `total` bytes.

        Bytes that are already held are compared, not overwritten. They give way only to a file that
        is at least as long, so that a portal's page or an error message cannot destroy them.
        """
        held, is_recorded = self.size, False
        bar = tqdm(desc=self.path.stem, initial=start, total=total, unit="B", unit_scale=True)
        with bar, self.path.open("a+b") as out:
            out.seek(start)
            for chunk in response.iter_content(_CHUNK_BYTES):
                if (position := out.tell()) == 0:
                    _refuse_html(chunk)
                known = out.read(len(chunk))
                if not chunk.startswith(known):
                    if (total or 0) < held:
                        raise _SourceError(f"its reply does not match {self.path}")
                    out.truncate(out.seek(position))
                    known = b""
                if out.write(chunk[len(known) :]) and not is_recorded:
                    self._record_version(response)
                    is_recorded = True
                out.flush()  # In append mode, a read after a buffered write has a stale offset.
                bar.update(len(chunk))

    def _record_version(self, response: requests.Response) -> None:
        etag = response.headers.get("ETag", "")
        is_strong = etag.startswith('"')  # If-Range allows no weak ETag.
        date = response.headers.get("Last-Modified", "")
        self._version.write_text(etag if is_strong else date, "latin-1")


def _complete(file: RemoteFile, url: str, partial: _PartialFile) -> None:
    """Download until the partial file is whole and verified, or too many attempts add nothing."""
    furthest, failures = partial.size, 0
    while True:
        try:
            return _attempt(file, url, partial)
        except _SourceError as error:
            failures = 0 if partial.size > furthest else failures + 1
            furthest = max(furthest, partial.size)
            if not error.retry or failures == _ATTEMPTS:
                raise
            if error.wait_seconds:
                print(f"{file.name}: {error}. Waiting.", file=sys.stderr)
            time.sleep(max(failures, error.wait_seconds))


def _attempt(file: RemoteFile, url: str, partial: _PartialFile) -> None:
    """Ask once for what is missing, and raise _SourceError unless the file is then right."""
    held = partial.size
    try:
        total = _request(file, url, partial)
    except requests.RequestException as error:
        raise _explained(error) from None
    if total is None and partial.size > held:
        # With no length, a cut looks like the end. Only the checksum or another request can tell.
        if _matches_checksum(file, partial.path):
            return
        raise _SourceError(_CUT_OFF)
    if total is not None and partial.size < total:
        raise _SourceError(_CUT_OFF)
    try:
        _verified(file, partial.path)
    except _SourceError as error:
        if total != partial.size:  # Nothing says that this is all of it, so it may be a good start.
            raise _SourceError(f"{_CUT_OFF}, or {error}") from None
        partial.discard()
        raise _SourceError(error, retry=not file.is_archive) from None


def _request(file: RemoteFile, url: str, partial: _PartialFile) -> int | None:
    """Extend the partial file by one reply. Return the whole file's length, if the server tells."""
    held, headers = partial.size, partial.request_headers()
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if held and response.status_code == requests.codes.range_not_satisfiable:
            length = response.headers.get("Content-Range", "").removeprefix("bytes */")
            return int(length) if length.isdecimal() else None
        _check_status(response)
        start, total = _extent(response)
        if start > held:
            raise _SourceError(f"the server resumed at byte {start:,}, not {held:,}")
        if total is not None:
            # Photographs barely compress, so unpacking an archive takes as much again.
            needed = (2 if file.is_archive else 1) * total - held
            require_space(partial.path.parent, needed, file.name)
        partial.extend(response, start, total)
        return total


def _extent(response: requests.Response) -> tuple[int, int | None]:
    """Return the byte at which a reply's body starts, and the whole file's length if known."""
    if response.status_code == requests.codes.partial_content:
        if not (match := _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))):
            raise _SourceError("the server sent a part with no valid Content-Range")
        return int(match[1]), int(match[2]) if match[2] else None
    length = response.headers.get("Content-Length", "")
    is_plain = response.headers.get("Content-Encoding", "identity") == "identity"
    return 0, int(length) if length.isdecimal() and is_plain else None


def _check_status(response: requests.Response) -> None:
    if response.ok:
        return
    reason, wait = f"the server answered {response.status_code} {response.reason}", 0.0
    with suppress(InvalidHeader):
        if wait := Retry().parse_retry_after(response.headers.get("Retry-After", "0")):
            reason += f", and asks for a wait of {wait:,.0f} s"
    may_pass = response.status_code >= 500 or response.status_code in (408, 429)
    raise _SourceError(reason, retry=may_pass and wait <= _LONGEST_WAIT_SECONDS, wait_seconds=wait)


def _explained(error: requests.RequestException) -> _SourceError:
    """Say in a few words what went wrong, as requests nests the cause deep in its message."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return _SourceError(
            f"its TLS certificate is not trusted ({cause.verify_message}). "
            "If your network has its own authority, name its certificate in REQUESTS_CA_BUNDLE",
            retry=False,
        )
    if cause:
        return _SourceError(f"TLS failed ({cause})")
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return _SourceError(_CUT_OFF)
    return _SourceError("no connection" if isinstance(error, requests.ConnectionError) else error)
