"""RPCs on stacks. The language loads on first use, since it would slow every start."""

import asyncio
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from covey_controller.api.access import machine_agent, model_admin, reader, rpc
from covey_controller.api.charms import bring_charm
from covey_controller.api.replies import Command, decode, document, prepared_change, query
from covey_controller.calls import Call
from covey_controller.files import checked_meta
from covey_core.errors import Invalid
from covey_core.permissions import may
from covey_core.records import Blueprint, Stack, StackResource
from covey_core.reports import stacks as reports
from covey_core.reports.inventory import inventory_node
from covey_core.secrets import Vault
from covey_core.stacks import scripts
from covey_core.stacks.convergence import MASK
from covey_core.stacks.parts import family, unseal
from covey_core.stacks.services import IDENTITY, NODE, RELATIONSHIP, secrets_in
from covey_core.stacks.specs import Goal, Level, Order, Results, StackDeployment
from covey_core.state import Records, Transaction
from covey_proto import agent_pb2
from covey_proto import client_pb2 as pb
from covey_proto.values import FATES
from covey_providers.contract import Provider, provider_class

if TYPE_CHECKING:
    from covey_controller.stacks.changes import Stacks


def stacks_of(call: Call, tx: Transaction) -> "Stacks":
    from covey_controller.stacks.changes import Stacks

    return Stacks(tx, call.runtime.vault)


@prepared_change("DeployStack")
async def deploy_stack(call: Call, request: pb.SpecRequest) -> Command:
    from covey_controller.stacks.offering import offering
    from covey_controller.stacks.walk import library_of
    from covey_core.stacks.behaviours.applications import APPLICATION, CharmNeeded

    spec, model = decode(request.json, StackDeployment), call.runtime.model(request.model)
    fetched = Goal(
        charms={key: (one, await checked_meta(model.archives, one)) for key, one in spec.charms.items()},
        may_trust=may(call.runtime.directory.committed, call.user, "admin", model.uuid),
    )
    if spec.files.language == "tosca":
        from covey_formats.tosca.gathering import substitutes_among

        spec.files.check_size()
        for name, sha256 in spec.files.uploads.items():
            if not await model.archives.has(sha256):
                raise Invalid(f"{name} has not been uploaded; deploy again")
        catalog = call.runtime.directory.committed.all(Blueprint)
        fetched = replace(
            fetched,
            templates=await asyncio.to_thread(substitutes_among, catalog, spec.files),
            resizes=provider_class(model.record.cloud_type).resize is not Provider.resize,
        )
    else:
        await asyncio.to_thread(library_of(spec.files).check, offering(model.record))
    texts = [text for files in (spec.files, *fetched.templates.values()) for text in files.files.values()]

    def command(tx: Transaction) -> None:
        stacks_of(call, tx).deploy(spec, fetched)

    while any(
        APPLICATION in text or "nodes.Charm" in text for text in texts
    ):  # each trial finds one more charm
        try:
            await model.run(lambda tx: _try(tx, command))
            break
        except CharmNeeded as needed:
            charm = await bring_charm(call, model, needed.query)
            fetched.charms[needed.key] = charm, await checked_meta(model.archives, charm)
    return command


def _try(tx: Transaction, command: Command) -> None:
    tx.is_trial = True
    command(tx)
    tx.undo()


@prepared_change("RemoveStack")
async def remove_stack(call: Call, request: pb.RemoveRequest) -> Command:
    def command(tx: Transaction) -> None:
        for name in dict.fromkeys(request.names):
            stacks_of(call, tx).remove(name, FATES[request.storage], request.force)

    return command


@prepared_change("SignalStack")
async def signal_stack(call: Call, request: pb.RemoveRequest) -> Command:
    def command(tx: Transaction) -> None:
        for path in request.names:
            stacks_of(call, tx).signal(path, FATES[request.storage])

    return command


@query("ListStacks")
def list_stacks(records: Records, request: pb.ModelRequest) -> object:
    return [
        reports.summary(one) for one in sorted(records.all(Stack), key=lambda one: one.id) if not one.private
    ]


@query("StackEvents")
def stack_events(records: Records, request: pb.NameRequest) -> object:
    return reports.events(records, request.name)


