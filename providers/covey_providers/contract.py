"""What a cloud's plugin must do. Plugins register under the entry point group `covey.providers`.

A provider sees UUIDs and never a model's name. Every method is harmless to repeat, because the
controller may die between making a call and storing its result. Raise `Denied` when the cloud rejects the
credential itself, and `CoveyError` with the reason for any other failure; the controller retries.
"""

import asyncio
import socket
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from covey_core.charm import Base, StorageKind
from covey_core.cloud import (
    AGENT_CONFIG_PATH,
    CONTROLLER_TAG,
    MOVE_TAG,
    AgentConfig,
    Cloud,
    CloudAccess,
    Ingress,
    Instance,
    NetworkFacts,
    NetworkKind,
    Resource,
)
from covey_core.constraints import Constraints, spell_constraints
from covey_core.errors import CoveyError, Invalid, NotFound, Refused, suggest
from covey_providers.user_data import redirect_script
from covey_system.programs import Program

ADDRESS_KEY = "controller-address"
IMAGE_SERVER_KEY = "image-server"
"""Where LXD gets images: that of the cloud, and that of a machine with containers."""
DEFAULT_BASE = Base("ubuntu", "24.04")


class NoWayIn(Refused):
    """The provider cannot run commands on this machine."""


class MachineSpec(Struct, frozen=True):
    tags: dict[str, str]
    """The controller's and the model's UUIDs, and the creation id."""
    hostname: str
    """For people to read. Never match on it."""
    agent: AgentConfig
    user_data: str = ""
    """A shell script, of under 8 KB, for the machine to run as root. It installs the agent."""
    base: Base | None = None
    """What the user asked for, or else what the machine's first charm is for."""
    constraints: Constraints = {}
    """Refuse those that would make the machine useless. Name others that are not met in `Instance.remark`."""
    host: Instance | None = None
    """For a container, the machine that it belongs to."""
    ports: tuple[str, ...] = ()
    """The ids of ports from `set_network_object`, in order, to use in place of the usual network."""

    def remark(self, applied: Iterable[str]) -> str:
        unmet = spell_constraints(
            {key: self.constraints[key] for key in self.constraints.keys() - set(applied)}
        )
        return unmet and f"on this cloud, these do not apply: {unmet}"


