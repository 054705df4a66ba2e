"""TOSCA's functions over a service's instances. What is not known yet stays a `Call`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from covey_controller.services.graph import Edge, Port, Scope, Thing, Vertex, is_charm, is_hosting
from covey_controller.services.matching import Reading, Shape
from covey_core.errors import Invalid, Refused, suggest
from covey_core.records import Machine
from covey_core.reports.inventory import facts_of
from covey_core.stacks.files import VALUE_BYTES
from covey_core.stacks.parts import LATER, Pending
from covey_core.stacks.services import SECRET_NAME
from covey_formats.tosca.evaluation import UNKNOWN, apply, has_call, spell
from covey_formats.tosca.gathering import location
from covey_formats.tosca.given import checked, typed
from covey_formats.tosca.model import Artifact, Call, Entity, Schema, Type
from covey_formats.yaml_file import Entry

if TYPE_CHECKING:
    from covey_controller.services.topology import Topology

LATER_ON = Call("later", [], Entry("", "", None, 0))
_ADDRESSES = "private_address", "public_address", "ip_address", "networks"
_ARITHMETIC = "sum", "difference", "product", "quotient", "remainder"
_LARGEST = 100_000


class Ahead(Pending):
    """It waits for another node of the service, and for nothing outside."""


class Circular(Invalid):
    pass


class Place(NamedTuple):
    """Where an expression stands."""

    scope: Scope
    me: Thing | Shape | None = None
    """A `Shape` is whichever candidate a filter is tried on."""
    source: Vertex | None = None
    """Whose requirement that filter is."""
    given: Mapping[str, Any] = {}
    """A workflow's inputs."""
    policy: Entity | None = None
    value: Any = None
    instance: Vertex | None = None
    """Which selected node that filter is for."""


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

    def locate(self, path: list[Any], place: Place) -> tuple[list[Thing], list[Any], bool]:
        """What a path leads to, the rest of it, and whether it said ALL."""
        first, *rest = path
        me, topology, service = place.me, self._topology, place.scope.service
        found: list[Thing]
        is_all = False
        if first in ("SELF", "SOURCE", "TARGET", "HOST") and isinstance(me, Vertex | Edge | Port):
            found, rest = [me], rest if first == "SELF" else path
        elif first in service.nodes:
            found, rest, is_all = _pick(topology.instances(place.scope, first), rest)
        elif template := service.relationships.get(first):
            found = [*(edge for edge in topology.all_edges() if edge.entity.name == template.name)]
        else:
            raise Invalid(f'"{first}" names nothing here{suggest(str(first), service.nodes)}')
        while len(rest) > 1 and found:
            steps = [self._step(thing, rest) for thing in found]
            if not (step := steps[0]):
                break
            found, rest, is_all = (
                [one for each in steps if each for one in each[0]],
                step[1],
                is_all or step[2],
            )
        if isinstance(me, Edge) and found == [me] and not schema_of(me, rest[0]) and rest[0] != "state":
            is_sources = schema_of(me.source, rest[0]) or rest[0] in (*me.source.entity.artifacts, "HOST")
            return self.locate(path, place._replace(me=me.source)) if is_sources else (found, rest, is_all)
        return found, rest, is_all

    def _step(self, thing: Thing, path: list[Any]) -> tuple[list[Any], list[Any], bool] | None:
        word, *rest = path
        if isinstance(thing, Edge):
            port = Port(thing.target, thing.capability)
            is_ports = (
                word == "TARGET"
                and not schema_of(thing.target, str(rest[0]))
                and schema_of(port, str(rest[0]))
            )
            ends = {"SOURCE": thing.source, "TARGET": port if is_ports else thing.target, "CAPABILITY": port}
            return ([ends[word]], rest, False) if isinstance(word, str) and word in ends else None
        if isinstance(thing, Port):
            if word != "RELATIONSHIP":
                return None
            self._topology.all_edges()
            return _pick([edge for edge in thing.vertex.incoming if edge.capability == thing.name], rest)
        kind = thing.entity.type
        if word == "RELATIONSHIP":
            return _pick(
                [one for one in self._topology.edges(thing) if one.requirement.name == rest[0]], rest[1:]
            )
        if word == "CAPABILITY":
            return [Port(thing, rest[0])], rest[1:], False
        if word == "HOST":
            hosts = list(self._hosts(thing))
            has = (one for one in hosts if schema_of(one, rest[0]) or rest[0] in one.entity.type.capabilities)
            return [*has, *hosts][:1], rest, False
        # The Simple Profile names a capability or a requirement with no keyword.
        if word in kind.capabilities and schema_of(Port(thing, word), str(rest[0])):
            return [Port(thing, word)], rest, False
        if word in kind.requirements and not schema_of(thing, word):
            edges = [one for one in self._topology.edges(thing) if one.requirement.name == word][:1]
            ends_of = [end for one in edges for end in (Port(one.target, one.capability), one, one.target)]
            return [*(end for end in ends_of if schema_of(end, rest[0])), *ends_of[2:]][:1], rest, False
        return None

    def _hosts(self, vertex: Vertex) -> Iterator[Vertex]:
        for edge in [one for one in self._topology.edges(vertex) if is_hosting(one.requirement)][:1]:
            yield (host := self._topology.real(Port(edge.target, edge.capability)).vertex)
            yield from self._hosts(host)

    def _query(self, call: Call, path: list[Any], place: Place) -> Any:
        if isinstance(place.me, Shape) and path[0] in ("SELF", "SOURCE", "TARGET"):
            path = path[1:] if path[0] == "SELF" else path
            if path[0] != "SOURCE" or not place.source:
                return _candidate(call, path, place.me, place)
            place, path = place._replace(me=place.source), ["SELF", *path[1:]]
        is_nodes = isinstance(place.me, Vertex) and schema_of(place.me, str(path[1]))
        if place.policy and path[0] == "SELF" and path[1] in place.policy.type.properties and not is_nodes:
            return _descend(self.value(place.policy.properties.get(path[1]), place), path[2:])
        try:
            things, (name, *rest), is_all = self.locate(path, place)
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
        owner = thing.vertex if isinstance(thing, Port) else thing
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
        owner = thing.vertex if isinstance(thing, Port) else thing
        if isinstance(thing, Port) and (real := self._topology.real(thing)) != thing:
            return self.read(real, name, True)
        stock = self._topology.stock(owner) if isinstance(owner, Vertex) else None
        if not self._is_live:
            return self._property(thing, name) if stock else LATER_ON
        key = f"{thing.name}.{name}" if isinstance(thing, Port) else name
        if self._turn and self._turn is not owner and isinstance(owner, Vertex):
            self._await(owner, key)
        if key.partition(".")[0] in owner.part.data.get(
            "unsure", ()
        ):  # a plan has passed over that operation
            return LATER
        for noted in (owner.part.data.get(kind, {}) for kind in ("attributes", "reported")):
            if key in noted:
                return noted[key]
        if isinstance(thing, Vertex) and (inner := self._topology.inner(thing)):
            to = inner.mapped("attributes", name) or [name]
            if len(to) > 1:
                return self._query(Call("get_attribute", to, LATER_ON.entry), to, Place(inner))
            if output := inner.service.outputs.get(to[0]):
                return self.value(output.default, Place(inner))
        entity = entity_of(thing)
        if entity and name in entity.attributes and not stock:
            return self.value(entity.attributes[name], Place(owner.scope, owner))
        value = self._provided(thing, name)
        value = self.read(thing, name) if value is None else value
        schema = entity.type.attributes.get(name) if entity else None
        return self.value(schema.default, Place(owner.scope, owner)) if value is None and schema else value

    def _await(self, owner: Vertex, key: str) -> None:
        """Until each operation of its deployment that reports that attribute has run."""
        done, attempt = owner.part.data.get("done", {}), self._topology.run.stack.attempt
        for interface in owner.entity.interfaces.values() if not owner.stock else ():
            for name in ("create", "configure", "start"):
                operation = interface.operations.get(name)
                if operation and operation.implementation and done.get(name, ("", 0))[1] != attempt:
                    paths = (to for to in operation.outputs.values() if isinstance(to, list))
                    if key.startswith(f"{name}.") or any(key.rpartition(".")[2] in to[1:] for to in paths):
                        raise Ahead(f'it needs "{key}", which {name} of {owner.path} has yet to report')

    def _provided(self, thing: Thing, name: str) -> Any:
        """What Covey itself knows."""
        owner = thing.vertex if isinstance(thing, Port) else thing
        if isinstance(thing, Vertex | Edge) and name in ("tosca_id", "tosca_name", "state"):
            state = owner.part.data.get(
                "state", "started" if owner.part.record.state == "ready" else "initial"
            )
            return {"tosca_id": owner.part.id, "tosca_name": owner.entity.name, "state": state}[name]
        if isinstance(thing, Vertex) and is_charm(thing.entity) and name in ("name", "units", "addresses"):
            if not thing.charm and self._turn:
                raise Ahead(f'it needs "{name}" of {thing.path}')
            with suppress(*() if self._turn else (Pending,)):
                value = thing.charm and thing.charm.behaviour.attribute(thing.charm, name)
                return LATER if isinstance(value, list) and LATER in value else value
        if not isinstance(owner, Vertex) or not owner.site or (owner.stock and name not in _ADDRESSES):
            return None
        machine = owner.site.tx.get(Machine, owner.site.record.physical)
        if not (machine and machine.instance):
            is_awaited = name in _ADDRESSES and (self._turn or owner.site.tx.is_trial)
            return owner.site.later("its address") if is_awaited else None
        if name == "networks" and isinstance(thing, Vertex) and "networks" in thing.entity.type.attributes:
            return {"PRIVATE": {"network_name": "PRIVATE", "addresses": [machine.instance.address]}}
        if owner.stock and self._property(thing, name) is not None:
            return None
        return facts_of(machine)["endpoint" if isinstance(thing, Port) else ""].get(name)


