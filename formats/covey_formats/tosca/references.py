"""Checks every function where it is used: that what it names exists, and that the types agree."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from covey_core.errors import Invalid
from covey_formats.tosca.documents import Library
from covey_formats.tosca.grammar import find
from covey_formats.tosca.model import (
    Artifact,
    Call,
    Entity,
    Interface,
    Node,
    Operation,
    Schema,
    Service,
    Type,
)
from covey_formats.tosca.paths import Lost, Path, Place, link, place_of, within
from covey_formats.tosca.signatures import check_result, result_of, type_of_literal

_PATHS = "get_property", "get_attribute", "get_artifact", "get_operation_output", "available_allocation"


class Scope(Struct):
    """In a type, nothing is known of the service."""

    service: Service | None = None
    inputs: Mapping[str, Schema] = {}
    selves: Sequence[Place] = ()
    """What SELF may mean."""
    value: Schema | None = None
    choosing: bool = False
    """In a requirement's filter, where a name that leads nowhere only rules out a target."""


def check_rules(library: Library, schema: Schema, rules: Iterable[Any]) -> None:
    for rule in rules:
        _type_of(library, rule, Scope(value=schema))


def _type_of(library: Library, value: Any, scope: Scope) -> Type | None:
    if not isinstance(value, Call):
        if isinstance(value, list | dict):
            library.spend(len(value))
            for item in value.values() if isinstance(value, dict) else value:
                _type_of(library, item, scope)
        return type_of_literal(value)
    library.spend(5 + len(value.arguments))
    arguments = [(each, _type_of(library, each, scope)) for each in value.arguments]
    if value.function and scope.service:
        scope.service.unmet.append(value.entry.needs(value.function.feature))
    try:
        if not value.function and (value.name in _PATHS or value.name in ("get_input", "value")):
            schema = _named(library, value, scope)
            found = schema.type if schema else None
        else:
            found = result_of(value, arguments)
        if found:
            check_result(value, found)
        return found
    except Lost as lost:
        if value.entry not in library.told:  # a type's mistake comes up in each of its templates
            library.told.add(value.entry)
            if lost.surely and not scope.choosing:
                value.entry.report(str(lost))
            else:
                library.spend(100 + 10 * len(lost.choice[1] if lost.choice else ()))
                value.entry.warn(str(lost) if lost.surely else f"unless a derived type adds it, {lost}")
    except Invalid as error:
        library.tolerate(value.entry, str(error), value.simple)
    return None


def _named(library: Library, call: Call, scope: Scope) -> Schema | None:
    if call.name == "value":
        return within(scope.value, call.arguments)
    if not scope.service:
        return None
    if call.name in _PATHS:
        return Path(call, scope.service, library).follow(scope.selves)
    name, *path = call.arguments
    return (
        None if isinstance(name, Call) else within(find(call.entry, "input", scope.inputs, str(name)), path)
    )


class Uses:
    """Goes through a service's templates, each with all that it takes from its type."""

    def __init__(self, service: Service, library: Library) -> None:
        self._service = service
        self._library = library
        self._found: dict[int, tuple[Any, list[Call | Artifact]]] = {}
        """By `id`, since thousands of templates share the parts of one type."""
        self.artifacts: dict[int, Artifact] = {}
        """Those that stand for a file."""

    def check(self) -> None:
        service = self._service
        self._check([service.inputs, service.outputs], [])
        for entity in (*service.relationships.values(), *service.groups.values()):
            self._entity(entity, [place_of(entity)])
        for node in service.nodes.values():
            self._node(node)
        for policy in service.policies:
            selves = [*self._places(service.members(policy.targets)), place_of(policy)]
            self._entity(policy, selves[::-1])
            for trigger in policy.triggers.values():
                self._check([trigger.condition, *(each.inputs for each in trigger.action)], selves)
        for workflow in service.workflows.values():
            inputs = service.inputs | workflow.inputs
            parts = [workflow.inputs, workflow.precondition, workflow.implementation, workflow.mappings]
            self._check(parts, [], inputs)
            for step in workflow.steps.values():
                relationships = service.relationships_of(step.target, step.relationship)
                selves = self._places([*relationships, *service.members([step.target])])
                self._check([step.filter, *(each.inputs for each in step.activities)], selves, inputs)
        if service.substitution:
            self._check([service.substitution.filter], [Place(service.substitution.type)])

    def _places(self, entities: Sequence[Entity]) -> list[Place]:
        """Where there are none, SELF may be anything."""
        self._library.spend(len(entities))
        return [place_of(each) for each in entities] or [Place()]

    def _node(self, node: Node) -> None:
        here = place_of(node)
        self._entity(node, [here])
        self._check([node.count, node.filter, node.artifacts, node.attribute_constraints], [here])
        for capability in node.capabilities.values():
            self._entity(capability, [here, place_of(capability)])
        for each in node.requirements:
            there = link(self._service, here, each)
            self._check([each.count, each.index, each.allocation], [there, here])
            for rule in each.filters:  # in the Simple Profile, a filter is about the target
                is_simple = isinstance(rule, Call) and rule.simple
                selves = [there.ends[1] if there.ends and is_simple else there]
                _type_of(
                    self._library, rule, Scope(self._service, self._service.inputs, selves, choosing=True)
                )
            if each.relationship:
                self._entity(each.relationship, [there, here])

    def _entity(self, entity: Entity, selves: list[Place]) -> None:
        self._check([entity.properties, entity.attributes, *entity.interfaces.values()], selves)
        if id(entity.type) not in self._found:  # its rules are the same for each of its templates
            self._check([entity.type, entity.type.attributes], selves)

    def _check(
        self, parts: list[Any], selves: list[Place], inputs: Mapping[str, Schema] | None = None
    ) -> None:
        for part in parts:
            for found in self._within(part) if part else ():
                if isinstance(found, Call):
                    _type_of(
                        self._library, found, Scope(self._service, inputs or self._service.inputs, selves)
                    )
                else:
                    self._library.spend(1)
                    nodes = (each.template for each in selves if isinstance(each.template, Node))
                    if not any(
                        found.file in n.artifacts and found is not n.artifacts[found.file] for n in nodes
                    ):
                        self.artifacts[id(found)] = found

    def _within(self, whole: Any) -> list[Call | Artifact]:
        """The outermost functions, and the artifacts."""
        if id(whole) not in self._found:
            found, ahead, seen = [], [whole], set()
            while ahead:
                part = ahead.pop()
                if isinstance(part, Call | Artifact):
                    found.append(part)
                if (parts := _parts(part)) and id(part) not in seen:
                    seen.add(id(part))
                    self._library.spend(len(parts) // 4)
                    ahead += reversed(parts)
            self._found[id(whole)] = whole, found
        return self._found[id(whole)][1]


def _parts(whole: Any) -> Sequence[Any]:
    match whole:
        case dict():
            return list(whole.values())
        case list() | tuple():
            return whole
        case Artifact():
            return [whole.properties]
        case Interface():
            return [whole.inputs, whole.operations, whole.notifications]
        case Operation():
            return [whole.implementation, whole.inputs, whole.mappings]
        case Schema():
            return [whole.default, *_rules(whole)]
        case Type():  # without the defaults, which are among the values where they apply
            return [whole.schema, *(part for each in whole.properties.values() for part in _rules(each))]
    return ()


def _rules(schema: Schema) -> list[Any]:
    return [schema.rules, schema.keys, schema.entries, schema.type]
