"""The store's format, and the steps that bring an older store up to it."""

from collections.abc import Awaitable, Callable

import msgspec

from covey_controller.store.database import Database, under
from covey_controller.store.shelves import create_indexes
from covey_core.errors import Refused


class NewerFormat(Refused):
    """Only a later Covey can open the store."""


async def _add_owners_and_levels(database: Database) -> None:
    """Format 1 had one user, who could do everything."""

    async def amend(id: str, /, **fields: str) -> None:
        stored = await database.records.find_one({"_id": id})
        record = (msgspec.json.decode(stored["json"]) if stored else {}) | fields
        await database.records.replace_one(
            {"_id": id}, {"json": msgspec.json.encode(record).decode()}, upsert=True
        )

    await create_indexes(database)
    await amend("controller/user/admin", level="superuser")
    for id in await database.records.distinct("_id", under("controller/model-entry")):
        permit = f"admin:{id.rpartition('/')[2]}"
        await amend(id, owner="admin")
        await amend(f"controller/permit/{permit}", id=permit, level="admin")


STEPS: list[Callable[[Database], Awaitable[None]]] = [_add_owners_and_levels]
"""From format 1 on. A crash makes a step run again from its start, so it must be harmless to repeat.

Steps work on stored JSON, since the record classes will change after they are written.
"""
FORMAT_VERSION = len(STEPS) + 1


async def check_format(database: Database) -> int:
    stored = await database.meta.find_one_and_update(
        {"_id": "format"}, {"$setOnInsert": {"version": FORMAT_VERSION}}, upsert=True, return_document=True
    )
    assert stored
    refuse_newer("the store", stored["version"])
    return int(stored["version"])


def refuse_newer(what: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise NewerFormat(
            f"{what} has format {version}, newer than this Covey's {FORMAT_VERSION}; upgrade Covey"
        )


async def upgrade(database: Database, report: Callable[[str], None]) -> None:
    while (version := await check_format(database)) < FORMAT_VERSION:
        report(f"upgrading its store from format {version} to {FORMAT_VERSION}")
        await STEPS[version - 1](database)
        await database.meta.update_one({"_id": "format"}, {"$set": {"version": version + 1}})
