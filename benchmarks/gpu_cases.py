"""The workloads of `benchmarks.gpu`, on generated data of the papers' sizes."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification

from benchmarks.measure import median_seconds, timed
from skewfit import ContextSVC, MicroAUCClassifier
from skewfit.losses import PairwiseLoss
from skewfit.microauc.modules import train_epoch
from skewfit.models.networks.images import Photographs, Recipe
from skewfit.progress import Progress
from skewfit.randomness import OwnGenerator
from skewfit.vision import training

_N_TEST_ROWS = 5_000
_N_WARM_UP_ROWS = 600
_MAX_REPEATS = 5
_REPEAT_SECONDS = 2.0  # A fit is repeated until its runs have taken this long.
# Rows, features and classes, as in letter, cod-rna and a7a, and then of wider rows.
_CLASS_SHAPES = ((15_000, 16, 26), (60_000, 8, 2), (16_000, 123, 2), (20_000, 784, 10))
_MILLION_ROW_SHAPE = (1_000_000, 8, 2)
# Rows, features, labels and the features' density, as in emotions, bibtex and delicious.
_LABEL_SHAPES = ((400, 72, 6, 1.0), (5_000, 1_836, 159, 0.04), (10_700, 500, 983, 0.04))
_RECIPE = Recipe(
    network="resnet34",
    loss="pairwise",
    base="logistic",
    size=300,
    batch_size=64,
    epochs=4,
    learning_rate=0.005,
    weight_decays=[1e-4],
    seed=0,
)
_N_IMAGES = 5_717  # VOC2012's training set.
_N_IMAGE_LABELS = 20
_N_DISTINCT_IMAGES = 64


class Timing(NamedTuple):
    seconds: float
    result: float
    """A test score or a loss, which shows whether the devices agree."""


@dataclass(frozen=True)
class Case:
    """A workload. Its functions take the name of a device."""

    name: str
    run: Callable[[str], Timing]
    run_thundersvm: Callable[[str], Timing] | None = None
    required_package: str | None = None


def iter_cases(row_divisor: int) -> Iterator[Case]:
    """Yield every workload at each of its sizes, with the rows divided by `row_divisor`."""
    for n_rows in (256, 10_700):
        yield Case(f"Pairwise loss, {n_rows:,} × 983", partial(_time_loss, n_rows // row_divisor))
    batch_size = _RECIPE.batch_size // row_divisor
    yield Case("ResNet-34 step, 64 × 300²", partial(_time_resnet_step, batch_size))

    for model, title in (("linear", "Linear"), ("kernel", "Kernel"), ("mlp", "MLP")):
        estimator = MicroAUCClassifier(model=model, verbose=False, random_state=0)
        for n_rows, n_features, n_labels, density in _LABEL_SHAPES:
            sizes = (max(n_rows // row_divisor, 100), n_features, n_labels, density)
            name = f"{title} fit, {n_rows:,} × {n_features:,}, {n_labels} labels"
            yield Case(name, partial(_time_fit, estimator, partial(make_label_data, *sizes)))

    def build_svm_case(title: str, shape: tuple[int, int, int], **options: Any) -> Case:
        n_rows, n_features, n_classes = shape
        divisor = row_divisor**2 if shape == _MILLION_ROW_SHAPE else row_divisor
        make_data = partial(make_class_data, n_rows // divisor, n_features, n_classes)
        svm = ContextSVC(verbose=False, random_state=0, **options)
        thundersvm = clone(svm).set_params(backend="thundersvm")
        return Case(
            name=f"{title} SVM, {n_rows:,} × {n_features}, {n_classes} classes",
            run=partial(_time_fit, svm, make_data),
            run_thundersvm=partial(_time_fit, thundersvm, make_data),
        )

    for shape in (*_CLASS_SHAPES, _MILLION_ROW_SHAPE):
        yield build_svm_case("Tuned", shape)
    for shape in _CLASS_SHAPES:
        yield build_svm_case("Fixed", shape, n_trials=0, n_subproblems=1)
    tpe_case = build_svm_case("TPE", _CLASS_SHAPES[1], n_trials=50)
    yield replace(tpe_case, required_package="hyperopt", run_thundersvm=None)


def measure_epoch_rate(device: str, row_divisor: int) -> float:
    """Return the rate of ResNet-34 epochs from JPEG files, as a fraction of the bare step's rate.

    It is the median of the epochs after the first, and includes writing their checkpoints.
    """
    recipe = replace(_RECIPE, batch_size=_RECIPE.batch_size // row_divisor)
    n_images = _N_IMAGES // row_divisor**2
    y = np.random.default_rng(0).random((n_images, _N_IMAGE_LABELS)) < 0.1
    clock = _EpochClock(device)
    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.object(training, "progress_bar", return_value=clock),
    ):
        paths = _write_jpeg_files(Path(directory), n_images)
        images = Photographs(paths, recipe.size, torch.device(device), n_jobs=-1)
        training.train_network(recipe, images, y, Path(directory))
    n_training = len(training.hold_out(y, training.VALIDATION_FRACTION, recipe.seed).train)
    epoch_rate = n_training / float(np.median(np.diff(clock.end_times)))
    step_rate = recipe.batch_size / _time_resnet_step(recipe.batch_size, device).seconds
    return epoch_rate / step_rate


def make_class_data(n_rows: int, n_features: int, n_classes: int) -> tuple[Any, Any]:
    """Return test rows followed by `n_rows` training rows, and their classes."""
    return make_classification(
        n_rows + _N_TEST_ROWS,
        n_features,
        n_informative=min(n_features, 12),
        n_redundant=0,
        n_classes=n_classes,
        class_sep=1.5,
        random_state=0,
    )


def make_label_data(n_rows: int, n_features: int, n_labels: int, density: float) -> tuple[Any, Any]:
    """Return rows and labels that share twenty hidden topics. Sparse features are 0 or 1."""
    rng = np.random.default_rng(0)
    topics = rng.normal(size=(n_rows + _N_TEST_ROWS, 20))

    def mix_topics(n_columns: int) -> Any:
        signal = topics @ rng.normal(size=(20, n_columns))
        return signal + 4 * rng.normal(size=signal.shape)

    X = mix_topics(n_features)
    scores = mix_topics(n_labels) + 2 * rng.normal(size=n_labels)
    y = scores > np.quantile(scores, 1 - max(2 / n_labels, 0.02))
    if density < 1:
        X = sparse.csr_array(np.quantile(X, 1 - density) < X, dtype=float)
    return X, y


class _EpochClock(Progress):
    """Records when each epoch's work on the device ends."""

    def __init__(self, device: str) -> None:
        self._device = device
        self.end_times: list[float] = []

    def update(self, n: float = 1) -> None:
        _synchronize(self._device)
        self.end_times.append(time.perf_counter())


