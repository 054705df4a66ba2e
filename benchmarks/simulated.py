"""The load generator: agents that speak the real protocol, each on its own TLS connection.

Each keeps a view, picks its hooks with the real resolver, logs them, and reconnects as a real agent does.
Only the hooks are missing: they take no time, and `start` sets a status and stores some state.
"""

import asyncio
import random
import secrets
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any, Self

import grpc
import msgspec

from covey.client import Home, Model
from covey.client.calls import encode
from covey.client.home import Account
from covey_controller import pki
from covey_controller.settings import Settings
from covey_core.charm import Base
from covey_core.cloud import Instance
from covey_core.commands.leadership import heartbeat_seconds
from covey_core.documents.logs import STATUS_MODULE, LogLine, entity_tag
from covey_core.hook_commit import Announcements, HookCommit, Writes
from covey_core.progress import Progress
from covey_core.records import Unit
from covey_core.resolver import Resolver, Step
from covey_core.routes import Bearings, Route, endpoints_of
from covey_core.state import Records
from covey_proto import agent_pb2 as pb
from covey_proto import client_pb2
from covey_proto.agent_pb2_grpc import EnrolmentStub
from covey_proto.records import from_message
from covey_proto.wire import open_channel
from covey_system.processes import allow_open_files

_HOST = Instance(
    "simulated", "ssh", "", "127.0.0.1", "127.0.0.0/8", "lo", "", Base("ubuntu", "24.04"), "amd64", 1
)
_AT_ONCE = 100
_PAUSE_SECONDS = 0.1, 2.0


