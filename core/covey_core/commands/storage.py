"""Giving units storage, and taking it away. Data is destroyed only when a user says so."""

from collections.abc import Collection, Iterable, Mapping
from posixpath import normpath

from msgspec.structs import replace

from covey_core import limits
from covey_core.charm import StorageNeed
from covey_core.commands.counters import take_number
from covey_core.containers import in_lxd
from covey_core.directives import StorageDirective
from covey_core.errors import Invalid, NotFound, Refused, suggest
from covey_core.lookups import charm_of, find_unit
from covey_core.names import application_of
from covey_core.records import Application, Machine, Model, Storage, Unit
from covey_core.specs import Fate
from covey_core.state import Records, Transaction

_DEFAULT_FOLDER = "/var/lib/juju/storage"
_DEFAULT_SIZE = 1024


def direct(tx: Transaction, name: str, directives: Mapping[str, StorageDirective]) -> None:
    """Sets what the application's new units get, and checks that the cloud can give it."""
    application = tx.need(Application, name)
    directives = application.storage | dict(directives)
    for store in {*directives, *charm_of(tx, name).meta.storage}:
        need, directive = _need(tx, name, store), directives.get(store, StorageDirective())
        check_count(store, need, count := _initial_count(need, directive))
        if count or directive.pool:
            _pool_and_size(tx, store, need, directive)
    tx.put(replace(application, storage=directives))


def provide(tx: Transaction, unit: Unit, settled: Collection[str] = ()) -> None:
    """Makes what a unit starts with and lacks.

    Of the `settled` stores, only the least that its charm needs.
    """
    directives = tx.need(Application, unit.application).storage
    for store, need in charm_of(tx, unit.application).meta.storage.items():
        wanted = (
            need.least
            if store in settled
            else _initial_count(need, directives.get(store, StorageDirective()))
        )
        if (count := wanted - len(held(tx, unit.id, store))) > 0 and not unit.dying:
            add(tx, unit.id, {store: StorageDirective(count=count)})


def add(tx: Transaction, name: str, directives: Mapping[str, StorageDirective]) -> list[str]:
    name = find_unit(tx, name).id
    application, added = application_of(name), []
    for store, asked in directives.items():
        need = _need(tx, application, store)
        usual = tx.need(Application, application).storage.get(store, StorageDirective())
        wanted = StorageDirective(asked.pool or usual.pool, size=asked.size or usual.size)
        pool, size = _pool_and_size(tx, store, need, wanted)
        for _ in range(1 if asked.count is None else asked.count):
            id = f"{store}/{take_number(tx, 'storage')}"
            tx.put(Storage(id=id, type=need.kind, pool=pool, size=size, creation=tx.new_id(), since=tx.now))
            attach(tx, name, [id])
            added.append(id)
    return added


def attach(tx: Transaction, name: str, ids: Iterable[str]) -> None:
    name = (unit := find_unit(tx, name)).id
    for id in ids:
        storage = _users_own(tx, id)
        need = _need(tx, unit.application, storage.name)
        if unit.dying or storage.fate:
            raise Refused(f"cannot attach {id} to {name}: {name if unit.dying else id} is being removed")
        if in_lxd(tx, machine := tx.need(Machine, unit.machine)):
            raise Refused(f"{name} needs storage, which no cloud can attach to a container; use a machine")
        if machine.role == "manual":
            raise Refused(f"{name} needs storage, which no cloud can attach to a host that was added by SSH")
        if storage.machine:
            state = f"attached to {storage.unit}; detach it first" if storage.unit else "still being detached"
            raise Refused(f"storage {id} is {state}")
        if storage.type != need.kind or storage.size < need.minimum_size:
            raise Refused(f"{name} needs {need.kind} storage of at least {need.minimum_size}M, unlike {id}")
        check_count(storage.name, replace(need, least=0), len(held(tx, name, storage.name)) + 1)
        where = location(need, id)
        for other in tx.find(Storage, "machine", unit.machine):
            inner, outer = sorted((f"{where}/", f"{other.location}/"), reverse=True)
            if other.location and inner.startswith(outer):
                raise Refused(
                    f"{name} and {other.unit or other.stack} would both mount storage at {outer}; "
                    "use two machines"
                )
        tx.put(
            replace(
                storage,
                unit=name,
                machine=unit.machine,
                location=where,
                read_only=need.read_only,
                since=tx.now,
            )
        )


