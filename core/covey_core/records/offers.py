"""Applications that other models may relate to."""

from typing import ClassVar

from covey_core.state import Record


class Offer(Record, frozen=True, kw_only=True):
    """Its id is its name."""

    kind: ClassVar = "offer"
    indexes: ClassVar = ("application",)

    application: str
    endpoints: tuple[str, ...]
