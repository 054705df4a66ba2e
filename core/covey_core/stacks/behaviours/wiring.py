"""What servers, ports and networks share on a cloud that has networks: each is a `NetworkObject`."""

from collections.abc import Callable, Iterator, Sequence
from ipaddress import ip_address, ip_network
from typing import Any

from msgspec.structs import replace

from covey_core.cloud import NetworkKind
from covey_core.commands import networks
from covey_core.errors import Invalid, Refused
from covey_core.records import NetworkObject
from covey_core.stacks import settings
from covey_core.stacks.parts import BEHAVIOURS, Part, Pending

NET, SUBNET, ROUTER, INTERFACE, PORT, FLOATING, ASSOCIATION = (
    f"OS::Neutron::{name}"
    for name in ("Net", "Subnet", "Router", "RouterInterface", "Port", "FloatingIP", "FloatingIPAssociation")
)


def object_of(part: Part) -> NetworkObject | None:
    return part.tx.get(NetworkObject, part.id)


def cloud_id(part: Part) -> str:
    """Empty only in a plan."""
    return one.facts.id if (one := object_of(part)) and one.facts else ""


def name_of(part: Part) -> str:
    return str(part.properties.get("name") or part.label.replace("/", "-"))


def addresses_of(part: Part, port: str) -> dict[str, str]:
    """Each with the cloud's id of its subnet."""
    one = part.tx.get(NetworkObject, port)
    return one.facts.addresses if one and one.facts else {part.later("its port"): ""}


def mapped(part: Part, name: str, external: bool = False) -> str:
    """The cloud's own name for a network that is not the stack's. Empty for its usual one."""
    run = part.run
    # Machines get the usual network anyway, but a way to the outside is the operator's to give a charm.
    known = settings.networks(run.config["network-map"], only_given=external and run.stack.private)
    found = settings.look_up("network", name, known)
    if found != settings.DEFAULT and not run.model.has_networks:
        raise Refused(
            f'network-map gives "{found}" for "{name}", but {run.model.cloud} has only its own network, '
            f'which is "{settings.DEFAULT}"'
        )
    return "" if found == settings.DEFAULT else found


def network_of(user: Part, entry: dict[str, Any]) -> str:
    """What an entry of a server's `networks` is on."""
    if entry.get("port"):
        if others := [name for name in ("subnet", "fixed_ip") if entry.get(name)]:
            raise Invalid(f'"{others[0]}" cannot go with "port"; put it in the port\'s fixed_ips')
        return str(user.run.claim(user, entry["port"], "port", [PORT]).data["network"])
    if entry.get("subnet") and not entry.get("network"):
        return str(user.run.claim(user, entry["subnet"], "subnet", [SUBNET]).properties["network"])
    return str(entry.get("network") or settings.DEFAULT)


def plug(user: Part, id: str, network: str, fixed_ips: Sequence[dict[str, Any]]) -> NetworkObject | None:
    """A port, which keeps the addresses that it was made with. None while it has no subnet to be in."""
    run, name = user.run, {"name": name_of(user)}
    net = run.claim(user, network, "network", [NET]) if run.has(network) else None
    if port := user.tx.get(NetworkObject, id):
        return networks.declare(user.tx, id, "port", port.fields | name, port.uses)
    fields: dict[str, Any]
    if net:
        placed = list(_placed(user, net, fixed_ips))
        subnets = [subnet for subnet, _ in placed if subnet and cloud_id(subnet)]
        if not user.tx.is_trial and (not placed or len(subnets) < len(placed)):
            return None
        asked = [(cloud_id(subnet) if subnet else "", address) for subnet, address in placed]
        fields, uses = {"network_id": cloud_id(net)}, (net.id, *(one.id for one, _ in placed if one))
    else:
        asked = [(one.get("subnet") or "", one.get("ip_address") or "") for one in fixed_ips]
        if any(run.has(subnet) for subnet, _ in asked):
            raise Invalid("its subnet is not on its network")
        fields, uses = {"network": mapped(user, network)}, ()
    fields["fixed_ips"] = [{"subnet": subnet, "ip_address": address} for subnet, address in asked]
    _check_free(user, fields, uses)
    return networks.declare(user.tx, id, "port", fields | name, uses)


def keep_route(user: Part, ports: Sequence[str]) -> bool:
    """Has what leads out from the ports outlast their user. Returns whether anything does."""
    run, is_routed = user.run, False
    for port in filter(None, (user.tx.get(NetworkObject, id) for id in ports)):
        net, *subnets = port.uses or ("",)
        subnets = subnets or [one.id for one in run.of_type(SUBNET) if one.properties["network"] == net]
        joints = [one for one in run.of_type(INTERFACE) if one.properties["subnet"] in subnets]
        user.amend(requires=tuple(sorted({*user.record.requires, *subnets, *(one.id for one in joints)})))
        routers = (run.find(user, one.properties["router"], "router", [ROUTER]) for one in joints)
        is_routed |= not net or any(one.properties["external_gateway_info"] for one in routers)
    return is_routed


def check_unheld(user: Part, type: NetworkKind, what: str, holds: Callable[[NetworkObject], object]) -> None:
    """For what the cloud will give to only one of the stack's objects at a time."""
    for other in user.tx.all(NetworkObject):
        owner = other.id.partition("/")[0]
        if other.type == type and not other.dying and user.run.has(owner) and holds(other):
            path = user.run.find(user, owner, type, BEHAVIOURS).path
            raise Refused(
                f'its {what} is held by "{path}", and what is replaced stays until the change has '
                "succeeded; choose another, or drop that first"
            )


def release(part: Part, ids: Sequence[str]) -> None:
    """Raises `Pending` until they are gone. What a staying machine still uses goes after that does."""
    found = [replace(one, dying=True) for id in ids if (one := part.tx.get(NetworkObject, id))]
    for one in found:
        part.tx.put(one)
    for one in found:
        if not networks.lingers(part.tx, one):
            raise Pending(
                f"{part.path} waits for its {one.type} to be removed" + (one.problem and f": {one.problem}")
            )


def _placed(user: Part, net: Part, fixed_ips: Sequence[dict[str, Any]]) -> Iterator[tuple[Part | None, str]]:
    """Each address with its subnet, which is named here so that none that is on its way out is chosen."""
    run = user.run
    current = net.data.get("subnets", ()) if net.data.get("attempt") == run.stack.attempt else ()
    subnets = sorted(
        (run.find(user, id, "subnet", [SUBNET]) for id in current),
        key=lambda one: one.properties["ip_version"],
    )
    if not fixed_ips:
        yield from {one.properties["ip_version"]: (one, "") for one in reversed(subnets)}.values()
    for fixed in fixed_ips:
        address = fixed.get("ip_address") or ""
        own = [run.claim(user, fixed["subnet"], "subnet", [SUBNET])] if fixed.get("subnet") else []
        fitting = (
            one
            for one in own or subnets
            if one.properties["network"] == net.id
            and (not address or ip_address(address) in ip_network(one.properties["cidr"], strict=False))
        )
        if not (subnet := next(fitting, None)) and own:
            raise Invalid("its subnet is not on its network, or does not hold its address")
        yield subnet, address


def _check_free(user: Part, fields: dict[str, Any], uses: tuple[str, ...]) -> None:
    def claims(fields: dict[str, Any], uses: tuple[str, ...]) -> set[object]:
        asked = filter(None, (one["ip_address"] for one in fields["fixed_ips"]))
        return {(uses[:1], fields.get("network"), address) for address in asked}

    if own := claims(fields, uses):
        check_unheld(user, "port", "fixed address", lambda other: own & claims(other.fields, other.uses))
