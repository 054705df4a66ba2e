"""One controller process under simulated agents. `AGENTS=2000` makes the largest benchmark smaller."""

import asyncio
import functools
import gc
import itertools
import multiprocessing
import os
import secrets
import statistics
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import uvloop

from benchmarks import baseline
from benchmarks.harness import COVEY, EXAMPLES, missed, report, run, timed
from benchmarks.simulated import Agent, Fleet
from covey.client import Controller, Home, Model, open_controller, open_model
from covey_core.hook_commit import HookCommit, Writes
from covey_core.records import Application, Unit
from covey_proto.wire import open_channel
from covey_system.processes import Process

T = TypeVar("T")

_NAME = "bench-scale"
_AGENTS = int(os.environ.get("AGENTS", "16000"))
_MODEL_SIZES = 100, 60
_STATUS_CALLS, _STATUS_SPACING_SECONDS = 600, 0.05
_WRITERS, _COMMITS = 200, 25


class Gauge:
    """What the controller's process uses."""

    def __init__(self, controller: Controller) -> None:
        self.folder = Home().controller_folder(controller.account.uuid)

    @property
    def process(self) -> Process:
        return Process.running(self.folder / "controller.pid")

    def kilobytes(self) -> float:
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE") / 1000

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.process.pid}/stat").read_text().split()[13:15]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    async def cpu_percent(self, seconds: float) -> float:
        before = self.cpu_seconds()
        await asyncio.sleep(seconds)
        return (self.cpu_seconds() - before) / seconds * 100


