"""A model's bulky data, which stays out of memory: archives, task output and the log."""

import asyncio
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from datetime import UTC, datetime
from typing import IO, Any

import msgspec
from gridfs import AsyncGridFSBucket
from pymongo.errors import DuplicateKeyError

from covey_controller.store.database import Database, under
from covey_core import limits
from covey_core.charm import CharmMeta
from covey_core.documents.logs import LogLine
from covey_core.documents.tasks import TaskOutput
from covey_core.errors import NotFound


class Shelf(ABC):
    """One model's share of a collection. Defining a subclass adds it to what is destroyed with a model."""

    def __init__(self, database: Database, model: str) -> None:
        self._database = database
        self._model = model

    @abstractmethod
    async def clear(self) -> None: ...


async def clear_shelves(database: Database, model: str) -> None:
    for shelf in Shelf.__subclasses__():
        await shelf(database, model).clear()


async def create_indexes(database: Database) -> None:
    await database.logs.create_index([("model", 1), ("number", 1)])
    await database.audit.create_index("time")


class Archives(Shelf):
    """Charms and resources in GridFS, by SHA-256. Each upload has its own id, so two at once do not clash.

    Asking after a file counts as use, which spares it from pruning, since a deployment is about to follow.
    """

    async def put(self, file: IO[bytes], sha256: str, meta: CharmMeta | None) -> None:
        id = f"{self._model}/{sha256}/{uuid.uuid4().hex}"
        metadata = {"charm": msgspec.json.encode(meta)} if meta else {}
        await self._bucket().upload_from_stream_with_id(id, sha256, file, metadata=metadata)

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

    async def clear(self) -> None:
        await self._database.archives.files.delete_many(under(self._model))
        await self._database.archives.chunks.delete_many({"files_id": under(self._model)["_id"]})

    def _bucket(self) -> AsyncGridFSBucket:
        return AsyncGridFSBucket(self._database, "archives")


class Outputs(Shelf):
    async def put(self, task: str, output: bytes) -> None:
        await self._database.outputs.replace_one(self._key(task), {"output": output}, upsert=True)

    async def get(self, task: str) -> TaskOutput | None:
        stored = await self._database.outputs.find_one(self._key(task))
        return msgspec.msgpack.decode(stored["output"], type=TaskOutput) if stored else None

    async def drop(self, tasks: Collection[str]) -> None:
        await self._database.outputs.delete_many({"_id": {"$in": [self._key(task)["_id"] for task in tasks]}})

    async def clear(self) -> None:
        await self._database.outputs.delete_many(under(self._model))

    def _key(self, task: str) -> dict[str, str]:
        return {"_id": f"{self._model}/{task}"}


class Log(Shelf):
    """A document holds a batch of lines, and is numbered by the bytes logged up to its end."""

    def __init__(self, database: Database, model: str) -> None:
        super().__init__(database, model)
        self._end: int | None = None
        self._trimmed_at = 0
        self._grown = asyncio.Condition()

    async def append(self, batch: str, lines: list[LogLine]) -> None:
        encoded = msgspec.json.encode(lines)
        async with self._grown:  # one at a time, so that a follower never passes a batch still on its way
            number = await self._find_end() + len(encoded)
            document = {
                "_id": f"{self._model}/{batch}",
                "model": self._model,
                "number": number,
                "lines": encoded,
            }
            self._end = None  # unknown, should the insert be cut short
            try:
                await self._database.logs.insert_one(document)
                self._end = number
            except DuplicateKeyError:
                pass
            self._grown.notify_all()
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
        async with self._database.logs.find(span).sort("number", -1 if newest_first else 1) as cursor:
            async for document in cursor:
                yield document["number"], msgspec.json.decode(document["lines"], type=list[LogLine])

    async def clear(self) -> None:
        await self._database.logs.delete_many(under(self._model))

    async def _find_end(self) -> int:
        if self._end is None:
            last = await self._database.logs.find_one({"model": self._model}, sort=[("number", -1)])
            self._end = int(last["number"]) if last else 0
        return self._end

    def _numbered(self, comparison: str, number: int) -> dict[str, Any]:
        return {"model": self._model, "number": {comparison: number}}
