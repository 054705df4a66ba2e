"""Serves the page, and lets in only the browser tab that first showed the link's token.

The key that the token buys is no cookie, since a browser would send that to every port of this host.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import WSMsgType, web

from covey.dashboard.requests import Cancel, Request
from covey_core import limits
from covey_core.errors import CoveyError, Refused

HOST = "127.0.0.1"
_PAGE = Path(__file__).with_name("page")
_GREETING_SECONDS = 10
_OPEN_REQUESTS = 64
_REFUSED = 4001
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


@asynccontextmanager
async def serving(port: int, start: str) -> AsyncIterator[str]:
    """Gives the link, which opens the model `start` if there is one."""
    door = _Door()
    application = web.Application(middlewares=[door.guard])
    application.add_routes([web.get("/", _index), web.get("/socket", door.socket), web.static("/", _PAGE)])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, HOST, port).start()
        except OSError as error:
            raise Refused(f"cannot listen on port {port}: {error.strerror}; choose another --port") from None
        yield f"http://{HOST}:{runner.addresses[0][1]}/#{start}?token={door.token}"
    finally:
        await runner.cleanup()


async def _index(request: web.Request) -> web.FileResponse:
    return web.FileResponse(_PAGE / "index.html")


class _Door:
    def __init__(self) -> None:
        self.token, self._key = secrets.token_urlsafe(), secrets.token_urlsafe()

    @web.middleware
    async def guard(self, request: web.Request, handler: Any) -> web.StreamResponse:
        """Another site may point its own name at loopback, or ask from its own page.

        A tunnel may change the port.
        """
        origin = request.headers.get(
            "Origin", None if request.path == "/socket" else f"http://{request.host}"
        )
        if request.host.partition(":")[0] not in (HOST, "localhost") or origin != f"http://{request.host}":
            raise web.HTTPForbidden(text="the dashboard answers only its own page")
        response: web.StreamResponse = await handler(request)
        if not response.prepared:
            response.headers.update(_HEADERS)
        return response

    async def socket(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(max_msg_size=limits.RECORD_BYTES, compress=False)
        await socket.prepare(request)
        try:
            shown = str((await socket.receive(_GREETING_SECONDS)).data).encode()
        except TimeoutError:
            shown = b""
        if self.token and secrets.compare_digest(shown, self.token.encode()):
            self.token = ""
        elif not secrets.compare_digest(shown, self._key.encode()):
            await socket.close(code=_REFUSED)
            return socket
        await socket.send_json({"key": self._key})
        await _converse(socket)
        return socket


async def _converse(socket: web.WebSocketResponse) -> None:
    working: dict[int, asyncio.Task[None]] = {}
    try:
        async for message in socket:
            if message.type != WSMsgType.TEXT:
                break
            working = {id: task for id, task in working.items() if not task.done()}
            try:
                request = msgspec.json.decode(message.data, type=Request)
                if earlier := working.pop(request.id, None):
                    earlier.cancel()
                if len(working) >= _OPEN_REQUESTS:
                    raise Refused(f"a page may have {_OPEN_REQUESTS} requests open")
                if not isinstance(request, Cancel):
                    working[request.id] = asyncio.create_task(_answer(socket, request.id, request.answers()))
            except (msgspec.DecodeError, Refused) as error:
                await socket.send_json({"id": _id_of(message.data), "error": str(error)})
    finally:
        for task in working.values():
            task.cancel()


def _id_of(text: str) -> object:
    try:
        return msgspec.json.decode(text, type=dict[str, Any]).get("id")
    except msgspec.DecodeError:
        return None


async def _answer(socket: web.WebSocketResponse, id: int, answers: Any) -> None:
    last = b""
    try:
        async with aclosing(answers):
            async for value in answers:
                if (message := msgspec.json.encode({"id": id, "value": value})) != last:
                    await socket.send_str((last := message).decode())
    except ConnectionError:
        pass  # the page has gone
    except (CoveyError, OSError) as error:
        await socket.send_json({"id": id, "error": str(error)})
