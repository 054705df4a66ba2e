"""What stands in the way of a move, at the source."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from covey_controller.hosted import HostedModel
from covey_controller.store.format import FORMAT_VERSION
from covey_core.cloud import CREATION_TAG, Resource
from covey_core.commands import departures
from covey_core.lookups import in_order
from covey_core.moves import Manifest
from covey_core.records import Machine, NetworkObject, Storage
from covey_core.state import Records

if TYPE_CHECKING:
    from covey_controller.runtime import Runtime


def manifest_of(runtime: "Runtime", model: HostedModel, move: str, rename: str, sponsor_key: str) -> Manifest:
    record, machines = model.record, model.records.all(Machine)
    return Manifest(
        move=move,
        source=runtime.settings.uuid,
        store_format=FORMAT_VERSION,
        model=record,
        name=rename or record.name,
        access=runtime.clouds.as_used(runtime.clouds.access(record.site)),
        creations=creations(model.records),
        hosts=tuple(m.instance.address for m in machines if m.role == "manual" and m.instance),
        visitors=departures.visitors(runtime.directory.committed, model.uuid),
        sponsor_key=sponsor_key,
    )


def creations(records: Records, dying: bool = False) -> dict[str, str]:
    """What the model's own cloud is known to hold. Containers are their hosts' affair."""
    made = {
        m.id: m
        for m in records.all(Machine)
        if m.instance and not (m.role or m.host) and (dying or not m.dying)
    }
    volumes = (
        held
        for held in records.all(Storage)
        if held.volume and held.machine in made and (dying or not held.fate)
    )
    wiring = (one for one in records.all(NetworkObject) if one.facts and not one.dying)
    things: list[Machine | Storage | NetworkObject] = [*made.values(), *volumes, *wiring]
    return {one.creation: f"{one.kind} {one.id}" for one in things}


def missing(expected: dict[str, str], found: Iterable[Resource]) -> list[str]:
    present = {resource.tags.get(CREATION_TAG) for resource in found}
    return sorted(what for creation, what in expected.items() if creation not in present)


def blockers(model: HostedModel) -> Iterator[str]:
    record = model.record
    if record.is_controller:
        yield "it is the controller's own model"
    if record.dying:
        yield "it is being destroyed"
    if record.suspended:
        yield f"it is suspended: {record.suspended}"
    if model.moving:
        yield "it is moving already; see `covey show-migration`"
    elif record.retagging:
        yield f"its last move is still re-tagging its resources: {model.retag_problem or 'try again shortly'}"
    yield from absent_hosts(model)


def absent_hosts(model: HostedModel) -> Iterator[str]:
    """No controller can tag a user's host. Until its agent follows, killing the source would wipe it."""
    for machine in in_order(model.records.all(Machine)):
        if machine.role == "manual" and machine.id not in model.sessions.by_machine:
            yield f"machine {machine.id} was added by SSH, and its agent is away; bring it back, or remove it"


def notes(model: HostedModel) -> Iterator[str]:
    for machine in in_order(model.records.all(Machine)):
        if not machine.role and machine.id not in model.sessions.by_machine:
            yield f"the agent of machine {machine.id} is not connected, and will follow when it is"
