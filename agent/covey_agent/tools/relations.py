"""Tools for relations and their data."""

from typing import Any

from covey_agent.hooks.context import HookContext
from covey_agent.tools.tool import Arguments, Usage, select, tool
from covey_core.errors import Denied
from covey_core.hook_commit import edited
from covey_core.names import application_of, natural
from covey_core.progress import RelationProgress
from covey_core.records import Bag, Relation, bag_id
from covey_proto.agent_pb2 import Question


def chosen_relation(context: HookContext, arguments: Arguments) -> tuple[str, RelationProgress]:
    spelled = arguments.values.get("relation") or (context.hook.relation if context.hook else "")
    if not spelled:
        raise Usage("no relation id specified")
    id = spelled.rpartition(":")[2]
    if id not in context.relations:
        cause = "relation not found" if id.isdecimal() else "invalid relation id"
        raise Usage(f'invalid value "{spelled}" for option -r: {cause}')
    return id, context.relations[id]


@tool("relation-ids", "[ENDPOINT]", prints="smart")
async def relation_ids(context: HookContext, arguments: Arguments) -> list[str]:
    hook = context.hook
    endpoint = arguments.positional(0, 1)[0] or (hook.endpoint if hook else "")
    if not endpoint:
        raise Usage("no endpoint name specified")
    breaking = hook.relation if hook and hook.kind == "broken" else ""
    ids = [id for id, known in context.relations.items() if known.endpoint == endpoint and id != breaking]
    return [f"{endpoint}:{id}" for id in sorted(ids, key=int)]


@tool("relation-list", "", "relation,r= app", prints="smart")
async def relation_list(context: HookContext, arguments: Arguments) -> str | list[str]:
    arguments.positional(0, 0)
    _, known = chosen_relation(context, arguments)
    return known.remote_application if "app" in arguments.switches else sorted(known.members, key=natural)


@tool("relation-get", "[KEY|-] [UNIT|APPLICATION]", "relation,r= app", prints="smart")
async def relation_get(context: HookContext, arguments: Arguments) -> Any:
    key, owner = arguments.positional(0, 2)
    relation, known = chosen_relation(context, arguments)
    hook, own = context.hook, context.unit.application
    if not owner and hook and hook.relation:
        owner = (hook.remote_unit if hook.relation == relation else "") or known.remote_application
    elif not owner and "app" in arguments.switches:
        owner = known.remote_application
    elif not owner:
        raise Usage("no unit or application specified")
    elif "/" not in owner and "app" not in arguments.switches:
        raise Usage(f'expected unit name, got application name "{owner}"')
    if "app" in arguments.switches:
        owner = application_of(owner)
    if application_of(owner) not in (own, known.remote_application):
        raise Denied("permission denied")
    if owner == own != known.remote_application and not await context.is_leader():
        raise Denied("permission denied")

    id = bag_id(relation, owner)
    if id not in context.bags:
        if bag := context.view.get(Bag, id):
            context.bags[id] = bag.values
        elif (
            "/" in owner
            and owner != context.unit.id
            and application_of(owner) == own != known.remote_application
        ):
            context.bags[id] = await context.services.calls.ask(
                Question(unit=context.unit.id, sibling_bag=id)
            )
        else:
            context.bags[id] = {}
    return select(edited(context.bags[id], context.writes.bags.get(id, {})), key)


@tool("relation-set", "KEY=VALUE...", "relation,r= app file=")
async def relation_set(context: HookContext, arguments: Arguments) -> None:
    relation, _ = chosen_relation(context, arguments)
    edits, for_application = arguments.edits(), "app" in arguments.switches
    if for_application and not await context.is_leader():
        raise Denied("cannot write relation settings")
    id = bag_id(relation, context.unit.application if for_application else context.unit.id)
    context.writes.bags.setdefault(id, {}).update(edits)


@tool("relation-model-get", "", "relation,r=", prints="smart")
async def relation_model_get(context: HookContext, arguments: Arguments) -> dict[str, str]:
    arguments.positional(0, 0)
    relation = context.view.get(Relation, chosen_relation(context, arguments)[0])
    return {"uuid": (relation.remote_model if relation else "") or context.services.config.model}
