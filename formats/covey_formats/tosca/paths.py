"""Follows a function's path through the topology, as far as the templates tell where it leads."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from covey_core.errors import suggest
from covey_formats.tosca.documents import Library
from covey_formats.tosca.model import COMMON, Call, Entity, Node, Requirement, Schema, Service, Type

Found = TypeVar("Found")
_WANTED = {"get_property": "property", "available_allocation": "property", "get_artifact": "artifact"}


class Place(Struct, frozen=True):
    """A node, capability, group or policy; or a relationship, which has ends."""

    type: Type | None = None
    template: Entity | None = None
    """Without one, a deployment may yet find something of a derived type, which has more."""
    ends: "tuple[Place, Place, Place] | None" = None
    """The source, the target and its capability."""


class Lost(Exception):
    """It is not `surely` so if a derived type may have what is missing."""

    def __init__(
        self, message: str, surely: bool = True, choice: tuple[str, Collection[str]] | None = None
    ) -> None:
        self.message, self.surely, self.choice = message, surely, choice

    def __str__(self) -> str:
        return self.message + (suggest(*self.choice) if self.choice else "")


def place_of(entity: Entity) -> Place:
    unknown = Place(), Place(), Place()
    return Place(entity.type, entity, unknown if entity.type.sort == "relationship" else None)


def link(service: Service, source: Place, requirement: Requirement) -> Place:
    """The relationship that fills the requirement."""
    node, relationship = service.nodes.get(requirement.target), requirement.relationship
    target = place_of(node) if node else Place(requirement.node)
    own = node.capabilities.get(requirement.target_capability) if node else None
    ends = source, target, place_of(own) if own else Place(requirement.capability)
    return Place(relationship.type if relationship else None, relationship, ends)


def within(schema: Schema | None, path: Sequence[Any]) -> Schema | None:
    """The part of a value that the path names."""
    for step in path:
        if not (schema and (kind := schema.type)) or kind.partial:
            return None
        if kind.primitive in ("list", "map", "range"):
            schema = schema.entries or (kind.schema.entries if kind.schema else None)
        elif kind.primitive:
            raise Lost(f"a value of type {kind.name} has no parts")
        else:
            schema = _pick("property", kind.properties, step, True)
    return schema


class Path:
    def __init__(self, call: Call, service: Service, library: Library) -> None:
        self._call = call
        self._service = service
        self._library = library

    def follow(self, selves: Sequence[Place]) -> Schema | None:
        """What it leads to from the first meaning of SELF that works. Raises `Lost` if none does."""
        first, *rest = self._call.arguments
        service, failures = self._service, []
        if not isinstance(first, str) or first in service.unchecked:
            return None
        if named := service.nodes.get(first) or service.relationships.get(first) or service.groups.get(first):
            starts = [place_of(named)]
        elif first == "SELF":
            starts = list(selves)
        elif first == "HOST":
            starts = [host for each in selves for host in self._hosts(each.ends[0] if each.ends else each)]
        elif first in ("SOURCE", "TARGET"):
            starts = [each.ends[first == "TARGET"] for each in selves if each.ends]
            if self._call.simple and first == "TARGET":
                starts += [each.ends[2] for each in selves if each.ends]
            if selves and not starts:
                raise Lost(f"only a relationship has a {first}")
        else:
            raise Lost(f'there is no node or relationship "{first}"', choice=(first, service.nodes))
        for start in starts:
            self._library.spend(len(rest))
            try:
                return self._from(start, rest)
            except Lost as lost:
                failures.append(lost)
        if failures:
            failures[0].surely = all(each.surely for each in failures)
            raise failures[0]
        return None

    def _from(self, place: Place, path: list[Any]) -> Schema | None:
        if self._call.simple:
            return self._simply(place, path)
        path = _past_index(path)
        while len(path) > 1 and path[0] in ("RELATIONSHIP", "CAPABILITY", "SOURCE", "TARGET"):
            place, path = self._step(place, path)
        if self._call.name == "available_allocation" and place.type and place.type.sort != "capability":
            raise Lost("only a capability has allocations")
        found = self._end(place, path)
        return Schema(COMMON["list"]) if "ALL" in self._call.arguments else found

    def _step(self, place: Place, path: list[Any]) -> tuple[Place, list[Any]]:
        word, name, *rest = path
        sort = place.type.sort if place.type else None
        if place.ends and word != "RELATIONSHIP":
            return place.ends[("SOURCE", "TARGET", "CAPABILITY").index(word)], path[1:]
        if sort is None and not place.ends:
            return Place(), []
        if sort == "capability" and word == "RELATIONSHIP":  # whichever come in
            return Place(ends=(Place(), Place(), place)), _past_index(path[1:])
        if sort == "node" and word == "CAPABILITY":
            return self._capability(place, name), rest
        if sort == "node" and word == "RELATIONSHIP":
            return self._relationship(place, name, rest[0] if rest else 0), _past_index(rest)
        raise Lost(f"a {sort or 'relationship'} has no {word}")

    def _simply(self, place: Place, path: list[Any]) -> Schema | None:
        """In the Simple Profile, a bare name leads to a capability, or to what fills a requirement."""
        name, *rest = path
        kind = place.type
        if not (kind and rest and isinstance(name, str)):
            return self._end(place, path)
        if self._call.name == "get_operation_output":
            interfaces = (place.template or kind).interfaces
            if interface := _at(place, "interface", interfaces, name):
                _at(place, "operation", interface.operations, rest[0])
            return None
        if name == "CAPABILITY":  # in a filter, where its type may stand for its name
            by_type = (key for key, each in kind.capabilities.items() if rest[0] in each.lineage())
            return self._end(self._capability(place, next(by_type, rest[0])), rest[1:])
        if name in kind.capabilities and self._call.name != "get_artifact":
            capability = self._capability(place, name)
            if name not in kind.requirements or self._has(capability, rest[0]):  # "host" is often both
                return self._end(capability, rest)
        if name in kind.requirements and (ends := (relationship := self._relationship(place, name)).ends):
            holders = (each for each in (ends[2], relationship) if self._has(each, rest[0]))
            return self._end(next(holders, ends[1]), rest)
        return self._end(place, path)

    def _has(self, place: Place, name: Any) -> bool:
        return isinstance(name, str) and (not place.type or name in self._schemas(place.type))

    def _schemas(self, kind: Type) -> Mapping[str, Schema]:
        self._library.spend(len(kind.properties) // 10)
        return kind.properties if self._call.name in _WANTED else kind.properties | kind.attributes

    def _end(self, place: Place, path: list[Any]) -> Schema | None:
        what = _WANTED.get(self._call.name, "attribute")
        if not place.type:
            return None
        if not path:
            raise Lost(f"the path names no {what}")
        if what != "artifact":
            return within(_at(place, what, self._schemas(place.type), path[0]), path[1:])
        holder = place.template if isinstance(place.template, Node) else place.type
        _at(place, what, holder.artifacts, path[0])
        return Schema(COMMON["string"])

    def _capability(self, node: Place, name: Any) -> Place:
        kind = _at(node, "capability", node.type.capabilities, name) if node.type else None
        own = node.template.capabilities[str(name)] if kind and isinstance(node.template, Node) else None
        return Place(kind, own)

    def _relationship(self, node: Place, name: Any, index: Any = 0) -> Place:
        need = _at(node, "requirement", node.type.requirements, name) if node.type else None
        if not need:
            return Place(ends=(node, Place(), Place()))
        own = [each for each in self._requirements(node) if each.name == name]
        if len(own) == 1 or (own and index == 0):
            return link(self._service, node, own[0])
        if len(own) > 1:
            return Place(ends=(node, Place(), Place()))
        return Place(need.relationship, ends=(node, Place(need.node), Place(need.capability)))

    def _requirements(self, node: Place) -> list[Requirement]:
        requirements = node.template.requirements if isinstance(node.template, Node) else []
        self._library.spend(1 + len(requirements))
        return requirements

    def _hosts(self, node: Place) -> list[Place]:
        """All that it stands on. Above one that a deployment finds, there may be anything."""
        hosts: dict[Entity | None, Place] = {}
        while isinstance(node.template, Node) and not (node.template.selected or node.template.substituted):
            hosting = next((each for each in self._requirements(node) if _is_hosting(each)), None)
            host = self._service.nodes.get(hosting.target) if hosting else None
            if not hosting or host in hosts:
                return list(hosts.values())
            node = hosts[host] = place_of(host) if host else Place()
        return [*hosts.values(), Place()]


def _is_hosting(requirement: Requirement) -> bool:
    relationship = requirement.relationship
    return bool(relationship and "tosca.relationships.HostedOn" in relationship.type.lineage())


def _past_index(path: list[Any]) -> list[Any]:
    return path[1:] if len(path) > 1 and (path[0] == "ALL" or isinstance(path[0], int | Call)) else path


def _at(place: Place, what: str, among: Mapping[str, Found], name: Any) -> Found | None:
    return None if place.type and place.type.partial else _pick(what, among, name, bool(place.template))


def _pick(what: str, among: Mapping[str, Found], name: Any, surely: bool) -> Found | None:
    if isinstance(name, Call):
        return None
    if str(name) not in among:
        raise Lost(f'there is no {what} "{name}"', surely, (str(name), among))
    return among[str(name)]
