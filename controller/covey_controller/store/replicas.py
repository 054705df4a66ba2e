"""The members of a replica set that Covey runs itself, one on each node."""

from collections.abc import Callable

import pymongo
import tenacity
from pymongo.errors import PyMongoError

from covey_controller.store.database import Database, Document

# By default MongoDB waits 10 s to replace a silent primary, and the new one as long again to hear from it.
# Cutting that catch-up short can undo only writes that no majority had, and so nobody was told of.
_TIMING = {
    "electionTimeoutMillis": 3000,
    "heartbeatIntervalMillis": 750,
    "heartbeatTimeoutSecs": 3,
    "catchUpTimeoutMillis": 500,
}
_CHANGE_SECONDS = 20
_STEP_DOWN_SECONDS = 30
_STATES = {"PRIMARY": "primary", "SECONDARY": "secondary", "STARTUP": "copying", "STARTUP2": "copying"}


async def states(database: Database) -> dict[str, str]:
    """By HOST:PORT, as the primary sees them."""
    with pymongo.timeout(_CHANGE_SECONDS):
        status = await database.client.admin.command("replSetGetStatus")
        config = await database.client.admin.command("replSetGetConfig", commitmentStatus=True)
    found = {
        member["name"]: _STATES.get(member["stateStr"], "recovering") if member["health"] else "down"
        for member in status["members"]
    }
    # A new member gets its vote only a little after it has caught up.
    has_all_votes = status["votingMembersCount"] == len(found) and config["commitmentStatus"]
    newest = config["config"]["members"][-1]["host"]
    return found if has_all_votes or found.get(newest) != "secondary" else found | {newest: "copying"}


async def join(database: Database, host: str) -> None:
    def add(members: list[Document]) -> list[Document]:
        if any(member["host"] == host for member in members):
            return members
        return [*members, {"_id": max(member["_id"] for member in members) + 1, "host": host}]

    await _change(database, add)


async def leave(database: Database, host: str) -> None:
    await _change(database, lambda members: [member for member in members if member["host"] != host])


async def rename_only_member(database: Database, host: str) -> None:
    await _change(database, lambda all: [all[0] | {"host": host}] if len(all) == 1 else all)


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(PyMongoError),
    wait=tenacity.wait_fixed(0.2),
    stop=tenacity.stop_after_delay(_CHANGE_SECONDS),
    reraise=True,
)
async def _change(database: Database, edit: Callable[[list[Document]], list[Document]]) -> None:
    """MongoDB takes one change at a time, and refuses one that rests on an old version. None is forced."""
    admin = database.client.admin
    with pymongo.timeout(_CHANGE_SECONDS):
        config = (await admin.command("replSetGetConfig"))["config"]
        wanted = config | {"members": edit(config["members"]), "settings": config["settings"] | _TIMING}
        if wanted == config:
            return
        leaving = {one["host"] for one in config["members"]} - {one["host"] for one in wanted["members"]}
        if len(config["members"]) > 1 and (await admin.command("hello"))["me"] in leaving:
            await admin.command("replSetStepDown", _STEP_DOWN_SECONDS)
        await admin.command("replSetReconfig", wanted | {"version": config["version"] + 1})
