"""What clients and controllers tell each other about a move."""

from msgspec import Struct

from covey_core.cloud import CloudAccess
from covey_core.records import Model
from covey_core.records.moves import Visitor
from covey_core.routes import Route


class Ticket(Struct, frozen=True):
    """From the target, for the source: it is good for moving one model there."""

    key: str
    certificate: str


class MoveRequest(Struct, frozen=True, forbid_unknown_fields=True):
    target: Route
    ticket: Ticket
    rename: str = ""


class Manifest(Struct, frozen=True):
    """All that the target needs in order to say whether it can take the model."""

    move: str
    source: str
    store_format: int
    model: Model
    name: str
    access: CloudAccess
    creations: dict[str, str]
    """What the target must find in the cloud, by creation id."""
    hosts: tuple[str, ...]
    """The addresses of those that were added by SSH."""
    visitors: tuple[Visitor, ...]
    sponsor_key: str


class Seal(Struct, frozen=True):
    checksum: str
    visitors: tuple[Visitor, ...]
