"""Networks and what is on them, on a cloud that lets its users make those."""

from typing import Any, ClassVar

from covey_core.cloud import NetworkFacts, NetworkKind
from covey_core.state import Record


class NetworkObject(Record, frozen=True, kw_only=True):
    """Its id is the reference of its stack resource; or for a port that a server brings, SERVER/INDEX."""

    kind: ClassVar = "network-object"
    indexes: ClassVar = ("uses",)
    type: NetworkKind
    creation: str
    fields: dict[str, Any]
    """What is wanted, as `Provider.set_network_object` takes it."""
    uses: tuple[str, ...] = ()
    """The objects that must outlast it."""
    facts: NetworkFacts | None = None
    settled: bool = False
    """Whether the cloud has these fields."""
    dying: bool = False
    problem: str = ""
