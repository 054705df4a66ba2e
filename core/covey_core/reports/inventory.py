"""The inventory as services see it: declared nodes and other machines, with what agents report."""

import re
from collections import Counter
from typing import Any

from msgspec.structs import replace

from covey_core.documents.stacks import InventoryInfo
from covey_core.records import InventoryNode, Machine, StackResource
from covey_core.records.services import Capability
from covey_core.state import Records

MACHINE_PREFIX = "machine-"
ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}
_DIGITS = re.compile(r"\d+")


def _normative(*names: str) -> Capability:
    return Capability(tuple(f"tosca.capabilities.{name}" for name in (*names, "Root")))


_COMPUTE = InventoryNode(
    id="",
    types=("tosca.nodes.Compute", "tosca.nodes.Abstract.Compute", "tosca.nodes.Root"),
    capabilities={
        "feature": _normative("Node"),
        "host": _normative("Compute", "Container"),
        "endpoint": _normative("Endpoint.Admin", "Endpoint"),
        "os": _normative("OperatingSystem"),
        "scalable": _normative("Scalable"),
        "binding": _normative("network.Bindable", "Node"),
    },
    requirements=("dependency", "local_storage"),
)


def is_on_offer(machine: Machine) -> bool:
    return not (machine.dying or machine.stack or machine.role == "controller")


def inventory(records: Records) -> list[InventoryNode]:
    """By name, with numbers in their own order."""
    own = (_as_node(records, machine) for machine in records.all(Machine))
    nodes = [_live(records, node) for node in (*records.all(InventoryNode), *filter(None, own))]
    return sorted(nodes, key=lambda node: _DIGITS.sub(lambda digits: digits[0].zfill(12), node.id))


def inventory_node(records: Records, name: str) -> InventoryNode | None:
    machine = records.get(Machine, name.removeprefix(MACHINE_PREFIX).replace("-", "/"))
    node = (
        _as_node(records, machine)
        if machine and name.startswith(MACHINE_PREFIX)
        else records.get(InventoryNode, name)
    )
    return node and _live(records, node)


def users_of(records: Records, name: str) -> list[str]:
    return sorted({one.stack for one in records.find(StackResource, "uses", name)})


def claimed(records: Records, name: str) -> Counter[str]:
    total = Counter[str]()
    for one in records.find(StackResource, "uses", name):
        total.update(one.claims)
    return total


def listing(records: Records) -> dict[str, InventoryInfo]:
    return {
        node.id: InventoryInfo(
            node.types[0],
            node.machine,
            node.properties,
            node.attributes,
            {name: one.values for name, one in node.capabilities.items()},
            users_of(records, node.id),
            dict(claimed(records, node.id)),
        )
        for node in inventory(records)
    }


def facts_of(machine: Machine) -> dict[str, dict[str, Any]]:
    """Values by capability, with the node's own attributes under no name."""
    found: dict[str, dict[str, Any]] = {"": {}, "host": {}, "os": {}, "endpoint": {}}
    if has := machine.hardware:
        ram, disk = f"{has.ram} B", f"{has.disk} B"
        found[""] |= {"cores": has.cores, "ram": ram, "disk": disk}
        found["host"] = {"num_cpus": has.cores, "mem_size": ram, "disk_size": disk}
    if instance := machine.instance:
        found[""] |= {"private_address": instance.address, "public_address": instance.reachable_at}
        found["endpoint"] = {"ip_address": instance.address}
        found["os"] = {
            "type": "linux",
            "architecture": ARCHITECTURES.get(instance.arch, instance.arch),
            "distribution": instance.base.name,
            "version": instance.base.channel,
        }
    return found


def _as_node(records: Records, machine: Machine) -> InventoryNode | None:
    if not (is_on_offer(machine) and machine.hardware) or records.has(InventoryNode, "machine", machine.id):
        return None
    return replace(_COMPUTE, id=MACHINE_PREFIX + machine.id.replace("/", "-"), machine=machine.id)


def _live(records: Records, node: InventoryNode) -> InventoryNode:
    """What a node declares stands; its machine fills in the rest."""
    if not node.machine:
        return node
    if not (machine := records.get(Machine, node.machine)) or machine.dying:
        return replace(node, machine="")
    facts = facts_of(machine)
    capabilities = {
        name: replace(one, values=facts.get(name, {}) | one.values) for name, one in node.capabilities.items()
    }
    own = {name: value for name, value in facts[""].items() if name not in node.properties}
    return replace(node, attributes=own | node.attributes, capabilities=capabilities)
