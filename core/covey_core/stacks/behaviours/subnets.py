"""A stack's own networks, their subnets, and the routers between them."""

from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import Any

from covey_core.cloud import NetworkKind
from covey_core.commands.networks import declare
from covey_core.errors import Denied, Invalid
from covey_core.records import NetworkObject
from covey_core.stacks.behaviours import wiring
from covey_core.stacks.behaviours.servers import await_cloud
from covey_core.stacks.behaviours.wiring import INTERFACE, NET, ROUTER, SUBNET, cloud_id, name_of, object_of
from covey_core.stacks.parts import Behaviour, Part, behaviour


class Wired(Behaviour):
    """A type for which the cloud holds a network object."""

    def make(self, part: Part, type: NetworkKind, fields: dict[str, Any], *uses: Part) -> None:
        self.arrive(part, declare(part.tx, part.id, type, fields, tuple(one.id for one in uses)))

    def arrive(self, part: Part, one: NetworkObject | None) -> None:
        if part.record.retained and part.run.stack.private:
            raise Denied(f"a charm's stack cannot retain a {part.record.type}, which no quota would count")
        await_cloud(part, one)
        part.amend(physical=cloud_id(part))

    def delete(self, part: Part) -> None:
        if not part.is_kept:  # else it stays, until its model goes
            wiring.release(part, [part.id])

    def attribute(self, part: Part, name: str) -> Any:
        return name_of(part) if name == "name" else part.properties.get(name)


@behaviour(NET)
class Net(Wired):
    def usage(self, part: Part) -> dict[str, int]:
        return {"networks": 1}

    def step(self, part: Part) -> None:
        self.make(part, "network", {"name": name_of(part)})

    def settle(self, part: Part) -> None:
        """For ports that name no subnet, and so may be visited before any."""
        subnets = [one.id for one in part.run.of_type(SUBNET) if one.properties["network"] == part.id]
        part.data |= {"subnets": subnets, "attempt": part.run.stack.attempt}


@behaviour(SUBNET)
class Subnet(Wired):
    replaced_by = ("network", "cidr", "ip_version")

    def step(self, part: Part) -> None:
        net = part.run.claim(part, part.properties["network"], "network", [NET])
        fields = _subnet(part) | {"network_id": cloud_id(net)}

        def overlaps(other: NetworkObject) -> bool:
            return net.id in other.uses and ip_network(other.fields["cidr"]).overlaps(
                ip_network(fields["cidr"])
            )

        if not object_of(part):
            wiring.check_unheld(part, "subnet", "range of addresses", overlaps)
        self.make(part, "subnet", fields, net)

    def attribute(self, part: Part, name: str) -> Any:
        return part.properties["network"] if name == "network_id" else _subnet(part)[name]


def _subnet(part: Part) -> dict[str, Any]:
    """With the defaults spelt out, so that dropping a property, or rolling back, restores them."""
    given = part.properties
    if not given["cidr"]:
        raise Invalid('property "cidr" is required, since subnet pools are not supported')
    cidr = ip_network(given["cidr"], strict=False)
    if cidr.version != given["ip_version"] or cidr.num_addresses < 4:
        raise Invalid(f'property "cidr": it must hold at least four IPv{given["ip_version"]} addresses')
    gateway = str(cidr[1]) if given["gateway_ip"] is None else given["gateway_ip"]
    try:
        usual = _pools(cidr, int(ip_address(gateway)) - int(cidr[0]) if gateway else 0)
    except ValueError:
        raise Invalid('property "gateway_ip": it must be an address, or empty for none') from None
    return {name: given[name] for name in ("ip_version", "enable_dhcp", "dns_nameservers")} | {
        "name": name_of(part),
        "cidr": str(cidr),
        "gateway_ip": gateway or None,
        "allocation_pools": given["allocation_pools"] or usual,
    }


def _pools(cidr: IPv4Network | IPv6Network, gateway: int) -> list[dict[str, str]]:
    last = cidr.num_addresses - 2
    spans = (1, min(gateway - 1, last)), (max(gateway + 1, 1), last)
    return [{"start": str(cidr[start]), "end": str(cidr[end])} for start, end in spans if start <= end]


@behaviour(ROUTER)
class Router(Wired):
    def usage(self, part: Part) -> dict[str, int]:
        return {"routers": 1}

    def step(self, part: Part) -> None:
        gateway = part.properties["external_gateway_info"]
        outside = wiring.mapped(part, gateway["network"], external=True) if gateway else None
        self.make(part, "router", {"name": name_of(part), "network": outside})


@behaviour(INTERFACE)
class Interface(Wired):
    replaced_by = ("router", "subnet")

    def step(self, part: Part) -> None:
        router = part.run.claim(part, part.properties["router"], "router", [ROUTER])
        subnet = part.run.claim(part, part.properties["subnet"], "subnet", [SUBNET])
        if not _subnet(subnet)["gateway_ip"]:
            raise Invalid(f'the subnet "{subnet.path}" has no gateway_ip for a router to take')
        if not object_of(part):
            wiring.check_unheld(
                part, "router-interface", "subnet's gateway", lambda one: subnet.id in one.uses
            )
        fields = {"name": name_of(part), "router_id": cloud_id(router), "subnet_id": cloud_id(subnet)}
        self.make(part, "router-interface", fields, router, subnet)
