"""What a server says of itself: its model, and an OpenAPI document made from that model."""

from importlib import metadata
from typing import Any

import numpy as np

from skewfit.classifier import Classifier
from skewfit.models.tabular.columns import Category, Column, Layout, Number
from skewfit.report.page import plain_values
from skewfit.serving import requests
from skewfit.serving.answers import Answerer
from skewfit.serving.inputs import kind_of
from skewfit.table.origins import N_QUANTILES

Json = dict[str, Any]

_NUMBER, _STRING = {"type": "number"}, {"type": "string"}
_MOST_EXAMPLES = 20
_CELLS = {
    "number": ("number", "A number, or a string of one as the training file wrote it."),
    "flag": ("boolean", "True or false. Also yes or no, and 1 or 0."),
    "category": ("string", "A category. One unseen in training counts as none."),
    "date": ("string", "A date, best written as 2024-12-31T09:30:00."),
    "text": ("string", "Free text."),
}
_IGNORED = {"type": ["string", "number", "boolean", "null"]}
_EXAMPLES = {"flag": True, "date": "2024-12-31", "text": "The soup was good."}
_REFUSALS = {
    "401": "The token is missing or wrong.",
    "408": "The body took too long to arrive.",
    "413": "The body has too many bytes or rows.",
    "422": "The body or one of its rows cannot be used. Rows are numbered from 1.",
    "503": "Too many large requests are waiting. Try again.",
}


def describe(answerer: Answerer) -> Json:
    """Return a model's columns, classes, goal and validation scores, and the limits on requests."""
    model = answerer.model
    target, rule = model.target_, model.rule_
    cut = rule.flags_from(target.positive) if rule and target.flagged_columns else None
    return plain_values(
        {
            "estimator": model.description,
            "task": target.task,
            "columns": [*map(_described, answerer.columns)],
            "classes": answerer.outputs,
            "positive": None if target.positive is None else answerer.outputs[target.positive],
            "threshold": np.asarray(cut).tolist(),
            "goal": rule.goal._asdict() if rule and rule.goal else None,
            "scores": _validation_scores(model),
            "limits": {
                "bytes": requests.MOST_BYTES,
                "rows": answerer.most_rows,
                "rows_with_reasons": min(answerer.most_rows, requests.MOST_ROWS_WITH_REASONS),
                "depth": requests.MOST_DEPTH,
            },
        }
    )


def example_query(answerer: Answerer) -> Json:
    """Return a request that the model can answer. Its numbers are the training medians."""
    schema, row = answerer.model.input_schema, {}
    for column, features in Layout(answerer.columns).positions():
        row[column.name] = _EXAMPLES.get(kind_of(column))
        if isinstance(column, Category):
            row[column.name] = next(iter(column.values), None)
        elif kind_of(column) == "number":
            known = schema.quantiles
            median = 0.0 if known is None else float(known[N_QUANTILES // 2, features[0]])
            row[column.name] = float(f"{median:.4g}")
    if schema.task == "aspects" and getattr(answerer.model, "term_extractor_", None) is None:
        row["aspect"] = "soup"
    return {"rows": [plain_values(row)]}


def openapi(answerer: Answerer, title: str, has_token: bool) -> Json:
    """Return the OpenAPI document of a server of this model."""
    rows = _list(_row_schema(answerer)) | {"maxItems": answerer.most_rows}
    query = _object({"rows": rows}, reasons={"type": "boolean", "default": False})
    query |= {"additionalProperties": False, "examples": [example_query(answerer)]}
    answer = _object({"rows": _list(_answer_schema(answerer)), "warnings": _list(_STRING)})
    fault = _object({"detail": _STRING}, row={"type": "integer"}, column=_STRING)
    predict = _operation("Predict some rows.", _json(answer))
    predict["requestBody"] = {"required": True, "content": _json(query)}
    predict["responses"] |= {
        status: {"description": text, "content": _json(fault)} for status, text in _REFUSALS.items()
    }
    anything = _json({"type": "object"})
    return {
        "openapi": "3.1.0",
        "info": {"title": title, "version": metadata.version("skewfit")},
        "paths": {
            "/predict": {"post": predict},
            "/model": {
                "get": _operation("The model's columns, classes, goal and scores.", anything)
            },
            "/health": {"get": _operation("Whether it is up.", anything) | {"security": []}},
            "/metrics": {"get": _operation("Metrics for Prometheus.", {"text/plain": {}})},
        },
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}] if has_token else [],
    }


def _described(column: Column) -> Json:
    found: Json = {"name": column.name, "kind": kind_of(column)}
    if isinstance(column, Category):
        found["values"] = list(column.values)
    elif isinstance(column, Number) and column.unit:
        found["unit"] = column.unit
    return found


def _validation_scores(model: Classifier) -> Json:
    scores = {}
    if (score := getattr(model, "validation_score_", None)) is not None:
        scores[getattr(model, "metric_", "micro_auc")] = score
    if model.rule_ and (point := model.rule_.point):
        scores |= {"precision": point.precision, "recall": point.recall}
    return scores


def _row_schema(answerer: Answerer) -> Json:
    schema = _object({column.name: _cell_schema(column) for column in answerer.columns})
    if answerer.model.input_schema.task == "aspects":
        schema["properties"]["aspect"] = _STRING | {"description": "A term in the text."}
    return schema | {"additionalProperties": _IGNORED}


def _cell_schema(column: Column) -> Json:
    kind, description = _CELLS[kind_of(column)]
    schema: Json = {"type": [kind, "null"], "description": description}
    if isinstance(column, Category):
        schema["examples"] = list(column.values[:_MOST_EXAMPLES])
    return schema


def _answer_schema(answerer: Answerer) -> Json:
    model = answerer.model
    classes = {"enum": [*model.classes_.tolist(), None]}
    is_matrix = model.target_.task == "multilabel"
    reason = _object({"word": _STRING, "effect": _NUMBER}, column=_STRING, value=_STRING)
    scores = _object(dict.fromkeys(answerer.outputs, _NUMBER))
    required = {
        "prediction": _list({"enum": answerer.outputs}) if is_matrix else classes,
        "probabilities" if model.rule_ else "margins": scores,
    }
    answer = _object(required, reasons=_list(reason), id={"type": ["string", "integer"]})
    if model.input_schema.task != "aspects":
        return answer
    where = {"aspect": _STRING, "start": {"type": "integer"}, "end": {"type": "integer"}}
    terms = _list(_object(where | required, reasons=_list(reason)))
    return {"anyOf": [answer, _object({"terms": terms})]}


def _operation(summary: str, content: Json) -> Json:
    return {"summary": summary, "responses": {"200": {"description": "OK", "content": content}}}


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


def _object(required: Json, **optional: Json) -> Json:
    return {"type": "object", "properties": required | optional, "required": list(required)}
