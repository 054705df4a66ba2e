"""TOSCA's functions over a service's instances. What is not known yet stays a `Call`."""

from typing import TYPE_CHECKING, Any

from covey_controller.services import attributes
from covey_controller.services.graph import Edge, Port, Scope, Thing, Vertex, entity_of, owner_of, schema_of
from covey_controller.services.matching import Reading, Shape
from covey_controller.services.paths import Place, locate, on_candidate
from covey_core.errors import Invalid, Refused, suggest
from covey_core.stacks.files import VALUE_BYTES
from covey_core.stacks.parts import LATER
from covey_core.stacks.services import SECRET_NAME
from covey_formats.tosca.evaluation import UNKNOWN, apply, has_call, spell
from covey_formats.tosca.gathering import location
from covey_formats.tosca.given import checked, typed
from covey_formats.tosca.model import Artifact, Call, Schema
from covey_formats.yaml_file import Entry

if TYPE_CHECKING:
    from covey_controller.services.topology import Topology

LATER_ON = Call("later", [], Entry("", "", None, 0))
_ARITHMETIC = "sum", "difference", "product", "quotient", "remainder"
_LARGEST = 100_000


class Circular(Invalid):
    pass


def is_secret(name: str, schema: Schema | None = None) -> bool:
    return bool(
        SECRET_NAME.search(name) or (schema and schema.type and schema.type.name.endswith("Credential"))
    )


