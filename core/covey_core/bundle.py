"""A bundle, with its overlays merged and its included files read."""

from msgspec import Struct

from covey_core.charm import Base
from covey_core.constraints import Constraints
from covey_core.directives import StorageDirective
from covey_core.options import Value

Exposure = dict[str, tuple[str, ...]]
"""The CIDRs that may reach each exposed endpoint. The endpoint "" stands for all."""
EVERYWHERE = ("0.0.0.0/0", "::/0")


class BundleMachine(Struct, frozen=True, omit_defaults=True):
    base: Base | None = None
    constraints: Constraints = {}
    annotations: dict[str, str] = {}


class BundleOffer(Struct, frozen=True, omit_defaults=True):
    endpoints: tuple[str, ...]
    acl: dict[str, str] = {}
    """A level of access for each user."""


class BundleApplication(Struct, frozen=True, omit_defaults=True):
    charm: str
    """An absolute path, or a bare name to look up in the catalog and Charmhub."""
    channel: str = ""
    revision: int | None = None
    base: Base | None = None
    units: int = 0
    to: tuple[str, ...] = ()
    """Each is text for `Placement.parse`. A last `new` or application repeats for the remaining units."""
    options: dict[str, Value | None] = {}
    """Text is parsed by the option's own type. None means the charm's default."""
    constraints: Constraints = {}
    exposure: Exposure = {}
    trust: bool = False
    denies: tuple[str, ...] = ()
    """Those of `expose` and `trust` that are false in so many words, and so are taken away."""
    storage: dict[str, StorageDirective] = {}
    resources: dict[str, str | int] = {}
    """An absolute path, or a revision in the store."""
    bindings: dict[str, str] = {}
    annotations: dict[str, str] = {}
    offers: dict[str, BundleOffer] = {}


class Bundle(Struct, frozen=True, omit_defaults=True):
    applications: dict[str, BundleApplication] = {}
    machines: dict[str, BundleMachine] = {}
    relations: tuple[tuple[str, str], ...] = ()
    """Each side is APPLICATION or APPLICATION:ENDPOINT."""
    unmet: tuple[str, ...] = ()
    """What the bundle needs and Covey lacks, each with its file and line. Any entry stops a deployment."""
    saas: dict[str, str] = {}
    """The URL of each offer to consume, by the name that it gets."""