def detach(tx: Transaction, ids: Iterable[str], force: bool) -> None:
    """With `force`, the unit runs no hook first, and may be left with less than its charm needs."""
    for id in dict.fromkeys(ids):
        storage = _users_own(tx, id)
        if not storage.unit:
            raise Refused(f"storage {id} is not attached")
        unit = tx.need(Unit, storage.unit)
        tx.put(replace(storage, leaving=True))
        staying = [other for other in held(tx, unit.id, storage.name) if not other.leaving]
        if force:
            let_go(tx, id)
        elif not unit.dying and len(staying) < _need(tx, unit.application, storage.name).least:
            raise Refused(f"{unit.id} cannot do without {id}; removing the unit keeps its storage")


def remove(tx: Transaction, ids: Iterable[str], fate: Fate, force: bool) -> None:
    """`force` allows storage that is attached; its unit still gets `storage-detaching`."""
    for id in dict.fromkeys(ids):
        if unit := _users_own(tx, id).unit:
            if not force:
                raise Refused(f"storage {id} is attached to {unit}; detach it first, or add --force")
            detach(tx, [id], force=False)
        tx.put(replace(tx.need(Storage, id), fate=fate))


def let_go(tx: Transaction, id: str) -> None:
    """For storage that its unit has done with. The cloud then takes it off the machine."""
    tx.put(replace(tx.need(Storage, id), unit="", location="", leaving=False, since=tx.now))


def record_cloud(tx: Transaction, id: str, **facts: str) -> None:
    """What the cloud did for it, or the `problem` that it met."""
    if storage := tx.get(Storage, id):
        tx.put(replace(storage, **{"problem": "", **facts}, since=tx.now))


def held(records: Records, unit: str, store: str) -> list[Storage]:
    return [storage for storage in records.find(Storage, "unit", unit) if storage.name == store]


def location(need: StorageNeed, id: str) -> str:
    return normpath(
        need.location if need.location and need.most == 1 else f"{need.location or _DEFAULT_FOLDER}/{id}"
    )


def check_count(store: str, need: StorageNeed, count: int) -> None:
    most = limits.STORAGE_PER_STORE if need.most is None else min(need.most, limits.STORAGE_PER_STORE)
    if not need.least <= count <= most:
        bound = f"at most {most}" if count > most else f"at least {need.least}"
        raise Refused(f'a unit takes {bound} of storage "{store}", not {count}')


def _users_own(records: Records, id: str) -> Storage:
    if (storage := records.need(Storage, id)).stack:
        raise Refused(f'storage {id} is the volume "{storage.stack}"; change that stack instead')
    return storage


def _initial_count(need: StorageNeed, directive: StorageDirective) -> int:
    if directive.count is not None:
        return directive.count
    return max(need.least, bool(directive.pool or directive.size))


def _need(records: Records, application: str, store: str) -> StorageNeed:
    needs = charm_of(records, application).meta.storage
    if store not in needs:
        raise NotFound(f'the charm of "{application}" has no storage "{store}"{suggest(store, needs)}')
    return needs[store]


def _pool_and_size(
    records: Records, store: str, need: StorageNeed, wanted: StorageDirective
) -> tuple[str, int]:
    model = records.only(Model)
    suitable = [pool for pool, kinds in model.pools.items() if need.kind in kinds]
    if not suitable:
        raise Refused(f'storage "{store}" is {need.kind} storage, which the {model.cloud} cloud lacks')
    if wanted.pool and wanted.pool not in suitable:
        raise NotFound(f'{need.kind} pool "{wanted.pool}" not found{suggest(wanted.pool, suitable)}')
    if 0 < wanted.size < need.minimum_size:
        raise Invalid(f'storage "{store}" needs at least {need.minimum_size}M, not {wanted.size}M')
    return wanted.pool or suitable[0], wanted.size or need.minimum_size or _DEFAULT_SIZE
