"""Progress bars, which by default appear only on a terminal and only for slow work."""

import sys
from typing import Any, Literal, Self

Verbosity = bool | Literal["auto"]

_DELAY_SECONDS = 2.0


class Progress:
    """The part of tqdm's interface that the library uses. This one shows nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def update(self, n: float = 1) -> None:
        """Count some more steps."""

    def set_postfix_str(self, text: str, refresh: bool = True) -> None:
        """Say what is being done."""

    def write(self, line: str, file: Any) -> None:
        """Print a line above the bar."""


def progress_bar(description: str, total: int | None, unit: str, verbose: Verbosity) -> Progress:
    """Return a bar on stderr. "auto" shows it after two seconds, on a terminal or in a notebook."""
    is_watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    if not (is_watched if verbose == "auto" else verbose):
        return Progress()
    from tqdm import tqdm

    fleeting = {"leave": False, "delay": _DELAY_SECONDS} if verbose == "auto" else {}
    return tqdm(desc=description, total=total, unit=unit, **fleeting)
