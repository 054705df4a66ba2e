"""RPCs by which a model comes from another controller."""

import asyncio
import time
from contextlib import suppress

from msgspec.structs import replace

from covey_controller import pki
from covey_controller.api.access import rpc, superuser
from covey_controller.api.replies import audit, decode, document
from covey_controller.calls import Call
from covey_controller.moves import cargo, prospects
from covey_controller.runtime import Runtime
from covey_controller.sites import addresses_for
from covey_controller.store.format import FORMAT_VERSION
from covey_controller.store.store import Scope, fresh_revision
from covey_core.cloud import CONTROLLER_TAG, MODEL_TAG
from covey_core.commands import arrivals, departures
from covey_core.documents.moves import Prospects
from covey_core.errors import CoveyError, Denied, Invalid, Refused, abridge
from covey_core.lookups import in_order
from covey_core.moves import Manifest, Seal, Ticket
from covey_core.names import check_name, is_uuid
from covey_core.permissions import may
from covey_core.records import Arrival, Machine, User, Welcome
from covey_core.records.moves import News
from covey_core.state import Transaction
from covey_proto import client_pb2 as pb

_LONGEST_WAIT_SECONDS = 90
_TICKET_SECONDS = 3600


def _ticket_holder(call: Call) -> bool:
    directory = call.runtime.directory.committed
    welcome = directory.get(Welcome, call.caller.public_key)
    sponsor = directory.get(User, welcome.sponsor) if welcome and welcome.expires > time.time() else None
    return call.caller.kind == "peer" and sponsor is not None and may(directory, sponsor, "superuser")


def _peer(call: Call) -> bool:
    """Its key finds its own move, if it has one, and no other."""
    return call.caller.kind == "peer"


def _own_arrival(call: Call) -> Arrival | None:
    return next(
        iter(call.runtime.directory.committed.find(Arrival, "public_key", call.caller.public_key)), None
    )


@rpc("Client.AdmitModel", superuser)
async def admit_model(call: Call, request: pb.MoveReference) -> pb.Document:
    if not is_uuid(request.reference):
        raise Invalid("give the UUID of the model")
    key = pki.new_key()
    public = pki.proven_key(pki.signing_request(key))

    def welcome(directory: Transaction) -> None:
        for old in directory.all(Welcome):
            if old.expires < directory.now:
                directory.drop(Welcome, old.id)
        expires = directory.now + _TICKET_SECONDS
        directory.put(Welcome(id=pki.fingerprint(public), sponsor=call.user.id, expires=expires))

    await call.runtime.store.run(welcome, call.runtime.directory)
    return document(
        Ticket(key, call.runtime.authority.certify(public, call.user.id, request.reference, peer=True))
    )


@rpc("Handover.CheckArrival", _ticket_holder)
async def check_arrival(call: Call, request: pb.Document) -> pb.Document:
    return document((await _examine(call, decode(request.json, Manifest)))[0])


async def _examine(call: Call, manifest: Manifest) -> tuple[Prospects, Arrival]:
    runtime, directory, model = call.runtime, call.runtime.directory.committed, manifest.model.id
    if model != call.caller.model:
        raise Denied("the ticket is for another model")
    arrival = Arrival(
        id=manifest.move,
        model=model,
        name=check_name("model", manifest.name),
        started=time.time(),
        source=manifest.source,
        public_key=call.caller.public_key,
        sponsor=call.caller.name,
        sponsor_key=manifest.sponsor_key,
        addresses=(),
    )
    blockers = list(arrivals.blockers(directory, manifest, arrival))
    if manifest.store_format != FORMAT_VERSION:
        older = "target" if manifest.store_format > FORMAT_VERSION else "source"
        blockers.append(
            f"the two controllers' stores differ in format; run `covey upgrade-controller` on the {older}"
        )
    try:
        arrival = replace(arrival, addresses=await _try_cloud(call, manifest))
    except CoveyError as error:
        blockers.append(f'the target cannot use cloud "{manifest.access.cloud.name}": {error}')
    notes = list(arrivals.notes(runtime.directory.committed, manifest, arrival))
    return Prospects(blockers, notes, arrivals.name_is_taken(directory, manifest, arrival)), arrival


async def _try_cloud(call: Call, manifest: Manifest) -> tuple[str, ...]:
    """A cloud of the same name may be another, so it must show the model's resources."""
    runtime = call.runtime
    access = arrivals.access_here(runtime.directory.committed, runtime.vault, manifest)
    addresses = await addresses_for(runtime, access, manifest.hosts)
    async with runtime.clouds.open(access) as provider:
        found = await provider.resources({CONTROLLER_TAG: manifest.source, MODEL_TAG: manifest.model.id})
    if unseen := prospects.missing(manifest.creations, found):
        raise Refused(f"it does not find {abridge(unseen)} there; if that is gone, remove it with --force")
    return addresses


