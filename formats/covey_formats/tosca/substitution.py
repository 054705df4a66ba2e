"""The mappings by which a service stands in for a node."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from covey_formats.tosca.conditions import read_filter
from covey_formats.tosca.documents import Document
from covey_formats.tosca.expressions import read_data
from covey_formats.tosca.grammar import find, listed, named
from covey_formats.tosca.model import UNBOUNDED, Call, Mapped, Need, Node, Schema, Service, Substitution, Type
from covey_formats.tosca.paths import Lost, Path, Place
from covey_formats.tosca.signatures import fits
from covey_formats.yaml_file import Entry


def read_substitution(document: Document, entry: Entry, service: Service) -> Substitution | None:
    if not (kind := document.type(document.check(entry, "substitution")["node_type"], "node")):
        return None
    reader = _Mappings(document, service, kind)
    mappings = [
        *reader.values("properties", entry["properties"]),
        *reader.values("attributes", entry["attributes"]),
        *reader.capabilities(entry["capabilities"]),
        *reader.interfaces(entry["interfaces"]),
        *reader.requirements(entry["requirements"]),
    ]
    if not document.simple:
        for name, schema in service.inputs.items():
            if schema.required and not schema.given and name not in reader.fed:
                entry.warn(f'no property is mapped to the input "{name}", so this cannot stand in for a node')
    return Substitution(kind, read_filter(document, entry["substitution_filter"]), mappings)


class _Mappings:
    def __init__(self, document: Document, service: Service, kind: Type) -> None:
        self._document = document
        self._service = service
        self._kind = kind
        self.fed: set[str] = set()
        """The inputs that properties are mapped to."""

    def values(self, section: str, entry: Entry) -> Iterator[Mapped]:
        kind, is_property = self._kind, section == "properties"
        plain, paths = entry.split_keys()
        schemas = kind.properties if is_property else kind.properties | kind.attributes
        for name, each in named(plain).items():
            self._value(
                each, find(each, "property" if is_property else "attribute", schemas, name), is_property
            )
            yield self._mapped(section, name, each)
        for key, each in paths:
            path = ["SELF", *(read_data(self._document, step) for step in key.items())]
            call = Call("get_property" if is_property else "get_attribute", path, key)
            self._value(each, self._follow(call, [Place(kind)]), is_property)
            self._service.unmet.append(key.needs("the mapping of a capability's or relationship's value"))

    def _value(self, entry: Entry, outer: Schema | None, is_property: bool) -> None:
        simple, service, path = self._document.simple, self._service, self._path(entry)
        if not path or (simple and len(path) == 1 and not self._written(entry).is_list):
            if path and path[0].text() not in (service.inputs if is_property else service.outputs):
                service.unmet.append(entry.needs("a constant in a mapping"))
            return
        if len(path) > 1:  # straight to a node's value, as before 1.3
            arguments = [read_data(self._document, step) for step in path]
            inner = self._follow(Call("get_attribute", arguments, entry, simple=simple), [])
            if is_property:
                service.unmet.append(
                    entry.needs("the mapping of a property to a node's, rather than to an input")
                )
        elif is_property:
            inner = find(path[0], "input", service.inputs)
            self.fed.add(path[0].text())
        else:
            inner = find(path[0], "output", service.outputs)
        source, target = (outer, inner) if is_property else (inner, outer)
        if source and target and source.type and target.type and not fits(source.type, target.type):
            self._document.tolerate(
                entry, f"a value of type {source.type.name} is mapped to {target.type.name}"
            )

    def _follow(self, call: Call, selves: list[Place]) -> Schema | None:
        try:
            return Path(call, self._service, self._document.library).follow(selves)
        except Lost as lost:
            call.entry.report(str(lost))
            return None

    def capabilities(self, section: Entry) -> Iterator[Mapped]:
        for name, entry in named(section).items():
            outer, path = find(entry, "capability", self._kind.capabilities, name), self._path(entry)
            if len(path) == 2:
                node = self._node(path[0])
                inner = find(path[1], "capability", node.type.capabilities) if node else None
                if outer and inner and not inner.is_a(outer):
                    self._document.tolerate(
                        entry, f"it is of type {outer.name}, and is mapped to {inner.name}"
                    )
            elif path or not self._document.simple:
                entry.report("expected a node, and one of its capabilities")
            yield self._mapped("capabilities", name, entry)

    def interfaces(self, section: Entry) -> Iterator[Mapped]:
        for name, entry in named(section).items():
            outer = find(entry, "interface", self._kind.interfaces, name)
            if self._document.simple and entry.is_list:
                self._service.unmet.append(entry.needs("the mapping of an interface to a node's"))
                continue
            for operation, workflow in entry.mapping().items():
                if outer:
                    find(workflow, "operation", outer.operations | outer.notifications, operation)
                find(workflow, "workflow", self._service.workflows)
            yield self._mapped("interfaces", name, entry)

    def requirements(self, section: Entry) -> Iterator[Mapped]:
        total: Counter[str] = Counter()
        demanded: Counter[str] = Counter()
        for name, count, entry in _counted(section):
            need = find(entry, "requirement", self._kind.requirements, name)
            start = total[name]
            total[name] += 0 if count == UNBOUNDED else int(count)
            if need and total[name] > need.most:
                entry.report(f"it is mapped {total[name]} times, and its definition allows {need.most}")
            targets = entry.items() if self._is_several(entry) else [entry]
            demanded[name] += max(self._requirement(each, need) for each in targets)
            if need and demanded[name] > max(need.least, 1):
                entry.warn(
                    f"{demanded[name]} mandatory requirements rest on it, and its type promises {need.least}"
                )
            yield from (
                replace(self._mapped("requirements", name, each, count), start=start) for each in targets
            )

    def _is_several(self, entry: Entry) -> bool:
        """A pair is a node and its requirement, unless it can only be two selected nodes."""
        items = entry.items() if entry.is_list else []
        if any(item.is_list for item in items) or len(items) > 2:
            return True
        first, second = (
            (self._service.nodes.get(item.text()) for item in items) if len(items) == 2 else (None,) * 2
        )
        return bool(first and second and second.selected and second.name not in first.type.requirements)

    def _requirement(self, entry: Entry, outer: Need | None) -> bool:
        """Whether it must be filled."""
        path = self._path(entry)
        if not 0 < len(path) <= 2:
            if path or not self._document.simple:
                entry.report("expected a node, and one of its requirements")
        elif not (node := self._node(path[0])):
            return False
        elif len(path) == 1:
            if not node.selected:
                entry.report(
                    "a requirement can be mapped to a whole node only if that has the directive select"
                )
            self._check_kin(entry, outer.node if outer else None, node.type)
        elif inner := find(path[1], "requirement", node.type.requirements):
            own = [each for each in node.requirements if each.name == path[1].text()]
            if len(own) >= inner.most and all(each.target for each in own):
                self._document.tolerate(
                    entry, "only a requirement that dangles can be mapped, and this has a target"
                )
            if outer:
                self._check_kin(entry, outer.capability, inner.capability)
                self._check_kin(entry, outer.node, inner.node)
            return any(not (each.target or each.optional) for each in own)
        return False

    def _check_kin(self, entry: Entry, outer: Type | None, inner: Type | None) -> None:
        """One target has to satisfy both."""
        if outer and inner and not (outer.partial or inner.partial or outer.is_a(inner) or inner.is_a(outer)):
            self._document.tolerate(
                entry, f"it needs a {outer.name}, and is mapped to what needs a {inner.name}"
            )

    def _node(self, entry: Entry) -> Node | None:
        return None if entry.text() in self._service.unchecked else find(entry, "node", self._service.nodes)

    def _written(self, entry: Entry) -> Entry:
        """The Simple Profile has a long notation."""
        return entry["mapping"] if self._document.simple and entry.is_mapping else entry

    def _path(self, entry: Entry) -> list[Entry]:
        return self._written(entry).one_or_more()

    def _mapped(self, section: str, name: str, entry: Entry, count: float = 1) -> Mapped:
        return Mapped(section, name, read_data(self._document, entry), count)


def _counted(section: Entry) -> Iterator[tuple[str, float, Entry]]:
    """A key may be a list of a name and a count."""
    for item in [section] if section.is_mapping else listed(section):
        plain, pairs = item.split_keys()
        yield from ((name, 1, each) for name, each in plain.mapping().items())
        for key, value in pairs:
            if len(parts := key.items()) == 2:
                yield (
                    parts[0].text(),
                    UNBOUNDED if parts[1].text() == "UNBOUNDED" else parts[1].count(),
                    value,
                )
            else:
                key.report("expected a requirement and a count")
