"""Controller-wide records."""

from typing import ClassVar, Literal

from msgspec import Struct

from covey_core.charm import CharmMeta
from covey_core.cloud import Cloud, Site
from covey_core.options import Value
from covey_core.specs import Fate, ResourceFile
from covey_core.state import Record


class Controller(Record, frozen=True, kw_only=True):
    kind: ClassVar = "controller"
    dying: bool = False
    restored: bool = False
    """Whether it came from a backup, so that its clouds may hold things of which it has no record."""
    model_defaults: dict[str, Value] = {}


class ModelEntry(Record, frozen=True, kw_only=True):
    """A model's place in the controller's directory, which keeps each owner's names unique."""

    kind: ClassVar = "model-entry"
    indexes: ClassVar = ("name",)
    name: str
    owner: str
    site: Site = Site("local")
    dormant: Literal["", "arriving", "leaving", "restored"] = ""
    """Why nobody is served from this copy, and nothing is done for it: it may be another controller's."""


class Empty(Struct, frozen=True, tag=True):
    force: bool
    fate: Fate


class RenameUser(Struct, frozen=True, tag=True):
    user: str
    heir: str


class Readdress(Struct, frozen=True, tag=True):
    address: str


class Resume(Struct, frozen=True, tag=True):
    pass


Order = Empty | RenameUser | Readdress | Resume


class Errand(Record, frozen=True, kw_only=True):
    """Something for a model's owner to do to it. Its id is a number."""

    kind: ClassVar = "errand"
    indexes: ClassVar = ("model",)
    model: str
    order: Order


class Welcome(Record, frozen=True, kw_only=True):
    """Leave for a model to arrive from another controller. Its id is the key of the ticket."""

    kind: ClassVar = "welcome"
    sponsor: str
    expires: float


class CloudEntry(Record, frozen=True, kw_only=True):
    kind: ClassVar = "cloud"
    cloud: Cloud


class CredentialEntry(Record, frozen=True, kw_only=True):
    """Its id is CLOUD/NAME."""

    kind: ClassVar = "credential"
    auth_type: str
    sealed: bytes


class Tombstone(Record, frozen=True, kw_only=True):
    """Proof that whatever carries these tags is ours and unwanted, should a slow cloud show it only later."""

    kind: ClassVar = "tombstone"
    tags: dict[str, str]
    site: Site
    time: float


class Release(Record, frozen=True, kw_only=True):
    """One revision of a charm in the catalog. Its id is NAME/REVISION."""

    kind: ClassVar = "release"
    indexes: ClassVar = ("name",)
    revision: int
    sha256: str
    meta: CharmMeta
    channels: tuple[str, ...] = ()
    resources: dict[str, ResourceFile] = {}

    @property
    def name(self) -> str:
        return self.meta.name

    @property
    def files(self) -> list[str]:
        return [self.sha256, *(file.sha256 for file in self.resources.values())]
