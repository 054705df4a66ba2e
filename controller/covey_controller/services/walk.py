"""One pass over a service."""

from typing import Any

from msgspec.structs import replace

from covey_controller.services.functions import Reader, is_secret
from covey_controller.services.graph import Scope
from covey_controller.services.lifecycle import Lifecycle
from covey_controller.services.paths import Place
from covey_controller.services.policies import check_policies
from covey_controller.services.resources import Resources
from covey_controller.services.topology import Topology
from covey_core.errors import Refused
from covey_core.stacks.convergence import Convergence
from covey_core.stacks.parts import LATER
from covey_core.stacks.specs import Goal, Level
from covey_formats.tosca.evaluation import plain


class ServiceWalk:
    def __init__(self, run: Convergence, is_frozen: bool = False) -> None:
        """One that `is_frozen` asks for nothing, and finds the service as the last pass left it."""
        self.run = run
        self.topology = Topology(run, is_frozen)
        self.resources = Resources(self.topology)
        self.lifecycle = Lifecycle(self.topology, self.resources)
        self.unsure: list[str] = []
        self._inputs(self.topology.root, self.topology.design)
        self._order = self.topology.expand()
        if is_frozen:
            self.resources.attach(self._order)
            for one in self._order:
                self.resources.hide([one.part.properties, one.part.data.get("attributes")])

    def build(self) -> list[str]:
        """Returns what is still awaited."""
        for scope in self.topology.scopes:
            with self.topology.at(scope.path or scope.files.main):
                _check_workflows(scope)
                check_policies(self.topology, scope)
                self._inputs(scope, self.topology.design)
        self.resources.want(self._order)
        return [*self.lifecycle.advance(self._order), *self.run.settle()]

    def levels(self) -> dict[str, Level]:
        found, reader = {}, Reader(self.topology, is_live=True)
        for scope in self.topology.scopes:
            service, outputs = scope.service, {}
            for name, output in service.outputs.items():
                with self.topology.at(f"{scope.path} output {name}".strip()):
                    outputs[name] = plain(reader.value(output.default, Place(scope)), LATER)
            inputs = self._inputs(scope, reader)
            hidden = tuple(name for name, value in inputs.items() if self.run.scrub(str(value)) != str(value))
            found[scope.path] = Level(
                service.root["description"].text(""), inputs, hidden, outputs, scope.files.main
            )
        return found

    def succeed(self) -> Goal:
        """Returns the goal, without the sizes that it has made void."""
        return replace(self.run.goal, sizes=self.topology.sizes)

    def _inputs(self, scope: Scope, reader: Reader) -> dict[str, Any]:
        found = {name: plain(reader.input(Place(scope), name), LATER) for name in scope.service.inputs}
        for name, value in found.items():
            if value and value != LATER and is_secret(name, scope.service.inputs[name]):
                self.run.hide(value)
        self.resources.hide(found)
        return found


def _check_workflows(scope: Scope) -> None:
    for name, workflow in scope.service.workflows.items():
        if name in ("deploy", "undeploy"):
            raise Refused(f'Covey works out "{name}" from the topology; give that workflow another name')
        if workflow.implementation:
            raise Refused(f'the workflow "{name}" has an implementation; Covey runs only steps')
    for mapping in scope.service.substitution.mappings if scope.owner and scope.service.substitution else ():
        if mapping.section == "interfaces" and {"create", "configure", "start", "delete"} & set(mapping.to):
            raise Refused(
                f'"{mapping.name}" maps a lifecycle operation to a workflow, which Covey works out itself'
            )
