"""The model that a server answers with, which follows its file."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from skewfit.serving.answers import Answerer
from skewfit.serving.inputs import made_up_cells, predict_cells
from skewfit.serving.metrics import Metrics, Monitor
from skewfit.serving.requests import MissingColumnError, Query, parse_query
from skewfit.workflows.inputs import load_classifier

log = logging.getLogger("uvicorn.error")


class Version(NamedTuple):
    """A model as it was loaded from the file."""

    answerer: Answerer
    monitor: Monitor
    sha256: str


class ModelFile:
    """Loads a model, and loads it again whenever `refresh` finds that its file has changed.

    Attributes
    ----------
    current : Version
        The last model that loaded and could predict.
    is_current : bool
        False while the file's present content cannot be served.
    """

    def __init__(self, path: Path, metrics: Metrics) -> None:
        self.path, self._metrics, self._stamp = path, metrics, _stamp_of(path)
        self.current = self._load()
        self.is_current = True
        self._narrower: Version | None = None

    def answer(self, body: bytes) -> dict[str, Any]:
        """Answer a request. Rows that lack a newly added column go to the model before it."""
        answerer, narrower = self.current.answerer, self._narrower
        query = parse_query(body, answerer.most_rows)
        try:
            return answerer.answer(query)
        except MissingColumnError as error:
            if narrower is None or error.column in narrower.answerer.names:
                raise
            answer = narrower.answerer.answer(query)
            answer["warnings"].append(
                f"An earlier model answered. The new one needs {error.column!r}."
            )
            return answer

    def refresh(self) -> None:
        """Take up a changed file. If it cannot be used, the model in use stays."""
        if (stamp := _stamp_of(self.path)) == self._stamp:
            return
        self._stamp, old = stamp, self.current
        try:
            new = self._load()
        except Exception as error:  # No content of a file may stop the service.
            self.is_current = False
            log.warning("Kept the model in use: %s", error)
        else:
            if not set(new.answerer.names) <= set(old.answerer.names):
                self._narrower = old
            self.current, self.is_current = new, True
            old.monitor.clear_alarms()
            log.info("Now serving the new %s, of SHA-256 %s.", self.path, new.sha256)
        self._metrics.reloads.labels("loaded" if self.is_current else "refused").inc()

    def _load(self) -> Version:
        """Open the model, and predict with it once, so that no request waits for its first use."""
        model = load_classifier(self.path)
        with self.path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        monitor = Monitor(model, self._metrics)
        if model.input_schema.task != "aspects":
            predict_cells(model, made_up_cells(model, 1))
            return Version(Answerer(model, monitor.add), monitor, sha256)
        from skewfit.serving.reviews import ReviewAnswerer  # It imports NLTK.

        trial = ReviewAnswerer(model, lambda *_: None)
        trial.answer(Query([{"text": "The soup was good.", "aspect": "soup"}]))
        return Version(ReviewAnswerer(model, monitor.add), monitor, sha256)


def _stamp_of(path: Path) -> tuple[int, ...] | None:
    """Return what changes whenever a file is written or replaced, or None if there is none."""
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None
