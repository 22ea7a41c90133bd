"""What the server answers: Prefect's API and UI, and the workspace's reports and models."""

import asyncio
import time
from http import HTTPStatus
from typing import Any

from prefect.server.api.server import create_app
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from flows import KEPT
from stages.common import IN_USE, REPORTS

_RETRY_SECONDS = 30


def web_app() -> ASGIApp:
    """Return Prefect's web application, with the reports and the models beside it."""
    app = create_app()
    for folder in (REPORTS, IN_USE, KEPT):
        folder.mkdir(exist_ok=True)
        # It goes first, as the UI answers every path. DVC may have made a file a link to its cache.
        files = _Reports(directory=folder, follow_symlink=True)
        app.routes.insert(0, Mount(f"/{folder.name}", files))

    # Not a partial, which uvicorn would call with the scope alone.
    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        await _retry_while_busy(app, scope, receive, send)

    return answer


class _Reports(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers["Cache-Control"] = "no-cache"  # The next run may rewrite the file.
        return response


async def _retry_while_busy(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Answer a request, and repeat it while another write holds the database.

    Prefect answers such a request with 503, for the client to send again. Its Python client does,
    but its web forms show "Unknown error" and save nothing.
    """
    if scope["type"] != "http":
        await app(scope, receive, send)
        return
    body = await Request(scope, receive).body()
    deadline = time.monotonic() + _RETRY_SECONDS

    async def attempt() -> bool:
        unread = [{"type": "http.request", "body": body}]
        is_busy = False

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def relay(message: Message) -> None:
            nonlocal is_busy
            if message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE:
                is_busy = time.monotonic() < deadline
            if not is_busy:
                await send(message)

        try:
            await app(dict(scope), replay, relay)
        except Exception:  # Starlette raises an error again once it has answered for it.
            if not is_busy:
                raise
        return not is_busy

    while not await attempt():
        await asyncio.sleep(0.1)
