"""Node templates as inventory nodes."""

from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from covey_core import limits
from covey_core.errors import Invalid
from covey_core.records import InventoryNode
from covey_core.records.services import Capability
from covey_formats.problems import all_at_once
from covey_formats.tosca.closure import top_of
from covey_formats.tosca.evaluation import UNKNOWN, evaluate, has_call, plain
from covey_formats.tosca.gathering import check_deployable
from covey_formats.tosca.model import UNBOUNDED, Entity, Node, Schema, Service, Type
from covey_formats.yaml_file import Entry

_KEPT = "type", "description", "metadata", "properties", "attributes", "capabilities", "copy", "count"


def numbered(name: str, index: int) -> str:
    """The first has the plain name, so that it stays when more are added."""
    return f"{name}.{index}" if index else name


@lru_cache(maxsize=4096)
def outline(kind: Type) -> InventoryNode:
    """Any node of this type, with no values."""
    capabilities = {
        name: Capability(
            one.lineage(),
            occurrences=None if one.occurrences == UNBOUNDED else int(one.occurrences),
            sources=tuple(each.name for each in one.allowed.get("valid_source_node_types", ())),
        )
        for name, one in kind.capabilities.items()
    }
    return InventoryNode(
        id="", types=kind.lineage(), capabilities=capabilities, requirements=tuple(kind.requirements)
    )


@all_at_once
def declared(service: Service) -> list[InventoryNode]:
    check_deployable(service)
    top, found = top_of(service), list[InventoryNode]()
    if not service.nodes:
        raise Invalid(f"{service.root.file} has no node templates")
    for key in top.mapping().keys() - {"description", "metadata", "node_templates"}:
        top[key].report("an inventory has only node templates")
    for name, node in service.nodes.items():
        entry = top["node_templates"][name]
        for key in entry.mapping().keys() - set(_KEPT):
            entry[key].report(f"an inventory node has only {', '.join(_KEPT)}")
        if type(node.count) is not int or node.count + len(found) > limits.INVENTORY_NODES:
            raise entry.error(
                f"a count must be a number, and an inventory has {limits.INVENTORY_NODES} nodes at most"
            )
        one = _as_node(entry, node)
        found += [replace(one, id=numbered(name, index)) for index in range(node.count)]
    return found


def _as_node(entry: Entry, node: Node) -> InventoryNode:
    def values(entity: Entity, schemas: dict[str, Schema], given: dict[str, Any]) -> dict[str, Any]:
        found = {name: schema.default for name, schema in schemas.items() if name != "state"} | given
        for name, value in found.items():
            kind = (entity.type.properties.get(name) or Schema()).type
            if has_call(value) and (value := evaluate(value, None)) is UNKNOWN:
                entry.report(
                    f'"{name}" must be a value, since no deployment works out an inventory\'s functions'
                )
            elif value and kind and kind.name.endswith("Credential"):
                entry.report(f'"{name}" is a credential, and all who read the model see its inventory')
            found[name] = None if value is UNKNOWN else plain(value)
        return {name: value for name, value in found.items() if value is not None}

    shape, capabilities = outline(node.type), {}
    for name, one in node.capabilities.items():
        own = values(one, one.type.attributes, one.properties | one.attributes)
        most = None if one.type.occurrences == UNBOUNDED else int(one.type.occurrences)
        capabilities[name] = replace(shape.capabilities[name], values=own, occurrences=most)
    properties, attributes = (
        values(node, {}, node.properties),
        values(node, node.type.attributes, node.attributes),
    )
    return replace(shape, properties=properties, attributes=attributes, capabilities=capabilities)
