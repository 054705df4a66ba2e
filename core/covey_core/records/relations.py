"""Relations and their data."""

from typing import ClassVar

from msgspec import Struct

from covey_core.charm import Role
from covey_core.records.units import Unit
from covey_core.state import Record


class RelationEnd(Struct, frozen=True):
    application: str
    endpoint: str
    role: Role

    def __str__(self) -> str:
        return f"{self.application}:{self.endpoint}"


class Relation(Record, frozen=True, kw_only=True):
    kind: ClassVar = "relation"
    indexes: ClassVar = ("applications",)
    ends: tuple[RelationEnd, ...]
    """The provider and the requirer, or a peer alone."""
    interface: str
    contained: bool = False
    """Whether each unit sees only those in its own container."""
    principal: str = ""
    """The application beside each of whose units it puts a subordinate, if it does."""
    remote: str = ""
    """The application that is in another model, if one is."""
    remote_model: str = ""
    via: tuple[str, ...] = ()
    """The subnets from which that model sees this side's traffic come, if not the machines' own."""
    dying: bool = False

    @property
    def applications(self) -> tuple[str, ...]:
        return tuple(end.application for end in self.ends)

    def near(self, application: str) -> RelationEnd:
        return self.ends[0] if self.ends[0].application == application else self.ends[-1]

    def far(self, application: str) -> RelationEnd:
        return self.ends[-1] if self.ends[0].application == application else self.ends[0]

    def audiences(self, unit: Unit) -> list[str]:
        """Finds, by `Bag.audience`, the remote bags that the unit sees."""
        side = bag_id(self.id, self.far(unit.application).application)
        return [side, f"{side}@{unit.container}"] if self.contained else [side]

    def __str__(self) -> str:
        return " ".join(map(str, self.ends))


def bag_id(relation: str, owner: str) -> str:
    return f"{relation}:{owner}"


class Bag(Record, frozen=True, kw_only=True):
    """One unit's or application's data in one relation. It stays until the relation goes."""

    kind: ClassVar = "bag"
    indexes: ClassVar = ("relation", "audience", "member_of")
    values: dict[str, str] = {}
    version: int = 0
    in_scope: bool = False
    container: str = ""

    @property
    def relation(self) -> str:
        return self.id.partition(":")[0]

    @property
    def owner(self) -> str:
        return self.id.partition(":")[2]

    @property
    def audience(self) -> str:
        return self.id.partition("/")[0] + (f"@{self.container}" if self.container else "")

    @property
    def member_of(self) -> str:
        return self.relation if self.in_scope else ""
