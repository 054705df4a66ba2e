"""Security groups, ports and floating addresses.

On a cloud without networks, the last two stand for a server's own interface and address.
"""

from collections.abc import Collection, Iterator
from ipaddress import ip_network
from typing import Any, NamedTuple

from covey_core.cloud import Ingress, Instance
from covey_core.commands.networks import declare
from covey_core.errors import Invalid, Refused
from covey_core.ports import PortRange
from covey_core.records import NetworkObject
from covey_core.stacks import settings
from covey_core.stacks.behaviours import wiring
from covey_core.stacks.behaviours.servers import SERVERS, addresses_of, await_cloud, awaited, instance_of
from covey_core.stacks.behaviours.subnets import Wired
from covey_core.stacks.behaviours.wiring import ASSOCIATION, FLOATING, PORT, SUBNET, cloud_id, object_of
from covey_core.stacks.parts import LATER, Behaviour, Part, Pending, behaviour

_GROUPS = "OS::Neutron::SecurityGroup", "AWS::EC2::SecurityGroup"
_PROTOCOLS = {"6": "tcp", "17": "udp", "1": "icmp"}
_ANY = (None, "", "-1", "any")


class Rule(NamedTuple):
    ports: tuple[PortRange, ...]
    cidr: str = ""
    group: str = ""

    def __str__(self) -> str:
        return f"{', '.join(map(str, self.ports))} from {self.cidr or 'a group'}"


def openings_of(server: Part) -> tuple[Ingress, ...]:
    rules = [rule for group in _groups_of(server) for rule in _rules(group)]
    members: dict[str, list[str]] = {rule.group: [] for rule in rules if rule.group}
    for other in server.run.of_type(*SERVERS) if members else ():
        for address in addresses_of(other):
            for group in _groups_of(other):
                members.get(group.id, []).append(str(ip_network(address)))
    found = {
        Ingress(p, cidr)
        for rule in rules
        for p in rule.ports
        for cidr in members.get(rule.group, [rule.cidr])
    }
    return tuple(sorted(found))


def _groups_of(server: Part) -> Iterator[Part]:
    ports = (server.run.find(server, id, "port", [PORT]) for id in server.data.get("ports", ()))
    for holder in (server, *ports):
        for name in holder.data.get("groups", ()):
            if name != settings.DEFAULT:
                yield _group(holder, name)


def _group(user: Part, reference: str) -> Part:
    named = None if user.run.has(reference) else user.run.named(user, reference, *_GROUPS)
    return named or user.run.claim(user, reference, "security group", _GROUPS)


def _rules(group: Part) -> list[Rule]:
    behaviour = group.behaviour
    assert isinstance(behaviour, SecurityGroup)
    return [_rule(group, one) for one in behaviour.rules(group) if one.get("direction") != "egress"]


def _rule(group: Part, given: dict[str, Any]) -> Rule:
    protocol = str(given.get("protocol") or "").lower()
    protocol = _PROTOCOLS.get(protocol, protocol)
    if protocol not in (*_ANY, *_PROTOCOLS.values()):
        raise Refused(f'a rule cannot have the protocol "{protocol}"; choose from tcp, udp, icmp')
    first, last = (given.get(f"port_range_{end}") for end in ("min", "max"))
    first, last = max(int(first or 1), 1), int(last) if last not in (*_ANY, -1) else 65535
    protocols = _PROTOCOLS.values() if protocol in _ANY else [protocol]
    ports = tuple(PortRange.parse("icmp" if one == "icmp" else f"{first}-{last}/{one}") for one in protocols)
    if given.get("remote_mode") == "remote_group_id":
        return Rule(ports, group=_group(group, given.get("remote_group_id") or group.id).id)
    everywhere = "::/0" if given.get("ethertype") == "IPv6" else "0.0.0.0/0"
    cidr = given.get("remote_ip_prefix") or everywhere
    try:
        return Rule(ports, str(ip_network(everywhere if LATER in cidr else cidr, strict=False)))
    except ValueError:
        raise Invalid(f'"{cidr:.60}" is not a network, such as 10.0.0.0/8') from None


@behaviour("OS::Neutron::SecurityGroup")
class SecurityGroup(Behaviour):
    def rules(self, part: Part) -> list[dict[str, Any]]:
        return part.properties.get("rules") or []

    def step(self, part: Part) -> None:
        model, rules = part.run.model, _rules(part)
        for rule in () if model.has_firewall else rules:
            part.remark(f"not enforced, as {model.cloud} has no firewall and lets all in: {rule}")
        if len(rules) < len(self.rules(part)):
            part.remark("not enforced: its egress rules, since machines may connect anywhere")


@behaviour("AWS::EC2::SecurityGroup")
class Ec2SecurityGroup(SecurityGroup):
    def rules(self, part: Part) -> list[dict[str, Any]]:
        return [
            {
                "direction": direction.lower(),
                "protocol": one.get("IpProtocol"),
                "port_range_min": one.get("FromPort"),
                "port_range_max": one.get("ToPort"),
                "remote_ip_prefix": one.get("CidrIp"),
                "remote_group_id": (
                    group := one.get("SourceSecurityGroupId") or one.get("SourceSecurityGroupName")
                ),
                "remote_mode": group and "remote_group_id",
            }
            for direction in ("Ingress", "Egress")
            for one in part.properties.get(f"SecurityGroup{direction}") or ()
        ]


def _instance_behind(part: Part, port: str) -> Instance | None:
    for server in part.run.of_type(*SERVERS):
        if port in server.data.get("ports", ()) and (instance := instance_of(server)):
            return instance
    part.later("a server to use its port; on this cloud, only a running server has an address")
    return None


