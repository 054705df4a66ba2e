"""Charms as the catalog and Charmhub list them."""

from covey_core.documents.base import Document
from covey_core.options import Option


class Listing(Document, frozen=True):
    name: str
    source: str
    summary: str = ""
    publisher: str = ""
    channels: dict[str, int] = {}
    """The revision in each."""
    provides: dict[str, str] = {}
    """The interface of each endpoint."""
    requires: dict[str, str] = {}
    subordinate: bool = False
    config: dict[str, Option] = {}
    fits: dict[str, list[str]] = {}
    """For each required endpoint, the catalog's charms that provide its interface."""
    template: bool = False
    """It is no charm, but stands in for a TOSCA node."""


class Findings(Document, frozen=True):
    charms: list[Listing]
    warning: str = ""
    """Why Charmhub's charms are missing, if they are."""
