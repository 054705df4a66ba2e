"""The plain HTTP listener, so plain that bash can speak to it: runtimes for new machines, and metrics.

Runtimes hold no secret. Metrics name no model or user, and go only to the addresses that are allowed them.
"""

import asyncio
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address

from covey_controller import environment
from covey_core import limits

_PATIENCE_SECONDS = 60
_METRICS_TYPE = b"Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"


class Downloads:
    def __init__(self, metrics: Callable[[], bytes]) -> None:
        self._metrics = metrics
        self._scrapers = environment.metrics_clients()
        self._open = Counter[str]()
        self._senders = asyncio.Semaphore(limits.DOWNLOADS_AT_ONCE)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        address = (writer.get_extra_info("peername") or ("0.0.0.0",))[0]
        self._open[address] += 1
        try:
            with suppress(OSError, EOFError, asyncio.LimitOverrunError):
                if self._open[address] > limits.DOWNLOADS_PER_ADDRESS:
                    return
                request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _PATIENCE_SECONDS)
                await self._answer(request, address, writer)
                writer.close()
                await asyncio.wait_for(writer.wait_closed(), _PATIENCE_SECONDS)
        finally:
            writer.transport.abort()  # closing would wait for ever on a reader that has stalled
            self._open[address] -= 1
            if not self._open[address]:
                del self._open[address]

    async def _answer(self, request: bytes, address: str, writer: asyncio.StreamWriter) -> None:
        from covey_providers.runtimes import folder

        wanted = re.match(rb"GET /([0-9a-f]{64}) HTTP/", request)
        if re.match(rb"GET /metrics[ ?]", request):
            if any(ip_address(address) in network for network in self._scrapers):
                writer.write(_head(len(page := self._metrics()), _METRICS_TYPE) + page)
            else:
                writer.write(b"HTTP/1.0 403 Forbidden\r\n\r\nadd this address to COVEY_METRICS_CLIENTS\n")
        elif wanted and (path := folder() / wanted[1].decode()).exists():
            async with self._senders:
                with path.open("rb") as file:
                    writer.write(_head(path.stat().st_size))
                    while data := file.read(limits.CHUNK_BYTES):
                        writer.write(data)
                        await asyncio.wait_for(writer.drain(), _PATIENCE_SECONDS)
        else:
            writer.write(b"HTTP/1.0 404 Not Found\r\n\r\n")


def _head(length: int, headers: bytes = b"") -> bytes:
    return b"HTTP/1.0 200 OK\r\n%sContent-Length: %d\r\n\r\n" % (headers, length)
