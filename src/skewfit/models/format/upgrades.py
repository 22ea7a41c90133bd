"""Bringing the objects of an older model file up to the current version, one version at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from skewfit.models.format.kinds import KINDS, VERSION, Fields, Stored


def upgrade(version: int, stored: Stored) -> Any:
    """Bring one object of an older file up to `VERSION`. Its own fields are already built.

    The result is a `Stored`, or a plain value where a later version needs no kind for it.
    """
    for older in range(version, VERSION):
        if isinstance(stored, Stored) and (step := _UPGRADES[older].get(stored.kind)):
            stored = step(**stored.fields)
    return stored


def _svm_classifier(arguments: Fields, learnt: Fields) -> Stored:
    arguments = arguments | {"loss": "auto", "class_weight": None}
    learnt = learnt | {"threshold_": 0.0, "metric_": arguments["metric"]}
    return Stored("svm.classifier", {"arguments": arguments, "learnt": learnt})


def _adding(kind: str, **new_fields: Any) -> Callable[..., Stored]:
    return lambda **fields: Stored(kind, fields | new_fields)


def _text_column(name: str, terms: list[str], rarity: Any) -> Stored:
    fields = {"name": name, "terms": terms, "idf": rarity, "tokeniser": "letters"}
    fields |= {"ngrams": [], "ngram_idf": None, "encoder": None, "encoder_width": 0}
    return Stored("datasets.text_column", fields)


def _two_slopes(winning: float, losing: float) -> Stored:
    slopes = np.array([losing, winning])
    return Stored("svm.calibration", {"knots": np.zeros(1), "slopes": slopes, "intercept": 0.0})


def _flattened(kind: str) -> Callable[..., Stored]:
    return lambda arguments, learnt: Stored(kind, {"arguments": arguments, **learnt})


def _built_from_3(kind: str, **fields: Any) -> Any:
    return KINDS[kind].build(upgrade(3, Stored(kind, fields)).fields)


def _schema(keeps_gaps: bool, frequencies: Any, asides: Fields, **fields: Any) -> tuple[Any, Any]:
    """Return the schema, and beside it the frequencies, which its model's target takes over."""
    fields["has_label_matrix"] = fields["task"] in ("multilabel", "images")
    return _built_from_3("datasets.schema", metadata=asides, **fields), frequencies


def _with_target(learnt: Fields) -> Fields:
    """Gather what a classifier knew of its classes or labels into a target."""
    classes, coding = learnt.pop("classes_"), learnt.pop("coding_", None)
    is_matrix, shares = learnt.pop("task_", None) == "multilabel", None
    if "schema_" in learnt:
        schema, shares = learnt["schema_"]
        learnt["schema_"] = schema
        if shares is not None and not is_matrix:
            by_name = dict(zip(schema.label_names, shares, strict=True))
            shares = np.array([by_name.get(str(name), 0.0) for name in classes])
    is_binary = not is_matrix and len(classes) == 2
    positive = int(shares is None or shares[1] <= shares[0]) if is_binary else None
    fields = {"classes": classes, "label_coding": coding if is_matrix else None, "shares": shares}
    return learnt | {"target_": _built_from_3("decisions.target", positive=positive, **fields)}


def _rule(learnt: Fields, threshold: float) -> Any:
    """Return the rule that a classifier's thresholds and goal make. It has nothing else."""
    fields = dict.fromkeys(KINDS["decisions.rule"].fields.split())
    if point := learnt.pop("decision_", None):
        name, value = point.pop("goal"), point.pop("value")
        fields["goal"] = _built_from_3("decisions.goal", name=name, value=value)
        fields["point"] = _built_from_3("decisions.point", share=None, **point)
    fields |= {"threshold": threshold, "label_thresholds": learnt.pop("label_thresholds_", None)}
    return _built_from_3("decisions.rule", **fields)


