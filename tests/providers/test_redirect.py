"""What a move or a restore does to running machines: new tags, and a new config for the agent."""

import msgspec
import pytest
from msgspec.structs import replace
from tests.support.cli import eventually
from tests.support.lxd import ssh_host, two_users

from covey.client import Home
from covey.client.clouds import access_to
from covey_controller import pki
from covey_core.cloud import AGENT_CONFIG_PATH, CONTROLLER_TAG, MOVE_TAG, AgentConfig, Site
from covey_core.errors import CoveyError, Refused
from covey_providers.contract import open_provider

users = pytest.fixture(two_users)


def bootstrap(covey):
    covey("bootstrap", "local", "home", "--model-default", "charmhub-url=")
    return {CONTROLLER_TAG: Home(covey.home).read().account().uuid}


def on_machine(covey, command):
    return covey("exec", "--machine", "0", "--", command).strip()


async def redirect_and_see_the_workload_run_on(covey, provider, tags):
    covey.wait()
    workload = on_machine(covey, "setsid sleep 600 >/dev/null 2>&1 </dev/null & echo $!")
    agent = msgspec.json.decode(on_machine(covey, f"cat {AGENT_CONFIG_PATH}"), type=AgentConfig)
    (machine,) = await provider.resources(tags)
    instance = await provider.describe(machine.id)
    await provider.redirect(instance, replace(agent, addresses=("127.0.0.1:9",)))
    eventually(lambda: covey.json("status")["machines"]["0"]["juju-status"]["current"] != "started")
    await provider.redirect(instance, agent)
    assert on_machine(covey, f"cat /proc/{workload}/comm") == "sleep"
    return machine, instance, agent


async def test_a_local_machine(covey, tmp_path):
    tags, provider = bootstrap(covey), open_provider(access_to(Home(covey.home), Site("local")))
    covey("add-machine")
    machine, instance, agent = await redirect_and_see_the_workload_run_on(covey, provider, tags)

    home = covey.home / "clouds/local/machines" / machine.id / "root/var/lib/covey"
    home.rename(home.with_name("moved"))
    home.symlink_to(tmp_path)
    with pytest.raises(CoveyError, match="cannot write"):
        await provider.redirect(instance, agent)
    assert not list(tmp_path.iterdir())

    await provider.amend(tags, {MOVE_TAG: "other"})
    try:
        said = covey.run("kill-controller", "home", "--no-prompt").stderr
        assert f"{machine.id} on local: it is moving to controller other" in said
        assert await provider.describe(machine.id) == instance
    finally:
        await provider.sweep({MOVE_TAG: "other"})
        await provider.detach(tags[CONTROLLER_TAG])


async def test_a_users_host_is_that_controllers_which_its_agent_follows(users, lxd, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SSH_AUTH_SOCK", "")
    covey, target = users[0], f"root@{ssh_host(lxd, tmp_path, 'box')}"
    tags, provider = bootstrap(covey), open_provider(access_to(Home(covey.home), Site("ssh", target)))
    covey("add-machine", f"ssh:{target}")
    machine, instance, agent = await redirect_and_see_the_workload_run_on(covey, provider, tags)
    with pytest.raises(Refused, match=r"never logs in .*systemctl restart covey-agent"):
        await open_provider(provider.access_from_inside()).redirect(instance, agent)

    await provider.amend(tags, {MOVE_TAG: "other"})
    await provider.sweep(tags)
    await provider.retag(machine, tags)  # its tags have since changed
    await provider.amend(tags, {MOVE_TAG: None})
    assert await provider.resources(tags) == [machine]

    await provider.redirect(instance, replace(agent, ca_certificate=pki.new_authority("other").certificate))
    covey("kill-controller", "home", "--no-prompt")
    (moved,) = await provider.resources({CONTROLLER_TAG: "other"})
    assert moved.tags == machine.tags | {CONTROLLER_TAG: "other"}
