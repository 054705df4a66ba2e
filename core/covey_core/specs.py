"""What users ask for, where that is too nested for a plain message."""

from typing import Literal

from msgspec import Struct

from covey_core.bundle import Bundle
from covey_core.charm import Base
from covey_core.constraints import Constraints
from covey_core.crossing import Ticket
from covey_core.directives import StorageDirective
from covey_core.options import Value

Fate = Literal["", "destroy", "release"]
"""What the user has said is to become of stored data. Released data stays in the cloud, no longer Covey's."""


class Spec(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An older controller refuses a field that it would otherwise ignore."""


class Origin(Struct, frozen=True, omit_defaults=True):
    source: Literal["local", "catalog", "charmhub"] = "local"
    revision: int | None = None
    channel: str = ""
    path: str = ""
    """Where a local charm was on the user's host, for `export-bundle`. The controller never opens it."""


class ResourceFile(Struct, frozen=True, omit_defaults=True):
    sha256: str
    size: int
    origin: Origin = Origin()


class StoredCharm(Spec, frozen=True):
    """A charm whose archive the controller holds, with resources to go with it."""

    sha256: str
    name: str
    origin: Origin = Origin()
    resources: dict[str, ResourceFile] = {}


class CharmQuery(Spec, frozen=True):
    """A charm to look for in the catalog, and then in Charmhub."""

    name: str
    channel: str = ""
    revision: int | None = None
    base: Base | None = None
    architecture: str = ""
    resources: dict[str, int | None] = {}
    """Revisions to fetch instead of the release's own; None for one that the user supplies."""


class Deployment(Spec, frozen=True):
    charm: StoredCharm
    name: str = ""
    units: int | None = None
    """By default one; or for a subordinate, none."""
    to: tuple[str, ...] = ()
    config: dict[str, Value] = {}
    base: Base | None = None
    constraints: Constraints = {}
    storage: dict[str, StorageDirective] = {}
    attach_storage: tuple[str, ...] = ()
    bindings: dict[str, str] = {}
    trust: bool = False
    force: bool = False


class Refresh(Spec, frozen=True):
    application: str
    charm: StoredCharm
    switch: bool = False
    """Allows a charm of another name, or Charmhub's in place of one's own."""
    replacing: str = ""
    """If given, the SHA-256 of the charm that the application must still have."""
    config: dict[str, Value] = {}
    base: Base | None = None
    storage: dict[str, StorageDirective] = {}
    trust: bool | None = None
    force_base: bool = False
    force_units: bool = False


class BundleDeployment(Spec, frozen=True):
    bundle: Bundle
    charms: dict[str, StoredCharm] = {}
    """By application."""
    machines: dict[str, str] = {}
    """Machines of the model that stand for machines of the bundle."""
    existing_machines: bool = False
    """Whether the others stand for those of the same number."""
    trust: bool = False
    force: bool = False
    tickets: dict[str, Ticket] = {}
    """For each of the bundle's `saas`."""


class Integration(Spec, frozen=True):
    first: str
    second: str
    via: tuple[str, ...] = ()
    ticket: Ticket | None = None
    """With one, `second` is only an endpoint of that offer, or empty."""


class Consumption(Spec, frozen=True):
    ticket: Ticket
    alias: str = ""


class Publication(Spec, frozen=True):
    charm: StoredCharm
    channels: tuple[str, ...] = ()
    revision: int | None = None
