"""Decoding training images once, into device memory or a memory-mapped file."""

import math
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from skewfit.device import get_free_memory
from skewfit.models.networks.images import ImageSource, Photographs

_DECODE_BATCH_SIZE = 256
# The rest is left for the network's activations, and for checkpoints.
_MAX_MEMORY_FRACTION = 0.5
_MAX_DISK_FRACTION = 0.8


@dataclass(frozen=True)
class DeviceImages:
    """Images whose uint8 pixels are in one tensor on the device."""

    files: Photographs
    pixels: Tensor

    @property
    def device(self) -> torch.device:
        return self.files.device

    def batches(self, rows: Sequence[Any]) -> Iterator[Tensor]:
        """Yield a tensor of images for each array of row indices."""
        return map(self.files.standardize, iter_row_batches(self.pixels, rows))


@dataclass(frozen=True)
class MappedImages:
    """Images whose uint8 pixels are in one memory-mapped array."""

    files: Photographs
    pixels: NDArray[np.uint8]

    @property
    def device(self) -> torch.device:
        return self.files.device

    def batches(self, rows: Sequence[Any]) -> Iterator[Tensor]:
        """Yield a tensor of images for each array of row indices. A thread reads ahead."""
        with ThreadPoolExecutor(1) as pool:
            reads = (pool.submit(self._read_pixels, batch) for batch in rows)
            for read, _ in pairwise(chain(reads, [None])):
                assert read is not None
                yield self.files.standardize(read.result().to(self.device, non_blocking=True))

    def _read_pixels(self, rows: Any) -> Tensor:
        pixels = torch.from_numpy(self.pixels[rows])
        # A copy from pinned memory does not make the host wait for the GPU.
        return pixels.pin_memory() if self.device.type == "cuda" else pixels


@contextmanager
def decode_images(files: Photographs, directory: Path) -> Iterator[ImageSource]:
    """Yield the images from GPU memory if they fit, or else from a temporary file in `directory`.

    If the disk has no room either, each batch is decoded when it is needed.
    """
    shape = (len(files.paths), files.size, files.size, 3)
    n_bytes = math.prod(shape)
    rows = np.arange(shape[0])
    blocks = files.iter_pixels(np.split(rows, rows[_DECODE_BATCH_SIZE::_DECODE_BATCH_SIZE]))
    directory.mkdir(parents=True, exist_ok=True)
    if files.device.type == "cuda" and n_bytes < _MAX_MEMORY_FRACTION * get_free_memory(
        files.device
    ):
        pixels = torch.empty(shape, dtype=torch.uint8, device=files.device)
        for target, block in zip(pixels.split(_DECODE_BATCH_SIZE), blocks, strict=True):
            target.copy_(torch.from_numpy(block))
        yield DeviceImages(files, pixels)
    elif n_bytes < _MAX_DISK_FRACTION * shutil.disk_usage(directory).free:
        with tempfile.TemporaryFile(dir=directory) as file:
            file.writelines(block.data for block in blocks)
            file.flush()
            yield MappedImages(files, np.memmap(file, np.uint8, "r", shape=shape))
    else:
        yield files


def iter_row_batches(values: Tensor, rows: Sequence[Any]) -> Iterator[Tensor]:
    """Yield `values` at each array of row indices. One upload serves all the batches."""
    indices = torch.as_tensor(np.concatenate(rows), device=values.device)
    return (values[batch] for batch in indices.split([len(batch) for batch in rows]))
