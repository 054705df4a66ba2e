"""Checks that functions name inputs, nodes, properties and attributes that exist."""

from collections.abc import Mapping
from typing import Any

from covey_formats.tosca.grammar import find, unknown
from covey_formats.tosca.model import Call, Entity, Node, Schema, Service

_RELATIVE = "SELF", "SOURCE", "TARGET", "HOST"


def check_call(call: Call, subject: Entity | None, service: Service, inputs: Mapping[str, Schema]) -> None:
    """`subject` is what SELF means, if that is known. A path is followed up to its first relationship."""
    if not call.arguments or not isinstance(first := call.arguments[0], str):
        return
    simple = service.version != "tosca_2_0"
    if call.name == "get_input":
        _check_result(call, find(call.entry, "input", inputs, first), call.arguments[1:], simple)
    elif call.name in ("get_property", "get_attribute", "get_artifact", "get_operation_output"):
        entity = subject if first == "SELF" else service.nodes.get(first) or service.relationships.get(first)
        if entity:
            _follow(call, entity, call.arguments[1:], simple)
        elif first not in _RELATIVE and first not in service.groups:
            unknown(call.entry, "node or relationship", first, [*service.nodes, *service.relationships])


def _follow(call: Call, entity: Entity, path: list[Any], simple: bool) -> None:
    kind = entity.type
    if not simple and len(path) > 1 and (path[0] == "ALL" or isinstance(path[0], int | Call)):
        path = path[1:]
    if call.name == "get_operation_output" or not all(isinstance(step, str) for step in path[:1]):
        return
    if call.name == "get_artifact":
        if isinstance(entity, Node) and path[0] not in ("RELATIONSHIP", "CAPABILITY"):
            find(call.entry, "artifact", entity.artifacts, path[0])
        return
    if simple and len(path) > 1:
        if path[0] in kind.capabilities:
            kind, path = kind.capabilities[path[0]], path[1:]
        elif path[0] in kind.requirements:
            return
    elif isinstance(entity, Node) and path[0] == "CAPABILITY" and len(path) > 2:
        if not (capability := find(call.entry, "capability", kind.capabilities, str(path[1]))):
            return
        kind, path = capability, path[2:]
    elif isinstance(entity, Node) and path[0] == "RELATIONSHIP" and len(path) > 2:
        find(call.entry, "requirement", kind.requirements, str(path[1]))
    if isinstance(path[0], str) and path[0] not in ("RELATIONSHIP", "CAPABILITY", "SOURCE", "TARGET"):
        schemas = kind.properties | (kind.attributes if call.name == "get_attribute" else {})
        schema = find(call.entry, call.name.removeprefix("get_"), schemas, path[0])
        if "ALL" not in call.arguments:  # which gives a list
            _check_result(call, schema, path[1:], simple)


def _check_result(call: Call, schema: Schema | None, path: list[Any], simple: bool) -> None:
    """Follows the rest of the path into the value, and compares what it finds with what is expected."""
    for step in path:
        if not (schema and (kind := schema.type)):
            return
        if kind.primitive:
            schema = schema.entries or (kind.schema.entries if kind.schema else None)
        elif isinstance(step, str):
            schema = find(call.entry, "property", kind.properties, step)
        else:
            return
    found, expected = schema.type if schema else None, call.expected
    if found and expected and not _fits(found.primitive, expected.primitive):
        tell = call.entry.warn if simple else call.entry.report
        tell(f"expected a value of type {expected.name}, and {call.name} gives {found.name}")


def _fits(found: str, expected: str) -> bool:
    return found == expected or (found, expected) == ("integer", "float")
