"""Taking up a controller's records when the world has moved on: from a backup, or at a new address."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from covey_core.cloud import CONTROLLER_TAG, MOVE_TAG, Instance, Resource
from covey_core.commands import nodes
from covey_core.records import Controller, Counter, Machine, Model, ModelEntry
from covey_core.state import Records, Transaction

_RELATIONS_SINCE = 10_000


def freeze(directory: Transaction) -> None:
    directory.put(replace(directory.only(Controller), restored=True))
    for entry in directory.all(ModelEntry):
        directory.put(replace(entry, dormant="restored"))


def doubt(records: Records, controller: str, resources: Iterable[Resource], callers: Collection[str]) -> str:
    """Why the model may not be this controller's any more. `callers` are machines whose agents have come."""
    if records.only(Model).is_controller:
        return ""  # it never moves
    holders = {(one.tags.get(CONTROLLER_TAG), one.tags.get(MOVE_TAG)) for one in resources}
    if others := {bound_for or holder for holder, bound_for in holders} - {controller, None}:
        return f"it has moved, or was moving, to controller {min(map(str, others))}"
    # A move takes a user's own hosts along at once, so one that calls here has not moved.
    if holders or any(machine.role == "manual" and machine.id in callers for machine in records.all(Machine)):
        return ""
    return "its cloud holds nothing that shows whether it has since moved or been destroyed"


def revive(directory: Transaction, tx: Transaction, addresses: tuple[str, ...]) -> None:
    tx.put(model := replace(tx.only(Model), restored=True))
    directory.put(replace(directory.need(ModelEntry, model.id), dormant=""))
    if addresses:
        tx.put(replace(model, controller_address=addresses[0], host_addresses=addresses[1:]))
    for machine in tx.all(Machine):
        tx.put(replace(machine, astray="readdressed"))
    if counter := tx.get(Counter, "relation"):  # agents remember relations that the backup does not
        tx.put(replace(counter, next=counter.next + _RELATIONS_SINCE))


def rehouse(tx: Transaction, creation: str, instance: Instance) -> None:
    """The controller's new machine, which is machine 0, takes the place of all its old ones."""
    for machine in tx.all(Machine):
        if machine.id != "0":
            nodes.remove_machine(tx, machine.id)
    first = tx.get(Machine, "0") or Machine(id="0", creation="", since=tx.now)
    if first.creation != creation:
        fresh = replace(first, role="controller", dying=False, forced=False, public_key="", problem="")
        tx.put(replace(fresh, creation=creation, instance=instance))


def follow_address(tx: Transaction, former: str, address: str) -> None:
    """For a controller whose own address has changed."""
    for model in (
        model for model in tx.all(Model) if former in (model.controller_address, *model.host_addresses)
    ):
        own, *hosts = (
            address if one == former else one for one in (model.controller_address, *model.host_addresses)
        )
        tx.put(replace(model, controller_address=own, host_addresses=tuple(hosts)))
        for machine in tx.all(Machine):
            tx.put(replace(machine, astray="readdressed"))
