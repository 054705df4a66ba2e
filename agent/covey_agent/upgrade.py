"""Installs the build that the model asks for, beside the one that is running."""

import asyncio
from collections.abc import Callable

from covey_agent import paths
from covey_agent.failures import explain
from covey_agent.services import Services
from covey_core.records import Model
from covey_proto.agent_pb2 import FailedUpgrade
from covey_system.builds import AGENT_PACKAGES, build_of, install


class Upgrade:
    def __init__(self, services: Services, group: asyncio.TaskGroup, on_ready: Callable[[], None]) -> None:
        self.is_ready = False
        self._services = services
        self._group = group
        self._on_ready = on_ready
        self._tried = 0
        self._turn = asyncio.Lock()

    def follow_view(self) -> None:
        model = self._services.view.only(Model)
        if model.upgrades != self._tried and model.agent_build not in ("", build_of(AGENT_PACKAGES)):
            self._tried = model.upgrades
            self._group.create_task(self._install(model), name="upgrade")

    async def _install(self, model: Model) -> None:
        import tempfile

        try:
            async with self._turn:
                with tempfile.TemporaryFile(dir=paths.STATE) as file:
                    await self._services.calls.fetch_agent(model.agent_build, file)
                    await asyncio.to_thread(install, file, paths.BUILDS, "covey_agent.machine")
        except Exception as error:
            self._services.link.tell_failure(FailedUpgrade(number=model.upgrades, problem=explain(error)))
        else:
            self.is_ready = True
            self._on_ready()