class Fleet:
    """Agents of a local controller's models. Each is a host that was added to one."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.route = Route(
            settings.uuid, settings.ca_certificate, *endpoints_of([settings.door], ["127.0.0.1"])
        )
        self.agents: list[Agent] = []
        self.on_news: Callable[[Agent], None] = lambda agent: None
        self.tasks: set[asyncio.Task] = set()
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._enrolments: dict[str, Any] = {}
        self._channels = AsyncExitStack()
        allow_open_files()

    @classmethod
    def of(cls, account: Account) -> Self:
        return cls(Settings.load(Home().controller_folder(account.uuid) / "settings.json"))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        for task in self.tasks:
            task.cancel()
        ends = await asyncio.gather(*self.tasks, return_exceptions=True)
        await self._channels.aclose()
        if failure := next((end for end in ends if isinstance(end, Exception)), None):
            raise failure

    async def add(self, model: Model, count: int) -> list["Agent"]:
        """Returns once they are connected."""

        async def add_one() -> Agent:
            async with self._turns:
                request = client_pb2.HostRequest(creation=secrets.token_hex(16), instance=encode(_HOST))
                (machine,) = await model._calls.change("AddHost", request)
                agent = Agent(self, model.uuid, machine, self.settings.enrolment_token(request.creation))
                self.agents.append(agent)
                agent.dial(self.route)
                await agent.served.wait()
                return agent

        return await asyncio.gather(*(add_one() for _ in range(count)))

    async def until(self, condition: Callable[["Agent"], object], seconds: float = 300) -> None:
        """Until it has held for each agent."""
        behind, done = {agent for agent in self.agents if not condition(agent)}, asyncio.Event()

        def on_news(agent: Agent) -> None:
            if agent in behind and condition(agent):
                behind.remove(agent)
                done.set() if not behind else None

        self.on_news = on_news
        if behind:
            await asyncio.wait_for(done.wait(), seconds)

    async def enrol(self, route: Route, request: pb.EnrolRequest) -> bytes:
        """Over one connection for all, since no figure includes it."""
        if route.controller not in self._enrolments:
            channel = open_channel(route.enrolment_addresses, route.ca_certificate.encode())
            self._channels.push_async_callback(channel.close)
            self._enrolments[route.controller] = EnrolmentStub(channel)
        return (await self._enrolments[route.controller].Enrol(request, wait_for_ready=True)).certificate


class Agent:
    def __init__(self, fleet: Fleet, model: str, machine: str, token: str) -> None:
        self.machine = machine
        self.view = Records()
        self.served = asyncio.Event()
        self.streams = 0
        """How many have served it so far."""
        self.hooks = 0
        self.key, self.certificate = pki.new_key(), b""
        self._fleet = fleet
        self._request = pb.EnrolRequest(
            model=model, machine=machine, token=token, signing_request=pki.signing_request(self.key)
        )
        self._controller = ""
        self._revision = 0
        self._outbox: asyncio.Queue[pb.FromAgent] | None = None
        self._unanswered: dict[str, tuple[pb.FromAgent, asyncio.Future[str]]] = {}
        self._progress: dict[str, Progress] = {}
        self._working: asyncio.Task | None = None

    def dial(self, route: Route) -> None:
        self._fleet.tasks.add(asyncio.create_task(self._keep(route)))

    def occupy(self, work: Coroutine[Any, Any, None]) -> asyncio.Task:
        """It reports that it is idle only when that has ended."""

        async def work_and_rest() -> None:
            await work
            self._outbox.put_nowait(pb.FromAgent(activity=pb.Activity(idle_at=self._revision)))
            self._fleet.tasks.remove(self._working)
            self._working = None

        self._working = asyncio.create_task(work_and_rest())
        self._fleet.tasks.add(self._working)
        return self._working

    async def commit(self, unit: str, writes: Writes, news: Announcements | None = None) -> None:
        commit = HookCommit(unit, secrets.token_hex(8), 0, news, writes)
        await self._ask(commit.id, pb.FromAgent(commit=msgspec.json.encode(commit)))

    async def _ask(self, id: str, message: pb.FromAgent) -> None:
        self._unanswered[id] = _, verdict = message, asyncio.Future()
        self._outbox.put_nowait(message)
        if rejection := await verdict:
            raise RuntimeError(rejection)

    async def _keep(self, route: Route) -> None:
        self.certificate = certificate = await self._fleet.enrol(route, self._request)
        (pause, longest), first = _PAUSE_SECONDS, self._controller
        while self._controller in (first, route.controller):  # until the model has moved on
            streams = self.streams
            with suppress(grpc.aio.AioRpcError):
                await self._converse(route, certificate)
            pause = min((_PAUSE_SECONDS[0] if self.streams > streams else pause) * 2, longest)
            await asyncio.sleep(random.uniform(0, pause))

    async def _converse(self, route: Route, certificate: bytes) -> None:
        outbox, parts = asyncio.Queue(), []
        revision = self._revision if route.controller == self._controller else 0
        outbox.put_nowait(pb.FromAgent(hello=pb.Hello(revision=revision)))
        identity = route.ca_certificate.encode(), self.key.encode(), certificate
        async with open_channel(route.addresses, *identity) as channel:
            stream = channel.stream_stream(
                "/covey.v1.Agent/Connect", pb.FromAgent.SerializeToString, pb.ToAgent.FromString
            )()
            writer = asyncio.create_task(self._write(stream, outbox))
            try:
                async for message in stream:
                    if message.waiting:
                        self._outbox.put_nowait(pb.FromAgent(standing_by=route.controller))
                        continue
                    parts.append(message)
                    if not message.more:
                        self._controller = route.controller
                        self._apply(parts, outbox)
                        parts = []
            finally:
                writer.cancel()

    async def _write(self, stream: Any, outbox: asyncio.Queue) -> None:
        def beat(again: bool = True) -> None:
            nonlocal timer
            if again:
                outbox.put_nowait(pb.FromAgent(heartbeat=pb.Heartbeat()))
            timer = loop.call_later(heartbeat_seconds(self.view, self.machine), beat)

        loop, timer = asyncio.get_running_loop(), None
        beat(again=False)
        try:
            with suppress(asyncio.InvalidStateError, grpc.aio.AioRpcError):
                while True:
                    await stream.write(await outbox.get())
        finally:
            timer.cancel()

    def _apply(self, parts: list[pb.ToAgent], outbox: asyncio.Queue) -> None:
        last = parts[-1]
        if parts[0].reset:
            self.view = Records()
        for part in parts:
            for record in part.records:
                self.view.set(*from_message(record))
        self._revision = last.revision
        for verdict in last.verdicts:
            if waiting := self._unanswered.pop(verdict.commit, None):
                waiting[1].set_result(verdict.rejection)
        if last.standby and not (route := msgspec.json.decode(last.standby, type=Bearings)).serving:
            self.dial(route)
        if is_new := outbox is not self._outbox:
            self._outbox = outbox
            self.streams += 1
            self.served.set()
            for message, _ in self._unanswered.values():
                outbox.put_nowait(message)
        if is_new or last.records:
            self._fleet.on_news(self)
            if not self._working:
                self.occupy(self._work())

    async def _work(self) -> None:
        lines: list[LogLine] = []
        while (worked := await self._take_turns(lines)) or lines:
            if not worked:
                batch, lines = pb.LogBatch(id=secrets.token_hex(8), lines=msgspec.json.encode(lines)), []
                await self._ask(batch.id, pb.FromAgent(logs=batch))

    async def _take_turns(self, lines: list[LogLine]) -> bool:
        worked = False
        for name in [unit.id for unit in self.view.all(Unit)]:
            unit, progress = self.view.get(Unit, name), self._progress.setdefault(name, Progress())
            if unit and (step := Resolver(self.view, unit, progress, "boot", time.time()).next_step()):
                await self._take(name, step, lines)
                worked = True
        return worked

    async def _take(self, unit: str, step: Step, lines: list[LogLine]) -> None:
        writes, news = step.complete(Writes()), None
        if step.hook:
            self.hooks += 1
            said = f"executing: running {step.hook.name} hook"
            lines.append(LogLine(time.time(), entity_tag(unit), "INFO", f"{STATUS_MODULE}.juju-unit", said))
            if step.hook.kind == "start":
                writes, news = Writes(state={"key": "value"}), Announcements(unit_status=("active", ""))
        if writes != Writes():
            await self.commit(unit, writes, news)
        self._progress[unit] = step.after(self._progress[unit])
