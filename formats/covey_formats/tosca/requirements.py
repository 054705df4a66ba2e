"""A node's requirements: what each may be joined to, and how many there must be."""

from typing import Any

from msgspec import structs

from covey_formats.tosca.conditions import read_filter
from covey_formats.tosca.documents import Document
from covey_formats.tosca.entities import fill, read_count
from covey_formats.tosca.expressions import read_data
from covey_formats.tosca.grammar import find, listed, sequenced, unknown
from covey_formats.tosca.model import Entity, Need, Node, Requirement, Schema, Service, Type
from covey_formats.tosca.values import defaults, read_range, read_value
from covey_formats.yaml_file import Entry


def read_requirements(document: Document, section: Entry, node: Node, service: Service, names: Entry) -> None:
    """`names` has every node template, even one whose type is unknown."""
    for name, entry in sequenced(section):
        if need := find(entry, "requirement", node.type.requirements, name):
            node.requirements.append(_requirement(document, entry, name, need, node, service, names))
    for name, need in node.type.requirements.items():
        own = [each for each in node.requirements if each.name == name]
        if not own:
            if need.least and not node.selected:  # a node that exists has these filled already
                implied = Requirement(
                    name, need.node, need.capability, filters=need.filters, count=need.least
                )
                implied.relationship = _implied(need)
                implied.target_capability = need.named.text() if need.named else ""
                node.requirements.append(implied)
        elif all(isinstance(each.count, int) for each in own):
            if (total := sum(each.count for each in own)) > need.most:
                section.report(f'"{name}" is assigned {total} times, and its definition allows {need.most}')
            if (total := sum(each.count for each in own if not each.optional)) < need.least:
                section.report(f'"{name}" is assigned {total} times, and its definition needs {need.least}')


def _requirement(
    document: Document, entry: Entry, name: str, need: Need, node: Node, service: Service, names: Entry
) -> Requirement:
    entry = document.check(entry, "requirement") if entry.is_mapping else entry.holding({"node": entry})
    requirement = Requirement(name, need.node, need.capability, filters=need.filters, place=entry)
    requirement.count = read_count(document, entry["count"])
    if entry["occurrences"]:
        requirement.count = max(read_range(entry["occurrences"])[0], 1)
    requirement.optional = entry["optional"].boolean()
    requirement.directives = [
        item.choice(("internal", "external"), "") for item in listed(entry["directives"])
    ]
    if entry["node_filter"]:
        requirement.filters += (read_filter(document, entry["node_filter"]),)
    requirement.relationship = _relationship(document, entry["relationship"], need, service)
    _aim(document, entry["node"], requirement, service, names)
    _choose_capability(document, entry, requirement, node.type, entry["capability"] or need.named)
    requirement.allocation = _allocation(document, entry["allocation"], requirement.capability)
    return requirement


def _aim(document: Document, entry: Entry, requirement: Requirement, service: Service, names: Entry) -> None:
    if entry.is_list and len(pair := entry.items()) == 2 and not document.simple:
        entry, requirement.index = pair[0], read_count(document, pair[1])
    if not entry:
        return
    name, wanted = entry.text(), requirement.node
    if name in names.mapping():
        requirement.target = name
        kind = service.nodes[name].type if name in service.nodes else None
    elif not (kind := document.lookup("node", name)) and document.whole:
        unknown(entry, "node template or type", name, [*names.mapping(), *document.types["node"]])
    if kind and kind.partial:
        kind = None
    if kind and wanted and not kind.is_a(wanted):
        entry.report(f'"{name}" is of type {kind.name}, and the requirement needs {wanted.name}')
        kind = None
    requirement.node = kind


def _choose_capability(
    document: Document, entry: Entry, requirement: Requirement, source: Type, written: Entry | None
) -> None:
    target, wanted = requirement.node, requirement.capability
    offered = target.capabilities if target else {}
    if written and written.text() in offered:
        requirement.target_capability = written.text()
        offered = {written.text(): offered[written.text()]}
    elif written and (kind := document.lookup("capability", written.text())):
        if wanted and not (kind.is_a(wanted) or kind.partial):
            written.report(f'"{kind.name}" is not derived from "{wanted.name}", which the requirement needs')
        wanted = requirement.capability = kind
    elif written and target and document.whole:
        unknown(written, "capability or capability type", written.text(), offered)
    elif written:
        requirement.target_capability = written.text()
    # Where only a type is named, one derived from it may yet have the capability.
    if not (target and wanted and requirement.target):
        return
    fitting = {name: each for name, each in offered.items() if each.is_a(wanted)}
    if not fitting:
        entry.report(f'"{requirement.target}" has no capability of type {wanted.name}')
        return
    objections = {
        n: _objection(source, requirement.relationship, target, each) for n, each in fitting.items()
    }
    name = min(objections, key=lambda name: bool(objections[name]))
    requirement.target_capability, requirement.capability = name, fitting[name]
    if objections[name]:
        document.tolerate(entry, objections[name])


def _objection(source: Type, relationship: Entity | None, target: Type, capability: Type) -> str:
    checks = [(capability, "valid_source_node_types", source)]
    if relationship:
        checks += [
            (capability, "valid_relationship_types", relationship.type),
            (relationship.type, "valid_capability_types", capability),
            (relationship.type, "valid_source_node_types", source),
            (relationship.type, "valid_target_node_types", target),
        ]
    for owner, key, kind in checks:
        if not owner.admits(key, kind):
            allowed = ", ".join(each.name for each in owner.allowed[key])
            return (
                f"the {owner.sort} {owner.name} does not go with the {kind.sort} {kind.name}, only {allowed}"
            )
    return ""


def _implied(need: Need) -> Entity | None:
    kind = need.relationship
    return Entity("", kind, defaults(kind.properties), interfaces=kind.interfaces) if kind else None


def _relationship(document: Document, entry: Entry, need: Need, service: Service) -> Entity | None:
    if not entry:
        return _implied(need)
    entry = (
        document.check(entry, "inline relationship") if entry.is_mapping else entry.holding({"type": entry})
    )
    written, wanted = entry["type"], need.relationship
    if written.text("") in service.unchecked:
        return None
    template = service.relationships.get(written.text(""))
    kind = template.type if template else wanted
    if not template and (written or not wanted):
        kind = document.type(written, "relationship")
    if not kind:
        return None
    if wanted and not kind.is_a(wanted):
        written.report(f'"{kind.name}" is not derived from "{wanted.name}", which the requirement needs')
    if template and len(entry.mapping()) == 1:
        return template
    relationship = (
        structs.replace(template)
        if template
        else Entity("", wanted if wanted and wanted.is_a(kind) else kind)
    )
    fill(document, entry, relationship, complete=not template)
    return relationship


def _allocation(document: Document, section: Entry, capability: Type | None) -> dict[str, Any]:
    allocation = {}
    for name, entry in section.mapping().items():
        if capability and name in capability.properties:
            schema = capability.properties[name]
            if schema.type and schema.type.primitive not in ("integer", "float", "scalar"):
                entry.report(
                    f"only a number or a scalar can be allocated, and this is of type {schema.type.name}"
                )
            allocation[name] = read_value(document, entry, Schema(schema.type))
        else:
            entry.warn("not checked, because the capability's type has no such property")
            allocation[name] = read_data(document, entry)
    return allocation
