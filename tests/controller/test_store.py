"""The store, on a real MongoDB."""

import asyncio

import pytest
from pymongo import MongoClient
from pymongo.errors import OperationFailure, ServerSelectionTimeoutError

from covey_controller.local.ports import free_ports
from covey_controller.store.database import connect
from covey_controller.store.format import NewerFormat, check_format
from covey_controller.store.shelves import Log
from covey_controller.store.store import Store
from covey_core import limits
from covey_core.commands.counters import take_number
from covey_core.documents.logs import LogLine
from covey_core.errors import Invalid, Refused, Unavailable
from covey_core.records import Counter, Receipt, UnitState


@pytest.fixture
async def open_store(database):
    committers = []

    async def opened(node="node"):
        store = Store(database, node)
        await store.open()
        committers.append(asyncio.create_task(store.commit_forever()))
        return store

    yield opened
    for committer in committers:
        committer.cancel()
    await asyncio.gather(*committers, return_exceptions=True)


def count(tx):
    return take_number(tx, "count")


async def stored_count(open_store, scope="model"):
    counter = (await (await open_store()).load(scope)).committed.get(Counter, "count")
    return counter.next if counter else 0


async def test_commands_see_queued_changes_and_share_commits_but_readers_wait(open_store):
    store = await open_store()
    scope = await store.load("model")
    running = asyncio.gather(*(store.run(count, scope) for _ in range(500)))
    await asyncio.sleep(0)
    assert scope.head.need(Counter, "count").next == 500
    assert not scope.committed.get(Counter, "count")
    assert await running == list(range(500))
    assert scope.revision == 1
    assert await stored_count(open_store) == 500


async def test_a_refusal_waits_for_the_change_that_it_rests_on(open_store):
    store = await open_store()
    scope = await store.load("model")

    def refuse(tx):
        count(tx)
        raise Refused("no")

    first = asyncio.create_task(store.run(count, scope))
    await asyncio.sleep(0)
    with pytest.raises(Refused):
        await store.run(refuse, scope)
    assert scope.committed.need(Counter, "count").next == scope.head.need(Counter, "count").next == 1
    await first


async def test_an_oversized_record_fails_alone(open_store):
    store = await open_store()
    scope = await store.load("model")
    huge = UnitState(id="u/0", values={"a.b$": "x" * limits.RECORD_BYTES})
    outcomes = await asyncio.gather(
        store.run(lambda tx: tx.put(huge), scope), store.run(count, scope), return_exceptions=True
    )
    assert isinstance(outcomes[0], Invalid)
    assert outcomes[1] == 0
    assert not scope.head.count(UnitState)


async def test_an_old_owner_is_fenced_off_with_its_whole_batch(open_store, database):
    old = await open_store()
    taken, other = await old.load("model"), await old.load("other")
    await old.run(lambda a, b: (count(a), count(b)), taken, other)
    await database.leases.update_one({"_id": "node"}, {"$set": {"holder": ""}})  # unknown to its holder
    new = await open_store("second node")
    await new.load("model")

    outcomes = await asyncio.gather(old.run(count, other), old.run(count, taken), return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [Unavailable, Unavailable]
    with pytest.raises(Unavailable):
        await old.run(count, other)
    for scope in ("model", "other"):
        assert (await new.load(scope)).committed.need(Counter, "count").next == 1


async def test_a_live_lease_keeps_other_nodes_out(open_store):
    owner = await open_store()
    await owner.run(count, await owner.load("model"))
    with pytest.raises(Unavailable, match="holds the lease"):
        await (await open_store("second node")).load("model")


async def test_a_dead_process_s_open_transaction_does_not_hold_up_its_successor(open_store, database):
    dead = await open_store()
    await dead.run(count, await dead.load("model"))
    await dead._writer.start_transaction()
    await database.scopes.update_one({"_id": "model"}, {"$inc": {"revision": 1}}, session=dead._writer)
    async with asyncio.timeout(20):  # MongoDB would end it only after a minute
        assert await stored_count(open_store) == 1


async def test_a_newer_format_is_refused(database):
    await check_format(database)
    await database.meta.update_one({"_id": "format"}, {"$inc": {"version": 1}})
    with pytest.raises(NewerFormat, match="upgrade Covey"):
        await check_format(database)


async def test_the_log_stores_a_batch_once_and_stays_bounded(database, monkeypatch):
    monkeypatch.setattr(limits, "MODEL_LOG_BYTES", 2 * limits.MIB)
    log = Log(database, "model")
    for number in range(40):
        for _ in range(2):
            await log.append(str(number), [LogLine(number, "unit-a-0", "INFO", "", "x" * 200_000)])
    kept = [
        line.time async for _, batch in Log(database, "model").batches(0, await log.end()) for line in batch
    ]
    assert kept == list(range(40 - len(kept), 40))
    assert 10 <= len(kept) <= 16


def test_mongod_asks_for_a_password(mongo_uri):
    with MongoClient("mongodb://" + mongo_uri.partition("@")[2]) as client, pytest.raises(OperationFailure):
        client.list_database_names()


async def test_cancelling_a_call_that_awaits_a_primary_leaves_the_driver_whole():
    """The campaign found its lock released twice, and so calls that failed or hung."""
    database = connect(f"mongodb://127.0.0.1:{free_ports(1)[0]}/", "none", patience=0.2)

    async def is_cancelled_after(turns):
        call = asyncio.create_task(database.command("ping"))
        for _ in range(turns):
            await asyncio.sleep(0)
        while call.cancel():
            await asyncio.sleep(0)
        return call.cancelled()

    assert all(await asyncio.gather(*map(is_cancelled_after, range(60))))
    with pytest.raises(ServerSelectionTimeoutError):
        await asyncio.wait_for(database.command("ping"), 20)
    await database.client.close()


async def test_a_renewal_that_outlasts_its_store_does_not_let_a_retry_pass_for_done(database):
    """The campaign found a retry acknowledged by the receipt of a commit that had failed."""
    await (store := Store(database, "node")).open()
    scope = await store.load("model")

    def once(tx):
        tx.put(Receipt(id="request", time=0))

    first = asyncio.create_task(store.run(once, scope))
    await asyncio.sleep(0)
    await store.close()
    with pytest.raises(Unavailable):
        await first
    await store.lease.renew()
    with pytest.raises(Unavailable):
        await store.run(once, scope)
