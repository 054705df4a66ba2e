"""The whole database as a stream of BSON, for backups. It knows no collection, and so can forget none."""

from typing import IO

import bson
from pymongo.asynchronous.client_session import AsyncClientSession

from covey_controller.store.database import Database, Document
from covey_controller.store.shelves import create_indexes
from covey_controller.store.store import fresh_revision
from covey_core import limits

DUMP_NAME = "restore.dump"
"""A controller that finds this beside its settings starts from it."""
RESTORED = {"_id": "restored"}
"""In `meta`, until the controller has frozen the models that it was given."""


async def dump(database: Database, snapshot: AsyncClientSession, file: IO[bytes]) -> None:
    for name in sorted(set(await database.list_collection_names()) - {"leases"}):
        async for document in database[name].find(session=snapshot):
            file.write(bson.encode({"in": name, "document": document}))


async def load(database: Database, file: IO[bytes], node: str) -> None:
    """Harmless to repeat, since it first empties the database."""
    for name in await database.list_collection_names():
        await database.drop_collection(name)
    batches, flushed = dict[str, list[Document]](), 0

    async def flush() -> None:
        while batches:
            name, documents = batches.popitem()
            await database[name].insert_many(documents)

    for item in bson.decode_file_iter(file):
        batches.setdefault(item["in"], []).append(item["document"])
        if file.tell() - flushed > 8 * limits.MIB:
            flushed = file.tell()
            await flush()
    await flush()
    await create_indexes(database)
    await database.scopes.update_many({}, {"$set": {"owner": node, "revision": fresh_revision()}})
    await database.meta.replace_one(RESTORED, {}, upsert=True)
