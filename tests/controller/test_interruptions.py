"""The controller dies before, and after, each cloud call in turn: on the local cloud, LXD and moto."""

import asyncio
import itertools
import time
import uuid
from collections import Counter

import pytest
from msgspec.structs import replace
from tests.support.moto import CREDENTIAL, REGION, running_moto
from tests.support.world import CHARMS, stored

from covey_controller.reconcilers.collector import collect
from covey_controller.runtime import Runtime
from covey_controller.settings import new_settings
from covey_controller.store.database import connect
from covey_core.cloud import CONTROLLER_TAG, CREATION_TAG, Cloud, CloudAccess
from covey_core.commands import applications, machines, models, removal
from covey_core.constraints import parse_constraints
from covey_core.errors import Refused
from covey_core.ports import OpenPort, PortRange
from covey_core.records import Machine, Model, Storage, Tombstone, UnitStatus
from covey_core.reports.settling import pending_work
from covey_core.specs import Deployment
from covey_providers.conformance import spec_for
from covey_providers.contract import open_provider

LOCAL_CALLS = (
    "start_machine",
    "create_volume",
    "attach_volume",
    "set_ingress",
    "detach_volume",
    "resources",
    "delete",
)


def intercept(provider, wrap):
    """Wraps what reaches the cloud, with a function that names each call. Reads have no name."""

    def of_ec2(action, **request):
        return not action.startswith("Describe") and (
            action,
            request.get("GroupName"),
            request.get("GroupId"),
        )

    def of_lxd(method, path, query=None, **options):
        return method != "GET" and (method, path)

    kind = provider.access.cloud.type
    if kind == "ec2":
        provider._api.call = wrap(provider._api.call, of_ec2)
    elif kind == "lxd":
        provider._api.request = wrap(provider._api.request, of_lxd)
    else:
        for name in LOCAL_CALLS:
            setattr(provider, name, wrap(getattr(provider, name), lambda *_, name=name: name))


class Rig:
    def __init__(self, mongo_uri, access, is_fatal=lambda moment: False):
        """`is_fatal` is asked at the beginning and the end of each cloud call."""
        self.settings, _ = new_settings(str(uuid.uuid4()), access, mongo_uri, False, "127.0.0.1", [1, 2, 3])
        self.cloud, self.is_fatal = open_provider(access), is_fatal
        self.died = asyncio.Event()
        self.deaths = self.commands = 0

    def open_provider(self, access):
        def dying(call, name_of):
            async def wrapped(*arguments, **options):
                name = name_of(*arguments, **options)
                await self.moment(name, "before")
                result = await asyncio.shield(call(*arguments, **options))
                await self.moment(name, "after")
                return result

            return wrapped

        intercept(provider := open_provider(access), dying)
        return provider

    async def moment(self, name, when):
        if name and not self.died.is_set() and self.is_fatal((self.commands, name, when)):
            self.deaths += 1
            self.died.set()
        if self.died.is_set():
            await asyncio.Future()

    async def start(self):
        self.database = connect(self.settings.mongo_uri, f"rig-{self.settings.uuid}")
        ready = asyncio.Event()
        self.runtime = Runtime(
            self.settings, self.database, self.open_provider, lambda host: asyncio.sleep(0)
        )
        self.runtime.clouds.install_script = lambda *_: asyncio.sleep(0, "true")  # no API is served
        self.running = asyncio.create_task(self.runtime.run(ready.set))
        await ready.wait()
        self.model = next((m for m in self.runtime.models.values() if not m.record.is_controller), None)

    async def stop(self):
        self.running.cancel()
        await asyncio.gather(self.running, return_exceptions=True)
        await self.database.client.close()

    async def do(self, command, done):
        self.commands += 1
        await self.model.run(command)
        while self.model:
            waits = [
                asyncio.ensure_future(w)
                for w in (self.died.wait(), self.model.until(lambda: done(self.model.records)))
            ]
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            for wait in waits:
                wait.cancel()
            if not self.died.is_set():
                return
            await self.stop()
            self.died.clear()
            await self.start()

    async def holds(self):
        return Counter(one.kind for one in await self.cloud.resources({CONTROLLER_TAG: self.settings.uuid}))


def deploy_and_expose(tx):
    applications.deploy(tx, Deployment(stored("disk")), CHARMS["disk"])
    tx.put(replace(tx.need(UnitStatus, "disk/0"), ports=(OpenPort(PortRange("tcp", 80, 80)),)))
    applications.expose(tx, "disk", [], [])


@pytest.fixture
async def local(tmp_path):
    access = CloudAccess(Cloud("local", "local", str(tmp_path / "clouds/local")))
    await (cloud := open_provider(access)).attach("test")
    yield access
    await cloud.detach("test")
    assert not (tmp_path / "clouds/local").exists()


@pytest.fixture(scope="module")
def ec2(tmp_path_factory):
    with running_moto(tmp_path_factory.mktemp("moto")) as moto:
        yield CloudAccess(Cloud("aws", "ec2", moto.url, {REGION: ""}), REGION, CREDENTIAL)


@pytest.fixture
def real_lxd(lxd):
    return CloudAccess(Cloud("lxd", "lxd", f"unix:{lxd.socket}"))


@pytest.fixture
def access(request):
    return request.getfixturevalue(request.param)


