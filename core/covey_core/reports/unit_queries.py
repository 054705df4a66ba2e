"""Answers that hooks seldom need. They are fetched on use, because pushing them would grow as N squared."""

from datetime import UTC, datetime
from typing import Any

from covey_core.cloud import CloudAccess
from covey_core.errors import Denied
from covey_core.hook_commit import status_data
from covey_core.lookups import units_in_order
from covey_core.names import application_of
from covey_core.records import Application, Bag, Relation, Unit, bag_id
from covey_core.reports.status import application_workload, unit_workload
from covey_core.state import Records
from covey_core.view import leader_term


def goal_state(records: Records, unit: Unit, now: float) -> dict[str, Any]:
    def goal(status: str, time: float) -> dict[str, str]:
        return {"status": status, "since": f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%SZ}"}

    def units(application: str) -> dict[str, dict[str, str]]:
        workloads = [(u, unit_workload(records, u.id)) for u in units_in_order(records, application)]
        return {u.id: goal("dying" if u.dying else w.state, w.since) for u, w in workloads}

    relations: dict[str, dict[str, dict[str, str]]] = {}
    for relation in records.find(Relation, "applications", unit.application):
        if len(relation.ends) == 2:
            remote = relation.far(unit.application).application
            goals = {remote: goal("dying" if relation.dying else "joined", now), **units(remote)}
            if relation.remote:  # only those that have joined are known of another model's units
                bags = records.find(Bag, "audience", bag_id(relation.id, remote))
                goals |= {bag.owner: goal("active", now) for bag in bags if bag.in_scope}
            relations.setdefault(relation.near(unit.application).endpoint, {}).update(goals)
    return {"units": units(unit.application), "relations": relations}


def application_status(records: Records, unit: Unit) -> dict[str, Any]:
    if not leader_term(records, unit):
        raise Denied("this unit is not the leader")
    summary = application_workload(records, unit.application)
    units = {
        member.id: unit_workload(records, member.id) for member in units_in_order(records, unit.application)
    }
    return {
        "application-status": status_data(summary.state, summary.message),
        "units": {name: status_data(workload.state, workload.message) for name, workload in units.items()},
    }


def sibling_bag(records: Records, unit: Unit, id: str) -> dict[str, str]:
    """The bag of another unit of the same application."""
    owner = Bag(id=id).owner
    if "/" not in owner or application_of(owner) != unit.application:
        raise Denied("permission denied")
    bag = records.get(Bag, id)
    return bag.values if bag else {}


def cloud_access(records: Records, unit: Unit, access: CloudAccess) -> dict[str, Any]:
    if not records.need(Application, unit.application).trust:
        raise Denied(f"permission denied: the application needs `trust {unit.application}`")
    cloud, credential = access.cloud, access.credential
    spec = {
        "type": cloud.type,
        "name": cloud.name,
        "region": access.region,
        "endpoint": access.endpoint if "://" in access.endpoint else "",  # a folder of the host is no use
        "credential": credential and {"auth-type": credential.auth_type, "attrs": credential.attributes},
        "cacertificates": cloud.ca_certificates,
    }
    return {key: value for key, value in spec.items() if value}
