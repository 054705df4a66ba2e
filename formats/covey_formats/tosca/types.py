"""Type definitions: inheritance and refinement."""

from functools import partial

from msgspec import structs

from covey_core import limits
from covey_formats.tosca.conditions import read_filter
from covey_formats.tosca.documents import SORTS, Document, Library
from covey_formats.tosca.grammar import find, listed, named, sequenced, string
from covey_formats.tosca.interfaces import (
    read_artifacts,
    read_implementation,
    read_interface,
    read_interfaces,
)
from covey_formats.tosca.model import UNBOUNDED, Interface, Need, Schema, Signature, Sort, Type
from covey_formats.tosca.scalars import parse_version
from covey_formats.tosca.schemas import narrow, read_schema, read_schemas, refine
from covey_formats.tosca.units import read_units
from covey_formats.tosca.values import read_range
from covey_formats.tosca.workflows import Setting, read_trigger
from covey_formats.yaml_file import Entry

_LISTS: dict[str, tuple[Sort, ...]] = {
    "valid_source_node_types": ("node",),
    "valid_target_node_types": ("node",),
    "valid_relationship_types": ("relationship",),
    "valid_capability_types": ("capability",),
    "members": ("node",),
    "targets": ("node", "group"),
}
_OLD_NAMES = {"valid_source_node_types": "valid_source_types", "valid_capability_types": "valid_target_types"}
_INHERITED = [name for name in Type.__struct_fields__ if name not in ("sort", "name", "parent", "refines")]


def read_types(library: Library) -> None:
    """Each type is filled in after its parent, and after the sorts whose contents it refines."""
    everything = [(*own, document) for document in library.documents.values() for own in document.own]
    for kind, entry, document in everything:
        if entry["derived_from"].node:
            kind.parent = document.type(entry["derived_from"], kind.sort)
            kind.partial = not kind.parent
        elif document.simple and kind.sort != "data":
            root = document.lookup(kind.sort, "tosca:Root")
            kind.parent = None if root is kind else root
    lines = {kind: _lineage(kind, entry) for kind, entry, _ in everything}
    for kind, line in lines.items():
        kind.primitive, kind.partial = line[-1].primitive, line[-1].partial
    everything.sort(key=lambda each: (SORTS.index(each[0].sort), len(lines[each[0]])))
    for kind, entry, document in everything:
        misses = library.misses
        if kind.partial or (kind.parent and kind.parent.partial):
            kind.partial = True
        else:
            _fill(document, entry, kind)
            kind.partial = library.misses > misses
    for document in library.documents.values():
        for name, entry in named(document.root["functions"]).items():
            if not document.check(entry, "function")["signatures"]:
                entry.report("a function needs signatures")
            document.functions[name].signatures = [
                _signature(document, s) for s in entry["signatures"].items()
            ]
    library.settle()


def _lineage(kind: Type, entry: Entry) -> list[Type]:
    line = [kind]
    while (parent := line[-1].parent) and parent not in line and len(line) <= limits.TOSCA_ANCESTORS:
        line.append(parent)
    if parent:
        cycle = f"cycle: {' derives from '.join(each.name for each in (*line, parent))}"
        entry["derived_from"].report(
            cycle if parent in line else f"it has more than {limits.TOSCA_ANCESTORS} ancestors"
        )
        kind.parent = None
        return [kind]
    return line


def _fill(document: Document, entry: Entry, kind: Type) -> None:
    if kind.parent:
        for name in _INHERITED:
            setattr(kind, name, getattr(kind.parent, name))
    if entry["version"]:
        entry["version"].parse(parse_version)
    if kind.sort == "interface":
        base = structs.replace(kind.interface or Interface(), type=kind)
        kind.interface = read_interface(document, entry, base, "interface type")
        return
    document.check(entry, f"{kind.sort} type")
    _refine(document, entry, kind)
    if kind.sort == "data":
        kind.schema = refine(document, entry, structs.replace(kind.schema or Schema(), type=kind))
        read_units(document, entry, kind)
        if kind.primitive and entry["properties"]:
            entry["properties"].report(f"a type derived from {kind.primitive} cannot have properties")
    elif kind.sort == "artifact":
        for text in (entry["mime_type"], *listed(entry["file_ext"])):
            if text:
                string(text)
    elif kind.sort == "policy":
        document.library.spend(len(kind.triggers))
        kind.triggers = kind.triggers | named(entry["triggers"])
        for trigger in entry["triggers"].mapping().values():
            read_trigger(document, trigger, Setting())
    else:
        _fill_parts(document, entry, kind)


