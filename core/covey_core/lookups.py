"""Questions about a model's records that several rules ask."""

from collections.abc import Iterable

from covey_core.charm import IMPLICIT_ENDPOINTS, Endpoint
from covey_core.cloud import Instance
from covey_core.errors import AlreadyExists, NotFound, Refused
from covey_core.names import application_of, natural
from covey_core.options import Value, effective
from covey_core.ports import OpenPort
from covey_core.records import (
    Application,
    Bag,
    Charm,
    Leadership,
    Relation,
    Secret,
    Stack,
    StackResource,
    Task,
    Unit,
    UnitStatus,
    bag_id,
)
from covey_core.records.offers import Offer, Saas
from covey_core.state import R, Records
from covey_core.view import leader_term


def in_order(records: Iterable[R]) -> list[R]:
    return sorted(records, key=lambda record: natural(record.id))


def charm_of(records: Records, application: str) -> Charm:
    return records.need(Charm, records.need(Application, application).charm)


def endpoints_of(records: Records, name: str) -> dict[str, Endpoint]:
    """Those of an application, or of a consumed offer."""
    saas = records.get(Saas, name)
    return saas.endpoints if saas else IMPLICIT_ENDPOINTS | charm_of(records, name).meta.endpoints


def live_offers(records: Records) -> list[Offer]:
    return in_order(offer for offer in records.all(Offer) if not offer.dying)


def offered_endpoints(records: Records, offer: Offer) -> dict[str, Endpoint]:
    declared = endpoints_of(records, offer.application)
    return {name: declared[name] for name in offer.endpoints}


def check_name_free(records: Records, name: str, advice: str) -> None:
    """Applications, consumed offers and consumers all go by one set of names."""
    if existing := records.get(Application, name) or records.get(Saas, name):
        advice = "wait until its removal ends" if existing.dying else advice
        raise AlreadyExists(f'{existing.kind} "{name}" already exists; {advice}')
    if records.has(Relation, "applications", name):
        raise AlreadyExists(f'"{name}" is the name of a consumer in another model')


def addresses_in(relation: Relation | None, instance: Instance) -> tuple[str, list[str]]:
    """Where the far side reaches a machine, and the subnets from which it sees the machine's traffic come."""
    address = instance.reachable_at if relation and relation.remote else instance.address
    return address, list(relation.via if relation else ()) or [f"{address}/32"]


def config_of(records: Records, application: str) -> dict[str, Value]:
    options = charm_of(records, application).meta.options
    return effective(options, records.need(Application, application).config)


def units_in_order(records: Records, application: str) -> list[Unit]:
    return in_order(records.find(Unit, "application", application))


def find_unit(records: Records, name: str) -> Unit:
    """Also takes APPLICATION/leader."""
    if not name.endswith("/leader"):
        return records.need(Unit, name)
    application = records.need(Application, application_of(name))
    leadership = records.get(Leadership, application.id)
    if not leadership:
        raise NotFound(f'application "{application.id}" has no leader')
    return records.need(Unit, leadership.unit)


def relations_in_order(records: Records, application: str) -> list[Relation]:
    return in_order(records.find(Relation, "applications", application))


def entered_relations(records: Records, unit: Unit) -> list[Relation]:
    """The relations that the unit is in scope of, oldest first."""
    relations = relations_in_order(records, unit.application)
    return [r for r in relations if (bag := records.get(Bag, bag_id(r.id, unit.id))) and bag.in_scope]


def belongs_in(relation: Relation, unit: Unit) -> bool:
    """A subordinate stays out of the relations that put its fellows beside other principals."""
    elsewhere = unit.principal and relation.principal not in ("", application_of(unit.principal))
    return not relation.dying and not elsewhere


def managed_secrets(records: Records, unit: Unit) -> list[Secret]:
    """The unit's own, and if it leads, its application's."""
    owners = [unit.id, unit.application] if leader_term(records, unit) else [unit.id]
    return [secret for owner in owners for secret in records.find(Secret, "owner", owner)]


def check_ports(records: Records, unit: Unit, ports: Iterable[OpenPort]) -> None:
    neighbours = [
        status for status in records.find(UnitStatus, "machine", unit.machine) if status.id != unit.id
    ]
    for port in ports:
        for neighbour in neighbours:
            if clash := next((p for p in neighbour.ports if p.range.overlaps(port.range)), None):
                raise Refused(f"cannot open {port.range}: it conflicts with {clash.range} of {neighbour.id}")


def files_for(records: Records, machine: str) -> set[str]:
    """What its agent may fetch: its units' charms and resources, and the files of stacks that run a script
    there.
    """
    resources = (records.get(StackResource, task.step) for task in records.find(Task, "open_on", machine))
    owners: list[Application | Stack] = [
        *(records.need(Application, unit.application) for unit in records.find(Unit, "machine", machine)),
        *(records.need(Stack, resource.stack) for resource in resources if resource),
    ]
    return {file for owner in owners for file in owner.files}
