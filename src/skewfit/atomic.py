"""Writing a file so that a kill or a full disk leaves the earlier one whole."""

import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a file to write, which takes the path's place only if the block ends without error."""
    if path.exists() and not path.is_file():  # A device or a pipe must not be replaced.
        with _naming(path), path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    try:
        with _naming(path), _exiting_on_sigterm():
            target.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
    finally:
        with suppress(OSError):
            partial.unlink()


def copy_whole(source: Path, target: Path) -> None:
    """Copy a file, so that the target is either as it was or complete."""
    with source.open("rb") as content, whole_file(target) as file:
        shutil.copyfileobj(content, file)


@contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into an exit, which unlike the default lets a half-written file be removed."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Put the user's path in an OSError, which would name no file or only the temporary one."""
    try:
        yield
    except OSError as error:
        if error.errno and (not error.filename or str(error.filename).endswith(".part")):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
