"""A model's bulky data, which stays out of memory: archives, task output and the log."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Iterable
from datetime import UTC, datetime
from typing import IO, Any, ClassVar

import msgspec
from gridfs import AsyncGridFSBucket
from pymongo import ReplaceOne
from pymongo.errors import BulkWriteError

from covey_controller.store.database import Database, Document, under
from covey_core import limits
from covey_core.charm import CharmMeta
from covey_core.documents.logs import LogLine
from covey_core.documents.tasks import TaskOutput
from covey_core.errors import Invalid, NotFound

_DUPLICATE_KEY = 11000


class Shelf:
    """One model's share of some collections.

    Defining a subclass adds it to what moves and goes with a model.
    """

    collections: ClassVar[dict[str, str]]
    """Each with the field that holds its documents' keys. A key starts with the model's UUID."""

    def __init__(self, database: Database, model: str) -> None:
        self._database = database
        self._model = model
        self.on_write: Callable[[str], None] = lambda key: None
        """Called when a write is durable, and before anybody is told so."""

    async def clear(self) -> None:
        for name, field in self.collections.items():
            await self._database[name].delete_many(self._whole(field))

    async def documents(self, keys: Collection[str] | None = None) -> AsyncIterator[tuple[str, Document]]:
        for name, field in self.collections.items():
            wanted = self._whole(field) if keys is None else {field: {"$in": list(keys)}}
            async for document in self._database[name].find(wanted):
                yield name, document

    def _whole(self, field: str) -> dict[str, Any]:
        return {field: under(self._model)["_id"]}


async def clear_shelves(database: Database, model: str) -> None:
    for shelf in Shelf.__subclasses__():
        await shelf(database, model).clear()


async def stock(database: Database, model: str, documents: Iterable[tuple[str, Document]]) -> None:
    """Stores what another controller's shelves held of the model, and nothing else."""
    fields = {"audit": "_id"} | {
        n: field for s in Shelf.__subclasses__() for n, field in s.collections.items()
    }
    writes = []
    for name, document in documents:
        if name not in fields or not str(key := document.get(fields[name])).startswith(f"{model}/"):
            raise Invalid(f"a document of {name:.40} is not the model's")
        which = {"_id": {"$eq": document["_id"]}, fields[name]: key}
        writes.append(ReplaceOne(which, document, upsert=True, namespace=database[name].full_name))
    if writes:
        await database.client.bulk_write(writes, ordered=False)


async def create_indexes(database: Database) -> None:
    await database.logs.create_index([("model", 1), ("number", 1)])
    await database.archives.chunks.create_index([("files_id", 1), ("n", 1)], unique=True)
    await database.audit.create_index("time")


class Archives(Shelf):
    """Charms and resources in GridFS, by SHA-256. Each upload has its own id, so two at once do not clash.

    Asking after a file counts as use, which spares it from pruning, since a deployment is about to follow.
    """

    collections = {"archives.files": "_id", "archives.chunks": "files_id"}

    async def put(self, file: IO[bytes], sha256: str, meta: CharmMeta | None) -> None:
        id = f"{self._model}/{sha256}/{uuid.uuid4().hex}"
        metadata = {"charm": msgspec.json.encode(meta)} if meta else {}
        await self._bucket().upload_from_stream_with_id(id, sha256, file, metadata=metadata)
        self.on_write(id)

    async def has(self, sha256: str) -> bool:
        return await self._use(sha256, {}) is not None

    async def meta(self, sha256: str) -> CharmMeta | None:
        stored = await self._use(sha256, {"metadata.charm": {"$exists": True}})
        return msgspec.json.decode(stored["metadata"]["charm"], type=CharmMeta) if stored else None

    async def _use(self, sha256: str, condition: dict[str, Any]) -> dict[str, Any] | None:
        return await self._database.archives.files.find_one_and_update(
            under(f"{self._model}/{sha256}") | condition, {"$currentDate": {"uploadDate": True}}
        )

    async def chunks(self, sha256: str) -> AsyncIterator[bytes]:
        stored = await self._database.archives.files.find_one(under(f"{self._model}/{sha256}"), {"_id": 1})
        if not stored:
            raise NotFound(f"archive {sha256} not found")
        async with await self._bucket().open_download_stream(stored["_id"]) as file:
            while chunk := await file.readchunk():
                yield chunk

    async def prune(self, in_use: Collection[str], horizon: float) -> None:
        stale = {
            "uploadDate": {"$lt": datetime.fromtimestamp(horizon, UTC)},
            "filename": {"$nin": list(in_use)},
        }
        while stored := await self._database.archives.files.find_one_and_delete(under(self._model) | stale):
            await self._database.archives.chunks.delete_many({"files_id": stored["_id"]})

    def _bucket(self) -> AsyncGridFSBucket:
        return AsyncGridFSBucket(self._database, "archives")


