"""The local cloud. Its folder is the whole of its state, shared by every controller that uses it.

network.json       the subnet and bridge
controllers/UUID   one empty file for each attached controller
builds/BUILD/      the agent's code, as machines were given it
machines/ID.json   a machine's tags and address
machines/ID/       its files
volumes/ID.json    a volume's tags, and the machine that has it
volumes/ID/        its data, while it is detached

Released volumes go to the folder local-released beside it, which Covey never removes.
"""

import asyncio
import os
import platform
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from covey_core.charm import Base
from covey_core.cloud import CREATION_TAG, AgentConfig, CloudAccess, Instance, Resource, lasting
from covey_core.errors import CoveyError, NotFound
from covey_providers.contract import MachineSpec, Provider
from covey_providers.libraries import host_architecture
from covey_providers.local.machine import SLIRP4NETNS, LocalMachine, Registration
from covey_providers.local.network import Network, mac_for, remove_link
from covey_providers.local.sandbox import BUBBLEWRAP, Sandbox
from covey_providers.local.volumes import Volumes
from covey_system.files import locked, remove_tree, write_durably
from covey_system.programs import Program

T = TypeVar("T")


class LocalProvider(Provider):
    pools = dict.fromkeys(("local", "rootfs"), ("filesystem",))
    runs_user_data = False  # it lends machines the agent from this host
    makes_containers = True

    def __init__(self, access: CloudAccess) -> None:
        super().__init__(access)
        self._folder = Path(access.endpoint)
        self._machines = self._folder / "machines"
        self._controllers = self._folder / "controllers"
        self._network_file = self._folder / "network.json"
        self._volumes = Volumes(
            self._folder / "volumes", self._machines, self._folder.with_name("local-released")
        )
        self._privileged = os.geteuid() == 0

    def programs(self) -> list[Program]:
        return [BUBBLEWRAP, SLIRP4NETNS] if self._privileged else [BUBBLEWRAP]

    async def attach(self, controller: str) -> str:
        return await asyncio.to_thread(self._attach, controller)

    async def detach(self, controller: str) -> None:
        await asyncio.to_thread(self._detach, controller)

    async def start_machine(self, spec: MachineSpec) -> Instance:
        starting = asyncio.ensure_future(asyncio.to_thread(self._start_machine, spec))
        try:
            return await asyncio.shield(starting)
        finally:
            await asyncio.wait([starting])  # a thread cannot be cancelled, and must not outrun a sweep

    async def describe(self, instance: str) -> Instance:
        if not (registration := self._registration(instance)):
            raise NotFound(f"instance {instance} is gone from the cloud")
        return self._instance(registration)

    async def resources(self, tags: Mapping[str, str]) -> list[Resource]:
        machines, volumes = await asyncio.to_thread(lambda: (self._registrations(), self._volumes.all()))
        found = [Resource("machine", one.id, one.tags) for one in machines]
        found += [Resource("volume", one.id, one.tags) for one in volumes]
        return [resource for resource in found if resource.carries(tags)]

    async def delete(self, resource: Resource) -> None:
        if resource.kind == "volume":
            await asyncio.to_thread(self._remove_volume, resource, False)
        else:
            await asyncio.to_thread(self._delete, resource)

    async def retag(self, resource: Resource, tags: Mapping[str, str]) -> None:
        if self._folder.exists():
            retag = self._volumes.retag if resource.kind == "volume" else self._retag
            await self._with_lock(retag, resource, dict(tags))

    async def redirect(self, instance: Instance, agent: AgentConfig) -> None:
        await asyncio.to_thread(self._act_on, instance.id, lambda machine: machine.redirect(agent))

    async def create_volume(self, tags: Mapping[str, str], pool: str, size: int, instance: Instance) -> str:
        return await self._with_lock(self._volumes.create, tags)

    async def attach_volume(self, volume: str, instance: str) -> str:
        return await self._with_lock(self._volumes.attach, volume, instance)

    async def detach_volume(self, volume: str) -> None:
        await self._with_lock(self._volumes.detach, volume)

    async def release(self, volume: Resource) -> None:
        await asyncio.to_thread(self._remove_volume, volume, True)

    async def suspend(self, instance: str) -> None:
        with suppress(NotFound):
            await asyncio.to_thread(self._act_on, instance, LocalMachine.stop)

    async def resume(self, instance: str) -> None:
        await asyncio.to_thread(self._act_on, instance, LocalMachine.start)

    async def _with_lock(self, function: Callable[..., T], *arguments: object) -> T:
        def call() -> T:
            with locked(self._folder):
                return function(*arguments)

        return await asyncio.to_thread(call)

    def _remove_volume(self, resource: Resource, keep_data: bool) -> None:
        if (volume := self._volumes.get(resource.id)) and volume.tags == resource.tags:
            with locked(self._folder):
                self._volumes.detach(volume.id)
                if keep_data:
                    self._volumes.release(volume.id)
            self._volumes.remove(volume.id)

    def _attach(self, controller: str) -> str:
        with locked(self._folder):
            for folder in (self._controllers, self._machines):
                folder.mkdir(exist_ok=True)
            write_durably(self._controllers / controller, b"")
            trial = self._folder / "trial"
            try:
                Sandbox(trial, "trial", privileged=self._privileged).check()
            finally:
                remove_tree(trial)
            if not self._network_file.exists():
                write_durably(self._network_file, msgspec.json.encode(Network.choose(self._privileged)))
            network = self._network()
            network.bring_up()
            return network.host_address

    def _detach(self, controller: str) -> None:
        with locked(self._folder):
            (self._controllers / controller).unlink(missing_ok=True)
            if any(self._controllers.glob("[!.]*")) or self._registrations() or self._volumes.all():
                return
            if self._network_file.exists():
                remove_link(self._network().bridge)
            remove_tree(self._folder)

    def _start_machine(self, spec: MachineSpec) -> Instance:
        id, network = f"local-{spec.tags[CREATION_TAG][:12]}", self._network()
        with locked(self._folder):
            registration = self._registration(id)
            if not registration:
                address = network.free_address({one.address for one in self._registrations()})
                registration = Registration(id, spec.tags, spec.hostname, address)
                self._register(registration)
        if lasting(registration.tags) != lasting(spec.tags):
            raise CoveyError(f"instance {id} belongs to another model")
        machine = self._machine(registration)
        with locked(machine.folder):
            machine.install(spec.agent)
            machine.start()
        return replace(self._instance(registration), remark=spec.remark(["arch"]))

    def _instance(self, registration: Registration) -> Instance:
        network, id = self._network(), registration.id
        release = platform.freedesktop_os_release()
        return Instance(
            id=id,
            kind="root-sandbox" if network.bridge else "user-sandbox",
            hostname=registration.hostname,
            address=registration.address,
            cidr=network.cidr,
            interface="eth0" if network.bridge else "lo",
            mac=mac_for(registration.address) if network.bridge else "00:00:00:00:00:00",
            base=Base(release["ID"], release.get("VERSION_ID", "rolling")),
            arch=host_architecture(),
            cores=len(os.sched_getaffinity(0)),
            has_systemd=False,
        )

    def _act_on(self, id: str, act: Callable[[LocalMachine], None]) -> None:
        registration = self._registration(id)
        if not registration or not (self._machines / id / "root").exists():
            raise NotFound(f"instance {id} is gone from the cloud")
        machine = self._machine(registration)
        with locked(machine.folder):
            act(machine)

    def _delete(self, resource: Resource) -> None:
        registration = self._registration(resource.id)
        if not registration or registration.tags != resource.tags:
            return
        machine = self._machine(registration)
        with locked(machine.folder):
            machine.stop()
            with locked(self._folder):
                for volume in self._volumes.all():
                    if volume.machine == resource.id:
                        self._volumes.detach(volume.id)
            remove_tree(machine.folder)
            with locked(self._folder):
                (self._machines / f"{resource.id}.json").unlink(missing_ok=True)

    def _retag(self, resource: Resource, tags: dict[str, str]) -> None:
        if (registration := self._registration(resource.id)) and registration.tags == resource.tags:
            self._register(replace(registration, tags=tags))

    def _register(self, registration: Registration) -> None:
        write_durably(self._machines / f"{registration.id}.json", msgspec.json.encode(registration))

    def _network(self) -> Network:
        return msgspec.json.decode(self._network_file.read_bytes(), type=Network)

    def _machine(self, registration: Registration) -> LocalMachine:
        return LocalMachine(self._machines, registration, self._network(), home=self._folder.parent)

    def _registration(self, id: str) -> Registration | None:
        with suppress(FileNotFoundError):
            return msgspec.json.decode((self._machines / f"{id}.json").read_bytes(), type=Registration)
        return None

    def _registrations(self) -> list[Registration]:
        return list(
            filter(None, (self._registration(file.stem) for file in sorted(self._machines.glob("*.json"))))
        )
