"""Bringing a controller, and a model's agents, to a new build."""

import asyncio
import re
import time
from collections.abc import Iterator

import grpc

from covey.client import lifecycle
from covey.client.calls import FILE_SECONDS, Calls, Report, quiet
from covey.client.controller import Controller
from covey.client.model import Model
from covey_controller.store.format import FORMAT_VERSION, refuse_newer
from covey_core import VERSION, limits
from covey_core.documents.builds import AgentBuilds, ControllerBuild
from covey_core.documents.nodes import NodeInfo
from covey_core.errors import Refused, TimedOut, abridge
from covey_proto import client_pb2 as pb
from covey_proto.wire import error_from
from covey_providers.libraries import host_architecture
from covey_system.builds import CONTROLLER_PACKAGES, build_of

_RESTART_SECONDS = 600
_DRAIN_SECONDS = 20
_RECONNECT_SECONDS = 5  # the controller may have just restarted
_CHECK_SECONDS = 0.1


def _numbers(version: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", version)[:3]))


def own_build() -> str:
    return build_of(CONTROLLER_PACKAGES)


async def controller_build(controller: Controller, seconds: float = 30) -> ControllerBuild:
    connection = controller.connection
    return await connection.read(connection.stub.GetBuild, pb.ModelRequest(), ControllerBuild, seconds)


async def upgrade_controller(
    controller: Controller, *, dry_run: bool = False, report: Report = quiet
) -> bool:
    """To the build of this client. Returns whether that is another. Agents wait, and workloads run on."""
    running = await controller_build(controller)
    refuse_newer("the controller's store", running.store_format)
    if _numbers(running.version) > _numbers(VERSION):
        raise Refused(
            f"the controller runs Covey {running.version}, which is newer than this client's {VERSION}"
        )
    if running.architecture != host_architecture():
        raise Refused(
            f"the controller runs on {running.architecture}; upgrade it from a client that does too"
        )
    if running.has_nodes:
        return await _roll(controller, running.store_format == FORMAT_VERSION, dry_run, report)
    if running.build == own_build() or dry_run:
        return running.build != own_build()
    if controller.account.is_local:
        lifecycle.local_controller(controller.home, controller.uuid, report).halt()
        await lifecycle.start_controller(controller.account, home=controller.home, report=report)
    else:
        await _send_runtime(controller, report)
    deadline = time.monotonic() + _RESTART_SECONDS
    while (await controller_build(controller, _RESTART_SECONDS)).build != own_build():
        if time.monotonic() > deadline:
            raise TimedOut("the controller has not restarted into the new build")
        await asyncio.sleep(_CHECK_SECONDS)
    return True


async def _roll(controller: Controller, can_mix: bool, dry_run: bool, report: Report) -> bool:
    """One node at a time. If the store's format changes, each waits until the last has restarted."""
    nodes = await controller.nodes()
    behind = [node for node in nodes if node.build != own_build()]
    if dry_run or not behind:
        return bool(behind)
    for node in (node for node in nodes if not node.is_healthy and (can_mix or node in behind)):
        raise Refused(f"node {node.number} is not healthy; mend or remove it first (see `covey nodes`)")
    local = lifecycle.local_controller(controller.home, controller.uuid, report).nodes()
    for node in behind:
        report(f"Upgrading node {node.number}")
        if here := local.get(node.number):
            await asyncio.to_thread(here.halt, _DRAIN_SECONDS)
            here.launch()
        else:
            await _send_runtime(controller, report, node)

        def is_back(nodes: list[NodeInfo], number: int = node.number) -> bool:
            upgraded = (one for one in nodes if one.number == number and one.build == own_build())
            return any(one.is_healthy or not can_mix for one in upgraded)

        await controller.until_nodes(is_back, _RESTART_SECONDS)
    await controller.until_nodes(lambda nodes: all(node.is_healthy for node in nodes), _RESTART_SECONDS)
    return True


async def _send_runtime(controller: Controller, report: Report, node: NodeInfo | None = None) -> None:
    from covey_controller.hosting.bootstrap import controller_runtime

    runtime, connection = await asyncio.to_thread(controller_runtime, report), controller.connection

    def chunks() -> Iterator[pb.FileChunk]:
        with runtime.open("rb") as file:
            while data := file.read(limits.CHUNK_BYTES):
                yield pb.FileChunk(data=data)

    report("Installing the new build on the controller's machine")
    if not node:
        await connection.call(connection.stub.UpgradeController, chunks, FILE_SECONDS)
        return
    try:  # just once, since another try could reach another node
        await connection.at_node(node.door).stub.UpgradeController(chunks(), timeout=FILE_SECONDS)
    except grpc.aio.AioRpcError as failure:
        raise Refused(f"node {node.number} keeps its build: {error_from(failure)}") from None


async def agent_builds(model: Model) -> AgentBuilds:
    return await _calls(model).read(_calls(model).stub.GetAgentBuilds, pb.ModelRequest(), AgentBuilds)


async def upgrade_model(model: Model, timeout: float = 1800) -> AgentBuilds:
    """To the controller's build. Each agent restarts between two hooks; one that is away, when it is back."""
    here = {id for id, build in (await agent_builds(model)).running.items() if build}
    await _calls(model).change("UpgradeModel", pb.SpecRequest())
    began = time.monotonic()
    while True:
        builds, waited = await agent_builds(model), time.monotonic() - began
        here |= {id for id, build in builds.running.items() if build}
        behind = {id for id in here if builds.running.get(id, builds.offered) != builds.offered}
        if behind and behind <= builds.problems.keys():
            problems = (f"machine {id}: {builds.problems[id]}" for id in sorted(behind))
            raise Refused("these agents keep their old build:\n  " + abridge(problems, separator="\n  "))
        if not behind and (all(builds.running.values()) or waited > _RECONNECT_SECONDS):
            return builds
        if behind and waited > timeout:
            raise TimedOut(
                f"the upgrade goes on; these machines have yet to restart: {abridge(sorted(behind))}"
            )
        await asyncio.sleep(_CHECK_SECONDS)


def _calls(model: Model) -> Calls:
    return model._calls
