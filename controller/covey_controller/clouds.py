"""The providers of a controller's models, and the machine specifications that they are given."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from covey_controller.hosted import HostedModel
from covey_core.cloud import AgentConfig, CloudAccess, Site
from covey_core.commands.clouds import open_site
from covey_core.containers import in_lxd
from covey_core.errors import Refused
from covey_core.records import CloudEntry, Machine, Model
from covey_providers.contract import ADDRESS_KEY, Provider, own_address

if TYPE_CHECKING:
    from covey_controller.runtime import Runtime

OpenProvider = Callable[[CloudAccess], Provider]

_LINGER_SECONDS = 600


class Clouds:
    def __init__(self, runtime: "Runtime", open_provider: OpenProvider) -> None:
        self._open = open_provider
        self._advertised: set[str | None] = set()
        self._runtime = runtime
        self._providers: dict[Site, Provider] = {}
        self._agent: Path | None = None
        self._packing = asyncio.Lock()

    def open(self, access: CloudAccess) -> Provider:
        self._advertised.add(access.cloud.config.get(ADDRESS_KEY))  # a new cloud is tried before it is stored
        return self._open(access)

    async def near_end(self, address: str) -> str:
        """Where to listen for machines that call the address. One that a user has set may be a NAT's.

        Any other was this host's own, and is waited for if its link is not yet up.
        """
        stored = (
            one.cloud.config.get(ADDRESS_KEY) for one in self._runtime.directory.committed.all(CloudEntry)
        )
        if address not in {*self._advertised, *stored}:
            return address
        with suppress(OSError), socket.socket() as probe:
            await asyncio.to_thread(probe.bind, (address, 0))
            return address
        return await own_address(address)

    def access(self, site: Site) -> CloudAccess:
        return open_site(self._runtime.directory.committed, self._runtime.vault, site)

    def as_used(self, access: CloudAccess) -> CloudAccess:
        """The controller never logs in to a user's host."""
        return self.open(access).access_from_inside() if access.cloud.type == "ssh" else access

    def at(self, site: Site) -> Provider:
        """One for each site, until its cloud or credential changes."""
        access, old = self.as_used(self.access(site)), self._providers.get(site)
        if not old or old.access != access:
            self._providers[site] = self.open(access)
            if old:
                self._runtime.spawn(self._retire(old), "close provider")
        return self._providers[site]

    def of(self, model: Model) -> Provider:
        if model.suspended:
            raise Refused("the model is suspended")
        return self.at(model.site)

    @asynccontextmanager
    async def maker_of(self, model: HostedModel, machine: Machine) -> AsyncIterator[Provider]:
        """The model's provider; or for a container, perhaps its host's LXD, through the host's agent."""
        provider = self.of(model.record)
        if in_lxd(model.records, machine):
            from covey_controller.containers import lxd_on

            async with lxd_on(model, machine.host, provider.access.cloud) as lxd:
                yield lxd
        else:
            yield provider

    async def agent_config(self, model: HostedModel, machine: Machine) -> AgentConfig:
        """A user's own host has its own route to the controller, which its containers share."""
        host, address = model.records.get(Machine, machine.host) or machine, model.record.controller_address
        if host.instance and host.role == "manual":
            address = await self.at(model.record.site).address_for(host.instance.address)
            await self._runtime.listen_on(address)
        settings, doors = self._runtime.settings, self._runtime.doors
        return settings.agent_config(model.uuid, machine.id, machine.creation, address, doors)

    async def install_script(self, agent: AgentConfig, awaited: bool) -> str:
        from covey_providers.runtimes import agent_runtime
        from covey_providers.user_data import install_script

        async with self._packing:
            if not self._agent or not self._agent.exists():
                self._agent = await asyncio.to_thread(agent_runtime)
        download = f"{agent.addresses[0].rpartition(':')[0]}:{self._runtime.settings.download_port}"
        return install_script(agent, download, self._agent.name, awaited)

    async def close(self) -> None:
        await asyncio.gather(
            *(provider.close() for provider in self._providers.values()), return_exceptions=True
        )

    async def _retire(self, provider: Provider) -> None:
        try:
            await asyncio.sleep(_LINGER_SECONDS)  # calls may still be under way
        finally:
            await provider.close()
