"""Networks, subnets, routers and ports that Covey makes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from covey_core.cloud import NetworkFacts, Resource
from covey_core.errors import NotFound
from covey_providers.openstack import choices, marks
from covey_providers.openstack.neutron import Marked


class Networks(Marked):
    kind, _path, _key = "network", "/networks", "network"

    async def set(self, tags: Mapping[str, str], fields: Mapping[str, Any]) -> NetworkFacts:
        return NetworkFacts((await self._amend(await self._ensure(tags, **fields), **fields))["id"])


class Subnets(Networks):
    kind, _path, _key = "subnet", "/subnets", "subnet"


class Routers(Marked):
    kind, _path, _key = "router", "/routers", "router"

    async def set(self, tags: Mapping[str, str], fields: Mapping[str, Any]) -> NetworkFacts:
        named = fields["network"]
        outside = None if named is None else await choices.external_network(self._api, named)
        router = await self._amend(await self._ensure(tags, name=fields["name"]), name=fields["name"])
        if (router["external_gateway_info"] or {}).get("network_id") != outside:
            await self._amend(router, external_gateway_info={"network_id": outside} if outside else {})
        return NetworkFacts(router["id"])


class Ports(Marked):
    kind, _path, _key = "port", "/ports", "port"

    async def set(self, tags: Mapping[str, str], fields: Mapping[str, Any]) -> NetworkFacts:
        """It is in no security group until a machine takes it."""
        network = fields.get("network_id") or await choices.network(self._api, fields["network"])
        fixed = [await self._fixed_ip(network, **one) for one in fields["fixed_ips"] if any(one.values())]
        request: dict[str, Any] = {"network_id": network, "security_groups": []}
        request |= {"fixed_ips": fixed} if fixed else {}  # an empty list would ask for no address
        port = await self._amend(
            await self._ensure(tags, **request, name=fields["name"]), name=fields["name"]
        )
        addresses = {one["ip_address"]: one["subnet_id"] for one in port["fixed_ips"]}
        return NetworkFacts(port["id"], addresses, port["mac_address"])

    async def set_interface(self, tags: Mapping[str, str], fields: Mapping[str, Any]) -> NetworkFacts:
        """By a port of our own, since the one that Neutron would make for a subnet has no marks."""
        subnet = (await self._neutron.get(f"/subnets/{fields['subnet_id']}"))["subnet"]
        port = await self._ensure(
            tags,
            name=fields["name"],
            network_id=subnet["network_id"],
            fixed_ips=[{"subnet_id": subnet["id"], "ip_address": subnet["gateway_ip"]}],
            security_groups=[],
        )
        if port["device_id"] != fields["router_id"]:
            path = f"/routers/{fields['router_id']}/add_router_interface"
            await self._neutron.call("PUT", path, json={"port_id": port["id"]})
        return NetworkFacts(port["id"])

    async def join(self, port: str, groups: Sequence[str]) -> None:
        """Nova gives a server's groups only to the ports that it makes itself."""
        await self._amend({"id": port}, security_groups=groups)

    async def leave(self, group: Resource) -> None:
        """A port may outlive its machine, and would keep that machine's group in use."""
        for port in await self._list():
            if group.id in port["security_groups"] and not port["device_id"] and marks.in_description(port):
                with suppress(NotFound):
                    await self.join(port["id"], [id for id in port["security_groups"] if id != group.id])

    async def delete(self, resource: Resource) -> None:
        with suppress(NotFound):
            port = (await self._neutron.get(f"/ports/{resource.id}"))["port"]
            if port["device_owner"].startswith("network:") and self._resource(port) == resource:
                path = f"/routers/{port['device_id']}/remove_router_interface"
                await self._neutron.call("PUT", path, json={"port_id": port["id"]})
        await super().delete(resource)

    async def _fixed_ip(self, network: str, subnet: str, ip_address: str) -> dict[str, str]:
        fixed = {"subnet_id": subnet and await choices.subnet(self._api, network, subnet)}
        return {key: value for key, value in (fixed | {"ip_address": ip_address}).items() if value}
