"""RPCs with which users move models, watch that, and settle what the controllers cannot."""

import asyncio
import time
import uuid
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from covey_controller.api.access import logged_in, rpc, superuser
from covey_controller.api.arrivals import activate, news_of
from covey_controller.api.replies import audit, decode, document, run_once
from covey_controller.calls import Call
from covey_controller.moves import restoring
from covey_controller.moves.prospects import manifest_of
from covey_controller.moves.source import Target
from covey_controller.runtime import Runtime
from covey_core.commands import arrivals, departures
from covey_core.documents.base import iso_time
from covey_core.documents.moves import MoveInfo, Prospects
from covey_core.errors import Refused, abridge
from covey_core.moves import Manifest, MoveRequest
from covey_core.names import check_name
from covey_core.permissions import may
from covey_core.records import Arrival, Departure, Model, ModelEntry, Receipt
from covey_core.records.moves import News
from covey_core.state import Transaction
from covey_proto import client_pb2 as pb

_WATCH_SECONDS = 5


@rpc("Client.CheckMigration", superuser)
async def check_migration(call: Call, request: pb.SpecRequest) -> pb.Document:
    return document((await _examine(call, request))[0])


async def _examine(call: Call, request: pb.SpecRequest) -> tuple[Prospects, Manifest, MoveRequest]:
    spec, model = decode(request.json, MoveRequest), call.runtime.model(request.model)
    if spec.target.controller == call.runtime.settings.uuid:
        raise Refused("the model is on that controller already")
    rename = spec.rename and check_name("model", spec.rename)
    manifest = manifest_of(call.runtime, model, uuid.uuid4().hex, rename, call.caller.public_key)
    async with Target(spec.target, spec.ticket) as target:
        return await target.prospects(model, manifest), manifest, spec


@rpc("Client.Migrate", superuser)
async def migrate(call: Call, request: pb.SpecRequest) -> pb.Names:
    runtime = call.runtime
    if receipt := runtime.directory.committed.get(Receipt, request.request_id):
        return pb.Names(names=receipt.names)
    found, manifest, spec = await _examine(call, request)
    model, id = runtime.model(request.model), manifest.move
    if found.blockers:
        blockers = abridge(found.blockers, separator="\n  ")
        raise Refused(f'cannot migrate model "{manifest.model.name}":\n  {blockers}')
    ticket = {key: text.encode() for key, text in msgspec.structs.asdict(spec.ticket).items()}
    departure = Departure(
        id=id,
        model=model.uuid,
        name=model.record.name,
        owner=model.record.owner,
        started=time.time(),
        target=spec.target,
        sealed=runtime.vault.seal(id, ticket),
    )

    def begin(directory: Transaction) -> list[str]:
        if model.moving or model.gone or model.record.retagging:
            raise Refused("the model has changed since it was checked; try again")
        departures.begin(directory, departure)
        model.moving = "starting"
        runtime.moves.launch(departure, model, manifest)  # here, since this call may be cut short
        return [id]

    return await run_once(call, request.request_id, begin, runtime.directory)


@rpc("Client.AbortMigration", superuser)
async def abort_migration(call: Call, request: pb.SpecRequest) -> pb.Names:
    def abort(directory: Transaction) -> list[str]:
        departure = departures.latest(directory, request.model)
        if not departure or departure.decision == "abort":
            raise Refused("the model is not leaving this controller; only its source can abort a move")
        if departure.decision:
            raise Refused("the move is already committed; once it is done, migrate the model back")
        departures.abort(directory, departure.id, f"{call.caller.name} asked for that")
        return [departure.id]

    return await run_once(call, request.request_id, abort, call.runtime.directory)


@rpc("Client.ListMigrations", logged_in)
async def list_migrations(call: Call, request: pb.MoveReference) -> pb.Document:
    runtime, directory = call.runtime, call.runtime.directory.committed

    if move := directory.get(Departure, request.reference) or directory.get(Arrival, request.reference):
        await runtime.check_owner(move.model)  # who alone knows which step it has reached

    def listing() -> pb.Document:
        moves: list[Departure | Arrival] = [*directory.all(Departure), *directory.all(Arrival)]
        moves.sort(key=lambda move: move.started)
        wanted = (move for move in moves if request.reference in ("", move.id))
        return document(
            [_describe(runtime, move) for move in wanted if may(directory, call.user, "read", move.model)]
        )

    if listing().json == request.seen:
        with suppress(TimeoutError):
            await asyncio.wait_for(runtime.moves.changed.wait(), _WATCH_SECONDS)
    return listing()


def _describe(runtime: Runtime, move: Departure | Arrival) -> MoveInfo:
    own, started = runtime.settings.uuid, iso_time(move.started)
    if isinstance(move, Arrival):
        info = MoveInfo(move.id, move.name, move.model, move.source, own, started, "moving")
        if move.state == "active":
            return _after_commit(info, news_of(runtime, move.id))
        return replace(info, status="aborted") if move.state == "dropped" else info
    info = MoveInfo(move.id, move.name, move.model, own, move.target.controller, started, "moving")
    model = runtime.models.get(move.model)
    if move.decision == "abort":
        return replace(info, status="aborted", message=move.reason)
    if not move.decision:
        return replace(info, message=model.moving if model else "")
    if not move.delivered:
        return replace(info, status="handing over", message=move.news.problem)
    return _after_commit(replace(info, pause_seconds=round(move.pause, 3)), move.news)


def _after_commit(info: MoveInfo, news: News) -> MoveInfo:
    status = "re-tagging" if news.retagging else "moved"
    return replace(info, status=status, message=news.problem, awaited_machines=news.awaited)


@rpc("Client.ClaimModel", superuser)
async def claim_model(call: Call, request: pb.ClaimRequest) -> pb.Names:
    """The user vouches that the other controller is gone for good, or else that the model is that one's."""
    runtime, id = call.runtime, request.model
    await runtime.check_owner(id)
    async with runtime.moves.lock(id):
        directory = runtime.directory.committed
        if not (state := directory.need(ModelEntry, id).dormant):
            raise Refused("this controller serves the model, so there is nothing to settle")
        coming = [one for one in directory.find(Arrival, "model", id) if one.state in ("copying", "whole")]

        def keep(directory: Transaction, tx: Transaction) -> None:
            departures.take_back(directory, id, f"{call.caller.name} claimed the model")
            tx.put(replace(tx.only(Model), retagging=True))

        def drop(directory: Transaction) -> None:
            for arrival in coming:
                arrivals.drop(directory, arrival.id)
            departures.forget(directory, id)
            if state == "leaving" and (departure := departures.latest(directory, id)):
                departures.hear(directory, departure.id, News("active"))

        if request.drop:
            await runtime.store.run(drop, runtime.directory)
            await runtime.moves.erase_locked(id)
        elif state == "restored":
            await restoring.revive(runtime, id)
            await (model := runtime.model(id)).run(lambda tx: tx.put(replace(tx.only(Model), retagging=True)))
            runtime.revisit(model)
        elif coming:
            await activate(runtime, coming[0])
        else:
            scope = runtime.moves.dormant[id].scope
            scope.thaw()
            await runtime.store.run(keep, runtime.directory, scope)
    await audit(call, f"{'drop' if request.drop else 'claim'} the {state} copy")
    return pb.Names()
