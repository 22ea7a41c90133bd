"""Kernel products, class margins and nearest centers on a torch device.

Products are in float64, so they do not depend on autocast or on torch's matmul precision.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from skewfit.models.arrays import Codes, Matrix, rows_of, sparse_and_dense, squared_norms
from skewfit.models.tabular.kernels import Kernel, finish

_BLOCK_ENTRIES = 2**26


@dataclass(frozen=True)
class DeviceRows:
    """Rows whose dense columns are on a device. Any sparse columns are uploaded in blocks."""

    terms: sparse.csr_array | None
    dense: Tensor

    @classmethod
    def upload(cls, X: Any, device: torch.device | str) -> "DeviceRows":
        """Return a dense array, a CSR array or `Features` on `device`."""
        terms, dense = sparse_and_dense(X)
        return cls(terms, upload_array(dense, device).double())

    def take_first(self, n_rows: int) -> "DeviceRows":
        return DeviceRows(None if self.terms is None else self.terms[:n_rows], self.dense[:n_rows])

    def compute_squared_norms(self, centered_dense: Tensor) -> Tensor:
        norms = centered_dense.square().sum(dim=1, keepdim=True)
        if self.terms is not None:
            sparse_norms = squared_norms(self.terms, np.empty((len(norms), 0)))
            norms += upload_array(sparse_norms[:, None], norms.device)
        return norms


def upload_array(values: NDArray[Any], device: torch.device | str) -> Tensor:
    """Return an array as a tensor on `device`. It may be read-only or have any strides."""
    return torch.from_numpy(np.require(values, requirements=["C", "W"])).to(device)


def iter_basis_blocks(X: DeviceRows, Z: DeviceRows, radial: bool) -> Iterator[tuple[slice, Tensor]]:
    """Yield slices of the rows of X, each with the block that `Basis(Z, radial)` gives for it."""
    left = X.dense
    right = Z.dense
    if radial:
        # A large common offset would cancel the digits of the distances.
        center = right.mean(dim=0)
        left = left - center
        right = right - center
        left_norms = X.compute_squared_norms(left)
        right_norms = Z.compute_squared_norms(right)
        left = torch.cat([left, left_norms, torch.ones_like(left_norms)], dim=1)
        right = torch.cat([2 * right, -torch.ones_like(right_norms), -right_norms], dim=1)

    n_terms = 0 if X.terms is None else X.terms.shape[1]
    block_size = max(_BLOCK_ENTRIES // max(len(right), n_terms), 1)
    right_terms = None if Z.terms is None else _upload_csr(Z.terms, right.device)
    for start in range(0, len(left), block_size):
        rows = slice(start, start + block_size)
        block = left[rows] @ right.T
        if X.terms is not None and right_terms is not None:
            transposed_terms = _upload_as_dense(X.terms[rows].T, right.device)
            block.add_(multiply_csr(*right_terms, transposed_terms).T, alpha=2 if radial else 1)
        yield rows, block


def multiply_csr(indptr: Tensor, indices: Tensor, values: Tensor, dense: Tensor) -> Tensor:
    """Return a CSR matrix times `dense`. An embedding bag is faster at it than torch.sparse is."""
    return embedding_bag(
        indices, dense, indptr, mode="sum", per_sample_weights=values, include_last_offset=True
    )


def iter_kernel_products(
    kernel: Kernel, X: Any, Z: Any, right: Matrix, device: str
) -> Iterator[Tensor]:
    """Yield κ(X, Z)·right in blocks of rows, without holding the kernel matrix."""
    weights = upload_array(right, device).double()
    fixed_rows = DeviceRows.upload(Z, device)
    # Limit the size of each upload, and of each block of the result.
    chunk_size = max(_BLOCK_ENTRIES // max(fixed_rows.dense.shape[1], right.shape[1]), 1)
    for start in range(0, X.shape[0], chunk_size):
        rows = DeviceRows.upload(rows_of(X, slice(start, start + chunk_size)), device)
        for _, block in iter_basis_blocks(rows, fixed_rows, kernel.is_radial):
            yield finish(kernel, block, torch) @ weights


def compute_class_margins(decisions: Tensor, n_classes: int) -> Tensor:
    """Return each class's decision value against its strongest rival.

    `decisions` has shape (..., n_pairs, n_rows), and the result (..., n_classes, n_rows).
    """
    signed_decisions = torch.cat([decisions, -decisions], dim=-2)
    return signed_decisions[..., _get_rival_pairs(n_classes, decisions.device), :].amin(dim=-2)


def find_nearest_centers(
    X: Matrix, centers: Matrix, count: int, device: str
) -> tuple[Codes, Matrix]:
    """Return each row's `count` nearest centers, and its distances to them."""
    rows = DeviceRows.upload(X, device)
    blocks = iter_basis_blocks(rows, DeviceRows.upload(centers, device), radial=True)
    indices = []
    distances = []
    for _, block in blocks:
        # Repeated maxima break ties as the CPU does, by the lowest index. `topk` does not.
        nearest = []
        for _ in range(count):
            nearest.append(block.max(dim=1, keepdim=True))
            block.scatter_(1, nearest[-1].indices, -torch.inf)
        indices.append(torch.cat([rank.indices for rank in nearest], dim=1))
        distances.append(torch.cat([rank.values for rank in nearest], dim=1).abs().sqrt())
    return torch.cat(indices).numpy(force=True), torch.cat(distances).numpy(force=True)


@lru_cache(maxsize=64)
def _get_rival_pairs(n_classes: int, device: torch.device) -> Tensor:
    """Return each class's pair with each rival. A pair's second class has n_pairs added."""
    first, second = np.triu_indices(n_classes, k=1)
    pairs = np.empty((n_classes, n_classes - 1), np.intp)
    pairs[first, second - 1] = np.arange(len(first))
    pairs[second, first] = np.arange(len(first)) + len(first)
    return upload_array(pairs, device)


def _upload_csr(matrix: sparse.csr_array, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    return (
        upload_array(matrix.indptr, device).long(),
        upload_array(matrix.indices, device).long(),
        upload_array(matrix.data, device).double(),
    )


def _upload_as_dense(matrix: sparse.sparray, device: torch.device) -> Tensor:
    """Return a sparse matrix without duplicate entries as a dense float64 tensor."""
    entries = matrix.tocoo()
    dense = torch.zeros(matrix.shape, dtype=torch.float64, device=device)
    coordinates = tuple(upload_array(axis, device).long() for axis in entries.coords)
    return dense.index_put_(coordinates, upload_array(entries.data, device).double())
