"""A store whose controller-wide records, the directory, every node holds a copy of.

Only the node with the *pen* writes them. To take the pen is to claim the directory's scope, so the usual
epoch fences a former holder. A node with company passes it on as soon as it has written; one that is alone
keeps it, and pays nothing. Each commit notes the keys that it changed, by which the others catch up.
"""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import pymongo
from pymongo import UpdateOne
from pymongo.errors import PyMongoError

from covey_controller.store.database import Database, under
from covey_controller.store.lease import CALL_SECONDS, LEASE_SECONDS
from covey_controller.store.store import Scope, Store, Write, key_of, record_in
from covey_core.errors import Unavailable
from covey_core.state import Change, Key, Record, Records, Transaction

T = TypeVar("T")

DIRECTORY = "controller"
_NOTES = 100
"""A node that is further behind reads the whole directory."""
_PEN_POLL_SECONDS = 0.02
_SCOPES_A_QUERY = 100


class SharedStore(Store):
    def __init__(self, database: Database, node: str) -> None:
        super().__init__(database, node)
        self.directory = Scope(DIRECTORY)
        self._has_pen = self._is_lending = False
        self._waiting: dict[object, asyncio.Future[None]] = {}
        self._writing: set[object] = set()
        self._stirred = asyncio.Event()
        self._noted: int | None = None
        self._reading = asyncio.Lock()
        self._reads_begun = self._last_read = 0

    async def run(self, command: Callable[..., T], *scopes: Scope, also: Sequence[Write] = ()) -> T:
        if self.directory not in scopes:
            return await super().run(command, *scopes, also=also)
        writes: list[Write] = []

        def noting(*transactions: Transaction) -> T:
            result = command(*transactions)
            writes.extend([*also, *self._notes(transactions[scopes.index(self.directory)].changes())])
            return result

        while True:
            while frozen := next((scope.frozen for scope in scopes if scope.frozen), None):
                await frozen.wait()  # and not with the pen, which it takes to end a freeze
            async with self.pen():
                if not any(scope.frozen for scope in scopes):
                    return await super().run(noting, *scopes, also=writes)

    @asynccontextmanager
    async def pen(self) -> AsyncIterator[None]:
        """Within this, the directory is up to date, and no other node writes it."""
        if (task := asyncio.current_task()) in self._writing:
            yield
            return
        try:
            if self._is_lending:
                self._writing.add(task)
            else:
                self.lease.check()
                turn = self._waiting[task] = asyncio.get_running_loop().create_future()
                self.stir()
                await turn
            yield
        finally:
            self._waiting.pop(task, None)
            self._writing.discard(task)
            self.stir()

    def stir(self) -> None:
        self._stirred.set()

    async def pass_pen_forever(self) -> None:
        """A task of its own, since a caller that was cancelled could leave the pen in nobody's hands."""
        try:
            while True:
                await self._until(lambda: self._waiting)
                await _persistently(self._take_pen)
                self._is_lending = True
                while self._waiting:
                    task, turn = self._waiting.popitem()
                    self._writing.add(task)
                    if not turn.done():
                        turn.set_result(None)
                await self._until(lambda: self.lease.has_company)
                self._is_lending = False
                await self._until(lambda: not self._writing)
                await self.flush()
                self._has_pen = False
                await _persistently(lambda: self.lease.give([(DIRECTORY, self.directory.epoch, "")]))
                if self._waiting:
                    await asyncio.sleep(2 * _PEN_POLL_SECONDS)  # the others' turn
        finally:
            self._is_lending = False
            for turn in self._waiting.values():
                if not turn.done():
                    turn.set_exception(Unavailable("the controller was interrupted"))

    async def catch_up(self) -> None:
        """Afterwards the directory holds whatever any node had acknowledged before. Callers share reads."""
        begun = self._reads_begun
        if self._has_pen:
            return
        async with self._reading:
            if not self._has_pen and self._last_read <= begun:
                number = self._reads_begun = self._reads_begun + 1
                await self._read()
                self._last_read = number

    async def load_directory(self) -> None:
        """To be called with the pen, once the store has the present format."""
        self._noted = -_NOTES - 1
        await self._read()

    async def peek(self, scopes: Collection[str], kinds: Collection[type[Record]]) -> dict[str, Records]:
        """Other nodes' records of these kinds, or with none, of all; as of one moment."""
        found, ids = {id: Records() for id in scopes}, list(scopes)
        async with self.database.client.start_session(snapshot=True) as moment:
            for start in range(0, len(ids), _SCOPES_A_QUERY):
                ranges = [
                    under(prefix)
                    for id in ids[start : start + _SCOPES_A_QUERY]
                    for prefix in [f"{id}/{kind.kind}" for kind in kinds] or [id]
                ]
                async for document in self.database.records.find({"$or": ranges}, session=moment):
                    found[document["_id"].partition("/")[0]].put(record_in(document))
        return found

    async def _until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self._stirred.clear()
            await self._stirred.wait()

    async def _take_pen(self) -> None:
        with pymongo.timeout(CALL_SECONDS):
            if not self.directory.epoch:
                first = {"owner": "", "epoch": 1, "revision": 0}
                await self.database.scopes.update_one({"_id": DIRECTORY}, {"$setOnInsert": first}, True)
            self.directory.epoch, self.directory.revision = await self.lease.claim(DIRECTORY)
        await self.catch_up()
        self._has_pen = True

    def _notes(self, changes: list[Change]) -> list[Write]:
        keys = [f"{DIRECTORY}/{kind.kind}/{id}" for (kind, id), _, _ in changes]
        kept = _NOTES if self.lease.has_company else 0
        note = {"$inc": {"noted": len(keys)}, "$push": {"notes": {"$each": keys[-_NOTES:], "$slice": -kept}}}
        return [UpdateOne({"_id": DIRECTORY}, note, namespace=self.database.scopes.full_name)] if keys else []

    async def _read(self) -> None:
        if self._noted is None:
            return
        scopes, directory = self.database.scopes, self.directory
        with pymongo.timeout(CALL_SECONDS):
            head = await scopes.find_one({"_id": DIRECTORY}, {"noted": True}) or {}
        if head.get("noted", 0) <= self._noted:
            return
        with pymongo.timeout(LEASE_SECONDS):
            async with self.database.client.start_session(snapshot=True) as moment:
                head = await scopes.find_one({"_id": DIRECTORY}, session=moment) or {}
                if (behind := head.get("noted", 0) - self._noted) <= 0:
                    return
                ids = head["notes"][-behind:] if behind <= len(head.get("notes", ())) else None
                wanted = {"_id": {"$in": ids}} if ids else under(DIRECTORY)
                documents = await self.database.records.find(wanted, session=moment).to_list()
        present: dict[Key, Record | None] = dict.fromkeys(
            map(key_of, ids) if ids else ((type(one), one.id) for one in directory.committed)
        )
        present |= {key_of(document["_id"]): record_in(document) for document in documents}
        changes = [
            Change(key, old, new)
            for key, new in present.items()
            if (old := directory.committed.get(*key)) != new
        ]
        for change in changes:
            directory.head.set(change.key, change.new)
            directory.committed.set(change.key, change.new)
        self._noted += behind
        directory.listener(changes)


async def _persistently(attempt: Callable[[], Awaitable[Any]]) -> None:
    """If the database stays away, the lease ends this with all else."""
    while True:
        with suppress(Unavailable, PyMongoError), pymongo.timeout(LEASE_SECONDS / 3):
            await attempt()
            return
        await asyncio.sleep(random.uniform(0.5, 1.5) * _PEN_POLL_SECONDS)
