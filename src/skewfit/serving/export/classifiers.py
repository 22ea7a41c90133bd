"""A whole classifier as a graph: its members, its calibration and its decision rule."""

import json
from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import onnx

from skewfit.auto.estimator import AutoClassifier
from skewfit.classifier import Classifier
from skewfit.errors import InputError, some_of
from skewfit.microauc.estimator import MicroAUCClassifier
from skewfit.models.tabular.blend import Member
from skewfit.models.tabular.calibration import NEARLY_ZERO, Calibration, Recalibration
from skewfit.models.tabular.columns import Column, Text
from skewfit.models.tabular.scorers import Perceptron
from skewfit.models.tabular.trees import Forest
from skewfit.serving.export import members, views
from skewfit.serving.export.columns import FORMS, encoded
from skewfit.serving.export.features import Features
from skewfit.serving.export.graph import Graph, Tensor, side_by_side
from skewfit.serving.inputs import input_columns, kind_of
from skewfit.svm.estimator import ContextSVC
from skewfit.workflows.predict import distinct_names

_OUTPUTS = ("probabilities", "prediction", "is_sure", "margins")


def onnx_model(model: Classifier) -> onnx.ModelProto:
    """Return a graph from raw columns to predictions, or raise InputError if there can be none."""
    columns = _exportable_columns(model)
    names = distinct_names([*_OUTPUTS, *(column.name for column in columns)])
    graph, width = Graph(set(names)), len(model.classes_)
    forms = (FORMS[kind_of(column)] for column in columns)
    inputs = [graph.input(n, *form) for n, form in zip(names[len(_OUTPUTS) :], forms, strict=True)]

    schema = model.input_schema
    scores = graph.in_blocks(
        inputs, lambda own: _scores(model, encoded(columns, own, schema)), width
    )
    outputs = {"probabilities" if model.rule_ else "margins": (scores, float, ["n", width])}
    built = graph.model(outputs | _decisions(model, scores))
    built.doc_string = model.description
    onnx.helper.set_model_props(built, {"classes": json.dumps(list(model.output_names))})
    return built


def _exportable_columns(model: Classifier) -> Sequence[Column]:
    columns = input_columns(model)
    if texts := [repr(column.name) for column in columns if isinstance(column, Text)]:
        raise InputError(
            f"The model reads free text, in {some_of(texts)}, which ONNX cannot split into words "
            "as skewfit does. Use `skewfit serve`, or fit a model that leaves it out (--ignore)."
        )
    return columns


def _scores(model: Any, X: Features) -> Tensor:
    """Return a classifier's or a member's probabilities, or its margins if it gives none."""
    if isinstance(model, Forest):
        return members.forest_probabilities(model, X)
    if isinstance(model, Perceptron):
        return members.two_classes(members.scores(model, X))
    if isinstance(model, AutoClassifier):
        scores = _blended(model.members_, X).clip(0, 1)
    elif isinstance(model, MicroAUCClassifier):
        scores = _micro_auc(model, X)
    elif isinstance(model, ContextSVC):
        scores = _svm(model, X)
    else:
        raise InputError(f"{model.description} cannot be exported. Use `skewfit serve`.")
    correction = model.rule_ and model.rule_.recalibration
    return _recalibrated(correction, scores) if correction else scores


def _blended(blend: list[Member], X: Features) -> Tensor:
    # No member is stacked, since that needs text.
    return reduce(add, (m.weight * _scores(m.model, views.viewed(m.view, X)) for m in blend))


def _micro_auc(model: MicroAUCClassifier, X: Features) -> Tensor:
    scaler, sigmoid, task = model.scaler_, model.sigmoid_, model.target_.task
    scores = members.scores(model.scorer_, views.standardised(scaler, X), scaler.offset)
    logits = scores * sigmoid.slope + sigmoid.intercept
    if task != "multiclass":
        return members.two_classes(logits) if task == "binary" else members.sigmoid(logits)
    log_sigmoid = logits.op("Min", 0) - ((-logits.op("Abs")).op("Exp") + 1).op("Log")
    return log_sigmoid.op("Softmax")


def _svm(model: ContextSVC, X: Features) -> Tensor:
    n_classes, X = len(model.classes_), views.scaled(model.scaler_, X)
    margins = members.routed_margins(model.machines_, model.centres_, X, n_classes)
    if model.rule_ and model.calibration_:
        return _calibrated(model.calibration_, margins, n_classes)
    if n_classes > 2:
        return margins
    second = margins.columns([1]) - model.threshold_
    return side_by_side([-second, second])


def _calibrated(calibration: Calibration, margins: Tensor, n_classes: int) -> Tensor:
    if n_classes == 2:
        margins *= np.array([0.0, 1.0])
    lows, highs = np.append(-np.inf, calibration.knots), np.append(calibration.knots, np.inf)
    lengths = margins.unsqueeze(2).clip(lows, highs) - np.clip(0, lows, highs)
    logits = (lengths * calibration.slopes).reduce("Sum", axis=2).squeeze(2)
    return (logits + calibration.intercept * np.eye(n_classes)[-1]).op("Softmax")


def _recalibrated(correction: Recalibration, probabilities: Tensor) -> Tensor:
    chances = probabilities.clip(NEARLY_ZERO, 1 - NEARLY_ZERO)
    logits = (chances if correction.has_classes else chances / (-chances + 1)).op("Log")
    logits = logits * correction.slope + correction.intercepts
    return logits.op("Softmax") if correction.has_classes else members.sigmoid(logits)


def _decisions(model: Classifier, scores: Tensor) -> dict[str, Any]:
    """Return the outputs that decide, each with its type and shape."""
    target, rule, outputs = model.target_, model.rule_, dict[str, Any]()
    if target.task == "multiclass":
        factors = 1 if rule is None or rule.class_factors is None else rule.class_factors
        codes = (scores * factors).op("ArgMax", axis=1, keepdims=0)
        if rule and rule.label_thresholds is not None:
            chances = scores.op("GatherElements", codes.unsqueeze(1), axis=1).squeeze(1)
            outputs["is_sure"] = chances > codes.look_up(rule.label_thresholds), bool, ["n"]
    else:
        cut = rule.thresholds if rule else 0
        codes = ((scores.columns(1) if target.task == "binary" else scores) > cut).astype(np.int64)
    coding = np.array(target.coding.tolist())
    coding = coding if coding.dtype.kind in "bif" else coding.astype(str).astype(object)
    shape = ["n", len(target.classes)] if target.task == "multilabel" else ["n"]
    return {"prediction": (codes.look_up(coding), coding.dtype, shape), **outputs}
