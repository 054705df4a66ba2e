"""Policies: which triggers a notification sets off, and how far they may scale."""

from collections.abc import Iterator
from math import inf

from covey_controller.services.functions import Reader
from covey_controller.services.graph import Scope, Vertex, roles
from covey_controller.services.jobs import find_member
from covey_controller.services.paths import Place
from covey_controller.services.topology import Topology
from covey_core.errors import NotFound, Refused, suggest
from covey_formats.tosca.evaluation import has_call
from covey_formats.tosca.model import Node, Policy, Trigger

DELEGATES = "deploy", "undeploy", "heal", "scale_out", "scale_in"


def targets_of(scope: Scope, names: list[str]) -> list[str]:
    return list(dict.fromkeys(node.name for node in scope.service.members(names)))


def check_policies(topology: Topology, scope: Scope) -> None:
    """One that could never act is refused, rather than ignored."""
    service = scope.service
    activities = [
        one for each in service.workflows.values() for step in each.steps.values() for one in step.activities
    ]
    for policy in service.policies:
        if not policy.triggers:
            raise Refused(f'the policy "{policy.name}" has no triggers, and Covey enforces no other kind')
        names = targets_of(scope, policy.targets)
        for name, trigger in policy.triggers.items():
            activities += trigger.action
            if not any(_event(service.nodes[one], trigger) for one in names or service.nodes):
                raise Refused(f'no target of the trigger "{name}" has the notification "{trigger.event}"')
            grows = any((one.kind, one.subject) == ("delegate", "scale_out") for one in trigger.action)
            if grows and (not names or any(bounds(topology, scope, one, policy)[1] == inf for one in names)):
                raise Refused(f'the policy "{policy.name}" scales out, so it needs targets and max_instances')
    for one in activities:
        if one.kind == "delegate" and one.subject not in DELEGATES:
            raise Refused(
                f'Covey has no workflow "{one.subject}" to delegate to{suggest(one.subject, DELEGATES)}'
            )


def set_off(reader: Reader, vertex: Vertex, event: tuple[str, str]) -> Iterator[tuple[int, Policy, str]]:
    """The triggers whose event this is, and whose conditions hold."""
    scope = vertex.scope
    for number, policy in enumerate(scope.service.policies):
        if not policy.targets or vertex.entity.name in targets_of(scope, policy.targets):
            for name, trigger in policy.triggers.items():
                place = Place(scope, vertex, policy=policy)
                if _event(vertex.entity, trigger) == event and holds(reader, trigger.condition, place):
                    yield number, policy, name


def holds(reader: Reader, condition: object, place: Place) -> bool:
    """A plan takes what it cannot tell to be so."""
    return condition is None or (value := reader.value(condition, place)) is True or has_call(value)


def bounds(topology: Topology, scope: Scope, name: str, policy: Policy | None = None) -> tuple[float, float]:
    """The fewest and most instances that its Scalable capability and the policy allow."""
    capabilities = scope.service.nodes[name].capabilities.values()
    limits = [one.properties for one in capabilities if "Scalable" in roles(one.type)]
    limits = [one for one in limits if (one.get("min_instances", 1), one.get("max_instances", 1)) != (1, 1)]
    given = topology.design.value([*limits, policy.properties if policy else {}], Place(scope))
    least = max((one["min_instances"] for one in given if "min_instances" in one), default=int(bool(policy)))
    return least, min((one["max_instances"] for one in given if "max_instances" in one), default=inf)


def _event(node: Node, trigger: Trigger) -> tuple[str, str] | None:
    try:
        return find_member(node, trigger.event, "notification")
    except NotFound:
        return None
