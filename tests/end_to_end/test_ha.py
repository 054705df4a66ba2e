"""A controller of several nodes, as its users see it."""

import os
import re
import signal
import subprocess
import sys

import pymongo
import pytest
from pymongo.errors import OperationFailure, ServerSelectionTimeoutError
from tests.controller.conftest import mongo_uri  # noqa: F401 (a fixture)
from tests.support.builds import another_build
from tests.support.charms import shell_charm
from tests.support.cli import join, processes_under
from tests.support.lxd import two_users
from tests.support.nodes import balanced, local_nodes
from tests.support.offers import echo, relate, say

from covey.client import Home, open_controller
from covey_controller.local.ports import free_ports, is_free
from covey_system.processes import Process

users = pytest.fixture(two_users)
QUIET = "--model-default", "charmhub-url="
HOOKS = "exec", "--unit", "app/0", "cat /var/log/hooks-app"


def deploy(covey, folder):
    options = {"word": {"type": "string", "default": "first"}}
    covey(
        "deploy",
        shell_charm(folder, "app", {"config-changed": "status-set active $(config-get word)"}, options),
    )
    covey.wait()


def say_and_hear(covey, word):
    """A write goes through the controller to an agent, and the hook's own write comes back."""
    covey("config", "app", f"word={word}")
    covey.wait()
    assert covey.json("status")["applications"]["app"]["units"]["app/0"]["workload-status"]["message"] == word


def lose(node):
    node.halt()
    node.mongod.stop(grace=0)


def test_a_controller_grows_and_outlives_the_node_that_it_began_as(covey, tmp_path):
    covey("bootstrap", "local", "c", *QUIET)
    deploy(covey, tmp_path)
    other, before = join(covey, "bob", tmp_path, "read", "default"), covey(*HOOKS).split()
    assert "1, 3, 5 or 7" in covey.fails("enable-ha", "-n", "2")
    assert "the controller's last" in covey.fails("remove-node", "0", "--no-prompt")
    covey("enable-ha")
    assert [node["database"] for node in covey.json("nodes").values()] == [
        "primary",
        "secondary",
        "secondary",
    ]
    other("models")
    covey.wait()

    member = local_nodes(covey)[1]
    anonymous = "mongodb://" + member.mongod.own_uri.partition("@")[2]
    without_certificate = re.sub("&tlsCertificateKeyFile=[^&]*", "", anonymous)
    for uri in (member.settings.mongo_uri, without_certificate):
        with (
            pymongo.MongoClient(uri, serverSelectionTimeoutMS=300) as client,
            pytest.raises(ServerSelectionTimeoutError),
        ):
            client.admin.command("ping")
    with pymongo.MongoClient(anonymous) as client, pytest.raises(OperationFailure):
        client.list_database_names()

    lose(local_nodes(covey)[0])
    say_and_hear(covey, "second")
    assert covey(*HOOKS).split() == [*before, "config-changed"]
    assert "second" in other("status", "-m", "admin/default")
    assert "remove-node 0" in covey.fails("enable-ha")
    assert "too few healthy nodes" in covey.fails("remove-node", "1", "--no-prompt")


@pytest.mark.slow
def test_nodes_are_replaced_upgraded_stopped_removed_and_restored(covey, tmp_path):
    covey("bootstrap", "local", "c", *QUIET)
    deploy(covey, tmp_path)
    covey("enable-ha")
    for name in "xyzw":
        covey("add-model", name, "--no-switch")
    assert [node["models"] for node in balanced(covey, 3).values()] == [2, 2, 2]
    assert "already" in covey.run("enable-ha").stderr
    assert "choose which go" in covey.fails("enable-ha", "-n", "1")
    assert "node 7 not found" in covey.fails("remove-node", "7", "--no-prompt")

    covey("remove-node", "0", "--no-prompt")  # alive, and with the primary
    covey("enable-ha")
    lose(local_nodes(covey)[1])
    balanced(covey, 2)
    covey("remove-node", "1", "--no-prompt")
    covey("enable-ha")
    assert list(balanced(covey, 3)) == ["2", "3", "4"]
    say_and_hear(covey, "replaced")

    paused = Process.running(local_nodes(covey)[2].pid_file).pid
    os.kill(paused, signal.SIGSTOP)
    try:
        balanced(covey, 2)
        say_and_hear(covey, "paused")
    finally:
        os.kill(paused, signal.SIGCONT)
    old = balanced(covey, 3)["2"]["build"]

    covey = another_build(covey, tmp_path / "new")
    assert "now runs 9.9.9" in covey.run("upgrade-controller").stderr
    assert old not in {node["build"] for node in covey.json("nodes").values()}
    covey("stop-controller")
    assert not processes_under(covey.home / "clouds")
    covey("start-controller")
    balanced(covey, 3)
    say_and_hear(covey, "restarted")

    (tmp_path / "passphrase").write_text("correct horse")
    archive = tmp_path / "backup", "--passphrase-file", tmp_path / "passphrase"
    covey("create-backup", "--filename", *archive)
    for number in "23":
        covey("remove-node", number, "--no-prompt")
    say_and_hear(covey, "alone")
    folder = local_nodes(covey)[4].folder.parents[1]
    covey("stop-controller", "--keep-machines")
    folder.rename(tmp_path / "lost")
    covey("restore-backup", *archive)
    assert list(covey.json("nodes")) == ["0"]
    say_and_hear(covey, "restored")


