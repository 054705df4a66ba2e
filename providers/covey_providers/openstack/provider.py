"""OpenStack. Each machine is a server in two security groups: its model's and its own."""

import asyncio
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from covey_core.charm import Base
from covey_core.cloud import (
    CONTROLLER_TAG,
    MODEL_TAG,
    CloudAccess,
    Ingress,
    Instance,
    NetworkFacts,
    NetworkKind,
    Resource,
    lasting,
)
from covey_core.errors import NotFound, Refused
from covey_core.options import coerce
from covey_providers.contract import DEFAULT_BASE, MachineSpec, Provider
from covey_providers.libraries import host_architecture
from covey_providers.openstack import choices
from covey_providers.openstack.api import Api
from covey_providers.openstack.networks import Networks, Ports, Routers, Subnets
from covey_providers.openstack.neutron import FloatingAddresses, Groups, Marked
from covey_providers.openstack.servers import Servers, resource_of
from covey_providers.openstack.volumes import Volumes

_PUBLIC = "allocate-public-ip"
_FIRST_PORT = "first_port"
_APPLIED = (_PUBLIC, "arch", "cores", "image-id", "instance-type", "mem", "root-disk", "zones")


class OpenStackProvider(Provider):
    auth_types = {
        "userpass": ("username", "password"),
        "application-credential": ("application-credential-id", "application-credential-secret"),
    }
    config_keys = ("network", "external-network", _PUBLIC)
    pools = {"cinder": ("filesystem", "block")}
    deleted_first = ("machine", FloatingAddresses.kind, Ports.kind, Subnets.kind)

    def __init__(self, access: CloudAccess) -> None:
        super().__init__(access)
        self._public_by_default = coerce(_PUBLIC, "boolean", access.cloud.config.get(_PUBLIC, "false"))
        self._api = api = Api(access)
        self._servers, self._groups, self._floating = Servers(api), Groups(api), FloatingAddresses(api)
        self._volumes = Volumes(api)
        self._ports, networks, subnets, routers = Ports(api), Networks(api), Subnets(api), Routers(api)
        self._others: list[Marked | Volumes] = [self._groups, self._floating, self._volumes, self._ports]
        self._others += networks, subnets, routers
        self._kinds: dict[str, Servers | Marked | Volumes] = {one.kind: one for one in self._others}
        self._kinds["machine"] = self._servers
        self._setters = {
            one.kind: one.set for one in (networks, subnets, routers, self._ports, self._floating)
        }
        self._setters["router-interface"] = self._ports.set_interface

    async def attach(self, controller: str) -> str:
        await self._api.nova.get("/limits")  # which also proves the region, and that Nova is new enough
        return await self.address_for(urlsplit(self.access.endpoint).hostname or "")

    async def close(self) -> None:
        self._api.close()

    async def start_machine(self, spec: MachineSpec) -> Instance:
        is_public = spec.constraints.get(_PUBLIC, self._public_by_default)
        outside = await choices.external_network(self._api) if is_public else ""
        if found := await self._servers.carrying(lasting(spec.tags)):
            known = found[0]["id"]
        else:
            known = await self._servers.create(spec.tags, await self._request_for(spec))
        server = await self._servers.settle(lasting(spec.tags), known)
        port, _ = await self._port_of(server)
        if not port:
            raise Refused(f"server {server['id']} has no IPv4 address; give its network an IPv4 subnet")
        if outside:
            await self._floating.give(spec.tags, outside, port["id"])
        return replace(await self._instance(server), remark=spec.remark(_APPLIED))

    async def describe(self, instance: str) -> Instance:
        server = None
        with suppress(NotFound):
            server = await self._servers.get(instance)
        if not server or server["status"] in ("DELETED", "SOFT_DELETED"):
            raise NotFound(f"instance {instance} is gone from the cloud")
        return await self._instance(server)

    async def resources(self, tags: Mapping[str, str]) -> list[Resource]:
        found = list(map(resource_of, await self._servers.carrying(tags)))
        for listing in await asyncio.gather(*(kind.resources() for kind in self._others)):
            found += listing
        return [resource for resource in found if resource.carries(tags)]

    async def delete(self, resource: Resource) -> None:
        if resource.kind == Groups.kind:
            await self._ports.leave(resource)
        await self._kinds[resource.kind].delete(resource)

    async def retag(self, resource: Resource, tags: Mapping[str, str]) -> None:
        await self._kinds[resource.kind].retag(resource, tags)

    async def set_ingress(self, tags: Mapping[str, str], instance: str, rules: Sequence[Ingress]) -> None:
        await self._groups.set_ingress(tags, rules)

    async def set_network_object(
        self, tags: Mapping[str, str], kind: NetworkKind, fields: Mapping[str, Any]
    ) -> NetworkFacts:
        return await self._setters[kind](tags, fields)

    async def create_volume(self, tags: Mapping[str, str], pool: str, size: int, instance: Instance) -> str:
        return await self._volumes.create(tags, size, instance.zone)

    async def attach_volume(self, volume: str, instance: str) -> str:
        return await self._volumes.attach(volume, instance)

    async def zone_of(self, volume: str) -> str:
        zone = (await self._api.cinder.get(f"/volumes/{volume}"))["volume"]["availability_zone"]
        return zone if zone in await choices.zones(self._api) else ""  # Cinder's zones need not be Nova's

    async def detach_volume(self, volume: str) -> None:
        await self._volumes.detach(volume)

    async def release(self, volume: Resource) -> None:
        await self.retag(volume, {})

    async def _request_for(self, spec: MachineSpec) -> dict[str, Any]:
        """Makes the groups last, so that a machine that cannot be had leaves nothing."""
        api, wanted, base = self._api, spec.constraints, spec.base or DEFAULT_BASE
        image = await choices.image(api, base, wanted)
        arch = choices.architecture_of(image) or wanted.get("arch") or host_architecture()
        if wanted.get("arch") not in (None, arch):
            raise Refused(f"image {image['id']} is for {arch}, not {wanted['arch']}; choose another image-id")
        request = {
            "name": spec.hostname,
            "imageRef": image["id"],
            "flavorRef": await choices.flavor(api, image, wanted),
            "networks": [{"port": id} for id in spec.ports] or [{"uuid": await choices.network(api)}],
            "user_data": b64encode(spec.user_data.encode()).decode(),
            # The server may outlive its image.
            "metadata": {
                "os_distro": image.get("os_distro", base.name),
                "os_version": image.get("os_version", base.channel),
                "arch": arch,
            }
            | ({_FIRST_PORT: spec.ports[0]} if spec.ports else {}),
        }
        if isinstance(zones := wanted.get("zones"), list):
            request["availability_zone"] = await choices.zone(api, zones)
        model = {key: value for key, value in spec.tags.items() if key in (CONTROLLER_TAG, MODEL_TAG)}
        groups = (
            await self._groups.shared(model, spec.hostname.rpartition("-")[0] or spec.hostname),
            await self._groups.own(spec.tags, spec.hostname),
        )
        for port in spec.ports:
            await self._ports.join(port, groups)
        return request | {"security_groups": [{"name": id} for id in groups]}  # Nova takes ids as names

    async def _port_of(self, server: Any) -> tuple[Any, Any]:
        """Its first port with an IPv4 address, and that address. Nova's own copy of these can lag."""
        ports = await self._api.neutron.all("/ports", "ports", device_id=server["id"])
        first = server["metadata"].get(_FIRST_PORT)
        for port in sorted(ports, key=lambda one: (one["id"] != first, one["created_at"])):
            for fixed in port["fixed_ips"]:
                if ip_address(fixed["ip_address"]).version == 4:
                    return port, fixed
        return {}, {}

    async def _instance(self, server: Any) -> Instance:
        port, fixed = await self._port_of(server)
        subnets = await self._api.neutron.all("/subnets", "subnets", id=fixed["subnet_id"]) if port else []
        facts = server["metadata"]
        return Instance(
            id=server["id"],
            kind="virtual-machine",
            hostname=server["name"],
            address=fixed.get("ip_address", ""),
            cidr=subnets[0]["cidr"] if subnets else "",
            interface="",  # only the guest knows its name
            mac=port.get("mac_address", ""),
            base=Base(facts.get("os_distro", "unknown"), facts.get("os_version", "unknown")),
            arch=facts.get("arch", host_architecture()),
            cores=server["flavor"]["vcpus"],
            public_address=await self._floating.of(port["id"]) if port else "",
            zone=server["OS-EXT-AZ:availability_zone"],
        )
