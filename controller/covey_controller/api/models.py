"""RPCs on models as wholes."""

import asyncio
import time
from collections.abc import Iterator

from msgspec.structs import replace

from covey_controller.api.access import (
    logged_in,
    model_admin,
    model_maker,
    reader,
    require,
    rpc,
    superuser,
)
from covey_controller.api.clouds import check_credential_use, check_none_newer, own_credential
from covey_controller.api.configuration import check_charmhub
from covey_controller.api.replies import Command, change, decode, document, prepared_change, run_once
from covey_controller.calls import Call
from covey_controller.runtime import Runtime
from covey_controller.sites import try_access
from covey_core.cloud import CloudAccess, Site
from covey_core.commands import clouds, departures, errands, models
from covey_core.documents.status import ModelInfo, ModelUser, StatusInfo
from covey_core.errors import Refused, TimedOut, Unavailable, abridge
from covey_core.names import matching
from covey_core.permissions import credential_subject, may
from covey_core.records import CloudEntry, Controller, Departure, Machine, Model, ModelEntry, Permit, Unit
from covey_core.records.directory import Empty
from covey_core.reports import settling
from covey_core.reports.status import build_status, describe_model
from covey_core.routes import Moved
from covey_core.state import Records, Transaction
from covey_proto import client_pb2 as pb
from covey_proto.values import FATES, from_messages


@rpc("Client.ListModels", logged_in)
async def list_models(call: Call, request: pb.ListModelsRequest) -> pb.Document:
    runtime, directory, user = call.runtime, call.runtime.directory.committed, call.user
    owner, _, reference = request.reference.rpartition("/")
    names = {
        entry.id: entry.name
        for entry in directory.all(ModelEntry)
        if owner in ("", entry.owner) and may(directory, user, "read", entry.id)
    }

    def describe(uuid: str, records: Records) -> ModelInfo:
        sees_all = may(directory, user, "admin", uuid)
        users = {
            permit.user: ModelUser(permit.level, runtime.last_connection(permit.user))
            for permit in directory.find(Permit, "subject", uuid)
            if sees_all or permit.user == user.id
        }
        info, entry = (
            describe_model(records, runtime.settings.uuid, request.controller_name),
            directory.need(ModelEntry, uuid),
        )
        label = {"name": f"{entry.owner}/{entry.name}", "short_name": entry.name, "owner": entry.owner}
        return replace(info, users=users, status=_with_moves(runtime, uuid, info.status), **label)

    uuids = matching(reference, names) if request.reference else list(names)
    if reference and not uuids:
        _send_on(runtime, owner, reference)
    if reference and len(uuids) == 1:  # its owner knows more, and is where the caller will turn next
        await runtime.check_owner(uuids[0])
    found = await runtime.records_of(sorted(uuids, key=names.__getitem__), Model, Machine, Unit)
    return document([describe(*one) for one in found.items() if directory.get(ModelEntry, one[0])])


def _send_on(runtime: Runtime, owner: str, reference: str) -> None:
    """To the latest model that left under that name or UUID."""
    for one in sorted(runtime.directory.committed.all(Departure), key=lambda one: -one.started):
        is_meant = reference == one.model or (reference == one.name and owner in ("", one.owner))
        if is_meant and isinstance(moved := runtime.moves.whereabouts(one.model), Moved):
            raise moved


def _with_moves(runtime: Runtime, uuid: str, status: StatusInfo) -> StatusInfo:
    if not (model := runtime.models.get(uuid)):
        if not (state := runtime.directory.committed.need(ModelEntry, uuid).dormant):
            return status
        return replace(
            status, current=state.replace("restored", "frozen"), message=runtime.moves.doubts.get(uuid, "")
        )
    if model.moving:
        return replace(status, current="migrating", message=model.moving)
    return replace(status, message=status.message or model.retag_problem)


