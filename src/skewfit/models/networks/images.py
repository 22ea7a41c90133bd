"""A trained image network, the architectures that it may have, and its input of pixels."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool1d, max_pool2d

from skewfit.device import has_bfloat16, resolve_device
from skewfit.randomness import OwnGenerator
from skewfit.workers import thread_count

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class ImageSource(Protocol):
    """Images that can be read in batches, as a network's input."""

    @property
    def device(self) -> torch.device: ...

    def batches(self, rows: Sequence[Any]) -> Iterator[Tensor]:
        """Yield a tensor of images for each array of row indices."""


@dataclass(frozen=True)
class Photographs:
    """Image files that are decoded on demand, resized to a square and standardised."""

    paths: Sequence[Any]
    size: int
    device: torch.device
    n_jobs: int | None
    mean: Sequence[float] = IMAGENET_MEAN
    std: Sequence[float] = IMAGENET_STD

    def __getitem__(self, row: int) -> Any:
        from skewfit.models.networks.photographs import read_pixels  # It loads Pillow.

        return read_pixels(self.paths[row], self.size)

    def batches(self, rows: Sequence[Any]) -> Iterator[Tensor]:
        """Yield a tensor of images for each array of row indices."""
        for pixels in self.iter_pixels(rows):
            yield self.standardize(torch.from_numpy(pixels).to(self.device))

    def iter_pixels(self, rows: Sequence[Any]) -> Iterator[NDArray[np.uint8]]:
        """Yield the decoded pixels for each array of row indices. Threads read one batch ahead.

        Pillow releases the GIL. Processes would run the user's script again on macOS and Windows.
        """
        with ThreadPoolExecutor(thread_count(self.n_jobs)) as pool:
            started = (pool.map(self.__getitem__, batch) for batch in rows)
            for decoded, _ in pairwise(chain(started, [iter(())])):
                yield np.stack(list(decoded))

    def standardize(self, pixels: Tensor) -> Tensor:
        """Return a network's input, given uint8 pixels as images × height × width × channels."""
        mean, std = self._moments
        # Permuting leaves them channels-last in memory.
        return ((pixels.float() / 255 - mean) / std).permute(0, 3, 1, 2)

    @cached_property
    def _moments(self) -> Tensor:
        return torch.tensor([self.mean, self.std], dtype=torch.float32, device=self.device)


@dataclass(frozen=True)
class Recipe:
    """The settings for training an image network."""

    network: str
    """A key of `NETWORKS`."""
    loss: str
    base: str
    size: int
    """The width and height of an image, in pixels."""
    batch_size: int
    epochs: int
    learning_rate: float
    weight_decays: Sequence[float]
    seed: int

    def build(self, n_labels: int) -> nn.Module:
        """Return an untrained network, whose weights depend only on the recipe."""
        with OwnGenerator(self.seed):
            return MixedPrecision(NETWORKS[self.network](n_labels, self.size).float())


@dataclass(frozen=True)
class TrainedNetwork:
    """A network's weights, with the weight decay that was chosen and its validation Micro-AUC."""

    recipe: Recipe
    n_labels: int
    weights: dict[str, NDArray[Any]]
    weight_decay: float
    validation: float

    def decision_function(
        self, paths: Sequence[Any], *, device: str = "auto", n_jobs: int | None = -1
    ) -> NDArray[Any]:
        """Return the scores of some image files, as images × labels."""
        network = self.recipe.build(self.n_labels)
        network.load_state_dict({name: torch.from_numpy(w) for name, w in self.weights.items()})
        images = Photographs(paths, self.recipe.size, resolve_device(device), n_jobs)
        return image_scores(network, images, np.arange(len(paths)), self.recipe.batch_size)


@torch.no_grad()
def image_scores(
    network: nn.Module, images: ImageSource, rows: Any, batch_size: int
) -> NDArray[Any]:
    """Return a network's scores for the images with these row numbers, as images × labels."""
    network.to(images.device).eval()
    batches = np.array_split(rows, math.ceil(len(rows) / batch_size))
    return torch.cat([network(batch) for batch in images.batches(batches)]).cpu().numpy()


