"""Removing things. A thing is first marked dying, and goes once nothing holds it.

Units hold relations, applications, machines and their principals; relations hold applications. Each
function that lets go of something collects it in the same transaction, so no clean-up is ever left queued.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from covey_core.commands import secrets, storage
from covey_core.commands.leadership import hand_over
from covey_core.commands.tasks import finish_task
from covey_core.crossing import FAREWELL_SECONDS
from covey_core.errors import Refused, abridge
from covey_core.names import application_of
from covey_core.records import (
    Application,
    ApplicationStatus,
    Bag,
    Charm,
    InventoryNode,
    LeaderSettings,
    Leadership,
    Machine,
    Model,
    Relation,
    Stack,
    StackResource,
    Storage,
    Task,
    Unit,
    UnitState,
    UnitStatus,
    Verdict,
    bag_id,
)
from covey_core.records.offers import Admission, Inbound, Offer, Outbound, Saas
from covey_core.state import Transaction


def remove_applications(
    tx: Transaction, names: Iterable[str], force: bool, destroy_storage: bool = False
) -> None:
    for name in dict.fromkeys(names):
        if tx.get(Saas, name):
            raise Refused(f'"{name}" is an offer of another model; use remove-saas')
        application = tx.need(Application, name)
        for offer in tx.find(Offer, "application", application.id):
            end_offer(tx, offer, force or tx.only(Model).dying)
        tx.put(replace(application, dying=True))
        if destroy_storage and (stack := tx.get(Stack, name)) and stack.private:
            tx.put(replace(stack, discards=True))
        _end_units(tx, tx.find(Unit, "application", application.id), force, destroy_storage)
        for relation in tx.find(Relation, "applications", application.id):
            end_relation(tx, relation.id, force)
        _collect_application(tx, application.id)


def end_offer(tx: Transaction, offer: Offer, with_relations: bool) -> None:
    connections = tx.find(Inbound, "offer", offer.id)
    if connections and not with_relations:
        raise Refused(
            f'offer "{offer.id}" of {offer.application} has {len(connections)} relation(s); '
            "remove those first (see `offers`), or add --force"
        )
    for inbound in connections:
        end_relation(tx, inbound.id, force=False)
    for admission in tx.find(Admission, "offer", offer.id):
        tx.drop(Admission, admission.id)
    tx.put(replace(offer, dying=True))


def remove_saas(tx: Transaction, names: Iterable[str], force: bool) -> None:
    for saas in {name: tx.need(Saas, name) for name in names}.values():
        tx.put(replace(saas, dying=True))
        for relation in tx.find(Relation, "applications", saas.id):
            end_relation(tx, relation.id, force)
        for outbound in tx.find(Outbound, "saas", saas.id):
            _end_outbound(tx, outbound, force)
        _collect_saas(tx, saas.id)


def _end_outbound(tx: Transaction, outbound: Outbound, force: bool) -> None:
    deadline = tx.now + FAREWELL_SECONDS if force or tx.only(Model).dying else None
    tx.put(replace(outbound, ended=True, deadline=outbound.deadline or deadline))


def forget_outbound(tx: Transaction, id: str) -> None:
    """Once the far side knows that the relation has ended, or cannot be told."""
    if outbound := tx.get(Outbound, id):
        tx.drop(Outbound, id)
        if tx.get(Relation, id):
            end_relation(tx, id, force=False)
        _collect_saas(tx, outbound.saas)


def remove_units(tx: Transaction, names: Iterable[str], force: bool, destroy_storage: bool = False) -> None:
    units = [tx.need(Unit, name) for name in names]
    for unit in units:
        if unit.principal and not (force and unit.dying):
            raise Refused(
                f"{unit.id} is a subordinate: it goes with {unit.principal}, or with their relation"
            )
    _end_units(tx, units, force, destroy_storage)


def _end_units(tx: Transaction, units: list[Unit], force: bool, destroy_storage: bool = False) -> None:
    beside = [subordinate for unit in units for subordinate in tx.find(Unit, "principal", unit.id)]
    doomed = {unit.id: unit for unit in (*units, *beside)}.values()
    for unit in doomed:
        tx.put(replace(unit, dying=True))
        for held in tx.find(Storage, "unit", unit.id) if destroy_storage else ():
            tx.put(replace(held, fate="destroy"))
    # Last to first, so that leadership does not pass through every unit on the way out.
    for unit in reversed(doomed):
        never_ran = not tx.need(Machine, unit.machine).public_key
        if force or never_ran:
            delete_unit(tx, unit, resigned=never_ran)


def remove_machines(tx: Transaction, ids: Iterable[str], force: bool) -> None:
    named = {id: tx.need(Machine, id) for id in ids}
    for id in named:
        if named[id].role == "controller":
            raise Refused(f"the controller runs on machine {id}; use destroy-controller")
        if named[id].stack and not force:
            raise Refused(
                f'machine {id} is the server "{named[id].stack}"; change that stack, or add --force'
            )
        containers = tx.find(Machine, "host", id)
        units = [
            unit for machine in (named[id], *containers) for unit in tx.find(Unit, "machine", machine.id)
        ]
        borrowers = (one for m in (named[id], *containers) for one in tx.find(StackResource, "borrows", m.id))
        hosted = [
            *sorted({f"stack {one.stack}" for one in borrowers}),
            *(unit.id for unit in units),
            *(c.id for c in containers if not c.dying and c.id not in named),
        ]
        if hosted and not force:
            raise Refused(
                f"cannot remove machine {id}: it hosts {abridge(hosted)}; remove those first, or add --force"
            )
        host = tx.get(Machine, named[id].host)
        _end_units(tx, units, force)
        for machine in (named[id], *containers):
            tx.put(replace(machine, dying=True, forced=force))
            _let_volumes_go(tx, machine.id)
        if host:
            tx.put(host)  # it was not asked for, so it stays even if it is left empty


def end_relation(tx: Transaction, id: str, force: bool) -> None:
    relation = replace(tx.need(Relation, id), dying=True)
    tx.put(relation)
    if relation.principal:
        _end_unneeded_subordinates(tx, relation.principal, relation.far(relation.principal).application)
    tx.drop(Inbound, id)
    if outbound := tx.get(Outbound, id):
        _end_outbound(tx, outbound, force)
    # Another model's units hold nothing here, so that neither side ever waits for the other's hooks.
    for bag in tx.find(Bag, "member_of", id):
        if force or application_of(bag.owner) == relation.remote:
            tx.put(replace(bag, in_scope=False))
    _collect_relation(tx, id)


def _end_unneeded_subordinates(tx: Transaction, principal: str, subordinate: str) -> None:
    if all(r.dying or r.principal != principal for r in tx.find(Relation, "applications", subordinate)):
        units = tx.find(Unit, "application", subordinate)
        _end_units(tx, [unit for unit in units if application_of(unit.principal) == principal], force=False)


def leave_relation(tx: Transaction, id: str, unit: str) -> None:
    if bag := tx.get(Bag, bag_id(id, unit)):
        tx.put(replace(bag, in_scope=False))
        _collect_relation(tx, id)


def delete_unit(tx: Transaction, unit: Unit, resigned: bool) -> None:
    """`resigned` says that the unit runs no hook, so that a successor need not wait."""
    for relation in tx.find(Relation, "applications", unit.application):
        leave_relation(tx, relation.id, unit.id)
    for kind in (Unit, UnitStatus, UnitState, Verdict):
        tx.drop(kind, unit.id)
    for task in tx.find(Task, "open_on", unit.machine):
        if task.unit == unit.id:
            finish_task(tx, task.id, "aborted", "the unit was removed")
    for held in tx.find(Storage, "unit", unit.id):
        storage.let_go(tx, held.id)
    secrets.forget_holder(tx, unit.id)
    leadership = tx.get(Leadership, unit.application)
    if resigned and leadership and leadership.unit == unit.id:
        hand_over(tx, leadership, None)
    release_machine(tx, unit.machine)
    _collect_application(tx, unit.application)


def release_machine(tx: Transaction, id: str) -> None:
    """A machine goes with its last unit or container. The provisioner then destroys its instance."""
    if not tx.has(Unit, "machine", id) and all(guest.dying for guest in tx.find(Machine, "host", id)):
        machine = tx.need(Machine, id)
        is_stocked = tx.has(StackResource, "borrows", id) or tx.has(InventoryNode, "machine", id)
        is_held = (
            machine.role == "manual" or machine.stack or is_stocked
        )  # until the user, or a stack, says so
        if machine.role == "controller" or (is_held and not tx.only(Model).dying):
            return
        tx.put(replace(machine, dying=True))
        _let_volumes_go(tx, id)
        if machine.host:
            release_machine(tx, machine.host)


def _let_volumes_go(tx: Transaction, machine: str) -> None:
    for held in tx.find(Storage, "machine", machine):
        if held.stack:
            storage.let_go(tx, held.id)


def collect_charm(tx: Transaction, sha256: str) -> None:
    if not tx.has(Application, "charm", sha256):
        tx.drop(Charm, sha256)


def _collect_relation(tx: Transaction, id: str) -> None:
    relation = tx.need(Relation, id)
    if not relation.dying or tx.has(Bag, "member_of", id):
        return
    tx.drop(Relation, id)
    secrets.forget_relation(tx, id)
    for bag in tx.find(Bag, "relation", id):
        tx.drop(Bag, bag.id)
    for application in relation.applications:
        _collect_application(tx, application)
    _collect_saas(tx, relation.remote)


def _collect_saas(tx: Transaction, name: str) -> None:
    saas = tx.get(Saas, name)
    if saas and saas.dying and not (tx.has(Relation, "applications", name) or tx.has(Outbound, "saas", name)):
        tx.drop(Saas, name)


def _collect_application(tx: Transaction, name: str) -> None:
    application = tx.get(Application, name)
    if not application or not application.dying:
        return
    if tx.has(Unit, "application", name) or tx.has(Relation, "applications", name):
        return
    for kind in (Application, ApplicationStatus, Leadership, LeaderSettings):
        tx.drop(kind, name)
    secrets.forget_holder(tx, name)
    collect_charm(tx, application.charm)