async def live_and_die(rig):
    """Returns how often the controller died."""
    groups = Counter({"security-group": int(rig.cloud.access.cloud.type == "ec2")})
    await rig.start()
    await rig.do(deploy_and_expose, lambda r: r.only(Storage).source and r.only(Machine).ingress)
    assert await rig.holds() == Counter(machine=1, volume=1) + groups + groups
    await rig.do(lambda tx: removal.remove_applications(tx, ["disk"], True), lambda r: not r.count(Machine))
    assert await rig.holds() == Counter(volume=1) + groups
    await rig.do(lambda tx: models.destroy_model(tx, True, "destroy"), lambda r: not list(r))
    assert not await rig.holds()
    await rig.stop()
    await rig.cloud.close()
    return rig.deaths


@pytest.mark.parametrize(
    "access",
    ["local", *(pytest.param(name, marks=pytest.mark.slow) for name in ("ec2", "real_lxd"))],
    indirect=True,
)
@pytest.mark.timeout(900)
async def test_one_death_at_any_call_doubles_and_leaks_nothing(mongo_uri, access):
    def only(fatal):
        moments = itertools.count()
        return lambda moment: next(moments) == fatal

    for fatal in itertools.count():
        if not await live_and_die(Rig(mongo_uri, access, only(fatal))):
            break
    assert fatal >= 2 * len(LOCAL_CALLS)


@pytest.mark.parametrize("access", ["ec2", "real_lxd"], indirect=True)
async def test_a_death_at_every_call_doubles_and_leaks_nothing(mongo_uri, access):
    seen = Counter()

    def is_new(moment):
        seen[moment] += 1
        return seen[moment] == 1

    assert await live_and_die(Rig(mongo_uri, access, is_new)) >= 2 * len(LOCAL_CALLS)


async def test_a_forced_removal_does_not_wait_for_a_start(mongo_uri, local):
    rig = Rig(mongo_uri, local)
    await rig.start()
    provider, made = rig.runtime.clouds.of(rig.model.record), asyncio.Event()

    async def never_answer(spec):
        await rig.cloud.start_machine(spec)
        made.set()
        await asyncio.Future()

    provider.start_machine = never_answer
    await rig.model.run(lambda tx: machines.add_machines(tx, 1))
    await made.wait()
    async with asyncio.timeout(30):
        await rig.do(lambda tx: removal.remove_machines(tx, ["0"], True), lambda r: not r.count(Machine))
    assert not await rig.holds()
    await rig.stop()


async def test_a_failed_last_sweep_is_shown_and_retried(mongo_uri, local):
    rig = Rig(mongo_uri, local)
    await rig.start()
    provider, sweeps = rig.runtime.clouds.of(rig.model.record), []

    async def refuse(tags):
        sweeps.append(time.monotonic())
        if len(sweeps) == 1:
            raise Refused("it is in use")

    provider.sweep = refuse
    await rig.do(lambda tx: models.destroy_model(tx, False), lambda r: r.only(Model).problem)
    (shown,) = pending_work(rig.model.records, {})
    assert "being destroyed: cannot clear its cloud: it is in use (next try" in shown
    await rig.model.until(lambda: rig.model.gone)
    assert sweeps[1] - sweeps[0] > 0.5
    await rig.stop()


async def test_a_machine_starts_in_the_zone_of_the_volume_that_it_is_to_take(mongo_uri, ec2):
    rig = Rig(mongo_uri, ec2)
    await rig.start()

    def deploy(zones, **options):
        spec = Deployment(stored("disk"), constraints=parse_constraints(f"zones={zones}"), **options)
        return lambda tx: applications.deploy(tx, spec, CHARMS["disk"])

    def remove(tx):
        removal.remove_applications(tx, ["disk"], True)

    home, everywhere = f"{REGION}c", ",".join(REGION + letter for letter in "abc")
    await rig.do(deploy(home), lambda r: r.only(Storage).source)
    again = {"attach_storage": (rig.model.records.only(Storage).id,)}
    await rig.do(remove, lambda r: not r.count(Machine))
    await rig.do(deploy(f"{REGION}a", **again), lambda r: r.only(Machine).problem)
    assert f"is in zone {home}, not in {REGION}a" in rig.model.records.only(Machine).problem
    await rig.do(remove, lambda r: not r.count(Machine))
    await rig.do(deploy(everywhere, **again), lambda r: r.only(Storage).source)
    assert rig.model.records.only(Machine).instance.zone == home
    await rig.stop()
    await rig.cloud.close()


async def test_a_machine_that_shows_up_after_its_record_has_gone_is_collected(mongo_uri, local):
    rig = Rig(mongo_uri, local)
    await rig.start()
    late = Machine(id="0", creation=uuid.uuid4().hex, since=0, dying=True)
    await rig.do(lambda tx: tx.put(late), lambda r: not r.count(Machine))
    tags = rig.runtime.tags(rig.model.uuid)
    for creation in (late.creation, unknown := uuid.uuid4().hex):
        await rig.cloud.start_machine(spec_for(tags | {CREATION_TAG: creation}))
    await collect(rig.runtime, 0)
    assert await rig.holds() == {"machine": 2}
    await collect(rig.runtime, rig.runtime.directory.committed.only(Tombstone).time + 1)
    assert [one.tags[CREATION_TAG] for one in await rig.cloud.resources(tags)] == [unknown]
    await rig.cloud.sweep(tags)
    await rig.stop()
