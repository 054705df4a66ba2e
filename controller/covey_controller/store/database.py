"""The controller's database: its connection, its format version and its collections."""

from typing import Any

from pymongo import AsyncMongoClient
from pymongo.asynchronous.database import AsyncDatabase

from covey_core.errors import Refused

FORMAT_VERSION = 1

Document = dict[str, Any]
Database = AsyncDatabase[Document]


class NewerFormat(Refused):
    """Only a later Covey can open the store."""


def connect(uri: str, name: str, patience: float = 10) -> Database:
    """Every write is journalled on a majority before it counts, whatever the URI says."""
    client: AsyncMongoClient[dict[str, Any]] = AsyncMongoClient(
        uri,
        w="majority",
        journal=True,
        readPreference="primary",
        readConcernLevel="majority",
        serverSelectionTimeoutMS=int(patience * 1000),
        appname="covey",
    )
    return client[name]


async def check_format(database: Database) -> None:
    stored = await database.meta.find_one_and_update(
        {"_id": "format"}, {"$setOnInsert": {"version": FORMAT_VERSION}}, upsert=True, return_document=True
    )
    if stored and stored["version"] > FORMAT_VERSION:
        raise NewerFormat(
            f"the store has format {stored['version']}, newer than {FORMAT_VERSION}; upgrade Covey"
        )


def under(prefix: str) -> dict[str, Any]:
    """Matches the ids that start with `prefix/`, using the index that every collection has."""
    return {"_id": {"$gt": f"{prefix}/", "$lt": f"{prefix}0"}}