class Outputs(Shelf):
    collections = {"outputs": "_id"}

    async def put(self, task: str, output: bytes) -> None:
        await self._database.outputs.replace_one(self._key(task), {"output": output}, upsert=True)
        self.on_write(self._key(task)["_id"])

    async def get(self, task: str) -> TaskOutput | None:
        stored = await self._database.outputs.find_one(self._key(task))
        return msgspec.msgpack.decode(stored["output"], type=TaskOutput) if stored else None

    async def drop(self, tasks: Collection[str]) -> None:
        await self._database.outputs.delete_many({"_id": {"$in": [self._key(task)["_id"] for task in tasks]}})

    def _key(self, task: str) -> dict[str, str]:
        return {"_id": f"{self._model}/{task}"}


class Log(Shelf):
    """A document holds a batch of lines, and is numbered by the bytes logged up to its end."""

    collections = {"logs": "_id"}

    def __init__(self, database: Database, model: str) -> None:
        super().__init__(database, model)
        self._end: int | None = None
        self._trimmed_at = 0
        self._grown = asyncio.Condition()
        self._waiting: dict[str, bytes] = {}

    async def append(self, batch: str, lines: list[LogLine]) -> None:
        """Whoever's turn it is stores all the batches that wait, so that many agents share one write."""
        id, encoded = f"{self._model}/{batch}", msgspec.json.encode(lines)
        while id in self._waiting:  # sent again, while the first is on its way
            await self.end()
        self._waiting[id] = encoded
        try:
            async with self._grown:  # one at a time, so that a follower never passes a batch still on its way
                if id in self._waiting:
                    await self._store(dict(self._waiting))
        except BaseException:
            self._waiting.pop(id, None)
            raise

    async def _store(self, batches: dict[str, bytes]) -> None:
        number, documents = await self._find_end(), []
        for id, lines in batches.items():
            number += len(lines)
            documents.append({"_id": id, "model": self._model, "number": number, "lines": lines})
        self._end = None  # unknown, should the insert be cut short
        try:
            await self._database.logs.insert_many(documents, ordered=False)
            self._end = number
        except BulkWriteError as failure:
            errors = failure.details["writeErrors"] + failure.details["writeConcernErrors"]
            if any(error["code"] != _DUPLICATE_KEY for error in errors):
                raise
        self._grown.notify_all()
        for id in batches:
            self._waiting.pop(id, None)
            self.on_write(id)
        if number - self._trimmed_at > limits.MIB:
            self._trimmed_at = number
            await self._database.logs.delete_many(self._numbered("$lt", number - limits.MODEL_LOG_BYTES))

    async def end(self) -> int:
        async with self._grown:
            return await self._find_end()

    async def wait_beyond(self, number: int) -> None:
        async with self._grown:
            while await self._find_end() <= number:
                await self._grown.wait()

    async def batches(
        self, after: int, until: int, newest_first: bool = False
    ) -> AsyncGenerator[tuple[int, list[LogLine]]]:
        span = {"model": self._model, "number": {"$gt": after, "$lte": until}}
        found = self._database.logs.find(span, batch_size=32)  # which is what a stalled reader holds
        async with found.sort("number", -1 if newest_first else 1) as cursor:
            async for document in cursor:
                yield document["number"], msgspec.json.decode(document["lines"], type=list[LogLine])

    async def _find_end(self) -> int:
        if self._end is None:
            last = await self._database.logs.find_one({"model": self._model}, sort=[("number", -1)])
            self._end = int(last["number"]) if last else 0
        return self._end

    def _numbered(self, comparison: str, number: int) -> dict[str, Any]:
        return {"model": self._model, "number": {comparison: number}}
