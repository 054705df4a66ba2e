"""Workflows and triggers, and the activities that they share."""

from collections.abc import Mapping

from covey_formats.tosca.documents import Document
from covey_formats.tosca.expressions import read_condition, read_data
from covey_formats.tosca.grammar import find, named, sequenced, string, unknown
from covey_formats.tosca.interfaces import read_implementation
from covey_formats.tosca.model import Activity, Call, Interface, Schema, Service, Step, Trigger, Workflow
from covey_formats.tosca.schemas import read_schemas
from covey_formats.tosca.values import read_value
from covey_formats.yaml_file import Entry

_ACTIVITIES = {"call_operation": "operation", "delegate": "workflow", "inline": "workflow", "set_state": ""}


def read_triggers(document: Document, section: Entry, workflows: Entry | None) -> dict[str, Trigger]:
    triggers = {}
    for name, entry in named(section).items():
        event = document.check(entry, "trigger")["event_type"] or entry["event"]
        action = entry["action"]
        if not action:
            entry.report("a trigger needs an action")
        if document.simple and action.is_mapping:  # before 1.3, an operation
            activities = [Activity("call_operation", key) for key in action.mapping()]
        else:
            activities = [_activity(document, *each, workflows, None, {}) for each in sequenced(action)]
        event = event["type"] if document.simple and event.is_mapping else event
        triggers[name] = Trigger(string(event), read_condition(document, entry["condition"]), activities)
    return triggers


def read_workflow(document: Document, entry: Entry, workflows: Entry, service: Service) -> Workflow:
    document.check(entry, "workflow")
    inputs = read_schemas(document, entry["inputs"], "parameter", {})
    if entry["steps"] and entry["implementation"]:
        entry.report("a workflow has either steps or an implementation")
    steps, known = named(entry["steps"]), service.inputs | inputs
    return Workflow(
        inputs,
        read_condition(document, entry["precondition"] or entry["preconditions"]),
        {name: _step(document, each, steps, workflows, service, known) for name, each in steps.items()},
        read_implementation(document, entry["implementation"]),
        {name: read_data(document, each) for name, each in named(entry["outputs"]).items()},
    )


def _step(
    document: Document,
    entry: Entry,
    steps: dict[str, Entry],
    workflows: Entry,
    service: Service,
    inputs: dict[str, Schema],
) -> Step:
    target = document.check(entry, "step")["target"].text()
    node, relationship = service.nodes.get(target), entry["target_relationship"]
    if not node and target not in service.groups:
        unknown(entry["target"], "node or group", target, [*service.nodes, *service.groups])
    if node and relationship:
        find(relationship, "requirement", node.type.requirements)
    if not entry["activities"]:
        entry.report("a step needs activities")
    interfaces = node.interfaces if node and not relationship else None
    activities = [
        _activity(document, *each, workflows, interfaces, inputs) for each in sequenced(entry["activities"])
    ]
    success, failure = (
        [item.text() for item in entry[key].one_or_more() if find(item, "step", steps) is not None]
        for key in ("on_success", "on_failure")
    )
    conditions = [read_condition(document, each) for each in entry["filter"].one_or_more()]
    return Step(target, relationship.text(""), conditions, activities, success, failure)


def _activity(
    document: Document,
    kind: str,
    entry: Entry,
    workflows: Entry | None,
    interfaces: Mapping[str, Interface] | None,
    inputs: Mapping[str, Schema],
) -> Activity:
    key = find(entry, "activity", _ACTIVITIES, kind)
    if key is None:
        return Activity(kind, "")
    if key and entry.is_mapping:
        subject, given = document.check(entry, f"{key} call")[key], entry["inputs"]
    else:
        subject, given = entry, entry.holding({})
    activity = Activity(kind, string(subject))
    if kind == "inline" and workflows is not None:
        find(subject, "workflow", workflows.mapping())
    calls = kind == "call_operation" and interfaces is not None
    schemas = _parameters(subject, interfaces or {}) if calls else None
    for name, each in given.mapping().items():
        schema = None if schemas is None else find(each, "input", schemas, name)
        value = activity.inputs[name] = read_value(document, each, schema)
        if schema and isinstance(value, Call) and value.name == "get_input" and len(value.arguments) == 1:
            _check_passing(each, inputs.get(str(value.arguments[0])), schema)
    for name, schema in (schemas or {}).items():
        if schema.required and not schema.given and name not in activity.inputs:
            entry.report(f'the input "{name}" is required')
    return activity


def _parameters(subject: Entry, interfaces: Mapping[str, Interface]) -> dict[str, Schema] | None:
    name, _, operation_name = subject.text().rpartition(".")
    by_type = {each.type.name: each for each in interfaces.values() if each.type}
    interface = by_type.get(name) if name not in interfaces else None
    interface = interface or find(subject, "interface", interfaces, name)
    operation = interface and find(subject, "operation", interface.operations, operation_name)
    return interface.inputs | operation.inputs if interface and operation else None


def _check_passing(entry: Entry, source: Schema | None, target: Schema) -> None:
    if source and target.required and not (source.required or source.given or target.given):
        entry.report("the operation requires this, but the input that it comes from is optional")
