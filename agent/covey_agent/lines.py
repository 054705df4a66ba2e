"""Which controller the agent listens to.

While its model moves it holds a stream to each. It belongs to whichever last served it the model, and
learns of any other only as one to try, so that no stale redirect can strand it.
"""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable

import grpc
import msgspec
from msgspec.structs import replace

from covey_agent import identity, paths
from covey_core.cloud import AgentConfig
from covey_core.errors import CoveyError, Denied
from covey_core.routes import Bearings, Elsewhere, Endpoints, Moved, Route
from covey_proto.wire import error_from
from covey_system.files import write_durably

_FIRST_PAUSE_SECONDS = 0.1
_LAST_PAUSE_SECONDS = 2.0

log = logging.getLogger(__name__)


class Line:
    def __init__(self, config: AgentConfig) -> None:
        self.known = config
        """With the addresses of all the controller's nodes."""
        self.config = config
        """With those to call now."""
        self.task: asyncio.Task[None] | None = None
        self.answered = False
        """Whether its present stream has been accepted."""
        self.referral: Route | None = None

    def aim(self, endpoints: Endpoints) -> None:
        config = replace(self.known, addresses=endpoints.api, enrolment_addresses=endpoints.enrolment)
        if config != self.config:  # a new one means a new connection for the agent's calls
            self.config = config

    def aim_after(self, error: Exception) -> None:
        self.aim(Endpoints(self.known.addresses, self.known.enrolment_addresses).after(error))

    def cut(self) -> None:
        if self.task:
            self.task.cancel()


class Lines:
    def __init__(self, config: AgentConfig, converse: Callable[[Line], Awaitable[None]]) -> None:
        self.current = Line(config)
        self.standby: Line | None = None
        self._converse = converse
        self._tasks = asyncio.TaskGroup()

    @property
    def config(self) -> AgentConfig:
        return self.current.config

    async def keep_connected(self) -> None:
        async with self._tasks:
            self._dial(self.current)
            if paths.STANDBY.exists():
                self._stand_by(msgspec.json.decode(paths.STANDBY.read_bytes(), type=AgentConfig))
            await asyncio.Future()

    def stand_by(self, route: Route | None) -> None:
        if not route:
            return self._stand_by(None)
        where = {
            name: getattr(route, name) for name in ("addresses", "enrolment_addresses", "ca_certificate")
        }
        if not isinstance(route, Bearings) or not route.serving:
            return self._stand_by(replace(self.current.known, replicated=False, **where))
        known = replace(self.current.known, replicated=len(route.addresses) > len(route.serving), **where)
        if sorted(known.addresses) != sorted(self.current.known.addresses):
            write_durably(paths.CONFIG, msgspec.json.encode(known))
        self.current.known = known
        self.current.aim(Endpoints(route.serving, route.enrolment_addresses))
        return self._stand_by(None)

    def adopt(self, line: Line) -> None:
        if line is not self.current:
            write_durably(paths.CONFIG, msgspec.json.encode(line.known))
            log.info("now served at %s", ", ".join(line.config.addresses))
            self.current, self.standby = line, self.current
            self._stand_by(None)

    def _stand_by(self, config: AgentConfig | None) -> None:
        config = None if config == self.current.known else config
        if self.standby and self.standby.known == config:
            return
        if config:
            write_durably(paths.STANDBY, msgspec.json.encode(config))
        if self.standby:
            self.standby.cut()
            identity.forget_all_but(self.config)
        if not config:
            paths.STANDBY.unlink(missing_ok=True)
        self.standby = self._dial(Line(config)) if config else None

    def _dial(self, line: Line) -> Line:
        line.task = self._tasks.create_task(self._keep(line), name="line")
        return line

    async def _keep(self, line: Line) -> None:
        pause, is_unknown = _FIRST_PAUSE_SECONDS, False
        while True:
            try:
                await identity.enrol(line.config, again=is_unknown)
                is_unknown = False
                await self._converse(line)
            except* (grpc.aio.AioRpcError, asyncio.InvalidStateError, ConnectionError) as failures:
                first = failures.exceptions[0]
                calls = (one for one in failures.exceptions if isinstance(one, grpc.aio.AioRpcError))
                error = next(map(error_from, calls), CoveyError())
                if not isinstance(error, Elsewhere) and (line.answered or pause == _FIRST_PAUSE_SECONDS):
                    log.warning("no stream to %s: %s", line.config.addresses[0], first)
                is_unknown = isinstance(error, Denied)  # as after a restore from before it enrolled
                line.aim_after(error)
                if isinstance(error, Moved):
                    self._refer(line, error.route)
                elif isinstance(error, Elsewhere):
                    pause = _FIRST_PAUSE_SECONDS / 2
            pause = min((_FIRST_PAUSE_SECONDS if line.answered else pause) * 2, _LAST_PAUSE_SECONDS)
            line.answered = False
            await asyncio.sleep(random.uniform(0, pause))

    def _refer(self, line: Line, route: Route) -> None:
        """Said again, it must not undo what the controller that it names has said since."""
        if route != line.referral or not self.standby:
            line.referral = route
            self.stand_by(route)
