"""The nodes of a controller."""

from msgspec import Struct

from covey_core.routes import Door


class Card(Struct, frozen=True):
    """What a node tells the others of itself."""

    number: int = 0
    door: Door = Door()
    build: str = ""
    store_format: int = 0
    member: str = ""
    """The HOST:PORT of its member of the replica set, if Covey runs one there for several nodes."""


class NodeInfo(Struct, frozen=True, rename="kebab"):
    number: int
    door: Door
    state: str
    """serving, starting or down."""
    database: str
    """What its member of the replica set is doing; empty if the database is the user's own."""
    models: int
    build: str

    @property
    def is_healthy(self) -> bool:
        return self.state == "serving" and self.database in ("", "primary", "secondary")
