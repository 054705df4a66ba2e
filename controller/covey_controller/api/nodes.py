"""RPCs that list, add and remove a controller's nodes."""

from msgspec.structs import replace

from covey_controller.api.access import logged_in, rpc, superuser
from covey_controller.api.replies import audit, decode, document, run_once
from covey_controller.calls import Call
from covey_controller.runtime import Runtime
from covey_controller.store import replicas
from covey_controller.store.lease import Peer
from covey_core.cloud import Instance
from covey_core.commands import nodes
from covey_core.documents.nodes import NodeInfo
from covey_core.errors import Refused, Unavailable
from covey_core.state import Transaction
from covey_proto import client_pb2 as pb


@rpc("Client.ListNodes", logged_in)
async def list_nodes(call: Call, request: pb.ModelRequest) -> pb.Document:
    return document(await _nodes(call.runtime))


async def _nodes(runtime: Runtime) -> list[NodeInfo]:
    await runtime.store.lease.look()
    counts = await runtime.placer.counts()
    members = await replicas.states(runtime.store.database) if runtime.settings.replica else {}

    def describe(peer: Peer) -> NodeInfo:
        card, state = peer.card, "down" if not peer.is_prompt else "serving" if peer.is_ready else "starting"
        database = card.member and members.get(card.member, "absent")
        return NodeInfo(card.number, card.door, state, database, counts[peer.id], card.build)

    return sorted(map(describe, runtime.store.lease.members), key=lambda node: node.number)


@rpc("Client.AddNode", superuser)
async def add_node(call: Call, request: pb.NodeRequest) -> pb.Document:
    """The settings for a new node, which joins when it first starts. They hold the controller's keys."""
    runtime, id = call.runtime, request.request_id
    settings, lease = runtime.settings, runtime.store.lease

    def reserve(tx: Transaction) -> list[str]:
        return [str(nodes.add_machine(tx, id) if settings.host else nodes.next_number(tx, settings.founders))]

    scope = runtime.model(settings.host.model).scope if settings.host else runtime.directory
    (number,) = (await run_once(call, id, reserve, scope)).names
    seeds = tuple(peer.card.member for peer in lease.members)
    replica = settings.replica and replace(settings.replica, seeds=seeds)
    return document(replace(settings, node=id, number=int(number), replica=replica))


@rpc("Client.HouseNode", superuser)
async def house_node(call: Call, request: pb.HostRequest) -> pb.Names:
    if not (host := call.runtime.settings.host):
        raise Refused("this controller's nodes are not machines of a cloud")
    instance = decode(request.instance, Instance)
    await call.runtime.model(host.model).run(lambda tx: nodes.house(tx, request.creation, instance))
    return pb.Names()


@rpc("Client.RemoveNode", superuser)
async def remove_node(call: Call, request: pb.NodeRequest) -> pb.Names:
    """Each step is harmless to repeat, and this may be the node that goes."""
    runtime, number = call.runtime, request.number
    host, lease = runtime.settings.host, runtime.store.lease
    listed = await _nodes(runtime)
    if any(node.number == number for node in listed):
        nodes.check_dispensable(listed, number)
        await audit(call, f"remove node {number}")
    for peer in [peer for peer in lease.peers.values() if peer.card.number == number]:
        if peer.card.member and not peer.is_removed:
            await replicas.leave(runtime.store.database, peer.card.member)
        await lease.remove(peer.id)
    if host:
        if runtime.settings.number == number:
            raise Unavailable("another node must delete this one's machine")
        await runtime.model(host.model).run(lambda tx: nodes.remove_machine(tx, str(number)))
    return pb.Names()
