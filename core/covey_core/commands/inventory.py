"""The nodes that a user declares, for services to select."""

from collections.abc import Iterable

from msgspec.structs import replace

from covey_core import limits
from covey_core.errors import Invalid, Refused, abridge
from covey_core.names import check_name
from covey_core.records import InventoryNode, Machine, StackResource
from covey_core.reports.inventory import MACHINE_PREFIX, is_on_offer, users_of
from covey_core.state import Transaction


def add_inventory(tx: Transaction, nodes: Iterable[InventoryNode]) -> None:
    """One that is there already is replaced, and keeps its machine unless it is given another."""
    for node in nodes:
        if check_name("inventory node", node.id).startswith(MACHINE_PREFIX) or not node.types:
            raise Invalid(
                f'"{node.id}" cannot be an inventory node: {MACHINE_PREFIX}N names the model\'s machines'
            )
        old = tx.get(InventoryNode, node.id) or node
        machine = node.machine or old.machine
        if machine != old.machine and old.machine:
            _check_unused(tx, node.id, "be bound to another machine")
        if node.machine and not any(one.id == node.id for one in tx.find(InventoryNode, "machine", machine)):
            _check_free(tx, node.id, tx.need(Machine, machine))
        tx.put(replace(node, machine=machine))
        if node.capabilities != old.capabilities and not node.capabilities.keys() >= _claimed(tx, node.id):
            _check_unused(tx, node.id, "lose a capability")
    if tx.count(InventoryNode) > limits.INVENTORY_NODES:
        raise Refused(f"a model's inventory is limited to {limits.INVENTORY_NODES} nodes")


def remove_inventory(tx: Transaction, names: Iterable[str]) -> None:
    for name in dict.fromkeys(names):
        if name.startswith(MACHINE_PREFIX):
            raise Refused(f'"{name}" is one of the model\'s machines; use remove-machine')
        _check_unused(tx, tx.need(InventoryNode, name).id, "be removed")
        tx.drop(InventoryNode, name)


def _check_free(tx: Transaction, name: str, machine: Machine) -> None:
    """Two nodes on one machine would each offer all of its capacity."""
    if not is_on_offer(machine):
        raise Refused(f"machine {machine.id} is the controller's or a stack's own, or is being removed")
    for other in tx.find(InventoryNode, "machine", machine.id):
        raise Refused(f'machine {machine.id} is bound to "{other.id}" already')
    if users := sorted({one.stack for one in tx.find(StackResource, "borrows", machine.id)}):
        raise Refused(f'"{name}" cannot be bound to machine {machine.id} while {abridge(users)} uses that')


def _claimed(tx: Transaction, name: str) -> set[str]:
    return {key.rpartition(".")[0] for one in tx.find(StackResource, "uses", name) for key in one.claims}


def _check_unused(tx: Transaction, name: str, what: str) -> None:
    if users := users_of(tx, name):
        raise Refused(
            f'"{name}" cannot {what} while a stack uses it; change or remove {abridge(users)} first'
        )
