"""Expands templates into instances and relationships. Each piece is worked out when it is first asked for."""

import graphlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from msgspec.structs import replace

from covey_controller.services.functions import Circular, Reader, is_secret
from covey_controller.services.graph import Edge, Port, Scope, Vertex, is_hosting, roles
from covey_controller.services.paths import Place
from covey_controller.services.placing import Placer
from covey_core import limits
from covey_core.errors import CoveyError, Invalid, NotFound, Refused, suggest
from covey_core.records import InventoryNode
from covey_core.stacks.behaviours.applications import CharmNeeded
from covey_core.stacks.convergence import Convergence
from covey_core.stacks.files import NESTING, StackFiles
from covey_formats.tosca.closure import path_of
from covey_formats.tosca.evaluation import spell
from covey_formats.tosca.gathering import service_of
from covey_formats.tosca.given import checked
from covey_formats.tosca.model import Entity, Node, Requirement

T = TypeVar("T")
_SCALABLE = "default_instances", "min_instances", "max_instances"


class Topology:
    def __init__(self, run: Convergence, is_frozen: bool = False) -> None:
        """One that `is_frozen` makes no choice, and is as the last pass left it."""
        assert run.goal.files
        self.run, self.is_frozen = run, is_frozen
        self.root = Scope(run.goal.files)
        self.scopes = [self.root]
        self.design = Reader(self)
        self.vertices: dict[str, Vertex] = {}
        self.sizes: dict[str, tuple[int | None, int]] = {}
        """Those of the goal that still hold."""
        self._placer = Placer(self)
        self._known: dict[object, Any] = {}
        self._located: CoveyError | None = None
        self._size = 0
        self.parameters = self._read_parameters(run.goal.files)

    @contextmanager
    def at(self, path: str) -> Iterator[None]:
        """Says where an error is, once."""
        try:
            try:
                yield
            except RecursionError:
                raise Invalid("its values refer to each other too deeply") from None
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise Invalid(f"a value is not of the kind that is needed: {error}") from error
        except CoveyError as error:
            if error is self._located or isinstance(error, CharmNeeded | Circular):
                raise
            self._located = type(error)(self.run.scrub(f"{path}: {error}"))
            raise self._located from None

    def expand(self) -> list[Vertex]:
        """All the instances, each after those that it needs."""
        self.all_edges()
        try:
            return list(
                graphlib.TopologicalSorter({v: self.needs(v) for v in self.vertices.values()}).static_order()
            )
        except graphlib.CycleError as error:
            cycle = " needs ".join(vertex.path for vertex in reversed(error.args[1]))
            raise Invalid(f"the requirements form a cycle: {cycle}") from None

    def all_edges(self) -> list[Edge]:
        def connect() -> list[Edge]:
            found = []
            for scope in self.scopes:  # which grows
                own = [one for name in scope.service.nodes for one in self.instances(scope, name)]
                for vertex in (one for one in own if one.scope is scope):
                    self.stock(vertex)
                    self.inner(vertex)
                    found += self.edges(vertex)
            for edge in found:
                edge.target.incoming.append(edge)
            return found

        return self._once("a relationship", connect)

    def needs(self, vertex: Vertex) -> list[Vertex]:
        owner, inner = vertex.scope.owner, self.inner(vertex)
        within = [one for name in inner.service.nodes for one in self.instances(inner, name)] if inner else []
        around = self.edges(owner) if owner else []
        return [*(edge.target for edge in (*self.edges(vertex), *around)), *within]

    def instances(self, scope: Scope, name: str) -> list[Vertex]:
        def make() -> list[Vertex]:
            if aliases := [edge.target for edge in self._mapped_edges(scope, [name])]:
                return aliases
            node = scope.service.nodes[name]
            with self.at(path := f"{scope.path}/{name}".lstrip("/")):
                if "/" in name:
                    raise Invalid("a node's name cannot hold a /")
                count = self._count(scope, node)
                if (scaled := self.run.goal.sizes.get(path)) and scaled[0] == count:
                    count, self.sizes[path] = scaled[1], scaled
                return [self.add(Vertex(scope, node, index)) for index in range(count)]

        return self._once((scope, name), make)

    def add(self, vertex: Vertex) -> Vertex:
        self.spend()
        if self.vertices.setdefault(vertex.path, vertex) is not vertex:
            raise Invalid(f'two nodes would be named "{vertex.path}"; rename one')
        return vertex

    def spend(self) -> None:
        self._size += 1
        if self._size > limits.STACK_RESOURCES:
            raise Refused(f"a service is limited to {limits.STACK_RESOURCES} nodes and relationships")

    def whole(self, what: str, expression: Any, place: Place) -> int:
        number = self.design.value(expression, place)
        if type(number) is not int or number < 0:
            raise Invalid(
                f"its {what} must be a whole number that is known at the start, not {spell(number)}"
            )
        return number

    def template_count(self, scope: Scope, name: str) -> int:
        return self._count(scope, scope.service.nodes[name])

    def stock(self, vertex: Vertex) -> InventoryNode | None:
        """The inventory node that it is, if it is selected."""
        if vertex.entity.selected and not vertex.entity.substituted and not vertex.stock:
            with self.at(vertex.path):
                vertex.stock = self._once((vertex, "selection"), lambda: self._placer.select(vertex))
        return vertex.stock

    def edges(self, vertex: Vertex) -> list[Edge]:
        def connect() -> list[Edge]:
            found, taken = list[Edge](), dict[str, int]()
            for requirement, outer in self._requirements(vertex):
                count = len(outer) or self._placer.count(vertex, requirement)
                for number in range(count):
                    self.spend()
                    edge = Edge(vertex, requirement, index := taken.get(requirement.name, 0))
                    taken[requirement.name] = index + 1
                    if outer:
                        edge.target, edge.capability = outer[number].target, outer[number].capability
                    with self.at(edge.path):
                        if outer or self._placer.fill(edge, number, found):
                            found.append(edge)
            return found

        with self.at(vertex.path):
            return self._once((vertex, "requirements"), connect)

    def inner(self, vertex: Vertex) -> Scope | None:
        if not vertex.entity.substituted:
            return None

        def substitute() -> Scope:
            if vertex.path.count("/") >= NESTING:
                raise Refused(f"substitutions may nest only {NESTING} deep")
            self.scopes.append(scope := Scope(self._substitute(vertex), vertex))
            return scope

        with self.at(vertex.path):
            return self._once((vertex, "substitute"), substitute)

    def real(self, port: Port) -> Port:
        """The capability that a substituted node's stands for."""
        inner = self.inner(port.vertex)
        if not inner or not (to := inner.mapped("capabilities", port.name)):
            return port
        return next((self.real(Port(one, to[1])) for one in self.instances(inner, to[0])), port)

    def target_of(self, edge: Edge) -> Vertex:
        return self.real(Port(edge.target, edge.capability)).vertex

    def host_of(self, vertex: Vertex) -> Vertex | None:
        return next((self.target_of(one) for one in self.edges(vertex) if is_hosting(one.requirement)), None)

    def find(self, path: str) -> list[Vertex]:
        """All the instances of NODE, or just NODE.INDEX."""
        self.all_edges()
        named = [
            one for one in self.vertices.values() if f"{one.scope.path}/{one.entity.name}".lstrip("/") == path
        ]
        if not (found := named or list(filter(None, [self.vertices.get(path.removesuffix(".0"))]))):
            raise NotFound(f'stack "{self.run.stack.id}" has no node "{path}"{suggest(path, self.vertices)}')
        return found

    def _once(self, key: Any, work_out: Callable[[], T]) -> T:
        if key not in self._known:
            self._known[key] = Circular
            try:
                result = work_out()
            finally:
                del self._known[key]
            self._known[key] = result
        if self._known[key] is Circular:
            what = key if isinstance(key, str) else f"{key[0].path} {key[1]}".strip()
            raise Circular(f"a filter, count or allocation reads what it is to decide ({what})")
        known: T = self._known[key]
        return known

    def _read_parameters(self, files: StackFiles) -> dict[str, Any]:
        inputs, found = self.root.service.inputs, {}
        for name, value in files.parameters.items():
            if name not in inputs:
                raise Invalid(f'the service has no input "{name}"{suggest(name, inputs)}')
            if is_secret(name, inputs[name]):
                self.run.hide(value)
            try:
                found[name] = checked(f'input "{name}"', value, inputs[name])
            except Invalid as error:
                raise Invalid(self.run.scrub(str(error))) from None
        return found

    def _count(self, scope: Scope, node: Node) -> int:
        if not scope.is_simple or node.pinned:
            return self.whole("count", node.count, Place(scope))
        # In the Simple Profile, a capability gives the count, or else the host does.
        for scalable in (one for one in node.capabilities.values() if "Scalable" in roles(one.type)):
            usual, least, most = self.design.value(
                [scalable.properties.get(name) for name in _SCALABLE], Place(scope)
            )
            count = self.whole(
                "count", next((one for one in (usual, least) if one is not None), 1), Place(scope)
            )
            if not (least or 0) <= count <= (count if most in (None, 1) else most):  # 1 is only the default
                raise Invalid(f"it would have {count} instances, but is bounded by {least} to {most}")
            return count
        hosts = [one.target for one in node.requirements if one.target and is_hosting(one)]
        return (
            len(self.instances(scope, hosts[0])) if len(hosts) == 1 and "Charm" not in roles(node.type) else 1
        )

    def _requirements(self, vertex: Vertex) -> Iterator[tuple[Requirement, list[Edge]]]:
        """Each with the relationships of the substituted node that are mapped to it."""
        node, used = vertex.entity, set[str]()
        for requirement in node.requirements:
            outer = (
                [] if requirement.target else self._mapped_edges(vertex.scope, [node.name, requirement.name])
            )
            if not (outer and requirement.name in used):
                yield requirement, outer
            used.update([requirement.name] * bool(outer))
        for name, need in node.type.requirements.items() if vertex.scope.owner else ():
            if name not in used and (outer := self._mapped_edges(vertex.scope, [node.name, name])):
                kind = need.relationship
                relationship = Entity("", kind, interfaces=kind.interfaces) if kind else None
                yield Requirement(name, need.node, need.capability, relationship=relationship), outer

    def _mapped_edges(self, scope: Scope, to: list[str]) -> list[Edge]:
        if not scope.owner or not scope.service.substitution:
            return []
        found = []
        for mapping in scope.service.substitution.mappings:
            if mapping.section == "requirements" and path_of(mapping) == to:
                edges = [edge for edge in self.edges(scope.owner) if edge.requirement.name == mapping.name]
                found += edges[mapping.start :][: int(min(mapping.count, len(edges)))]
        for edge in found:
            edge.is_mapped = True
        return found

    def _substitute(self, vertex: Vertex) -> StackFiles:
        """The one that it had, if that still fits; or else the first among the imports, then the catalog."""
        candidates, scope = dict[str, StackFiles](), vertex.scope
        while True:
            for name in scope.service.substitutes:
                candidates.setdefault(name, replace(scope.files, main=name, others=()))
            if not scope.owner:
                break
            scope = scope.owner.scope
        candidates |= {
            f"{name} of the catalog": files for name, files in sorted(self.run.goal.templates.items())
        }
        stored = [part.data.get("choice", {}).get("name") for part in self.run.at(vertex.path)]
        lost = dict[str, str]()
        for name in sorted(candidates, key=lambda name: name not in stored):
            mapping = service_of(candidates[name]).substitution
            if not mapping or vertex.entity.type.name not in mapping.type.lineage():
                continue
            if candidates[name] == vertex.scope.files and mapping.filter is None:
                continue
            holds = (
                mapping.filter is None
                or self.design.value(mapping.filter, Place(vertex.scope, vertex)) is True
            )
            if holds and not vertex.choice:
                vertex.choice = {"from": "templates", "name": name}
            else:
                lost[name] = (
                    "it comes later in the order" if holds else "its substitution_filter does not hold"
                )
        reasons = [f"not {name}: {reason}" for name, reason in lost.items()]
        if not vertex.choice:
            problem = f"no template stands in for {vertex.entity.type.name}; import one, or publish one"
            raise Refused("\n  ".join([problem, *reasons]))
        vertex.choice["reasons"] = [f"substituted by {vertex.choice['name']}", *reasons]
        return candidates[vertex.choice["name"]]
