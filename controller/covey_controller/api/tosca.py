"""RPCs on the inventory, and on TOSCA services that are deployed. The language loads on first use."""

import asyncio
from typing import TYPE_CHECKING

from covey_controller.api.access import model_admin, rpc, superuser, writer
from covey_controller.api.replies import Command, change, decode, document, prepared_change, query, run_once
from covey_controller.api.stacks import stacks_of
from covey_controller.calls import Call
from covey_core.commands import catalog, inventory
from covey_core.errors import Invalid
from covey_core.permissions import may
from covey_core.records import Blueprint, StackRun
from covey_core.reports.inventory import listing
from covey_core.stacks.specs import Order, Scaling, Stocking, TemplatePublication
from covey_core.state import Records, Transaction
from covey_proto import client_pb2 as pb

if TYPE_CHECKING:
    from covey_controller.services.commands import Services


def _services(call: Call, tx: Transaction) -> "Services":
    from covey_controller.services.commands import Services

    return Services(stacks_of(call, tx))


@query("Services.ListInventory")
def list_inventory(records: Records, request: object) -> object:
    return listing(records)


@change("Services.AddInventory")
def add_inventory(tx: Transaction, request: pb.SpecRequest) -> None:
    inventory.add_inventory(tx, decode(request.json, Stocking).nodes)


@change("Services.RemoveInventory")
def remove_inventory(tx: Transaction, request: pb.RemoveRequest) -> None:
    inventory.remove_inventory(tx, request.names)


@prepared_change("Services.Scale")
async def scale(call: Call, request: pb.SpecRequest) -> Command:
    return lambda tx: _services(call, tx).scale(decode(request.json, Scaling))


@prepared_change("Services.Notify")
async def notify(call: Call, request: pb.SpecRequest) -> Command:
    return lambda tx: _services(call, tx).notify(decode(request.json, Order))


@prepared_change("Services.StartRun")
async def start_run(call: Call, request: pb.SpecRequest) -> Command:
    return lambda tx: [_services(call, tx).start(decode(request.json, Order))]


@rpc("Services.AwaitRun", writer)
async def await_run(call: Call, request: pb.NameRequest) -> pb.Document:
    from covey_controller.services.commands import run_info

    model = call.runtime.model(request.model)
    await model.until(lambda: not model.records.need(StackRun, request.name).open_in)
    is_admin = may(call.runtime.directory.committed, call.user, "admin", request.model)
    return document(run_info(model.records, call.runtime.vault, request.name, is_admin))


@rpc("Services.ResolvedTemplate", model_admin)
async def resolved_template(call: Call, request: pb.NameRequest) -> pb.Document:
    return document(
        await call.runtime.model(request.model).run(lambda tx: _services(call, tx).export(request.name))
    )


@rpc("Services.PublishTemplate", superuser)
async def publish_template(call: Call, request: pb.SpecRequest) -> pb.Names:
    from covey_formats.tosca.gathering import check_deployable, service_of

    spec = decode(request.json, TemplatePublication)
    spec.files.check_size()
    check_deployable(service := await asyncio.to_thread(service_of, spec.files))
    if not service.substitution:
        raise Invalid(f"{spec.files.main} has no substitution_mappings, so it can stand in for no node")
    types, description = service.substitution.type.lineage(), service.root["description"].text("")
    blueprint = Blueprint(id=spec.name, types=types, description=description, files=spec.files)
    return await run_once(
        call, request.request_id, lambda tx: catalog.publish_template(tx, blueprint), call.runtime.directory
    )
