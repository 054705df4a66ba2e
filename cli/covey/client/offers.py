"""Offers: making a model's own, and finding and consuming those of others."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from msgspec.structs import replace

from covey.client.calls import Calls, spec_request
from covey.client.connection import Connection, request_id
from covey.client.home import Account, Home
from covey.client.users import Users
from covey_core.crossing import Ticket
from covey_core.documents.offers import FoundOffer, OfferDetails
from covey_core.errors import Invalid, NotFound, suggest
from covey_core.names import ambiguous
from covey_core.offer_urls import OfferUrl, check_offer_url, is_offer_url
from covey_core.permissions import offer_subject
from covey_core.routes import Moved
from covey_core.specs import Consumption, Integration
from covey_proto import client_pb2 as pb
from covey_proto import offers_pb2
from covey_proto.offers_pb2_grpc import OffersStub


class Offers:
    """A URL is [CONTROLLER:][OWNER/]MODEL.OFFER. With no controller, it means the model's own."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._stub = calls.connection.service(OffersStub)

    async def add(self, application: str, endpoints: Sequence[str], name: str = "") -> str:
        """Offering again changes the endpoints. Returns the offer's name."""
        request = offers_pb2.OfferRequest(application=application, endpoints=endpoints, name=name)
        return (await self._calls.change("MakeOffer", request, self._stub))[0]

    async def remove(self, *names: str, force: bool = False) -> None:
        """With `force`, their relations are removed too."""
        await self._calls.change("RemoveOffers", pb.RemoveRequest(names=names, force=force), self._stub)

    async def grant(self, user: str, level: str, name: str, *, revoke: bool = False) -> None:
        subject = offer_subject(self._calls.model, name)
        await Users(self._calls.connection).grant(user, level, [subject], revoke=revoke)

    async def all(self) -> dict[str, OfferDetails]:
        request = pb.NameRequest(name=self._calls.connection.account.name)
        return await self._calls.read(self._stub.ListOffers, request, dict[str, OfferDetails])

    async def consume(self, url: str, alias: str = "") -> str:
        """Returns the name that the offer has here. Consuming it again renews the way to it."""
        spec = Consumption(await self.ticket(OfferUrl.parse(check_offer_url(url))), alias)
        return (await self._calls.change("Consume", spec_request(spec), self._stub))[0]

    async def remove_saas(self, *names: str, force: bool = False) -> None:
        await self._calls.change("RemoveSaas", pb.RemoveRequest(names=names, force=force), self._stub)

    async def integrate(self, first: str, second: str, via: Sequence[str]) -> str:
        first, second = sorted((first, second), key=is_offer_url)
        if is_offer_url(first):
            raise Invalid("cannot integrate two offers; one side must be an application of this model")
        spec = Integration(first, second, tuple(via))
        if is_offer_url(second):
            url = OfferUrl.parse(second)
            spec = replace(spec, second=url.endpoint, ticket=await self.ticket(url))
        return (await self._calls.change("IntegrateOffer", spec_request(spec), self._stub))[0]

    async def ticket(self, url: OfferUrl) -> Ticket:
        """For a dry run, it describes the offer but admits nobody."""
        calls = self._calls
        async with market(url, calls.connection.account, calls.home) as offering:
            return await offering.ticket(url, "" if calls.dry_run else calls.model)

    async def in_transit(self) -> list[str]:
        request = pb.ModelRequest(model=self._calls.model)
        return list((await self._calls.connection.call(self._stub.InTransit, request)).names)


class Market:
    """The offers on one controller that the user may see."""

    def __init__(self, connection: Connection) -> None:
        self._first = connection
        self._connection = connection.for_model()
        self._stub = self._connection.service(OffersStub)

    async def find(self, pattern: OfferUrl) -> dict[str, FoundOffer]:
        """By full URL."""
        request = offers_pb2.FindOffersRequest(reference=pattern.path)
        found = await self._connection.read(self._stub.FindOffers, request, dict[str, FoundOffer])
        return {
            f"{self._connection.account.name}:{url}": offer
            for url, offer in found.items()
            if pattern.offer in ("", url.rpartition(".")[2])
        }

    async def one(self, url: OfferUrl) -> tuple[str, FoundOffer]:
        found = await self.find(url) or await self._where_it_moved(url)
        if len(found) > 1:
            raise ambiguous(str(url), [f"offer {name}" for name in found])
        if not found:
            others = await self.find(OfferUrl())
            raise NotFound(
                f'offer "{url}" not found, among those that you may see{suggest(str(url), others)}'
            )
        return found.popitem()

    async def _where_it_moved(self, url: OfferUrl) -> dict[str, FoundOffer]:
        """Its model may have left this controller, and have another name where it went."""
        try:
            await self._first.call(self._first.stub.ListModels, pb.ListModelsRequest(reference=url.path))
        except Moved as moved:
            await self._connection.follow(moved)
            return await self.find(OfferUrl(model=moved.model, offer=url.offer))
        return {}

    async def offers_of(self, url: OfferUrl) -> Offers:
        """Those of the offer's model."""
        return Offers(Calls(self._connection, (await self.one(url))[1].model_uuid))

    async def ticket(self, url: OfferUrl, consumer: str) -> Ticket:
        model = (await self.one(url))[1].model_uuid
        request = offers_pb2.TicketRequest(
            model=model, request_id=request_id(), offer=url.offer, consumer=consumer
        )
        ticket = await self._connection.read(self._stub.IssueTicket, request, Ticket)
        return replace(ticket, route=await self._connection.route())


@asynccontextmanager
async def market(url: OfferUrl, usual: Account, home: Home | None = None) -> AsyncIterator[Market]:
    """On the controller that the URL names, or else on the usual one."""
    home = home or Home()
    connection = Connection(home.read().account(url.controller) if url.controller else usual, home)
    try:
        yield Market(connection)
    finally:
        await connection.close()
