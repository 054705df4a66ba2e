"""Whatever fails, at whichever step of a move, one controller ends up with the model, unaided."""

import asyncio
import os
import signal
import socket
import tempfile
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import pytest
from msgspec.structs import replace
from tests.support.charms import hooks_of, shell_charm
from tests.support.cli import REPOSITORY, agent_pid, eventually
from tests.support.moves import bootstrap_pair, open_pair, sole_owner

from covey.client import CoveyError
from covey.client.connection import Connection
from covey_system.processes import Process


class Cable:
    """A TCP proxy that can be cut."""

    def __init__(self, address):
        self.address, self.is_cut, self.ends = address, False, []

    async def carry(self, reader, writer):
        async def pump(source, sink):
            with suppress(OSError):
                while data := await source.read(65536):
                    sink.write(data)
            sink.close()

        with suppress(OSError):
            if not self.is_cut:
                far_reader, far_writer = await asyncio.open_connection(*self.address.split(":"))
                self.ends += [writer, far_writer]
                await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))
        writer.close()

    def cut(self):
        self.is_cut = True
        while self.ends:
            self.ends.pop().transport.abort()


@asynccontextmanager
async def cabled(monkeypatch, *controllers):
    """Controllers are told to reach each other only by the cables."""
    cables, servers, route = {}, {}, Connection.route
    for controller in controllers:
        cables[controller.uuid] = Cable(controller.account.api_endpoints[0])
        servers[controller.uuid] = await asyncio.start_server(cables[controller.uuid].carry, "127.0.0.1")

    async def by_cable(self):
        port = servers[self.account.uuid].sockets[0].getsockname()[1]
        return replace(await route(self), addresses=(f"127.0.0.1:{port}",))

    monkeypatch.setattr(Connection, "route", by_cable)
    yield cables
    for uuid, server in servers.items():
        server.close()
        cables[uuid].cut()


@contextmanager
def tripping(wire, on_step):
    """Not asyncio's server: as it closes, it may leave a new caller waiting for good."""

    def answer():
        with listener.accept()[0] as caller:
            on_step(caller.recv(1024).decode().strip())

    loop = asyncio.get_running_loop()
    with socket.create_server(str(wire), family=socket.AF_UNIX) as listener:
        loop.add_reader(listener, answer)
        try:
            yield
        finally:
            loop.remove_reader(listener)
            wire.unlink()


@pytest.mark.parametrize("victim", ["source", "target", "agent", "link"])
async def test_a_failure_at_each_step_in_turn(covey, tmp_path, monkeypatch, victim):
    wire = Path(tempfile.mkdtemp(prefix="wire-"), "socket")
    covey.env |= {"PYTHONPATH": str(REPOSITORY / "tests/support/tripwire"), "TRIPWIRE": str(wire)}
    bootstrap_pair(covey)
    charm = shell_charm(
        tmp_path, "app", options={"n": {"type": "int"}}, storage={"data": {"type": "filesystem"}}
    )
    async with open_pair(covey) as pair, cabled(monkeypatch, *pair) as cables:
        source, target = pair
        model = await source.add_model("shop")
        await model.deploy(charm)
        _, resources = await sole_owner(uuid := model.uuid, source, target)
        instance, hooks = (await model.status()).machines["0"].instance_id, await hooks_of(model, "app/0")
        endings = {}

        def strike():
            if victim == "link":
                cables[target.uuid].cut()
            elif victim == "agent":
                os.kill(agent_pid(covey, instance), signal.SIGKILL)
            else:
                folder = source.home.controller_folder((source if victim == "source" else target).uuid)
                Process.running(folder / "controller.pid").end()

        async def move(until=None):
            """Strikes at that step. Returns the move, and the steps so far."""
            steps, struck = [], asyncio.get_running_loop().create_future()

            def on_step(step):
                if steps or "decision=," in step:  # not a late step of the last move
                    steps.append(step)
                if steps[-1:] == [until] and not struck.done():
                    struck.set_result(strike())

            with tripping(wire, on_step):
                moving = asyncio.create_task(source.moves.migrate(uuid, target))
                await (asyncio.wait_for(struck, 60) if until else moving)
            return moving, steps

        _, steps = await move()
        source, target = target, source
        for number, step in enumerate(steps):
            moving, _ = await move(step)
            writing = asyncio.create_task(source.model_by_uuid(uuid).configure("app", {"n": number}))
            if victim == "link":
                await asyncio.wait([moving], timeout=0.3)
                cables[target.uuid].is_cut = False
            elif victim != "agent":
                await asyncio.to_thread(
                    covey, "start-controller", (source if victim == "source" else target).name
                )
            with suppress(CoveyError):
                await moving
            await writing
            owner, now = await sole_owner(uuid, source, target)
            model, endings[step] = (
                owner.model_by_uuid(uuid),
                "moved" if owner is target else "stayed",
            )
            hooks.append("config-changed")
            assert (now, (await model.config("app"))["n"].value) == (resources, number), step
            assert await hooks_of(model, "app/0") == hooks, step
            source, target = (target, source) if owner is target else (source, target)
    assert len(endings) == 12, endings
    assert endings["after departure decision=commit"] == "moved"
    if victim == "source":
        assert endings["before departure decision=commit"] == "stayed"


