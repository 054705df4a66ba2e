"""RPCs for SSH: a model's keys, and tunnels from users to agents."""

import asyncio
import secrets
from collections.abc import AsyncIterator

from covey_controller.api.access import (
    machine_agent,
    model_admin,
    reader,
    rpc,
)
from covey_controller.api.replies import audit, change
from covey_controller.calls import Call
from covey_controller.sessions import Tunnel
from covey_core.commands import ssh_keys
from covey_core.errors import Denied, Refused
from covey_core.records import Machine
from covey_core.state import Transaction
from covey_proto import agent_pb2
from covey_proto import client_pb2 as pb

_JOIN_SECONDS = 30


@rpc("Client.ListKeys", reader)
async def list_keys(call: Call, request: pb.ModelRequest) -> pb.Names:
    return pb.Names(names=call.runtime.model(request.model).record.ssh_keys)


@change("ChangeKeys", model_admin)
def change_keys(tx: Transaction, request: pb.KeysRequest) -> None:
    ssh_keys.remove_keys(tx, request.remove)
    ssh_keys.add_keys(tx, request.add)


@rpc("Client.Tunnel", model_admin)
async def open_tunnel(call: Call, chunks: AsyncIterator[pb.TunnelChunk]) -> AsyncIterator[pb.TunnelChunk]:
    """Each side's handler reads the other's requests, so nothing is buffered here."""
    first = await anext(chunks, pb.TunnelChunk())
    model, id = call.runtime.model(first.model), secrets.token_hex(16)
    machine, sessions = model.records.need(Machine, first.machine).id, model.sessions
    await audit(call, f"ssh to machine {machine}")
    tunnel = sessions.tunnels[machine, id] = Tunnel((chunk.data async for chunk in chunks), asyncio.Future())
    try:
        try:
            async with asyncio.timeout(_JOIN_SECONDS):
                await model.until(lambda: machine in sessions.by_machine)
                sessions.by_machine[machine].invite(id)
                from_agent = await tunnel.from_agent
        except TimeoutError:
            raise Refused(f"the agent of machine {machine} is not connected; see `covey status`") from None
        async for data in from_agent:
            yield pb.TunnelChunk(data=data)
    finally:
        del sessions.tunnels[machine, id]


@rpc("Agent.JoinTunnel", machine_agent)
async def join_tunnel(call: Call, chunks: AsyncIterator[agent_pb2.Chunk]) -> AsyncIterator[agent_pb2.Chunk]:
    id = (await anext(chunks, agent_pb2.Chunk())).data.decode(errors="replace")
    tunnel = call.own_model.sessions.tunnels.get((call.caller.name, id))
    if not tunnel or tunnel.from_agent.done():
        raise Denied("permission denied")
    tunnel.from_agent.set_result(chunk.data async for chunk in chunks)
    async for data in tunnel.from_user:
        yield agent_pb2.Chunk(data=data)
