"""A model's move, as its source and its target each record it.

Both are controller-wide, with the move's id.
"""

from typing import ClassVar, Literal

from msgspec import Struct

from covey_core.routes import Route
from covey_core.state import Record

ArrivalState = Literal["copying", "whole", "active", "dropped"]


class News(Struct, frozen=True, omit_defaults=True):
    """What the target tells the source."""

    state: ArrivalState | Literal["unknown"] = "unknown"
    retagging: bool = False
    problem: str = ""
    awaited: tuple[str, ...] = ()
    """The machines whose agents have yet to follow."""


class Departure(Record, frozen=True, kw_only=True):
    """Once it is committed and delivered, it stays as the redirect."""

    kind: ClassVar = "departure"
    indexes: ClassVar = ("model",)

    model: str
    name: str
    owner: str
    started: float
    target: Route
    sealed: bytes
    """The key and certificate with which to call the target."""
    agent_route: Route | None = None
    decision: Literal["", "commit", "abort"] = ""
    reason: str = ""
    delivered: bool = False
    pause: float = 0
    news: News = News()

    @property
    def is_finished(self) -> bool:
        return self.delivered and not self.news.retagging and not self.news.awaited


class Visitor(Struct, frozen=True):
    """A user with access to a moving model. Only the key says who that is."""

    name: str
    display_name: str
    public_key: str
    is_active: bool
    levels: dict[str, str]
    """By subject."""


class Arrival(Record, frozen=True, kw_only=True):
    """It outlasts its model, so that the source can always learn whether the move took effect."""

    kind: ClassVar = "arrival"
    indexes: ClassVar = ("model", "public_key")

    model: str
    name: str
    started: float
    source: str
    public_key: str
    """That of the source, for this move alone."""
    sponsor: str
    """The superuser who let the model in."""
    sponsor_key: str
    """The same person's key at the source."""
    addresses: tuple[str, ...]
    """Where the model's machines reach this controller; then the same for hosts that were added by SSH."""
    brought_cloud: bool = False
    brought_credential: bool = False
    visitors: tuple[Visitor, ...] = ()
    state: ArrivalState = "copying"