@rpc("Client.AddModel", model_maker)
async def add_model(call: Call, request: pb.AddModelRequest) -> pb.Names:
    runtime, scope = call.runtime, call.runtime.new_scope()
    directory = runtime.directory.committed
    brought = decode(request.access, CloudAccess) if request.access else None
    if not brought:
        cloud, _, region = request.cloud.partition("/")
        site = clouds.choose_site(
            directory,
            Site(cloud, region, request.credential),
            runtime.settings.access.site,
            lambda site: may(directory, call.user, "admin", credential_subject(site)),
        )
        access = runtime.clouds.access(site)
    else:  # the controller's own description of a cloud holds, since its way there may differ
        known = directory.get(CloudEntry, brought.cloud.name)
        access = replace(brought, cloud=known.cloud) if known else brought
        if not known:  # the controller would call whatever it names
            require(call, "superuser")
    check_credential_use(call, access.site)
    access = runtime.clouds.as_used(access)
    address = await try_access(runtime, access)
    await runtime.listen_on(address)
    model = replace(
        runtime.new_model(scope, request.name, call.caller.name, access, address),
        config=from_messages(request.config),
    )

    def add(directory: Transaction, tx: Transaction) -> list[str]:
        own_credential(call, directory, access.site)
        clouds.adopt(directory, runtime.vault, access)
        call.subject = model.id
        check_charmhub(call, directory.only(Controller).model_defaults, model.config)
        models.add_model(directory, tx, model, lenient=request.keep_unknown_keys)
        return [model.id]

    return await run_once(call, request.request_id, add, runtime.directory, scope)


@rpc("Client.RenameModel", model_admin)
async def rename_model(call: Call, request: pb.RenameModelRequest) -> pb.Names:
    def rename(directory: Transaction, tx: Transaction) -> None:
        models.rename_model(directory, tx, request.name)

    scopes = call.runtime.directory, call.runtime.model(request.model).scope
    return await run_once(call, request.request_id, rename, *scopes)


@prepared_change("DestroyModel", model_admin)
async def destroy_model(call: Call, request: pb.RemoveRequest) -> Command:
    if not request.force:
        await check_none_newer(call, request.model)
    return lambda tx: models.destroy_model(tx, request.force, FATES[request.storage])


@change("AbandonModel", model_admin)
def abandon_model(tx: Transaction, request: pb.RemoveRequest) -> list[str]:
    return models.abandon_model(tx)


@rpc("Client.DestroyController", superuser)
async def destroy_controller(call: Call, request: pb.DestroyControllerRequest) -> pb.Names:
    runtime, order = call.runtime, Empty(request.force, FATES[request.storage])

    def destroy(directory: Transaction) -> list[str]:
        if names := departures.unsettled(directory):
            raise Refused(
                f"it is not settled whose these models are: {abridge(names)}; "
                "see `covey show-migration` and `covey claim-model`"
            )
        live = [entry.id for entry in directory.all(ModelEntry)]
        if not copies.keys() >= set(live):
            raise Unavailable("a model has just been added")
        trials = [Transaction(copies[uuid], directory.now, directory.new_id) for uuid in live]
        try:
            models.destroy_controller(
                directory, *trials, all_models=request.all_models, force=order.force, fate=order.fate
            )
        finally:
            for trial in trials:
                trial.undo()
        errands.send(directory, order, live)
        return live

    if not request.force:
        await check_none_newer(call)
    copies = await runtime.records_of(entry.id for entry in runtime.directory.committed.all(ModelEntry))
    reply = await run_once(call, request.request_id, destroy, runtime.directory)
    await runtime.until_errands_are_done()
    return reply


@rpc("Client.Status", reader)
async def status(call: Call, request: pb.StatusRequest) -> pb.Document:
    model = call.runtime.model(request.model)
    sessions = model.sessions
    whole = build_status(
        model.records, sessions.by_machine, request.controller_name, time.time(), sessions.rebooting
    )
    own = _with_moves(call.runtime, model.uuid, whole.model.model_status)
    return document(replace(whole, model=replace(whole.model, model_status=own)))


@rpc("Client.Wait", reader)
async def wait(call: Call, request: pb.WaitRequest) -> pb.Names:
    model = call.runtime.model(request.model)
    records, agents = model.records, model.sessions.by_machine

    def pending() -> Iterator[str]:
        if model.moving or model.record.retagging:
            yield f"the model is moving: {model.moving or model.retag_problem or 're-tagging its resources'}"
        yield from settling.pending_work(records, agents)

    def settled() -> bool:
        if model.gone:
            return True
        if failures := sorted(settling.failures(records)):
            raise Refused(abridge(failures, separator="\n"))
        return not any(pending())

    try:
        async with asyncio.timeout(request.seconds):
            await model.until(settled)
    except TimeoutError:
        await model.check_here()
        if not settled():
            causes = pending()
            raise TimedOut(
                "timed out, and work is still pending:\n  " + abridge(causes, separator="\n  ")
            ) from None
    return pb.Names()
