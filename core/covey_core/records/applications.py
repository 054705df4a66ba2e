"""Applications and their charms."""

from typing import ClassVar

from msgspec import Struct

from covey_core.bundle import Exposure
from covey_core.charm import Base, CharmMeta
from covey_core.constraints import Constraints
from covey_core.directives import StorageDirective
from covey_core.options import Value
from covey_core.specs import Origin, ResourceFile
from covey_core.state import Record


class Charm(Record, frozen=True, kw_only=True):
    """Its id is the archive's SHA-256."""

    kind: ClassVar = "charm"
    revision: int
    meta: CharmMeta


class Application(Record, frozen=True, kw_only=True):
    kind: ClassVar = "application"
    indexes: ClassVar = ("charm",)
    charm: str
    origin: Origin = Origin()
    resources: dict[str, ResourceFile] = {}
    generation: int = 0
    """Rises with each new charm or resource, for which units run `upgrade-charm`."""
    force_units: bool = False
    """Whether units in error get the new charm's files too."""
    config: dict[str, Value] = {}
    base: Base | None = None
    constraints: Constraints = {}
    storage: dict[str, StorageDirective] = {}
    trust: bool = False
    exposure: Exposure = {}
    annotations: dict[str, str] = {}
    part: str = ""
    """The stack resource that it stands for."""
    dying: bool = False

    @property
    def files(self) -> list[str]:
        return [self.charm, *(file.sha256 for file in self.resources.values())]


class Workload(Struct, frozen=True):
    state: str
    message: str
    since: float


class ApplicationStatus(Record, frozen=True, kw_only=True):
    kind: ClassVar = "application-status"
    workload: Workload | None = None
    version: str = ""


class Leadership(Record, frozen=True, kw_only=True):
    """Its id is the application's name. It outlasts a leader whose promise may still be trusted."""

    kind: ClassVar = "leadership"
    indexes: ClassVar = ("machine",)
    unit: str
    machine: str
    term: int


class LeaderSettings(Record, frozen=True, kw_only=True):
    kind: ClassVar = "leader-settings"
    values: dict[str, str] = {}
    version: int = 0
