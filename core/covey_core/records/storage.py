"""Storage, which may outlive its unit."""

from typing import ClassVar

from covey_core.charm import StorageKind
from covey_core.specs import Fate
from covey_core.state import Record


class Storage(Record, frozen=True, kw_only=True):
    """Its id is NAME/NUMBER."""

    kind: ClassVar = "storage"
    indexes: ClassVar = ("unit", "machine")
    type: StorageKind
    pool: str
    size: int
    creation: str
    since: float
    volume: str = ""
    """The cloud's id for it, once it is made."""
    unit: str = ""
    stack: str = ""
    """STACK/PATH of the volume that it is. It then has no unit."""
    location: str = ""
    """Set while it is wanted on a machine."""
    read_only: bool = False
    machine: str = ""
    """Set with `location`, and cleared only when the cloud has taken the volume off the machine."""
    source: str = ""
    """Where the machine finds the volume, once it is attached."""
    leaving: bool = False
    fate: Fate = ""
    problem: str = ""

    @property
    def name(self) -> str:
        return self.id.partition("/")[0]

    @property
    def unsettled(self) -> bool:
        """Whether the cloud has something to do for it."""
        return not self.source if self.location else bool(self.machine or self.fate)
