"""Takes each node through its operations, and those of its relationships, after the nodes that it needs.

A step that is done is noted with a digest of its job, so that neither a restart nor an update repeats it.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from covey_controller.services.functions import Ahead, Reader
from covey_controller.services.graph import Edge, Port, Vertex, is_charm, is_hosting, roles
from covey_controller.services.jobs import Task
from covey_controller.services.resources import Resources
from covey_controller.services.topology import Topology
from covey_core.errors import CoveyError, Invalid, Refused
from covey_core.stacks import scripts
from covey_core.stacks.behaviours.applications import APPLICATION
from covey_core.stacks.behaviours.nodes import FAREWELL_SECONDS, FAREWELLS, STATES, Job, perform, take_down
from covey_core.stacks.parts import Part, Pending, family
from covey_core.stacks.services import NODE, RELATIONSHIP
from covey_core.stacks.types import TYPES, check_properties
from covey_formats.tosca.evaluation import has_call, plain


class Step(NamedTuple):
    owner: Vertex | Edge
    name: str


class Lifecycle:
    def __init__(self, topology: Topology, resources: Resources) -> None:
        self._topology, self._resources, self._run = topology, resources, topology.run
        self._ready: set[Vertex] = set()
        self._steps_taken = 0
        self._forerunners: dict[tuple[str, str], list[Part]] = {}

    def advance(self, order: list[Vertex]) -> list[str]:
        """Returns what is still awaited."""
        waiting: dict[str, Pending] = {}
        for old in self._run.unwanted():
            self._forerunners.setdefault(_place_of(old), []).append(old)
        for path, machine in self._resources.machines.items():
            try:
                with self._topology.at(path):
                    self._run.drive(machine)
            except Pending as pending:
                waiting[path] = pending
        while True:
            taken = self._steps_taken
            for vertex in order:
                if vertex not in self._ready and self._ready.issuperset(self._topology.needs(vertex)):
                    try:
                        with self._topology.at(vertex.path):
                            self._bring_up(vertex)
                        waiting.pop(vertex.path, None)
                    except Pending as pending:
                        waiting[vertex.path] = pending
            # One may have read an attribute of a node that comes later, and has moved on since.
            if taken == self._steps_taken or not any(isinstance(one, Ahead) for one in waiting.values()):
                break
        awaited = list(dict.fromkeys(str(one) for one in waiting.values() if not isinstance(one, Ahead)))
        if waiting and not awaited:
            raise Invalid(
                "the nodes wait for each other: " + "; ".join(f"{k}: {v}" for k, v in waiting.items())
            )
        return awaited

    def keep_farewells(self, owner: Vertex | Edge) -> None:
        """With the values of now."""
        kept = {}
        for name in FAREWELLS[NODE if isinstance(owner, Vertex) else RELATIONSHIP] if _is_own(owner) else ():
            if job := self._job(Task.standard(owner, name), Reader(self._topology, is_live=True)):
                kept[name] = msgspec.to_builtins(
                    msgspec.structs.replace(job, seconds=job.seconds or FAREWELL_SECONDS)
                )
        owner.part.data["farewells"] = kept

    def _bring_up(self, vertex: Vertex) -> None:
        site, edges = vertex.site, self._topology.edges(vertex)
        if site:
            vertex.part.amend(physical=site.record.physical)
            self._run.drive(site)
        for helper in vertex.helpers:
            self._run.drive(helper)
        steps = list(self._steps(vertex, edges))
        for number, step in enumerate(steps):
            is_setup = step.name not in ("pre_configure_target", "post_configure_target")
            self._take(vertex, step, steps[number + 1 :] if is_setup else None)
        if is_charm(vertex.entity) and _is_own(vertex):
            self._deploy_charm(vertex, edges)
        for edge in filter(_is_own, edges):
            for name in ("add_source", "add_target"):
                self._take(vertex, Step(edge, name), None)
            self._tell_of_change(vertex, edge)
        for owner in list[Vertex | Edge]([*edges, vertex]):
            if owner.part.data.get("kept") != self._run.stack.attempt:
                scripts.cancel(owner.part)  # what an overtaken change began, and this one has no step for
                self.keep_farewells(owner)
                owner.part.data["kept"] = self._run.stack.attempt
            self._run.note_ready(owner.part)
        self._ready.add(vertex)
        self._steps_taken += 1

    def _steps(self, vertex: Vertex, edges: list[Edge]) -> Iterator[Step]:
        for name, after in (("create", "pre"), ("configure", "post"), ("start", "")):
            if _is_own(vertex):
                yield Step(vertex, name)
            for end, those in (("target", vertex.incoming), ("source", edges)) if after else ():
                yield from (Step(edge, f"{after}_configure_{end}") for edge in those if _is_own(edge))

    def _take(self, vertex: Vertex, step: Step, later: list[Step] | None) -> None:
        """If it has to run again, the node is stopped first, and the `later` steps run again too."""
        (owner, name), attempt = step, self._run.stack.attempt
        part, done = owner.part, owner.part.data.setdefault("done", {})
        was = done.get(name)
        if was and was[1] == attempt:
            return
        task, reader = Task.standard(owner, name), Reader(self._topology, is_live=True, turn=vertex)
        job = self._job(task, reader)
        digest = job.digest if job else ""
        label, since = part.data.get("running", ("", 0))
        if is_running := label.startswith(f"{name} ") and (since == attempt or label == f"{name} {digest}"):
            digest = label.partition(" ")[2]
        if (was[0] if was else "") != digest and not is_running:
            self._begin(vertex, step, later)
        if owner is vertex and (not was or was[0] != digest):
            part.data["state"] = STATES[name][0]
        if job and (is_running or not was or was[0] != digest):
            task.note(reader, job, perform(part, job, f"{name} {digest}"))
            if part.tx.is_trial:
                part.data["unsure"] = [*part.data.get("unsure", ()), name]
        if owner is vertex and (not was or was[0] != digest):
            part.data["state"] = STATES[name][1]
        part.data["done"][name] = digest, attempt
        self._steps_taken += 1

    def _begin(self, vertex: Vertex, step: Step, later: list[Step] | None) -> None:
        owner, name = step
        if owner.part.record.state == "ready":
            owner.part.amend(state="building", since=self._run.tx.now, changed=(name,))
            self._run.tell(owner.path, "UPDATE_IN_PROGRESS", name)
        self._retire_forerunners(owner.part)
        if later is not None:
            take_down(vertex.part, "stop")
            for each in later:
                each.owner.part.data.get("done", {}).pop(each.name, None)
        owner.part.data["done"].pop(name, None)
        with suppress(CoveyError):  # what it has yet to report may be needed
            self.keep_farewells(owner)

    def _retire_forerunners(self, part: Part) -> None:
        """One that goes from the same place, as after a renaming, must not undo this one's work later."""
        is_new = not part.record.proven or bool(self._run.stack.failure)
        for old in self._forerunners.get(_place_of(part), ()) if is_new else ():
            for name in FAREWELLS[family(old.record.type)]:
                take_down(old, name)

    def _tell_of_change(self, vertex: Vertex, edge: Edge) -> None:
        target = edge.target.part
        revision = [target.properties, {name: one[0] for name, one in target.data.get("done", {}).items()}]
        revision = msgspec.json.decode(msgspec.json.encode(revision))
        if edge.part.data.setdefault("target", revision) != revision:
            task, reader = (
                Task.standard(edge, "target_changed"),
                Reader(self._topology, is_live=True, turn=vertex),
            )
            if job := self._job(task, reader):
                task.note(reader, job, perform(edge.part, job, task.name))
            edge.part.data["target"] = revision

    def _job(self, task: Task, reader: Reader) -> Job | None:
        if task.is_empty:
            return None
        return task.job(reader, self._resources.site_for(task.owner, task.name, task.operation))

    def _deploy_charm(self, vertex: Vertex, edges: list[Edge]) -> None:
        reader, kind = Reader(self._topology, is_live=True, turn=vertex), TYPES[APPLICATION]
        given = {name: reader.read(vertex, name) for name in kind.properties}
        given["config"] = {
            key: value for key, value in (given["config"] or {}).items() if not has_call(value)
        }
        given["name"] = given["name"] or re.sub(
            r"[^a-z0-9]+", "-", vertex.path.lower().replace(".", "-n")
        ).strip("-")
        hosts = [
            self._topology.real(Port(e.target, e.capability)).vertex
            for e in edges
            if is_hosting(e.requirement)
        ]
        for host in (host for host in hosts if not host.site):
            raise Refused(f'a charm needs a machine, and its host "{host.path}" has none')
        given["to"] = [host.site.id for host in hosts if host.site]
        properties = check_properties(
            kind, {name: plain(one) for name, one in given.items() if not has_call(one)}
        )
        requires = vertex.part.record.requires
        vertex.charm = self._run.want(f"{vertex.path}:charm", "", APPLICATION, properties, requires, False)
        vertex.part.amend(requires=(*requires, vertex.charm.id))
        self._run.drive(vertex.charm)
        vertex.part.amend(physical=vertex.charm.record.physical)
        for edge in (edge for edge in edges if "Integrates" in roles(edge.entity.type)):
            if not (other := self._topology.real(Port(edge.target, edge.capability)).vertex.charm):
                raise Refused(f'"{edge.target.path}" is not a charm of this service')
            ends = ((vertex.charm, "source_endpoint"), (other, "target_endpoint"))
            endpoints = [
                ":".join(filter(None, (end.record.physical, reader.read(edge, key)))) for end, key in ends
            ]
            needs = vertex.charm.id, other.id
            self._run.drive(
                self._run.want(
                    f"{edge.path}:relation", "", "Covey::Relation", {"endpoints": endpoints}, needs, False
                )
            )


def _is_own(owner: Vertex | Edge) -> bool:
    """Whether its operations are this service's to run."""
    return not owner.is_mapped if isinstance(owner, Edge) else not (owner.stock or owner.entity.substituted)


def _place_of(part: Part) -> tuple[str, str]:
    return part.record.type, part.properties.get("(source)", part.record.physical)
