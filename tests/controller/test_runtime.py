"""The reconcilers, on a real MongoDB, with a stand-in cloud that fails on request."""

import asyncio
import io
import time
import uuid

import msgspec
import pytest
from tests.support.world import CHARMS

from covey_controller.reconcilers.pruner import prune
from covey_controller.runtime import Runtime
from covey_controller.settings import new_settings
from covey_core import limits
from covey_core.charm import Base
from covey_core.cloud import CREATION_TAG, Cloud, CloudAccess, Instance, Resource
from covey_core.commands import applications, machines, models, removal, tasks
from covey_core.documents.logs import LogLine
from covey_core.documents.tasks import TaskOutput
from covey_core.errors import CoveyError
from covey_core.records import Machine, Model, Receipt, Task
from covey_core.specs import Deployment, StoredCharm
from covey_providers.contract import Provider


class MoodyCloud(Provider):
    runs_user_data = False

    def __init__(self):
        super().__init__(CloudAccess(Cloud("test", "test")))
        self.held = {}
        self.lost_replies = 0
        self.stuck = asyncio.Event()
        self.stuck_machine = None

    async def attach(self, controller):
        return "127.0.0.1"

    async def describe(self, instance):
        return Instance(instance, "test", "", "192.0.2.1", "", "", "", Base("os", "1"), "amd64", 1)

    async def start_machine(self, spec):
        id = spec.tags[CREATION_TAG]
        self.held[id] = Resource("machine", id, spec.tags)
        if spec.agent.machine == self.stuck_machine:
            await self.stuck.wait()
        if self.lost_replies:
            self.lost_replies -= 1
            raise CoveyError("the reply was lost")
        return await self.describe(id)

    async def resources(self, tags):
        return [resource for resource in self.held.values() if resource.carries(tags)]

    async def retag(self, resource, tags):
        self.held[resource.id] = Resource(resource.kind, resource.id, dict(tags))

    async def delete(self, resource):
        del self.held[resource.id]


@pytest.fixture
def cloud():
    return MoodyCloud()


@pytest.fixture
async def runtime(database, cloud):
    settings, _ = new_settings(str(uuid.uuid4()), cloud.access, "", False, "127.0.0.1", [1, 2, 3])
    runtime, ready = (
        Runtime(settings, database, lambda access: cloud, lambda host: asyncio.sleep(0)),
        asyncio.Event(),
    )
    running = asyncio.create_task(runtime.run(ready.set))
    await ready.wait()
    yield runtime
    assert not running.done()
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)


@pytest.fixture
def hosted(runtime):
    return next(model for model in runtime.models.values() if not model.records.only(Model).is_controller)


async def test_a_failed_creation_shows_its_reason_and_ends_in_one_instance(runtime, hosted, cloud):
    cloud.lost_replies = 1
    await hosted.run(lambda tx: machines.add_machines(tx, 1))
    await hosted.until(lambda: "the reply was lost (next try at" in hosted.records.need(Machine, "0").problem)
    await hosted.until(lambda: hosted.records.need(Machine, "0").instance)
    assert len(cloud.held) == 1
    assert not hosted.records.need(Machine, "0").problem


async def test_an_instance_whose_id_was_never_stored_is_still_destroyed(runtime, hosted, cloud):
    cloud.lost_replies = 100
    await hosted.run(lambda tx: machines.add_machines(tx, 1))
    await hosted.until(lambda: hosted.records.need(Machine, "0").problem)
    await hosted.run(lambda tx: removal.remove_machines(tx, ["0"], False))
    await hosted.until(lambda: not hosted.records.count(Machine))
    assert not cloud.held


async def test_a_stuck_machine_holds_up_no_other(runtime, hosted, cloud):
    cloud.stuck_machine = "0"
    await hosted.run(lambda tx: machines.add_machines(tx, 2))
    await hosted.until(lambda: hosted.records.need(Machine, "1").instance)
    assert not hosted.records.need(Machine, "0").instance


async def fill(hosted):
    for name in ("db", "web"):
        await hosted.archives.put(io.BytesIO(b"archive"), name, CHARMS[name])
    await hosted.run(lambda tx: applications.deploy(tx, Deployment(StoredCharm("db", "db")), CHARMS["db"]))
    await hosted.run(lambda tx: tx.put(Receipt(id="request", time=tx.now)))
    _, task = await hosted.run(lambda tx: tasks.queue_exec(tx, "true", 0.001, units=["db/0"]))
    await hosted.outputs.put(task, msgspec.msgpack.encode(TaskOutput()))
    await hosted.log.append("batch", [LogLine(0, "machine-0", "INFO", "", "")])
    await hosted.until(lambda: hosted.records.need(Task, task).message == tasks.TIMED_OUT)


async def test_a_destroyed_model_leaves_nothing_in_the_database_the_cloud_or_memory(
    runtime, hosted, cloud, database
):
    bystander = cloud.held["other"] = Resource("machine", "other", runtime.tags(str(uuid.uuid4())))
    await fill(hosted)
    await hosted.run(lambda tx: models.destroy_model(tx, False))
    await hosted.until(lambda: hosted.gone)
    await asyncio.gather(*(task for task in asyncio.all_tasks() if hosted.uuid in task.get_name()))
    for collection in await database.list_collection_names():
        assert hosted.uuid not in repr(await database[collection].find().to_list()), collection
    assert list(cloud.held.values()) == [bystander]
    assert hosted.uuid not in runtime.models


async def test_pruning_drops_only_what_is_old_and_unused(runtime, hosted, cloud, monkeypatch):
    async def kept():
        archives = [name for name in ("db", "web") if await hosted.archives.meta(name)]
        return (
            hosted.records.count(Receipt),
            hosted.records.count(Task),
            await hosted.outputs.get("2"),
            archives,
        )

    await fill(hosted)
    await prune(runtime, time.time() - 60)
    assert await kept() == (1, 1, TaskOutput(), ["db", "web"])
    await prune(runtime, time.time() + 60)
    assert await kept() == (0, 1, TaskOutput(), ["db"])
    monkeypatch.setattr(limits, "FINISHED_TASKS", 1)
    _, newer = await hosted.run(lambda tx: tasks.queue_exec(tx, "true", 60, units=["db/0"]))
    await hosted.run(lambda tx: tasks.cancel_tasks(tx, [newer]))
    await prune(runtime, time.time() + 60)
    assert await kept() == (0, 1, None, ["db"])
