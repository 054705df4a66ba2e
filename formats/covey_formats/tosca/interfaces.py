"""Interfaces, operations and artifacts, as types define them and as templates assign them."""

from collections.abc import Mapping

from covey_formats.tosca.documents import Document
from covey_formats.tosca.grammar import find, keys_of, listed, named, string, unknown
from covey_formats.tosca.model import Artifact, Call, Interface, Operation, Schema
from covey_formats.tosca.schemas import give, narrow, read_mapping, read_schemas
from covey_formats.tosca.values import assign, defaults
from covey_formats.yaml_file import Entry

HOSTS = "SELF", "HOST", "SOURCE", "TARGET", "ORCHESTRATOR"


def read_artifacts(document: Document, section: Entry, inherited: dict[str, Artifact]) -> dict[str, Artifact]:
    return inherited | {
        n: _artifact(document, entry, inherited.get(n)) for n, entry in named(section).items()
    }


def _artifact(document: Document, entry: Entry, inherited: Artifact | None = None) -> Artifact:
    base = inherited or Artifact("")
    if not entry.is_mapping:
        return Artifact(string(entry), base.type, place=entry)
    document.check(entry, "artifact")
    kind = narrow(document, entry["type"], "artifact", base.type)
    file = string(entry["file"]) if entry["file"] or not inherited else base.file
    artifact = Artifact(file, kind, entry["repository"].text(base.repository))
    artifact.place = entry["file"] or base.place
    artifact.deploy_path = entry["deploy_path"].text(base.deploy_path)
    if entry["checksum"]:
        artifact.checksum = entry["checksum_algorithm"].text(""), entry["checksum"].text()
    if entry["repository"] and document.whole:
        find(entry["repository"], "repository", document.repositories)
    if entry["checksum"] and not entry["checksum_algorithm"]:
        entry["checksum"].report("a checksum needs a checksum_algorithm")

    def read_properties() -> None:
        if kind:
            own = assign(document, entry["properties"], kind.properties, "property", complete=not inherited)
            artifact.properties = defaults(kind.properties) | base.properties | own

    document.library.later.append(read_properties)
    return artifact


def read_implementation(document: Document, entry: Entry) -> list[Artifact]:
    if not entry.is_mapping:
        return [_artifact(document, entry)] if entry else []
    document.check(entry, "implementation")
    return [_artifact(document, each) for each in (entry["primary"], *listed(entry["dependencies"])) if each]


def read_interfaces(
    document: Document, section: Entry, inherited: Mapping[str, Interface], assigning: bool = False
) -> dict[str, Interface]:
    document.library.spend(len(inherited))
    interfaces = dict(inherited)
    for name, entry in named(section).items():
        base = inherited.get(name) or Interface()
        if assigning and name not in inherited and not (document.simple and entry["type"]):
            unknown(entry, "interface", name, inherited)
        elif kind := narrow(document, entry["type"], "interface", base.type):
            if kind is not base.type and (fresh := kind.interface):
                base = Interface(
                    kind,
                    fresh.inputs | base.inputs,
                    fresh.operations | base.operations,
                    fresh.notifications | base.notifications,
                )
            interfaces[name] = read_interface(document, entry, base, "interface", assigning)
    return interfaces


def read_interface(
    document: Document, entry: Entry, base: Interface, construct: str, assigning: bool = False
) -> Interface:
    document.library.spend(len(base.operations) + len(base.notifications))
    operations = named(entry["operations"])
    if document.simple:  # before 1.3, operations stand beside the keys
        keys = keys_of(construct, simple=True)
        operations = operations | {name: each for name, each in entry.mapping().items() if name not in keys}
    else:
        document.check(entry, construct)
    interface = Interface(base.type, _inputs(document, entry["inputs"], base.inputs, assigning))
    for what, written, inherited, result in (
        ("operation", operations, base.operations, interface.operations),
        ("notification", named(entry["notifications"]), base.notifications, interface.notifications),
    ):
        result.update(inherited)
        for name, each in written.items():
            # The Simple Profile lets a node or relationship type add operations to an interface.
            if name not in inherited and construct == "interface" and (assigning or not document.simple):
                unknown(each, what, name, inherited)
            result[name] = _operation(document, each, inherited.get(name) or Operation(), assigning)
            if construct == "interface type" and result[name].implementation:
                document.tolerate(each, "an interface type cannot give an implementation")
    return interface


def _operation(document: Document, entry: Entry, base: Operation, assigning: bool) -> Operation:
    entry = (
        document.check(entry, "operation") if entry.is_mapping else entry.holding({"implementation": entry})
    )
    how = entry["implementation"] if entry["implementation"].is_mapping else entry.holding({})
    mappings = base.mappings | read_outputs(document, entry["outputs"])
    document.library.spend(len(mappings))
    return Operation(
        read_implementation(document, entry["implementation"]) or base.implementation,
        _inputs(document, entry["inputs"], base.inputs, assigning),
        {name: call.arguments for name, call in mappings.items()},
        how["timeout"].count() or base.timeout,
        how["operation_host"].choice(HOSTS, "SELF") if how["operation_host"] else base.host,
        mappings,
    )


def read_outputs(document: Document, section: Entry) -> dict[str, Call]:
    """Those that are mapped to attributes."""
    calls = {}
    for name, entry in named(section).items():
        path, kind = entry, None
        if entry.is_mapping:
            path = document.check(entry, "output")["mapping"]
            kind = document.type(entry["type"], "data") if entry["type"] else None
        if path and (call := read_mapping(document, path, kind)):
            calls[name] = call
    return calls


def _inputs(
    document: Document, section: Entry, inherited: dict[str, Schema], assigning: bool
) -> dict[str, Schema]:
    if not assigning:
        return read_schemas(document, section, "parameter", inherited)
    document.library.spend(len(inherited))
    return inherited | {n: give(document, entry, inherited.get(n)) for n, entry in section.mapping().items()}
