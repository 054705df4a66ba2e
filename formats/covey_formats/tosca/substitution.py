"""The mappings by which a service stands in for a node."""

from collections.abc import Iterator

import yaml

from covey_formats.tosca.conditions import read_filter
from covey_formats.tosca.documents import Document
from covey_formats.tosca.expressions import read_data
from covey_formats.tosca.grammar import find, listed, named
from covey_formats.tosca.model import UNBOUNDED, Mapped, Service, Substitution
from covey_formats.yaml_file import Entry


def read_substitution(document: Document, entry: Entry, service: Service) -> Substitution | None:
    if not (kind := document.type(document.check(entry, "substitution")["node_type"], "node")):
        return None
    mappings = []
    for section, what, parts in (
        ("properties", "property", kind.properties),
        ("attributes", "attribute", kind.properties | kind.attributes),
        ("capabilities", "capability", kind.capabilities),
        ("interfaces", "interface", kind.interfaces),
    ):
        for name, each in named(entry[section]).items():
            if name not in parts:
                find(each, what, dict.fromkeys(parts), name)
            _check_target(document, section, each, service)
            mappings.append(Mapped(section, name, read_data(document, each)))
    for name, count, each in _requirements(entry["requirements"]):
        find(each, "requirement", kind.requirements, name)
        several = each.is_list and all(item.is_list for item in each.items())
        for target in each.items() if several else [each]:
            _check_target(document, "requirements", target, service)
            mappings.append(Mapped("requirements", name, read_data(document, target), count))
    return Substitution(kind, read_filter(document, entry["substitution_filter"]), mappings)


def _requirements(section: Entry) -> Iterator[tuple[str, float, Entry]]:
    """A key may be a list of a name and a count."""
    for item in [section] if section.is_mapping else listed(section):
        pairs = item.node.value if isinstance(item.node, yaml.MappingNode) else []
        if len(pairs) == 1 and isinstance(pairs[0][0], yaml.SequenceNode) and len(pairs[0][0].value) == 2:
            key, value = (Entry(item.file, item.path, node, item.line) for node in pairs[0])
            name, count = key.items()
            yield name.text(), UNBOUNDED if count.text() == "UNBOUNDED" else count.count(), value
        else:
            yield from ((name, 1, each) for name, each in item.mapping().items())


def _check_target(document: Document, section: str, entry: Entry, service: Service) -> None:
    if section == "interfaces":
        for workflow in entry.mapping().values():
            find(workflow, "workflow", service.workflows)
        return
    if document.simple and entry.is_mapping:
        entry = entry["mapping"]
    path = entry.one_or_more()
    if section in ("properties", "attributes"):
        if len(path) == 1 and (entry.is_list or not document.simple):  # the Simple Profile allows a constant
            what, among = (
                ("input", service.inputs) if section == "properties" else ("output", service.outputs)
            )
            find(path[0], what, among)
    elif len(path) == 2:
        if node := find(path[0], "node", service.nodes):
            if section == "capabilities":
                find(path[1], "capability", node.type.capabilities)
            else:
                find(path[1], "requirement", node.type.requirements)
    elif len(path) == 1 and section == "requirements":
        if (node := find(path[0], "node", service.nodes)) and not node.selected:
            entry.report("a requirement can be mapped to a whole node only if that has the directive select")
    elif path or not document.simple:
        entry.report(f"expected a node, and one of its {section}")