@pytest.mark.slow
def test_a_new_store_format_waits_for_the_last_old_node(covey, tmp_path):
    covey("bootstrap", "local", "c", *QUIET)
    covey("enable-ha")
    step = """
async def _step(database):
    live = await database.leases.find({"holder": {"$ne": ""}}).to_list()
    assert all(b'"store_format":%d' % FORMAT_VERSION in lease["card"] for lease in live)
STEPS.append(_step)
FORMAT_VERSION += 1
"""
    new = another_build(covey, tmp_path / "new", ("covey_controller/store/format.py", step))
    new("upgrade-controller")
    new("add-model", "after")
    balanced(new, 3)
    assert "waiting" not in new("nodes") and "newer than" in covey.fails("upgrade-controller")


@pytest.mark.slow
async def test_what_spans_models_works_across_nodes(covey, tmp_path):
    covey("bootstrap", "local", "b", *QUIET)
    covey("enable-ha")
    covey("bootstrap", "local", "a", *QUIET)
    covey("enable-ha")
    home = Home(covey.home)
    async with open_controller("a", home) as a, open_controller("b", home) as b:
        first, second = await a.model("default"), await a.add_model("shop")
        balanced(covey, 3)
        await relate(first, second, tmp_path)
        for node in await a.nodes():
            a.connection = a.connection.at_node(node.door)
            a._stub = a.connection.stub
            assert [info.unit_count for info in await a.models()] == [0, 1, 1]
            assert await a.cloud_resources(orphans=True) == []
        assert "admin/default.shared" in covey("find-offers")

        await a.moves.migrate(first.uuid, b, rename="moved")
        for name in "ab":
            lose(local_nodes(covey, name)[0])
        await say(second, "hello")
        await second.wait(90)
        assert await echo(second) == "hello"
        await b.moves.migrate(first.uuid, a)
        await first.wait(90)
    assert "--destroy-all-models" in covey.fails("destroy-controller", "a", "--no-prompt")
    covey("destroy-controller", "a", "--destroy-all-models", "--no-prompt")
    assert not list(covey.home.glob("clouds/local/machines/*"))


@pytest.mark.slow
def test_users_run_the_processes_themselves_on_their_own_replica_set(covey, mongo_uri, tmp_path):  # noqa: F811
    ports = [port for port in free_ports(20) if is_free(port + 1) and is_free(port + 2)]
    places, started = [f"127.0.0.1:{port}" for port in ports[:3]], []
    prepare = "prepare-controller", "ssh", "c", "--mongo-uri", mongo_uri, "--output", tmp_path / "nodes"
    assert "not an IPv4 address" in covey.fails(*prepare, "--node", "example")
    assert "an address of its own" in covey.fails(*prepare, "--node", places[0], "--node", places[0])
    files = covey(*prepare, "--node", places[0], "--node", places[1]).splitlines()
    assert all(os.stat(file).st_mode & 0o077 == 0 for file in files)

    def start(file):
        command = [sys.executable, "-m", "covey_controller", file]
        started.append(
            subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        )

    try:
        for file in files:  # both at once find an empty database
            start(file)
        balanced(covey, 2)
        assert "prepare-node" in covey.fails("enable-ha")
        covey("add-model", "shop")
        covey("prepare-node", places[2], "--output", tmp_path / "third.json")
        start(tmp_path / "third.json")
        assert list(balanced(covey, 3)) == ["0", "1", "2"]
        started[0].terminate()
        covey("remove-node", "1", "--no-prompt")
        assert started[0].wait(30) == 0 and started[1].wait(30) == 1
        assert "was removed" in started[1].stderr.read()
        assert balanced(covey, 1)["2"]["models"] == 3
        covey("model-config", "update-status-hook-interval=7m")
        covey("destroy-controller", "c", "--no-prompt")
    finally:
        for process in started:
            process.kill()
            process.communicate()


@pytest.mark.slow
def test_on_lxd_a_controller_grows_loses_a_machine_and_is_mended_and_upgraded(users, lxd, tmp_path):
    covey = users[0]
    covey("bootstrap", "lxd", "c", *QUIET)
    deploy(covey, tmp_path)
    covey("enable-ha")
    covey.wait("-m", "admin")
    machines = covey.json("status", "-m", "admin")["machines"]
    assert [node["address"] for node in covey.json("nodes").values()] == [
        f"{machines[number]['dns-name']}:17070" for number in "012"
    ]
    lxd("stop", "--force", machines["0"]["instance-id"])
    say_and_hear(covey, "second")
    covey("add-unit", "app")
    covey.wait()

    covey("remove-node", "0", "--no-prompt")
    covey("enable-ha")
    covey.wait("-m", "admin")
    assert list(balanced(covey, 3)) == ["1", "2", "3"]
    assert machines["0"]["instance-id"] not in lxd.instances()

    covey = another_build(covey, tmp_path / "new")
    assert "now runs 9.9.9" in covey.run("upgrade-controller").stderr
    covey("remove-node", "1", "--no-prompt")
    covey.wait("-m", "admin")
    say_and_hear(covey, "third")
    assert covey.json("cloud-resources", "--orphans") == [] and len(lxd.instances()) == 4
    covey("destroy-controller", "c", "--destroy-all-models", "--no-prompt")
    assert lxd.instances() == []
