"""Several runtimes on one real MongoDB."""

import asyncio
import subprocess
import sys
import uuid
from contextlib import suppress

import pytest
from msgspec.structs import replace
from tests.support.charms import until

from covey_controller.runtime import Runtime
from covey_controller.settings import new_settings
from covey_controller.store import lease
from covey_core.cloud import Cloud, CloudAccess
from covey_core.commands import errands
from covey_core.commands.counters import take_number
from covey_core.records import Counter, ModelEntry, User
from covey_core.records.directory import Readdress
from covey_providers.contract import open_provider


@pytest.fixture
async def start(database, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 6)  # so that one that is alone looks around sooner
    access, running = CloudAccess(Cloud("ssh", "ssh")), []
    settings, _ = new_settings(str(uuid.uuid4()), access, "", False, "127.0.0.1", [1, 2, 3])

    async def started(number):
        own, ready = replace(settings, node=f"node {number}", number=number), asyncio.Event()
        runtime = Runtime(own, database, open_provider, lambda host: asyncio.sleep(0))
        runtime.running = asyncio.create_task(runtime.run(ready.set))
        running.append(runtime.running)
        await ready.wait()
        return runtime

    yield started
    for task in running:
        task.cancel()
    await asyncio.gather(*running, return_exceptions=True)


async def test_nodes_take_turns_at_the_directory_and_each_sees_all_that_was_acknowledged(start):
    first, second = nodes = await asyncio.gather(start(0), start(1))

    async def count(node):
        return [await node.store.run(lambda tx: take_number(tx, "n"), node.directory) for _ in range(10)]

    taken = await asyncio.gather(*map(count, nodes * 2))
    assert sorted(number for some in taken for number in some) == list(range(40))

    def add_users(directory):  # more than a commit's notes hold
        directory.drop(Counter, "n")
        for number in range(300):
            directory.put(User(id=f"u{number}"))

    await first.store.run(add_users, first.directory)
    await second.store.catch_up()
    assert set(map(repr, second.directory.committed)) == set(map(repr, first.directory.committed))

    owner, other = sorted(nodes, key=lambda node: -len(node.models))
    models = [entry.id for entry in other.directory.committed.all(ModelEntry)]
    assert len(models) == 2 and owner.models  # it was founded once
    await other.store.run(lambda tx: errands.send(tx, Readdress("127.0.0.9"), models), other.directory)
    await other.until_errands_are_done()
    assert {one.record.controller_address for node in nodes for one in node.models.values()} == {"127.0.0.9"}


async def test_a_node_that_has_lost_its_lease_ends_even_if_the_driver_swallows_a_cancellation(
    start, database
):
    """The campaign found one that hung so, and never came back."""
    node, is_looking = await start(0), asyncio.Event()

    async def look():
        is_looking.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        del node.store.lease.look

    node.store.lease.look = look
    await is_looking.wait()
    await database.leases.update_one({"_id": "node 0"}, {"$set": {"holder": ""}})
    await until(lambda: asyncio.sleep(0, node.running.done()), 20)
    assert "taken over" in repr(node.running.exception())


def test_a_log_that_cannot_be_written_stops_nothing():
    """The campaign found that a full disk failed calls, and ended the process."""
    script = """
import os, structlog
from covey_controller import logs
logs.configure("controller", "node")
structlog.get_logger().warning("lost")
os._exit(7)
"""
    with open("/dev/full", "w") as full:
        assert subprocess.run([sys.executable, "-c", script], stdout=full, check=False).returncode == 7
