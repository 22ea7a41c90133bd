"""Arrays on the CPU or a GPU, so that code for both is written once.

On the CPU they are NumPy's, whose `device` is the string "cpu", and torch is never imported. On a
`torch.device` they are tensors. Shared code uses only the operations that both libraries have.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skewfit.workers import in_threads

Array = Any
"""A NumPy array or a torch tensor."""
Device = Any
CPU = "cpu"
_WORTH_A_THREAD = 20_000_000  # Multiplications.
_MOST_SLICES, _FEWEST_ROWS = 16, 256


def library(device: Device) -> Any:
    """Return the module whose arrays live on a device: numpy or torch."""
    if isinstance(device, str):
        return np
    import torch

    return torch


def placed(values: Array, device: Device, dtype: str | None = None) -> Array:
    """Return values on a device, and in the named type. They are copied only if need be."""
    xp = library(device)
    return xp.asarray(values, dtype=dtype and getattr(xp, dtype), device=device)


def like(other: Array, values: Array) -> Array:
    """Return values on the device of another array, and in its type."""
    return library(other.device).asarray(values, dtype=other.dtype, device=other.device)


def zeros(shape: tuple[int, ...], device: Device) -> Array:
    """Return zeros in float32, which is what the trainers work in."""
    xp = library(device)
    return xp.zeros(shape, dtype=xp.float32, device=device)


def on_host(values: Array) -> NDArray[Any]:
    """Return values as a NumPy array."""
    return values if isinstance(values, np.ndarray) else values.numpy(force=True)


def full(other: Array, shape: tuple[int, ...], value: float) -> Array:
    """Return one value throughout, on another array's device and in its type, with no transfer."""
    return library(other.device).full(shape, value, dtype=other.dtype, device=other.device)


def product(left: Array, right: Array, n_threads: int = 1) -> Array:
    """Return left @ right.

    On the CPU our own threads share the rows. Those of BLAS spin while they wait, and so slow a
    fit many times over on a busy machine.
    """
    if not isinstance(left, np.ndarray):
        return left @ right
    out = np.empty((len(left), right.shape[1]), np.result_type(left, right))
    work = left.size * right.shape[1]
    share_rows(lambda rows: np.matmul(left[rows], right, out=out[rows]), len(out), work, n_threads)
    return out


def share_rows(task: Callable[[slice], object], n_rows: int, work: int, n_threads: int) -> None:
    """Run a task on as many slices of the rows as so many multiplications repay.

    The slices do not depend on the threads, and so nor does the rounding.
    """
    n_slices = min(2 ** max(work // _WORTH_A_THREAD, 1).bit_length() // 2, _MOST_SLICES)
    size = max(-(-n_rows // n_slices), _FEWEST_ROWS)
    slices = (slice(start, start + size) for start in range(0, n_rows, size))
    list(in_threads([partial(task, rows) for rows in slices], n_threads))
