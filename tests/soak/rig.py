"""Controllers whose nodes each have a network namespace and a small disk, all in a sandbox of our own.

Users and the local cloud are in the sandbox's own namespace, the *hub*. A bridge joins it to the nodes.
"""

import asyncio
import os
import shlex
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pymongo
from msgspec.structs import replace
from pymongo.errors import PyMongoError

from covey.client import Home, open_controller
from covey.client.home import Account
from covey_controller.local import mongod
from covey_controller.local.node import LocalNode
from covey_controller.settings import new_settings
from covey_controller.store.database import connect
from covey_core.cloud import CONTROLLER_PORTS, Cloud, CloudAccess
from covey_core.errors import Unavailable
from covey_core.routes import endpoints_of
from covey_providers.contract import open_provider
from covey_providers.local.machine import SLIRP4NETNS
from covey_providers.local.sandbox import BUBBLEWRAP
from covey_system.processes import Process, start_daemon

REPOSITORY = Path(__file__).parents[2]
HUB = "10.77.0.1"
_INSIDE = "COVEY_SOAK_SANDBOX"
_PROGRAMS = "ip", "nft", "nsenter", "unshare"


def now():
    """The clock of every history, since machines share no other. Faults move it only inside controllers."""
    return time.time()


def why_not():
    missing = [program for program in _PROGRAMS if not shutil.which(program)]
    return "it needs root" if os.geteuid() else missing and f"it needs {', '.join(missing)}"


def is_sandboxed():
    return _INSIDE in os.environ


def sandboxed(module, *words):
    """A command whose processes, mounts and links all end with it. The shell reaps orphans."""
    for program in (mongod.MONGOD, BUBBLEWRAP, SLIRP4NETNS):
        program.find()  # while there is a way out to install it by
    apart = "unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"
    env = "env", "-C", str(REPOSITORY), f"{_INSIDE}=1", "GRPC_ENABLE_FORK_SUPPORT=0", "GRPC_VERBOSITY=ERROR"
    return [*apart, *env, "sh", "-c", '"$@"; exit $?', "sh", sys.executable, "-m", module, *map(str, words)]


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


class Node(LocalNode):
    def __init__(self, rig, name, address):
        """Its `notes` are kept off its own disk, which may fill up."""
        super().__init__(rig.folder / name / "settings.json")
        self.name, self.address, self.notes = name, address, rig.folder / f"{name}.notes"
        self.program, self._module = self.notes / "mongod", rig.module
        self._enter = "nsenter", f"--net={self.notes}/net"
        self.is_struck = False
        self.crashes = []
        self._is_expected = False
        for folder in (self.folder, self.notes):
            folder.mkdir()
        self.program.write_text(
            f'#!/bin/sh\nexec {shlex.join([*self._enter, str(mongod.MONGOD.find())])} "$@"\n'
        )
        self.program.chmod(0o755)
        shell(f"""
            mount -t tmpfs -o size=900m tmpfs {self.folder}
            touch {self.notes}/net; unshare --net={self.notes}/net true
            ip link add {name} master hub up type veth peer name eth0 netns {self.notes}/net
        """)
        self.inside(f"""
            ip link set lo up; ip address add {address}/24 dev eth0; ip link set eth0 up
            ip route add default via {HUB}
        """)

    @property
    def process(self):
        return Process.running(self.pid_file)

    def inside(self, script):
        subprocess.run([*self._enter, "sh", "-ec", script], check=True)

    def launch(self):
        if not self.process:
            if self._is_expected:
                self.crashes.append(self.last_words())
            command = [*self._enter, sys.executable, "-m", self._module, self.settings_file]
            start_daemon(command, self.pid_file, self.log, env=os.environ | {"PYTHONPATH": str(REPOSITORY)})
            self._is_expected = True

    def halt(self, grace=0):
        self._is_expected = self._is_expected and not self.process
        super().halt(grace)

    async def start(self):
        """Whatever is not running, as a supervisor would."""
        self.launch()
        await self.mongod.start(self.program)

    def drop(self, *rules):
        """Packets that match one of nftables' rules vanish. With none, the network is whole again."""
        drops = "".join(f"{rule} drop; " for rule in rules)
        chains = (f"chain {at} {{ type filter hook {at} priority 0; {drops}}}" for at in ("input", "output"))
        table = "table ip soak {\n" + "\n".join(chains) + "\n}"
        self.inside(f"nft -f - <<END\nflush ruleset\n{table}\nEND")


