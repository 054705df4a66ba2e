"""What TOSCA services need beside their stacks."""

from typing import Any, ClassVar, Literal

from msgspec import Struct

from covey_core.stacks.files import StackFiles
from covey_core.state import Record

RunState = Literal["pending", "running", "completed", "failed"]


class Capability(Struct, frozen=True, omit_defaults=True):
    types: tuple[str, ...]
    values: dict[str, Any] = {}
    occurrences: int | None = None
    """How many relationships it takes."""
    sources: tuple[str, ...] = ()
    """If any, the only types of node that it takes them from."""


class InventoryNode(Record, frozen=True, kw_only=True):
    """Something that exists apart from any service. Its id is its name. A scalar with a unit is text."""

    kind: ClassVar = "inventory-node"
    indexes: ClassVar = ("machine",)

    types: tuple[str, ...]
    """Its type, then that one's ancestors."""
    properties: dict[str, Any] = {}
    attributes: dict[str, Any] = {}
    capabilities: dict[str, Capability] = {}
    requirements: tuple[str, ...] = ()
    machine: str = ""


class Blueprint(Record, frozen=True, kw_only=True):
    """A template in the controller's catalog that can stand in for a node. Its id is its name."""

    kind: ClassVar = "blueprint"

    types: tuple[str, ...]
    """The type that it implements, then that one's ancestors."""
    description: str
    files: StackFiles


class StackRun(Record, frozen=True, kw_only=True):
    """An operation, a workflow or a trigger's action on a service that is deployed. Its id is a number."""

    kind: ClassVar = "stack-run"
    indexes: ClassVar = ("stack", "open_in", "state")

    stack: str
    what: str
    state: RunState = "pending"
    message: str = ""
    sealed: bytes = b""
    """What was asked, and how far that has come."""

    @property
    def open_in(self) -> str:
        return self.stack if self.state in ("pending", "running") else ""

    @property
    def sealed_as(self) -> str:
        return f"stack-run:{self.id}"