def test_what_is_not_yet_retagged_is_neither_leaked_nor_swept(covey, tmp_path):
    covey.env |= {
        "PYTHONPATH": str(REPOSITORY / "tests/support/tripwire"),
        "TRIPWIRE": str(tmp_path / "wire"),
    }
    bootstrap_pair(covey)
    for name in ("mended", "lost"):
        covey("add-model", name, "-c", "a")
        covey("add-machine")
        covey.wait()
    (stale := tmp_path / "wire.stale").touch()
    assert "goes on: the cloud does not list machine 0" in covey.run("migrate", "a:mended", "b").stderr
    assert covey("exec", "-m", "b:mended", "--machine", "0", "echo usable") == "usable\n"
    covey("remove-machine", "-m", "b:mended", "0")
    stale.unlink()
    covey.wait("-m", "b:mended")
    assert len(list(covey.home.glob("clouds/local/machines/*.json"))) == 1

    stale.touch()
    covey("migrate", "a:lost", "b")
    target = covey.json("show-controller", "b")["b"]["uuid"]
    for name in "ab":
        assert "it is moving" in covey.run("kill-controller", name, "--no-prompt").stderr
    covey("kill-controller", target, "--include-moving", "--no-prompt")
    assert not (covey.home / "clouds").exists()


@pytest.mark.parametrize("lost", "ab")
async def test_the_survivor_claims_the_model_when_the_other_is_lost_for_good(covey, lost):
    wire = Path(tempfile.mkdtemp(prefix="wire-"), "socket")
    covey.env |= {"PYTHONPATH": str(REPOSITORY / "tests/support/tripwire"), "TRIPWIRE": str(wire)}
    bootstrap_pair(covey)
    covey("add-model", "shop")
    covey("add-machine")
    covey.wait()
    pid, struck = covey.json("show-controller", lost)[lost]["pid"], asyncio.Event()

    def on_step(step):
        if step == "after departure decision=commit":
            os.kill(pid, signal.SIGKILL)
            struck.set()

    with tripping(wire, on_step):
        await asyncio.to_thread(covey, "migrate", "shop", "b", "--no-wait")
        await struck.wait()
    survivor, state = ("b", "arriving") if lost == "a" else ("a", "leaving")
    await asyncio.to_thread(eventually, lambda: state in covey("models", "-c", survivor))
    assert "it is moving" in covey.run("kill-controller", lost, "--no-prompt").stderr
    covey("claim-model", f"{survivor}:shop", "--no-prompt")
    covey.wait("-m", f"{survivor}:shop")
    assert covey("exec", "-m", f"{survivor}:shop", "--machine", "0", "echo here") == "here\n"
    covey("destroy-controller", survivor, "--destroy-all-models", "--no-prompt")
    assert not (covey.home / "clouds").exists()
