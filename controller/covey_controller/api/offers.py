"""RPCs on offers, and on relations between models."""

import asyncio
import secrets
from contextlib import suppress
from itertools import islice

from covey_controller import pki
from covey_controller.api import crossings  # noqa: F401 (register handlers)
from covey_controller.api.access import logged_in, model_admin, reader, require, rpc
from covey_controller.api.replies import Command, change, decode, document, prepared_change, run_once
from covey_controller.bridges.calling import CALL_SECONDS
from covey_controller.bridges.span import span_of
from covey_controller.calls import Call
from covey_core.commands import offers, removal
from covey_core.crossing import Ticket
from covey_core.errors import Invalid
from covey_core.names import is_uuid, is_uuid_prefix
from covey_core.permissions import offer_subject
from covey_core.records import Application, Charm, Model, ModelEntry, Offer, Relation
from covey_core.records.offers import Admission, Inbound, Outbound
from covey_core.reports import offers as reports
from covey_core.reports.settling import pending_work
from covey_core.specs import Consumption, Integration
from covey_core.state import Transaction
from covey_proto import client_pb2 as pb
from covey_proto import offers_pb2

_SEED_BYTES = 32


@change("Offers.MakeOffer", model_admin)
def make_offer(tx: Transaction, request: offers_pb2.OfferRequest) -> list[str]:
    return [offers.offer(tx, request.application, request.endpoints, request.name)]


@rpc("Offers.RemoveOffers", logged_in)
async def remove_offers(call: Call, request: pb.RemoveRequest) -> pb.Names:
    scope = call.runtime.model(request.model).scope
    for name in request.names or [""]:
        require(call, "admin", offer_subject(request.model, name))

    def remove(tx: Transaction, directory: Transaction) -> None:
        for name in dict.fromkeys(request.names):
            offers.remove_offer(tx, directory, name, request.force)

    return await run_once(call, request.request_id, remove, scope, call.runtime.directory)


@rpc("Offers.ListOffers", reader)
async def list_offers(call: Call, request: pb.NameRequest) -> pb.Document:
    records, directory = call.runtime.model(request.model).records, call.runtime.directory.committed
    return document(reports.list_offers(records, directory, call.user, request.name))


@rpc("Offers.FindOffers", logged_in)
async def find_offers(call: Call, request: offers_pb2.FindOffersRequest) -> pb.Document:
    owner, _, name = request.reference.rpartition("/")
    directory = call.runtime.directory.committed
    models = [one for one in directory.all(ModelEntry) if owner in ("", one.owner) and not one.dormant]
    named = [model.id for model in models if name in ("", model.name)]
    by_uuid = [model.id for model in models if is_uuid_prefix(name) and model.id.startswith(name)]
    for candidates in (named, by_uuid):
        copies = await call.runtime.records_of(candidates, Model, Offer, Application, Charm)
        each = (reports.find_offers(records, directory, call.user) for records in copies.values())
        if found := {url: offer for of_model in each for url, offer in of_model.items()}:
            break
    return document(dict(sorted(found.items())))


@rpc("Offers.IssueTicket", logged_in)
async def issue_ticket(call: Call, request: offers_pb2.TicketRequest) -> pb.Document:
    runtime, model = call.runtime, call.runtime.model(request.model)
    require(call, "consume", offer_subject(model.uuid, request.offer))
    admission = secret = ""
    if request.consumer:
        if not is_uuid(request.consumer):
            raise Invalid("a ticket is for a model's UUID")
        terms = runtime.vault, request.offer, call.user.id, secrets.token_bytes(_SEED_BYTES)
        made = await run_once(call, request.request_id, lambda tx: [offers.admit(tx, *terms)], model.scope)
        admission = made.names[0]
        admitted = model.records.need(Admission, admission)
        if (admitted.user, admitted.offer) != (call.user.id, request.offer):  # a receipt may be another's
            raise Invalid("that request id has been used")
        secret = offers.ticket_secret(runtime.vault, admitted, request.consumer)
    listing = reports.listing_of(model.records, offers.live_offer(model.records, request.offer))
    return document(Ticket(model.uuid, request.offer, listing, runtime.route(), admission, secret))


def consume_command(call: Call, ticket: Ticket, alias: str) -> Command:
    runtime, key = call.runtime, pki.new_key()
    return lambda tx: [offers.consume(tx, runtime.vault, runtime.settings.uuid, key, ticket, alias)]


@prepared_change("Offers.Consume")
async def consume(call: Call, request: pb.SpecRequest) -> Command:
    spec = decode(request.json, Consumption)
    return consume_command(call, spec.ticket, spec.alias)


@prepared_change("Offers.IntegrateOffer")
async def integrate_offer(call: Call, request: pb.SpecRequest) -> Command:
    runtime, spec, key = call.runtime, decode(request.json, Integration), pki.new_key()
    return lambda tx: [offers.integrate(tx, runtime.vault, runtime.settings.uuid, key, spec)]


@change("Offers.RemoveSaas")
def remove_saas(tx: Transaction, request: pb.RemoveRequest) -> None:
    removal.remove_saas(tx, request.names, request.force)


@rpc("Offers.InTransit", reader)
async def in_transit(call: Call, request: pb.ModelRequest) -> pb.Names:
    """All is settled if, through a round trip on each connection, nothing moved and nobody was busy."""
    model = call.runtime.model(request.model)
    records = model.records
    ends = [*records.all(Outbound), *(one for one in records.all(Inbound) if not one.suspended)]
    if not ends and not any(relation.remote for relation in records.all(Relation)):
        return pb.Names()
    spans = {end.id: span_of(model, end.id) for end in ends}
    quiet: dict[str, int] = {}

    async def ask(id: str) -> None:
        if span := spans[id]:
            moves = span.moves
            with suppress(TimeoutError):
                if await asyncio.wait_for(span.is_quiet(), CALL_SECONDS):
                    quiet[id] = moves

    await asyncio.gather(*map(ask, spans))
    causes = [
        f"relation {id}: the other model {'has yet to act on it' if span else 'is not connected'}"
        for id, span in spans.items()
        if not span or quiet.get(id) != span.moves
    ]
    local = () if model.gone else pending_work(records, model.sessions.by_machine)
    return pb.Names(names=[*causes, *islice(local, 1)])
