"""A controller's nodes. On a cloud, each is the machine of that number in the admin model."""

from collections.abc import Sequence

from msgspec.structs import replace

from covey_core.cloud import Instance
from covey_core.commands import removal
from covey_core.commands.counters import take_number
from covey_core.documents.nodes import NodeInfo
from covey_core.errors import Refused
from covey_core.records import Machine
from covey_core.state import Transaction


def next_number(directory: Transaction, founders: int) -> int:
    return founders + take_number(directory, "node")


def add_machine(tx: Transaction, creation: str) -> int:
    number = take_number(tx, "machine")
    tx.put(Machine(id=str(number), creation=creation, since=tx.now, role="controller"))
    return number


def house(tx: Transaction, creation: str, instance: Instance) -> None:
    for machine in tx.all(Machine):
        if machine.role == "controller" and machine.creation == creation:
            tx.put(replace(machine, instance=instance))


def remove_machine(tx: Transaction, id: str) -> None:
    if (machine := tx.get(Machine, id)) and machine.role == "controller":
        tx.put(replace(machine, role=""))
        removal.remove_machines(tx, [id], force=True)


def check_dispensable(nodes: Sequence[NodeInfo], number: int) -> None:
    rest = [node for node in nodes if node.number != number]
    if not rest:
        raise Refused(f"node {number} is the controller's last; use destroy-controller")
    voters = [
        node.database in ("primary", "secondary") for node in rest if node.database not in ("", "absent")
    ]
    if not any(node.is_healthy for node in rest) or (voters and 2 * sum(voters) <= len(voters)):
        ailing = ", ".join(str(node.number) for node in rest if not node.is_healthy)
        raise Refused(
            f"without node {number}, too few healthy nodes would be left; first mend or remove node {ailing}"
        )
