"""The pause in management while a model migrates: the longest that any round trip to all its agents takes."""

import asyncio
import itertools
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median

from benchmarks.harness import CONTROLLER, COVEY, EXAMPLES, report, run, timed
from benchmarks.simulated import Fleet
from covey.client import Controller, Model, open_controller
from covey_core.records import Model as ModelRecord

_TARGET = "bench-target"


@asynccontextmanager
async def _two_controllers() -> AsyncIterator[tuple[Controller, Controller]]:
    run(COVEY, "bootstrap", "local", _TARGET, "--no-switch")
    try:
        async with open_controller(CONTROLLER) as source, open_controller(_TARGET) as target:
            yield source, target
    finally:
        run(COVEY, "kill-controller", _TARGET, "--no-prompt")


async def _move(model: Model, probe: Callable[[], Awaitable[object]]) -> tuple[float, float, float]:
    """The longest probe during the move, a usual probe, and the whole command."""
    usual = median([await timed(probe()) for _ in range(5)])
    moving, longest = asyncio.create_task(asyncio.to_thread(run, COVEY, "migrate", model.uuid, _TARGET)), 0.0
    while not moving.done():
        longest = max(longest, await timed(probe()))
    return longest, usual, moving.result()


async def migration() -> None:
    async with _two_controllers() as (source, _):
        model = await source.add_model("real")
        await model.deploy(EXAMPLES / "db", units=10)
        await model.wait()
        longest, usual, whole = await _move(model, lambda: model.exec("true", all_machines=True))
        report("10 real machines: the longest exec --all during a migration", longest, "s", at_most=1)
        report("  the same with no migration", usual, "s")
        report("  the whole of covey migrate", whole, "s")


async def large_migration() -> None:
    each = []
    for count in (100, 300, 1000):
        async with _two_controllers() as (source, _):
            longest, usual, whole = await _simulate(await source.add_model(f"of-{count}"), count)
        what = f"{count * 5} units, {count} simulated agents: the longest change to reach all"
        report(what, longest, "s", at_most=5)
        report("  the same with no migration", usual, "s")
        report("  the whole of covey migrate", whole, "s")
        each.append(longest / count)
    report("the pause for each agent, with 1,000 over that with 100", each[-1] / each[0], "x", at_most=1.5)


async def _simulate(model: Model, count: int) -> tuple[float, float, float]:
    async with Fleet.of(model.account) as fleet:
        await fleet.add(model, count)
        for name in "abcde":
            await model.deploy(EXAMPLES / "db", name, units=count, to=list(map(str, range(count))))
        await model.wait()
        rounds = itertools.count(10)

        async def probe() -> None:
            value = f"{next(rounds)}m"
            await model.configure(None, {"update-status-hook-interval": value})
            await fleet.until(lambda agent: value in agent.view.only(ModelRecord).config.values())

        return await _move(model, probe)


async def backup() -> None:
    with tempfile.TemporaryDirectory() as folder:
        (secret := Path(folder, "passphrase")).write_text("a long passphrase")
        options = "--passphrase-file", secret, "--filename", Path(folder, "backup")
        report("create-backup", run(COVEY, "create-backup", "-c", CONTROLLER, *options), "s")
