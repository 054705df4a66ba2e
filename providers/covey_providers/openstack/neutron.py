"""Security groups and floating addresses, which carry their tags in their descriptions."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from ipaddress import ip_network
from typing import Any, NamedTuple

from covey_core.cloud import Ingress, NetworkFacts, Resource, lasting
from covey_core.errors import NotFound
from covey_providers.openstack import choices, marks
from covey_providers.openstack.api import Api, Conflict


class Rule(NamedTuple):
    """An ingress rule, in Neutron's own fields."""

    ethertype: str
    protocol: str | None = None
    port_range_min: int | None = None
    port_range_max: int | None = None
    remote_ip_prefix: str | None = None
    remote_group_id: str | None = None


class Marked:
    """One kind of Neutron's resources."""

    kind: str
    _path: str
    _key: str

    def __init__(self, api: Api) -> None:
        self._api, self._neutron = api, api.neutron

    async def resources(self) -> list[Resource]:
        return [self._resource(one) for one in await self._list()]

    async def delete(self, resource: Resource) -> None:
        await self._if_unchanged(resource, "DELETE")

    async def retag(self, resource: Resource, tags: Mapping[str, str]) -> None:
        await self._if_unchanged(resource, "PUT", json={self._key: {"description": marks.description(tags)}})

    async def _if_unchanged(self, resource: Resource, method: str, **options: Any) -> None:
        path = f"{self._path}/{resource.id}"
        with suppress(NotFound):
            if self._resource((await self._neutron.get(path))[self._key]) == resource:
                await self._neutron.call(method, path, **options)

    async def _list(self, **query: str) -> list[Any]:
        project = await self._api.project()
        try:
            return await self._neutron.all(self._path, f"{self._key}s", project_id=project, **query)
        except NotFound:
            if self._key in ("router", "floatingip"):  # a cloud may have no such thing
                return []
            raise

    async def _exactly(self, tags: Mapping[str, str]) -> list[Any]:
        """Oldest first."""
        ours = (one for one in await self._list() if lasting(marks.in_description(one)) == lasting(tags))
        return sorted(ours, key=lambda one: (one["created_at"], one["id"]))

    async def _ensure(self, tags: Mapping[str, str], **fields: Any) -> Any:
        """The one with just these tags. Duplicates, which lost replies leave, go unless they are in use."""
        if not (found := await self._exactly(tags)):
            request = {self._key: fields | {"description": marks.description(tags)}}
            made = (await self._neutron.call("POST", self._path, json=request))[self._key]
            found = await self._exactly(tags) or [made]
        for duplicate in found[1:]:
            with suppress(Conflict):
                await self.delete(self._resource(duplicate))
        return found[0]

    async def _amend(self, found: Any, **fields: Any) -> Any:
        """Sends only what differs, since Neutron refuses even to repeat a field that cannot change."""
        if changes := {key: value for key, value in fields.items() if found.get(key) != value}:
            path = f"{self._path}/{found['id']}"
            return (await self._neutron.call("PUT", path, json={self._key: changes}))[self._key]
        return found

    def _resource(self, found: Any) -> Resource:
        return Resource(self.kind, found["id"], marks.in_description(found))


class Groups(Marked):
    kind, _path, _key = "security-group", "/security-groups", "security_group"

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self._sharing = asyncio.Lock()

    async def shared(self, tags: Mapping[str, str], name: str) -> str:
        """A group whose members reach each other freely."""
        async with self._sharing:
            group = await self._ensure(tags, name=name)
            await self._set(group, {Rule(kind, remote_group_id=group["id"]) for kind in ("IPv4", "IPv6")})
        return str(group["id"])

    async def own(self, tags: Mapping[str, str], name: str) -> str:
        """A group with no openings, whatever the cloud puts in new ones."""
        group = await self._ensure(tags, name=name)
        await self._set(group, set())
        return str(group["id"])

    async def set_ingress(self, tags: Mapping[str, str], rules: Iterable[Ingress]) -> None:
        if not (groups := await self._exactly(tags)):
            raise NotFound("the machine's security group is gone from the cloud; replace the machine")
        wanted = set(map(_rule_for, rules))
        for group in groups:  # of duplicates, any may be the one in use
            await self._set(group, wanted)

    async def _set(self, group: Any, wanted: set[Rule]) -> None:
        """Closes first, so that a full quota leaves no port open."""
        present = {
            one["id"]: Rule(*(one[field] for field in Rule._fields))
            for one in group["security_group_rules"]
            if one["direction"] == "ingress"
        }
        for id, rule in present.items():
            if rule not in wanted:
                with suppress(NotFound):
                    await self._neutron.call("DELETE", f"/security-group-rules/{id}")
        for rule in wanted - set(present.values()):
            request = rule._asdict() | {"direction": "ingress", "security_group_id": group["id"]}
            try:
                await self._neutron.call(
                    "POST", "/security-group-rules", json={"security_group_rule": request}
                )
            except Conflict as error:
                if "already exists" not in str(error):
                    raise


class FloatingAddresses(Marked):
    kind, _path, _key = "floating-ip", "/floatingips", "floatingip"

    async def give(self, tags: Mapping[str, str], network: str, port: str) -> None:
        found = await self._ensure(tags, floating_network_id=network, port_id=port)
        await self._amend(found, port_id=port)  # it may have been made for a server that has since failed

    async def set(self, tags: Mapping[str, str], fields: Mapping[str, Any]) -> NetworkFacts:
        network = await choices.external_network(self._api, fields["network"])
        found = await self._amend(
            await self._ensure(tags, floating_network_id=network), port_id=fields["port_id"]
        )
        return NetworkFacts(found["id"], {found["floating_ip_address"]: ""})

    async def of(self, port: str) -> str:
        return next((one["floating_ip_address"] for one in await self._list(port_id=port)), "")


def _rule_for(ingress: Ingress) -> Rule:
    """In the form in which Neutron gives it back."""
    source, ports = ip_network(ingress.cidr, strict=False), ingress.ports
    rule = Rule(f"IPv{source.version}", ports.protocol, remote_ip_prefix=str(source))
    if ports.protocol == "icmp":
        return rule._replace(protocol="icmp" if source.version == 4 else "ipv6-icmp")
    if (ports.first, ports.last) == (1, 65535):
        return rule
    return rule._replace(port_range_min=ports.first, port_range_max=ports.last)
