"""The agent's main loop. It does one thing at a time, and so is itself the machine's hook lock."""

import asyncio
import os
import secrets
import subprocess
from contextlib import suppress
from math import inf

import msgspec

from covey_agent import hardware, paths
from covey_agent.failures import explain
from covey_agent.hooks.output import drain_leftovers
from covey_agent.hooks.processes import kill_session
from covey_agent.journal import Journal
from covey_agent.link import now
from covey_agent.services import Services
from covey_agent.ssh.keys import authorise
from covey_agent.ssh.tunnel import serve_tunnel
from covey_agent.tasks import Tasks
from covey_agent.tools.relay import Relay
from covey_agent.unit import UnitAgent
from covey_agent.upgrade import Upgrade
from covey_agent.visits import Visits
from covey_core.cloud import REBOOT_EXIT_CODE, UNINSTALL_PATH, AgentConfig
from covey_core.documents.logs import entity_tag
from covey_core.lookups import in_order
from covey_core.records import Machine, Model, Unit
from covey_proto.agent_pb2 import Activity
from covey_system.files import remove_tree

_FAREWELL_SECONDS = 5


async def run_machine() -> None:
    config = msgspec.json.decode(paths.CONFIG.read_bytes(), type=AgentConfig)
    services = Services(config, _boot_id())
    async with asyncio.TaskGroup() as group:
        drain_leftovers()
        agent = MachineAgent(services, group)
        group.create_task(services.link.lines.keep_connected(), name="link")
        group.create_task(services.logbook.ship_forever(), name="logbook")
        await agent.work_forever()


def _boot_id() -> str:
    """Not the kernel's, which a container shares with its host."""
    paths.VOLATILE.mkdir(mode=0o700, exist_ok=True)
    with suppress(FileExistsError):
        paths.BOOT.symlink_to(secrets.token_hex(8))
    return str(paths.BOOT.readlink())


