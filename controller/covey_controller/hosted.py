"""A model that this process owns."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from covey_controller.sessions import Sessions
from covey_controller.store.shelves import Archives, Log, Outputs, Shelf
from covey_controller.store.store import Scope, Store
from covey_core.errors import Unavailable
from covey_core.records import Machine, Model, NetworkObject, Storage
from covey_core.state import Transaction

T = TypeVar("T")

_WATCH_SPACING_SECONDS = 0.005


class NotHere(Unavailable):
    """The model is this controller's, but this process does not hold it."""

    def __init__(self, model: str) -> None:
        super().__init__("the model is passing to another of the controller's nodes")
        self.model = model


class HostedModel:
    def __init__(self, store: Store, scope: Scope) -> None:
        self.uuid = scope.id
        self.scope = scope
        self.records = scope.committed
        self.sessions = Sessions(scope)
        self.archives = Archives(store.database, scope.id)
        self.outputs = Outputs(store.database, scope.id)
        self.log = Log(store.database, scope.id)
        self.heard: dict[str, float] = {}
        self.task_reports = Counter[str]()
        """How often each running task has reported, so that watchers can tell that its log has grown."""
        self.moving = ""
        """The step that its move has reached."""
        self.left = False
        self.cloud_calls = 0
        self.cloud_is_closed = False
        self.untagged: set[str] | None = None
        """While it is re-tagged: the creations for which that has failed, once that is known."""
        self.retag_problem = ""
        self.retagging_since = 0.0
        self._store = store
        self._loaded = time.monotonic()
        self._changed = asyncio.Event()

    @property
    def gone(self) -> bool:
        return self.left or not self.records.count(Model)

    @property
    def record(self) -> Model:
        return self.records.only(Model)

    async def run(self, command: Callable[[Transaction], T]) -> T:
        def on_live_model(tx: Transaction) -> T:
            tx.only(Model)  # so that nothing is stored behind a model's destruction
            return command(tx)

        return await self._store.run(on_live_model, self.scope)

    @property
    def shelves(self) -> list[Shelf]:
        return [value for value in vars(self).values() if isinstance(value, Shelf)]

    def may_call_cloud(self, key: str) -> bool:
        """Not while a sweep or a creation could miss a resource, because of its tags."""
        if self.cloud_is_closed or not self.record.retagging:
            return not self.cloud_is_closed
        get = self.records.get
        thing = get(Machine, key) or get(Storage, key) or get(NetworkObject, key)
        return bool(thing and self.untagged is not None and not {"", thing.creation} & self.untagged)

    async def check_here(self) -> None:
        """If it has left, waits until callers can be sent on."""
        self._store.lease.check()
        if self.left:
            await self._store.run(lambda tx: None, self.scope)
            raise Unavailable("the model's move was undone")

    def hang_up(self) -> None:
        for session in list(self.sessions.by_machine.values()):
            self.sessions.close(session)
        self.touch()

    def silence(self, machine: str) -> float:
        """Seconds since the agent's last heartbeat. One may have reached this model's last owner."""
        return time.monotonic() - self.heard.get(machine, self._loaded)

    def touch(self) -> None:
        """Wakes the watchers, after a commit or a change in what an agent is doing."""
        self._changed.set()
        self._changed = asyncio.Event()

    async def until(self, condition: Callable[[], object]) -> None:
        while True:
            await self.check_here()
            began = time.perf_counter()
            if condition():
                return
            cost = time.perf_counter() - began
            await self._changed.wait()
            # A busy model must not pay for a check on every change.
            await asyncio.sleep(max(_WATCH_SPACING_SECONDS, 10 * cost))
