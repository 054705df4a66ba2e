"""Tools for the application's private stack, all of which are the leader's."""

from typing import Any

from covey_agent.hooks.context import HookContext
from covey_agent.tools.tool import Arguments, Usage, tool
from covey_core.errors import Denied, NotFound, suggest
from covey_core.hook_commit import StackEdit
from covey_proto.agent_pb2 import Question


async def _stack(context: HookContext) -> Any:
    return await context.services.calls.ask(Question(unit=context.unit.id, stack=True))


def _one_or_all(what: str, values: dict[str, Any], key: str) -> Any:
    if key and key not in values:
        raise NotFound(f'the stack has no {what} "{key}"{suggest(key, values)}')
    return values[key] if key else values


@tool("stack-get", "[PARAMETER]", "template status", prints="smart")
async def stack_get(context: HookContext, arguments: Arguments) -> Any:
    (key,) = arguments.positional(0, 1)
    if len(arguments.switches) + bool(key) > 1:
        raise Usage("give a parameter, --template or --status")
    stack, edit = await _stack(context), context.writes.stack or StackEdit()
    if "template" in arguments.switches:
        return edit.template or stack["template"]
    return (
        stack["status"]
        if arguments.switches
        else _one_or_all("parameter", stack["parameters"] | edit.parameters, key)
    )


@tool("stack-output", "[NAME]", prints="smart")
async def stack_output(context: HookContext, arguments: Arguments) -> Any:
    (key,) = arguments.positional(0, 1)
    stack = await _stack(context)
    return _one_or_all("output", stack["outputs"], key) if stack["outputs"] or not key else None


@tool("stack-set", "PARAMETER=VALUE...", "file= template= destroy-storage")
async def stack_set(context: HookContext, arguments: Arguments) -> None:
    parameters, path = arguments.edits(), arguments.values.get("template")
    template = arguments.read(path).decode("utf-8-sig") if path else None
    if not await context.is_leader():
        raise Denied("cannot change the application's stack: not the leader")
    if not context.charm.meta.stack:
        raise NotFound("the application has no stack, since its charm ships no stack.yaml")
    old = context.writes.stack or StackEdit()
    destroy_storage = old.destroy_storage or "destroy-storage" in arguments.switches
    context.writes.stack = StackEdit(old.parameters | parameters, template or old.template, destroy_storage)