@rpc("Client.ShowStack", reader)
async def show_stack(call: Call, request: pb.NameRequest) -> pb.Document:
    from covey_controller.stacks.changes import load

    records = call.runtime.model(request.model).records
    stack, inside = reports.locate(records, request.name)
    info = replace(
        reports.summary(stack), name=request.name, resources=reports.resources_at(records, stack, inside)
    )
    results = load(records, call.runtime.vault, stack.id, "results", Results)
    level = results.levels.get(inside) if results else None
    if not results or not (level := level or _node_level(records, call.runtime.vault, stack, inside)):
        return document(info)
    # A hidden value may have gone into any output, or into any parameter of a nested template.
    sees_all = not results.has_secrets or may(
        call.runtime.directory.committed, call.user, "admin", request.model
    )
    shown = (name for name in level.parameters if name not in level.hidden and (sees_all or not inside))
    parameters = dict.fromkeys(level.parameters, MASK) | {name: level.parameters[name] for name in shown}
    outputs = level.outputs if sees_all else dict.fromkeys(level.outputs, MASK)
    return document(replace(info, description=level.description, parameters=parameters, outputs=outputs))


def _node_level(records: Records, vault: Vault, stack: Stack, path: str) -> Level | None:
    """A TOSCA node's properties and attributes, in the place of parameters and outputs."""
    for one in records.find(StackResource, "stack", stack.id):
        if one.path == path and one.proven and family(one.type) in (NODE, RELATIONSHIP):
            properties, data = unseal(vault, one.sealed_as, one.sealed, list[dict[str, Any]])
            stock = inventory_node(records, one.uses) if family(one.type) == NODE else None
            shown = {name: value for name, value in properties.items() if name not in IDENTITY}
            shown |= stock.properties if stock else {}
            attributes = {name: data[name] for name in ("state",) if name in data}
            attributes |= (stock.attributes if stock else {}) | data.get("attributes", {})
            hidden = tuple(name for name, value in shown.items() if any(secrets_in({name: value})))
            return Level("", shown, hidden, attributes, "")
    return None


@rpc("Client.ExportStack", model_admin)
async def export_stack(call: Call, request: pb.NameRequest) -> pb.Document:
    """Without parameters, or the environments that may hold them."""
    from covey_controller.stacks.changes import load

    records, vault = call.runtime.model(request.model).records, call.runtime.vault
    stack, inside = reports.locate(records, request.name)
    goal, results = (
        load(records, vault, stack.id, "good", Goal),
        load(records, vault, stack.id, "results", Results),
    )
    if not goal or not goal.files or not results or inside not in results.levels:
        raise Invalid(f'"{request.name}" is not a stack that has been built')
    if goal.files.language == "tosca" and inside:
        raise Invalid("add --resolved for the template that stands in for a node")
    around = sorted(path for path in goal.overrides if f"{inside}/".startswith(f"{path}/"))
    files = goal.overrides[around[-1]] if around else goal.files
    texts = {name: text for name, text in files.files.items() if name not in files.environments}
    return document(
        replace(files, main=results.levels[inside].template, files=texts, environments=(), parameters={})
    )


@rpc("Agent.FetchScript", machine_agent)
async def fetch_script(call: Call, request: agent_pb2.TaskReport) -> agent_pb2.Answer:
    script = scripts.script_for(call.own_model.records, call.runtime.vault, request.task, call.caller.name)
    return agent_pb2.Answer(json=msgspec.json.encode(script))


@rpc("Agent.Signal", machine_agent)
async def signal(call: Call, request: agent_pb2.SignalRequest) -> agent_pb2.Done:
    from covey_core.stacks.behaviours import waits

    machine, resource = call.caller.name, call.own_model.records.get(StackResource, request.handle)

    def command(tx: Transaction) -> None:
        if resource and family(resource.type) == NODE:
            from covey_controller.services.commands import Services

            Services(stacks_of(call, tx)).notify_from(
                machine, resource.id, request.id, decode(request.json, Order)
            )
        else:
            waits.signal(tx, call.runtime.vault, machine, request.handle, request.id, request.json)

    await call.own_model.run(command)
    return agent_pb2.Done()
