"""RPCs that back a controller up, and bring it and its agents to a new build."""

import asyncio
import os
import signal
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO

import msgspec
from msgspec.structs import replace

from covey_controller.api.access import logged_in, machine_agent, model_admin, reader, rpc, superuser
from covey_controller.api.replies import audit, change, document
from covey_controller.calls import Call
from covey_controller.store.dump import dump
from covey_controller.store.format import FORMAT_VERSION
from covey_core import VERSION, limits
from covey_core.commands.departures import unsettled
from covey_core.documents.builds import AgentBuilds, ControllerBuild
from covey_core.errors import Invalid, Refused, abridge
from covey_core.records import Machine, Model
from covey_core.state import Records, Transaction
from covey_proto import agent_pb2
from covey_proto import client_pb2 as pb
from covey_providers.libraries import host_architecture
from covey_providers.runtimes import agent_runtime
from covey_system import builds

_DOWNLOADS = asyncio.Semaphore(8)
_INSTALLING = asyncio.Lock()
_FAREWELL_SECONDS = 0.2


@rpc("Client.CreateBackup", superuser)
async def create_backup(call: Call, request: pb.ModelRequest) -> AsyncIterator[pb.FileChunk]:
    """It is spooled, since MongoDB keeps a snapshot for only five minutes, and a client may be slow."""
    runtime, database = call.runtime, call.runtime.store.database

    await audit(call, "back up the controller")
    with tempfile.TemporaryFile() as file:
        file.write(msgspec.json.encode((FORMAT_VERSION, runtime.settings)) + b"\n")
        async with database.client.start_session(snapshot=True) as snapshot:
            async with runtime.store.pen():
                _check_settled(runtime.directory.head)
                await database.meta.find_one(session=snapshot)  # which fixes the moment
                _check_settled(runtime.directory.head)
            await dump(database, snapshot, file)
        file.seek(0)
        while data := file.read(limits.CHUNK_BYTES):
            yield pb.FileChunk(data=data)


def _check_settled(directory: Records) -> None:
    if names := unsettled(directory):
        raise Refused(f"it is not settled whose these models are: {abridge(names)}; see `covey models`")


@rpc("Client.GetBuild", logged_in)
async def get_build(call: Call, request: pb.ModelRequest) -> pb.Document:
    build = builds.build_of(builds.CONTROLLER_PACKAGES)
    return document(
        ControllerBuild(VERSION, build, FORMAT_VERSION, host_architecture(), bool(call.runtime.doors))
    )


@rpc("Client.UpgradeController", superuser)
async def upgrade_controller(call: Call, chunks: AsyncIterator[pb.FileChunk]) -> pb.Names:
    """Takes a runtime, and ends this process, which systemd starts again."""
    if not call.runtime.settings.host:
        raise Refused("the controller runs on hosts of a user's own; upgrade Covey there, and restart it")
    async with _INSTALLING:
        with tempfile.TemporaryFile() as file:
            await _receive(chunks, file)
            folder = Path(sys.argv[1]).with_name("builds")
            await asyncio.to_thread(builds.install, file, folder, "covey_controller.__main__")
    await audit(call, "install a new build")
    asyncio.get_running_loop().call_later(_FAREWELL_SECONDS, os.kill, os.getpid(), signal.SIGTERM)
    return pb.Names()


async def _receive(chunks: AsyncIterator[pb.FileChunk], file: IO[bytes]) -> None:
    async for chunk in chunks:
        file.write(chunk.data)
        if file.tell() > limits.ARCHIVE_BYTES:
            raise Invalid(f"the runtime is larger than {limits.ARCHIVE_BYTES // limits.MIB} MiB")


@change("UpgradeModel", model_admin)
def upgrade_model(tx: Transaction, request: pb.SpecRequest) -> None:
    model = tx.only(Model)
    tx.put(replace(model, agent_build=builds.build_of(builds.AGENT_PACKAGES), upgrades=model.upgrades + 1))


@rpc("Client.GetAgentBuilds", reader)
async def get_agent_builds(call: Call, request: pb.ModelRequest) -> pb.Document:
    model = call.runtime.model(request.model)
    sessions, enrolled = model.sessions.by_machine, (m.id for m in model.records.all(Machine) if m.public_key)
    running = {id: sessions[id].build if id in sessions else "" for id in enrolled}
    problems = {
        id: session.upgrade.problem
        for id, session in sessions.items()
        if session.upgrade.number == model.record.upgrades > 0
    }
    return document(AgentBuilds(builds.build_of(builds.AGENT_PACKAGES), running, problems))


@rpc("Agent.FetchAgent", machine_agent)
async def fetch_agent(call: Call, request: agent_pb2.FileRequest) -> AsyncIterator[agent_pb2.Chunk]:
    if request.sha256 != builds.build_of(builds.AGENT_PACKAGES):
        raise Refused("the controller has had another build since; run `covey upgrade-model` again")
    async with _DOWNLOADS:
        with (await asyncio.to_thread(agent_runtime)).open("rb") as file:
            while data := file.read(limits.CHUNK_BYTES):
                yield agent_pb2.Chunk(data=data)
