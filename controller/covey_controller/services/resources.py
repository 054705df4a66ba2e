"""Asks the convergence for what stands for each instance: its record, and any machine or volume."""

from collections.abc import Iterable
from typing import Any

from covey_controller.services.graph import (
    Edge,
    Port,
    Thing,
    Vertex,
    has_work,
    implemented,
    is_charm,
    roles,
    runs_on,
)
from covey_controller.services.infrastructure import known, machine_for, public_ports, volume_for
from covey_controller.services.topology import Topology
from covey_core.errors import Refused
from covey_core.stacks import settings
from covey_core.stacks.behaviours.servers import HOST, MACHINE
from covey_core.stacks.behaviours.volumes import ATTACHMENT, VOLUME
from covey_core.stacks.parts import LATER, Part
from covey_core.stacks.services import NODE, RELATIONSHIP, secrets_in
from covey_formats.tosca.evaluation import plain
from covey_formats.tosca.model import Operation

_ORCHESTRATOR = ":machine"
_NOT_PROVIDED = {
    *(
        f"tosca.nodes.{name}"
        for name in ("network.Network", "network.Port", "Storage.ObjectStorage", "LoadBalancer")
    ),
    *(f"tosca.nodes.{name}" for name in ("Container.Application", "Abstract.Compute", "Abstract.Storage")),
}


