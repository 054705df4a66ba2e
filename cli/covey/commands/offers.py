"""Commands for offers, by which applications in different models are related."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractAsyncContextManager

from covey.client import Home, open_model
from covey.client.offers import Market, market
from covey.client.opening import chosen_account
from covey.commands.command import (
    CONTROLLER,
    MODEL,
    NO_PROMPT,
    TABULAR,
    Args,
    BadUsage,
    argument,
    command,
    flag,
    formats,
)
from covey.commands.output import confirm_on_terminal, note, show, table
from covey_core.documents.offers import FoundOffer, OfferDetails
from covey_core.documents.status import EndpointReport
from covey_core.offer_urls import OfferUrl, check_offer_url, is_offer_url

_URL = "[CONTROLLER:][OWNER/]MODEL.OFFER"
_INTERFACE = argument("--interface", help="only those with an endpoint of this interface", default="")


def _model(args: Args, named: str = "") -> str:
    """The one that -c, -m and an argument's own MODEL. come to."""
    if named and args.model:
        raise BadUsage("name the model either with -m or before the dot")
    if args.controller and ":" in (named or args.model):
        raise BadUsage("name the controller either with -c or before the model")
    return f"{args.controller}:{named or args.model}" if args.controller else named or args.model


def _market(url: OfferUrl, args: Args) -> AbstractAsyncContextManager[Market]:
    usual = url.controller or getattr(args, "controller", "") or args.model.rpartition(":")[0]
    return market(url, chosen_account(Home().read(), usual))


@command(
    argument("endpoints", help="what to offer", metavar="[MODEL.]APPLICATION:ENDPOINT[,...]"),
    argument("name", help="default: the application's", nargs="?", default=""),
    CONTROLLER,
    MODEL,
    example="db:db shared-db",
)
async def offer(args: Args) -> None:
    named, _, rest = args.endpoints.rpartition(".")
    application, _, endpoints = rest.partition(":")
    if not endpoints:
        raise BadUsage(f'name the endpoints to offer, as in "{application}:ENDPOINT"')
    async with open_model(_model(args, named)) as model:
        name = await model.offers.add(application, endpoints.split(","), args.name)
        url = f"{(await model.info()).name}.{name}"
    note(f'Application "{application}" endpoints [{endpoints.replace(",", " ")}] available at "{url}"')


@command(
    argument("name", help="only those whose name holds this", nargs="?", default=""),
    _INTERFACE,
    argument("--application", help="only those of this application", default=""),
    argument("--connected-user", help="only those that this user has a relation with", default=""),
    argument("--allowed-consumer", help="only those that this user may consume", default=""),
    flag("--active-only", help="only those that have a relation"),
    MODEL,
    formats("tabular", "summary", "json", "yaml"),
)
async def offers(args: Args) -> None:
    def is_wanted(name: str, one: OfferDetails) -> bool:
        consumers = (user for user, held in one.users.items() if held.access != "read")
        return (
            args.name in name
            and _has_interface(one.endpoints, args.interface)
            and args.application in ("", one.application)
            and args.connected_user in ("", *(connection.username for connection in one.connections))
            and args.allowed_consumer in ("", *consumers)
            and bool(one.connections or not args.active_only)
        )

    async with open_model(args.model) as model:
        listed = {name: one for name, one in (await model.offers.all()).items() if is_wanted(name, one)}
    show(listed, args.format, lambda: (_summary if args.format == "summary" else _connections)(listed))


@command(
    argument("pattern", help="as for --url", nargs="?", default=""),
    argument("--url", help="[CONTROLLER:][OWNER/][MODEL][.OFFER]", default=""),
    argument("--offer", help="only those whose name holds this", default=""),
    _INTERFACE,
    MODEL,
    TABULAR,
    example="--interface mysql",
)
async def find_offers(args: Args) -> None:
    if args.pattern and args.url:
        raise BadUsage("give the URL either with --url or without")
    pattern = OfferUrl.pattern(args.pattern or args.url)
    async with _market(pattern, args) as offering:
        found = {
            url: one
            for url, one in (await offering.find(pattern)).items()
            if args.offer in url.rpartition(".")[2] and _has_interface(one.endpoints, args.interface)
        }
    show(found, args.format, lambda: _found(found))


