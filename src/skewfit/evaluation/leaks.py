"""Finding the columns that give the label away, and the rows that a random split would flatter."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from sklearn.neighbors import NearestNeighbors

from skewfit.errors import note, notes_are_wanted, some_of
from skewfit.evaluation.columns import ColumnValues, bin_numbers, column_values, sampled_rows
from skewfit.evaluation.folds import periods
from skewfit.io.dataset import Dataset
from skewfit.models.arrays import Codes, Mask, Matrix
from skewfit.models.tabular.columns import Category, Date, Number, Text
from skewfit.workers import single_threaded

_LEAK_BINS = 50
_LEAK_SKILL = 0.8  # The share of the label's variance that one column explains, out of fold.
_SERIAL_SKILL = 0.05
_UNEVEN = 0.12
_FEWEST_POSITIVES = 8
_ENOUGH_POSITIVES = 400
_FEWEST_ROWS = 300
_MANY = 0.2  # Of the rare rows.
_MAJORITY = 0.6
_PURE = 0.75
_TELLING = 30  # How many times likelier a gap must be in one class than in the rest.
_MOST_NUMBERS = 200
_ASKED_ROWS = 2_000
_FAR = 30  # The rank of a neighbour that is taken to be no twin.
_TWIN = 0.2  # The most that a twin's distance may be, as a share of that neighbour's.
_N_PERIODS = 5
_TREND = 2.0  # The least factor between a class's shares in two periods.
_FALSE_ALARMS = 0.001


class _Sample(NamedTuple):
    """Some raw rows, and their labels or classes that are frequent enough to judge by."""

    columns: list[ColumnValues]
    targets: Mask
    is_rare: Mask
    is_matrix: bool


def note_leaks(data: Dataset, *, has_random_folds: bool) -> None:
    """Warn of whatever in some raw rows would make their scores too good."""
    if not notes_are_wanted():
        return
    sample, suspects = _sample_of(data), defaultdict(list)
    for name, reason in _suspects(sample, _LEAK_SKILL).items():
        suspects[reason].append(repr(name))
    for reason, names in suspects.items():
        note(
            f"{len(names)} column(s) may give the label away, as {reason}: {some_of(names)}. If "
            "one is known only after the outcome, the scores are too good: leave it out with "
            "ignore= (--ignore)."
        )
    if has_random_folds:
        _note_near_copies(sample.columns, sample.targets, sample.is_rare)
        _note_trend(sample.columns, sample.targets)


def suspect_columns(data: Dataset, least_skill: float = _LEAK_SKILL) -> dict[str, str]:
    """Return the columns of some raw rows that may give the label away, each with the reason."""
    return _suspects(_sample_of(data), least_skill)


def _sample_of(data: Dataset) -> _Sample:
    y = data.y == 1 if data.y.ndim == 2 else np.unique(data.y, return_inverse=True)[1]
    is_rare: Any = y.any(axis=1) if y.ndim == 2 else y != np.bincount(y).argmax()
    rows = sampled_rows(data, int(_ENOUGH_POSITIVES / (is_rare.mean() or 1)))
    targets = y[rows] if y.ndim == 2 else y[rows, None] == np.arange(y.max() + 1)
    counts = targets.sum(axis=0)
    targets = targets[:, np.minimum(counts, len(targets) - counts) >= _FEWEST_POSITIVES]
    columns = list(_raw_values(data, rows)) if targets.size else []
    return _Sample(columns, targets, is_rare[rows], y.ndim == 2)


def _suspects(sample: _Sample, least_skill: float) -> dict[str, str]:
    reasons = {one.column.name: _suspicion(one, sample, least_skill) for one in sample.columns}
    return {name: reason for name, reason in reasons.items() if reason}


def _suspicion(column: ColumnValues, sample: _Sample, least_skill: float) -> str | None:
    """Return the reason to think that a column leaks the label, if there is one."""
    _, targets, is_rare, is_matrix = sample
    rarest, spread = targets[:, targets.sum(axis=0).argmin()], targets.var(axis=0) * len(targets)
    errors = _leave_one_out_errors(_leak_bins(column, rarest), targets)
    skill = 1 - (errors / spread if is_matrix else errors.sum() / spread.sum()).min()
    if skill >= least_skill:
        return "each predicts it almost perfectly by itself"
    if _gaps_give_away(np.isnan(column.values), targets, is_rare):
        return "whether each is filled in tells the class of many rows"
    if skill >= _SERIAL_SKILL and _is_serial(column):
        return "each looks like a serial number, and yet predicts it"
    return None


def _is_serial(column: ColumnValues) -> bool:
    """Return whether a column has whole numbers that never repeat, and are evenly spread."""
    values = np.unique(column.values)
    if not isinstance(column.column, Number) or len(values) < max(len(column.values), _FEWEST_ROWS):
        return False
    even = np.linspace(values[0], values[-1], len(values))
    return bool((values % 1 == 0).all() and np.abs(values - even).max() < _UNEVEN * np.ptp(values))


def _gaps_give_away(is_missing: Mask, targets: Mask, is_rare: Mask) -> bool:
    """Return whether a column is filled in, or empty, for many rows of one class and few others."""
    totals = targets.sum(axis=0)
    many = np.minimum(_MANY * is_rare.sum(), totals / 2).clip(_FEWEST_POSITIVES)
    for side in (is_missing, ~is_missing) if is_missing.any() else ():
        found = targets[side].sum(axis=0)
        is_telling = found / totals >= _TELLING * (side.sum() - found) / (len(side) - totals)
        is_telling &= found >= _PURE * side.sum()
        if (is_telling & (found >= many) & (totals < _MAJORITY * len(side))).any():
            return True
    return False


def _note_near_copies(columns: list[ColumnValues], targets: Mask, is_rare: Mask) -> None:
    """Warn if many rare rows have a twin that is far closer than others, and shares their label."""
    numbers = [c.values for c in columns if isinstance(c.column, Number)]
    frame = pd.DataFrame(dict(enumerate(numbers[:_MOST_NUMBERS]))).drop_duplicates()
    asked = np.flatnonzero(is_rare[frame.index])
    if len(frame) < _FEWEST_ROWS or (frame.nunique() > _FAR).sum() < 3 or not len(asked):
        return
    points, targets = frame.rank(pct=True).fillna(0.5).to_numpy(), targets[frame.index]
    asked = asked[:: len(asked) // _ASKED_ROWS + 1]
    search = NearestNeighbors(n_neighbors=_FAR + 1, algorithm="brute").fit(points)
    with single_threaded():  # OpenMP's threads do not survive a fork.
        distances, neighbours = search.kneighbors(points[asked])
    has_twin = distances[:, 1] < _TWIN * distances[:, -1]
    near, far = (
        (targets[neighbours[has_twin, rank]] != targets[asked[has_twin]]).any(axis=1).sum()
        for rank in (1, _FAR)
    )
    # Where a class has a region of its own, the far neighbours share its label too.
    if has_twin.mean() >= _MANY and far >= max(_FEWEST_POSITIVES + 5 * near, _MANY * len(asked)):
        note(
            "Many rows have a near-copy with the same label, so a random split scores memory. If "
            "such rows share a customer or a device, give that column as groups= (--group). If "
            "they follow each other in time, give times= (--time)."
        )


def _note_trend(columns: list[ColumnValues], targets: Mask) -> None:
    """Warn of a column of dates along which a class's share changes greatly."""
    for column, values in columns:
        if not isinstance(column, Date) or (known := ~np.isnan(values)).sum() < _FEWEST_ROWS:
            continue
        by_period = pd.DataFrame(targets[known]).groupby(periods(values[known], _N_PERIODS))
        shares, sizes = by_period.mean().to_numpy(), by_period.size().to_numpy()
        overall = targets[known].mean(axis=0).clip(1e-9, 1 - 1e-9)
        statistics = sizes @ (shares - overall) ** 2 / (overall * (1 - overall))
        is_sure = special.chdtrc(_N_PERIODS - 1, statistics) < _FALSE_ALARMS / len(overall)
        low, high = shares.min(axis=0), shares.max(axis=0)
        if (drifts := is_sure & (high >= _TREND * low)).any():
            at = drifts.argmax()
            note(
                f"Along {column.name!r}, a class's share of the rows ranges from {low[at]:.1%} to "
                f"{high[at]:.1%}. A random split lets the model see the future, so if new rows "
                f"will be later ones, give that column as times= (--time)."
            )
            return


