"""Records in memory, made durable by group commit.

Commands run one at a time, without awaiting, against `head`. Their changes queue up and go to MongoDB
together, in one transaction that also writes each scope's epoch. Only then do they reach `committed`,
which is all that readers see, and only then is anybody answered.

If a transaction fails or its outcome is unknown, the store is finished: everything queued fails too,
and the controller opens a new store, which raises the epochs and loads what the database really holds.
"""

import asyncio
import time
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec
import pymongo
from pymongo import DeleteOne, InsertOne, ReplaceOne, UpdateOne
from pymongo.asynchronous.client_session import AsyncClientSession

from covey_controller import metrics
from covey_controller.store.database import Database, Document, under
from covey_controller.store.lease import LEASE_SECONDS, Lease
from covey_core import limits
from covey_core.errors import Invalid, Unavailable
from covey_core.state import KINDS, Change, Key, Record, Records, Transaction

T = TypeVar("T")
Write = DeleteOne | InsertOne[dict[str, Any]] | ReplaceOne[dict[str, Any]] | UpdateOne

_BATCH_BYTES = 8 * limits.MIB
_WRITE_OVERHEAD_BYTES = 200


class Scope:
    """The records of one model, or the controller-wide ones. At epoch 0 it is not in the database."""

    def __init__(self, id: str, epoch: int = 0, revision: int = 0) -> None:
        self.id = id
        self.epoch = epoch
        self.revision = revision
        self.head = Records()
        self.committed = Records()
        self.listener: Callable[[list[Change]], None] = lambda changes: None
        self.frozen: asyncio.Event | None = None
        """Commands wait for this."""
        self.retired = False
        self.backlog = 0
        """Bytes that are queued for it."""
        self.line = asyncio.Lock()

    def thaw(self) -> None:
        if self.frozen:
            self.frozen.set()
        self.frozen = None


def fresh_revision() -> int:
    """For a copy of a model: later than any that an agent may remember from another copy."""
    return time.time_ns() // 1000


def key_of(id: str) -> Key:
    _, kind, name = id.split("/", 2)
    return KINDS[kind], name


def record_in(document: Document) -> Record:
    return msgspec.json.decode(document["json"], type=key_of(document["_id"])[0])


class _Queued(NamedTuple):
    changes: dict[Scope, list[Change]]
    records: dict[str, bytes | None]
    also: Sequence[Write]
    size: int
    done: asyncio.Future[None]


