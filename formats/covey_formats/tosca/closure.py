"""Dangling requirements: finding them, and writing a template that has none."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import yaml

from covey_core.errors import Refused
from covey_formats.tosca.model import Mapped, Node, Requirement, Service, Type
from covey_formats.yaml_file import Entry


class Filling(NamedTuple):
    """What one relationship was made to."""

    target: str
    instance: int | None
    capability: str


def path_of(mapping: Mapped) -> list[Any]:
    to = mapping.to.get("mapping", mapping.to) if isinstance(mapping.to, dict) else mapping.to
    return to if isinstance(to, list) else [to]


def dangling(service: Service) -> Iterator[tuple[Node, Requirement]]:
    """Not those that a substituted node's requirements are mapped to."""
    mappings = service.substitution.mappings if service.substitution else []
    mapped = [path_of(one) for one in mappings if one.section == "requirements"]
    for node in service.nodes.values():
        for one in node.requirements:
            if not one.target and one.count != 0 and [node.name, one.name] not in mapped:
                yield node, one


def check_closed(service: Service) -> Service:
    templates = top_of(service)["node_templates"]
    for name in service.unchecked:
        templates[name].report("its type is not at hand, so it may have requirements that dangle")
    for node, one in dangling(service):
        place = templates[node.name] if one.place is None else one.place
        place.report(f'the requirement "{one.name}" dangles; name a node template for it')
    return service


def top_of(service: Service) -> Entry:
    return service.root["service_template" if service.version == "tosca_2_0" else "topology_template"]


def resolved(
    service: Service,
    parameters: Mapping[str, Any],
    added: list[Node],
    selections: Mapping[str, list[str]],
    counts: Mapping[str, int],
    fillings: Mapping[tuple[str, int], list[list[Filling]]],
) -> str:
    """`fillings` are by node and position among its requirements, with a list for each of its instances."""
    top, is_simple = top_of(service), service.version != "tosca_2_0"
    templates: dict[str, Any] = dict(top["node_templates"].mapping())
    inputs: dict[str, Any] = dict(top["inputs"].mapping())
    types: dict[str, Any] = dict(service.root["node_types"].mapping())

    def change(name: str, **keys: Any) -> None:
        templates[name] = _keys(templates[name]) | keys

    for name, value in parameters.items():
        definition = _keys(inputs[name]) if inputs[name].is_mapping else {}
        inputs[name] = definition | {"default": value if is_simple else _escaped(value)}
    for name, node in service.nodes.items():
        if any((name, number) in fillings for number in range(len(node.requirements))):
            assignments = (
                {one.name: assignment}
                for number, one in enumerate(node.requirements)
                for assignment in _assignments(node, one, fillings.get((name, number)), inputs, is_simple)
            )
            change(name, requirements=list(assignments))
    for name, count in counts.items():
        if not is_simple:
            change(name, count=count)
        elif "scalable" in service.nodes[name].capabilities:
            offered = _keys(_keys(templates[name]).get("capabilities"))
            given = _keys(_keys(offered.get("scalable")).get("properties")) | {"default_instances": count}
            change(name, capabilities=offered | {"scalable": {"properties": given}})
        else:
            raise Refused(f'"{name}" was scaled, and has no capability "scalable" in which to say so')
    for name, names in selections.items():
        change(name, inventory=names)
    for node in added:
        if not (known := _name_of(service, node.type)):
            offered = {key: _name_of(service, one) for key, one in node.type.capabilities.items()}
            types[known := node.type.name] = {"compatibility": True, "capabilities": offered}
        templates[node.name] = {"type": known, "directives": ["select"], "inventory": node.pinned}
    whole = {
        key: one for key, one in service.root.mapping().items() if key not in ("dsl_definitions", top.path)
    }
    sections = {"inputs": inputs} if inputs else {}
    document = whole | ({"node_types": types} if types else {})
    document[top.path] = sections | top.mapping() | sections | {"node_templates": templates}
    return str(yaml.serialize(_node(document), allow_unicode=True, width=110))


def _assignments(
    node: Node,
    requirement: Requirement,
    filled: list[list[Filling]] | None,
    inputs: dict[str, Any],
    is_simple: bool,
) -> Iterator[Any]:
    written = _keys(requirement.place)
    if filled is None:
        yield from [written] * (requirement.place is not None)
        return
    kept = {key: one for key, one in written.items() if key in ("relationship", "allocation")}
    for filling in dict.fromkeys(one for each in filled for one in each):
        target = filling.target if filling.instance is None else [filling.target, filling.instance]
        assignment = {
            "node": target,
            **({"capability": filling.capability} if filling.capability else {}),
            **kept,
        }
        if not all(has := [int(filling in each) for each in filled]):
            inputs[name := f"{node.name}_{requirement.name}_{len(inputs)}"] = {
                "type": "list",
                "entry_schema": "integer",
                "default": has,
            }
            assignment["count"] = {"$get_input": [name, "$node_index"]}
        if is_simple and (filling.instance is not None or not all(has)):
            raise Refused(f'only TOSCA 2.0 can give each "{node.name}" its own "{requirement.name}"')
        yield assignment


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {_escaped(key): _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_escaped, value))
    return f"${value}" if isinstance(value, str) and value.startswith("$") else value


def _name_of(service: Service, kind: Type) -> str:
    known = service.types[kind.sort]
    return (
        kind.name
        if kind.name in known
        else next((name for name, one in known.items() if one.name == kind.name), "")
    )


def _keys(written: Any) -> dict[str, Any]:
    return dict(written.mapping() if isinstance(written, Entry) else written or {})


def _node(value: Any) -> yaml.Node:
    """What was read keeps its spelling. Each node is a new one, so that no anchors are written."""
    if isinstance(value, Entry) and isinstance(value.node, yaml.ScalarNode):
        return yaml.ScalarNode(value.node.tag, value.node.value, style=value.node.style or None)
    if isinstance(value, Entry):
        return _node(value.mapping() if value.is_mapping else value.items())
    if isinstance(value, dict):
        return yaml.MappingNode(
            "tag:yaml.org,2002:map", [(_node(key), _node(one)) for key, one in value.items()]
        )
    if isinstance(value, list):
        items = list(map(_node, value))
        return yaml.SequenceNode(
            "tag:yaml.org,2002:seq", items, flow_style=all(isinstance(one, yaml.ScalarNode) for one in items)
        )
    return yaml.representer.SafeRepresenter().represent_data(value)
