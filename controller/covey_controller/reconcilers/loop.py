"""Runs a reconciling function for each key that is poked."""

import asyncio
import random
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import TYPE_CHECKING

import structlog

from covey_controller.hosted import HostedModel
from covey_core.commands.clouds import suspend
from covey_core.errors import CoveyError, Denied
from covey_core.state import Change

if TYPE_CHECKING:
    from covey_controller.runtime import Runtime

_FIRST_RETRY_SECONDS = 1.0
_LAST_RETRY_SECONDS = 60.0
_LAPSE_CHECK_SECONDS = 0.2

log = structlog.get_logger()


class Reconciler(ABC):
    """Each key has its own task while it has work, so one that is stuck holds up no other."""

    calls_cloud = True
    """Then it waits while its model's resources change hands."""

    def __init__(self, runtime: "Runtime") -> None:
        self.runtime = runtime
        self._poked: dict[tuple[HostedModel, str], asyncio.Event] = {}

    @abstractmethod
    def notice(self, model: HostedModel, change: Change) -> None:
        """Sees every committed change, and each record as new when its model is loaded."""

    def notice_agent(self, model: HostedModel, machine: str) -> None:  # noqa: B027
        """Called when an agent comes, goes or falls idle."""

    @abstractmethod
    async def reconcile(self, model: HostedModel, key: str) -> float | None:
        """Returns the seconds after which to run again unasked. Raising means retry, with back-off."""

    async def report(self, model: HostedModel, key: str, problem: str) -> None:  # noqa: B027
        """Shows a failure to the user."""

    def poke(self, model: HostedModel, key: str) -> None:
        if (model, key) not in self._poked:
            self._poked[model, key] = asyncio.Event()
            self.runtime.spawn(self._work(model, key), f"{type(self).__name__} {model.uuid} {key}")
        self._poked[model, key].set()

    async def _work(self, model: HostedModel, key: str) -> None:
        poked, pause = self._poked[model, key], _FIRST_RETRY_SECONDS
        try:
            while not model.gone:
                poked.clear()
                if not self.runtime.store.lease.is_good:  # it is soon renewed, or else the runtime ends
                    await asyncio.sleep(_LAPSE_CHECK_SECONDS)
                    continue
                if self.calls_cloud and not model.may_call_cloud(key):
                    return  # every key is poked when that changes
                try:
                    again = await self._reconcile(model, key)
                    pause = _FIRST_RETRY_SECONDS
                except Exception as error:
                    if not model.gone and model.record.suspended:
                        return  # ending the suspension pokes every key
                    again, pause = pause * random.uniform(0.8, 1), min(pause * 2, _LAST_RETRY_SECONDS)
                    await self._failed(model, key, error, again)
                if again is None and not poked.is_set():
                    return
                with suppress(TimeoutError):
                    await asyncio.wait_for(poked.wait(), again)
        finally:
            del self._poked[model, key]

    async def _reconcile(self, model: HostedModel, key: str) -> float | None:
        model.cloud_calls += self.calls_cloud
        try:
            return await self.reconcile(model, key)
        finally:
            model.cloud_calls -= self.calls_cloud
            if model.cloud_is_closed:
                model.touch()

    async def _failed(self, model: HostedModel, key: str, error: Exception, pause: float) -> None:
        unexpected = None if isinstance(error, CoveyError) else error
        log.warning("reconciling failed", model=model.uuid, key=key, error=str(error), exc_info=unexpected)
        retry = time.strftime("%H:%M:%SZ", time.gmtime(time.time() + pause))
        with suppress(CoveyError):
            if isinstance(error, Denied):
                reason = f"{error}; mend it with update-credential"
                await model.run(lambda tx: suspend(tx, reason))
            await self.report(model, key, f"{error} (next try at {retry})")
