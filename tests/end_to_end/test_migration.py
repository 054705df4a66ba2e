"""Moving live models between controllers."""

import asyncio
import os
import signal
from contextlib import contextmanager

import pytest
from tests.support.charms import hooks_of, output, shell_charm, until, until_output
from tests.support.cli import Cli, agent_pid, eventually, join
from tests.support.moves import bootstrap_pair, open_pair, sole_owner, stored

from covey_system.processes import Process


@pytest.fixture
def covey(covey):
    bootstrap_pair(covey)
    covey("add-model", "shop")
    return covey


def pid_of(covey, controller):
    return covey.json("show-controller", controller)[controller]["pid"]


async def test_every_blocker_is_listed_and_nothing_changes(covey):
    covey("add-model", "shop", "-c", "b", "--no-switch")
    error = covey.fails("migrate", "admin", "b", "--dry-run")
    assert "controller's own model" in error and 'has a model "admin/admin"' in error
    assert "--rename" in covey.fails("migrate", "shop", "b")
    assert "on that controller already" in covey.fails("migrate", "shop", "a")
    assert "not a valid model name" in covey.fails("migrate", "shop", "b", "--rename", "Shop")
    covey("migrate", "shop", "b", "--rename", "store", "--dry-run")
    assert covey.json("show-migration") == covey.json("show-migration", "-c", "b") == []
    assert "not leaving" in covey.fails("abort-migration", "shop")
    assert "nothing to settle" in covey.fails("claim-model", "shop", "--no-prompt")

    assert "default" in (error := covey.fails("migrate", "--all", "b")) and "shop" in error
    covey("add-model", "lab")
    covey("migrate", "--all", "b", "--rename", "old-*")
    names = {where: [m["short-name"] for m in covey.json("models", "-c", where)["models"]] for where in "ab"}
    assert names == {"a": ["admin"], "b": ["admin", "default", "lab", "old-default", "old-shop", "shop"]}
    assert covey("switch").strip() == "b:lab"
    assert {"name": "old-shop", "controller": "b"}.items() <= covey.json("status", "-m", "a:shop")[
        "model"
    ].items()
    assert 'it is now "b:admin/old-shop"' in covey.fails("destroy-model", "a:shop", "--no-prompt")


async def test_a_running_hook_an_action_and_open_streams_go_on_at_the_target(covey, tmp_path):
    hooks = {
        "config-changed": """
            [ "$(config-get slow --format json)" = true ] || exit 0
            touch /tmp/begun; until [ -e /tmp/go ]; do sleep 0.02; done
            state-set done=yes; secret-add word=late
        """,
        "work": "until [ -e /tmp/go ]; do sleep 0.02; done; action-set n=1",
    }
    charm = shell_charm(tmp_path, "app", hooks, {"slow": {"type": "boolean"}}, {"work": {"parallel": True}})
    async with open_pair(covey) as (a, b):
        model = await a.model("shop")
        await model.deploy(charm)
        await model.deploy(shell_charm(tmp_path, "broken", {"install": "exit 1"}), to=["0"])
        await until(lambda: _has_run(model, "start"))
        before = await hooks_of(model, "app/0")
        await model.configure("app", {"slow": True})
        await until_output(model, "0", "[ -e /tmp/begun ]")
        action = asyncio.create_task(a.model_by_uuid(model.uuid).run("app/0", "work"))
        lines = []

        async def follow():
            async for line in a.model_by_uuid(model.uuid).logs(follow=True):
                lines.append(line)

        following = asyncio.create_task(follow())
        await until(lambda: _has_run(model, ""))
        await a.moves.migrate(model.uuid, b)
        await output(model, "0", "touch /tmp/go")
        assert (await action)["app/0"].results["n"] == "1"
        assert await output(model, "app/0", "state-get done") == "yes"
        assert sorted(await hooks_of(model, "app/0")) == sorted([*before, "config-changed", ""])
        assert len(await model.secrets.list()) == 1 and model.account.uuid == b.uuid
        everything = [line async for line in model.logs()]
        await asyncio.to_thread(eventually, lambda: lines[: len(everything)] == everything)
        following.cancel()


async def _has_run(model, hook):
    return hook in await hooks_of(model, "app/0")


