"""Growing a controller into several nodes, and taking nodes away."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from covey.client import lifecycle, upgrades
from covey.client.calls import CLOUD_SECONDS, Report, encode, quiet
from covey.client.clouds import access_to
from covey.client.connection import request_id
from covey.client.controller import Controller
from covey_controller.settings import Settings
from covey_core.cloud import Instance
from covey_core.documents.nodes import NodeInfo
from covey_core.errors import CoveyError, Invalid, NotFound, Refused, abridge, suggest
from covey_proto import client_pb2 as pb
from covey_providers.contract import ADDRESS_KEY, Provider, open_provider

_SIZES = (1, 3, 5, 7)
"""An even number outlives no more losses than one fewer, and MongoDB lets only seven members vote."""
Check = Callable[[], None]
"""Raises if the node that was started has stopped."""


async def enable_ha(controller: Controller, count: int = 3, *, report: Report = quiet) -> list[int]:
    """Adds nodes, one at a time, until there are so many. Returns their numbers."""
    if count not in _SIZES:
        raise Invalid(f"a controller has 1, 3, 5 or 7 nodes, not {count}")
    nodes = await controller.nodes()
    if len(nodes) > count:
        raise Refused(f"the controller has {len(nodes)} nodes; choose which go, with `covey remove-node`")
    for node in (node for node in nodes if node.state == "down" or node.database == "down"):
        raise Refused(
            f"node {node.number} is down; start it, or run `covey remove-node {node.number}` to replace it"
        )
    if len(nodes) == count:
        return []
    await _check_builds(controller, len(nodes))
    if controller.account.is_local:
        return await _grow_here(controller, count - len(nodes), report)
    if not controller.account.site:
        raise Refused(
            "this client did not make the controller's machine; run enable-ha where it was bootstrapped, "
            "or if you run its processes yourself, use `covey prepare-node`"
        )
    async with open_provider(access_to(controller.home, controller.account.site)) as provider:
        return await _grow_on_cloud(controller, provider, nodes, count - len(nodes), report)


async def remove_node(controller: Controller, number: int) -> None:
    """Its models go to the others, and then its processes or its machine go too."""
    numbers = [str(node.number) for node in await controller.nodes()]
    local = lifecycle.local_controller(controller.home, controller.uuid, quiet)
    if str(number) not in numbers and number not in local.nodes() and not await _machine(controller, number):
        raise NotFound(f"node {number} not found{suggest(str(number), numbers)}")
    connection = controller.connection
    await connection.call(connection.stub.RemoveNode, pb.NodeRequest(number=number), CLOUD_SECONDS)
    await local.drop_node(number)
    await controller.until_nodes(lambda nodes: all(node.number != number for node in nodes))


async def reserve(controller: Controller) -> Settings:
    """Those of the node that answers, with a new number and id."""
    connection = controller.connection
    return await connection.read(connection.stub.AddNode, pb.NodeRequest(request_id=request_id()), Settings)


async def _check_builds(controller: Controller, nodes: int) -> None:
    if (await upgrades.controller_build(controller)).build != upgrades.own_build():
        raise Refused("new nodes get this client's build; first run `covey upgrade-controller`")
    behind = []
    for info in await controller.models() if nodes == 1 else ():  # an old agent might follow no redirect
        builds = await upgrades.agent_builds(controller.model_by_uuid(info.model_uuid))
        behind += [info.name] if set(builds.running.values()) - {"", builds.offered} else []
    if behind:
        raise Refused(
            f"these models' agents are of another build: {abridge(behind)}; run `covey upgrade-model`"
        )


async def _grow_here(controller: Controller, more: int, report: Report) -> list[int]:
    local = lifecycle.local_controller(controller.home, controller.uuid, report)
    await local.widen()

    async def start(settings: Settings) -> Check:
        return (await local.add_node(settings)).check_running

    return [await _add(controller, start, report) for _ in range(more)]


async def _grow_on_cloud(
    controller: Controller, provider: Provider, nodes: list[NodeInfo], more: int, report: Report
) -> list[int]:
    from covey_controller.hosting import bootstrap as hosting

    if (kind := provider.access.cloud.type) != "lxd":
        raise Refused(
            f"enable-ha supports local and lxd, not {kind}; elsewhere, see `covey prepare-controller`"
        )
    for name, held in (await controller.clouds()).items():
        if ADDRESS_KEY in held.cloud.config:
            raise Refused(f'cloud "{name}" sets {ADDRESS_KEY}, but machines must reach each node directly')
    if len(nodes) == 1:
        report("Opening MongoDB to other members")
        await hosting.widen(provider, await provider.describe(await _machine(controller, nodes[0].number)))

    async def housed(creation: str, instance: Instance) -> None:
        request = pb.HostRequest(creation=creation, instance=encode(instance))
        await controller.connection.call(controller.connection.stub.HouseNode, request)

    async def start(settings: Settings) -> Check:
        await hosting.add_node(provider, settings, housed, report)
        return lambda: None

    return [await _add(controller, start, report) for _ in range(more)]


async def _add(controller: Controller, start: Callable[[Settings], Awaitable[Check]], report: Report) -> int:
    """A node that does not come up is taken away again."""
    settings = await reserve(controller)

    def has_joined(nodes: list[NodeInfo]) -> bool:
        check()
        return any(node.number == settings.number and node.is_healthy for node in nodes)

    try:
        check = await start(settings)
        report(f"Waiting for node {settings.number} to join")
        await controller.until_nodes(has_joined)
    except BaseException:
        report("Cleaning up")
        with suppress(CoveyError):
            await remove_node(controller, settings.number)
        raise
    return settings.number


async def _machine(controller: Controller, number: int) -> str:
    """The cloud's id for it, if the controller runs on a cloud."""
    if not controller.account.site:
        return ""
    admin = next(info for info in await controller.models() if info.is_controller)
    machine = (await controller.model_by_uuid(admin.model_uuid).status()).machines.get(str(number))
    return machine.instance_id if machine else ""
