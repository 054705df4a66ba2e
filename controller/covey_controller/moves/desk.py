"""What a controller holds in memory about moves, and about the copies of models that it does not serve."""

import asyncio
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakValueDictionary

from covey_controller.hosted import HostedModel, NotHere
from covey_controller.moves.source import Attempt, Target, deliver
from covey_controller.store.shelves import clear_shelves
from covey_controller.store.store import Scope
from covey_core.commands import departures
from covey_core.errors import CoveyError, NotFound, Refused, Unavailable
from covey_core.moves import Manifest, Ticket
from covey_core.records import Departure, ModelEntry
from covey_core.routes import Moved

if TYPE_CHECKING:
    from covey_controller.runtime import Runtime


class Dormant(NamedTuple):
    scope: Scope
    settled: asyncio.Event
    callers: set[str]
    """The machines whose agents have come asking for it."""


class Desk:
    def __init__(self, runtime: "Runtime") -> None:
        self.dormant: dict[str, Dormant] = {}
        self.doubts: dict[str, str] = {}
        """Why a restored model is still frozen."""
        self.changed = asyncio.Event()
        self._runtime = runtime
        self._attempts: dict[str, asyncio.Task[None]] = {}
        self._launched: set[str] = set()
        self._locks = WeakValueDictionary[str, asyncio.Lock]()

    def touch(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()

    def shelve(self, scope: Scope) -> None:
        scope.listener = lambda changes: None
        self.dormant[scope.id] = Dormant(scope, asyncio.Event(), set())

    def lock(self, model: str) -> asyncio.Lock:
        """For whoever fills or erases a copy."""
        return self._locks.setdefault(model, asyncio.Lock())

    def whereabouts(self, model: str, for_agent: bool = False) -> CoveyError:
        """Why a model is not served here."""
        directory = self._runtime.directory.committed
        if entry := directory.get(ModelEntry, model):
            if not self._runtime.holds(model):
                return NotHere(model)
            if entry.dormant == "restored" and not for_agent:
                why = self.doubts.get(model, "its cloud is being asked")
                return Refused(
                    f'model "{entry.name}" is from a backup, and frozen: {why}; see `covey claim-model`'
                )
            return Unavailable(f'model "{entry.name}" is changing hands; see `covey show-migration`')
        if departure := departures.redirect(directory, model):
            return Moved(model, (for_agent and departure.agent_route) or departure.target)
        return NotFound(f"model {model} not found; it may have been destroyed (see `covey models`)")

    def launch(
        self, departure: Departure, model: HostedModel | None = None, manifest: Manifest | None = None
    ) -> None:
        """With no manifest, it takes up a move that a restart has cut short."""
        runtime, id = self._runtime, departure.id
        if id in self._launched:
            return
        ticket = Ticket(
            **{key: text.decode() for key, text in runtime.vault.open(id, departure.sealed).items()}
        )

        async def move() -> None:
            async with Target(departure.target, ticket) as target:
                frozen_at = 0.0
                if model and manifest:
                    attempt = Attempt(runtime, model, target, manifest)
                    self._attempts[id] = asyncio.create_task(attempt.run(), name=f"attempt {id}")
                    try:
                        await asyncio.wait([self._attempts[id]])
                    finally:
                        self._attempts.pop(id).cancel()
                        attempt.close()
                    frozen_at = attempt.frozen_at
                await runtime.store.run(
                    lambda tx: departures.abort(tx, id, "the source was restarted"), runtime.directory
                )
                await deliver(runtime, id, target, frozen_at)
            self._launched.discard(id)

        self._launched.add(id)
        runtime.spawn(move(), f"move {id}")

    def take_up_strays(self) -> None:
        """Moves whose models are no node's any more. It does no harm if several nodes see one to its end."""
        directory = self._runtime.directory.committed
        for departure in directory.all(Departure):
            if not departure.is_finished and not directory.get(ModelEntry, departure.model):
                self.launch(departure)

    def notice(self, departure: Departure) -> None:
        if departure.decision == "abort" and (attempt := self._attempts.get(departure.id)):
            attempt.cancel()

    async def erase(self, model: str) -> None:
        """Removes what is left of a copy that was given up."""
        async with self.lock(model):
            await self.erase_locked(model)

    async def erase_locked(self, model: str) -> None:
        store = self._runtime.store
        await store.flush()
        is_own = await store.lease.owner(model) == store.lease.node  # so no other node can be filling it
        await store.catch_up()
        if is_own and not self._runtime.directory.head.get(ModelEntry, model):
            await clear_shelves(store.database, model)
            await store.erase(model)
