"""What a server counts for Prometheus, and its watch on the latest rows."""

import os
import threading
from collections import deque
from typing import Any, NamedTuple

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from scipy import sparse

from skewfit.classifier import Classifier, Predictions
from skewfit.evaluation.drift import Drift
from skewfit.models.arrays import Mask, Matrix

WINDOW_ROWS = 1_000
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)


class Metrics:
    """One worker's metrics. With several workers, any of them reports for all."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        own: dict[str, Any] = {"namespace": "skewfit", "registry": self._registry}
        latest: dict[str, Any] = own | {"multiprocess_mode": "mostrecent"}
        self.requests = Counter("requests", "Requests answered.", ["path", "status"], **own)
        self.latency = Histogram(
            "request_seconds", "Latency of requests.", ["path"], buckets=_SECONDS, **own
        )
        self.rows = Counter("rows", "Rows or terms predicted.", **own)
        self.alerts = Counter("alerts", "Rows flagged, or sent to a person.", **own)
        self.reloads = Counter("reloads", "Changes of the model's file.", ["outcome"], **own)
        self.alert_rate = Gauge("alert_rate", "Share of alerts in the latest rows.", **latest)
        self.drift_alarms = Gauge("drift_alarms", "Columns and rates that have drifted.", **latest)
        self.drifted = Gauge("column_drifted", "1 if the column has drifted.", ["column"], **latest)

    def exposition(self) -> bytes:
        """Return all the metrics in Prometheus's text format."""
        registry = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            MultiProcessCollector(registry := CollectorRegistry())
        return generate_latest(registry)


class _Batch(NamedTuple):
    features: Any
    predicted: Any
    scores: Matrix
    is_alert: Mask


class Monitor:
    """Keeps one model's latest rows, and sets the gauges from them."""

    def __init__(self, model: Classifier, metrics: Metrics) -> None:
        self._model, self._metrics, self._lock = model, metrics, threading.Lock()
        self._has_histograms = bool(model.schema_ and model.schema_.histograms)
        self._batches, self._n_rows, self._is_stale = deque[_Batch](), 0, False
        self._drifted = set[str]()

    def add(self, features: Any, predictions: Predictions) -> None:
        """Count a request's rows, and keep them, or an even sample if they fill the window."""
        is_alert = self._alerts(predictions)
        self._metrics.rows.inc(len(is_alert))
        self._metrics.alerts.inc(int(is_alert.sum()))
        batch = _Batch(features if self._has_histograms else None, *predictions[:2], is_alert)
        if len(is_alert) > WINDOW_ROWS:
            kept = np.linspace(0, len(is_alert) - 1, WINDOW_ROWS).astype(np.intp)
            batch = _Batch._make(part if part is None else part[kept] for part in batch)
        with self._lock:
            self._batches.append(batch)
            self._n_rows, self._is_stale = self._n_rows + len(batch.scores), True
            while self._n_rows - len(self._batches[0].scores) >= WINDOW_ROWS:
                self._n_rows -= len(self._batches.popleft().scores)

    def update_gauges(self) -> None:
        """Compare the latest rows with the training rows, if any have come since last time."""
        with self._lock:
            if not self._is_stale:
                return
            batches, self._is_stale = list(self._batches), False
        features, *parts = zip(*batches, strict=True)
        predicted, scores, is_alert = map(np.concatenate, parts)
        drift = Drift(self._model.schema_, self._model.target_, self._model.rule_)
        drift.add_predictions(predicted, scores)
        if self._has_histograms:
            stack = sparse.vstack if sparse.issparse(features[0]) else np.concatenate
            drift.add_features(stack(features))
        changes = drift.changes()
        self._metrics.alert_rate.set(is_alert.mean())
        self._set_alarms(len(changes), {column for column, _ in changes if column})

    def clear_alarms(self) -> None:
        """Withdraw this model's alarms, as when another takes its place."""
        self._set_alarms(0, set())

    def _set_alarms(self, count: int, columns: set[str]) -> None:
        self._metrics.drift_alarms.set(count)
        for column in self._drifted | columns:
            self._metrics.drifted.labels(column).set(column in columns)
        self._drifted = columns

    def _alerts(self, predictions: Predictions) -> Mask:
        """Return which rows have the positive class or any label, or should go to a person."""
        target, (predicted, _, _, is_sure) = self._model.target_, predictions
        if (flagged := target.flagged_columns) is not None:
            return target.as_mask(predicted)[:, flagged].sum(axis=1) > 0
        return np.zeros(len(predicted), dtype=bool) if is_sure is None else ~is_sure
