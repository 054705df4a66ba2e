"""What two models say to each other about a relation. Neither trusts the other, so all of it is bounded."""

from ipaddress import IPv4Address
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from covey_core import limits
from covey_core.charm import Endpoint
from covey_core.errors import Invalid
from covey_core.names import is_number
from covey_core.routes import Route

FAR_ITEMS = 20_000
FAR_BYTES = 64 * limits.MIB
"""These two bound the bags and secrets that the far side of one relation may keep here."""
CONNECTIONS_PER_USER = 500
HELD_REVISIONS = 100
FAREWELL_SECONDS = 10.0
"""How long a forced removal goes on trying to tell the far side."""
_ADDRESSES = 16

Word = Annotated[str, Meta(pattern=r"\A[!-~]{1,200}\Z")]
Uuid = Annotated[str, Meta(pattern=r"\A[0-9a-f-]{36}\Z")]
SecretId = Annotated[str, Meta(pattern=r"\A[0-9a-z]{20}\Z")]
Member = Annotated[str, Meta(pattern=r"\A(/(0|[1-9][0-9]{0,8}))?\Z")]
"""What follows an application's name: nothing for itself, or /NUMBER for a unit. Names do not cross."""
Number = Annotated[int, Meta(ge=1, lt=10**9)]
State = Literal["unknown", "terminated", "active", "waiting", "maintenance", "blocked", "error"]


class Message(Struct, frozen=True, omit_defaults=True):
    pass


class Listing(Message, frozen=True):
    """All that a consumer learns of an offer."""

    path: Word
    endpoints: Annotated[dict[Word, Endpoint], Meta(max_length=256)]
    state: State


class Ticket(Message, frozen=True):
    """Lets one model relate to an offer. A user carries it from one controller to the other."""

    model: Uuid
    offer: Word
    listing: Listing
    route: Route
    admission: str = ""
    secret: str = ""


class Pass(Message, frozen=True):
    """What a consumer shows of its ticket."""

    model: Uuid
    consumer: Uuid
    admission: str
    secret: str


class Plea(Message, frozen=True):
    """A consumer asks to connect one relation, or without `ends`, says that it has ended."""

    shown: Pass
    nonce: Word
    route: Route
    ends: tuple[Word, Word] | None = None
    """The offer's endpoint, and its own."""
    joined: bool = False
    """Whether it has connected before, and so must not be made anew."""


class Beckoning(Message, frozen=True):
    """The offering side says where it now is."""

    model: Uuid
    nonce: Word
    secret: str
    route: Route


class FarBag(Message, frozen=True):
    values: dict[str, str] = {}
    in_scope: bool = False


class Loan(Message, frozen=True):
    """A granted secret: who may read it, its revisions in order, and the content of the last."""

    readers: Annotated[tuple[Member, ...], Meta(min_length=1, max_length=FAR_ITEMS)]
    revisions: Annotated[tuple[Number, ...], Meta(min_length=1)]
    content: dict[str, bytes] = {}


class Greeting(Message, frozen=True):
    """Opens a connection. What it does not list has gone since the last."""

    route: Route
    members: frozenset[Member]
    secrets: frozenset[SecretId]


class News(Message, frozen=True):
    """It tells how things are, never what happened, so hearing it twice changes nothing."""

    greeting: Greeting | None = None
    secrets: dict[SecretId, Loan | None] = {}
    bags: dict[Member, FarBag] = {}
    holds: dict[SecretId, tuple[Number, ...]] = {}
    question: int = 0
    answer: int = 0
    """To that question, once all earlier news has been stored, and all of this side's sent."""
    busy: bool = False
    """With an answer: whether this side's units may yet react."""


def check_route(route: Route) -> Route:
    """The controller will call these addresses, though it speaks only to one that shows this CA."""
    lists = route.addresses, route.enrolment_addresses
    label = route.controller + route.name
    if len(route.ca_certificate) > 4096 or len(label) > 128 or not label.isprintable() or not all(lists):
        raise Invalid("the other controller's route is not valid")
    for address in (*lists[0], *lists[1]):
        host, _, port = address.partition(":")
        try:
            ip = IPv4Address(host)
        except ValueError:
            ip = IPv4Address(0)
        if ip.is_link_local or ip.is_multicast or ip.is_unspecified or not is_number(port):
            raise Invalid(f"{address!a:.60} cannot be a controller's address")
    return replace(route, addresses=lists[0][:_ADDRESSES], enrolment_addresses=lists[1][:_ADDRESSES])


def rerouted(old: Route, new: Route) -> Route:
    """A controller may not know the address by which others reach it, so its old ones are kept."""
    if old.controller == new.controller:
        new = replace(
            new,
            addresses=tuple(dict.fromkeys((*new.addresses, *old.addresses))),
            enrolment_addresses=tuple(dict.fromkeys((*new.enrolment_addresses, *old.enrolment_addresses))),
            name=new.name or old.name,
        )
    return check_route(new)
