"""Classifiers for imbalanced data.

Names are imported on first use, so that `import skewfit` does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skewfit.aspects.estimator import AspectSentimentClassifier as AspectSentimentClassifier
    from skewfit.aspects.extractor import AspectExtractor as AspectExtractor
    from skewfit.auto.estimator import AutoClassifier as AutoClassifier
    from skewfit.errors import InputError as InputError
    from skewfit.evaluation.intervals import micro_auc_interval as micro_auc_interval
    from skewfit.evaluation.labels import imbalance as imbalance
    from skewfit.evaluation.metrics import micro_auc as micro_auc
    from skewfit.loading.files import load as load
    from skewfit.microauc.bounds import micro_auc_bound as micro_auc_bound
    from skewfit.microauc.estimator import MicroAUCClassifier as MicroAUCClassifier
    from skewfit.report.evaluation import evaluate as evaluate
    from skewfit.report.explanation import explain as explain
    from skewfit.report.reviews import summarise as summarise
    from skewfit.saving import load_model as load_model
    from skewfit.saving import save_model as save_model
    from skewfit.svm.bounds import margin_bound as margin_bound
    from skewfit.svm.estimator import ContextSVC as ContextSVC
    from skewfit.table.encoder import TableEncoder as TableEncoder
    from skewfit.vision.pretrained import image_features as image_features

_HOMES = {
    "AspectExtractor": "aspects.extractor",
    "AspectSentimentClassifier": "aspects.estimator",
    "AutoClassifier": "auto.estimator",
    "ContextSVC": "svm.estimator",
    "InputError": "errors",
    "MicroAUCClassifier": "microauc.estimator",
    "TableEncoder": "table.encoder",
    "evaluate": "report.evaluation",
    "explain": "report.explanation",
    "image_features": "vision.pretrained",
    "imbalance": "evaluation.labels",
    "load": "loading.files",
    "load_model": "saving",
    "margin_bound": "svm.bounds",
    "micro_auc": "evaluation.metrics",
    "micro_auc_bound": "microauc.bounds",
    "micro_auc_interval": "evaluation.intervals",
    "save_model": "saving",
    "summarise": "report.reviews",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'skewfit' has no attribute {name!r}")
    return getattr(import_module(f"skewfit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
