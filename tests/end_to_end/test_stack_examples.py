"""The examples of stacks, and Heat's own answers, through the command line."""

import json
import os
from pathlib import Path

import pytest
from tests.support.cli import EXAMPLES, REPOSITORY, page

from covey.client import Invalid

STACKS = EXAMPLES.with_name("stacks")
CASES = Path(os.environ.get("COVEY_CASES", REPOSITORY.parent / "shared/cases"), "heat")


@pytest.mark.skipif(not CASES.exists(), reason=f"Heat's cases are not in {CASES}; set COVEY_CASES")
async def test_each_case_gives_heats_outputs_or_is_refused(model):
    for expected in CASES.glob("*.expected.json"):
        name = expected.name.partition(".")[0]
        await model.stacks.deploy(CASES / f"{name}.yaml", f"case{name}")
        assert (await model.stacks.show(f"case{name}")).outputs == json.loads(expected.read_text()), name
    count = len(await model.stacks.all())
    for bad in CASES.glob("bad*.yaml"):
        with pytest.raises(Invalid):
            await model.stacks.deploy(bad, "bad")
    assert len(await model.stacks.all()) == count > 10


def check_hosts(cli, size):
    cli.wait()
    names, machines = cli.json("show-stack", "c")["outputs"]["names"], cli.json("status")["machines"]
    assert len(set(names)) == len(machines) == size
    for result in json.loads(cli("exec", "--all", "--format=json", "grep cluster /etc/hosts")).values():
        entries = [line.split()[:2] for line in result["results"]["stdout"].splitlines()]
        assert [name for _, name in entries] == names
        assert {address for address, _ in entries} == {machine["dns-name"] for machine in machines.values()}


def test_a_cluster_with_map(cli):
    for size in (2, 3, 1):
        cli("deploy", STACKS / "cluster-map.yaml", "c", "--param", f"size={size}")
        check_hosts(cli, size)
    assert "No changes" in cli("deploy", STACKS / "cluster-map.yaml", "c", "--param", "size=1", "--dry-run")
    assert cli("export-stack", "c") == (STACKS / "cluster-map.yaml").read_text()
    cli("remove-stack", "c", "--no-prompt")
    cli.wait()
    assert cli.json("stacks") == {} and cli.json("cloud-resources") == []


def test_a_cluster_with_a_scaling_group(cli):
    cli("deploy", STACKS / "cluster-group.yaml", "c")
    check_hosts(cli, 2)
    cli("signal-stack", "c", "grow")
    check_hosts(cli, 3)
    cli("deploy", STACKS / "cluster-group.yaml", "c")
    check_hosts(cli, 3)
    cli("signal-stack", "c", "shrink")
    check_hosts(cli, 2)
    assert list(cli.json("show-stack", "c/nodes/1")["resources"]) == ["server"]
    assert cli("export-stack", "c/nodes/1") == (STACKS / "node.yaml").read_text()
    assert "not an OS::Heat::ScalingPolicy" in cli.fails("signal-stack", "c", "hosts")


def test_two_vendors_each_have_a_myhost(cli):
    cli("deploy", EXAMPLES / "vendor-blog", "blog")
    cli("deploy", EXAMPLES / "vendor-db", "db")
    cli("integrate", "blog", "db")
    cli.wait()
    status = cli.json("status")
    servers = {
        one["display-name"]: one["dns-name"] for one in status["machines"].values() if "display-name" in one
    }
    assert servers.keys() == {"blog/myHost", "db/myHost"} and cli.json("stacks") == {}
    assert status["applications"]["blog"]["stack"]["current"] == "CREATE_COMPLETE"
    assert (
        status["applications"]["blog"]["application-status"]["message"]
        == f"serving at {servers['blog/myHost']}"
    )
    assert page(servers["blog/myHost"]) == "First post"
    password = cli.json("show-stack", "db")["outputs"]["password"]
    assert password not in cli("show-stack", "blog") + cli("debug-log", "--replay") + cli(
        "operations", "--format=json"
    )
    assert "goes with it" in cli.fails("remove-stack", "blog", "--no-prompt")
    assert "blog/myHost" in cli("remove-application", "blog", "--dry-run")
    cli("remove-application", "blog")
    cli.wait()
    assert [one.get("display-name") for one in cli.json("status")["machines"].values()] == [None, "db/myHost"]


def serve_from_a_volume(cli):
    words = "deploy", STACKS / "server.yaml", "s"
    assert "not enforced" in (plan := cli(*words, "--dry-run")) and "8080/tcp from 0.0.0.0/0" in plan
    assert cli.json("status")["machines"] == {}
    for greeting, lines in (("hello", "1"), ("hello", "1"), ("again", "2")):
        cli(*words, "--param", f"greeting={greeting}")
        cli.wait()
        assert cli.json("show-stack", "s")["outputs"]["lines"] == lines
    assert (
        cli("exec", "--machine", "0", "mountpoint -q /srv/data && cat /srv/data/index.html")
        == "hello\nagain\n"
    )
    assert "attached" in cli("storage")
    assert "change that stack" in cli.fails("remove-machine", "0") + cli.fails("remove-storage", "volume/0")
    assert "--destroy-storage" in cli.fails(*words, "--param", "size=2")
    assert "--destroy-storage" in cli.fails("remove-stack", "s", "--no-prompt")
    cli(*words, "--param", "size=2", "--param", "greeting=anew", "--destroy-storage")
    cli.wait()
    assert cli("exec", "--machine", "0", "cat /srv/data/index.html") == "anew\n"
    cli("remove-stack", "s", "--no-prompt", "--destroy-storage")
    cli.wait()
    assert cli.json("cloud-resources") == []


def test_a_server_with_a_volume_on_the_local_cloud(cli):
    serve_from_a_volume(cli)


def test_the_same_on_lxd(covey, lxd):
    covey.env |= lxd.env
    covey("bootstrap", "local", "c")
    covey("add-model", "far", "lxd")
    serve_from_a_volume(covey)
