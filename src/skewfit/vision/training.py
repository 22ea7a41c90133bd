"""Training an image network as in the paper's Appendix C.1, with a checkpoint after each epoch."""

import copy
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from skewfit.atomic import whole_file
from skewfit.errors import InputError, note
from skewfit.evaluation.folds import hold_out
from skewfit.evaluation.metrics import micro_auc
from skewfit.microauc.losses import LOSS_MODULES
from skewfit.microauc.modules import train_epoch
from skewfit.microauc.optimisers import MOMENTUM
from skewfit.models.networks.images import (
    ImageSource,
    Photographs,
    Recipe,
    TrainedNetwork,
    image_scores,
)
from skewfit.models.networks.layers import weights_of
from skewfit.progress import Progress, progress_bar
from skewfit.randomness import OwnGenerator
from skewfit.vision.decoded_images import decode_images, iter_row_batches

VALIDATION_FRACTION = 0.3


def train_network(recipe: Recipe, images: Photographs, y: Any, checkpoints: Path) -> TrainedNetwork:
    """Train a network for each weight decay on 70 % of the images, and return the best on the rest.

    Training resumes from the last epoch that was saved in the folder `checkpoints`.
    """
    rows, held_out = hold_out(y, VALIDATION_FRACTION, recipe.seed)
    if len(rows) < 2 or len(np.unique(y[held_out])) < 2:
        raise InputError(
            f"{len(y)} images, with these labels, are too few to train and validate on."
        )
    sizes = [Path(path).stat().st_size for path in images.paths]
    fingerprint = joblib.hash((repr(recipe), "\n".join(map(str, images.paths)), sizes, y))

    best = None
    total = recipe.epochs * len(recipe.weight_decays)
    with (
        use_deterministic_cudnn(),
        progress_bar(f"{recipe.network}, {recipe.loss}", total, " epochs", "auto") as progress,
        decode_images(images, checkpoints) as decoded,
    ):
        run = _Run(recipe, decoded, y, rows, fingerprint)
        for decay in recipe.weight_decays:
            network = run.train(decay, checkpoints / f"{decay!r}.pt", progress)
            scores = image_scores(network, decoded, held_out, recipe.batch_size)
            if not np.isfinite(scores).all():
                note(f"{recipe.network} diverged at weight decay {decay}, which is left out.")
            elif (score := micro_auc(y[held_out], scores)) > (best.validation if best else -1):
                best = TrainedNetwork(recipe, y.shape[1], weights_of(network.cpu()), decay, score)
    if best is None:
        raise InputError(
            f"{recipe.network} diverged with the {recipe.loss} loss. Lower learning_rate."
        )
    return best


@dataclass(frozen=True)
class _Run:
    """What the trainings at all weight decays share."""

    recipe: Recipe
    images: ImageSource
    y: Any
    rows: NDArray[np.intp]
    fingerprint: str
    """A hash of the recipe, the images and the labels, which a checkpoint must match."""

    def train(self, weight_decay: float, checkpoint: Path, progress: Progress) -> nn.Module:
        """Train one network by SGD, resuming from `checkpoint` if it matches."""
        recipe, device = self.recipe, self.images.device
        network = recipe.build(self.y.shape[1]).to(device)
        loss = LOSS_MODULES[recipe.loss](recipe.base)
        optimiser = torch.optim.SGD(
            network.parameters(), recipe.learning_rate, MOMENTUM, weight_decay=weight_decay
        )
        done = 0
        if state := load_checkpoint(checkpoint, self.fingerprint):
            network.load_state_dict(state["network"])
            optimiser.load_state_dict(state["optimiser"])
            progress.update(done := state["epochs"])

        # Batches of equal size, with at least the two images that batch normalisation needs.
        n_batches = min(math.ceil(len(self.rows) / recipe.batch_size), len(self.rows) // 2)
        mask = torch.as_tensor(self.y == 1, device=device)
        with _write_in_background(checkpoint) as write_checkpoint:
            for epoch in range(done, recipe.epochs):
                # Each epoch is seeded by its number, so a checkpoint needs no random state.
                rng = np.random.default_rng([recipe.seed, epoch])
                generator = OwnGenerator(int(rng.integers(2**63)))
                batches = np.array_split(rng.permutation(self.rows), n_batches)
                targets = iter_row_batches(mask, batches)
                examples = zip(self.images.batches(batches), targets, strict=True)
                train_epoch(network, examples, loss, optimiser, generator)
                state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
                write_checkpoint(state | {"epochs": epoch + 1, "fingerprint": self.fingerprint})
                progress.update()
        return network


@contextmanager
def _write_in_background(path: Path) -> Iterator[Callable[[Any], None]]:
    """Yield a function that saves a copy of a checkpoint to `path`, while training continues."""
    writes: list[Future[None]] = []

    def write_checkpoint(content: Any) -> None:
        if writes:
            writes.pop().result()
        writes.append(pool.submit(save_checkpoint, copy.deepcopy(content), path))

    with ThreadPoolExecutor(1) as pool:
        yield write_checkpoint
    if writes:
        writes.pop().result()


@contextmanager
def use_deterministic_cudnn() -> Iterator[None]:
    """Make convolutions repeatable. `cudnn.flags` would raise once a user has set a precision."""
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before


def save_checkpoint(content: Any, path: Path) -> None:
    """Write a checkpoint. If that fails, the earlier one stays whole."""
    with whole_file(path) as file:
        torch.save(content, file)


def load_checkpoint(path: Path, fingerprint: str) -> dict[str, Any] | None:
    """Return the saved state, or None if there is none or it is for other data or settings."""
    if not path.exists():
        return None
    state = torch.load(path, map_location="cpu", weights_only=True)
    return state if state["fingerprint"] == fingerprint else None
