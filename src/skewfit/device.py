"""Choosing between the CPU and a GPU, without importing torch until it is needed."""

import ctypes
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from skewfit.errors import InputError

if TYPE_CHECKING:
    import torch

_MIN_TRITON_ARCHITECTURE = 80  # Compute capability 8.0.
_ASSUMED_FREE_HOST_BYTES = 8 * 2**30


def resolve_device(name: str) -> "torch.device":
    """Turn "auto", "cpu", "cuda" or "cuda:N" into a device that exists here."""
    import torch

    limit_torch_in_forks()
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = name.partition(":")
    if name == "cpu":
        return torch.device(name)
    if kind != "cuda" or (index and not index.isdigit()):
        raise InputError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {name!r}.")
    if int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"torch sees no device {name!r} here. Use device='auto' or 'cpu'.")
    return torch.device(name)


@cache
def limit_torch_in_forks() -> None:
    """Have torch use one thread in any process that is forked from this one from now on.

    A child inherits OpenMP's pool without its threads, and would wait for them for ever.
    """
    import torch

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=partial(torch.set_num_threads, 1))


def check_device(name: str) -> None:
    """Raise InputError unless a device exists here. Only a named GPU needs torch for that."""
    if name not in ("auto", "cpu"):
        resolve_device(name)


def has_bfloat16(device: "torch.device") -> bool:
    """Return whether the device has bfloat16 in hardware. Emulated, it is slower than float32."""
    import torch

    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()  # Every processor with AMX has this too.


@cache
def has_triton(device: "torch.device") -> bool:
    """Return whether Triton kernels can run on `device`."""
    if device.type != "cuda":
        return False
    try:
        import triton

        # This builds Triton's driver module, which fails without a C compiler or Python's headers.
        target = triton.runtime.driver.active.get_current_target()
    except (ImportError, AssertionError, RuntimeError, subprocess.CalledProcessError):
        return False
    return bool(target.backend == "cuda" and target.arch >= _MIN_TRITON_ARCHITECTURE)


def get_free_memory(device: "torch.device") -> int:
    """Return the number of bytes that torch can still allocate on `device`."""
    import torch

    if device.type != "cuda":
        return _ASSUMED_FREE_HOST_BYTES
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def cuda_device(name: str, *, required: bool = True) -> str | None:
    """Return the name of the CUDA device to use, or None for the CPU.

    Unless it is `required`, a named GPU gives None on a machine that has no CUDA driver.
    """
    if name == "cpu" or ((name == "auto" or not required) and not _has_cuda_driver()):
        return None

    device = resolve_device(name)
    return str(device) if device.type == "cuda" else None


@contextmanager
def gpu_turn(name: str) -> Iterator[None]:
    """Wait until no other fit on this machine holds the GPU, if the name means one here.

    A machine may run several Dask workers, whatever `n_jobs` is, and each would fill its memory.
    """
    if (device := cuda_device(name, required=False)) is None:
        yield
        return
    import torch
    from filelock import FileLock

    card = torch.cuda.get_device_properties(device).uuid
    user = os.getuid() if hasattr(os, "getuid") else ""  # Elsewhere the folder is the user's own.
    with FileLock(Path(tempfile.gettempdir(), f"skewfit-{user}-{card}.lock")):
        yield


@cache
def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
