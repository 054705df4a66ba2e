"""RPCs for SSH: a model's keys, and tunnels from users to agents."""

from collections.abc import AsyncIterator

from covey_controller.api.access import (
    machine_agent,
    model_admin,
    reader,
    rpc,
)
from covey_controller.api.replies import audit, change
from covey_controller.calls import Call
from covey_controller.tunnels import tunnel
from covey_core.commands import ssh_keys
from covey_core.errors import Denied
from covey_core.records import Machine
from covey_core.state import Transaction
from covey_proto import agent_pb2
from covey_proto import client_pb2 as pb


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
    model = call.runtime.model(first.model)
    machine = model.records.need(Machine, first.machine).id
    await audit(call, f"ssh to machine {machine}")
    async with tunnel(model, machine, (chunk.data async for chunk in chunks)) as from_agent:
        async for data in from_agent:
            yield pb.TunnelChunk(data=data)


@rpc("Agent.JoinTunnel", machine_agent)
async def join_tunnel(call: Call, chunks: AsyncIterator[agent_pb2.Chunk]) -> AsyncIterator[agent_pb2.Chunk]:
    id = (await anext(chunks, agent_pb2.Chunk())).data.decode(errors="replace")
    opened = call.own_model.sessions.tunnels.get((call.caller.name, id))
    if not opened or opened.from_agent.done():
        raise Denied("permission denied")
    opened.from_agent.set_result(chunk.data async for chunk in chunks)
    async for data in opened.from_user:
        yield agent_pb2.Chunk(data=data)