async def _in_new_process(function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return await asyncio.wrap_future(pool.submit(function, *arguments))


def _apart(benchmark: Callable[[], Awaitable[None]]) -> Callable[[], Awaitable[None]]:
    """The generator stands for other machines, so it gets a process that takes as little as it can."""

    @functools.wraps(benchmark)
    async def run_apart() -> None:
        missed.extend(await _in_new_process(_generate, run_apart))

    return run_apart


def _generate(benchmark: Any) -> list[str]:
    gc.disable()
    uvloop.run(benchmark.__wrapped__())
    return missed


@asynccontextmanager
async def _own_controller() -> AsyncIterator[tuple[Controller, Fleet, Gauge]]:
    run(COVEY, "bootstrap", "local", _NAME, "--no-switch")
    try:
        async with open_controller(_NAME) as controller, Fleet.of(controller.account) as fleet:
            yield controller, fleet, Gauge(controller)
    finally:
        run(COVEY, "kill-controller", _NAME, "--no-prompt")


async def _populated(controller: Controller, fleet: Fleet, name: str, count: int, each: int = 1) -> Model:
    model = await controller.add_model(name)
    await fleet.add(model, count)
    charm = await model.charms.get(EXAMPLES / "db")
    for application in "abcde"[:each]:
        await model.deploy(charm, application, units=count, to=list(map(str, range(count))))
    await model.wait()
    return model


@_apart
async def many_agents() -> None:
    sizes = _MODEL_SIZES * (_AGENTS // sum(_MODEL_SIZES))
    async with _own_controller() as (controller, fleet, gauge):
        empty, turns = gauge.kilobytes(), asyncio.Semaphore(4)

        async def populate(number: int, size: int) -> Model:
            async with turns:
                return await _populated(controller, fleet, f"m{number}", size)

        models = await asyncio.gather(*itertools.starmap(populate, enumerate(sizes)))
        count, hooks = len(fleet.agents), sum(agent.hooks for agent in fleet.agents)
        usual, p99, worst = await _in_new_process(_status_times, f"{_NAME}:{models[0].uuid}")
        what = f"{count:,} agents in {len(models)} models: memory for each"
        report(what, (gauge.kilobytes() - empty) / count, "KB", at_most=150)
        report("  status of a 100-unit model, at p99", p99 * 1000, "ms", at_most=50)
        report("  its median", usual * 1000, "ms")
        report("  its worst", worst * 1000, "ms")
        report("  CPU while they are idle", await gauge.cpu_percent(5), "%")

        streams, began = {agent: agent.streams for agent in fleet.agents}, time.perf_counter()
        gauge.process.end()
        await asyncio.to_thread(run, COVEY, "start-controller", _NAME)
        await fleet.until(lambda agent: agent.streams > streams[agent])
        report("  from kill -9 until all are served again", time.perf_counter() - began, "s", at_most=90)
        report("  the controller's CPU time for that", gauge.cpu_seconds(), "s")
        for model in models:
            await model.wait()
        report("  memory for each after that", (gauge.kilobytes() - empty) / count, "KB", at_most=150)
        report("  hooks that ran again", sum(agent.hooks for agent in fleet.agents) - hooks, "", at_most=0)


def _status_times(model: str) -> tuple[float, float, float]:
    """Calls start on a schedule, so that a stall counts against every call that falls into it."""

    async def measure() -> list[float]:
        async with open_model(model) as opened:
            await opened.status()

            async def call(delay: float) -> float:
                await asyncio.sleep(delay)
                return await timed(opened.status())

            return await asyncio.gather(*(call(n * _STATUS_SPACING_SECONDS) for n in range(_STATUS_CALLS)))

    times = asyncio.run(measure())
    return statistics.median(times), statistics.quantiles(times, n=100)[98], max(times)


@_apart
async def hook_commits() -> None:
    """Each agent waits for one commit's answer before it sends the next. The two kinds of round alternate."""
    async with _own_controller() as (controller, fleet, gauge), AsyncExitStack() as stack:
        for number in range(10):
            await _populated(controller, fleet, f"m{number}", _WRITERS // 10)
        words = "-m", baseline.__name__, gauge.folder / "settings.json"
        server = await asyncio.create_subprocess_exec(sys.executable, *words, stdout=asyncio.subprocess.PIPE)
        stack.push_async_callback(server.wait)
        stack.callback(server.kill)
        where = [f"127.0.0.1:{int(await server.stdout.readline())}"], fleet.settings.ca_certificate.encode()
        plain = {}
        for agent in fleet.agents:
            channel = open_channel(*where, agent.key.encode(), agent.certificate)
            plain[agent] = (await stack.enter_async_context(channel)).unary_unary(baseline.METHOD)
            await channel.channel_ready()

        async def plainly(agent: Agent, unit: str, writes: Writes) -> None:
            commit = HookCommit(unit, secrets.token_hex(8), 0, None, writes)
            await plain[agent](b"%d %s" % (id(agent), msgspec.json.encode(commit)))

        rounds = [(await _rate(fleet, Agent.commit), await _rate(fleet, plainly)) for _ in range(3)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    report(f"durable hook commits from {_WRITERS} agents", ours, "/s", at_least=2000)
    report("  one unary call and one journalled majority write each", theirs, "/s")
    report("  the first over the second", ours / theirs, "x", at_least=2)


async def _rate(fleet: Fleet, commit: Callable[[Agent, str, Writes], Awaitable[None]]) -> float:
    async def write(agent: Agent) -> None:
        for _ in range(_COMMITS):
            await commit(agent, agent.view.only(Unit).id, Writes(state={"key": secrets.token_hex(32)}))

    writing = asyncio.gather(*(agent.occupy(write(agent)) for agent in fleet.agents))
    return _COMMITS * len(fleet.agents) / await timed(writing)


@_apart
async def large_model() -> None:
    async with _own_controller() as (controller, fleet, _):
        model, reached, settled = await _populated(controller, fleet, "large", 1000, each=5), [], []

        async def reach(value: str) -> None:
            await model.configure("a", {"record": value})
            await fleet.until(lambda agent: value in agent.view.need(Application, "a").config.values())

        for value in "12345":
            reached.append(await timed(reach(value)))
            settled.append(reached[-1] + await timed(model.wait()))
        words = COVEY, "status", "-m", f"{_NAME}:{model.uuid}", "--format", "json"
        status = [await asyncio.to_thread(run, *words) for _ in range(5)]
    report("a config change, until 1,000 agents have it", statistics.median(reached), "s", at_most=1)
    report("  until all have logged their hook and are idle", statistics.median(settled), "s")
    report("status --format json on 5,000 units", statistics.median(status), "s", at_most=1)


@_apart
async def many_relations() -> None:
    """Each is with an application of its own, and all their units share one simulated agent."""
    seconds = []
    for count in (20, 200):
        async with _own_controller() as (controller, fleet, _):
            offering, consuming = (
                await _populated(controller, fleet, "giver", 1),
                await controller.add_model("t"),
            )
            await offering.offers.add("a", ["db"])
            await fleet.add(consuming, 1)
            charm, names = await consuming.charms.get(EXAMPLES / "web"), [f"t{n}" for n in range(count)]
            await asyncio.gather(*(consuming.deploy(charm, name, to=["0"]) for name in names))
            await consuming.offers.consume(f"{offering.uuid}.a")
            await consuming.wait()
            began = time.perf_counter()
            await asyncio.gather(*(consuming.integrate(name, "a") for name in names))
            await consuming.wait()
            seconds.append(time.perf_counter() - began)
        report(f"{count} relations with one offer, until both sides settle", seconds[-1], "s")


async def empty_models() -> None:
    async with _own_controller() as (controller, _, gauge):
        before = gauge.kilobytes()
        for batch in range(50):
            await asyncio.gather(*(controller.add_model(f"m{batch}-{number}") for number in range(20)))
        report("1,000 empty models: memory for each", (gauge.kilobytes() - before) / 1000, "KB", at_most=100)
        report("  CPU while they are idle", await gauge.cpu_percent(6), "%", at_most=1)
