"""What skewfit raises and warns about when the fault lies outside the program."""

import difflib
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any, SupportsInt

_IS_QUIET = ContextVar("is_quiet", default=False)
_TALLY: ContextVar[Counter[str] | None] = ContextVar("tally", default=None)
_RECORD: ContextVar[list[str] | None] = ContextVar("record", default=None)


class InputError(ValueError):
    """A file or setting that cannot be used. The message says where, and what to do.

    Examples
    --------
    >>> import skewfit
    >>> skewfit.load("missing.csv")
    Traceback (most recent call last):
    skewfit.errors.InputError: missing.csv does not exist.
    """


class CellError(InputError):
    """A cell that cannot be used. `row` is the number by which the message names its line."""

    def __init__(self, message: str, row: int = 0, column: str | None = None) -> None:
        super().__init__(message)
        self.row, self.column = row, column


class DownloadError(InputError):
    """A data set that no source could deliver whole."""


class MissingExtraError(InputError, ImportError):
    """An optional library that is not installed."""


class DataWarning(UserWarning):
    """Something in the input was imputed, left out or taken on trust."""


def note(message: str, count: SupportsInt = 0) -> None:
    """Warn of something that was guessed, merged or left out. `count` fills in "{count}"."""
    if _IS_QUIET.get():
        return
    if (tally := _TALLY.get()) is not None:
        tally[message] += int(count)
    else:
        message = counted(message, count)
        if (record := _RECORD.get()) is not None:
            record.append(message)
        warnings.warn(message, DataWarning, stacklevel=2)


def counted(message: str, count: SupportsInt) -> str:
    """Return a note with its count filled in."""
    return message.replace("{count}", f"{int(count):,}")


@contextmanager
def recorded_notes() -> Iterator[list[str]]:
    """Yield a list that gains each note of the block. They are given as usual."""
    record: list[str] = []
    token = _RECORD.set(record)
    try:
        yield record
    finally:
        _RECORD.reset(token)


@contextmanager
def notes_added_up() -> Iterator[None]:
    """Hold back the block's notes, and then give each one once, with the sum of its counts."""
    try:
        with held_notes() as tally:
            yield
    finally:
        for message, count in tally.items():
            note(message, count)


@contextmanager
def held_notes() -> Iterator[Counter[str]]:
    """Hold back the block's notes, and yield them with the sums of their counts."""
    token = _TALLY.set(tally := Counter[str]())
    try:
        yield tally
    finally:
        _TALLY.reset(token)


@contextmanager
def without_notes() -> Iterator[None]:
    """Drop the block's notes, as in a second pass over rows that have given theirs."""
    token = _IS_QUIET.set(True)
    try:
        yield
    finally:
        _IS_QUIET.reset(token)


def notes_are_wanted() -> bool:
    """Return whether a note would reach anyone, and so whether a check is worth its time."""
    return not _IS_QUIET.get()


@contextmanager
def as_input_error() -> Iterator[None]:
    """Turn the ValueError with which an estimator refuses its data or arguments into InputError."""
    try:
        yield
    except ValueError as error:
        raise error if isinstance(error, InputError) else InputError(str(error)) from None


def suggestion(name: str, valid: Iterable[str]) -> str:
    """Return a sentence to append that offers the nearest valid name, if any is near."""
    by_lower = {option.lower(): option for option in valid}
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.5)
    return f" Did you mean {by_lower[nearest[0]]!r}?" if nearest else ""


def some_of(names: Sequence[str], most: int = 6) -> str:
    """Return the first few names as a list for a message, with a count of the rest."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def require_extra(module: str, extra: str) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {module}. In a clone of skewfit, run: pip install '.[{extra}]'"
        ) from error