@command(argument("url", help=f"{_URL}, or an offer of the current model"), MODEL, TABULAR, example="prod.db")
async def show_offer(args: Args) -> None:
    url = await _full_url(args.url, args.model)
    async with _market(url, args) as offering:
        found = dict([await offering.one(url)])
    show(found, args.format, lambda: _found(found))


@command(
    argument("url", help=_URL),
    argument("alias", help="its name in this model; default: the offer's", nargs="?", default=""),
    MODEL,
    example="prod.db",
)
async def consume(args: Args) -> None:
    async with open_model(args.model) as model:
        note(f"Added {args.url} as {await model.offers.consume(args.url, args.alias)}")


@command(
    argument("urls", help=f"each {_URL}, or an offer of the current model", nargs="+"),
    flag("--force", help="also remove their relations"),
    NO_PROMPT,
    CONTROLLER,
    MODEL,
    example="prod.db",
)
async def remove_offer(args: Args) -> None:
    urls = [await _full_url(text, _model(args)) for text in args.urls]
    warning = f"This removes {', '.join(args.urls)}, and any relations with them."
    await confirm_on_terminal(warning, args.no_prompt or not args.force)
    by_model: dict[OfferUrl, list[str]] = {}
    for url in urls:
        async with _market(url, args) as offering:
            full = OfferUrl.parse((await offering.one(url))[0])
        by_model.setdefault(full._replace(offer=""), []).append(full.offer)
    for place, names in by_model.items():
        async with _market(place, args) as offering:
            await (await offering.offers_of(place._replace(offer=names[0]))).remove(*names, force=args.force)


@command(
    argument("names", help="their names in this model", nargs="+"),
    flag("--force", help="wait neither for hooks nor, beyond a few seconds, for the offering side"),
    flag("--no-wait", help="goes with --force, which already waits for no hook"),
    MODEL,
    example="db",
)
async def remove_saas(args: Args) -> None:
    if args.no_wait and not args.force:
        raise BadUsage("--no-wait goes with --force")
    async with open_model(args.model) as model:
        await model.offers.remove_saas(*args.names, force=args.force)


async def _full_url(text: str, model_reference: str) -> OfferUrl:
    if is_offer_url(text):
        return OfferUrl.parse(check_offer_url(text))
    async with open_model(model_reference) as model:
        info = await model.info()
    return OfferUrl(info.controller_name, info.owner, info.short_name, text)


def _has_interface(endpoints: Mapping[str, EndpointReport], interface: str) -> bool:
    return interface in ("", *(endpoint.interface for endpoint in endpoints.values()))


def _spelled(endpoints: Mapping[str, EndpointReport]) -> str:
    return ", ".join(f"{one.interface}:{name} ({one.role})" for name, one in endpoints.items())


def _found(found: Mapping[str, FoundOffer]) -> str:
    rows = ([url, one.access, _spelled(one.endpoints), one.description] for url, one in found.items())
    return table(("URL", "Access", "Endpoints", "Description"), rows)


def _summary(listed: Mapping[str, OfferDetails]) -> str:
    def row(name: str, one: OfferDetails) -> list[str]:
        active = sum(connection.status.current == "joined" for connection in one.connections)
        connected = f"{active}/{len(one.connections)}"
        return [name, one.application, one.charm, connected, one.offer_url, _spelled(one.endpoints)]

    heading = "Offer", "Application", "Charm", "Connected", "URL", "Endpoints"
    return table(heading, (row(*pair) for pair in listed.items()))


def _connections(listed: Mapping[str, OfferDetails]) -> str:
    def rows() -> Iterator[list[object]]:
        for name, one in listed.items():
            if not one.connections:
                yield [name, "-", "", "", _spelled(one.endpoints), ""]
            for each in one.connections:
                endpoint = _spelled({each.endpoint: one.endpoints[each.endpoint]})
                subnets = ",".join(each.ingress_subnets)
                yield [name, each.username, each.relation_id, each.status.current, endpoint, subnets]

    return table(("Offer", "User", "Relation id", "Status", "Endpoint", "Ingress subnets"), rows())