@behaviour(PORT)
class Port(Wired):
    def must_replace(self, part: Part, properties: dict[str, Any], changed: Collection[str]) -> bool:
        return part.run.model.has_networks and ("network" in changed or "fixed_ips" in changed)

    def usage(self, part: Part) -> dict[str, int]:
        return {"ports": int(part.run.model.has_networks)}

    def step(self, part: Part) -> None:
        given = part.properties
        part.data |= {"network": given["network"], "groups": given.get("security_groups") or []}
        if part.run.model.has_networks:
            self.arrive(part, wiring.plug(part, part.id, given["network"], given["fixed_ips"] or ()))
            return
        for subnet in filter(None, (one["subnet"] for one in given["fixed_ips"] or ())):
            part.remark(f'its address is on the cloud\'s own network, and not in a subnet "{subnet}"')
        wiring.mapped(part, given["network"])

    def settle(self, part: Part) -> None:
        wiring.keep_route(part, [part.id])

    def attribute(self, part: Part, name: str) -> Any:
        if name not in ("fixed_ips", "mac_address"):
            return part.data["network"] if name == "network_id" else part.properties.get(name)
        if not (port := object_of(part)):
            instance = _instance_behind(part, part.id)
            address, mac = (instance.address, instance.mac) if instance else (awaited(part),) * 2
            listed = [{"ip_address": address, "subnet_id": part.data["network"]}]
        else:
            own = {
                cloud_id(part.run.find(part, id, "subnet", [SUBNET])): id
                for id in port.uses[1:]
                if part.run.has(id)
            }
            mac = port.facts.mac if port.facts else part.later("its port")
            listed = [
                {"ip_address": address, "subnet_id": own.get(subnet, subnet)}
                for address, subnet in wiring.addresses_of(part, part.id).items()
            ]
        return mac if name == "mac_address" else listed


def floating_address(user: Part, port: str) -> str:
    found = (object_of(one) for one in user.run.of_type(FLOATING) if _port_of(one) == port)
    return next((address for one in found if one and one.facts for address in one.facts.addresses), "")


def _port_of(floating: Part) -> str:
    ties = (one.properties for one in floating.run.of_type(ASSOCIATION))
    tied = (tie["port_id"] for tie in ties if tie["floatingip_id"] == floating.id)
    return str(next(tied, floating.properties.get("port_id") or ""))


def _point(floating: Part, network: str, port: Part | None) -> NetworkObject:
    """A port has one floating address, so one that is being replaced must let go."""
    tx = floating.tx
    for other in tx.find(NetworkObject, "uses", port.id) if port else ():
        if other.id != floating.id:
            declare(tx, other.id, other.type, other.fields | {"port_id": None})
    fields = {"network": network, "port_id": cloud_id(port) if port else None}
    return declare(tx, floating.id, "floating-ip", fields, (port.id,) if port else ())


@behaviour(FLOATING)
class FloatingIp(Wired):
    def must_replace(self, part: Part, properties: dict[str, Any], changed: Collection[str]) -> bool:
        return part.run.model.has_networks and "floating_network" in changed

    def usage(self, part: Part) -> dict[str, int]:
        return {"floating-ips": int(part.run.model.has_networks)}

    def step(self, part: Part) -> None:
        given = part.properties
        port = part.run.claim(part, given["port_id"], "port", [PORT]) if given["port_id"] else None
        if not part.run.model.has_networks:
            part.remark(
                "no address is allocated: it is its server's public one (see allocate-public-ip), "
                "or else its own"
            )
        elif port or not part.data.get("association"):  # else that says where it leads, and waits for it
            part.data["association"] = ""
            network = wiring.mapped(part, given["floating_network"], external=True)
            self.arrive(part, _point(part, network, port))

    def settle(self, part: Part) -> None:
        if not part.run.model.has_networks:
            return
        ties = [one for one in part.run.of_type(ASSOCIATION) if one.properties["floatingip_id"] == part.id]
        if len(ties) + bool(part.properties["port_id"]) > 1:
            raise Refused(f'"{part.path}" is given to more than one port')
        for other in part.run.of_type(FLOATING) if (port := _port_of(part)) else ():
            if other is not part and _port_of(other) == port:
                raise Refused(f'"{part.path}" and "{other.path}" are given to the same port')

    def attribute(self, part: Part, name: str) -> Any:
        port, is_fixed = _port_of(part), name.startswith("fixed")
        if not name.endswith("_ip_address"):
            return port if name == "port_id" else part.properties["floating_network"]
        if part.run.model.has_networks:
            id = port if is_fixed else part.id
            return (
                next((one for one in wiring.addresses_of(part, id) if ":" not in one), None) if id else None
            )
        if not (instance := _instance_behind(part, port)):
            return awaited(part.run.find(part, port, "port", [PORT])) if port else LATER
        return instance.address if is_fixed else instance.reachable_at


@behaviour(ASSOCIATION)
class Association(Behaviour):
    replaced_by = ("floatingip_id",)

    def step(self, part: Part) -> None:
        floating = part.run.claim(part, part.properties["floatingip_id"], "floating address", [FLOATING])
        port = part.run.claim(part, part.properties["port_id"], "port", [PORT])
        if one := object_of(floating):
            floating.data["association"] = part.id
            await_cloud(part, _point(floating, one.fields["network"], port))

    def delete(self, part: Part) -> None:
        one = part.tx.get(NetworkObject, part.properties["floatingip_id"])
        if not one or one.type != "floating-ip" or not part.run.has(one.id):
            return
        floating = part.run.find(part, one.id, "floating address", [FLOATING])
        if floating.data.get("association") == part.id:
            if not (one := _point(floating, one.fields["network"], None)).settled and not one.dying:
                raise Pending(
                    f"{part.path} waits for its address to leave its port"
                    + (one.problem and f": {one.problem}")
                )
            floating.data["association"] = ""
