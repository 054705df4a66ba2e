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
from covey_core.errors import Denied
from covey_core.routes import Moved, Route
from covey_proto.wire import error_from
from covey_system.files import write_durably

_FIRST_PAUSE_SECONDS = 0.1
_LAST_PAUSE_SECONDS = 2.0

log = logging.getLogger(__name__)


class Line:
    def __init__(self, config: AgentConfig) -> None:
        self.config = config
        self.task: asyncio.Task[None] | None = None
        self.answered = False
        """Whether its present stream has been accepted."""
        self.referral: Route | None = None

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
        return self._stand_by(replace(self.config, **where))

    def adopt(self, line: Line) -> None:
        if line is not self.current:
            write_durably(paths.CONFIG, msgspec.json.encode(line.config))
            log.info("now served at %s", ", ".join(line.config.addresses))
            self.current, self.standby = line, self.current
            self._stand_by(None)

    def _stand_by(self, config: AgentConfig | None) -> None:
        config = None if config == self.config else config
        if self.standby and self.standby.config == config:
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
                if line.answered or pause == _FIRST_PAUSE_SECONDS:
                    log.warning("no stream to %s: %s", line.config.addresses[0], failures.exceptions[0])
                for error in (
                    error_from(one) for one in failures.exceptions if isinstance(one, grpc.aio.AioRpcError)
                ):
                    is_unknown = isinstance(error, Denied)  # as after a restore from before it enrolled
                    if isinstance(error, Moved):
                        self._refer(line, error.route)
            pause = min((_FIRST_PAUSE_SECONDS if line.answered else pause) * 2, _LAST_PAUSE_SECONDS)
            line.answered = False
            await asyncio.sleep(random.uniform(0, pause))

    def _refer(self, line: Line, route: Route) -> None:
        """Said again, it must not undo what the controller that it names has said since."""
        if route != line.referral or not self.standby:
            line.referral = route
            self.stand_by(route)
