"""Applying what a unit's hook did."""

from msgspec.structs import replace

from covey_core.commands import removal, secrets, storage
from covey_core.commands.subordinates import add_subordinates
from covey_core.directives import StorageDirective
from covey_core.errors import Denied, Refused
from covey_core.hook_commit import Announcements, Edits, HookCommit, Writes, edited
from covey_core.lookups import addresses_in, belongs_in, check_ports
from covey_core.records import (
    ApplicationStatus,
    Bag,
    LeaderSettings,
    Machine,
    Relation,
    Storage,
    Unit,
    UnitState,
    UnitStatus,
    Verdict,
    Workload,
    bag_id,
)
from covey_core.secrets import Vault
from covey_core.state import Records, Transaction
from covey_core.view import leader_term


def commit_hook(tx: Transaction, vault: Vault, machine: str, commit: HookCommit) -> str:
    """Raises to reject the commit. For one seen before, returns the rejection it got, if any."""
    unit = _own_unit(tx, machine, commit.unit)
    if not unit:
        return ""
    verdict = tx.get(Verdict, unit.id)
    if verdict and verdict.commit == commit.id:
        return verdict.rejection
    leads = commit.term != 0 and commit.term == leader_term(tx, unit)
    if commit.announcements:
        _announce(tx, unit, commit.announcements, leads)
    if commit.id:
        tx.put(Verdict(id=unit.id, commit=commit.id))
        if (status := tx.need(UnitStatus, unit.id)).failure != commit.failure:
            tx.put(replace(status, failure=commit.failure))
        if commit.writes:
            _write(tx, vault, unit, commit.writes, leads)
    return ""


def reject_hook(tx: Transaction, machine: str, commit: HookCommit, reason: str) -> None:
    if commit.id and _own_unit(tx, machine, commit.unit):
        tx.put(Verdict(id=commit.unit, commit=commit.id, rejection=reason))


def _own_unit(records: Records, machine: str, name: str) -> Unit | None:
    unit = records.get(Unit, name)
    if unit and unit.machine != machine:
        raise Denied("permission denied")
    return unit


def _announce(tx: Transaction, unit: Unit, news: Announcements, leads: bool) -> None:
    name = unit.application
    if news.unit_status:
        status = tx.need(UnitStatus, unit.id)
        tx.put(replace(status, workload=_workload(tx, status.workload, *news.unit_status)))
    summary = tx.get(ApplicationStatus, name) or ApplicationStatus(id=name)
    if news.application_status and leads:
        summary = replace(summary, workload=_workload(tx, summary.workload, *news.application_status))
        tx.put(summary)
    if news.version is not None:
        tx.put(replace(summary, version=news.version))
    if news.leader_settings:
        if not leads:
            raise Refused("cannot write leadership settings: not the leader")
        settings = tx.get(LeaderSettings, name) or LeaderSettings(id=name)
        if (values := edited(settings.values, news.leader_settings)) != settings.values:
            tx.put(replace(settings, values=values, version=settings.version + 1))


def _workload(tx: Transaction, old: Workload | None, state: str, message: str) -> Workload:
    return old if old and (old.state, old.message) == (state, message) else Workload(state, message, tx.now)


def _write(tx: Transaction, vault: Vault, unit: Unit, writes: Writes, leads: bool) -> None:
    for relation in writes.enter:
        _enter(tx, unit, relation)
    if writes.enter:
        add_subordinates(tx, unit)
    for id, edits in writes.bags.items():
        _edit_bag(tx, unit, tx.get(Bag, id) or Bag(id=id), edits, leads)
    if writes.state:
        state = tx.get(UnitState, unit.id) or UnitState(id=unit.id)
        tx.put(replace(state, values=edited(state.values, writes.state)))
    if writes.ports is not None:
        check_ports(tx, unit, writes.ports)
        tx.put(replace(tx.need(UnitStatus, unit.id), ports=writes.ports))
    if writes.notice:
        secrets.note(tx, unit, writes.notice)
    for id, edit in writes.secrets.items():
        secrets.edit_as_unit(tx, vault, unit, leads, id, edit)
    if (held := tx.get(Storage, writes.detach)) and held.unit == unit.id and (held.leaving or unit.dying):
        storage.let_go(tx, held.id)
    if writes.add_storage and not unit.dying:
        storage.add(
            tx, unit.id, {store: StorageDirective(count=n) for store, n in writes.add_storage.items()}
        )
    for relation in writes.leave:
        removal.leave_relation(tx, relation, unit.id)
    if writes.remove_unit:
        if not unit.dying or tx.has(Unit, "principal", unit.id):
            raise Denied("permission denied")
        removal.delete_unit(tx, unit, resigned=True)
        if unit.principal:  # their relation may have been made again meanwhile
            add_subordinates(tx, tx.need(Unit, unit.principal))


def _enter(tx: Transaction, unit: Unit, id: str) -> None:
    relation, instance = tx.get(Relation, id), tx.need(Machine, unit.machine).instance
    if not relation or not belongs_in(relation, unit) or not instance or tx.get(Bag, bag_id(id, unit.id)):
        return
    if unit.application not in relation.applications:
        raise Denied("permission denied")
    address, egress = addresses_in(relation, instance)
    values = {"egress-subnets": ",".join(egress), "ingress-address": address, "private-address": address}
    container = unit.container if relation.contained else ""
    tx.put(Bag(id=bag_id(id, unit.id), values=values, in_scope=True, container=container))


def _edit_bag(tx: Transaction, unit: Unit, bag: Bag, edits: Edits, leads: bool) -> None:
    if bag.owner not in (unit.id, unit.application):
        raise Denied("permission denied")
    own = tx.get(Bag, bag_id(bag.relation, unit.id))
    if not own or not own.in_scope:
        return  # the relation was removed by force while the hook ran
    if bag.owner == unit.application and not leads:
        raise Refused("cannot write relation settings: not the leader")
    if (values := edited(bag.values, edits)) != bag.values:
        tx.put(replace(bag, values=values, version=bag.version + 1))
