"""What goes wrong. Each fault returns once it is mended."""

import asyncio
import os
import signal
from contextlib import asynccontextmanager, contextmanager, suppress

from tests.soak.rig import HUB, command, shell
from tests.support.cli import Cli, agent_pid

from covey_controller.store.lease import SHARED_LEASE_SECONDS
from covey_core.commands.leadership import TENURE_SECONDS
from covey_core.errors import CoveyError

FAULTS = {}
"""Each with its weight."""


def fault(weight):
    return lambda function: FAULTS.setdefault(function.__name__, (function, weight))[0]


class Blow:
    """One fault's choices. They follow from the seed, though what they meet depends on timing."""

    def __init__(self, rig, random, agents):
        self.rig, self.random, self.agents = rig, random, agents
        self.victim = ""

    async def outlast_a_lease(self):
        await asyncio.sleep(SHARED_LEASE_SECONDS + self.random.uniform(1, 4))

    async def a_moment(self):
        await asyncio.sleep(self.random.uniform(0, 1.5))

    @asynccontextmanager
    async def node(self, primary=False, of="a"):
        """Two faults never share a node, but two nodes may be struck at once, and so the majority."""
        wanted = await self.rig.primary(of) if primary else None
        nodes = self.random.sample(self.rig.controllers[of], len(self.rig.controllers[of]))
        while not (node := next((n for n in nodes if not n.is_struck and wanted in (None, n)), None)):
            await asyncio.sleep(0.1)
        node.is_struck, self.victim = True, node.name
        try:
            yield node
        finally:
            await node.start()
            node.is_struck = False

    def signal_agent(self, instance, number):
        self.victim = instance
        if pid := agent_pid(Cli(self.rig.home.folder), instance):
            with suppress(ProcessLookupError):
                os.kill(pid, number)


@contextmanager
def _paused(process):
    if process:
        os.kill(process.pid, signal.SIGSTOP)
    yield
    if process:
        os.kill(process.pid, signal.SIGCONT)


@contextmanager
def _dropping(node, *rules):
    node.drop(*rules)
    yield
    node.drop()


@fault(4)
async def kill_and_restart(blow):
    async with blow.node() as node:
        node.halt()
        await blow.a_moment()


@fault(2)
async def kill(blow):
    async with blow.node() as node:
        node.halt()
        await blow.outlast_a_lease()


@fault(2)
async def drain(blow):
    async with blow.node() as node:
        await asyncio.to_thread(node.halt, 20)


@fault(2)
async def kill_other_controller(blow):
    """The one that models move to and from."""
    async with blow.node(of="b") as node:
        node.halt()


@fault(2)
async def pause(blow):
    async with blow.node() as node:
        with _paused(node.process):
            await blow.outlast_a_lease()


@fault(1)
async def pause_primary(blow):
    async with blow.node(primary=True) as node:
        with _paused(node.mongod.process):
            await blow.outlast_a_lease()


@fault(1)
async def kill_primary(blow):
    async with blow.node(primary=True) as node:
        node.mongod.stop(grace=0)
        await blow.a_moment()


@fault(2)
async def step_down(blow):
    async with blow.node(primary=True) as node:
        await command(node, "replSetStepDown", 3, secondaryCatchUpPeriodSecs=2)


@fault(1)
async def lose_primary_node(blow):
    """As in a power cut, nobody is told."""
    async with blow.node(primary=True) as node:
        with _dropping(node, ""):
            node.halt()
            node.mongod.stop(grace=0)
            await blow.outlast_a_lease()


@fault(1)
async def isolate(blow):
    async with blow.node() as node:
        with _dropping(node, "meta iifname eth0", "meta oifname eth0"):
            await blow.outlast_a_lease()


@fault(2)
async def cut_off_from_database(blow):
    """From the other nodes, that is. Users and agents still reach it."""
    async with blow.node() as node:
        others = ", ".join(one.address for one in blow.rig.controllers["a"] if one is not node)
        with _dropping(node, f"iifname eth0 ip saddr {{ {others} }}"):
            await blow.outlast_a_lease()


@fault(1)
async def lose_replies(blow):
    """Requests arrive, and are carried out."""
    async with blow.node() as node:
        with _dropping(node, f"ip daddr {HUB}"):
            await blow.outlast_a_lease()


@fault(3)
async def jump_clock(blow):
    async with blow.node() as node:
        (node.notes / "clock").write_text(str(blow.random.uniform(-1200, 1200)))


@fault(1)
async def fill_disk(blow):
    async with blow.node() as node:
        free = os.statvfs(node.folder)
        shell(f"cd {node.folder}; fallocate -l {free.f_bavail * free.f_frsize - 2**20} filler")
        shell(f"cat /dev/zero >>{node.folder}/filler 2>/dev/null || true")
        await command(node, "fsync")  # or MongoDB might not notice for a minute
        await blow.outlast_a_lease()
        (node.folder / "filler").unlink()


@fault(3)
async def kill_agent(blow):
    blow.signal_agent(blow.random.choice(blow.agents), signal.SIGKILL)


@fault(2)
async def storm(blow):
    """Every agent connects anew, among hundreds of users."""
    for instance in blow.agents:
        blow.signal_agent(instance, signal.SIGKILL)
    blow.victim = "all"

    async def knock():
        with suppress(CoveyError, TimeoutError):
            async with asyncio.timeout(3), blow.rig.open("a") as controller:
                await controller.users.all()

    await asyncio.gather(*(knock() for _ in range(200)))


@fault(0)
async def pause_leader(blow):
    """It takes so long that a campaign has just one, beside the others."""
    blow.signal_agent(leader := blow.agents[0], signal.SIGSTOP)
    await asyncio.sleep(TENURE_SECONDS + 10)
    blow.signal_agent(leader, signal.SIGCONT)
