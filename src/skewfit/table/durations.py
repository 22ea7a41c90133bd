"""Reading durations and times of day as seconds."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from skewfit.io.cells import Cells, fits, is_among

_CLOCK = (
    r"(?i)^(?:(?P<days>-?\d+) days?,? \+?)?(?P<minus>-)?(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d))?(?P<fraction>\.\d+)? ?(?:(?P<half>[ap])\.?m\.?)?$"
)
_SPAN = r"[\d.]+ ?(d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?|ms),? ?"
_ISO_SPAN = r"^-?P(\d+D)?T([\d.]+[HMS])+$"
DURATION = rf"{_CLOCK}|^({_SPAN}){{2,}}$|{_ISO_SPAN}"
"""What only a duration or a time of day looks like."""


def seconds_of(cells: Cells, has_no_hours: bool = False) -> NDArray[np.float64]:
    """Return each duration or time of day in seconds, or NaN. With `has_no_hours`, 4:30 is 270."""
    parts = pc.extract_regex(cells, _CLOCK)
    days, hours, minutes, seconds, fraction = (
        number_in(parts, name) for name in ("days", "hours", "minutes", "seconds", "fraction")
    )
    half, minus = (pc.struct_field(parts, name).fill_null("") for name in ("half", "minus"))
    hours = np.where(is_among(half, ("",)), hours, hours % 12 + 12 * is_among(half, ("p",)))
    is_short = fits(cells, r"^[^:]*:\d\d" + (r"(\.|$)" if has_no_hours else r"\."))
    clock = (3600 * hours + 60 * minutes + seconds) / np.where(is_short, 60, 1) + fraction
    found = 86_400 * days + np.where(is_among(minus, ("-",)), -clock, clock)
    if (spans := fits(cells, rf"(?i)^-?({_SPAN})+$|{_ISO_SPAN}")).any():
        texts = pc.replace_substring_regex(cells.filter(spans), "(hr|min|sec)s", r"\1").to_pylist()
        found[spans] = pd.to_timedelta(texts, errors="coerce").total_seconds()
    return found


def number_in(parts: Any, name: str) -> Any:
    """Return a group of some matches as numbers: 0 where it is empty, and NaN with no match."""
    digits = pc.struct_field(parts, name)
    return np.array(pc.if_else(pc.equal(digits, ""), "0", digits).cast(pa.float64()))
