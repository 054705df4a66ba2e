"""Takes each node through its operations, and those of its relationships, after the nodes that it needs.

A step that is done is noted with a digest of its job, so that neither a restart nor an update repeats it.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from covey_controller.services.attributes import Ahead
from covey_controller.services.charms import deploy_charm
from covey_controller.services.forerunners import Forerunners
from covey_controller.services.functions import Reader
from covey_controller.services.graph import Edge, Vertex, is_charm
from covey_controller.services.jobs import Task
from covey_controller.services.resources import Resources
from covey_controller.services.topology import Topology
from covey_core.errors import CoveyError, Invalid
from covey_core.stacks import scripts
from covey_core.stacks.behaviours.nodes import (
    FAREWELL_SECONDS,
    FAREWELLS,
    STATES,
    Job,
    perform,
    take_down,
)
from covey_core.stacks.parts import Part, Pending
from covey_core.stacks.services import NODE, RELATIONSHIP


class Step(NamedTuple):
    owner: Vertex | Edge
    name: str


class Lifecycle:
    def __init__(self, topology: Topology, resources: Resources) -> None:
        self._topology, self._resources, self._run = topology, resources, topology.run
        self._ready: set[Vertex] = set()
        self._steps_taken = 0

    def advance(self, order: list[Vertex]) -> list[str]:
        """Returns what is still awaited."""
        waiting: dict[str, Pending] = {}
        self._forerunners = Forerunners(self._run)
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
            self._forerunners.let_go_of(helper)
            self._run.drive(helper)
        steps = list(self._steps(vertex, edges))
        for number, step in enumerate(steps):
            is_setup = step.name not in ("pre_configure_target", "post_configure_target")
            self._take(vertex, step, steps[number + 1 :] if is_setup else None)
        if is_charm(vertex.entity) and _is_own(vertex):
            deploy_charm(self._topology, vertex)
        for edge in filter(_is_own, edges):
            for name in ("add_source", "add_target"):
                self._take(vertex, Step(edge, name), None)
            self._tell_of_change(vertex, edge)
        for owner in list[Vertex | Edge]([*edges, vertex]):
            if owner.part.data.get("kept") != self._run.stack.attempt:
                scripts.cancel(owner.part)  # what an overtaken change began, and this one has no step for
                before = owner.part.data.get("farewells", {})
                self.keep_farewells(owner)
                self._note_new_farewells(owner.part, before)
                owner.part.data["kept"] = self._run.stack.attempt
            self._run.note_ready(owner.part)
        self._ready.add(vertex)
        self._steps_taken += 1

    def _note_new_farewells(self, part: Part, before: dict[str, Any]) -> None:
        """Nothing runs for them now, but a plan shows them."""
        now = msgspec.json.decode(msgspec.json.encode(part.data["farewells"]))
        if part.record.state == "ready" and (
            changed := tuple(n for n in now | before if now.get(n) != before.get(n))
        ):
            part.amend(state="building", since=self._run.tx.now, changed=changed)

    def _steps(self, vertex: Vertex, edges: list[Edge]) -> Iterator[Step]:
        for name, after in (("create", "pre"), ("configure", "post"), ("start", "")):
            if _is_own(vertex):
                yield Step(vertex, name)
            for end, those in (("target", vertex.incoming), ("source", edges)) if after else ():
                yield from (Step(edge, f"{after}_configure_{end}") for edge in those if _is_own(edge))

    def _take(self, vertex: Vertex, step: Step, later: list[Step] | None) -> None:
        """If it has to run again, the node is stopped first, and the `later` steps run again too."""
        (owner, name), attempt, data = step, self._run.stack.attempt, step.owner.part.data
        before, checked_in = data.setdefault("done", {}).get(name, (None, 0))
        if checked_in == attempt:
            return
        task, reader = Task.standard(owner, name), Reader(self._topology, is_live=True, turn=vertex)
        job = self._job(task, reader)
        digest = job.digest if job else ""
        label, since = data.get("running", ("", 0))
        if label == f"{name} {digest}" or (label.startswith(f"{name} ") and since == attempt):
            digest = label.partition(" ")[2]  # it goes on, though a notification may have changed its inputs
        elif digest != (before or ""):
            self._begin(vertex, step, later)
        if digest != before:
            data |= {"state": STATES[name][0]} if owner is vertex else {}
            if job:
                task.note(reader, job, perform(owner.part, job, f"{name} {digest}"))
                data |= {"unsure": [*data.get("unsure", ()), name]} if self._run.tx.is_trial else {}
            data |= {"state": STATES[name][1]} if owner is vertex else {}
        data["done"][name] = digest, attempt
        self._steps_taken += 1

    def _begin(self, vertex: Vertex, step: Step, later: list[Step] | None) -> None:
        owner, name = step
        if owner.part.record.state == "ready":
            owner.part.amend(state="building", since=self._run.tx.now, changed=(name,))
            self._run.tell(owner.path, "UPDATE_IN_PROGRESS", name)
        if later is not None:
            take_down(vertex.part, "stop")
            for each in later:
                each.owner.part.data.get("done", {}).pop(each.name, None)
        owner.part.data["done"].pop(name, None)
        with suppress(CoveyError):  # what it has yet to report may be needed
            self.keep_farewells(owner)
        if not owner.part.record.proven or self._run.stack.failure:
            self._forerunners.make_way_for(owner.part)

    def _tell_of_change(self, vertex: Vertex, edge: Edge) -> None:
        target = edge.target.part
        revision = [target.properties, {name: one[0] for name, one in target.data.get("done", {}).items()}]
        revision = msgspec.json.decode(msgspec.json.encode(revision))
        if edge.part.data.setdefault("target", revision) != revision:
            task = Task.standard(edge, "target_changed")
            reader = Reader(self._topology, is_live=True, turn=vertex)
            if job := self._job(task, reader):
                task.note(reader, job, perform(edge.part, job, task.name))
            edge.part.data["target"] = revision

    def _job(self, task: Task, reader: Reader) -> Job | None:
        if task.is_empty:
            return None
        return task.job(reader, self._resources.site_for(task.owner, task.name, task.operation))


def _is_own(owner: Vertex | Edge) -> bool:
    """Whether its operations are this service's to run."""
    return not owner.is_mapped if isinstance(owner, Edge) else not (owner.stock or owner.entity.substituted)