@rpc("Handover.PrepareArrival", _ticket_holder)
async def prepare_arrival(call: Call, request: pb.Document) -> pb.Document:
    runtime, manifest = call.runtime, decode(request.json, Manifest)
    await runtime.check_owner(call.caller.model)
    found, arrival = await _examine(call, manifest)
    if found.blockers:
        raise Refused("; ".join(found.blockers))
    for address in arrival.addresses:
        await runtime.listen_on(address)

    def reserve(directory: Transaction, tx: Transaction) -> None:
        if not directory.get(Welcome, arrival.public_key):  # an abort has overtaken this call
            raise Denied("permission denied")
        arrivals.reserve(directory, tx, runtime.vault, manifest, arrival)
        directory.drop(Welcome, arrival.public_key)
        runtime.calls.discard(call)

    async with runtime.moves.lock(arrival.model):
        call.check()
        for stale in arrivals.superseded(runtime.directory.committed, manifest):
            await _drop(runtime, stale)
        await runtime.moves.erase_locked(arrival.model)
        scope = Scope(arrival.model, revision=fresh_revision())
        scope.listener = lambda changes: runtime.moves.shelve(scope)
        await runtime.store.run(reserve, runtime.directory, scope)
    call.subject = arrival.model
    await audit(call, f"admit the model from controller {manifest.source}")
    return document(runtime.route_at(arrival.addresses))


@rpc("Handover.Unload", _peer)
async def unload(call: Call, request: pb.Cargo) -> pb.Document:
    runtime = call.runtime
    await runtime.check_owner(call.caller.model)
    async with runtime.moves.lock(call.caller.model):
        if not (arrival := _own_arrival(call)) or arrival.state != "copying":
            raise Refused("it is taking no copy of the model")
        scope = runtime.moves.dormant[arrival.model].scope
        await cargo.unload(runtime, scope, request)
        if request.seal:
            seal = decode(request.seal, Seal)
            if cargo.checksum(runtime, scope.committed, outgoing=False) != seal.checksum:
                raise Refused("its copy differs from the model; upgrade both controllers to one build")
            whole = replace(arrival, state="whole", visitors=seal.visitors)
            await runtime.store.run(lambda directory: directory.put(whole), runtime.directory)
    return document(None)


@rpc("Handover.Settle", _peer)
async def settle(call: Call, request: pb.Decision) -> pb.Document:
    runtime = call.runtime
    async with runtime.moves.lock(call.caller.model):
        await runtime.store.run(lambda tx: tx.drop(Welcome, call.caller.public_key), runtime.directory)
        await runtime.check_owner(call.caller.model)
        if not (arrival := _own_arrival(call)):
            return document(News())
        if not request.commit:
            await _drop(runtime, arrival)
        elif arrival.state == "whole":
            await activate(runtime, arrival)
    if request.wait and (model := runtime.models.get(arrival.model)):
        with suppress(TimeoutError, CoveyError):
            async with asyncio.timeout(min(request.wait, _LONGEST_WAIT_SECONDS)):
                await model.until(lambda: model.gone or news_of(runtime, arrival.id) == News("active"))
    return document(news_of(runtime, arrival.id))


async def activate(runtime: Runtime, arrival: Arrival) -> None:
    def command(directory: Transaction, tx: Transaction) -> None:
        arrivals.activate(directory, tx, arrival.id)

    await runtime.store.run(command, runtime.directory, runtime.moves.dormant[arrival.model].scope)


async def _drop(runtime: Runtime, arrival: Arrival) -> None:
    await runtime.store.run(lambda directory: arrivals.drop(directory, arrival.id), runtime.directory)
    await runtime.moves.erase_locked(arrival.model)


def news_of(runtime: Runtime, id: str) -> News:
    arrival = runtime.directory.committed.need(Arrival, id)
    if arrival.state != "active":
        return News(arrival.state)
    if not (model := runtime.models.get(arrival.model)) or model.gone:
        onward = departures.latest(runtime.directory.committed, arrival.model)
        return News("active", awaited=onward.news.awaited if onward else ())
    astray = (m for m in model.records.all(Machine) if m.astray and m.instance and m.id not in model.heard)
    retagging = model.record.retagging and not model.moving
    return News("active", retagging, model.retag_problem, tuple(machine.id for machine in in_order(astray)))
