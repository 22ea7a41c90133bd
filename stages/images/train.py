"""Train a network from random weights, or a linear model on a pretrained backbone."""

import shutil

import numpy as np

from skewfit.device import resolve_device
from skewfit.microauc.estimator import MicroAUCClassifier
from skewfit.models.format import archive
from skewfit.models.networks.images import Photographs, Recipe
from skewfit.vision.pretrained import image_features
from skewfit.vision.training import train_network
from stages.common import CHECKPOINTS, INTERIM, MODELS, run_step
from stages.images.params import ImageParams
from stages.prepared import read_part


def train(dataset: str, network: str, loss: str) -> None:
    """Train and store one network. An interrupted run resumes from its checkpoints."""
    params, data = ImageParams.read(), read_part(dataset, "train")
    settings = params.images.plan.recipe.model_dump()
    recipe = Recipe(network, loss, params.images.base, seed=params.seed, **settings)
    images = Photographs(data.X, recipe.size, resolve_device(params.device), params.n_jobs)
    # DVC deletes a stage's outputs before it runs, so the checkpoints cannot be among them.
    checkpoints = CHECKPOINTS / dataset / f"{network}-{loss}"
    trained = train_network(recipe, images, data.y, checkpoints)
    archive.write(trained, MODELS / dataset / f"{network}-{loss}.skewfit")
    shutil.rmtree(checkpoints)


def features(dataset: str, backbone: str) -> None:
    """Store a pretrained backbone's features of the training and test images."""
    params, folder = ImageParams.read(), INTERIM / "features" / dataset / backbone
    name = params.images.per_backbone[backbone]
    folder.mkdir(parents=True, exist_ok=True)
    for role in ("train", "test"):
        paths = read_part(dataset, role).X
        rows = image_features(paths, name, device=params.device, n_jobs=params.n_jobs)
        np.save(folder / f"{role}.npy", rows)


def head(dataset: str, backbone: str) -> None:
    """Fit and store a linear model on a backbone's features, for each loss."""
    params, y = ImageParams.read(), read_part(dataset, "train").y
    X = np.load(INTERIM / "features" / dataset / backbone / "train.npy")
    for loss in params.images.losses:
        model = MicroAUCClassifier(
            loss=loss, base=params.images.base, device=params.device, random_state=params.seed
        )
        archive.write(model.fit(X, y), MODELS / dataset / backbone / f"{loss}.skewfit")


if __name__ == "__main__":
    run_step(train, features, head)