def _raw_values(raw: Dataset, rows: Any) -> Iterator[ColumnValues]:
    """Yield the columns of some raw rows. Of free text, only whether there is any is known."""
    if not raw.layout:
        yield from column_values(raw, rows)
    for column in raw.layout.columns if raw.layout else ():
        cells = raw.X[column.name].iloc[rows]
        if isinstance(column, Category):
            yield ColumnValues(column, np.where(cells.isna(), np.nan, cells.factorize()[0] + 1.0))
        elif isinstance(column, Text):
            yield ColumnValues(column, np.where(cells.fillna("") == "", np.nan, 1.0))
        else:
            yield ColumnValues(column, cells.to_numpy())


def _leak_bins(column: ColumnValues, is_rare: Mask) -> Codes:
    """Return each row's category, or a bin that is fine enough to set the rare rows apart."""
    if isinstance(column.column, Category):
        return np.nan_to_num(column.values).astype(np.intp)
    quantiles = [np.empty(0)]
    for side in (is_rare, ~is_rare):
        if len(known := column.values[side & ~np.isnan(column.values)]):
            shares = np.linspace(0, 1, min(len(known) // 20, _LEAK_BINS) + 2)
            quantiles.append(np.quantile(known, shares, method="nearest"))
    cuts = np.unique(np.concatenate(quantiles))
    bins = bin_numbers(column.values, cuts)
    # A cut that only one row equals would leave that row with no others to be predicted from.
    is_alone = (np.bincount(bins)[bins] == 1) & ~np.isnan(column.values)
    return bins + is_alone * np.where(bins == 2 * len(cuts) - 1, -1, 1)


def _leave_one_out_errors(bins: Codes, targets: Mask) -> Matrix:
    """Return each label's squared error, when a row gets the mean of the others in its bin."""
    rows, labels = np.divmod(np.flatnonzero(targets), n_labels := targets.shape[1])
    cells = np.bincount(bins[rows] * n_labels + labels, minlength=(bins.max() + 1) * n_labels)
    positives = cells.reshape(-1, n_labels)
    sizes, prior = np.bincount(bins)[:, None], 0.01 * targets.mean(axis=0)
    others = sizes - 1 + 0.01  # The prior decides only for a row that is alone.
    missed, alarmed = 1 - (positives - 1 + prior) / others, (positives + prior) / others
    return (positives * missed**2 + (sizes - positives) * alarmed**2).sum(axis=0)
