"""Asking for network objects, recording what their cloud reports, and what their removal waits for."""

from typing import Any

from msgspec.structs import replace

from covey_core.cloud import NetworkFacts, NetworkKind
from covey_core.records import Machine, NetworkObject
from covey_core.state import Records, Transaction


def declare(
    tx: Transaction, id: str, type: NetworkKind, fields: dict[str, Any], uses: tuple[str, ...] = ()
) -> NetworkObject:
    one = tx.get(NetworkObject, id) or NetworkObject(id=id, type=type, creation=tx.new_id(), fields={})
    if one.fields != fields:
        tx.put(one := replace(one, fields=fields, uses=uses, settled=False, problem=""))
    return one


def record_facts(tx: Transaction, asked: NetworkObject, facts: NetworkFacts) -> None:
    """What is wanted may have changed while the cloud was at work."""
    if one := tx.get(NetworkObject, asked.id):
        tx.put(replace(one, facts=facts, settled=one.fields == asked.fields, problem=""))


def record_problem(tx: Transaction, id: str, problem: str) -> None:
    if one := tx.get(NetworkObject, id):
        tx.put(replace(one, problem=problem))


def holders_of(records: Records, one: NetworkObject) -> list[Machine | NetworkObject]:
    """What must go first. Machines that are leaving keep their route, for their last hooks."""
    routed = one.uses if one.type == "router-interface" else ()
    beside = (other for id in routed for other in records.find(NetworkObject, "uses", id))
    return [
        *records.find(Machine, "interfaces", one.id),
        *records.find(NetworkObject, "uses", one.id),
        *(other for other in beside if other.type == "port" and other.dying),
    ]


def lingers(records: Records, one: NetworkObject) -> bool:
    """Whether something that is staying holds it."""
    return any(
        not holder.dying or (isinstance(holder, NetworkObject) and lingers(records, holder))
        for holder in holders_of(records, one)
    )