def _time_fit(template: Any, make_data: Callable[[], tuple[Any, Any]], device: str) -> Timing:
    X, y = make_data()
    estimator = clone(template).set_params(device=device)
    fit = partial(estimator.fit, X[_N_TEST_ROWS:], y[_N_TEST_ROWS:])
    # Compilation is not timed. A GPU's kernels depend on the size, so it warms up on all rows.
    if device == "cpu":
        warm_up = clone(estimator)
        if isinstance(estimator, ContextSVC) and isinstance(estimator.n_trials, int):
            warm_up.set_params(n_trials=min(estimator.n_trials, 2), n_subproblems=1)
        warm_up.fit(X[:_N_WARM_UP_ROWS], y[:_N_WARM_UP_ROWS])
    elif estimator.get_params().get("n_trials") in ("auto", 0, None):
        fit()
    durations: list[float] = []
    while len(durations) < _MAX_REPEATS and sum(durations) < _REPEAT_SECONDS:
        durations.append(timed(fit)[0])
    return Timing(statistics.median(durations), estimator.score(X[:_N_TEST_ROWS], y[:_N_TEST_ROWS]))


def _time_loss(n_rows: int, device: str) -> Timing:
    torch.manual_seed(0)
    scores = (3 * torch.randn(n_rows, 983)).to(device).requires_grad_()
    targets = (torch.rand(n_rows, 983) < 0.02).to(device)
    loss = PairwiseLoss()

    def run_step() -> float:
        scores.grad = None
        value = loss(scores, targets)
        value.backward()
        return value.item()  # This waits for the device.

    return Timing(median_seconds(run_step, rounds=25)[0], run_step())


def _time_resnet_step(n_images: int, device: str) -> Timing:
    """Time training steps on one batch that is already on the device."""
    torch.manual_seed(0)
    images = torch.randn(n_images, _RECIPE.size, _RECIPE.size, 3).to(device).permute(0, 3, 1, 2)
    targets = (torch.rand(n_images, _N_IMAGE_LABELS) < 0.1).to(device)
    network = _RECIPE.build(_N_IMAGE_LABELS).to(device)
    loss = PairwiseLoss()
    optimizer = torch.optim.SGD(network.parameters(), _RECIPE.learning_rate, 0.9, weight_decay=1e-4)
    initial_loss = loss(network(images), targets).item()
    n_steps = 1 if device == "cpu" else 20

    def run_steps() -> None:
        train_epoch(network, [(images, targets)] * n_steps, loss, optimizer, OwnGenerator(0))
        _synchronize(device)

    with training.use_deterministic_cudnn():
        return Timing(median_seconds(run_steps, rounds=3)[0] / n_steps, initial_loss)


def _write_jpeg_files(directory: Path, n_images: int) -> list[Path]:
    """Return `n_images` paths, which cycle through some files of VOC's usual size."""
    from PIL import Image

    rng = np.random.default_rng(0)
    paths = [directory / f"{index}.jpg" for index in range(_N_DISTINCT_IMAGES)]
    for path in paths:
        Image.fromarray(rng.integers(256, size=(94, 125, 3), dtype=np.uint8)).resize(
            (500, 375)
        ).save(path, quality=90)
    return [paths[index % len(paths)] for index in range(n_images)]


def _synchronize(device: str) -> None:
    if device != "cpu":
        torch.cuda.synchronize(device)
