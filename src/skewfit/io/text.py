"""Turn a path into bytes and lines for every reader: decompression, decoding and size limits."""

import bz2
import codecs
import gzip
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from typing import IO, Any

from skewfit.errors import InputError, note

STANDARD_INPUT = Path("-")
MAX_BYTES = 2**32
MAX_EXPANSION = 250
"""The most that a compressed file may expand, once it holds more than `SMALL_BYTES`."""
SMALL_BYTES = 2**25
MAX_FEATURES = 100_000_000
MAX_COLUMNS = 100_000
MAX_ENTRIES = 2_000_000_000

_CHUNK = 2**20
_MAX_READ_AHEAD = 2**17  # Bytes that a decompressor may have read but not yet expanded.
_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
# With more code pages on offer, chardet misreads Western tables that have only a few accents.
_ENCODINGS = ["ascii", "cp1252", "cp1251", "cp932", "utf-8", "utf-8-sig"]
_ENCODINGS += [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]


def line_error(path: Path, line: int, cause: str) -> InputError:
    """Return an error that names the file and the line, or in Parquet the row."""
    unit = "row" if path.suffix.lower() in (".parquet", ".pq") else "line"
    return InputError(f"{path}, {unit} {line}: {cause}")


def require_room(path: Path, n_rows: int, width: int, what: str) -> None:
    """Raise InputError if a dense matrix of this shape would be beyond the limit."""
    if n_rows * width > MAX_ENTRIES:
        raise InputError(
            f"{path}: {n_rows:,} rows of {width:,} {what} are beyond the limit of "
            f"{MAX_ENTRIES:,} entries."
        )


def on_disk(path: Path) -> Path:
    """Return a path itself, or for "-" a copy of standard input, which can be read again."""
    return Path(_standard_input().name) if path == STANDARD_INPUT else path


@cache
def _standard_input() -> IO[bytes]:
    copy = tempfile.NamedTemporaryFile()  # noqa: SIM115 (It goes when the process ends.)
    shutil.copyfileobj(sys.stdin.buffer, copy)
    copy.flush()
    return copy


def read_bytes(path: Path) -> bytes:
    """Return the file's content, decompressed."""
    return b"".join(byte_chunks(path))


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return the file's text, with plain newlines."""
    return "".join(text_pieces(path, encoding))


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Yield the file's lines without their newlines, never holding the whole file."""
    pieces = text_pieces(path, encoding)
    return chain.from_iterable(piece.removesuffix("\n").split("\n") for piece in pieces)


def content_lines(text: str | Iterable[str], comment: str) -> Iterator[tuple[int, str]]:
    """Yield each line's number and stripped text, skipping blank lines and comment lines."""
    for number, line in enumerate(text.split("\n") if isinstance(text, str) else text, start=1):
        if (line := line.strip()) and not line.startswith(comment):
            yield number, line


