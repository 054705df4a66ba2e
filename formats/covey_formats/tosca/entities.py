"""What the templates of nodes, relationships, groups and policies have in common."""

from covey_formats.tosca.documents import Document
from covey_formats.tosca.grammar import find, named
from covey_formats.tosca.interfaces import read_interfaces
from covey_formats.tosca.model import COMMON, Entity, Schema
from covey_formats.tosca.values import assign, defaults, read_value
from covey_formats.yaml_file import Entry


def fill(document: Document, entry: Entry, entity: Entity, complete: bool = True) -> None:
    """One that is not `complete` is selected, substituted or begun, so it need not give every property."""
    kind = entity.type
    given = assign(document, entry["properties"], kind.properties, "property", complete)
    entity.properties = (defaults(kind.properties) if complete else entity.properties) | given
    if entry["attributes"]:  # each property is an attribute too
        entity.attributes = entity.attributes | assign(
            document, entry["attributes"], kind.properties | kind.attributes, "attribute"
        )
    if (interfaces := entity.interfaces or kind.interfaces) or entry:
        entity.interfaces = read_interfaces(document, entry["interfaces"], interfaces, assigning=True)


def read_count(document: Document, entry: Entry) -> object:
    count = read_value(document, entry, Schema(COMMON["integer"])) if entry else 1
    if isinstance(count, int) and count < 0:
        entry.report("a count cannot be negative")
    return count


def with_copies(document: Document, section: Entry, construct: str) -> dict[str, Entry]:
    """The templates of a section, each laid over the one that it copies."""
    templates = dict(named(section))
    for name, entry in section.mapping().items():
        copy = document.check(entry, construct)["copy"]
        if copy and (original := find(copy, f"{construct} template", section.mapping())):
            if original["copy"]:
                copy.report("a template that is itself a copy cannot be copied")
            templates[name] = _overlay(original, entry)
    return templates


def _overlay(below: Entry, above: Entry) -> Entry:
    merged = below.mapping() | above.mapping()
    for key in ("properties", "attributes", "capabilities", "interfaces", "artifacts"):
        if below[key] and above[key]:
            merged[key] = above[key].holding(below[key].mapping() | above[key].mapping())
    return above.holding(merged)
