"""Whoever asks too much waits or is refused, and everybody else is served."""

import asyncio
import gc
import hashlib
import time
import weakref
from types import SimpleNamespace

import grpc
import msgspec
import pytest
from tests.support.charms import until
from tests.support.cli import EXAMPLES

from covey_controller import pacing
from covey_controller.api import shares
from covey_controller.api.access import HANDLERS
from covey_controller.pacing import metered
from covey_controller.reconcilers import pruner
from covey_controller.tunnels import tunnel
from covey_core import limits
from covey_core.documents.logs import LogLine
from covey_core.errors import Refused
from covey_core.hook_commit import HookCommit, Writes
from covey_core.records import Task, UnitState
from covey_proto import agent_pb2, client_pb2
from covey_proto.agent_pb2_grpc import AgentStub
from covey_proto.client_pb2_grpc import ClientStub

Code = grpc.StatusCode


async def with_units(served, name, count=1):
    model = await served.controller.add_model(name)
    agents = sorted(await served.fleet.add(model, count), key=lambda agent: int(agent.machine))
    await model.deploy(EXAMPLES / "db", units=count, to=[agent.machine for agent in agents])
    await model.wait()
    return model, agents


def batch(id, characters=0):
    lines = [LogLine(0, "machine-0", "INFO", "", "x" * characters)]
    return agent_pb2.LogBatch(id=str(id), lines=msgspec.json.encode(lines))


def commit(number, size=0):
    made = HookCommit("db/0", str(number), writes=Writes(state={"key": f"{number} {'x' * size}"}))
    return agent_pb2.FromAgent(commit=msgspec.json.encode(made))


async def own_stream(served, channel):
    """Takes the place of the simulated agent, which would reconnect."""
    for task in served.fleet.tasks:
        task.cancel()
    stream = AgentStub(channel).Connect()
    await stream.write(agent_pb2.FromAgent(hello=agent_pb2.Hello()))
    await stream.read()
    return stream


async def soon(condition):
    async def check():
        return condition()

    return await until(check, 30)


async def test_a_callers_open_calls_are_limited_for_each_rpc(served, monkeypatch):
    monkeypatch.setattr(limits, "CALLS_PER_USER", 3)
    model = await served.controller.add_model("m")
    request = client_pb2.LogsRequest(model=model.uuid, follow=True, last=0)
    async with served.channel(model.account) as channel:
        followers = [ClientStub(channel).Logs(request) for _ in range(3)]
        await asyncio.gather(*(follower.read() for follower in followers))
        with pytest.raises(grpc.aio.AioRpcError, match=r"may have 3 calls of Client\.Logs") as refusal:
            await ClientStub(channel).Logs(request).read()
        assert refusal.value.code() == Code.UNAVAILABLE
        await model.configure(None, {"no-proxy": "example.com"})

        waiting = asyncio.ensure_future(anext(model.logs(), "served"))  # the client tries until it fits
        followers[0].cancel()
        assert await waiting == "served"
    assert (await served.metrics())["covey_rpcs_refused_total Client.Logs"] >= 1


async def test_a_flood_of_costly_calls_does_not_go_ahead_of_another_models(served, monkeypatch):
    busy, quiet = [await served.controller.add_model(name) for name in ("busy", "quiet")]
    (rule, status), order = HANDLERS["Client.Status"], []

    async def costly(call, request):
        order.append(request.model)
        time.sleep(0.05)
        return await status(call, request)

    monkeypatch.setitem(HANDLERS, "Client.Status", (rule, costly))
    flood = asyncio.gather(*(busy.status() for _ in range(200)))
    await soon(lambda: order)
    await quiet.status()
    flood.cancel()
    await asyncio.gather(flood, return_exceptions=True)
    assert order.index(quiet.uuid) < 100


async def test_a_busy_model_holds_only_its_share_of_the_commit_queue(served):
    (busy, agents), quiet = await with_units(served, "busy", 20), await served.controller.add_model("quiet")
    scope, size, backlogs = served.runtime.models[busy.uuid].scope, 300_000, []
    listener = scope.listener
    scope.listener = lambda changes: (backlogs.append(scope.backlog), listener(changes))

    def flood(agent, number):
        return agent.commit(f"db/{agent.machine}", Writes(state={"key": f"{number} {'x' * size}"}))

    flooding = asyncio.gather(*(flood(agent, number) for agent in agents for number in range(4)))
    await soon(lambda: backlogs)
    await quiet.configure(None, {"no-proxy": "example.com"})
    assert not flooding.done()
    await flooding
    assert limits.BACKLOG_BYTES_PER_MODEL < max(backlogs) < limits.BACKLOG_BYTES_PER_MODEL + 2 * size
    assert {state.values["key"][0] for state in scope.committed.all(UnitState)} == {"3"}  # and in order


