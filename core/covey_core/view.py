"""Which records a machine's agent may see."""

from covey_core.records import (
    Application,
    Bag,
    Charm,
    LeaderSettings,
    Leadership,
    Machine,
    Model,
    Relation,
    Secret,
    Stack,
    Storage,
    Task,
    Tracker,
    Unit,
    UnitState,
    UnitStatus,
    bag_id,
)
from covey_core.state import Query, Record, Records

SHAPING_KINDS = frozenset({Unit, Application, Relation, Leadership})
"""`view_queries` reads only these, and only ones in the view, so no other change reshapes a view."""


def view_queries(records: Records, machine: str) -> set[Query]:
    queries: set[Query] = {
        (Model, "id", records.only(Model).id),
        (Machine, "id", machine),
        (Unit, "machine", machine),
        (UnitStatus, "machine", machine),
        (Task, "open_on", machine),
        (Storage, "machine", machine),
    }
    for unit in records.find(Unit, "machine", machine):
        application = unit.application
        queries |= {
            (UnitState, "id", unit.id),
            (Application, "id", application),
            (Charm, "id", records.need(Application, application).charm),
            (Leadership, "id", application),
            (LeaderSettings, "id", application),
            (Relation, "applications", application),
            (Secret, "owner", application),
            (Secret, "owner", unit.id),
            (Tracker, "unit", unit.id),
            (Stack, "application", application),
        }
        for relation in records.find(Relation, "applications", application):
            queries.update((Bag, "audience", audience) for audience in relation.audiences(unit))
            queries.add((Bag, "id", bag_id(relation.id, unit.id)))
            if leader_term(records, unit):
                queries.add((Bag, "id", bag_id(relation.id, application)))
    return queries


def finders(*versions: Record | None) -> set[Query]:
    """Every query that would put any of these versions of a record in a view."""
    queries: set[Query] = set()
    for record in versions:
        if record:
            queries.add((type(record), "id", record.id))
            if record.indexes:
                queries.update(record.queries())
    return queries


def leader_term(records: Records, unit: Unit) -> int:
    """The term in which the unit leads its application, or 0."""
    leadership = records.get(Leadership, unit.application)
    return leadership.term if leadership and leadership.unit == unit.id else 0
