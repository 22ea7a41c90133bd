"""Saving a fitted model, and opening it again."""

import copy
import os
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skewfit.classifier import Classifier, suits
from skewfit.errors import InputError
from skewfit.io.dataset import Dataset
from skewfit.loading.files import schema_like
from skewfit.models.format import archive
from skewfit.models.format.kinds import KINDS, Estimator, kind_of


def save_model(model: object, path: str | os.PathLike[str], *, like: Dataset | None = None) -> None:
    """Write a fitted estimator to a file of arrays and JSON, which holds no code.

    An earlier file at that path stays whole until the new one is.

    Parameters
    ----------
    model : estimator
        One of skewfit's estimators, fitted.
    path : str or path
        The file to write, which by custom ends in .skewfit.
    like : Dataset, default=None
        The training data, as `load` gave it. Its columns, categories, vocabularies and means are
        saved too, so that `load(file, like=model)` and `skewfit predict` read new files alike.

    Raises
    ------
    InputError
        If the model is not one of skewfit's, or `like` does not have its features and labels.

    Examples
    --------
    >>> import skewfit, tempfile
    >>> model = skewfit.ContextSVC(n_trials=0).fit([[0.0], [1.0]], ["low", "high"])
    >>> save_model(model, Path(tempfile.mkdtemp(), "levels.skewfit"))
    """
    if not _is_model(model):
        raise InputError(f"Only skewfit's own estimators can be saved, not {type(model).__name__}.")
    if isinstance(KINDS[str(kind_of(model))], Estimator):
        check_is_fitted(model)
    # A blend has learnt its own encoding.
    if like is not None and isinstance(model, Classifier) and kind_of(model) != "auto.classifier":
        model = copy.copy(model)
        model.schema_ = schema_like(like)
        if not suits(model.schema_, model):
            raise InputError("like does not have the features and labels of this model.")
    archive.write(model, Path(path))


def load_model(path: str | os.PathLike[str], *, module: Any = None) -> Any:
    """Open a model file of this or any earlier release. Nothing in it is unpickled or run.

    Parameters
    ----------
    path : str or path
        A file that `save_model`, `skewfit fit` or the pipeline wrote.
    module : torch.nn.Module, default=None
        Needed only if the model was fitted around a module class of your own: a new instance of
        that class. A copy of it takes the saved weights.

    Returns
    -------
    estimator
        The model, which predicts as it did when it was saved. It may be called from many threads
        at once.

    Raises
    ------
    InputError
        If the file is missing, damaged, or from a newer skewfit.

    Examples
    --------
    >>> import skewfit, tempfile
    >>> model = skewfit.ContextSVC(n_trials=0).fit([[0.0], [1.0]], ["low", "high"])
    >>> save_model(model, path := Path(tempfile.mkdtemp(), "levels.skewfit"))
    >>> load_model(path).predict([[0.9]]).tolist()
    ['high']
    """
    builders = {} if module is None else {"torch.own_module": partial(_filled, module)}
    model = archive.read(Path(path), builders)
    if not _is_model(model):
        raise InputError(f"{path} is one of the pipeline's working files, and not a model.")
    return model


def _is_model(value: object) -> bool:
    kind = kind_of(value)
    return kind == "vision.network" or (kind is not None and isinstance(value, BaseEstimator))


def _filled(module: Any, name: str, weights: dict[str, Any]) -> Any:
    from skewfit.models.networks.layers import with_weights

    try:
        return with_weights(copy.deepcopy(module), weights)
    except RuntimeError as error:
        raise InputError(f"module does not fit the weights of the saved {name}. {error}") from None
