"""Stacks, as users see them and as plans show them."""

from collections.abc import Iterable, Iterator

from covey_core.documents.base import iso_time
from covey_core.documents.plans import PlannedChange
from covey_core.documents.stacks import ResourceInfo, StackEvent, StackInfo
from covey_core.errors import NotFound, suggest
from covey_core.lookups import charm_of
from covey_core.names import natural
from covey_core.records import Application, Model, Stack, StackHistory, StackResource, StackRun
from covey_core.state import Change, Records


def summary(stack: Stack) -> StackInfo:
    reason = "; ".join(filter(None, (stack.failure, stack.leftover, stack.waiting)))
    return StackInfo(stack.id, stack.status, reason, iso_time(stack.created), iso_time(stack.updated))


def locate(records: Records, path: str) -> tuple[Stack, str]:
    """The stack that a path is in, and the rest of the path."""
    name, _, inside = path.strip("/").partition("/")
    stack = records.need(Stack, name)
    paths = {one.path for one in records.find(StackResource, "stack", name)} if inside else {""}
    if inside not in paths:
        raise NotFound(f'stack "{name}" has nothing at "{inside}"{suggest(inside, paths)}')
    return stack, inside


def resources_at(records: Records, stack: Stack, inside: str) -> dict[str, ResourceInfo]:
    """Of two incarnations, the newer."""
    found = sorted(
        records.find(StackResource, "stack", stack.id),
        key=lambda one: (natural(one.path), one.state != "deleting", not one.proven),
    )
    return {
        name: ResourceInfo(one.type, _status(one), one.id, iso_time(one.since), one.physical, one.remarks)
        for one in found
        for parent, _, name in [one.path.rpartition("/")]
        if parent == inside
    }


def events(records: Records, path: str) -> list[StackEvent]:
    name, _, inside = path.strip("/").partition("/")
    history = records.get(StackHistory, records.need(Stack, name).id)
    return [
        StackEvent(iso_time(event.time), event.path or name, event.status, event.message)
        for event in (history.events if history else ())
        if not inside or f"{event.path}/".startswith(f"{inside}/")
    ]


def failures(records: Records) -> Iterator[str]:
    for stack in records.all(Stack):
        if (
            (stack.failure or stack.leftover)
            and not stack.phase
            and not is_orphaned(records, stack)
            and not records.only(Model).dying
        ):
            yield f"stack {stack.id} is {stack.status}: {summary(stack).status_reason}"


def pending_work(records: Records) -> Iterator[str]:
    for stack in records.all(Stack):
        if stack.phase or is_orphaned(records, stack):
            yield f"stack {stack.id} is {stack.status}: {stack.waiting or 'it is about to change'}"
        for run in records.find(StackRun, "open_in", stack.id):
            yield f"stack {stack.id} has yet to finish {run.what}"
    for application in records.all(Application):
        stack_of = records.get(Stack, application.id)
        is_due = charm_of(records, application.id).meta.stack and not application.dying
        if is_due and not (
            stack_of and (stack_of.charm.startswith(application.charm) or not stack_of.private)
        ):
            yield f"the stack of {application.id} is about to change"


def is_orphaned(records: Records, stack: Stack) -> bool:
    """Whether it is private, and its application has gone or has a charm with no stack."""
    return stack.private and not (
        records.get(Application, stack.id) and charm_of(records, stack.id).meta.stack
    )


def planned_resources(changes: Iterable[Change]) -> list[PlannedChange]:
    """It names properties, and never their values."""
    added, dropped, planned = dict[str, StackResource](), dict[str, StackResource](), []
    for _, old, new in changes:
        if isinstance(new, Stack) and new.waiting:
            planned.append(PlannedChange("change", "stack", new.id, [new.waiting]))
        elif isinstance(new, StackResource) and isinstance(old, StackResource):
            if new.changed and new.since != old.since and new.sealed != old.sealed:
                details = [f"in place: {', '.join(new.changed)}", *new.remarks]
                planned.append(PlannedChange("change", new.type, f"{new.stack}/{new.path}", details))
        elif isinstance(record := old or new, StackResource):
            (dropped if old else added)[f"{record.stack}/{record.path}"] = record
    for name, one in added.items():
        if dropped.pop(name, None):
            why = f"because of: {', '.join(one.changed) or 'its type, or the loss of the old one'}"
            planned.append(PlannedChange("replace", one.type, name, [why, *one.remarks]))
        else:
            planned.append(PlannedChange("add", one.type, name, list(one.remarks)))
    planned += [
        PlannedChange("destroy", one.type, name, ["retained"] * one.retained) for name, one in dropped.items()
    ]
    return sorted(planned, key=lambda change: natural(change.name))


def _status(resource: StackResource) -> str:
    if resource.state == "deleting":
        return "DELETE_IN_PROGRESS"
    action = "UPDATE" if resource.changed and resource.proven else "CREATE"
    return f"{action}_{'COMPLETE' if resource.state == 'ready' else 'IN_PROGRESS'}"
