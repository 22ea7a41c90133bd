"""What the pairwise loss adds to a network's step, and what more images add to its memory."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.measure import in_fresh_process, median_seconds, report, run_parts
from skewfit.device import resolve_device
from skewfit.losses import PairwiseLoss, UnivariateLoss
from skewfit.microauc.modules import train_epoch
from skewfit.models.networks.images import Photographs, Recipe
from skewfit.randomness import OwnGenerator
from skewfit.vision.training import train_network

_LABELS = 80
_RECIPE = Recipe("small", "pairwise", "logistic", 128, 32, 1, 0.005, [1e-4], seed=0)


def step() -> None:
    """Time a ResNet-34 training step with the pairwise loss and with the univariate one.

    The batch is the paper's, but of small images. Larger ones leave the loss a smaller share.
    """
    device, size, batch = resolve_device("auto"), 32, 256
    network = replace(_RECIPE, network="resnet34", size=size).build(_LABELS).to(device)
    optimiser = torch.optim.SGD(network.parameters(), lr=1e-4, momentum=0.9)
    images = torch.randn(batch, size, size, 3, device=device).permute(0, 3, 1, 2)
    targets = torch.rand(batch, _LABELS, device=device) < 0.04

    def one_step(loss: torch.nn.Module) -> None:
        train_epoch(network, [(images, targets)], loss, optimiser, OwnGenerator(0))
        if device.type == "cuda":
            torch.cuda.synchronize()

    pairwise, univariate = median_seconds(
        partial(one_step, PairwiseLoss()), partial(one_step, UnivariateLoss()), rounds=15
    )
    detail = f"{1e3 * pairwise:.0f} ms against {1e3 * univariate:.0f} ms"
    report(
        f"ResNet-34 step, {batch} × {size}², pairwise over univariate",
        pairwise / univariate,
        detail,
    )


def memory() -> None:
    """Compare the peak memory of one epoch on 1,000 images and on 10,000.

    Held in memory, the larger set's pixels would take 0.5 GB as bytes and 2 GB as floats.
    """
    few, many = (in_fresh_process(partial(_one_epoch, count))[1] for count in (1_000, 10_000))
    report("1,000 to 10,000 images, peak memory", many / few, f"{few:.2f} GB to {many:.2f} GB")


def _one_epoch(count: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        paths = [Path(name, f"{number}.jpg") for number in range(count)]
        image = Image.effect_noise((_RECIPE.size,) * 2, 20)
        for path in paths:
            image.save(path)
        y = np.random.default_rng(0).random((count, _LABELS)) < 0.04
        # One process, so that the decoding is counted too.
        images = Photographs(paths, _RECIPE.size, torch.device("cpu"), n_jobs=1)
        train_network(_RECIPE, images, y, Path(name, "checkpoints"))


if __name__ == "__main__":
    run_parts(step, memory)
