"""The agent's stream to the controller, and the view of the model that arrives on it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

import msgspec

from covey_agent.identity import connect, keep_fresh
from covey_agent.lines import Line, Lines
from covey_core.cloud import AgentConfig
from covey_core.commands.leadership import PROMISE_SECONDS, TENURE_SECONDS, heartbeat_seconds
from covey_core.errors import CoveyError
from covey_core.hook_commit import HookCommit
from covey_core.routes import Bearings, Route
from covey_core.state import Records
from covey_proto import agent_pb2 as pb
from covey_proto.agent_pb2_grpc import AgentStub
from covey_proto.records import from_message
from covey_system.builds import AGENT_PACKAGES, build_of


def now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)  # it goes on while the machine is suspended


class Link:
    def __init__(self, config: AgentConfig) -> None:
        self.view = Records()
        self.revision = 0
        self.takes_logs = False
        self.on_change: Callable[[], None] = lambda: None
        self.on_tunnel: Callable[[str], None] = lambda id: None
        self.lines = Lines(config, self._converse)
        self._build = build_of(AGENT_PACKAGES)
        self._standby: Route | None = None
        self._outbox: asyncio.Queue[pb.FromAgent] | None = None
        self._unanswered: dict[str, tuple[pb.FromAgent, asyncio.Future[str]]] = {}
        self._activity = pb.Activity()
        self._heard_until = 0.0
        self._echoed = asyncio.Event()
        self._appointed = asyncio.Event()

    def report(self, activity: pb.Activity) -> None:
        self._activity = activity
        self._send(pb.FromAgent(activity=activity))

    def tell_failure(self, upgrade: pb.FailedUpgrade) -> None:
        self._send(pb.FromAgent(failed_upgrade=upgrade))

    def announce(self, commit: HookCommit) -> None:
        """Best effort: the hook's own commit repeats it."""
        self._send(pb.FromAgent(commit=msgspec.json.encode(commit)))

    async def commit(self, commit: HookCommit) -> str:
        """Sends it until it is answered. Returns the rejection, if any, with the view brought up to date."""
        return await self._ask(commit.id, pb.FromAgent(commit=msgspec.json.encode(commit)))

    async def write_logs(self, batch: pb.LogBatch) -> None:
        if rejection := await self._ask(batch.id, pb.FromAgent(logs=batch)):
            raise CoveyError(rejection)

    async def _ask(self, id: str, message: pb.FromAgent) -> str:
        self._unanswered[id] = _, verdict = message, asyncio.Future[str]()
        self._send(message)
        try:
            return await verdict
        finally:
            del self._unanswered[id]

    async def until_heard(self) -> None:
        """Returns when the controller has read all that was sent so far."""
        sent = now()
        self._send(pb.FromAgent(heartbeat=pb.Heartbeat(sent=sent)))
        while self._heard_until < sent + TENURE_SECONDS:
            self._echoed.clear()
            await self._echoed.wait()

    async def until_promise_is_safe(self) -> None:
        """Returns when no leader here can be replaced within the time that ops trusts `is-leader`."""
        while self._heard_until - now() < PROMISE_SECONDS:
            self._echoed.clear()
            await self._echoed.wait()

    def _send(self, message: pb.FromAgent) -> None:
        if self._outbox:
            self._outbox.put_nowait(message)

    async def _converse(self, line: Line) -> None:
        outbox = asyncio.Queue[pb.FromAgent]()
        revision = self.revision if line is self.lines.current else 0
        outbox.put_nowait(pb.FromAgent(hello=pb.Hello(revision=revision, build=self._build)))
        try:
            async with connect(line.config) as channel, asyncio.TaskGroup() as tasks:
                stream = AgentStub(channel).Connect()
                tasks.create_task(self._write(stream, outbox), name="write")
                async for parts in _deltas(stream):
                    line.answered = True
                    if parts[0].waiting:
                        self._tell_standing()
                        continue
                    if first := self._outbox is not outbox:
                        self._take_up(line, outbox)
                        tasks.create_task(self._beat(), name="heartbeat")
                        tasks.create_task(keep_fresh(lambda: self.lines.config), name="renewal")
                    self._apply(parts, first)
                raise ConnectionError("the controller ended the stream")
        finally:
            if self._outbox is outbox:
                self._outbox = None

    def _take_up(self, line: Line, outbox: asyncio.Queue[pb.FromAgent]) -> None:
        self.lines.adopt(line)
        self._outbox = outbox
        self._activity.ClearField("idle_at")
        self.report(self._activity)
        for message, _ in self._unanswered.values():
            self._send(message)

    def _tell_standing(self) -> None:
        if self._standby and self.lines.standby and self.lines.standby.answered:
            self._send(pb.FromAgent(standing_by=self._standby.controller))

    async def _write(self, stream: Any, outbox: asyncio.Queue[pb.FromAgent]) -> None:
        with suppress(asyncio.InvalidStateError):  # it has ended, and its reader learns why
            while True:
                await stream.write(await outbox.get())

    async def _beat(self) -> None:
        while True:
            self._send(pb.FromAgent(heartbeat=pb.Heartbeat(sent=now())))
            self._appointed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._pulse()):
                    await self._appointed.wait()

    def _pulse(self) -> float:
        return heartbeat_seconds(self.view, self.lines.config.machine)

    def _apply(self, parts: list[pb.ToAgent], first: bool) -> None:
        pulse = self._pulse()
        if parts[0].reset:
            for record in self.view:
                self.view.drop(type(record), record.id)
        for part in parts:
            for message in part.records:
                self.view.set(*from_message(message))
        if self._pulse() < pulse:
            self._appointed.set()
        last = parts[-1]
        self.revision = last.revision
        if first:
            self.takes_logs = last.takes_logs
        for verdict in last.verdicts:
            if (waiting := self._unanswered.get(verdict.commit)) and not waiting[1].done():
                waiting[1].set_result(verdict.rejection)
        if last.HasField("heartbeat"):
            self._heard_until = last.heartbeat.sent + TENURE_SECONDS
            self._echoed.set()
        if last.HasField("standby"):
            self._standby = msgspec.json.decode(last.standby, type=Bearings) if last.standby else None
            self.lines.stand_by(self._standby)
            self._tell_standing()
        for id in last.tunnels:
            self.on_tunnel(id)
        if first or last.records or last.verdicts:
            self.on_change()


async def _deltas(stream: Any) -> AsyncIterator[list[pb.ToAgent]]:
    parts: list[pb.ToAgent] = []
    async for message in stream:
        parts.append(message)
        if not message.more:
            yield parts
            parts = []