@contextmanager
def hung(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextmanager
def agent_down(covey, machine):
    """Its supervisor is stopped, so that nothing starts it again."""
    instance = covey.json("status")["machines"][machine]["instance-id"]
    with hung(Process.running(covey.home / "clouds/local/machines" / instance / "init.pid").pid):
        os.kill(agent_pid(covey, instance), signal.SIGKILL)
        eventually(lambda: covey.json("status")["machines"][machine]["juju-status"]["current"] == "down")
        yield


def test_an_agent_that_was_down_throughout_follows_two_moves(covey):
    covey("bootstrap", "local", "c", "--no-switch")
    covey("add-machine", "-n", "2")
    covey.wait()
    with agent_down(covey, "1"):
        assert "will follow when they are back: 1" in covey.run("migrate", "shop", "b").stderr
        covey("migrate", "shop", "c")
        declined = covey.run("destroy-controller", "a", input="no\n").stderr
        assert "yet to follow this controller's redirect: 1" in declined
    covey.wait()
    assert covey("switch").strip() == "c:shop"
    eventually(
        lambda: "awaited" not in "".join(covey("show-migration", "-c", at, "--format=json") for at in "ab")
    )
    for where in "ab":
        assert "WARNING" not in covey.run("destroy-controller", where, "--no-prompt").stderr
    assert covey("exec", "--machine", "1", "echo here").strip() == "here"


def test_the_target_fetches_an_agent_whose_source_was_killed_first(covey):
    covey("add-machine")
    covey.wait()
    with agent_down(covey, "0"):
        covey("migrate", "shop", "b")
        covey("kill-controller", "a", "--no-prompt")
    covey.wait()
    assert covey("exec", "--machine", "0", "echo here").strip() == "here"


async def test_an_abort_leaves_nothing_at_the_target(covey):
    covey("add-machine")
    covey.wait()
    async with open_pair(covey) as (a, b):
        uuid = (model := await a.model("shop")).uuid
        with hung(agent_pid(covey, (await model.status()).machines["0"].instance_id)):
            covey("migrate", "shop", "b", "--no-wait")
            eventually(lambda: "connecting the agents" in covey("status"))
            assert "moving already" in covey.fails("migrate", "shop", "b")
            assert "not settled" in covey.fails("destroy-controller", "b", "--no-prompt")
            covey("abort-migration", "shop")
        assert (await sole_owner(uuid, a, b))[0] is a
        assert "admin asked" in covey("show-migration", "shop")
        await until(lambda: _is_empty(b, uuid))
        await a.moves.migrate(uuid, b)
        await until(lambda: _is_empty(a, uuid))


async def _is_empty(controller, uuid):
    return not await stored(controller, uuid)


def test_a_move_never_widens_access(covey, tmp_path):
    bob, carol = (join(covey, name, tmp_path, "write", "shop") for name in ("bob", "carol"))
    dave = join(covey, "dave", tmp_path, "admin", "shop")
    covey("disable-user", "dave")
    namesake = Cli(tmp_path / "namesake")
    for user, name in ((namesake, "bob"), (carol, "carla")):
        user(*covey("add-user", name, "-c", "b").split()[1:])
    bob("switch", "admin/shop")
    assert '"bob" keeps access, as the guest "bob@' in covey.run("migrate", "shop", "b").stderr

    assert namesake.json("models")["models"] == []
    bob("model-config", "update-status-hook-interval=7m")
    assert bob.json("whoami")["controller"] == "b" and bob.json("whoami")["user"].startswith("bob@")
    assert "needs admin access" in bob.fails("rename-model", "shop", "mine")
    assert "add-model access" in bob.fails("add-model", "mine")
    assert "denied" in dave.fails("status", "-m", "shop")
    carol("status", "-m", "a:shop")  # she holds both keys, so the guest turns out to be her
    access = {
        name.partition("@")[0]: user["access"]
        for name, user in covey.json("show-model")["shop"]["users"].items()
    }
    assert access == {"admin": "admin", "bob": "write", "carla": "write", "dave": "admin"}
    assert [u["user-name"][:5] for u in covey.json("users", "--all") if u.get("disabled")] == ["dave@"]

    covey("migrate", "shop", "a")
    assert bob.json("show-model")["shop"]["users"]["bob"]["access"] == "write"
    assert [entry["action"] for entry in covey.json("audit-log", "-m", "shop")].count("SetConfig") == 1


async def test_machines_that_are_still_starting_come_along(covey, tmp_path):
    async with open_pair(covey) as (a, b):
        model = await a.model("shop")
        await model.deploy(shell_charm(tmp_path, "app"), units=0)
        for source, target in ((a, b), (b, a), (a, b)):
            await model.add_units("app", 2)
            await source.moves.migrate(model.uuid, target)
        owner, resources = await sole_owner(model.uuid, a, b)
        assert owner is b and len(resources) == 6
        assert [(await hooks_of(model, f"app/{number}")).count("install") for number in range(6)] == [1] * 6
