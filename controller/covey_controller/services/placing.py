"""What a selected node and a requirement ask for, and the instance that answers."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from covey_controller.services.choosing import Ask, Chooser, Source, conjuncts, given_choice
from covey_controller.services.functions import LATER_ON, Circular
from covey_controller.services.graph import (
    Edge,
    Port,
    Scope,
    Vertex,
    has_work,
    implemented,
    is_charm,
    is_hosting,
    roles,
    runs_on,
)
from covey_controller.services.ledger import claims_on
from covey_controller.services.matching import Pool, Reading, Shape, amount, capability_of
from covey_controller.services.paths import Place, reading
from covey_core.errors import Invalid, Refused
from covey_core.records import InventoryNode
from covey_core.stacks.parts import Part, family
from covey_core.stacks.services import NODE
from covey_formats.tosca.evaluation import has_call, plain
from covey_formats.tosca.inventory import outline
from covey_formats.tosca.model import Call, Entity, Node, Requirement, Type

if TYPE_CHECKING:
    from covey_controller.services.topology import Topology

_TEMPLATE = "template"


class Placer:
    def __init__(self, topology: "Topology") -> None:
        self._topology, self._design = topology, topology.design
        self._chooser = Chooser(topology.run, topology.is_frozen)
        self._sources: dict[object, Source] = {}
        self._users: dict[Scope, dict[str, list[tuple[Node, Requirement]]]] = {}
        self._needed: dict[tuple[Scope, str], set[str]] = {}
        """For each template, those that have filled its dangling requirements."""
        self._selected: dict[tuple[Scope, str], dict[str, Vertex]] = {}
        self._leftovers: dict[Scope, list[Part]] = {}
        self._set_aside: dict[Vertex, Counter[str]] = {}
        """Capacity for a selected node's relationships, until they claim it themselves."""

    def select(self, vertex: Vertex) -> InventoryNode:
        node, scope, shape = vertex.entity, vertex.scope, Shape(vertex.entity.type)
        users = self._users_of(scope, node.name)
        needs_machine = any(_works_on("TARGET", *user) for user in users) or any(
            _works_on("SOURCE", node, one) for one in node.requirements
        )
        pinned = node.pinned[vertex.index] if vertex.index < len(node.pinned) else ""
        clauses, demand = list(self._wishes(vertex, shape)), self._demand_on(vertex, shape, users)
        ask = Ask(shape, clauses, demand, needs_machine, "grow" in node.directives, pinned)
        holders = self._holders(scope, node.name)

        def objection(source: Source, name: str) -> str:
            return "another instance has it" * (not pinned and holders.get(name, vertex) is not vertex)

        dropped = self._dropped(scope)
        forerunners = [one for one in dropped if one.record.uses and family(one.record.type) == NODE]
        chosen = self._chooser.choose(
            vertex.path, ask, [self._chooser.inventory], objection, forerunners=forerunners
        )
        dropped[:] = [one for one in dropped if not chosen or one.record.uses != chosen.node.id]
        if not chosen:
            raise Refused("nothing was selected for it")
        holders[chosen.node.id] = vertex
        vertex.choice = chosen.choice
        if chosen.is_new:
            self._set_aside[vertex] = Counter(claims_on(chosen.node, "", demand))
            self._chooser.ledger.take(chosen.node.id, self._set_aside[vertex])
        return chosen.node

    def count(self, source: Vertex, requirement: Requirement) -> int:
        """In the Simple Profile, a node is related to every instance of a template, but has one host."""
        count = self._topology.whole("count", requirement.count, Place(source.scope, source))
        is_paired = (is_hosting(requirement) and not is_charm(source.entity)) or _attaches(requirement)
        if source.scope.is_simple and requirement.target and not is_paired:
            return len(self._topology.instances(source.scope, requirement.target))
        return count

    def fill(self, edge: Edge, number: int, earlier: list[Edge]) -> bool:
        """Gives it a target, and returns whether there is one. `number` counts those of its assignment."""
        source, requirement, scope = edge.source, edge.requirement, edge.scope
        wanted, name = requirement.capability, requirement.target_capability
        relationship = requirement.relationship.type if requirement.relationship else None
        shape = Shape(
            requirement.node,
            name or (wanted.name if wanted else ""),
            source.entity.type,
            relationship,
            wanted,
        )
        place = Place(scope, shape, source)
        clauses = [one for each in requirement.filters for one in self._condition(each, place)]
        ask = Ask(
            shape,
            clauses,
            self._demand(source, requirement, shape),
            _works_on("TARGET", source.entity, requirement),
        )
        if requirement.target:
            targets = self._topology.instances(scope, requirement.target)
            has = f'"{requirement.target}" has {len(targets)} instance(s)'
            if requirement.index is not None:
                index = self._topology.whole("index", requirement.index, Place(scope, edge))
                targets = targets[index : index + 1]
            if len(targets) <= number and not requirement.optional:
                raise Refused(f"{has}, which is too few for it")
            if len(targets) == 1 and not (
                number or clauses or ask.demand or self._is_bounded(targets[0], shape)
            ):
                self._join(edge, targets[0], shape)
                edge.choice = given_choice(_TEMPLATE, targets[0].path)
                return True
            key = scope, requirement.target, targets[0] if requirement.index is not None and targets else None
            sources = [self._template(key, lambda: targets)]
            ask = ask._replace(shape=Shape(None, shape.capability, shape.source), needs_machine=False)
        else:
            allowed = requirement.directives or ["internal", "external"]
            internal = self._template((scope, shape), lambda: self._fitting(scope, shape))
            sources = [internal if one == "internal" else self._chooser.inventory for one in allowed]
        taken = {self._key(one.target) for one in earlier if one.requirement is requirement}

        def objection(origin: Source, name: str) -> str:
            if origin.key(name) in taken:
                return "it fills this requirement already"
            is_new_need = origin is not self._chooser.inventory and not requirement.target
            return "that would make a cycle" * (
                is_new_need and self._leads_to(self._topology.vertices[name], source)
            )

        if requirement.target and targets:
            self._release(targets[(source.index + number) % len(targets)], shape.capability, ask.demand)
        self._dropped(scope)
        start = source.index if requirement.target and not (scope.is_simple and number) else 0
        chosen = self._chooser.choose(edge.path, ask, sources, objection, requirement.optional, start)
        if not chosen:
            return False
        if chosen.source is self._chooser.inventory:
            self._join(edge, self._found(scope, chosen.node, shape), shape)
        else:
            self._join(edge, self._topology.vertices[chosen.node.id], shape)
            self._needed.setdefault((scope, source.entity.name), set()).add(edge.target.entity.name)
        edge.choice, edge.claims = chosen.choice, claims_on(chosen.node, shape.capability, ask.demand)
        edge.uses = self._key(edge.target)
        if chosen.is_new:
            self._chooser.ledger.take(edge.uses, edge.claims)
        return True

    def _dropped(self, scope: Scope) -> list[Part]:
        """What is left of templates that are gone, as after a renaming.

        Their capacity is free for this service.
        """
        if scope not in self._leftovers:
            self._leftovers[scope], nodes = [], scope.service.nodes
            for part in self._topology.run.unwanted():
                above, _, name = part.path.rpartition("/")
                names = (name, name.rpartition(":")[0])
                is_kept = any(one in nodes or one.rpartition(".")[0] in nodes for one in names)
                if above == scope.path and not is_kept and part.record.state != "deleting":
                    self._leftovers[scope].append(part)
                    self._chooser.ledger.release(part.record.uses, part.record.claims)
        return self._leftovers[scope]

    def _holders(self, scope: Scope, name: str) -> dict[str, Vertex]:
        """Which instance of a template has, or had, each inventory node."""
        if (scope, name) not in self._selected:
            self._selected[scope, name] = {
                part.data["choice"]["name"]: vertex
                for vertex in self._topology.instances(scope, name)
                for part in self._topology.run.at(vertex.path)
                if part.data.get("choice")
            }
        return self._selected[scope, name]

    def _release(self, target: Vertex, capability: str, demand: dict[Reading, float]) -> None:
        if (stock := self._topology.stock(target)) and (aside := self._set_aside.get(target)):
            freed = aside & Counter(claims_on(stock, capability, demand))
            aside.subtract(freed)
            self._chooser.ledger.release(stock.id, freed)

    def _join(self, edge: Edge, target: Vertex, shape: Shape) -> None:
        edge.target = target
        edge.capability = capability_of(
            self._topology.stock(target) or outline(target.entity.type), shape.capability
        )

    def _is_bounded(self, target: Vertex, shape: Shape) -> bool:
        node = self._topology.stock(target) or outline(target.entity.type)
        name = capability_of(node, shape.capability)
        return bool(name) and node.capabilities[name].occurrences is not None

    def _key(self, vertex: Vertex) -> str:
        stock = self._topology.stock(vertex)
        return stock.id if stock else f"{self._topology.run.stack.id}/{vertex.path}"

    def _condition(self, condition: Any, place: Place) -> list[Any]:
        clauses = conjuncts(self._design.value(condition, place))
        if _is_unknown(clauses):
            raise Refused("its node_filter reads an attribute of a node that is yet to be made")
        return clauses

    def _wishes(self, vertex: Vertex, shape: Shape) -> Iterator[Any]:
        """Each value that a selected node's template gives is asked for."""
        node, place = vertex.entity, Place(vertex.scope, shape, instance=vertex)
        yield from self._condition(node.filter, place)
        subject = Call("value", [], LATER_ON.entry)
        asked = [("", name, rule) for name, rules in node.attribute_constraints.items() for rule in rules]
        for capability, entity in {"": node, **node.capabilities}.items():
            values = (
                (entity.properties | entity.attributes).items()
                if "Scalable" not in roles(entity.type)
                else ()
            )
            asked += [
                (capability, name, Call("equal", [subject, value], subject.entry)) for name, value in values
            ]
        for capability, name, rule in asked:
            read = Call("value", [reading(shape, capability, name)], subject.entry)
            yield from self._condition(rule, place._replace(value=read))

    def _demand(self, source: Vertex, requirement: Requirement, shape: Shape) -> dict[Reading, float]:
        demand = {}
        for name, written in requirement.allocation.items():
            read = reading(shape, shape.capability, name)
            wanted = amount(read.typed(self._design.value(written, Place(source.scope, source))))
            if wanted is None or wanted < 0:
                raise Invalid(f'its allocation of "{name}" must be an amount that is known at the start')
            demand[read] = wanted
        return demand

    def _demand_on(
        self, vertex: Vertex, shape: Shape, users: list[tuple[Node, Requirement]]
    ) -> dict[Reading, float]:
        """What the template's own relationships will take of it, as they take its instances in turn."""
        total, instances = Counter[Reading](), partial(self._topology.instances, vertex.scope)
        size = len(instances(vertex.entity.name))
        for node, one in (user for user in users if user[1].allocation):
            for source in instances(node.name):
                first = (
                    source.index
                    if one.index is None
                    else self._design.value(one.index, Place(vertex.scope, source))
                )
                if (vertex.index - first) % size < self.count(source, one):
                    total.update(self._demand(source, one, shape._replace(capability=one.target_capability)))
        return dict(total)

    def _users_of(self, scope: Scope, name: str) -> list[tuple[Node, Requirement]]:
        if scope not in self._users:
            users = self._users[scope] = {}
            for node in scope.service.nodes.values():
                for requirement in node.requirements:
                    users.setdefault(requirement.target, []).append((node, requirement))
        return self._users[scope].get(name, [])

    def _fitting(self, scope: Scope, shape: Shape) -> list[Vertex]:
        fits = cache(lambda kind: not shape.objection(outline(kind)))
        names = (name for name, node in scope.service.nodes.items() if fits(node.type))
        return [one for name in names for one in self._topology.instances(scope, name)]

    def _template(self, key: object, vertices: Callable[[], list[Vertex]]) -> Source:
        if key not in self._sources:
            by_path = {vertex.path: vertex for vertex in vertices()}
            snapshot = cache(lambda path: self._snapshot(by_path[path]) if path in by_path else None)
            pool = cache(lambda: Pool(list(filter(None, map(snapshot, by_path)))))
            self._sources[key] = Source(
                _TEMPLATE, snapshot, pool, lambda path: self._key(self._topology.vertices[path])
            )
        return self._sources[key]

    def _snapshot(self, vertex: Vertex) -> InventoryNode:
        """An instance as a candidate, with the values that are known at the start."""
        if stock := self._topology.stock(vertex):
            return replace(stock, id=vertex.path)

        def values(thing: Vertex | Port, entity: Entity) -> dict[str, Any]:
            found = {name: value for name, value in entity.attributes.items() if not has_call(value)}
            for name in entity.type.properties:
                with suppress(Circular):
                    found[name] = self._design.read(thing, name)
            return {name: plain(value) for name, value in found.items()}

        node, shape = vertex.entity, outline(vertex.entity.type)
        capabilities = {
            name: replace(one, values=values(Port(vertex, name), node.capabilities[name]))
            for name, one in shape.capabilities.items()
        }
        return replace(
            shape, id=vertex.path, properties=values(vertex, node), capabilities=capabilities, machine="any"
        )

    def _leads_to(self, candidate: Vertex, source: Vertex) -> bool:
        scope, seen, names = source.scope, {candidate.entity.name}, [candidate.entity.name]
        for name in names if candidate.scope is scope else ():  # which grows
            named = {one.target for one in scope.service.nodes[name].requirements if one.target}
            names += (fresh := (named | self._needed.get((scope, name), set())) - seen)
            seen |= fresh
        return candidate.scope is scope and source.entity.name in seen

    def _found(self, scope: Scope, stock: InventoryNode, shape: Shape) -> Vertex:
        """An inventory node as the template would have had to name it."""
        kind = self._seen_as(scope, stock, shape)
        if (key := (stock.id, kind.name)) not in scope.found:
            name = stock.id
            while (
                name in scope.service.nodes or f"{scope.path}/{name}".lstrip("/") in self._topology.vertices
            ):
                name += "_"
            offered = {key: Entity(key, one) for key, one in kind.capabilities.items()}
            node = Node(
                name,
                kind,
                interfaces=kind.interfaces,
                directives=["select"],
                capabilities=offered,
                pinned=[stock.id],
            )
            scope.found[key] = self._topology.add(Vertex(scope, node, 0))
            scope.found[key].stock = stock
            scope.found[key].choice = given_choice(self._chooser.inventory.name, stock.id)
        return scope.found[key]

    def _seen_as(self, scope: Scope, stock: InventoryNode, shape: Shape) -> Type:
        if shape.node and shape.node.compatibility:
            return shape.node
        known = {kind.name: kind for kind in scope.service.types["node"].values()}
        for kind in (known[name] for name in stock.types if name in known):
            if not shape.objection(outline(kind)):
                return kind
        name = capability_of(stock, shape.capability)
        offered = {name: shape.offered} if name and shape.offered else {}
        return shape.node or Type("node", f"AnyWith_{name}", capabilities=offered, compatibility=True)


def _attaches(requirement: Requirement) -> bool:
    return bool(requirement.relationship and "AttachesTo" in roles(requirement.relationship.type))


def _works_on(end: str, source: Node, requirement: Requirement) -> bool:
    """Whether that end of the relationship must have a machine."""
    if any(runs_on(*operation) == end for operation in implemented(requirement.relationship)):
        return True
    if end == "SOURCE":
        return _attaches(requirement)
    return is_hosting(requirement) and not source.selected and (has_work(source) or is_charm(source))


def _is_unknown(value: Any) -> bool:
    inside = value.arguments if isinstance(value, Call) else value if isinstance(value, list) else ()
    return value is LATER_ON or any(map(_is_unknown, inside))
