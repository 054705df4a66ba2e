"""What each removal is waiting for. Each function returns nothing for a thing that is staying."""

from covey_core.errors import abridge
from covey_core.lookups import entered_relations, in_order
from covey_core.records import Application, Bag, Machine, Relation, Storage, Unit, UnitStatus
from covey_core.records.offers import Saas
from covey_core.state import Records


def of_unit(records: Records, unit: Unit, connected: bool) -> str:
    if not unit.dying:
        return ""
    if failure := records.need(UnitStatus, unit.id).failure:
        return f'its failed "{failure.hook}" hook; use `resolved`, or remove it with --force'
    if not connected:
        return f"the agent of machine {unit.machine}, which is not connected; --force does without it"
    subordinates = records.find(Unit, "principal", unit.id)
    if subordinates and not entered_relations(records, unit):
        return abridge(f"subordinate {one.id}" for one in in_order(subordinates))
    return "its last hooks"


def of_relation(records: Records, relation: Relation) -> str:
    if not relation.dying:
        return ""
    return abridge(bag.owner for bag in in_order(records.find(Bag, "member_of", relation.id))) + " to leave"


def of_application(records: Records, application: Application) -> str:
    if not application.dying:
        return ""
    units = [unit.id for unit in in_order(records.find(Unit, "application", application.id))]
    return abridge(
        units or (f'relation "{r}"' for r in records.find(Relation, "applications", application.id))
    )


def of_saas(records: Records, saas: Saas) -> str:
    if not saas.dying:
        return ""
    relations = (f'relation "{one}"' for one in records.find(Relation, "applications", saas.id))
    return abridge(relations) or "the offering side to hear of it; --force does without that"


def of_machine(records: Records, machine: Machine) -> str:
    if not machine.dying:
        return ""
    if machine.role == "manual":
        return "its agent to take itself off; --force does without it"
    return abridge(holders_of(records, machine.id)) or "the cloud to destroy it"


def holders_of(records: Records, machine: str) -> list[str]:
    """What must leave a machine before its instance is destroyed."""
    held = *records.find(Machine, "host", machine), *records.find(Storage, "machine", machine)
    return [f"{record.kind} {record.id}" for record in held]
