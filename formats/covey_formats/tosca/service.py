"""Reads a file or a CSAR into a `Service`."""

from pathlib import Path

from msgspec import structs

from covey_core.errors import Invalid
from covey_formats.problems import all_at_once
from covey_formats.tosca.capacity import check_capacity
from covey_formats.tosca.conditions import read_constraints, read_filter
from covey_formats.tosca.documents import Document, Library, TooMuch
from covey_formats.tosca.entities import fill, read_count, with_copies
from covey_formats.tosca.expressions import read_data
from covey_formats.tosca.grammar import find, listed, named, sequenced, string, unknown
from covey_formats.tosca.interfaces import read_artifacts
from covey_formats.tosca.model import Artifact, Call, Entity, Group, Node, Policy, Schema, Service, Sort, Type
from covey_formats.tosca.references import Uses
from covey_formats.tosca.requirements import read_requirements
from covey_formats.tosca.schemas import read_schemas
from covey_formats.tosca.sources import Source, candidates, open_source
from covey_formats.tosca.substitution import read_substitution
from covey_formats.tosca.types import read_types
from covey_formats.tosca.values import read_range, read_value
from covey_formats.tosca.workflows import Setting, read_trigger, read_workflows
from covey_formats.yaml_file import Entry

_DIRECTIVES = "create", "select", "selectable", "substitute", "substitutable", "inventory", "grow"


@all_at_once
def read_service(path: Path, standard: bool = False) -> Service:
    """Raises `Invalid` with every problem. A file of types alone gives a service with nothing in it."""
    with open_source(path) as source:
        return read_from(source, standard)


@all_at_once
def read_from(source: Source, standard: bool = False) -> Service:
    try:
        return _read(Library(source, standard), source)
    except TooMuch as error:
        raise Invalid(str(error)) from None


def _read(library: Library, source: Source) -> Service:
    document = library.load(source.main)
    for name in source.others:
        library.load(name)
    read_types(library)
    service = _Reader(document, source).read()
    service.unmet = list(dict.fromkeys([*library.unmet, *service.unmet]))
    service.documents = library.files
    for name, other in library.documents.items():
        if other is not document and other.service_template["substitution_mappings"]:
            _Reader(other, source).read()
            service.substitutes.append(name)
    return service