class MixedPrecision(nn.Module):
    """A wrapper that trains a network in bfloat16 where the hardware has it.

    bfloat16 has the range of float32, so the loss needs no scaling.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        # Scoring stays in float32: bfloat16's three digits would give ties, which change Micro-AUC.
        mixed = self.training and has_bfloat16(images.device)
        with torch.autocast(images.device.type, torch.bfloat16, enabled=mixed):
            return self.network(images).float()


def resnet34(n_labels: int, size: int) -> nn.Module:
    """Build ResNet-34 (He et al., 2016)."""
    layers, width = [*_conv_and_norm(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for wider, depth in ((64, 3), (128, 4), (256, 6), (512, 3)):
        layers += [_Residual(wider if block else width, wider) for block in range(depth)]
        width = wider
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, n_labels))


def vgg11(n_labels: int, size: int) -> nn.Module:
    """Build VGG-11 (Simonyan & Zisserman, 2015).

    Below 224 pixels the last feature map is smaller than their 7 × 7, and so is the next layer.
    """
    layers: list[nn.Module] = []
    width = 3
    for wider, depth in ((64, 1), (128, 1), (256, 2), (512, 2), (512, 2)):
        for _ in range(depth):
            layers += [_convolution(width, wider, 3, 1, bias=True), nn.ReLU()]
            width = wider
        layers.append(nn.MaxPool2d(2))
    cells = min(size // 32, 7)
    layers += [_AveragePool(cells), nn.Flatten()]
    for inputs in (width * cells**2, 4096):
        layers += [nn.Linear(inputs, 4096), nn.ReLU(), nn.Dropout()]
    return nn.Sequential(*layers, nn.Linear(4096, n_labels))


def small(n_labels: int, size: int) -> nn.Module:
    """Build a network of two convolutions, which trains in seconds on a CPU."""
    layers = [*_conv_and_norm(3, 16, 5, 2), nn.ReLU(), *_conv_and_norm(16, 64, 5, 1), nn.ReLU()]
    return nn.Sequential(*layers, _MaxPool(), nn.Flatten(), nn.Linear(64, n_labels))


NETWORKS: dict[str, Callable[[int, int], nn.Module]] = {
    "resnet34": resnet34,
    "vgg11": vgg11,
    "small": small,
}


class _Residual(nn.Module):
    """ResNet's basic block. One that doubles the channels also halves the width and height."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.branch = nn.Sequential(
            *_conv_and_norm(inputs, outputs, 3, stride),
            nn.ReLU(),
            *_conv_and_norm(outputs, outputs, 3, 1),
        )
        self.shortcut = nn.Sequential(
            *(_conv_and_norm(inputs, outputs, 1, 2) if stride > 1 else ())
        )

    def forward(self, maps: Tensor) -> Tensor:
        return (self.branch(maps) + self.shortcut(maps)).relu_()


class _AveragePool(nn.Module):
    """`nn.AdaptiveAvgPool2d` for square maps, with a gradient that is deterministic on CUDA."""

    def __init__(self, cells: int) -> None:
        super().__init__()
        self.cells = cells

    def forward(self, maps: Tensor) -> Tensor:
        shares = adaptive_avg_pool1d(torch.eye(maps.shape[-1]).to(maps), self.cells)
        return maps if len(shares) == self.cells else shares.T @ maps @ shares


class _MaxPool(nn.Module):
    """`nn.AdaptiveMaxPool2d(1)`, with a gradient that is deterministic on CUDA."""

    def forward(self, maps: Tensor) -> Tensor:
        return max_pool2d(maps, maps.shape[2:])


def _conv_and_norm(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    return [_convolution(inputs, outputs, kernel, stride, bias=False), nn.BatchNorm2d(outputs)]


def _convolution(inputs: int, outputs: int, kernel: int, stride: int, bias: bool) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=bias)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer
