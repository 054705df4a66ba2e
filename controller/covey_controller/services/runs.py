"""Plays an operation, a workflow or a trigger's action. Each pass replays it, past what is noted as done."""

import graphlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from covey_controller.services.functions import Reader
from covey_controller.services.graph import Edge, Scope, Vertex
from covey_controller.services.jobs import Task, find_member
from covey_controller.services.paths import Place
from covey_controller.services.policies import bounds, holds, targets_of
from covey_controller.services.walk import ServiceWalk
from covey_core import limits
from covey_core.documents.stacks import OperationResult
from covey_core.errors import CoveyError, Invalid, NotFound, Refused, suggest
from covey_core.stacks import scripts
from covey_core.stacks.behaviours.nodes import STATES, Failed, perform
from covey_core.stacks.files import NESTING
from covey_core.stacks.parts import Pending
from covey_core.stacks.specs import Goal, Order
from covey_formats.tosca.evaluation import plain
from covey_formats.tosca.given import checked
from covey_formats.tosca.model import Activity, Policy, Step

SECONDS = 3600
_SHOWN_CHARACTERS = limits.RECORD_BYTES // 8
_UNDOES = {"stop": {"start"}, "delete": {"create", "configure", "start"}}
_SKIPPED = "(skipped)"
_LIFECYCLES = {"deploy": ("create", "configure", "start"), "undeploy": ("stop", "delete")}


class Progress(Struct, omit_defaults=True):
    order: Order
    """Its path is within the stack."""
    policy: int | None = None
    """If the order names a trigger, which of its template's policies has that."""
    outcomes: dict[str, str] = {}
    """Of what has ended: why it failed, or nothing."""
    change: str = ""
    """The activity that waits for a change to the stack."""
    results: list[OperationResult] = []
    outputs: dict[str, Any] = {}


