"""Asking a cloud again until it has caught up."""

import asyncio
import random
import time
from collections.abc import AsyncIterator

from covey_core.errors import TimedOut

_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 5


async def tries(seconds: float, awaited: str = "") -> AsyncIterator[None]:
    """Yields at once, and then ever less often, since clouds limit the rate of calls.

    If told what is awaited, it ends by raising.
    """
    start = time.monotonic()
    yield
    while (waited := time.monotonic() - start) < seconds:
        pause = min(_FIRST_PAUSE_SECONDS + waited / 4, _LONGEST_PAUSE_SECONDS)
        await asyncio.sleep(pause * random.uniform(0.5, 1))
        yield
    if awaited:
        raise TimedOut(f"waited {seconds} s for {awaited}")
