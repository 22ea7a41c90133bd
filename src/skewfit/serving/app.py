"""The HTTP application that serves one model file."""

import asyncio
import json
import re
import traceback
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST

from skewfit.errors import CellError, InputError, some_of
from skewfit.report.page import templates
from skewfit.serving.answers import without_source
from skewfit.serving.description import describe, example_query, openapi
from skewfit.serving.gate import SMALL_BYTES, Bodies, Gate
from skewfit.serving.metrics import Metrics
from skewfit.serving.model_file import ModelFile, log
from skewfit.serving.requests import RefusedError

_WANTS_REASONS = re.compile(rb'"reasons"\s*:\s*true')
_SECONDS_BETWEEN_REFRESHES = 0.5
_SECONDS_BETWEEN_DRIFT_CHECKS = 10


def create_app(path: Path, token: str | None = None) -> FastAPI:
    """Return an application that serves the model in a file, and follows that file's changes."""
    metrics, bodies = Metrics(), Bodies()
    file = ModelFile(path, metrics)
    worker = ThreadPoolExecutor(1)  # A single thread bounds the memory in use.

    def update_gauges() -> None:
        file.current.monitor.update_gauges()

    @asynccontextmanager
    async def watching(_: FastAPI) -> AsyncIterator[None]:
        tasks = [
            asyncio.create_task(_every(_SECONDS_BETWEEN_REFRESHES, file.refresh)),
            asyncio.create_task(_every(_SECONDS_BETWEEN_DRIFT_CHECKS, update_gauges)),
        ]
        yield
        for task in tasks:
            task.cancel()

    app = FastAPI(lifespan=watching, openapi_url=None)
    app.add_middleware(Gate, token=token, metrics=metrics)

    @app.post("/predict")
    async def predict(request: Request) -> Response:
        try:
            async with bodies.of(request) as body:
                if len(body) <= SMALL_BYTES and not _WANTS_REASONS.search(body):
                    return _answer(file, body)  # A thread would take as long to wake.
                return await asyncio.wrap_future(worker.submit(_answer, file, body))
        except RefusedError as error:
            return _refusal(error)

    @app.get("/health")
    async def health() -> Response:
        return _json({"status": "ok", "is_current": file.is_current})

    @app.get("/model")
    def model() -> Response:
        answerer, _, sha256 = file.current
        return _json({"file": path.name, "sha256": sha256, **describe(answerer)})

    @app.get("/metrics")
    def exposition() -> Response:
        update_gauges()
        return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/openapi.json")
    def document() -> Response:
        return _json(openapi(file.current.answerer, path.name, bool(token)))

    @app.get("/docs")
    def page() -> Response:
        answerer = file.current.answerer
        template = templates(Path(__file__).parent).get_template("docs.jinja")
        html = template.render(
            document=openapi(answerer, path.name, bool(token)),
            model=describe(answerer),
            example=json.dumps(example_query(answerer), indent=2, ensure_ascii=False),
            some_of=some_of,
        )
        return HTMLResponse(html.encode(errors="replace"))

    @app.get("/")
    async def home() -> Response:
        return RedirectResponse("docs")

    return app


def _answer(file: ModelFile, body: bytes) -> Response:
    try:
        return _json(file.answer(body))
    except InputError as error:
        return _refusal(error)
    except Exception as error:
        # The message is left out, as it may quote a cell.
        where = "".join(traceback.format_tb(error.__traceback__))
        log.error("A request failed with %s:\n%s", type(error).__name__, where)
        return _json({"detail": "The server failed."}, HTTPStatus.INTERNAL_SERVER_ERROR)


def _refusal(error: InputError) -> Response:
    fault: dict[str, Any] = {"detail": without_source(str(error))}
    if isinstance(error, CellError):
        fault |= {"row": error.row} | ({} if error.column is None else {"column": error.column})
    return _json(fault, getattr(error, "status", HTTPStatus.UNPROCESSABLE_ENTITY))


def _json(content: Any, status: int = HTTPStatus.OK) -> Response:
    """Return JSON in ASCII, in which even half of a surrogate pair can be quoted."""
    return Response(json.dumps(content, allow_nan=False), status, media_type="application/json")


async def _every(seconds: float, work: Callable[[], None]) -> None:
    while True:
        await asyncio.sleep(seconds)
        await asyncio.to_thread(work)