class Provider(ABC):
    auth_types: Mapping[str, tuple[str, ...]] = {"empty": ()}
    """The kinds of credential that it takes, with the attributes that each needs. "empty" stands for none."""
    config_keys: tuple[str, ...] = ()
    """The keys that it reads in a cloud's `config`."""
    pools: Mapping[str, tuple[StorageKind, ...]] = {}
    """Storage pools, the default first, with what each holds. With any, write the volume methods."""
    deleted_first: tuple[str, ...] = ("machine",)
    """Kinds of resource that hold others, in the order in which a sweep takes them."""
    runs_user_data = True
    awaits_user_data = False
    """Whether `start_machine` runs the user data itself, and fails if that does."""
    makes_machines = True
    makes_containers = False
    """Whether it makes `lxd:N` itself. If not, the controller has LXD on machine N make it."""

    def __init__(self, access: CloudAccess) -> None:
        """Makes no call."""
        self.access = access

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def programs(self) -> list[Program]:
        """What the provider runs on the controller's host. Bootstrap installs any that are missing."""
        return []

    @abstractmethod
    async def attach(self, controller: str) -> str:
        """Checks the credential, and returns the address at which machines reach this host: see
        `address_for`.
        """

    async def detach(self, controller: str) -> None:  # noqa: B027
        """Undoes `attach`, for a controller that has no resources left."""

    async def close(self) -> None:  # noqa: B027
        """Lets go of connections."""

    @abstractmethod
    async def start_machine(self, spec: MachineSpec) -> Instance:
        """Makes a machine that runs the agent, tagged as it is made; or returns the one with these tags."""

    @abstractmethod
    async def describe(self, instance: str) -> Instance:
        """The machine as it is now. Raises `NotFound` if it is gone."""

    @abstractmethod
    async def resources(self, tags: Mapping[str, str]) -> list[Resource]:
        """Asks the cloud for all that carries every one of the tags in full.

        Kinds are "machine", "volume" and any of the cloud's own. What machines share has no creation id.
        """

    @abstractmethod
    async def delete(self, resource: Resource) -> None:
        """Returns once the resource is gone. One whose tags have since changed is left alone."""

    @abstractmethod
    async def retag(self, resource: Resource, tags: Mapping[str, str]) -> None:
        """Makes these all of Covey's tags on the resource, and on the parts that go with it.

        One that is gone, or whose tags have since changed, is left alone. Where that takes several calls,
        set before removing, so that a crash leaves it with too many tags and never too few.
        """

    async def set_ingress(self, tags: Mapping[str, str], instance: str, rules: Sequence[Ingress]) -> None:  # noqa: B027
        """Makes these the only openings in the machine's firewall, for a cloud that has one."""

    async def resize(self, instance: str, sizes: Mapping[str, int]) -> None:
        """Gives a running machine these `cores`, and `mem` in MiB, for a cloud that can."""
        raise NotImplementedError

    async def suspend(self, instance: str) -> None:  # noqa: B027
        """Stops a machine whose controller is stopping, for clouds whose machines share its host."""

    async def resume(self, instance: str) -> None:  # noqa: B027
        """Starts a machine that `suspend`, a reboot of the host or a crash has stopped."""

    async def create_volume(self, tags: Mapping[str, str], pool: str, size: int, instance: Instance) -> str:
        """Makes a volume of so many MiB that the machine can take, or finds it by its tags.

        Returns its id.
        """
        raise NotImplementedError

    async def attach_volume(self, volume: str, instance: str) -> str:
        """Returns the folder or device at which the machine finds it.

        Deleting the machine must not delete it.
        """
        raise NotImplementedError

    async def zone_of(self, volume: str) -> str:
        """The zone that a machine must be in to take the volume, if there is one."""
        return ""

    async def detach_volume(self, volume: str) -> None:
        raise NotImplementedError

    async def release(self, volume: Resource) -> None:
        """Takes Covey's tags off a detached volume, and leaves its data in the cloud."""
        raise NotImplementedError

    async def set_network_object(
        self, tags: Mapping[str, str], kind: NetworkKind, fields: Mapping[str, Any]
    ) -> NetworkFacts:
        """Makes it, or finds it by its tags and changes it. For a cloud whose users may make networks.

        The fields are Neutron's, and those that end in `_id` name what this method has made. `network` is
        the name or id of any other network: empty for the usual one, and None for a router with no gateway.
        Each of a port's `fixed_ips` has a `subnet` of its network and an `ip_address`; either may be empty.
        """
        raise NotImplementedError

    async def run(self, instance: Instance, script: str, stdin: Path | None = None) -> None:
        """Runs a shell script as root. Without this, bootstrap makes its own way in through user data."""
        raise NoWayIn(f"Covey cannot run commands on {instance.id}")

    async def redirect(self, instance: Instance, agent: AgentConfig) -> None:
        """Replaces the agent's config and restarts the agent alone, so that workloads run on."""
        try:
            await self.run(instance, redirect_script(agent))
        except NoWayIn as error:
            raise NoWayIn(
                f"{error}; log in to it, set addresses to {', '.join(agent.addresses)} and "
                f"enrolment_addresses to {', '.join(agent.enrolment_addresses)} in {AGENT_CONFIG_PATH}, "
                "and run `systemctl restart covey-agent`"
            ) from None

    def access_from_inside(self) -> CloudAccess:
        """How a controller on a machine that carries `HOST_TAG` reaches the cloud."""
        return self.access

    async def sweep(self, tags: Mapping[str, str], keep_data: bool = False) -> None:
        """Deletes all that carries the tags; or for a volume whose data is to stay, releases it.

        What carries `MOVE_TAG` may by now be another controller's, and stays unless the tags name that too.
        """
        found = [one for one in await self._carrying(tags) if MOVE_TAG in tags or MOVE_TAG not in one.tags]
        for kind in self.deleted_first:
            await _all(self.delete(one) for one in found if one.kind == kind)
        rest = (one for one in found if one.kind not in self.deleted_first)
        await _all((self.release if keep_data and one.kind == "volume" else self.delete)(one) for one in rest)

    async def amend(self, tags: Mapping[str, str], changes: Mapping[str, str | None]) -> None:
        """Retags all that carries the tags. None removes one.

        Choose by tags that the changes do not overwrite, so that a repeat finds what was left half done.
        """
        if not changes.get(CONTROLLER_TAG, True):
            raise Invalid("a resource must keep a controller's tag")
        await _all(
            self.retag(one, wanted)
            for one in await self._carrying(tags)
            if (wanted := {key: value for key, value in {**one.tags, **changes}.items() if value}) != one.tags
        )

    async def _carrying(self, tags: Mapping[str, str]) -> list[Resource]:
        if not tags:
            raise Invalid("resources must be chosen by at least one tag")
        return [resource for resource in await self.resources(tags) if resource.carries(tags)]

    async def address_for(self, neighbour: str) -> str:
        """The cloud's `controller-address`; or else this host's own, on its route to the neighbour."""
        return self.access.cloud.config.get(ADDRESS_KEY) or await own_address(neighbour)


@cache  # finding it reads every installed distribution's metadata
def provider_class(type_name: str) -> type[Provider]:
    plugins = entry_points(group="covey.providers")
    if type_name not in plugins.names:
        raise NotFound(f'cloud type "{type_name}" not found{suggest(type_name, plugins.names)}')
    try:
        found: type[Provider] = plugins[type_name].load()
    except ModuleNotFoundError as error:
        raise Refused(
            f'clouds of type "{type_name}" need {error.name}; install Covey with its [{type_name}] extra'
        ) from None
    return found


def check_config(cloud: Cloud) -> None:
    known = {ADDRESS_KEY, IMAGE_SERVER_KEY, *provider_class(cloud.type).config_keys}
    for key in sorted(cloud.config.keys() - known):
        raise Invalid(f'cloud "{cloud.name}" has the unknown config key "{key}"{suggest(key, known)}')


def open_provider(access: CloudAccess) -> Provider:
    kind, cloud, credential = provider_class(access.cloud.type), access.cloud, access.credential
    check_config(cloud)
    auth_type = credential.auth_type if credential else "empty"
    if auth_type not in kind.auth_types:
        raise Invalid(
            f'cloud "{cloud.name}" needs a credential ({" or ".join(kind.auth_types)}); see add-credential'
        )
    if credential and (
        missing := [key for key in kind.auth_types[auth_type] if not credential.attributes.get(key)]
    ):
        raise Invalid(f'credential "{credential.name}" lacks {", ".join(missing)}')
    return kind(access)


async def _all(work: Iterable[Awaitable[None]]) -> None:
    """One that fails stops no other."""
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if outcome:
            raise outcome


async def own_address(neighbour: str) -> str:
    """This host's, on its route to the neighbour."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        try:
            await asyncio.to_thread(probe.connect, (neighbour, 9))  # which sends nothing
        except OSError as error:
            raise CoveyError(
                f"no route to {neighbour} ({error.strerror}); check the cloud's {ADDRESS_KEY}"
            ) from None
        return str(probe.getsockname()[0])
