"""Reads a file or a CSAR into a `Service`."""

from pathlib import Path

from covey_formats.problems import all_at_once
from covey_formats.tosca.documents import Document, Library
from covey_formats.tosca.entities import fill, read_count, with_copies
from covey_formats.tosca.expressions import read_constraints, read_data, read_filter
from covey_formats.tosca.grammar import find, listed, named, sequenced, string, unknown
from covey_formats.tosca.interfaces import read_artifacts
from covey_formats.tosca.model import Call, Entity, Group, Node, Policy, Schema, Service
from covey_formats.tosca.references import check_call
from covey_formats.tosca.requirements import read_requirements
from covey_formats.tosca.schemas import read_schemas
from covey_formats.tosca.sources import Source, open_source
from covey_formats.tosca.substitution import read_substitution
from covey_formats.tosca.types import read_types
from covey_formats.tosca.values import read_value
from covey_formats.tosca.workflows import read_triggers, read_workflow
from covey_formats.yaml_file import Entry


@all_at_once
def read_service(path: Path, standard: bool = False) -> Service:
    """Raises `Invalid` with every problem. A file of types alone gives a service with nothing in it."""
    with open_source(path) as source:
        return read_from(source, standard)


@all_at_once
def read_from(source: Source, standard: bool = False) -> Service:
    library = Library(source, standard)
    document = library.load(source.main)
    read_types(library)
    document.take_calls()  # those in types, which know no service
    service = _Reader(document).read()
    service.substitutes = [
        name
        for name, other in library.documents.items()
        if other is not document and other.service_template["substitution_mappings"]
    ]
    return service


class _Reader:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.top = document.service_template
        self.service = Service(document.version, document.root, types=document.types)
        self._calls: list[tuple[list[Call], Entity | None, dict[str, Schema]]] = []

    def read(self) -> Service:
        document, top, service = self.document, self.top, self.service
        document.check(top, "service")
        if top.node and not document.simple and not top["node_templates"].node:
            top.report("a service template needs node_templates")
        service.inputs = read_schemas(document, top["inputs"], "parameter", {})
        self._done()
        for name, entry in with_copies(document, top["relationship_templates"], "relationship").items():
            if kind := document.type(entry["type"], "relationship"):
                service.relationships[name] = Entity(name, kind)
                fill(document, entry, service.relationships[name])
                self._done(service.relationships[name])
        templates = with_copies(document, top["node_templates"], "node")
        for name, entry in templates.items():
            self._node(name, entry)
        for name, node in service.nodes.items():
            read_requirements(document, templates[name]["requirements"], node, service, top["node_templates"])
            self._done()
        for name, entry in named(top["groups"]).items():
            self._group(name, entry)
        for name, entry in sequenced(top["policies"]):
            self._policy(name, entry)
        for name, entry in named(top["workflows"]).items():
            service.workflows[name] = read_workflow(document, entry, top["workflows"], service)
            self._done(inputs=service.inputs | service.workflows[name].inputs)
        service.outputs = read_schemas(document, top["outputs"], "parameter", {})
        if top["substitution_mappings"].node:
            service.substitution = read_substitution(document, top["substitution_mappings"], service)
        self._done()
        for calls, subject, inputs in self._calls:
            for call in calls:
                if not self._is_broken(str(call.arguments[0]) if call.arguments else ""):
                    check_call(call, subject, service, inputs)
        return service

    def _done(self, subject: Entity | None = None, inputs: dict[str, Schema] | None = None) -> None:
        """Keeps the functions just read, with their context, until all that they may name is known."""
        self.document.library.settle()
        if calls := self.document.take_calls():
            self._calls.append((calls, subject, inputs or self.service.inputs))

    def _is_broken(self, name: str) -> bool:
        """A node of an unknown type has been reported once, which is enough."""
        return name not in self.service.nodes and name in self.top["node_templates"].mapping()

    def _node(self, name: str, entry: Entry) -> None:
        document = self.document
        if not (kind := document.type(entry["type"], "node")):
            return
        node = self.service.nodes[name] = Node(name, kind)
        for directive in listed(entry["directives"]):
            node.directives.append(string(directive))
            if directive.text() == "inventory" and document.library.standard:
                directive.report(
                    '"inventory" is an extension of Covey\'s; the standard directive is "select"'
                )
            if directive.text() == "grow" and document.library.standard:
                directive.report("this is an extension of Covey's, not standard TOSCA")
        node.pinned = [item.text() for item in entry["inventory"].one_or_more()]
        if node.pinned and not node.selected:
            entry["inventory"].report('only a node with the directive "inventory" or "select" can have this')
        node.count = read_count(document, entry["count"]) if entry["count"] else len(node.pinned) or 1
        node.filter = read_filter(document, entry["node_filter"])
        document.library.spend(5 * (len(kind.capabilities) + len(kind.requirements)) + len(kind.artifacts))
        node.artifacts = read_artifacts(document, entry["artifacts"], kind.artifacts)
        complete = not (node.selected or node.substituted)
        fill(document, entry, node, complete)
        section = entry["capabilities"]
        for key, each in section.mapping().items():
            find(each, "capability", kind.capabilities, key)
        for key, capability in kind.capabilities.items():
            node.capabilities[key] = Entity(key, capability)
            fill(document, document.check(section[key], "capability"), node.capabilities[key], complete)
        for key, each in named(entry["attribute_constraints"]).items():
            node.attribute_constraints[key] = self._attribute_constraints(node, key, each)
        self._done(node)

    def _attribute_constraints(self, node: Node, name: str, entry: Entry) -> tuple[Call, ...]:
        if not node.selected:
            entry.report('only a node with the directive "inventory" or "select" can have these')
        schema = find(entry, "attribute", node.type.properties | node.type.attributes, name)
        subject = Call("value", [], entry)
        calls = read_constraints(self.document, listed(entry), subject)
        for call in calls:
            if schema and call.arguments[0] is subject and call.name != "matches":
                several = call.name in ("in_range", "valid_values")
                for bound in call.entry.items() if several else [call.entry]:
                    if read_data(self.document, bound) != "UNBOUNDED":
                        read_value(self.document, bound, Schema(schema.type))
        return calls

    def _group(self, name: str, entry: Entry) -> None:
        if kind := self.document.type(self.document.check(entry, "group")["type"], "group"):
            group = self.service.groups[name] = Group(name, kind)
            fill(self.document, entry, group)
            group.members = self._members(entry, "members", group)
            self._done()

    def _policy(self, name: str, entry: Entry) -> None:
        if kind := self.document.type(self.document.check(entry, "policy")["type"], "policy"):
            policy = Policy(name, kind)
            fill(self.document, entry, policy)
            policy.targets = self._members(entry, "targets", policy)
            policy.triggers = read_triggers(self.document, entry["triggers"], self.top["workflows"])
            self.service.policies.append(policy)
            self._done()

    def _members(self, entry: Entry, key: str, owner: Entity) -> list[str]:
        nodes, groups = self.service.nodes, self.service.groups if key == "targets" else {}
        for item in listed(entry[key]):
            name = item.text()
            if member := nodes.get(name) or groups.get(name):
                if not owner.type.admits(key, member.type):
                    item.report(
                        f'"{name}" is of type {member.type.name}, which {owner.type.name} does not take'
                    )
            elif not self._is_broken(name):
                unknown(item, "node or group" if key == "targets" else "node", name, [*nodes, *groups])
        return entry[key].texts()