def text_pieces(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Yield the file's text in pieces of whole lines, with plain newlines.

    Without `encoding`, it is detected, and a note says so if it is not UTF-8. So pass the user's
    encoding even for a look at the first lines.
    """
    held: list[str] = []
    is_blank, returns = True, ""
    for text in _decoded(path, encoding):
        is_blank = is_blank and not text.strip()
        if "\r" in (text := returns + text):
            returns = "\r" if text.endswith("\r") else ""  # Its line feed may start the next chunk.
            text = text.rstrip("\r").replace("\r\n", "\n")
            if "\r" in text:
                text = re.sub(r"\r+\n?", "\n", text)
        lines, newline, rest = text.rpartition("\n")
        if newline and not is_blank:
            yield "".join([*held, lines, newline])
            held = [rest]
        else:
            held.append(text)
    if is_blank:
        raise InputError(f"{path} is empty.")
    if last := "".join(held).rstrip("\x1a"):  # The end-of-file mark of old Windows tools.
        yield last


def byte_chunks(path: Path) -> Iterator[bytes]:
    """Yield the file's content, decompressed if it is gzip, bzip2, xz or a ZIP of one file.

    A ZIP of several files, such as a workbook, comes as it is, once its size has been checked.
    """
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a {'folder' if path.is_dir() else 'pipe'}, not a file.")
    try:
        with on_disk(path).open("rb") as file:
            _require_size(path, on_disk(path).stat().st_size)
            magic = file.read(5)
            file.seek(0)
            if magic.startswith(b"PK\x03\x04"):
                yield from _unzipped(path, file)
            elif opener := next((_OPENERS[key] for key in _OPENERS if magic.startswith(key)), None):
                yield from _expanded(path, file, opener(file))
            else:
                yield from _chunks(file)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except EOFError:
        raise InputError(f"{path} is cut off: the compressed data ends early.") from None
    except (OSError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}.") from None


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    # A chunk ends with its line, so that no character is cut in two.
    return iter(lambda: file.read(_CHUNK) + file.readline(_CHUNK), b"")


def _require_size(path: Path, size: int, compressed_size: int | None = None) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} holds more than the limit of {MAX_BYTES:,} bytes.")
    if compressed_size is not None and size > max(SMALL_BYTES, MAX_EXPANSION * compressed_size):
        raise InputError(
            f"{path} expands to more than the limit of {MAX_EXPANSION} times its size. "
            "If you trust it, unpack it first."
        )


def _expanded(path: Path, file: IO[bytes], stream: IO[bytes]) -> Iterator[bytes]:
    # Chunks that expand suspiciously are held back, so that no parser works on a bomb.
    held: list[bytes] = []
    with stream:
        for chunk in _chunks(stream):
            _require_size(path, stream.tell(), file.tell())
            held.append(chunk)
            if stream.tell() <= MAX_EXPANSION * (file.tell() - _MAX_READ_AHEAD):
                yield from held
                held = []
    yield from held


def _unzipped(path: Path, file: IO[bytes]) -> Iterator[bytes]:
    try:
        with zipfile.ZipFile(file) as archive:
            members = [
                member
                for member in archive.infolist()
                if not re.search(r"/$|(^|/)(__MACOSX/|\.DS_Store$)", member.filename)
            ]
            _require_size(
                path, sum(member.file_size for member in members), on_disk(path).stat().st_size
            )
            # Only with these two methods does zipfile stop at the size that the archive states.
            if {m.compress_type for m in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
                raise InputError(f"{path} is a ZIP file with an unusual compression. Unpack it.")
            if len(members) == 1:
                if members[0].flag_bits & 1:
                    raise InputError(f"{path} is a ZIP file with a password. Unpack it.")
                with archive.open(members[0]) as stream:
                    yield from _chunks(stream)
                return
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise InputError(f"{path} is a ZIP file that is cut off or damaged: {error}.") from None
    file.seek(0)
    yield from _chunks(file)


def _decoded(path: Path, encoding: str | None) -> Iterator[str]:
    """Yield the file's text in chunks. The first that is not ASCII settles the encoding."""
    decoder, line = _decoder(encoding or "ascii"), 1
    for number, chunk in enumerate(chain(byte_chunks(path), [b""])):
        is_ascii = chunk.isascii() and (number or b"\0" not in chunk)  # UTF-16 has zeros.
        if not (encoding or is_ascii) and (found := _encoding_of(path, chunk)) != "ascii":
            encoding, decoder = found, _decoder(found)
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            start = getattr(error, "start", 0)
            raise line_error(
                path,
                line + chunk[:start].count(b"\n"),
                f"the text is not {encoding} (byte 0x{chunk[start : start + 1].hex()}). It is cut "
                "off or damaged, or in another encoding, which encoding= (--encoding) can name.",
            ) from None
        if encoding and not number and "\0" in text:
            raise InputError(f"{path} is binary data, not text in the encoding {encoding}.")
        yield text if number else text.removeprefix("\ufeff")
        line += text.count("\n")


def _encoding_of(path: Path, content: bytes) -> str:
    """Return the encoding that chardet finds, and warn if it is not UTF-8."""
    import chardet

    # Digits and repeats mislead chardet, and without English around it one accent looks Cyrillic.
    words = b",the,".join(dict.fromkeys(re.split(rb"(?<!\0)[\s,;.\d]+(?!\0)", content)))
    encoding = chardet.detect(
        words, max_bytes=len(words) + 1, include_encodings=_ENCODINGS, compat_names=False
    )["encoding"]
    if encoding is None:
        raise InputError(f"{path} is binary data, not text.")
    if not encoding.startswith(("ascii", "utf-8")):
        text = content.decode(encoding, "replace")
        word = re.search(r"\w{0,20}[^\x00-\x7f][^\s,;]{0,20}", text)
        example = f", as in {word[0]!r}" if word else ""
        note(
            f"{path} is not UTF-8, and was read as {encoding}{example}. "
            "If that looks wrong, name its encoding with encoding= (--encoding)."
        )
    return encoding


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "a".encode(encoding)  # Also refuses the codecs that are not for text, such as hex.
    except (LookupError, ValueError):
        raise InputError(
            f"{encoding!r} is not a known text encoding. Use a name such as utf-8 or cp1252."
        ) from None
    return codecs.getincrementaldecoder(encoding)()