def entity_of(thing: Thing) -> Entity | None:
    return thing.vertex.entity.capabilities.get(thing.name) if isinstance(thing, Port) else thing.entity


def schema_of(thing: Thing, name: str) -> Schema | None:
    entity = entity_of(thing)
    return _schema_in(entity.type if entity else None, name)


def _schema_in(kind: Type | None, name: str) -> Schema | None:
    return (kind.attributes.get(name) or kind.properties.get(name)) if kind else None


def reading(shape: Shape, capability: str, name: str) -> Reading:
    """Typed as the template that asks has it."""
    kind = shape.node
    if capability:
        offered = kind.capabilities if kind else {}
        alike = (one for one in offered.values() if capability in one.lineage())
        kind = offered.get(capability) or next(alike, None) or shape.offered
    schema = _schema_in(kind, name)
    return Reading(capability, name, schema.type if schema else None)


def _candidate(call: Call, path: list[Any], shape: Shape, place: Place) -> Call:
    capability = ""
    if place.source and not call.simple and path[0] == "CAPABILITY":
        capability, path = shape.capability, path[1:]
    else:
        path = path[1:] if path[0] == "TARGET" else path
        if path[0] == "CAPABILITY":
            kind = place.scope.service.types["capability"].get(path[1])
            is_named = shape.node and path[1] in shape.node.capabilities
            capability, path = kind.name if kind and not is_named else path[1], path[2:]
    if not path or path[0] == "RELATIONSHIP" or call.name == "get_artifact":
        raise Refused(
            "a node_filter can read only the properties and attributes of a node and its capabilities"
        )
    found = reading(shape, capability, path[0])._replace(is_unclaimed=call.name == "available_allocation")
    return Call("value", [found, *path[1:]], call.entry)


def _pick(among: list[Any], path: list[Any]) -> tuple[list[Any], list[Any], bool]:
    if len(path) > 1 and path[0] == "ALL":
        return list(among), path[1:], True
    index, rest = (path[0], path[1:]) if len(path) > 1 and type(path[0]) is int else (0, path)
    return among[index : index + 1], rest, False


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