def _fill_parts(document: Document, entry: Entry, kind: Type) -> None:
    kind.interfaces = read_interfaces(document, entry["interfaces"], kind.interfaces)
    document.library.spend(len(kind.artifacts) + len(kind.capabilities) + len(kind.requirements))
    kind.artifacts = read_artifacts(document, entry["artifacts"], kind.artifacts)
    kind.capabilities, kind.requirements = dict(kind.capabilities), dict(kind.requirements)
    if entry["compatibility"]:
        kind.compatibility = entry["compatibility"].boolean()
    for name, each in named(entry["capabilities"]).items():
        if capability := _capability(document, each, kind.capabilities.get(name)):
            kind.capabilities[name] = capability
    seen = set()
    for name, each in sequenced(entry["requirements"]):
        if name in seen:
            each.report("the type already has a requirement of this name")
        seen.add(name)
        kind.requirements[name] = _need(document, each, kind.requirements.get(name))


def _refine(document: Document, entry: Entry, kind: Type) -> None:
    kind.properties = read_schemas(document, entry["properties"], "property", kind.properties)
    kind.attributes = read_schemas(document, entry["attributes"], "attribute", kind.attributes)
    for key, sorts in _LISTS.items():
        if section := entry[_OLD_NAMES.get(key, key) if document.simple else key]:
            types = [found for item in section.items() if (found := document.type(item, *sorts))]
            for each in types:
                if not (document.simple or kind.admits(key, each)):
                    section.report(f'"{each.name}" is not among, or derived from, those that are inherited')
            kind.allowed = kind.allowed | {key: types}


def _capability(document: Document, entry: Entry, inherited: Type | None) -> Type | None:
    entry = (
        document.check(entry, "capability definition") if entry.is_mapping else entry.holding({"type": entry})
    )
    if not (kind := narrow(document, entry["type"], "capability", inherited)):
        return inherited
    base = inherited if inherited and inherited.is_a(kind) else kind
    capability = structs.replace(base, parent=base, refines=True)
    _refine(document, entry, capability)
    if entry["occurrences"]:
        capability.occurrences = read_range(entry["occurrences"])[1]
    return capability


def _need(document: Document, entry: Entry, inherited: Need | None) -> Need:
    if not entry.is_mapping:
        entry = entry.holding({"capability": entry})
    document.check(entry, "requirement definition")
    need = structs.replace(inherited) if inherited else Need(least=1, most=1) if document.simple else Need()
    if entry["node"]:
        need.node = narrow(document, entry["node"], "node", need.node)
    written = entry["capability"]
    if written and need.node and document.whole and not document.lookup("capability", written.text()):
        need.named = written
    elif written or not inherited:
        need.capability, need.named = narrow(document, written, "capability", need.capability), None
    if need.named:  # the target's type may not be whole yet
        document.library.later.append(partial(_name_capability, need.named, need))
    if written := entry["relationship"]:
        if not written.is_mapping:
            written = written.holding({"type": written})
        document.check(written, "inline relationship")
        if kind := narrow(document, written["type"], "relationship", need.relationship):
            need.relationship = refined = structs.replace(kind, parent=kind, refines=True)
            _refine(document, written, refined)
            refined.interfaces = read_interfaces(document, written["interfaces"], kind.interfaces)
    if bounds := entry["occurrences"] or entry["count_range"]:
        need.least, need.most = read_range(bounds)
        if need.least < 0:
            bounds.report("a count cannot be negative")
    if entry["node_filter"]:
        need.filters += (read_filter(document, entry["node_filter"]),)
    return need


def _name_capability(entry: Entry, need: Need) -> None:
    """Where the target's type is given, the capability may go by its name there."""
    if need.node and not need.node.partial:
        need.capability = find(entry, "capability or capability type", need.node.capabilities)


def _signature(document: Document, entry: Entry) -> Signature:
    required, optional = document.check(entry, "signature")["arguments"], entry["optional_arguments"]
    arguments = [read_schema(document, each, None) for each in (*required.items(), *optional.items())]
    read_implementation(document, entry["implementation"])
    return Signature(
        arguments,
        len(required.items()),
        UNBOUNDED if entry["variadic"].boolean() else len(arguments),
        read_schema(document, entry["result"], None) if entry["result"] else None,
    )
