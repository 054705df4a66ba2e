"""Offers, and the two ends of a relation between models. No agent sees any of these."""

from typing import ClassVar

from covey_core.charm import Endpoint
from covey_core.offer_urls import OfferUrl
from covey_core.routes import Route
from covey_core.state import Record


class Offer(Record, frozen=True, kw_only=True):
    """Its id is its name."""

    kind: ClassVar = "offer"
    indexes: ClassVar = ("application",)

    application: str
    endpoints: tuple[str, ...]
    dying: bool = False
    """It keeps its name until its permits have gone, so that no later offer inherits them."""


class Admission(Record, frozen=True, kw_only=True):
    """One user's use of one offer. The ticket of each model in which they consume it derives from this."""

    kind: ClassVar = "admission"
    indexes: ClassVar = ("offer",)
    names_user: ClassVar = True

    offer: str
    user: str
    sealed: bytes

    @property
    def sealed_as(self) -> str:
        return f"admission:{self.id}"


class Inbound(Record, frozen=True, kw_only=True):
    """The offering end of a live relation, whose id it shares."""

    kind: ClassVar = "inbound"
    indexes: ClassVar = ("offer", "admission", "remote")

    offer: str
    admission: str
    remote: str
    """The name that the consumer has here."""
    public_key: str
    nonce: str
    route: Route
    since: float
    problem: str = ""
    suspended: bool = False
    """Its user may no longer consume the offer."""


class Saas(Record, frozen=True, kw_only=True):
    """Another model's offer, which stands in this one as an application would. Its id is its name here."""

    kind: ClassVar = "saas"

    model: str
    offer: str
    route: Route
    store: str = ""
    """What to call its controller, unless that is this one."""
    path: str
    """OWNER/MODEL, as last heard. Only people go by it."""
    endpoints: dict[str, Endpoint]
    state: str
    admission: str
    """Empty once the offer has been removed."""
    sealed: bytes
    """The ticket, and the key by which the offering side knows this consumer."""
    problem: str = ""
    dying: bool = False

    @property
    def sealed_as(self) -> str:
        return f"saas:{self.id}"

    @property
    def url(self) -> str:
        return f"{self.store}{':' * bool(self.store)}{self.path}.{self.offer}"

    def answers_to(self, url: OfferUrl) -> bool:
        return (
            url.offer == self.offer
            and url.path in (self.path, self.path.partition("/")[2], self.model)
            and url.controller in ("", self.route.name or url.controller, self.route.controller)
        )


class Outbound(Record, frozen=True, kw_only=True):
    """The consuming end of a relation, whose id it shares. It lasts until the far side knows of its end."""

    kind: ClassVar = "outbound"
    indexes: ClassVar = ("saas", "nonce")

    saas: str
    nonce: str
    """Names it to the far side. A relation's number would not do, since a restore rewinds those."""
    joined: bool = False
    ended: bool = False
    deadline: float | None = None
    """When to give up telling of its end."""
    problem: str = ""


class Hold(Record, frozen=True, kw_only=True):
    """The revisions of a secret that the far side of a relation still uses. Its id is SECRET@RELATION."""

    kind: ClassVar = "hold"
    indexes: ClassVar = ("secret",)

    revisions: tuple[int, ...]

    @property
    def secret(self) -> str:
        return self.id.partition("@")[0]

    @property
    def relation(self) -> str:
        return self.id.partition("@")[2]
