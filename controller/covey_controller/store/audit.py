"""Who changed what. An entry is stored in the commit of its change, and outlives its model."""

import uuid
from collections.abc import AsyncIterator
from typing import Any

import msgspec
from pymongo import InsertOne

from covey_controller.store.database import Database, Document
from covey_core import limits
from covey_core.documents.users import AuditEntry


class AuditLog:
    def __init__(self, database: Database) -> None:
        self._entries = database.audit

    def write(self, entry: AuditEntry) -> InsertOne[dict[str, Any]]:
        document = {
            "_id": f"{entry.model_uuid}/{uuid.uuid4().hex}",
            "time": entry.time,
            "model": entry.model_uuid,
            "user": entry.user,
            "json": msgspec.json.encode(entry).decode(),
        }
        return InsertOne(document, self._entries.full_name)

    async def latest(self, count: int, model: str, user: str) -> AsyncIterator[AuditEntry]:
        wanted = {key: value for key, value in {"model": model, "user": user}.items() if value}
        async for document in self._entries.find(wanted).sort("time", -1).limit(count):
            yield msgspec.json.decode(document["json"], type=AuditEntry)

    async def documents(self, model: str, since: float) -> AsyncIterator[tuple[str, Document]]:
        async for document in self._entries.find({"model": model, "time": {"$gte": since}}):
            yield self._entries.name, document

    async def prune(self) -> None:
        if last := await self._entries.find_one(sort=[("time", -1)], skip=limits.AUDIT_ENTRIES):
            await self._entries.delete_many({"time": {"$lte": last["time"]}})