def _classifier(kind: str, arguments: Fields, learnt: Fields) -> Stored:
    learnt = _with_target(learnt)
    if kind == "aspects.classifier":
        learnt = {"metric_": arguments["metric"], "rule_": _rule(learnt, 0.5)} | learnt
    elif kind == "svm.classifier":
        calibration, margin = learnt["calibration_"], learnt["threshold_"]
        is_binary = calibration and learnt["target_"].task == "binary"
        threshold = calibration.probability_at(margin) if is_binary else 0.5
        learnt["rule_"] = calibration and _rule(learnt, threshold)
    else:
        learnt["rule_"] = _rule(learnt, learnt.pop("threshold_"))
    if kind == "auto.classifier":
        shared = {n: learnt[n] for n in learnt.keys() & {"n_features_in_", "feature_names_in_"}}
        learnt["table_encoder_"] = _built_from_3(
            "datasets.encoder",
            arguments={"encoder": arguments["encoder"], "scale": False},
            learnt=shared | {"schema_": learnt.pop("schema_"), "view_": None},
        )
    return Stored(kind, {"arguments": arguments, "learnt": learnt})


def _linear(weight: Any, bias: Any) -> Any:
    return _built_from_3("microauc.linear", weights=weight, bias=bias)


def _sequence(layers: list[Any]) -> Any:
    """Turn our own MLP, which was a torch module, into plain layers. A user's stays as it is."""
    if all(hasattr(layer, "state_dict") for layer in layers):
        return Stored("torch.sequence", {"layers": layers})
    weights = [[*layer.state_dict().values()] for layer in layers[1:]]
    return [layers[0], *(_linear(w.numpy().T, b.numpy()) for w, b in filter(None, weights))]


def _network(network: Any, shift: float) -> Any:
    if not isinstance(network, list):
        return Stored("microauc.network", {"network": network, "shift": shift})
    *inner, last = network
    return Stored("auto.perceptron", {"layers": [*inner, _linear(last.weights, last.bias + shift)]})


_CLASSIFIERS = [f"{family}.classifier" for family in ("auto", "microauc", "svm", "aspects")]
_UPGRADES: dict[int, dict[str, Callable[..., Any]]] = {
    1: {
        "torch.tensor": lambda array: array,
        "microauc.scaler": _adding("microauc.scaler", limits=None),
        "microauc.kernel": _adding("microauc.kernel", kernel="rbf", ranks=None),
        "microauc.dense_rows": lambda values: values,
        "microauc.sparse_rows": lambda matrix, offset: matrix,  # Distances ignore an offset.
        "datasets.schema": _adding(
            "datasets.schema", keeps_gaps=False, asides={}, histograms=None, quantiles=None
        ),
        "datasets.category_column": _adding("datasets.category_column", exact=False),
        "datasets.text_column": _text_column,
        "svm.classifier": _svm_classifier,
        "svm.scaler": _adding(
            "svm.scaler", fill=None, flagged=None, linear_range=None, ranks=None, projection=None
        ),
        "svm.two_slopes": _two_slopes,
        "svm.ensemble": _flattened("svm.ensemble"),
        "svm.grid_searched": _flattened("svm.grid_searched"),
        "aspects.features": _adding("svm.features"),
        "aspects.committee": _adding("aspects.committee", offsets=None),
        "aspects.machine": _adding("svm.machine", backend="libsvm"),
    },
    2: {
        "auto.member": _adding("auto.member", is_stacked=False),
        "auto.view": _adding("auto.view", generated=None),
        "datasets.schema": _schema,
        "microauc.scaler": _adding("microauc.scaler", ranks=None),
        "microauc.input_layer": _linear,
        "torch.sequence": _sequence,
        "microauc.network": _network,
        "datasets.histograms": _adding("datasets.histograms", of_second=None),
        "terms.tagger": _adding("terms.tagger", usual_novelty=None),
        "datasets.number_column": _adding(
            "datasets.number_column", decimal_mark=None, unit=None, has_words=False
        ),
        "datasets.date_column": _adding("datasets.date_column", last_year=2075, zone="UTC"),
        "svm.ensemble": lambda **fields: Stored("svm.ensemble", _with_target(fields)),
        "svm.grid_searched": lambda **fields: Stored("svm.grid_searched", _with_target(fields)),
        **{kind: partial(_classifier, kind) for kind in _CLASSIFIERS},
    },
}
