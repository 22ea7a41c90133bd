"""k-means on a torch device, with no host synchronization and no atomic additions."""

import math

import numpy as np
import torch
from torch import Tensor

from skewfit.models.arrays import Matrix
from skewfit.models.tabular.device_kernels import upload_array

_BLOCK_ENTRIES = 2**26


def fit_kmeans(X: Matrix, n_clusters: int, n_iter: int, seed: int, device: str) -> Matrix:
    """Return the centers after k-means++ initialization and `n_iter` of Lloyd's iterations."""
    points = upload_array(X, device).double()
    mean = points.mean(dim=0)
    points = points - mean
    centers = _initialize_centers(points, n_clusters, seed)
    cluster_indices = torch.arange(n_clusters, device=device)[:, None]
    blocks = points.split(max(_BLOCK_ENTRIES // n_clusters, 1))
    for _ in range(n_iter):
        center_norms = centers.square().sum(dim=1)
        sums = torch.zeros_like(centers)
        counts = torch.zeros_like(centers[:, :1])
        for block in blocks:
            nearest = torch.addmm(center_norms, block, centers.T, alpha=-2).argmin(dim=1)
            membership = (nearest == cluster_indices).double()
            sums.addmm_(membership, block)
            counts += membership.sum(dim=1, keepdim=True)
        centers = (sums / counts).where(counts > 0, centers)
    return (centers + mean).numpy(force=True)


def _initialize_centers(points: Tensor, n_clusters: int, seed: int) -> Tensor:
    """Select centers by greedy k-means++ (Arthur & Vassilvitskii 2007), as scikit-learn does."""
    generator = torch.Generator(points.device).manual_seed(seed)
    n_candidates = 2 + int(math.log(n_clusters))
    noise = points.new_empty(n_candidates, len(points))
    norms = points.square().sum(dim=1)
    first = points[np.random.default_rng(seed).integers(len(points))]
    centers = [first[None]]
    squared_distances = (points - first).square().sum(dim=1)
    for _ in range(n_clusters - 1):
        # The maximum of weight over exponential noise is a draw in proportion to the weights.
        candidates = (squared_distances / noise.exponential_(generator=generator)).argmax(dim=1)
        to_candidates = torch.addmm(norms, points[candidates], points.T, alpha=-2)
        to_candidates += norms[candidates, None]
        options = to_candidates.clamp_(min=0).minimum(squared_distances)
        best = options.sum(dim=1).argmin(dim=0, keepdim=True)
        centers.append(points[candidates[best]])
        squared_distances = options[best]
    return torch.cat(centers)
