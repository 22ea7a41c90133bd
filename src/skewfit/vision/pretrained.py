"""Image features from a pretrained backbone. This needs the `encoders` extra."""

import inspect
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from skewfit.device import resolve_device
from skewfit.errors import InputError
from skewfit.models.networks.images import IMAGENET_MEAN, IMAGENET_STD, Photographs
from skewfit.models.networks.photographs import readable
from skewfit.models.networks.pretrained import loading, located, read_network
from skewfit.progress import Verbosity, progress_bar

_SIZE = 224
_BATCH_ROWS = 16


class Backbone(NamedTuple):
    """A frozen vision network, with the size and the standardisation of its input."""

    network: Any
    size: int
    mean: Sequence[float]
    std: Sequence[float]
    has_pooling_head: bool = False
    """Whether it was trained, as CLIP and SigLIP were, to give one vector for an image."""

    def features(self, images: Tensor) -> Tensor:
        """Return one vector for each image of a batch."""
        output = self.network(pixel_values=images)
        states = output.last_hidden_state
        if states.ndim == 4:
            return states.mean(dim=(2, 3))
        summary = output.pooler_output if self.has_pooling_head else states[:, 0]
        return torch.cat([summary, states[:, 1:].mean(dim=1)], dim=1)


@torch.no_grad()
def image_features(
    paths: Iterable[str | os.PathLike[str]],
    backbone: str | os.PathLike[str] = "microsoft/resnet-50",
    *,
    device: str = "auto",
    n_jobs: int | None = -1,
    verbose: Verbosity = "auto",
) -> NDArray[np.float32]:
    """Turn image files into rows of features, for a classifier to learn from.

    Each image is resized to 224 × 224, or to the one size that the backbone takes. It is not
    cropped, since a labelled object may lie at its edge. This needs the `encoders` extra.

    Parameters
    ----------
    paths : iterable of str or path-like
        The image files, such as the `X` that `skewfit.load` gives.
    backbone : str or path-like, default="microsoft/resnet-50"
        A vision model's name on the Hugging Face hub, such as "facebook/dinov2-small", or the
        folder that one was saved to. A named model is downloaded on first use, and "NAME@COMMIT"
        picks one version of it.
    device : str, default="auto"
        Where to run the backbone: "cpu", "cuda", "cuda:N", or "auto" for a GPU if there is one.
    n_jobs : int or None, default=-1
        The number of threads that decode images. -1 means one for each core.
    verbose : "auto" or bool, default="auto"
        Whether to show a progress bar. "auto" shows one on a terminal, after two seconds.

    Returns
    -------
    features : ndarray of shape (n_images, n_features)
        For a convolutional backbone, the mean of its last feature map. For a transformer, its class
        token (for CLIP and SigLIP, their pooled output) followed by the mean of its other tokens.

    Raises
    ------
    InputError
        If an image is missing or corrupt, or the backbone cannot be loaded. Both are checked
        before any image is encoded, and the message names those at fault.

    Examples
    --------
    A tiny untrained backbone stands in for a pretrained one here, so that nothing is downloaded.

    >>> import pathlib, tempfile
    >>> from PIL import Image
    >>> from transformers import ResNetConfig, ResNetModel
    >>> from skewfit import image_features
    >>> tiny = ResNetModel(ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1]))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tiny.save_pretrained(folder)
    ...     _ = pathlib.Path(folder, "preprocessor_config.json").write_text("{}")
    ...     Image.new("RGB", (64, 48), "red").save(f"{folder}/red.png")
    ...     features = image_features([f"{folder}/red.png"], backbone=folder)
    >>> features.shape
    (1, 8)
    """
    if isinstance(paths, str | os.PathLike):
        raise InputError("paths must be a list of image files, not a single path.")
    files, place = list(paths), resolve_device(device)
    if missing := [path for path in files if not Path(path).exists()]:
        readable(missing, skip=False, n_jobs=1)  # Name them before anything is downloaded.
    model = read_backbone(str(backbone))
    readable(files, skip=False, n_jobs=n_jobs)
    images = Photographs(files, model.size, place, n_jobs, model.mean, model.std)
    batches = np.array_split(np.arange(len(files)), math.ceil(len(files) / _BATCH_ROWS))
    model.network.to(place)
    features = []
    with progress_bar("Encoding", len(files), " images", verbose) as progress:
        for batch in images.batches(batches):
            features.append(model.features(batch).cpu().numpy())
            progress.update(len(batch))
    return np.vstack(features)


def read_backbone(name: str) -> Backbone:
    """Load a backbone and try it on a blank image, so that an unfit one is refused at once."""
    with loading(name) as transformers:
        location = located(name)
        config, _ = transformers.PreTrainedConfig.get_config_dict(**location)
        if "pretrained_cfg" in config:
            raise ValueError(
                "it is in timm's format. Use one in that of transformers, such as "
                "'microsoft/resnet-50' or 'facebook/dinov2-small'."
            )
        whole = read_network(transformers, location)
        network = getattr(whole, "vision_model", whole) if hasattr(whole, "text_model") else whole
        if "pixel_values" not in inspect.signature(network.forward).parameters:
            raise ValueError(f"{type(whole).__name__} is not an image backbone.")
        # Read only the image processor's settings, since the processor itself needs torchvision.
        settings, _ = transformers.ImageProcessingMixin.get_image_processor_dict(**location)
        mean = settings.get("image_mean", IMAGENET_MEAN)
        std = settings.get("image_std", IMAGENET_STD)

        def tried_at(size: int) -> Backbone:
            backbone = Backbone(network, size, mean, std, has_pooling_head=network is not whole)
            backbone.features(torch.zeros(1, 3, size, size, dtype=torch.float32))
            return backbone

        try:
            return tried_at(_SIZE)
        except (RuntimeError, ValueError):  # It has a position embedding for each patch.
            return tried_at(getattr(network.config, "image_size", _SIZE))
