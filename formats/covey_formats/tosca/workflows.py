"""Workflows and triggers, and the activities that they share."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from covey_formats.tosca.conditions import read_condition
from covey_formats.tosca.documents import Document
from covey_formats.tosca.expressions import CONSTRAINTS
from covey_formats.tosca.grammar import find, listed, named, sequenced, string, unknown
from covey_formats.tosca.interfaces import HOSTS, read_implementation, read_outputs
from covey_formats.tosca.model import (
    Activity,
    Call,
    Entity,
    Schema,
    Service,
    Step,
    Trigger,
    Workflow,
)
from covey_formats.tosca.schemas import read_schemas
from covey_formats.tosca.values import read_value
from covey_formats.yaml_file import Entry

_ACTIVITIES = {"call_operation": "operation", "delegate": "workflow", "inline": "workflow", "set_state": ""}
_SAMPLING = "period", "evaluations", "method"


class Setting(NamedTuple):
    """What activities may name. For a policy's type, none of it is known."""

    workflows: Mapping[str, Mapping[str, Schema]] | None = None
    """Each with its inputs."""
    inputs: Mapping[str, Schema] = {}
    targets: Sequence[Entity] = ()


def read_trigger(document: Document, entry: Entry, setting: Setting) -> tuple[Trigger, dict[Entry, str]]:
    """With the parts of it that the model has no place for."""
    event = document.check(entry, "trigger")["event_type"] or entry["event"]
    action, condition = entry["action"], entry["condition"]
    dropped = {entry[key]: f"a trigger's {key}" for key in ("schedule", "target_filter", *_SAMPLING)}
    if document.simple and condition.is_mapping and condition.mapping().keys() & {"constraint", *_SAMPLING}:
        document.check(condition, "condition")
        dropped |= {condition[key]: f"a trigger's {key}" for key in _SAMPLING}
        condition = condition["constraint"]
    if document.simple and condition and not condition.is_list and not _names_attributes(condition):
        dropped[condition], condition = "a constraint on a metric", Entry(entry.file, "", None, 0)
    if not action:
        entry.report("a trigger needs an action")
    if document.simple and action.is_mapping:  # before 1.3
        dropped[action] = "an operation that a trigger defines"
        activities = []
    else:
        activities = [_activity(document, *each, setting) for each in sequenced(action)]
    event = event["type"] if document.simple and event.is_mapping else event
    trigger = Trigger(string(event), read_condition(document, condition), activities)
    return trigger, {part: feature for part, feature in dropped.items() if part}


def _names_attributes(condition: Entry) -> bool:
    return condition.is_mapping and not condition.mapping().keys() & CONSTRAINTS


def read_workflows(document: Document, section: Entry, service: Service) -> dict[str, Workflow]:
    inputs = {
        name: read_schemas(document, document.check(entry, "workflow")["inputs"], "parameter", {})
        for name, entry in named(section).items()
    }
    document.library.spend(len(inputs) * len(service.inputs))
    return {
        name: _workflow(document, section[name], own, Setting(inputs, service.inputs | own), service)
        for name, own in inputs.items()
    }


def _workflow(
    document: Document, entry: Entry, inputs: dict[str, Schema], setting: Setting, service: Service
) -> Workflow:
    if entry["steps"] and entry["implementation"]:
        entry.report("a workflow has either steps or an implementation")
    steps, precondition = named(entry["steps"]), read_condition(document, entry["precondition"])
    if section := entry["preconditions"]:
        clauses = [_precondition(document, each, service) for each in listed(section)]
        precondition = Call("and", [each for each in clauses if each], section, simple=True)
    mappings = read_outputs(document, entry["outputs"])
    return Workflow(
        inputs,
        precondition,
        {name: _step(document, each, steps, setting, service) for name, each in steps.items()},
        read_implementation(document, entry["implementation"]),
        {name: call.arguments for name, call in mappings.items()},
        mappings,
    )


