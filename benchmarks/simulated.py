"""Agents that speak the real protocol, each on its own TLS connection, and run no hooks."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import grpc
import msgspec

from covey.client import Home, Model
from covey.client.calls import encode
from covey_controller import pki
from covey_controller.settings import Settings
from covey_core.charm import Base
from covey_core.cloud import Instance
from covey_core.commands.leadership import HEARTBEAT_SECONDS
from covey_core.hook_commit import Announcements, HookCommit, Writes
from covey_core.records import Model as ModelRecord
from covey_core.routes import Route
from covey_proto import agent_pb2 as pb
from covey_proto import client_pb2
from covey_proto.agent_pb2_grpc import AgentStub, EnrolmentStub
from covey_proto.wire import open_channel

_HOST = Instance(
    "simulated", "ssh", "", "127.0.0.1", "127.0.0.0/8", "lo", "", Base("ubuntu", "24.04"), "amd64", 1
)


class Agent:
    def __init__(self, model: str, machine: str, token: str, tasks: asyncio.TaskGroup) -> None:
        self.on_config: Callable[[dict], None] = lambda config: None
        self.lines: dict[str, asyncio.Task] = {}
        self._key = pki.new_key()
        self._request = pb.EnrolRequest(
            model=model, machine=machine, token=token, signing_request=pki.signing_request(self._key)
        )
        self._tasks = tasks
        self._outbox: asyncio.Queue | None = None
        self._units: set[str] = set()

    def dial(self, route: Route) -> None:
        self.lines[route.controller] = self._tasks.create_task(self._converse(route))

    async def _converse(self, route: Route) -> None:
        ca, outbox = route.ca_certificate.encode(), asyncio.Queue()
        async with open_channel(route.enrolment_addresses, ca) as channel:
            reply = await EnrolmentStub(channel).Enrol(self._request, wait_for_ready=True)

        async def outgoing() -> AsyncIterator[pb.FromAgent]:
            yield pb.FromAgent(hello=pb.Hello())
            while True:
                try:
                    yield await asyncio.wait_for(outbox.get(), HEARTBEAT_SECONDS)
                except TimeoutError:
                    yield pb.FromAgent(heartbeat=pb.Heartbeat())

        with suppress(grpc.aio.AioRpcError):
            async with open_channel(route.addresses, ca, self._key.encode(), reply.certificate) as channel:
                async for message in AgentStub(channel).Connect(outgoing(), wait_for_ready=True):
                    if message.waiting:
                        self._outbox.put_nowait(pb.FromAgent(standing_by=route.controller))
                    else:
                        self._outbox = outbox
                        self._apply(message)

    def _apply(self, message: pb.ToAgent) -> None:
        for record in message.records:
            if record.kind == "model":
                self.on_config(msgspec.json.decode(record.json, type=ModelRecord).config)
            elif record.kind == "unit" and record.id not in self._units:
                self._units.add(record.id)
                news, writes = Announcements(unit_status=("active", "")), Writes(state={"key": "value"})
                commit = HookCommit(record.id, secrets.token_hex(8), 0, news, writes)
                self._outbox.put_nowait(pb.FromAgent(commit=msgspec.json.encode(commit)))
        if message.standby:
            self.dial(msgspec.json.decode(message.standby, type=Route))
        if message.records and not message.more:
            self._outbox.put_nowait(pb.FromAgent(activity=pb.Activity(idle_at=message.revision)))


@asynccontextmanager
async def simulated_agents(model: Model, count: int) -> AsyncIterator[list[Agent]]:
    """Each is a host that was added to a local controller's model."""
    settings = Settings.load(Home().controller_folder(model.account.uuid) / "settings.json")

    async def add(tasks: asyncio.TaskGroup) -> Agent:
        request = client_pb2.HostRequest(creation=secrets.token_hex(16), instance=encode(_HOST))
        (machine,) = await model._calls.change("AddHost", request)
        agent = Agent(model.uuid, machine, settings.enrolment_token(request.creation), tasks)
        agent.dial(settings.route(["127.0.0.1"]))
        return agent

    async with asyncio.TaskGroup() as tasks:
        agents = [await add(tasks) for _ in range(count)]
        try:
            yield agents
        finally:
            for line in (line for agent in agents for line in agent.lines.values()):
                line.cancel()
