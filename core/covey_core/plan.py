"""The one planner. It runs the real command, plays out what would follow, and undoes it all."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

import msgspec

from covey_core.commands import machines, removal, storage
from covey_core.commands.subordinates import add_subordinates
from covey_core.constraints import spell_constraints
from covey_core.documents.plans import Plan, PlannedChange
from covey_core.lookups import charm_of, relations_in_order
from covey_core.names import natural
from covey_core.records import Application, InventoryNode, Machine, Model, Relation, Secret, Storage, Unit
from covey_core.records.offers import Offer, Outbound, Saas
from covey_core.reports.stacks import planned_resources
from covey_core.state import Change, Key, Record, Records, Transaction

_SHOWN: tuple[type[Record], ...] = (
    Model,
    Application,
    Saas,
    Machine,
    Unit,
    Storage,
    Relation,
    Offer,
    Secret,
    InventoryNode,
)
_SETTINGS = ("config", "base", "constraints", "storage", "trust", "exposure", "annotations")


def plan(
    records: Transaction,
    command: Callable[[Transaction], object],
    aftermath: Callable[[Transaction], None] = lambda tx: None,
) -> Plan:
    """Changes nothing. Work that was already under way is not part of the plan.

    `aftermath` does what the controller itself would then do.
    """
    before = Transaction(records, records.now, records.new_id)
    after = Transaction(records, records.now, records.new_id)
    after.is_trial = True
    try:
        _play_out(before)
        anyway = {change.key: change.new for change in before.changes()}
        before.undo()
        command(after)
        released = {held.id for held in after.all(Storage) if held.fate == "release"}
        if not after.only(Model).dying:
            _play_out(after)
            aftermath(after)
        _play_out(after)
        return describe(after, (c for c in after.changes() if not _happens_anyway(c, anyway)), released)
    finally:
        after.undo()
        before.undo()


def describe(records: Records, changes: Iterable[Change], released: Collection[str] = ()) -> Plan:
    changes = list(changes)
    shown = [
        change for change in changes if change.key[0] in _SHOWN and "@" not in change.key[1]
    ]  # no copies
    shown.sort(
        key=lambda change: (
            not change.new,
            bool(change.old),
            _SHOWN.index(change.key[0]),
            natural(change.key[1]),
        )
    )
    others = (planned for change in shown if (planned := _planned(records, change, released)))
    return Plan([*planned_resources(changes), *others])


def _happens_anyway(change: Change, anyway: Mapping[Key, Record | None]) -> bool:
    return change.key in anyway and anyway[change.key] == change.new


def _play_out(tx: Transaction) -> None:
    for unit in sorted(tx.all(Unit), key=lambda unit: not unit.principal):
        if unit.dying:
            removal.delete_unit(tx, unit, resigned=True)
        elif not unit.principal:
            add_subordinates(tx, unit, relations_in_order(tx, unit.application))
    for relation in tx.all(Relation):
        if relation.dying:
            removal.end_relation(tx, relation.id, force=True)
    for outbound in tx.all(Outbound):
        if outbound.ended:
            removal.forget_outbound(tx, outbound.id)
    for offer in tx.all(Offer):
        if offer.dying:
            tx.drop(Offer, offer.id)
    for held in tx.all(Storage):
        if held.leaving:
            storage.let_go(tx, held.id)
        if held.fate:
            tx.drop(Storage, held.id)
    for machine in tx.all(Machine):
        if machine.dying:
            machines.forget_machine(tx, machine.id)
    if (model := tx.only(Model)).dying:
        tx.drop(Model, model.id)


def _planned(records: Records, change: Change, released: Collection[str]) -> PlannedChange | None:
    (kind, id), old, new = change
    record = old or new
    name = (
        str(record)
        if isinstance(record, Relation)
        else getattr(record, "name", "")
        if kind in (Model, Secret)
        else ""
    )
    if kind is Storage and id in released:
        return PlannedChange(
            "change", kind.kind, id, ["released: its data stays in the cloud, no longer managed"]
        )
    if not new:
        return PlannedChange("destroy", kind.kind, name or id)
    if not old:
        return PlannedChange("add", kind.kind, name or id, list(filter(None, _facts(records, new))))
    details = list(_differences(records, old, new))
    return PlannedChange("change", kind.kind, name or id, details) if details else None


def _facts(records: Records, record: Record) -> Iterator[str]:
    match record:
        case Application():
            yield f"charm {_charm(records, record)}"
            yield from _settings(Application(id=record.id, charm=record.charm), record)
        case Machine():
            yield record.stack and f"for {record.stack}"
            yield spell_constraints(record.constraints)
        case Unit():
            yield f"beside {record.principal}" if record.principal else f"on machine {record.machine}"
        case Storage():
            yield f"{record.size}M of {record.pool} for {record.unit or record.stack}"
        case InventoryNode():
            yield record.types[0]
            yield record.machine and f"on machine {record.machine}"
        case Saas():
            yield record.url
        case Offer():
            yield f"{record.application}:{','.join(record.endpoints)}"


def _differences(records: Records, old: Record, new: Record) -> Iterator[str]:
    if isinstance(old, Application) and isinstance(new, Application):
        if (old.charm, old.origin.channel) != (new.charm, new.origin.channel):
            yield f"charm {old.charm:.12} -> {_charm(records, new)}"
        yield from _settings(old, new)
    elif isinstance(old, Storage) and isinstance(new, Storage) and old.unit != new.unit:
        yield f"attached to {new.unit}" if new.unit else f"detached from {old.unit}; its data is kept"
    elif isinstance(new, Offer | InventoryNode):
        yield from _facts(records, new)


def _settings(old: Application, new: Application) -> Iterator[str]:
    def flat(application: Application) -> dict[str, str]:
        values = {f"resource {name}": f"{file.sha256:.12}" for name, file in application.resources.items()}
        for setting in _SETTINGS:
            value = getattr(application, setting)
            for key, item in value.items() if isinstance(value, dict) else [("", value)] if value else []:
                text = str(item) if isinstance(item, msgspec.Struct) else msgspec.json.encode(item).decode()
                values[f"{setting} {key}".strip()] = text
        return values

    before, after = flat(old), flat(new)
    for key in sorted(before.keys() | after.keys()):
        if before.get(key) != after.get(key) and new.part:  # the value may be a hidden parameter's
            yield key
        elif before.get(key) != after.get(key):
            yield (
                f"{key}: "
                + (f"{before[key]:.80} -> " if key in before else "")
                + f"{after.get(key, 'unset'):.80}"
            )


def _charm(records: Records, application: Application) -> str:
    origin, name = application.origin, charm_of(records, application.id).meta.name
    if origin.source == "local":
        return f"{name} ({application.charm:.12})"
    return f"{name} ({origin.source} {origin.channel or 'pinned'}, revision {origin.revision})"