class Resources:
    def __init__(self, topology: Topology) -> None:
        self._topology, self._run, self._design = topology, topology.run, topology.design
        self.machines: dict[str, Part] = {}
        self._ports: dict[Vertex, list[str]] = {}

    def want(self, order: list[Vertex]) -> None:
        for vertex in order:
            with self._topology.at(vertex.path):
                self._ports.setdefault(self._root(vertex), []).extend(public_ports(self._design, vertex))
        for vertex in order:
            with self._topology.at(vertex.path):
                self._want_vertex(vertex)
        for edge in self._topology.all_edges():
            with self._topology.at(edge.path):
                self._want_edge(edge)

    def attach(self, order: list[Vertex]) -> None:
        """Finds what the last pass asked for."""
        everything: list[Vertex | Edge] = [*order, *self._topology.all_edges()]
        for one in everything:
            if not (part := self._current(one.path)):
                raise Refused(f'"{one.path}" is not deployed; deploy the stack again')
            one.part = part
        for vertex in order:
            vertex.site = self._current(vertex.part.data.get("site", ""))
            vertex.charm = self._current(f"{vertex.path}:charm")

    def site_for(self, owner: Vertex | Edge, name: str, operation: Operation) -> Part:
        """The machine that an operation runs on. Nothing ever runs on the controller."""
        where = operation.host if isinstance(owner, Vertex) else runs_on(name, operation)
        vertex = (
            owner
            if isinstance(owner, Vertex)
            else owner.source
            if where != "TARGET"
            else self._topology.target_of(owner)
        )
        if where != "ORCHESTRATOR" and vertex.site:
            return vertex.site
        if where != "ORCHESTRATOR" and (root := self._root(vertex)).stock:
            raise Refused(
                f'{name} must run on "{root.stock.id}", which has no machine; see add-inventory --bind'
            )
        if self._topology.is_frozen:
            if not (part := self._current(_ORCHESTRATOR)):
                raise Refused(f"{name} has no machine to run on")
            return part
        if _ORCHESTRATOR not in self.machines:
            self._machine(_ORCHESTRATOR, MACHINE, {"image": settings.DEFAULT, "size": {}, "ports": []})
            self.machines[_ORCHESTRATOR].remark("for the operations of nodes that have no host")
        return self.machines[_ORCHESTRATOR]

    def hide(self, values: Any) -> None:
        for secret in secrets_in(values):
            self._run.hide(secret)

    def _root(self, vertex: Vertex) -> Vertex:
        while not vertex.stock and (host := self._topology.host_of(vertex)):
            vertex = host
        return vertex

    def _current(self, path: str) -> Part | None:
        parts = [part for part in self._run.at(path) if part.record.state != "deleting"]
        return min(parts, key=lambda part: part.record.proven != bool(self._run.stack.failure), default=None)

    def _want_vertex(self, vertex: Vertex) -> None:
        node, stock, host = vertex.entity, vertex.stock, self._topology.host_of(vertex)
        properties: dict[str, Any] = {}
        is_own = not stock and not node.substituted
        kinds = roles(node.type) if is_own else frozenset()
        if stock:
            properties = {"(inventory)": _identity(vertex)}
            if stock.machine:
                size = vertex.choice.get("growth", {})
                vertex.site = self._machine(
                    f"{vertex.path}:machine", HOST, {"machine": stock.machine, "size": size}
                )
                vertex.site.amend(physical=stock.machine, borrows=stock.machine)
        elif "Compute" in kinds:
            if host:
                raise Refused("a Compute node is a machine of the cloud, and cannot have a host")
            asked = machine_for(self._design, vertex) | {"ports": sorted(set(self._ports[vertex]))}
            vertex.site = self._machine(f"{vertex.path}:machine", MACHINE, asked)
            if self._design.read(Port(vertex, "host"), "cpu_frequency"):
                vertex.site.remark("no cloud takes a cpu_frequency, so that is not applied")
            properties = {"(host)": vertex.site.id}
        elif host and not is_charm(node):
            vertex.site, properties = host.site, {"(host)": _identity(host)}
        if "BlockStorage" in kinds:
            size = volume_for(self._design, vertex)
            vertex.helpers.append(self._run.want(f"{vertex.path}:volume", "", VOLUME, size, (), False))
        elif is_own and not has_work(node) and "Compute" not in kinds:
            for name in filter(_NOT_PROVIDED.__contains__, node.type.lineage()):
                raise Refused(
                    f"Covey makes no {name}; give it operations, or the directive select or substitute"
                )
        for edge in self._topology.edges(vertex):
            if (
                "AttachesTo" in roles(edge.entity.type)
                and not edge.is_mapped
                and self._topology.target_of(edge).helpers
            ):
                vertex.helpers.append(self._attachment(edge))
        operations = list(implemented(node)) if is_own else []
        operations += [("create", Operation())] * (is_own and has_work(node) and not operations)
        sites = [self.site_for(vertex, *operation) for operation in operations]
        needs = [*(one.part for one in self._topology.needs(vertex)), *vertex.helpers, *sites, vertex.site]
        properties |= {"(substituted)": True} if node.substituted else {}
        properties |= {} if stock else self._properties(vertex, node.type.properties)
        self._want(vertex, f"{NODE} {stock.types[0] if stock else node.type.name}", properties, needs)
        vertex.part.amend(uses=stock.id if stock else "")
        vertex.part.data["site"] = vertex.site.path if vertex.site else ""
        for name in node.capabilities if is_own else ():
            self._properties(Port(vertex, name), node.capabilities[name].properties)

    def _want_edge(self, edge: Edge) -> None:
        sites = [
            self.site_for(edge, *operation)
            for operation in implemented(None if edge.is_mapped else edge.entity)
        ]
        ends = {"(source)": _identity(edge.source), "(target)": _identity(edge.target)}
        properties = ends | self._properties(edge, edge.entity.type.properties)
        needs = [edge.source.part, edge.target.part, *sites]
        self._want(edge, f"{RELATIONSHIP} {edge.entity.type.name}", properties, needs)
        held = edge.part.record.claims if edge.part.record.proven else {}
        most = {name: max(held.get(name, 0), edge.claims.get(name, 0)) for name in held | edge.claims}
        edge.part.amend(uses=edge.uses, claims=most)
        edge.part.data["claims"] = edge.claims
        if "reasons" not in edge.choice or edge.requirement.target:
            edge.part.amend(remarks=(f"to {edge.target.path}",))

    def _want(
        self, one: Vertex | Edge, type: str, properties: dict[str, Any], needs: Iterable[Part | None]
    ) -> None:
        requires = {part.id for part in needs if part}
        one.part = self._run.want(one.path, "", type, properties, requires, retained=False)
        one.part.data["choice"] = one.choice
        self.hide(one.part.data.get("attributes"))
        one.part.amend(remarks=tuple(one.choice.get("reasons", ())))

    def _properties(self, thing: Thing, names: Iterable[str]) -> dict[str, Any]:
        found = {name: plain(self._design.read(thing, name), LATER) for name in names}
        self.hide(found)
        return {name: value for name, value in found.items() if value is not None}

    def _attachment(self, edge: Edge) -> Part:
        volume, machine = self._topology.target_of(edge).helpers[0], edge.source.site
        if not machine:
            raise Refused(f"{edge.requirement.name} attaches a volume, and the node has no machine")
        where = known(self._design, edge, "location") or known(self._design, edge, "device")
        properties = {"volume_id": volume.id, "instance_uuid": machine.id, "mountpoint": where}
        return self._run.want(
            f"{edge.path}:mount", "", ATTACHMENT, properties, (volume.id, machine.id), False
        )

    def _machine(self, path: str, type: str, properties: dict[str, Any]) -> Part:
        self.machines[path] = self._run.want(path, "", type, properties, (), retained=False)
        return self.machines[path]


def _identity(vertex: Vertex) -> str:
    """A selected node stays the same whatever the template calls it."""
    return f"{vertex.stock.id} {vertex.stock.machine}".strip() if vertex.stock else vertex.part.id