async def test_an_agent_that_never_reads_is_not_read_from_and_loses_nothing(served):
    model, (agent,) = await with_units(served, "m")
    hosted, count = served.runtime.models[model.uuid], 400
    async with served.channel(agent) as channel:
        stream = await own_stream(served, channel)
        session = hosted.sessions.by_machine["0"]

        async def flood():
            for number in range(count):
                await stream.write(commit(number, 300_000 if number < count // 2 else 0))

        flooding = asyncio.create_task(flood())
        await soon(lambda: len(session.verdicts) == limits.UNANSWERED_PER_AGENT and session.wake.is_set())
        stored = hosted.records.need(UnitState, "db/0")
        await model.configure("db", {"record": "others are served"})
        assert hosted.records.need(UnitState, "db/0") == stored

        answered = []
        while len(answered) < count:
            answered += [int(verdict.commit) for verdict in (await stream.read()).verdicts]
        await flooding
    assert answered == list(range(count))


async def test_a_flood_of_logs_is_slowed_and_a_stalled_reader_holds_up_nobody(served, monkeypatch):
    (loud, (shouter,)), (_, (other,)) = [await with_units(served, name) for name in ("loud", "quiet")]
    async with served.channel(shouter) as shouts, served.channel(loud.account) as reads:
        stalled = ClientStub(reads).Logs(client_pb2.LogsRequest(model=loud.uuid, follow=True, last=0))
        await stalled.read()
        for number in range(14):
            await AgentStub(shouts).WriteLogs(batch(number, limits.MIB), timeout=30)
        monkeypatch.setattr(limits, "MODEL_LOG_BYTES_PER_SECOND", 1000)
        await AgentStub(shouts).WriteLogs(batch("the last of its credit", 100_000))
        held = AgentStub(shouts).WriteLogs(batch("held"))
        await shouter.commit("db/0", Writes(state={"its hooks": "go on"}))
        async with served.channel(other) as channel:
            await AgentStub(channel).WriteLogs(batch(0), timeout=30)
        assert len([line async for line in loud.logs()]) == 15
        assert not held.done()


async def test_what_is_too_large_or_malformed_is_refused_by_name(served):
    _, (agent,) = await with_units(served, "m")
    async with served.channel(agent) as channel:
        assert "4 MiB" in await AgentStub(channel).WriteLogs(batch(0, limits.LOG_BATCH_BYTES)).details()
        too_large = AgentStub(channel).WriteLogs(agent_pb2.LogBatch(lines=bytes(limits.MESSAGE_BYTES)))
        assert await too_large.code() == Code.RESOURCE_EXHAUSTED
        cases = {"12 MiB": commit(0, limits.HOOK_COMMIT_BYTES), "read": agent_pb2.FromAgent(commit=b"{")}
        for words, message in cases.items():
            stream = await own_stream(served, channel)
            await stream.write(message)
            assert await stream.code() == Code.INVALID_ARGUMENT
            assert words in await stream.details()


async def test_uploads_are_limited_in_number_size_and_patience(served, monkeypatch):
    model, data = await served.controller.add_model("m"), bytes(1000)
    head = client_pb2.FileChunk(model=model.uuid, sha256=hashlib.sha256(data).hexdigest())
    for name, value in {"UPLOADS_PER_USER": 1, "UPLOAD_STALL_SECONDS": 1, "ARCHIVE_BYTES": 1000}.items():
        monkeypatch.setattr(limits, name, value)
    async with served.channel(model.account) as channel:

        async def outcome(*parts):
            stream = ClientStub(channel).UploadFile()
            for chunk in (head, *(client_pb2.FileChunk(data=part) for part in parts)):
                await stream.write(chunk)
            return stream

        stalled = await outcome()
        await soon(lambda: served.runtime.calls)
        assert await ClientStub(channel).UploadFile().code() == Code.UNAVAILABLE
        assert "nothing of the file arrived for 1 s" in await stalled.details()
        assert "larger than" in await (await outcome(data, b"!")).details()
        await (whole := await outcome(data)).done_writing()
        assert await whole.code() == Code.OK


async def test_tunnels_and_downloads_are_limited(served, monkeypatch):
    model, _ = await with_units(served, "m")
    for name in ("TUNNELS_PER_MACHINE", "DOWNLOADS_PER_ADDRESS"):
        monkeypatch.setattr(limits, name, 1)
    hosted = served.runtime.models[model.uuid]
    first = asyncio.create_task(tunnel(hosted, "0", None).__aenter__())
    await soon(lambda: hosted.sessions.tunnels)
    with pytest.raises(Refused, match="already has 1 SSH"):
        await tunnel(hosted, "0", None).__aenter__()
    first.cancel()

    _, idler = await asyncio.open_connection("127.0.0.1", served.runtime.settings.download_port)
    turned_away, writer = await asyncio.open_connection("127.0.0.1", served.runtime.settings.download_port)
    assert await turned_away.read() == b""
    writer.close()
    assert (await served.get("/", source="127.0.0.2"))[0] == 404
    idler.close()


async def test_tasks_are_limited_while_they_wait_and_pruned_when_many_have_ended(served, monkeypatch):
    model, _ = await with_units(served, "m")
    for name, value in {"OPEN_TASKS_PER_MACHINE": 4, "FINISHED_TASKS": 1, "RECENT_TASKS": 2}.items():
        monkeypatch.setattr(limits, name, value)
    ids = [(await model.tasks.start_command("true", machines=["0"])).tasks[0] for _ in range(4)]
    with pytest.raises(Refused, match="may have 4 unfinished tasks"):
        await model.tasks.start_command("true", machines=["0"])
    await model.tasks.cancel(*ids)
    monkeypatch.setattr(pruner, "_AT_ONCE", 1)
    await pruner.prune(served.runtime, horizon=0)
    assert [task.id for task in served.runtime.models[model.uuid].records.all(Task)] == ids[2:]


async def test_a_removed_machines_open_calls_end_with_its_removal(served):
    model, (agent,) = await with_units(served, "m")
    async with served.channel(agent) as channel:
        stream, call = await own_stream(served, channel), AgentStub(channel).JoinTunnel()
        await soon(lambda: any(call.method == "Agent.JoinTunnel" for call in served.runtime.calls))
        await model.abandon()
        assert await call.code() == Code.PERMISSION_DENIED
        while await stream.read() is not grpc.aio.EOF:
            pass
        assert await AgentStub(channel).WriteLogs(batch(0)).code() == Code.PERMISSION_DENIED


async def test_destroyed_models_give_back_their_memory_and_tasks(served):
    models = [(await with_units(served, f"m{number}", 2))[0] for number in range(5)]
    followers = [asyncio.ensure_future(anext(model.logs(follow=True, last=0), None)) for model in models]
    held = [weakref.ref(served.runtime.models[model.uuid].scope) for model in models]
    await soon(lambda: sum(call.method == "Client.Logs" for call in served.runtime.calls) == len(models))
    for model in models:
        await model.tasks.start_command("never answered", machines=["0"])
        await model.abandon()
        await model.wait_until_gone()
    await asyncio.gather(*followers, return_exceptions=True)
    for task in served.fleet.tasks:
        task.cancel()

    def are_freed():
        gc.collect()
        return not any(reference() for reference in held)

    await soon(are_freed)
    names = " ".join(task.get_name() for task in asyncio.all_tasks())
    assert not any(model.uuid in names for model in models)
    assert not served.runtime.calls


async def test_metering_charges_only_for_work_and_passes_cancellation_on():
    charges, cleaned = [], asyncio.Event()

    async def work():
        try:
            time.sleep(0.01)
            await asyncio.Future()
        finally:
            await asyncio.sleep(0)
            cleaned.set()

    async def run():
        await metered(work(), charges.append)

    task = asyncio.create_task(run())
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() and cleaned.is_set()
    assert len(charges) == 3 and charges[0] >= 0.01


async def test_work_pays_for_itself_while_it_runs(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(
        pacing, "time", SimpleNamespace(monotonic=lambda: clock.now, perf_counter=lambda: clock.now)
    )

    async def work():
        clock.now += 1

    await shares.charged(pace := pacing.Pace(0), work())
    clock.now = 100 + 1 / limits.TIME_SHARE - 0.01
    assert not pace.is_settled
    clock.now += 0.02
    assert pace.is_settled
