"""The controller's database: its connection, and how its ids nest."""

import asyncio
import sys
from collections.abc import Awaitable
from typing import Any

import pymongo.lock
from pymongo import AsyncMongoClient
from pymongo.asynchronous.database import AsyncDatabase

Document = dict[str, Any]
Database = AsyncDatabase[Document]

# A member that stays silent for the sum of these is given up, with the calls that are waiting on it.
_TIMING: Document = {"heartbeatFrequencyMS": 1000, "connectTimeoutMS": 3000}


async def _wait_for(work: Awaitable[Any], timeout: float | None) -> Any:
    async with asyncio.timeout(timeout):
        return await work


if sys.version_info < (3, 12):
    # The driver waits for a primary through `asyncio.wait_for`, which before 3.12 does so in a second task.
    # A caller that is cancelled then can leave the driver's lock taken for good.
    vars(pymongo.lock)["wait_for"] = _wait_for


def connect(uri: str, name: str, patience: float = 10) -> Database:
    """Every write is journalled on a majority before it counts, whatever the URI says."""
    watchful = "directconnection=true" not in uri.lower()
    timing = {key: value for key, value in _TIMING.items() if watchful and key.lower() not in uri.lower()}
    client: AsyncMongoClient[dict[str, Any]] = AsyncMongoClient(
        uri,
        w="majority",
        journal=True,
        readPreference="primary",
        readConcernLevel="majority",
        serverSelectionTimeoutMS=int(patience * 1000),
        appname="covey",
        **timing,
    )
    return client[name]


def under(prefix: str) -> dict[str, Any]:
    """Matches the ids that start with `prefix/`, using the index that every collection has."""
    return {"_id": {"$gt": f"{prefix}/", "$lt": f"{prefix}0"}}
