"""The attributes that a deployment gives values to: those that operations report, and those that Covey
knows.
"""

from typing import Any

from covey_controller.services.graph import Port, Thing, Vertex, is_charm, owner_of
from covey_core.records import Machine
from covey_core.reports.inventory import facts_of
from covey_core.stacks.parts import LATER, Part, Pending

_ADDRESSES = "private_address", "public_address", "ip_address", "networks"


class Ahead(Pending):
    """It waits for another node of the service, and for nothing outside."""


def key_of(thing: Thing, name: str) -> str:
    """The name under which its owner keeps it."""
    return f"{thing.name}.{name}" if isinstance(thing, Port) else name


def noted(thing: Thing, name: str, turn: Vertex | None) -> Any:
    """What an operation or a notification has set. On another node's `turn`, that is waited for."""
    owner, key = owner_of(thing), key_of(thing, name)
    if turn and turn is not owner and isinstance(owner, Vertex) and not owner.stock:
        _await(owner, key)
    data = owner.part.data
    if key.partition(".")[0] in data.get("unsure", ()):  # a plan has passed over that operation
        return LATER
    return data.get("attributes", {}).get(key, data.get("reported", {}).get(key))


def provided(thing: Thing, name: str, may_wait: bool) -> Any:
    owner = owner_of(thing)
    if thing is owner and name in ("tosca_id", "tosca_name", "state"):
        state = owner.part.data.get("state", "started" if owner.part.record.state == "ready" else "initial")
        return {"tosca_id": owner.part.id, "tosca_name": owner.entity.name, "state": state}[name]
    if not isinstance(owner, Vertex):
        return None
    if thing is owner and is_charm(owner.entity) and name in ("name", "units", "addresses"):
        if not owner.charm and may_wait:
            raise Ahead(f'it needs "{name}" of {owner.path}')
        return owner.charm and _of_charm(owner.charm, name, may_wait)
    if not owner.site or (owner.stock and name != "networks"):  # the inventory has the rest
        return None
    machine = owner.site.tx.get(Machine, owner.site.record.physical)
    if not (machine and machine.instance):
        is_awaited = name in _ADDRESSES and (may_wait or owner.site.tx.is_trial)
        return owner.site.later("its address") if is_awaited else None
    if name == "networks" and thing is owner and name in owner.entity.type.attributes:
        return {"PRIVATE": {"network_name": "PRIVATE", "addresses": [machine.instance.address]}}
    return facts_of(machine)["" if thing is owner else "endpoint"].get(name)


def _of_charm(charm: Part, name: str, may_wait: bool) -> Any:
    try:
        value = charm.behaviour.attribute(charm, name)
    except Pending:
        if may_wait:
            raise
        return None
    return LATER if isinstance(value, list) and LATER in value else value


def _await(owner: Vertex, key: str) -> None:
    done, attempt = owner.part.data.get("done", {}), owner.part.run.stack.attempt
    for interface in owner.entity.interfaces.values():
        for name in ("create", "configure", "start"):
            operation = interface.operations.get(name)
            if operation and operation.implementation and done.get(name, ("", 0))[1] != attempt:
                is_mapped = any(key.rpartition(".")[2] in to[1:] for to in operation.outputs.values())
                if is_mapped or key.startswith(f"{name}."):
                    raise Ahead(f'it needs "{key}", which {name} of {owner.path} has yet to report')
