"""What a charm declares about itself."""

import re
from typing import Any, Literal, Self

from msgspec import Struct

from covey_core.errors import Invalid
from covey_core.options import Option
from covey_core.stacks.files import StackFiles

Role = Literal["provider", "requirer", "peer"]
StorageKind = Literal["filesystem", "block"]


class Endpoint(Struct, frozen=True, omit_defaults=True):
    role: Role
    interface: str
    limit: int = 0
    scope: Literal["global", "container"] = "global"


class Base(Struct, frozen=True):
    name: str
    channel: str

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"([a-z]+)@(\w[\w.]*)(/\w+)?", text)
        if not match:
            raise Invalid(f'"{text}" is not a base: write it like ubuntu@24.04')
        return cls(match[1], match[2])

    def __str__(self) -> str:
        return f"{self.name}@{self.channel}"


class Action(Struct, frozen=True, omit_defaults=True):
    description: str = ""
    schema: dict[str, Any] = {}
    """JSON Schema, draft 4, for the parameters."""
    parallel: bool = False


class StorageNeed(Struct, frozen=True, omit_defaults=True):
    kind: StorageKind
    location: str = ""
    least: int = 1
    most: int | None = 1
    minimum_size: int = 0
    """In MiB."""
    read_only: bool = False


class CharmMeta(Struct, frozen=True, omit_defaults=True):
    name: str
    endpoints: dict[str, Endpoint] = {}
    extra_bindings: tuple[str, ...] = ()
    options: dict[str, Option] = {}
    bases: tuple[Base, ...] = ()
    summary: str = ""
    subordinate: bool = False
    actions: dict[str, Action] = {}
    storage: dict[str, StorageNeed] = {}
    resources: dict[str, str] = {}
    """Each file resource, with the name that its file gets."""
    stack: StackFiles | None = None
    """The template of each of its applications' private stacks."""
    unmet: tuple[str, ...] = ()
    """What the charm needs and Covey lacks. Any entry stops a deployment."""

    @property
    def bindings(self) -> set[str]:
        return {*self.endpoints, *self.extra_bindings, *IMPLICIT_ENDPOINTS}


JUJU_INFO = "juju-info"
IMPLICIT_ENDPOINTS = {JUJU_INFO: Endpoint("provider", JUJU_INFO)}
DEFAULT_SPACE = "alpha"
