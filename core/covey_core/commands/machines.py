"""Adding machines, and recording what their cloud and agent report."""

from collections.abc import Mapping

from msgspec.structs import replace

from covey_core.charm import Base
from covey_core.cloud import Hardware, Ingress, Instance
from covey_core.commands.counters import check_count, take_number
from covey_core.commands.models import check_accepts_workloads
from covey_core.commands.tasks import finish_task
from covey_core.constraints import Constraint, merged
from covey_core.containers import needs_lxd
from covey_core.directives import Placement
from covey_core.errors import Denied, Invalid, Refused
from covey_core.records import InventoryNode, Machine, Model, Task
from covey_core.state import Transaction


def add_machines(
    tx: Transaction,
    count: int,
    force: bool = False,
    placement: str = "new",
    base: Base | None = None,
    constraints: Mapping[str, Constraint] = {},
) -> list[str]:
    check_accepts_workloads(tx, force)
    check_count("machines", count)
    where = Placement.parse(placement)
    if where.machine and not where.container:
        raise Invalid(
            f"machine {placement} cannot be added again; for a container on it, say lxd:{placement}"
        )
    return [place(tx, where, base, constraints) for _ in range(count)]


def place(
    tx: Transaction, placement: Placement, base: Base | None, constraints: Mapping[str, Constraint]
) -> str:
    """The machine that the placement names, made if need be."""
    if placement.application:
        raise Invalid(
            f'placement "{placement.application}" is not supported: name a machine, as in 3 or lxd:3'
        )
    if placement.machine and tx.need(Machine, placement.machine).dying:
        raise Refused(f"cannot use machine {placement.machine}: it is being removed")
    if placement.container == "kvm" and needs_lxd(tx, placement.machine):
        raise Refused("kvm is not supported here; use lxd for a container")
    if not placement.machine and not tx.only(Model).makes_machines:
        raise Refused("this cloud makes no machines; use `add-machine ssh:user@host`, and then --to")
    has = tx.need(Machine, placement.machine).base if placement.machine and not placement.container else None
    if has and base and has != base:
        raise Refused(f"machine {placement.machine} has the base {has}, not {base}")
    host = placement.machine or new_machine(tx, base, constraints)
    return (
        new_machine(tx, base, constraints, f"{host}/{placement.container}/") if placement.container else host
    )


def new_machine(
    tx: Transaction, base: Base | None, constraints: Mapping[str, Constraint], prefix: str = ""
) -> str:
    id = f"{prefix}{take_number(tx, f'{prefix}machine')}"
    constraints = merged(tx.only(Model).constraints, constraints)
    tx.put(Machine(id=id, creation=tx.new_id(), since=tx.now, base=base, constraints=constraints))
    return id


def add_manual_machine(tx: Transaction, creation: str, instance: Instance, force: bool) -> str:
    check_accepts_workloads(tx, force)
    id = new_machine(tx, None, {})
    tx.put(replace(tx.need(Machine, id), creation=creation, instance=instance, role="manual", constraints={}))
    return id


def record_ingress(tx: Transaction, id: str, ingress: tuple[Ingress, ...] | None) -> None:
    if machine := tx.get(Machine, id):
        tx.put(replace(machine, ingress=ingress, problem=machine.problem if ingress is None else ""))


def record_instance(tx: Transaction, id: str, instance: Instance) -> None:
    machine = tx.need(Machine, id)
    if machine.instance != instance or machine.problem:
        tx.put(replace(machine, instance=instance, problem="", since=tx.now))


def record_hardware(tx: Transaction, id: str, hardware: Hardware) -> None:
    if machine := tx.get(Machine, id):
        tx.put(replace(machine, hardware=hardware))


def record_growth(tx: Transaction, id: str, growth: Mapping[str, int]) -> None:
    if machine := tx.get(Machine, id):
        left = {} if machine.growth == growth else machine.growth
        tx.put(replace(machine, growth=left, constraints=merged(machine.constraints, growth)))


def record_problem(tx: Transaction, id: str, problem: str) -> None:
    if machine := tx.get(Machine, id):
        tx.put(replace(machine, problem=problem, since=tx.now))


def enrol(tx: Transaction, id: str, public_key: str, has_token: bool) -> None:
    """The token binds one key to the machine, once. After that only the key counts."""
    machine = tx.get(Machine, id)
    if not machine or not (machine.public_key == public_key or (has_token and not machine.public_key)):
        raise Denied("permission denied")
    tx.put(replace(machine, public_key=public_key))


def forget_machine(tx: Transaction, id: str) -> None:
    """For a machine whose instance is destroyed."""
    for task in tx.find(Task, "open_on", id):
        finish_task(tx, task.id, "aborted", "the machine was removed")
    for node in tx.find(InventoryNode, "machine", id):
        tx.put(replace(node, machine=""))
    tx.drop(Machine, id)