class Rig:
    def __init__(self, folder, module="tests.soak.node"):
        """The module is what controller processes run."""
        assert is_sandboxed()
        self.folder, self.module, self.home = folder, module, Home(folder / "home")
        self.cloud = open_provider(CloudAccess(Cloud("local", "local", str(self.home.cloud_folder("local")))))
        self.controllers = {}
        shell(f"ip link set lo up; ip link add hub up type bridge; ip address add {HUB}/24 dev hub")

    @property
    def nodes(self):
        return [node for nodes in self.controllers.values() for node in nodes]

    def open(self, name):
        return open_controller(name, self.home)

    async def found(self, name, count):
        """Like `bootstrap` and `enable-ha`, for nodes that are in namespaces."""
        taken = len(self.nodes)
        nodes = [Node(self, f"{name}{number}", f"10.77.0.{10 + taken + number}") for number in range(count)]
        first, self.controllers[name], id = nodes[0], nodes, str(uuid.uuid4())
        uri, address = mongod.new_uri(27000 + taken), await self.cloud.attach(id)
        settings, admin = new_settings(id, self.cloud.access, uri, True, address, CONTROLLER_PORTS)
        replace(settings, addresses=(first.address,), founders=count).save(first.settings_file)
        await first.mongod.create(mongod.MONGOD.find())
        await asyncio.to_thread(first.mongod.stop, 20)
        await first.widen(first.program, first.address)
        settings = replace(
            first.settings, replica=replace(first.settings.replica, seeds=(first.settings.member,))
        )
        for number, node in enumerate(nodes[1:], 1):
            own = {"addresses": (node.address,), "mongo_uri": mongod.uri_at(uri, node.address)}
            replace(settings, node=uuid.uuid4().hex, number=number, **own).save(node.settings_file)
            node.mongod.furnish()
        await asyncio.gather(*(node.start() for node in nodes))
        account = Account(
            id, name, "local", "admin", (), settings.ca_certificate, admin.certificate, admin.key
        )
        account.endpoints = endpoints_of([node.settings.door for node in nodes], ())
        with self.home.edit() as known:
            known.accounts[id] = account
        await self.until_whole(name, 90)
        async with self.open(name) as controller:
            await controller.set_model_defaults({"charmhub-url": ""})

    async def until_whole(self, name, seconds):
        """Every node is healthy, and has its share of the models."""

        def is_whole(nodes):
            loads = [node.models for node in nodes if node.is_healthy]
            return len(loads) == len(self.controllers[name]) and max(loads) - min(loads) <= 1

        async with asyncio.timeout(seconds):
            while not await self._asks(name, is_whole, seconds):
                await asyncio.sleep(0.2)

    async def primary(self, name):
        """Its node; or the first, while there is none."""
        for node in self.controllers[name]:
            if (await command(node, "hello")).get("isWritablePrimary"):
                return node
        return self.controllers[name][0]

    async def _asks(self, name, condition, seconds):
        try:
            async with self.open(name) as controller:
                return condition(await controller.nodes(seconds))
        except Unavailable:
            return False


async def command(node, *words, **options):
    """For the node's own mongod. The reply is empty if that fails."""
    database = connect(node.mongod.own_uri, "admin", patience=0.5)
    try:
        with pymongo.timeout(3):
            return await database.command(*words, **options)
    except PyMongoError:
        return {}
    finally:
        with pymongo.timeout(0.5):
            await database.client.close()
