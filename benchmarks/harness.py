"""A throwaway home, timers, and the lines of the report."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from math import inf
from pathlib import Path
from uuid import uuid4

from covey.client import Model, open_controller

COVEY = str(Path(sys.executable).with_name("covey"))
EXAMPLES = Path(__file__).parent.parent / "examples/charms"
CHARMS = Path(__file__).with_name("charms")
CONTROLLER = "bench"

missed: list[str] = []


def run(*command: str | Path) -> float:
    """The seconds that the command took."""
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=os.environ)
    return time.perf_counter() - began


async def timed(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def median_of(rounds: int, work: Callable[[], Awaitable[object]]) -> float:
    return statistics.median([await timed(work()) for _ in range(rounds)])


def report(what: str, value: float, unit: str, *, at_most: float = inf, at_least: float = 0) -> None:
    goal = f"at most {at_most:g}" if at_most < inf else f"at least {at_least:g}" if at_least else ""
    if not at_least <= value <= at_most:
        missed.append(what)
        goal += "  MISSED"
    print(f"{what:<64}{value:>9.2f} {unit:<3} {goal}", flush=True)


@asynccontextmanager
async def fresh_model() -> AsyncIterator[Model]:
    async with open_controller(CONTROLLER) as controller:
        model = await controller.add_model(f"m{uuid4().hex[:8]}")
        try:
            yield model
        finally:
            await model.destroy(force=True)
            await model.wait_until_gone()


async def shell(model: Model, unit: str, script: str) -> str:
    result = (await model.exec(script, units=[unit]))[unit]
    if not result.succeeded:
        raise RuntimeError(f"{script}: {result}")
    return result.stdout
