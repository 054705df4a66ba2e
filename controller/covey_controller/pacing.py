"""Keeping one caller to its share of something that all need."""

import asyncio
import time
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar

T = TypeVar("T")


class Pace:
    """Work is paid for afterwards, in seconds. Those who come while too much is owed wait, in order."""

    def __init__(self, credit: float) -> None:
        self._credit = credit
        self._paid_at = 0.0
        self._line = asyncio.Lock()

    @property
    def is_settled(self) -> bool:
        return self._paid_at < time.monotonic() and not self._line.locked()

    def owe(self, seconds: float, elapsed: float = 0) -> None:
        """The time that the work itself took pays for part of it."""
        self._paid_at = max(self._paid_at, time.monotonic() - elapsed) + seconds

    async def turn(self) -> None:
        async with self._line:
            while (excess := self._paid_at - time.monotonic() - self._credit) > 0:
                await asyncio.sleep(excess)


@types.coroutine
def metered(work: Coroutine[Any, Any, T], charge: Callable[[float], None]) -> Generator[Any, Any, T]:
    """Awaits the work, and tells of each stretch for which it kept the event loop to itself."""
    resume: Callable[[Any], Any] = work.send
    value = None
    while True:
        began = time.perf_counter()
        try:
            awaited = resume(value)
        except StopIteration as end:
            result: T = end.value
            return result
        finally:
            value = None  # an error's traceback leads back here, and the cycle would outlive the call
            charge(time.perf_counter() - began)
        try:
            resume, value = work.send, (yield awaited)
        except BaseException as error:
            resume, value = work.throw, error
