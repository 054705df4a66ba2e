"""Secrets. Their owners' agents see `Secret`, their readers' `Tracker`, and none sees `SecretContent`."""

from typing import ClassVar, Literal

from msgspec import Struct

from covey_core.state import Record


class Revision(Struct, frozen=True, omit_defaults=True):
    number: int
    created: float
    expires: float | None = None
    reminder: float = 0
    """When the owner is next told that it has expired."""
    use: Literal["used", "unused", "told"] = "used"
    """Unused once it is superseded and nobody tracks it; told once the owner has had `secret-remove`."""


class Grant(Struct, frozen=True, order=True):
    subject: str
    """An application or a unit."""
    relation: str = ""
    """It ends with this relation, if it names one."""


def copy_id(secret: str, relation: str) -> str:
    """Each relation has its own copies of another model's secrets, so none can touch another's, or ours."""
    return f"{secret}@{relation}" if relation else secret


class Secret(Record, frozen=True, kw_only=True):
    kind: ClassVar = "secret"
    indexes: ClassVar = ("owner", "name", "subjects", "relations", "copy_of", "lent_by")
    owner: str = ""
    """An application or a unit; empty for a user's secret, which has a name instead."""
    name: str = ""
    label: str = ""
    description: str = ""
    created: float
    updated: float
    rotation: str = ""
    rotates: float | None = None
    auto_prune: bool = False
    revisions: tuple[Revision, ...] = ()
    issued: int = 0
    """The highest revision number so far."""
    grants: tuple[Grant, ...] = ()

    @property
    def latest(self) -> Revision:
        return self.revisions[-1]

    @property
    def subjects(self) -> tuple[str, ...]:
        return tuple({grant.subject for grant in self.grants})

    @property
    def relations(self) -> tuple[str, ...]:
        return tuple({grant.relation for grant in self.grants})

    @property
    def lent_by(self) -> str:
        """For a copy, the relation over which it came."""
        return self.id.partition("@")[2]

    @property
    def copy_of(self) -> str:
        return self.id.partition("@")[0] if self.lent_by else ""


def content_id(secret: str, revision: int) -> str:
    return f"{secret}/{revision}"


class SecretContent(Record, frozen=True, kw_only=True):
    kind: ClassVar = "secret-content"
    sealed: bytes

    @property
    def sealed_as(self) -> str:
        """A model's record with this attribute has its `sealed` sealed anew when it migrates."""
        return self.id.partition("/")[0]


class Tracker(Record, frozen=True, kw_only=True):
    """The revision of one secret that one unit reads. Its id is SECRET:UNIT."""

    kind: ClassVar = "tracker"
    indexes: ClassVar = ("source", "unit", "content")
    revision: int
    latest: int
    told: int
    """The revision that the unit last knew to be the latest."""
    label: str = ""
    lent_by: str = ""

    @property
    def source(self) -> str:
        """The id of the `Secret` record that it reads."""
        return copy_id(self.secret, self.lent_by)

    @property
    def secret(self) -> str:
        return self.id.partition(":")[0]

    @property
    def unit(self) -> str:
        return self.id.partition(":")[2]

    @property
    def content(self) -> str:
        return content_id(self.source, self.revision)
