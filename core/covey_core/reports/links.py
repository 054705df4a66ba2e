"""What joins the things of a model."""

from covey_core.documents.links import Links, RelationLink, StackLinks
from covey_core.lookups import in_order
from covey_core.records import Application, Machine, Relation, Stack, StackResource
from covey_core.state import Records


def links(records: Records) -> Links:
    relations = [
        RelationLink(one.ends[0].application, one.ends[1].application, one.interface)
        for one in in_order(records.all(Relation))
        if len(one.ends) == 2
    ]
    return Links(relations, {stack.id: _of_stack(records, stack) for stack in records.all(Stack)})


def _of_stack(records: Records, stack: Stack) -> StackLinks:
    machines, applications = [], [stack.id] * stack.private
    for one in records.find(StackResource, "stack", stack.id):
        if (machine := records.get(Machine, one.physical)) and (
            one.borrows or machine.stack == f"{stack.id}/{one.path}"
        ):
            machines.append(machine.id)
        elif (application := records.get(Application, one.physical)) and application.part == one.id:
            applications.append(application.id)
    return StackLinks(stack.status, machines, applications)
