"""What a request passes before it is answered: the token, and the limits on its body."""

import asyncio
import base64
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skewfit.serving.metrics import Metrics
from skewfit.serving.requests import MOST_BYTES, RefusedError

SMALL_BYTES = 2**13
MOST_HELD_BYTES = 10 * MOST_BYTES
SECONDS_TO_ARRIVE = 30


class Gate:
    """Middleware that turns away requests without the token, and counts and times all."""

    def __init__(self, app: ASGIApp, token: str | None, metrics: Metrics) -> None:
        self._app, self._token, self._metrics = app, token, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        start = time.perf_counter()

        async def counting(message: Message) -> None:
            if status := message.get("status"):
                # Any other path is the client's own text, and there is no end to those.
                path = scope["route"].path if "route" in scope else "other"
                self._metrics.requests.labels(path, int(status)).inc()
                self._metrics.latency.labels(path).observe(time.perf_counter() - start)
            await send(message)

        app = self._app
        if self._token and scope["path"] != "/health" and not _has_token(scope, self._token):
            detail = {"detail": "Send the server's token, as `Authorization: Bearer TOKEN`."}
            challenge = {"WWW-Authenticate": 'Basic realm="skewfit", Bearer'}
            app = JSONResponse(detail, HTTPStatus.UNAUTHORIZED, challenge)
        await app(scope, receive, counting)


class Bodies:
    """Reads requests' bodies, and limits how many bytes of large ones are held at once."""

    def __init__(self) -> None:
        self._n_held = 0

    @asynccontextmanager
    async def of(self, request: Request) -> AsyncIterator[bytes]:
        """Yield a body, or raise RefusedError as soon as it is beyond a limit."""
        _check_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            await self._read(request, body)
            yield bytes(body)
        finally:
            self._n_held -= len(body)

    async def _read(self, request: Request, body: bytearray) -> None:
        try:
            async with asyncio.timeout(SECONDS_TO_ARRIVE):
                async for chunk in request.stream():
                    body += chunk
                    self._n_held += len(chunk)
                    _check_size(len(body))
                    if len(body) > SMALL_BYTES and self._n_held > MOST_HELD_BYTES:
                        message = "Too many large requests are waiting. Try again."
                        raise RefusedError(message, HTTPStatus.SERVICE_UNAVAILABLE)
        except (TimeoutError, ClientDisconnect):
            message = f"The body did not arrive within {SECONDS_TO_ARRIVE} seconds."
            raise RefusedError(message, HTTPStatus.REQUEST_TIMEOUT) from None


def _check_size(n_bytes: int) -> None:
    if n_bytes > MOST_BYTES:
        message = (
            f"The body is beyond the limit of {MOST_BYTES:,} bytes. Send fewer rows at a time."
        )
        raise RefusedError(message, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)


def _has_token(scope: Scope, token: str) -> bool:
    """Return whether the token is a bearer's, or the password that a browser has asked for."""
    scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            given = base64.b64decode(given).partition(b":")[2]
    return secrets.compare_digest(given.strip(), token.encode())