class MachineAgent:
    def __init__(self, services: Services, group: asyncio.TaskGroup) -> None:
        self._services = services
        self._group = group
        self._view = services.view
        self._id = services.config.machine
        self._changed = asyncio.Event()
        self._relay = Relay(self._id, group)
        self._tasks = Tasks(services, group)
        self._visits = Visits(self._view, self._relay, self._changed.set)
        self._upgrade = Upgrade(services, group, self._changed.set)
        self._units: dict[str, UnitAgent] = {}
        self._keys: tuple[str, ...] | None = None
        services.link.on_change = self._on_change
        services.link.on_tunnel = self._on_tunnel

    def _on_change(self) -> None:
        for name, agent in self._units.items():
            if not self._view.get(Unit, name):
                agent.abandon()
        self._tasks.follow_view(self._units)
        self._upgrade.follow_view()
        if self._services.mounts.stale:
            self._group.create_task(self._services.mounts.follow_view(), name="mounts")
        if (keys := self._view.only(Model).ssh_keys) != self._keys:
            self._keys = keys
            try:
                authorise(keys)
            except OSError as error:
                self._warn(f"cannot write the model's SSH keys: {error}")
        self._changed.set()

    def _on_tunnel(self, id: str) -> None:
        async def serve() -> None:
            try:
                await serve_tunnel(self._services, id)
            except Exception as error:
                self._warn(f"cannot serve SSH: {explain(error)}")

        self._group.create_task(serve(), name="tunnel")

    async def work_forever(self) -> None:
        while not (machine := self._view.get(Machine, self._id)) or not machine.instance:
            await self._changed.wait()
            self._changed.clear()
        await self._relay.listen()
        await self._visits.listen()
        self._tasks.may_run_scripts.set()  # now that the programs which they call are there
        self._services.logbook.status(self._id, "juju-machine", "started")
        for tag in {folder.name for folder in paths.PROGRESS.glob("unit-*")} - {
            entity_tag(u.id) for u in self._view.all(Unit)
        }:
            await self._remove_unit_files(tag)  # it was removed while the agent was not running
        while True:
            self._changed.clear()
            if self._upgrade.is_ready and not self._tasks.are_running:
                await self._say_farewell("restarting into a new build")
                os._exit(0)
            if not await self._take_turns():
                await self._leave_if_removed()
                await self._rest()

    async def _take_turns(self) -> bool:
        """Gives each unit one step, so that none starves another. Returns whether any had work."""
        for name in [name for name in self._units if not self._view.get(Unit, name)]:
            self._units.pop(name).close()
            await self._remove_unit_files(entity_tag(name))
        worked = False
        for unit in in_order(self._view.all(Unit)):
            if unit.id not in self._units:
                self._units[unit.id] = UnitAgent(unit.id, self._services, self._relay, self._visits)
            worked |= await self._take_turn(unit.id, self._units[unit.id])
            self._tasks.follow_view(self._units)
        return worked

    async def _take_turn(self, name: str, agent: UnitAgent) -> bool:
        if not self._view.get(Unit, name) or await agent.recover():
            return True
        if paths.REBOOT.exists():
            await self._reboot()
        step = agent.next_step()
        if (task := self._tasks.next_for(name)) and agent.can_put_off(step):
            await self._tasks.run(task, agent.run_task)
        elif (visit := self._visits.command_for(name)) and agent.can_put_off(step):
            await agent.receive(visit)
        elif step:
            await agent.take(step)
        else:
            return False
        return True

    async def _rest(self) -> None:
        link = self._services.link
        for agent in self._units.values():
            agent.rest()
        await self._services.mounts.follow_view()
        await self._services.logbook.flush()
        if self._changed.is_set():
            return
        slowed = (
            Activity(unit=name, description=agent.slowed)
            for name, agent in self._units.items()
            if agent.slowed
        )
        found, machine = hardware.hardware(), self._view.get(Machine, self._id)
        if machine and machine.hardware != found:  # it is idle once that is stored
            link.report(Activity(hardware=msgspec.json.encode(found)))
        else:
            link.report(next(slowed, Activity(idle_at=link.revision)))
        alarms = [agent.alarm for agent in self._units.values() if agent.alarm]
        while (
            not self._changed.is_set() and now() < min(alarms, default=inf) and found == hardware.hardware()
        ):
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    self._changed.wait(), min([hardware.CHECK_SECONDS, *(alarm - now() for alarm in alarms)])
                )

    async def _leave_if_removed(self) -> None:
        """No provider destroys a user's own host, so its agent takes itself off. That ends this process."""
        machine = self._view.get(Machine, self._id)
        if machine and machine.dying and machine.role == "manual" and not self._view.count(Unit):
            await self._say_farewell("leaving")
            words = ["systemd-run", "--quiet", "sh", UNINSTALL_PATH]  # with --wait it would need D-Bus
            done = await asyncio.to_thread(subprocess.run, words, capture_output=True, text=True)
            if not done.returncode:
                await asyncio.Future()
            self._warn(f"cannot run {UNINSTALL_PATH}: {done.stderr.strip()}")

    async def _reboot(self) -> None:
        await self._say_farewell("rebooting")
        os._exit(REBOOT_EXIT_CODE)

    async def _say_farewell(self, state: str) -> None:
        self._services.logbook.status(self._id, "juju-machine", state)
        self._services.link.report(Activity(rebooting=state == "rebooting", leaving=state == "leaving"))
        with suppress(TimeoutError):
            async with asyncio.timeout(_FAREWELL_SECONDS):
                await self._services.logbook.flush()
                await self._services.link.until_heard()

    def _warn(self, message: str) -> None:
        self._services.logbook.write(self._id, "WARNING", "covey.agent", message)

    async def _remove_unit_files(self, tag: str) -> None:
        if (begun := Journal(paths.PROGRESS / tag).interrupted()) and begun.process and begun.process.alive:
            kill_session(begun.process.pid)
        await self._services.mounts.follow_view()  # first, or data mounted inside would go with its folder
        for folder in (paths.UNITS / tag, paths.PROGRESS / tag):
            await asyncio.to_thread(remove_tree, folder)