class Player:
    def __init__(self, walk: ServiceWalk, id: str, progress: Progress) -> None:
        self._walk, self._topology, self._run = walk, walk.topology, walk.run
        self._label, self._progress = f"run {id} ", progress
        self._policy: Policy | None = None
        self._is_busy = False
        self._wanted: tuple[str, Callable[[], Goal]] | None = None

    def play(self) -> Goal | None:
        """Raises `Pending` while operations run. Returns a goal if the stack must reach that first."""
        while True:
            ended, self._is_busy, self._wanted = len(self._progress.outcomes), False, None
            try:
                self._play()
                return None
            except Pending:
                if ended == len(self._progress.outcomes):
                    if self._is_busy or not self._wanted:
                        raise
                    self._progress.change, goal = self._wanted
                    return goal()

    def _play(self) -> None:
        order, topology = self._progress.order, self._topology
        if order.is_workflow:
            scope = topology.inner(topology.find(order.path)[0]) if order.path else topology.root
            if not scope:
                raise Invalid(f'"{order.path}" is not substituted, so it has no workflows')
            self._progress.outputs = self._workflow("", scope, order.name, order.values)
        elif self._progress.policy is None:
            _together(
                partial(self._call, one.path, one, order.name, order.values)
                for one in topology.find(order.path)
            )
        elif vertex := topology.vertices.get(order.path):
            policies = vertex.scope.service.policies[self._progress.policy :][:1]
            if not policies or order.name not in policies[0].triggers:
                raise NotFound("the service no longer has that trigger")
            self._policy = policies[0]
            self._activities("", self._policy.triggers[order.name].action, vertex, {})

    def _workflow(self, key: str, scope: Scope, name: str, values: Mapping[str, Any]) -> dict[str, Any]:
        workflows = scope.service.workflows
        if name not in workflows:
            raise NotFound(f'there is no workflow "{name}"{suggest(name, workflows)}')
        if key.count("/") > NESTING or len(self._progress.outcomes) > limits.STACK_RESOURCES:
            raise Refused(f"workflows may nest only {NESTING} deep, to {limits.STACK_RESOURCES} activities")
        workflow, given = workflows[name], {}
        for unknown in values.keys() - workflow.inputs.keys():
            raise Invalid(
                f'the workflow "{name}" has no input "{unknown}"{suggest(unknown, workflow.inputs)}'
            )
        for each, schema in workflow.inputs.items():
            if each not in values and schema.required and not schema.given:
                raise Invalid(f'the workflow "{name}" needs a value for its input "{each}"')
            default = self._reader().value(schema.default, Place(scope))
            given[each] = checked(f'input "{each}"', values[each], schema) if each in values else default
        place = Place(scope, given=given)
        if not self._decide(f"{key}/", workflow.precondition, place):
            raise Refused(f'the precondition of the workflow "{name}" does not hold')
        self._steps(f"{key}/", workflow.steps, place)
        return {each: plain(self._reader().value(call, place)) for each, call in workflow.mappings.items()}

    def _steps(self, key: str, steps: Mapping[str, Step], place: Place) -> None:
        """One runs when all that name it on success have succeeded, or one that names it on failure has
        failed.
        """
        after: dict[str, list[tuple[str, bool]]] = {name: [] for name in steps}
        for name, step in steps.items():
            for succeeds, names in ((True, step.on_success), (False, step.on_failure)):
                for each in names:
                    after[each].append((name, succeeds))
        try:
            order = list(
                graphlib.TopologicalSorter({n: [b for b, _ in after[n]] for n in steps}).static_order()
            )
        except graphlib.CycleError as error:
            raise Invalid(f"the steps form a cycle: {', '.join(error.args[1])}") from None
        ended, problems = dict[str, bool | None](), list[Exception]()
        for name in (name for name in order if all(before in ended for before, _ in after[name])):
            successes = [ended[before] is True for before, succeeds in after[name] if succeeds]
            failures = [ended[before] is False for before, succeeds in after[name] if not succeeds]
            if after[name] and not ((successes and all(successes)) or any(failures)):
                ended[name] = None
                continue
            try:
                self._step(f"{key}{name}", steps[name], place)
                ended[name] = True
            except (Pending, CoveyError) as problem:
                problems.append(problem)
                ended |= {} if isinstance(problem, Pending) else {name: False}
        _raise_first(problems)

    def _step(self, key: str, step: Step, place: Place) -> None:
        topology, scope = self._topology, place.scope
        vertices = [
            one
            for node in scope.service.members([step.target])
            for one in topology.instances(scope, node.name)
        ]
        edges = (
            edge
            for one in vertices
            for edge in topology.edges(one)
            if edge.requirement.name == step.relationship
        )
        subjects: list[Vertex | Edge] = list(edges if step.relationship else vertices)

        def take(subject: Vertex | Edge) -> None:
            own = f"{key} {subject.path.replace('/', ' ')}"
            if all(
                self._decide(f"{own} if {n}", one, place._replace(me=subject))
                for n, one in enumerate(step.filter)
            ):
                self._activities(own, step.activities, subject, place.given, key, step.host)

        _together(partial(take, subject) for subject in subjects)

    def _activities(
        self,
        key: str,
        activities: list[Activity],
        subject: Vertex | Edge,
        given: Mapping[str, Any],
        once: str = "",
        host: str = "",
    ) -> None:
        """What is about a template rather than an instance is noted under `once`."""
        for number, activity in enumerate(activities):
            own, name = f"{key} {number}", activity.subject
            place = Place(subject.scope, subject, given=given, policy=self._policy)
            values = {} if own in self._progress.outcomes else self._reader().value(activity.inputs, place)
            if activity.kind == "call_operation":
                self._call(own, subject, name, values, host)
            elif activity.kind == "set_state":
                self._once(own, partial(subject.part.data.update, state=name))
            elif activity.kind == "inline":
                inputs = subject.scope.service.workflows[name].inputs
                values = {
                    each: value for each, value in given.items() if each in inputs and value is not None
                } | values
                self._once(
                    f"{once} {number}",
                    partial(self._workflow, f"{once} {number}", subject.scope, name, values),
                )
            elif not isinstance(subject, Vertex):
                raise Refused("only a node can be the target of a delegate")
            elif name in _LIFECYCLES:
                for each in _LIFECYCLES[name] if not subject.stock else ():
                    self._once(
                        f"{own} {each}",
                        partial(self._perform, f"{own} {each}", Task.standard(subject, each), {}),
                    )
            elif name == "heal":
                self._change(own, partial(self._healed, subject))
            else:
                by = (
                    values.get("increment")
                    or (
                        self._policy and self._reader().value(self._policy.properties.get("increment"), place)
                    )
                    or 1
                )
                mark = f"{once} {number} {subject.entity.name}"
                self._scale(mark, subject, by if name == "scale_out" else -by)

    def _call(
        self, key: str, subject: Vertex | Edge, label: str, values: Mapping[str, Any], host: str = ""
    ) -> None:
        def call() -> None:
            interface, name = find_member(subject.entity, label, "operation")
            inner = self._topology.inner(subject) if isinstance(subject, Vertex) else None
            if inner and (workflow := (inner.mapped("interfaces", interface) or [{}])[0].get(name)):
                self._workflow(key, inner, workflow, values)
                return
            task = Task(subject, interface, name)
            task.operation = replace(task.operation, host=host or task.operation.host)
            if task.is_empty and self._progress.order.name == label:
                raise Refused(f"{label} has no implementation for {subject.path}")
            self._perform(key, task, values)

        self._once(key, call)

    def _perform(self, key: str, task: Task, values: Mapping[str, Any]) -> None:
        owner, part, label = task.owner, task.owner.part, self._label + key
        if task.is_lifecycle and isinstance(owner, Vertex) and owner.stock:
            raise Refused(
                f'{owner.path} is "{owner.stock.id}" of the inventory, whose lifecycle is not this service\'s'
            )
        if not task.is_empty:
            running = part.data.get("running", ("",))[0]
            if running != label and (running.startswith(self._label) or scripts.is_running(part)):
                self._is_busy = True
                raise Pending(f"{owner.path} is busy")
            reader = self._reader()
            with self._topology.at(owner.path):
                job = task.job(
                    reader, self._walk.resources.site_for(owner, task.name, task.operation), values
                )
                result = part.data.get("result", {})
                try:
                    outputs = task.note(
                        reader, job, perform(part, replace(job, seconds=job.seconds or SECONDS), label)
                    )
                except Pending:
                    self._is_busy = True
                    raise
                except Failed:
                    self._report(task, {}, result if running == label else {})
                    raise
                self._report(task, outputs, result)
                self._walk.lifecycle.keep_farewells(owner)
        if task.is_lifecycle:
            _note_state(part.data, task.name)

    def _report(self, task: Task, outputs: dict[str, Any], result: dict[str, Any]) -> None:
        results, scrub = self._progress.results, self._run.scrub
        room = max(_SHOWN_CHARACTERS - sum(len(one.stdout) + len(one.stderr) for one in results), 0) // 2
        stdout, stderr = (
            scrub(result.get(name, ""))[-room:] if room else "" for name in ("stdout", "stderr")
        )
        shown = {name: scrub(value) for name, value in outputs.items()}
        results.append(OperationResult(task.owner.path, task.label, shown, stdout, stderr))

    def _change(self, key: str, goal: Callable[[], Goal]) -> None:
        def wait() -> None:
            if self._progress.change != key:
                self._wanted = self._wanted or (key, goal)
                raise Pending("a change to the stack")
            stack, self._progress.change = self._run.stack, ""
            if problem := stack.failure or stack.leftover:
                raise Failed(problem)

        self._once(key, wait)

    def _healed(self, vertex: Vertex) -> Goal:
        """It and all that it hosts are set up again. Their machine stays, unless that is gone."""
        vertices = [vertex]
        for one in vertices:  # which grows
            if "create" in (done := one.part.data.get("done", {})):
                done["create"], one.part.data["state"] = ("(to be healed)", 0), "error"
            for edge in self._topology.edges(one) if not one.stock else ():
                edge.part.data.get("done", {}).pop("add_target", None)
            inner = self._topology.inner(one)
            vertices += [edge.source for edge in one.incoming if self._topology.host_of(edge.source) is one]
            vertices += (
                [each for each in self._topology.vertices.values() if each.scope is inner] if inner else []
            )
        return self._run.goal

    def _scale(self, key: str, vertex: Vertex, by: int) -> None:
        """A policy scales all its targets."""
        scope, sizes = vertex.scope, {}
        for name in targets_of(scope, self._policy.targets if self._policy else []) or [vertex.entity.name]:
            least, most = bounds(self._topology, scope, name, self._policy)
            size = len(self._topology.instances(scope, name))
            wanted = min(size + by, max(most, size)) if by > 0 else max(size + by, min(least, size))
            if wanted != size:
                count = self._topology.template_count(scope, name)
                sizes[f"{scope.path}/{name}".lstrip("/")] = count, int(wanted)
        if sizes or self._progress.change == key or key in self._progress.outcomes:
            self._change(key, lambda: replace(self._run.goal, sizes=self._run.goal.sizes | sizes))

    def _decide(self, key: str, condition: Any, place: Place) -> bool:
        if key not in self._progress.outcomes:
            self._progress.outcomes[key] = "" if holds(self._reader(), condition, place) else _SKIPPED
        return not self._progress.outcomes[key]

    def _once(self, key: str, work: Callable[[], object]) -> None:
        outcomes = self._progress.outcomes
        if key not in outcomes:
            try:
                work()
                outcomes[key] = ""
            except CoveyError as error:
                outcomes[key] = self._run.scrub(str(error))
        if outcomes[key]:
            raise Failed(outcomes[key])

    def _reader(self) -> Reader:
        return Reader(self._topology, is_live=True)


def _note_state(data: dict[str, Any], operation: str) -> None:
    """What is undone is noted so, and the next change brings it back."""
    if operation in _UNDOES or data.get("state") != "started":
        data["state"] = STATES[operation][1]
    done, undone = (data.setdefault(kind, {}) for kind in ("done", "undone"))
    for name in done.keys() & _UNDOES.get(operation, ()):
        undone[name] = done.pop(name)
    if operation in undone:
        done.setdefault(operation, undone.pop(operation))


def _together(works: Iterable[Callable[[], object]]) -> None:
    problems = list[Exception]()
    for work in works:
        try:
            work()
        except (Pending, CoveyError) as problem:
            problems.append(problem)
    _raise_first(problems)


def _raise_first(problems: list[Exception]) -> None:
    """A failure counts only once all else has ended."""
    for problem in sorted(problems, key=lambda problem: not isinstance(problem, Pending)):
        raise problem