class _Reader:
    def __init__(self, document: Document, source: Source) -> None:
        self.document = document
        self.source = source
        self.top = document.service_template
        self.service = Service(document.version, document.root, types=document.types)

    def read(self) -> Service:
        document, top, service = self.document, self.top, self.service
        document.check(top, "service")
        if top.node and not document.simple and not top["node_templates"].node:
            top.report("a service template needs node_templates")
        service.inputs = read_schemas(document, top["inputs"], "parameter", {})
        for name, entry in with_copies(document, top["relationship_templates"], "relationship").items():
            if kind := self._type(name, entry, "relationship"):
                service.relationships[name] = Entity(name, kind)
                fill(document, entry, service.relationships[name])
        templates = with_copies(document, top["node_templates"], "node")
        for name, entry in templates.items():
            self._node(name, entry)
        for name, node in service.nodes.items():
            read_requirements(document, templates[name]["requirements"], node, service, top["node_templates"])
        for name, entry in named(top["groups"]).items():
            self._group(name, entry)
        service.workflows = read_workflows(document, top["workflows"], service)
        setting = Setting({name: each.inputs for name, each in service.workflows.items()}, service.inputs)
        if (policies := top["policies"]).is_mapping:
            document.tolerate(policies, "expected a list")
        for name, entry in policies.mapping().items() if policies.is_mapping else sequenced(policies):
            self._policy(name, entry, setting)
        service.outputs = read_schemas(document, top["outputs"], "service output", {})
        document.library.settle()
        if top["substitution_mappings"].node:
            service.substitution = read_substitution(document, top["substitution_mappings"], service)
        check_capacity(service)
        uses = Uses(service, document.library)
        uses.check()
        for artifact in uses.artifacts.values():
            self._find_file(artifact)
        return service

    def _find_file(self, artifact: Artifact) -> None:
        """Only a warning, since it may yet be built."""
        if not (artifact.place and (names := candidates(artifact))):
            return
        try:
            if all(map(self.source.lacks, names)):
                artifact.place.warn(f'there is no file "{artifact.file}"')
        except Invalid as error:
            artifact.place.report(str(error))

    def _type(self, name: str, entry: Entry, sort: Sort) -> Type | None:
        """A template of an unknown type is left out, and what refers to it is not reported too."""
        if not (kind := self.document.type(entry["type"], sort)):
            self.service.unchecked[name] = sort
        return kind

    def _node(self, name: str, entry: Entry) -> None:
        document = self.document
        if not (kind := self._type(name, entry, "node")):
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
            if directive.text() not in _DIRECTIVES:
                self.service.unmet.append(directive.needs(f'the directive "{directive.text()}"'))
        node.pinned = [item.text() for item in entry["inventory"].one_or_more()]
        node.count = read_count(document, entry["count"]) if entry["count"] else len(node.pinned) or 1
        node.filter = read_filter(document, entry["node_filter"])
        _check_selection(entry, node)
        document.library.spend(5 * (len(kind.capabilities) + len(kind.requirements)) + len(kind.artifacts))
        node.artifacts = read_artifacts(document, entry["artifacts"], kind.artifacts)
        complete = not (node.selected or node.substituted)
        fill(document, entry, node, complete)
        section = entry["capabilities"]
        for key, each in section.mapping().items():
            find(each, "capability", kind.capabilities, key)
        for key, capability in kind.capabilities.items():
            node.capabilities[key] = self._capability(key, section[key], capability, complete)
        for key, each in named(entry["attribute_constraints"]).items():
            node.attribute_constraints[key] = self._attribute_constraints(node, key, each)

    def _capability(self, name: str, entry: Entry, kind: Type, complete: bool) -> Entity:
        if entry:
            self.document.check(entry, "capability")
            if written := entry["occurrences"]:
                most = read_range(written)[1] if written.is_list else written.count()
                if most > kind.occurrences:
                    written.report(f"its definition allows {kind.occurrences}")
                kind = structs.replace(kind, occurrences=most)
            scopes = [item.choice(("internal", "external"), "") for item in listed(entry["directives"])]
            if scopes and "internal" not in scopes:
                self.service.unmet.append(entry["directives"].needs("a capability for other services alone"))
        capability = Entity(name, kind)
        fill(self.document, entry, capability, complete)
        return capability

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
        if kind := self._type(name, self.document.check(entry, "group"), "group"):
            group = self.service.groups[name] = Group(name, kind)
            fill(self.document, entry, group)
            group.members = self._members(entry, "members", group)
            if any(
                op.implementation for each in group.interfaces.values() for op in each.operations.values()
            ):
                self.service.unmet.append(entry.needs("a group's own operations"))
            if any(need.least for need in kind.requirements.values()):
                self.service.unmet.append(entry.needs("a group's own requirements"))

    def _policy(self, name: str, entry: Entry, setting: Setting) -> None:
        if kind := self.document.type(self.document.check(entry, "policy")["type"], "policy"):
            policy = Policy(name, kind)
            fill(self.document, entry, policy)
            policy.targets = self._members(entry, "targets", policy)
            setting = setting._replace(targets=self.service.members(policy.targets))
            for key, each in (kind.triggers | named(entry["triggers"])).items():
                home = self.document.library.documents[each.file]
                policy.triggers[key], dropped = read_trigger(home, each, setting)
                self.service.unmet += [part.needs(feature) for part, feature in dropped.items()]
            self.service.policies.append(policy)

    def _members(self, entry: Entry, key: str, owner: Entity) -> list[str]:
        nodes, groups = self.service.nodes, self.service.groups if key == "targets" else {}
        for item in listed(entry[key]):
            name = item.text()
            if member := nodes.get(name) or groups.get(name):
                if not owner.type.admits(key, member.type):
                    item.report(
                        f'"{name}" is of type {member.type.name}, which {owner.type.name} does not take'
                    )
            elif name not in self.service.unchecked:
                unknown(item, "node or group" if key == "targets" else "node", name, [*nodes, *groups])
        return entry[key].texts()


def _check_selection(entry: Entry, node: Node) -> None:
    if (node.pinned or "grow" in node.directives) and not node.selected:
        place = entry["inventory" if node.pinned else "directives"]
        place.report('only a node with the directive "inventory" or "select" can have this')
    if len(set(node.pinned)) < len(node.pinned) or (
        isinstance(node.count, int) and len(node.pinned) > node.count
    ):
        entry["inventory"].report("it names one node for each instance, and no node twice")
