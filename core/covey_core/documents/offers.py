"""Offers, as their owners and their would-be consumers see them."""

from covey_core.documents.base import Document
from covey_core.documents.status import EndpointReport, StatusInfo


class OfferUser(Document, frozen=True):
    access: str
    display_name: str = ""


class OfferConnection(Document, frozen=True):
    source_model_uuid: str
    username: str
    relation_id: int
    endpoint: str
    status: StatusInfo
    ingress_subnets: tuple[str, ...] = ()


class OfferDetails(Document, frozen=True):
    """For those who may read its model."""

    application: str
    store: str
    charm: str
    offer_url: str
    endpoints: dict[str, EndpointReport]
    connections: list[OfferConnection] = []
    users: dict[str, OfferUser] = {}


class FoundOffer(Document, frozen=True):
    """For those who may read the offer. Only its admins see other users."""

    access: str
    endpoints: dict[str, EndpointReport]
    model_uuid: str
    description: str = ""
    users: dict[str, OfferUser] = {}