class Store:
    def __init__(self, database: Database, node: str) -> None:
        self.database = database
        self.lease = Lease(database, node)
        self._writer = database.client.start_session()
        self._queue: deque[_Queued] = deque()
        self._wake = asyncio.Event()

    async def open(self) -> None:
        await self.lease.acquire(self._writer)

    async def close(self) -> None:
        self.lease.abandon()
        for queued in self._queue:
            if not queued.done.done():
                queued.done.set_exception(
                    Unavailable("the controller was interrupted while storing the change")
                )
        self._queue.clear()

    async def load(self, id: str) -> Scope:
        scope = Scope(id, *await self.lease.claim(id))
        async for document in self.database.records.find(under(id)):
            record = record_in(document)
            scope.head.put(record)
            scope.committed.put(record)
        return scope

    async def run(self, command: Callable[..., T], *scopes: Scope, also: Sequence[Write] = ()) -> T:
        """Calls the command with a transaction for each scope. Returns, or raises, once that is durable.

        The command may add to `also`, for writes outside the records that belong in the same commit.
        """
        while frozen := next((scope.frozen for scope in scopes if scope.frozen), None):
            await frozen.wait()
        self.lease.check()
        if any(scope.retired for scope in scopes):
            raise Unavailable("the model has just left this controller")
        now = time.time()
        transactions = [Transaction(scope.head, now, lambda: uuid.uuid4().hex) for scope in scopes]
        try:
            result = command(*transactions)
            changes = {
                scope: made for scope, tx in zip(scopes, transactions, strict=True) if (made := tx.changes())
            }
            done = self._enqueue(changes, also)
        except Exception:
            for tx in transactions:
                tx.undo()
            await self.flush()  # the refusal may rest on a change that is not yet durable
            raise
        await done
        return result

    def _enqueue(
        self, changes: dict[Scope, list[Change]], also: Sequence[Write] = ()
    ) -> asyncio.Future[None]:
        records, size = dict[str, bytes | None](), 0
        for scope, made in changes.items():
            for (kind, id), _, record in made:
                encoded = msgspec.json.encode(record)
                if len(encoded) > limits.RECORD_BYTES:
                    raise Invalid(
                        f'{kind.kind} "{id}" would be larger than {limits.RECORD_BYTES // limits.MIB} MiB'
                    )
                records[f"{scope.id}/{kind.kind}/{id}"] = encoded if record else None
                size += len(encoded) + _WRITE_OVERHEAD_BYTES
        done = asyncio.get_running_loop().create_future()
        if records or also or self._queue:
            for scope in changes:
                scope.backlog += size
            self._queue.append(_Queued(changes, records, also, size, done))
            self._wake.set()
        else:
            done.set_result(None)
        return done

    async def room(self, scope: Scope) -> None:
        """Holds callers back, in order, while the scope has its share of the queue."""
        async with scope.line:
            while scope.backlog > limits.BACKLOG_BYTES_PER_MODEL:
                self.lease.check()
                await self.flush()

    async def flush(self) -> None:
        await self._enqueue({})

    async def commit_forever(self) -> None:
        try:
            while True:
                await self._wake.wait()
                self._wake.clear()
                while self._queue:
                    await self._commit(self._next_batch())
        finally:
            await self.close()

    def _next_batch(self) -> list[_Queued]:
        batch, size = [], 0
        for queued in self._queue:
            batch.append(queued)
            if (size := size + queued.size) > _BATCH_BYTES:
                break
        return batch

    async def _commit(self, batch: list[_Queued]) -> None:
        changes: dict[Scope, list[Change]] = {}
        for queued in batch:
            for scope, made in queued.changes.items():
                changes.setdefault(scope, []).extend(made)
        if writes := self._writes(batch):
            with pymongo.timeout(LEASE_SECONDS + len(writes) / 1000), metrics.COMMIT_SECONDS.time():
                await self._writer.with_transaction(
                    lambda session: self._write(session, list(changes), writes)
                )
            metrics.WRITES.inc(len(writes))
        for scope, made in changes.items():
            scope.epoch = scope.epoch or 1
            scope.revision += 1
            for change in made:
                scope.committed.set(change.key, change.new)
        for scope, made in changes.items():
            scope.listener(made)
        for queued in batch:
            self._queue.popleft()
            for scope in queued.changes:
                scope.backlog -= queued.size
            if not queued.done.done():
                queued.done.set_result(None)

    def _writes(self, batch: list[_Queued]) -> list[Write]:
        """A record that changed several times is written once."""
        namespace = self.database.records.full_name
        records = {id: json for queued in batch for id, json in queued.records.items()}
        writes: list[Write] = [
            ReplaceOne({"_id": id}, {"json": json.decode()}, upsert=True, namespace=namespace)
            if json
            else DeleteOne({"_id": id}, namespace=namespace)
            for id, json in records.items()
        ]
        return writes + [write for queued in batch for write in queued.also]

    async def _write(self, session: AsyncClientSession, scopes: list[Scope], writes: list[Write]) -> None:
        """The fences and the records go in one call."""
        namespace = self.database.scopes.full_name
        fences: list[Write] = [
            UpdateOne({"_id": scope.id, "epoch": scope.epoch}, {"$inc": {"revision": 1}}, namespace=namespace)
            if scope.epoch
            else InsertOne(
                {"_id": scope.id, "owner": self.lease.node, "epoch": 1, "revision": scope.revision + 1},
                namespace,
            )
            for scope in scopes
        ]
        result = await self.database.client.bulk_write([*fences, *writes], session=session)
        # Every write but a deletion finds or makes its document, unless it is a fence at an old epoch.
        expected = len(fences) + sum(not isinstance(write, DeleteOne) for write in writes)
        if result.matched_count + result.inserted_count + result.upserted_count != expected:
            raise Unavailable("another controller process has taken over")

    async def discard(self, scope: Scope) -> None:
        """For a scope that has no records left."""
        await self.database.scopes.delete_one({"_id": scope.id, "epoch": scope.epoch})

    async def erase(self, id: str) -> None:
        """For a scope that nothing writes any more. Its own document goes last, and marks what is left."""
        await self.database.records.delete_many(under(id))
        await self.database.scopes.delete_one({"_id": id})
