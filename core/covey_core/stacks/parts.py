"""A stack's resource while it is being worked on, and what a type of resource must be able to do."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import msgspec
from msgspec.structs import replace

from covey_core.records import StackResource
from covey_core.secrets import Vault

if TYPE_CHECKING:
    from covey_core.stacks.convergence import Convergence

T = TypeVar("T")

LATER = "(known later)"


class Pending(Exception):
    """Something is not ready. The message says what it waits for."""


def seal(vault: Vault, id: str, value: object) -> bytes:
    return vault.seal(id, {"json": msgspec.json.encode(value)})


def unseal(vault: Vault, id: str, sealed: bytes, kind: type[T]) -> T:
    return msgspec.json.decode(vault.open(id, sealed)["json"], type=kind)


def family(type: str) -> str:
    return type.partition(" ")[0]


class Part:
    def __init__(self, run: "Convergence", record: StackResource) -> None:
        self.run = run
        self.tx = run.tx
        self.record = record
        self.id, self.path = record.id, record.path
        opened = (
            unseal(run.vault, record.sealed_as, record.sealed, list[dict[str, Any]])
            if record.sealed
            else [{}, {}]
        )
        self.properties, self.data = opened
        self.behaviour = BEHAVIOURS.get(family(record.type), _INERT)

    @property
    def label(self) -> str:
        return f"{self.record.stack}/{self.path}"

    @property
    def is_disposable(self) -> bool:
        """Whether it was made by a change that is being rolled back, so that nobody counts on it."""
        return not self.record.proven and bool(self.run.stack.failure)

    @property
    def is_kept(self) -> bool:
        return self.record.retained and not self.is_disposable

    def amend(self, **fields: Any) -> None:
        self.record = replace(self.record, **fields)

    def remark(self, text: str) -> None:
        """For the plan: what this cloud does otherwise than the template says."""
        if text not in self.record.remarks:
            self.amend(remarks=(*self.record.remarks, text))

    def later(self, what: str) -> str:
        """For a value that is not known yet. A plan goes on without it."""
        if not self.tx.is_trial:
            raise Pending(f"{self.path} waits for {what}")
        self.run.guesses += 1
        return LATER

    def save(self) -> None:
        self.amend(remarks=tuple(dict.fromkeys(map(self.run.scrub, self.record.remarks))))
        self.amend(sealed=seal(self.run.vault, self.record.sealed_as, (self.properties, self.data)))
        self.tx.put(self.record)


class Behaviour:
    """What a type of resource does. It changes only records, and the reconcilers do the rest."""

    replaced_by: ClassVar[Collection[str]] = ()
    is_secret: ClassVar[bool] = False
    is_for_charms: ClassVar[bool] = True

    def must_replace(self, part: Part, properties: dict[str, Any], changed: Collection[str]) -> bool:
        return any(name in self.replaced_by for name in changed)

    def is_lost(self, part: Part) -> bool:
        """Whether what stood for it was removed behind the stack's back."""
        return False

    def step(self, part: Part) -> None:
        """Moves toward the properties, raising `Pending` until it is there. It must be harmless to repeat."""

    def settle(self, part: Part) -> None:
        """The same, for what depends on the whole stack.

        It is called once all that can be has been visited.
        """

    def succeed(self, part: Part) -> None:
        """For what must wait until the change can no longer be rolled back."""

    def delete(self, part: Part) -> None:
        """Likewise raises `Pending` until it is gone."""

    def usage(self, part: Part) -> dict[str, int]:
        """What it counts for in a quota."""
        return {}

    def files(self, part: Part) -> Collection[str]:
        """The SHA-256 of each file that its scripts may yet need."""
        return ()

    def reference(self, part: Part) -> Any:
        return part.id

    def attribute(self, part: Part, name: str) -> Any:
        return part.properties.get(name)


BEHAVIOURS: dict[str, Behaviour] = {}
_INERT = Behaviour()


def behaviour(*types: str) -> Callable[[type[T]], type[T]]:
    def register(kind: Any) -> Any:
        BEHAVIOURS.update(dict.fromkeys(types, kind()))
        return kind

    return register
