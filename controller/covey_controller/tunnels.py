"""Streams of bytes to the SSH server of a machine's agent."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

from covey_controller.hosted import HostedModel
from covey_controller.sessions import Tunnel
from covey_core import limits
from covey_core.errors import Refused

_JOIN_SECONDS = 30


@asynccontextmanager
async def tunnel(
    model: HostedModel, machine: str, outgoing: AsyncIterator[bytes]
) -> AsyncIterator[AsyncIterator[bytes]]:
    """Gives what the server sends. The agent's handler reads `outgoing`, so nothing is buffered here."""
    sessions, id = model.sessions, secrets.token_hex(16)
    if sum(to == machine for to, _ in sessions.tunnels) >= limits.TUNNELS_PER_MACHINE:
        raise Refused(
            f"machine {machine} already has {limits.TUNNELS_PER_MACHINE} SSH connections; close some"
        )
    opened = sessions.tunnels[machine, id] = Tunnel(outgoing, asyncio.Future())
    try:
        try:
            async with asyncio.timeout(_JOIN_SECONDS):
                await model.until(lambda: machine in sessions.by_machine)
                sessions.by_machine[machine].invite(id)
                incoming = await opened.from_agent
        except TimeoutError:
            raise Refused(f"the agent of machine {machine} is not connected; see `covey status`") from None
        yield incoming
    finally:
        del sessions.tunnels[machine, id]


@asynccontextmanager
async def socket_to(model: HostedModel, machine: str) -> AsyncIterator[socket.socket]:
    """For the controller's own SSH client."""
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours, limit=limits.CHUNK_BYTES)

    async def outgoing() -> AsyncIterator[bytes]:
        with suppress(ConnectionError):
            while data := await reader.read(limits.CHUNK_BYTES):
                yield data

    async def deliver(incoming: AsyncIterator[bytes]) -> None:
        with closing(writer), suppress(Exception):  # the client sees any failure as a lost connection
            async for data in incoming:
                writer.write(data)
                await writer.drain()

    with closing(writer), theirs:
        async with tunnel(model, machine, outgoing()) as incoming:
            delivering = asyncio.create_task(deliver(incoming))
            try:
                yield theirs.dup()  # which its user closes
            finally:
                delivering.cancel()
