"""Following a TOSCA path through a service's instances, in the forms of either version."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from covey_controller.services.graph import Edge, Port, Scope, Thing, Vertex, schema_in, schema_of
from covey_controller.services.matching import Reading, Shape
from covey_core.errors import Invalid, Refused, suggest
from covey_formats.tosca.model import Call, Entity

if TYPE_CHECKING:
    from covey_controller.services.topology import Topology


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


def locate(topology: "Topology", path: list[Any], place: Place) -> tuple[list[Thing], list[Any], bool]:
    """What a path leads to, the rest of it, and whether it said ALL."""
    first, *rest = path
    me, service = place.me, place.scope.service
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
        steps = [_step(topology, thing, rest) for thing in found]
        if not (step := steps[0]):
            break
        found = [one for each in steps if each for one in each[0]]
        rest, is_all = step[1], is_all or step[2]
    # In a relationship that is written inline, SELF may mean its source.
    if isinstance(me, Edge) and found == [me] and not schema_of(me, rest[0]) and rest[0] != "state":
        is_sources = schema_of(me.source, rest[0]) or rest[0] in (*me.source.entity.artifacts, "HOST")
        return locate(topology, path, place._replace(me=me.source)) if is_sources else (found, rest, is_all)
    return found, rest, is_all


def _step(topology: "Topology", thing: Thing, path: list[Any]) -> tuple[list[Any], list[Any], bool] | None:
    word, *rest = path
    if isinstance(thing, Edge):
        port = Port(thing.target, thing.capability)
        is_ports = (
            word == "TARGET" and not schema_of(thing.target, str(rest[0])) and schema_of(port, str(rest[0]))
        )
        ends = {"SOURCE": thing.source, "TARGET": port if is_ports else thing.target, "CAPABILITY": port}
        return ([ends[word]], rest, False) if isinstance(word, str) and word in ends else None
    if isinstance(thing, Port):
        if word != "RELATIONSHIP":
            return None
        topology.all_edges()
        return _pick([edge for edge in thing.vertex.incoming if edge.capability == thing.name], rest)
    kind = thing.entity.type
    if word == "RELATIONSHIP":
        return _pick([one for one in topology.edges(thing) if one.requirement.name == rest[0]], rest[1:])
    if word == "CAPABILITY":
        return [Port(thing, rest[0])], rest[1:], False
    if word == "HOST":
        hosts = list(_hosts(topology, thing))
        has = (one for one in hosts if schema_of(one, rest[0]) or rest[0] in one.entity.type.capabilities)
        return [*has, *hosts][:1], rest, False
    # The Simple Profile names a capability or a requirement with no keyword.
    if word in kind.capabilities and schema_of(Port(thing, word), str(rest[0])):
        return [Port(thing, word)], rest, False
    if word in kind.requirements and not schema_of(thing, word):
        edges = [one for one in topology.edges(thing) if one.requirement.name == word][:1]
        ends_of = [end for one in edges for end in (Port(one.target, one.capability), one, one.target)]
        return [*(end for end in ends_of if schema_of(end, rest[0])), *ends_of[2:]][:1], rest, False
    return None


def _hosts(topology: "Topology", vertex: Vertex) -> Iterator[Vertex]:
    if host := topology.host_of(vertex):
        yield host
        yield from _hosts(topology, host)


def _pick(among: list[Any], path: list[Any]) -> tuple[list[Any], list[Any], bool]:
    if len(path) > 1 and path[0] == "ALL":
        return list(among), path[1:], True
    index, rest = (path[0], path[1:]) if len(path) > 1 and type(path[0]) is int else (0, path)
    return among[index : index + 1], rest, False


def reading(shape: Shape, capability: str, name: str) -> Reading:
    """Typed as the template that asks has it."""
    kind = shape.node
    if capability:
        offered = kind.capabilities if kind else {}
        alike = (one for one in offered.values() if capability in one.lineage())
        kind = offered.get(capability) or next(alike, None) or shape.offered
    schema = schema_in(kind, name)
    return Reading(capability, name, schema.type if schema else None)


def on_candidate(call: Call, path: list[Any], shape: Shape, place: Place) -> Call:
    """A filter's function of SELF, as one of whichever node is being tried."""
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
