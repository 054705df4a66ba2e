"""Tools for addresses and ports."""

from typing import Any

from covey_agent.hooks.context import HookContext
from covey_agent.tools.relations import chosen_relation
from covey_agent.tools.tool import Arguments, Usage, tool
from covey_core.errors import Invalid, NotFound, Refused
from covey_core.lookups import addresses_in, check_ports
from covey_core.ports import OpenPort, PortRange
from covey_core.records import Relation, UnitStatus


@tool("unit-get", "private-address|public-address", prints="smart")
async def unit_get(context: HookContext, arguments: Arguments) -> str:
    (setting,) = arguments.positional(1, 1)
    if setting not in ("private-address", "public-address"):
        raise Usage(f'unknown setting "{setting}"')
    return context.instance.reachable_at if setting == "public-address" else context.instance.address


@tool(
    "network-get",
    "BINDING",
    "relation,r= bind-address ingress-address egress-subnets primary-address",
    prints="smart",
)
async def network_get(context: HookContext, arguments: Arguments) -> Any:
    (binding,) = arguments.positional(1, 1)
    relation = None
    if "relation" in arguments.values or (context.hook and context.hook.endpoint == binding != ""):
        relation = context.view.get(Relation, chosen_relation(context, arguments)[0])
    if binding not in context.charm.meta.bindings:
        raise NotFound(f'no network config found for binding "{binding}"')
    instance = context.instance
    address, (ingress, egress) = instance.address, addresses_in(relation, instance)
    special = {"egress-subnets": egress, "ingress-address": ingress}
    selected = {flag: special.get(flag, address) for flag in arguments.switches}
    if selected:
        return selected if len(selected) > 1 else selected.popitem()[1]
    bound = {"hostname": "", "value": address, "cidr": instance.cidr}
    interface: dict[str, Any] = {
        "mac-address": instance.mac,
        "interface-name": instance.interface,
        "addresses": [bound],
    }
    if arguments.values["format"] != "json":
        bound["address"] = address
        interface |= {"macaddress": instance.mac, "interfacename": instance.interface}
    return {"bind-addresses": [interface], "egress-subnets": egress, "ingress-addresses": [ingress]}


@tool("open-port", "PORT[-PORT][/PROTOCOL]|icmp", "endpoints=")
async def open_port(context: HookContext, arguments: Arguments) -> None:
    ports, opened = _named_ports(context, arguments, "open"), _opened(context)
    check_ports(context.view, context.unit, ports)
    context.writes.ports = tuple(sorted(opened | ports))


@tool("close-port", "PORT[-PORT][/PROTOCOL]|icmp", "endpoints=")
async def close_port(context: HookContext, arguments: Arguments) -> None:
    ports, opened = _named_ports(context, arguments, "close"), _opened(context)
    closing = next(iter(ports)).range
    if OpenPort(closing) in ports:
        opened = {port for port in opened if port.range != closing}
    elif OpenPort(closing) in opened:  # open for all, so it stays open for the rest
        opened = (opened - {OpenPort(closing)}) | {
            OpenPort(closing, name) for name in context.charm.meta.bindings
        }
    context.writes.ports = tuple(sorted(opened - ports))


@tool("opened-ports", "", "endpoints", prints="smart")
async def opened_ports(context: HookContext, arguments: Arguments) -> list[str]:
    arguments.positional(0, 0)
    endpoints: dict[PortRange, list[str]] = {}
    for port in sorted(_opened(context)):
        endpoints.setdefault(port.range, []).append(port.endpoint)
    if "endpoints" not in arguments.switches:
        return list(map(str, endpoints))
    return [f"{ports} ({'*' if '*' in names else ','.join(names)})" for ports, names in endpoints.items()]


def _opened(context: HookContext) -> set[OpenPort]:
    pending = context.writes.ports
    return set(context.view.need(UnitStatus, context.unit.id).ports if pending is None else pending)


def _named_ports(context: HookContext, arguments: Arguments, verb: str) -> set[OpenPort]:
    try:
        ports = PortRange.parse(arguments.positional(1, 1)[0])
    except Invalid as error:
        raise Usage(str(error)) from None
    names = [name.strip() for name in arguments.values.get("endpoints", "").split(",") if name.strip()]
    for name in set(names) - context.charm.meta.bindings:
        raise NotFound(f'cannot {verb} {ports}: endpoint "{name}" not found')
    for port in _opened(context):
        if port.range != ports and port.range.overlaps(ports):
            raise Refused(f"cannot {verb} {ports}: it conflicts with {port.range}, which this unit has open")
    return {OpenPort(ports, name) for name in names or ["*"]}
