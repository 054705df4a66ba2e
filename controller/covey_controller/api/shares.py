"""What one caller may take of the process: so many calls at once, and so much of its time."""

import time
from collections import Counter
from collections.abc import Awaitable, Coroutine, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import structlog

from covey_controller import metrics
from covey_controller.pacing import Pace, metered
from covey_controller.pki import Caller
from covey_core import limits
from covey_core.errors import Unavailable

T = TypeVar("T")

_UPLOADS = ("Client.UploadFile", "Client.UpgradeController")
_CREDIT_SECONDS = 0.2
_TIDYING_SECONDS = 60

log = structlog.get_logger()


class Shares:
    """Each RPC counts apart, so that a caller who floods one can still put things right with another."""

    def __init__(self) -> None:
        self._open = Counter[Hashable]()
        self._warned: set[Hashable] = set()
        self._paces: dict[Hashable, Pace] = {}
        self._tidied = time.monotonic()

    @contextmanager
    def counted(self, rpc: str, caller: Caller | None, address: str) -> Iterator[None]:
        """A caller with no certificate is known by its address."""
        key = rpc, caller or address
        if self._open[key] >= (most := _most_calls(rpc, caller)):
            metrics.REFUSALS.labels(rpc).inc()
            if key not in self._warned:
                self._warned.add(key)
                who, model = (caller.name, caller.model) if caller else (address, "")
                log.warning("too many calls at once", rpc=rpc, caller=who, model=model)
            raise Unavailable(f"one caller may have {most:,} calls of {rpc} open at once; let some end first")
        self._open[key] += 1
        try:
            yield
        finally:
            self._open[key] -= 1
            if not self._open[key]:
                del self._open[key]
                self._warned.discard(key)

    def pace(self, rpc: str, caller: Caller | None, address: str, model: str) -> Pace:
        """A user has one for each model, and a model's machines share one."""
        if time.monotonic() > self._tidied + _TIDYING_SECONDS:
            self._paces = {key: pace for key, pace in self._paces.items() if not pace.is_settled}
            self._tidied = time.monotonic()
        key = rpc, model[: limits.NAME_LENGTH], (caller.model or caller.name) if caller else address
        if key not in self._paces:
            self._paces[key] = Pace(_CREDIT_SECONDS)
        return self._paces[key]


def charged(pace: Pace, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
    return metered(work, lambda seconds: pace.owe(seconds / limits.TIME_SHARE, elapsed=seconds))


def _most_calls(rpc: str, caller: Caller | None) -> int:
    if not caller:
        return limits.CALLS_PER_ADDRESS
    if rpc in _UPLOADS:
        return limits.UPLOADS_PER_USER
    return limits.CALLS_PER_MACHINE if caller.kind == "machine" else limits.CALLS_PER_USER