def _precondition(document: Document, entry: Entry, service: Service) -> Any:
    targets = _targets(document.check(entry, "precondition"), service)
    condition = read_condition(document, entry["condition"], target := entry["target"].text())
    if entry["target_relationship"] or target in service.groups:
        service.unmet.append(entry.needs("a precondition on a group or a relationship"))
        return None
    return condition if targets else None


def _targets(entry: Entry, service: Service) -> Sequence[Entity]:
    name, requirement = entry["target"].text(), entry["target_relationship"]
    if not (name in service.nodes or name in service.groups or name in service.unchecked):
        unknown(entry["target"], "node or group", name, [*service.nodes, *service.groups])
    if not requirement:
        return service.members([name])
    if node := service.nodes.get(name):
        find(requirement, "requirement", node.type.requirements)
    elif name in service.groups:
        requirement.report("a group has no relationships")
    return service.relationships_of(name, requirement.text())


def _step(
    document: Document, entry: Entry, steps: dict[str, Entry], setting: Setting, service: Service
) -> Step:
    setting = setting._replace(targets=_targets(document.check(entry, "step"), service))
    if not entry["activities"]:
        entry.report("a step needs activities")
    activities = [_activity(document, *each, setting) for each in sequenced(entry["activities"])]
    success, failure = (
        [item.text() for item in entry[key].one_or_more() if find(item, "step", steps) is not None]
        for key in ("on_success", "on_failure")
    )
    conditions = [read_condition(document, each) for each in entry["filter"].one_or_more()]
    step = Step(
        entry["target"].text(),
        entry["target_relationship"].text(""),
        conditions,
        activities,
        success,
        failure,
    )
    if entry["operation_host"]:
        step.host = entry["operation_host"].choice(HOSTS, "SELF")
    return step


def _activity(document: Document, kind: str, entry: Entry, setting: Setting) -> Activity:
    key = find(entry, "activity", _ACTIVITIES, kind)
    if key is None:
        return Activity(kind, "")
    if key and entry.is_mapping:
        subject, given = document.check(entry, f"{key} call")[key], entry["inputs"]
    else:
        subject, given = entry, entry.holding({})
    activity = Activity(kind, string(subject))
    schemas: Mapping[str, Schema] | None = None
    if kind == "inline" and setting.workflows is not None:
        schemas = find(subject, "workflow", setting.workflows)
    elif kind == "call_operation" and setting.targets:
        schemas = _parameters(subject, setting.targets)
    document.library.spend(10 + len(setting.targets) + len(schemas or ()))
    for name, each in given.mapping().items():
        schema = None if schemas is None else find(each, "input", schemas, name)
        value = activity.inputs[name] = read_value(document, each, schema)
        if schema and isinstance(value, Call) and value.name == "get_input" and len(value.arguments) == 1:
            _check_passing(each, setting.inputs.get(str(value.arguments[0])), schema)
    for name, schema in (schemas or {}).items():
        passed_on = kind == "inline" and name in setting.inputs
        if schema.required and not (schema.given or name in activity.inputs or passed_on):
            entry.report(f'the input "{name}" is required')
    return activity


def _parameters(subject: Entry, targets: Sequence[Entity]) -> dict[str, Schema] | None:
    """Those of the first target that has the operation."""
    name, _, operation = subject.text().rpartition(".")
    interfaces = [
        interface
        for target in targets
        for key, interface in target.interfaces.items()
        if key == name or (name not in target.interfaces and interface.type and interface.type.name == name)
    ]
    for interface in interfaces:
        if operation in interface.operations:
            return interface.inputs | interface.operations[operation].inputs
    if interfaces:
        unknown(subject, "operation", operation, {key for each in interfaces for key in each.operations})
    else:
        unknown(subject, "interface", name, {key for each in targets for key in each.interfaces})
    return None


def _check_passing(entry: Entry, source: Schema | None, target: Schema) -> None:
    if source and target.required and not (source.required or source.given or target.given):
        entry.report("this is required, but the input that it comes from is optional")
