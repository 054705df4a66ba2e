"""Stacks.

An application's agents see its `Stack`; all that may hold a secret is sealed, and no agent sees it.
"""

from typing import ClassVar, Literal

from msgspec import Struct

from covey_core.state import Record


class Stack(Record, frozen=True, kw_only=True):
    """A template with all that is nested in it, which changes as one. Its id is its name."""

    kind: ClassVar = "stack"
    indexes: ClassVar = ("application", "phase")

    uuid: str
    created: float
    updated: float
    private: bool = False
    """Whether it belongs to the application of its name."""
    charm: str = ""
    """For a private one, the charm whose template it was last given."""
    action: Literal["CREATE", "UPDATE", "DELETE"] = "CREATE"
    phase: Literal["", "building", "clearing"] = ""
    """What is replaced or dropped is cleared away only once all else is built."""
    failure: str = ""
    """Why the change is being rolled back, or was."""
    stuck: bool = False
    """The rollback failed too."""
    leftover: str = ""
    """Why what it dropped could not all be cleared away."""
    waiting: str = ""
    attempt: int = 0
    deadline: float = 0
    fate: Literal["", "destroy", "release"] = ""
    """What the user said of the volumes that this change drops."""
    discards: bool = False
    """Whether a private one's volumes are to be destroyed when its application has gone."""
    forced: bool = False
    settled: int = 0
    """How many changes have succeeded. A leader runs `stack-changed` when it rises."""
    files: tuple[str, ...] = ()
    """The charms and artifacts that it has, or may roll back to."""

    @property
    def application(self) -> str:
        return self.id if self.private else ""

    @property
    def status(self) -> str:
        if not self.attempt:
            return "INIT_FAILED" if self.failure else "INIT_COMPLETE"
        outcome = "FAILED" if self.stuck or self.leftover else "IN_PROGRESS" if self.phase else "COMPLETE"
        return f"{'ROLLBACK' if self.failure else self.action}_{outcome}"


class StackData(Record, frozen=True, kw_only=True):
    """Its id is STACK/goal, STACK/good for the last goal that was reached, STACK/results, or for a
    private one STACK/asked and STACK/shipped; or STACK/file/SHA256 for a file that its scripts use.
    """

    kind: ClassVar = "stack-data"
    indexes: ClassVar = ("stack",)

    sealed: bytes

    @property
    def stack(self) -> str:
        return self.id.partition("/")[0]

    @property
    def sealed_as(self) -> str:
        return f"stack:{self.id}"


class StackResource(Record, frozen=True, kw_only=True):
    """One incarnation of a resource; while it is being replaced, its path has two.

    Its id is its reference.
    """

    kind: ClassVar = "stack-resource"
    indexes: ClassVar = ("stack", "uses", "borrows")

    stack: str
    path: str
    scope: str
    """The path of the nested template that owns it."""
    type: str
    """Its first word says how it behaves."""
    since: float
    state: Literal["building", "ready", "deleting"] = "building"
    proven: bool = False
    """Whether it was ever part of a change that succeeded, and so may hold a user's data."""
    retained: bool = False
    requires: tuple[str, ...] = ()
    physical: str = ""
    """The machine, storage or application that stands for it."""
    changed: tuple[str, ...] = ()
    """The names of the properties that last changed."""
    remarks: tuple[str, ...] = ()
    uses: str = ""
    """The inventory node that it selects or is related to, or STACK/PATH for one of its own stack."""
    claims: dict[str, float] = {}
    """How much it takes of that one's capacities, each named CAPABILITY.PROPERTY."""
    borrows: str = ""
    """The machine that it runs on, if that is not its stack's own."""
    sealed: bytes = b""
    """Its properties, and what its type has noted."""

    @property
    def sealed_as(self) -> str:
        return f"stack-resource:{self.id}"


class Event(Struct, frozen=True, array_like=True):
    time: float
    path: str
    status: str
    message: str = ""


class StackHistory(Record, frozen=True, kw_only=True):
    kind: ClassVar = "stack-history"

    events: tuple[Event, ...] = ()