class Reader:
    """Reads the design alone; or, if `is_live`, also attributes, which it waits for when it has a `turn`."""

    def __init__(self, topology: "Topology", is_live: bool = False, turn: Vertex | None = None) -> None:
        self._topology, self._is_live, self._turn = topology, is_live, turn
        self._known: dict[tuple[Thing, str, bool], Any] = {}
        self.artifacts: list[tuple[Scope, Artifact, str]] = []
        """Those that `get_artifact` named, each with where it is to be put."""

    def value(self, expression: Any, place: Place) -> Any:
        if isinstance(expression, list):
            return [self.value(item, place) for item in expression]
        if isinstance(expression, dict):
            return {key: self.value(item, place) for key, item in expression.items()}
        if not isinstance(expression, Call):
            return expression
        name, arguments = expression.name, self.value(expression.arguments, place)
        if name in ("and", "or") and any(one is (name == "or") for one in arguments):
            return name == "or"
        if has_call(arguments):
            return Call(name, arguments, expression.entry)
        match name:
            case "get_input":
                return _descend(self.input(place, str(arguments[0])), arguments[1:])
            case "get_property" | "get_attribute" | "available_allocation" | "get_artifact":
                return self._query(expression, arguments, place)
            case "get_operation_output":
                return self._query(expression, [arguments[0], ".".join(arguments[2:])], place)
            case "get_nodes_of_type":
                nodes = place.scope.service.nodes.values()
                kind = place.scope.service.types["node"].get(arguments[0])
                return [node.name for node in nodes if kind and node.type.is_a(kind)]
            case "node_index" | "relationship_index":
                me = place.source or place.instance or place.me
                me = me.source if isinstance(me, Edge) and name == "node_index" else me
                if not isinstance(me, Edge if name == "relationship_index" else Vertex):
                    raise Invalid(f"${name} has no meaning here")
                return me.index
            case "value":
                return _descend(place.value, arguments)
        if name in _ARITHMETIC:
            arguments = [typed(one, Schema(expression.expected)) for one in arguments]
        if (result := apply(name, arguments)) is UNKNOWN:
            raise Invalid(f"{name} cannot be applied to {spell(arguments)}")
        return _bounded(result)

    def locate(self, path: list[Any], place: Place) -> tuple[list[Thing], list[Any], bool]:
        return locate(self._topology, self.value(path, place), place)

    def input(self, place: Place, name: str) -> Any:
        if name in place.given:
            return place.given[name]
        scope = place.scope
        if not (schema := scope.service.inputs.get(name)):
            raise Invalid(f'there is no input "{name}"{suggest(name, scope.service.inputs)}')
        value = self._topology.parameters.get(name)
        if owner := scope.owner:
            named = (
                key
                for key in owner.entity.type.properties
                if (scope.mapped("properties", key) or [key]) == [name]
            )
            value = next((self.read(owner, key) for key in named), None)
            value = value if value is None else checked(f'input "{name}"', value, schema)
        if value is None and schema.required and not schema.given:
            raise Invalid(f'the input "{name}" needs a value' + f"; add --param {name}=VALUE" * (not owner))
        return typed(self.value(schema.default, Place(scope)) if value is None else value, schema)

    def read(self, thing: Thing, name: str, is_attribute: bool = False) -> Any:
        key = thing, name, is_attribute
        if key not in self._known:
            self._known[key] = Circular
            try:
                value = self._attribute(thing, name) if is_attribute else self._property(thing, name)
            finally:
                del self._known[key]
            self._known[key] = LATER_ON if value == LATER else _bounded(typed(value, schema_of(thing, name)))
        if self._known[key] is Circular:
            raise Circular(f'"{name}" is defined in terms of itself')
        return self._known[key]

    def _query(self, call: Call, path: list[Any], place: Place) -> Any:
        if isinstance(place.me, Shape) and path[0] in ("SELF", "SOURCE", "TARGET"):
            path = path[1:] if path[0] == "SELF" else path
            if path[0] != "SOURCE" or not place.source:
                return on_candidate(call, path, place.me, place)
            place, path = place._replace(me=place.source), ["SELF", *path[1:]]
        is_nodes = isinstance(place.me, Vertex) and schema_of(place.me, str(path[1]))
        if place.policy and path[0] == "SELF" and path[1] in place.policy.type.properties and not is_nodes:
            return _descend(self.value(place.policy.properties.get(path[1]), place), path[2:])
        try:
            things, (name, *rest), is_all = locate(self._topology, path, place)
        except Circular:
            if self._is_live or call.name != "get_attribute":
                raise
            return LATER_ON
        if call.name == "get_artifact":
            values = [self._artifact(thing, name, rest) for thing in things]
        elif call.name == "available_allocation":
            raise Refused(
                "$available_allocation is supported only in a node_filter, for the node being tried"
            )
        else:
            values = [_descend(self.read(one, name, call.name != "get_property"), rest) for one in things]
        return values if is_all else next(iter(values), None)

    def _artifact(self, thing: Thing, name: str, rest: list[Any]) -> str:
        artifacts = thing.entity.artifacts if isinstance(thing, Vertex) else {}
        if name not in artifacts or not isinstance(thing, Vertex):
            raise Invalid(f'there is no artifact "{name}"{suggest(name, artifacts)}')
        to = "" if rest[:1] in ([], ["LOCAL_FILE"]) else str(rest[0])
        if to and rest[1:] == [True]:
            raise Refused("get_artifact cannot remove what it puts at a path; give LOCAL_FILE instead")
        self.artifacts.append((thing.scope, artifacts[name], to))
        return to or location(thing.scope.files, artifacts[name])

    def _property(self, thing: Thing, name: str) -> Any:
        owner = owner_of(thing)
        if isinstance(owner, Vertex) and (stock := self._topology.stock(owner)):
            value = Reading(thing.name if isinstance(thing, Port) else "", name).of(stock)
            if value is not None:
                return value
        entity, place = entity_of(thing), Place(owner.scope, owner)
        is_own = entity and name in entity.properties
        if isinstance(thing, Port) and not is_own and (real := self._topology.real(thing)) != thing:
            return self.read(real, name)
        schema = entity.type.properties.get(name) if entity else None
        if not (entity and schema):
            return None
        written = entity.properties.get(name, schema.default)
        value = self.value(written, place)
        if value is not None and has_call(written):
            value = checked(f'property "{name}"', value, schema)
        for rule in (rule for rule in schema.rules if value is not None and _reaches_out(rule)):
            self._known[thing, name, False] = value
            if self.value(rule, place._replace(value=value)) is False:
                raise Invalid(f'property "{name}" does not satisfy {spell(rule)}')
        return value

    def _attribute(self, thing: Thing, name: str) -> Any:
        owner = owner_of(thing)
        if isinstance(thing, Port) and (real := self._topology.real(thing)) != thing:
            return self.read(real, name, True)
        stock = self._topology.stock(owner) if isinstance(owner, Vertex) else None
        if not self._is_live:
            return self._property(thing, name) if stock else LATER_ON
        if (value := attributes.noted(thing, name, self._turn)) is not None:
            return value
        if isinstance(thing, Vertex) and (inner := self._topology.inner(thing)):
            to = inner.mapped("attributes", name) or [name]
            if len(to) > 1:
                return self._query(Call("get_attribute", to, LATER_ON.entry), to, Place(inner))
            if output := inner.service.outputs.get(to[0]):
                return self.value(output.default, Place(inner))
        entity = entity_of(thing)
        if entity and name in entity.attributes and not stock:
            return self.value(entity.attributes[name], Place(owner.scope, owner))
        value = attributes.provided(thing, name, bool(self._turn))
        value = self.read(thing, name) if value is None else value
        schema = entity.type.attributes.get(name) if entity else None
        return self.value(schema.default, Place(owner.scope, owner)) if value is None and schema else value


def _descend(value: Any, path: list[Any]) -> Any:
    for step in path:
        if value is None or isinstance(value, Call):
            break
        if isinstance(value, dict):
            value = value.get(str(step))
        elif isinstance(value, list) and type(step) is int and 0 <= step < len(value):
            value = value[step]
        else:
            raise Invalid(f"the value has no part {spell(step)}")
    return value


def _reaches_out(rule: Any) -> bool:
    """Whether it takes the graph to judge a validation clause."""
    if isinstance(rule, Call):
        return rule.name.startswith("get_") or _reaches_out(rule.arguments)
    return isinstance(rule, list) and any(map(_reaches_out, rule))


def _bounded(value: Any) -> Any:
    """Each function can double a value, so a short chain of them could fill all memory."""
    size, parts = 0, [value]
    for part in parts:  # which grows
        size += len(part) if isinstance(part, str) else 0
        parts += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
        parts += part.arguments if isinstance(part, Call) else ()
        if size > VALUE_BYTES or len(parts) > _LARGEST:
            raise Invalid(f"a value is limited to {VALUE_BYTES} characters and {_LARGEST} items")
    return value
