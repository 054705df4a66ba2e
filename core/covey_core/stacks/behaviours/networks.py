"""Security groups, ports and floating addresses, on a cloud's one network."""

from collections.abc import Iterator
from ipaddress import ip_network
from typing import Any, NamedTuple

from covey_core.cloud import Ingress, Instance
from covey_core.errors import Invalid, Refused
from covey_core.ports import PortRange
from covey_core.stacks import settings
from covey_core.stacks.behaviours.servers import SERVERS, instance_of
from covey_core.stacks.parts import LATER, Behaviour, Part, behaviour

_GROUPS = "OS::Neutron::SecurityGroup", "AWS::EC2::SecurityGroup"
_PORT, _FLOATING, _ASSOCIATION = (
    "OS::Neutron::Port",
    "OS::Neutron::FloatingIP",
    "OS::Neutron::FloatingIPAssociation",
)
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
        if instance := instance_of(other):
            for group in _groups_of(other):
                members.get(group.id, []).append(f"{instance.address}/32")
    found = {
        Ingress(p, cidr)
        for rule in rules
        for p in rule.ports
        for cidr in members.get(rule.group, [rule.cidr])
    }
    return tuple(sorted(found))


def _groups_of(server: Part) -> Iterator[Part]:
    ports = (server.run.find(server, id, "port", [_PORT]) for id in server.data.get("ports", ()))
    for holder in (server, *ports):
        for name in holder.data.get("groups", ()):
            if name != settings.DEFAULT:
                yield _group(holder, name)


def _group(user: Part, reference: str) -> Part:
    named = () if user.run.has(reference) else user.run.of_type(*_GROUPS)
    reference = next((one.id for one in named if one.properties.get("name") == reference), reference)
    return user.run.claim(user, reference, "security group", _GROUPS)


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


@behaviour(_PORT)
class Port(Behaviour):
    """It stands for a server's own interface, so it has an address only once that server runs."""

    def step(self, part: Part) -> None:
        given = part.properties
        name = given["network"]
        for subnet in filter(None, (one["subnet"] for one in given["fixed_ips"] or ())):
            part.remark(f'its address is on the cloud\'s own network, and not in a subnet "{subnet}"')
        settings.look_up("network", name, settings.networks(part.run.config["network-map"]))
        part.data |= {"network": name, "groups": given.get("security_groups") or []}

    def attribute(self, part: Part, name: str) -> Any:
        if name not in ("fixed_ips", "mac_address"):
            return {"network_id": part.data["network"], "status": "ACTIVE"}.get(
                name, part.properties.get(name)
            )
        instance = _instance_behind(part, part.id)
        address, mac = (instance.address, instance.mac) if instance else (LATER, LATER)
        return mac if name == "mac_address" else [{"ip_address": address, "subnet_id": part.data["network"]}]


@behaviour(_FLOATING)
class FloatingIp(Behaviour):
    """It stands for the address at which its server is reached, which the cloud gives when it makes that."""

    def step(self, part: Part) -> None:
        if port := part.properties.get("port_id"):
            part.run.claim(part, port, "port", [_PORT])
        part.remark(
            "no address is allocated: it is its server's public one (see allocate-public-ip), or else its own"
        )

    def attribute(self, part: Part, name: str) -> Any:
        ties = (
            one.properties
            for one in part.run.of_type(_ASSOCIATION)
            if one.properties["floatingip_id"] == part.id
        )
        port = next((tie["port_id"] for tie in ties), part.properties.get("port_id") or "")
        if not name.endswith("_ip_address"):
            return port if name == "port_id" else part.properties["floating_network"]
        instance = _instance_behind(part, port)
        return (
            LATER if not instance else instance.address if name.startswith("fixed") else instance.reachable_at
        )


@behaviour(_ASSOCIATION)
class Association(Behaviour):
    def step(self, part: Part) -> None:
        part.run.claim(part, part.properties["floatingip_id"], "floating address", [_FLOATING])
        part.run.claim(part, part.properties["port_id"], "port", [_PORT])
