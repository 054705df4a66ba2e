"""`lxd:N`: real LXD inside machines that are themselves LXD containers."""

import json

import pytest
from tests.support.charms import shell_charm
from tests.support.cli import eventually, page
from tests.support.images import serving_images
from tests.support.lxd import ssh_host, two_users
from tests.support.stand_ins import model_of, site

users = pytest.fixture(two_users)


@pytest.fixture
def covey(users, lxd, tmp_path):
    with serving_images(lxd) as images:
        cloud = {"type": "lxd", "endpoint": f"unix:{lxd.socket}", "config": {"image-server": images.url}}
        (tmp_path / "cloud.yaml").write_text(json.dumps({"clouds": {"lab": cloud}}))
        users[0]("add-cloud", "lab", tmp_path / "cloud.yaml")
        users[0]("bootstrap", "local", "staging", "--model-default", "charmhub-url=")
        users[0]("add-model", "shop", "lab")
        yield users[0]


def containers_on(lxd, host):
    return lxd("exec", host, "--", "lxc", "list", "-cn", "-fcsv").split()


def test_on_a_machine_of_the_cloud(covey, lxd, tmp_path):
    assert "kvm is not supported" in covey.fails("add-machine", "kvm")
    covey(
        "deploy",
        site(tmp_path),
        "--to",
        "lxd",
        "--base",
        "debian@12",
        "--constraints",
        "mem=1G image-id=debian12",
    )
    covey("expose", "site")
    covey.wait()
    host = covey.json("status")["machines"]["0"]
    name, container = host["instance-id"], host["containers"]["0/lxd/0"]
    assert containers_on(lxd, name) == [container["instance-id"]]
    inside = "exec", name, "--", "lxc", "config"
    config = lxd(*inside, "show", container["instance-id"])
    assert "limits.memory: 1024MiB" in config and "covey-model" in config and "covey-controller" not in config

    def forwards():
        return lxd(*inside, "device", "list", container["instance-id"])

    assert forwards()
    assert (
        container["dns-name"] == host["dns-name"]
        and page(host["dns-name"], 80) == f"site/0 {model_of(covey)}"
    )
    covey("unexpose", "site")
    eventually(lambda: not forwards())

    covey("add-machine", "lxd:0", "--base", "debian@12")
    covey.wait()
    covey("remove-machine", "0/lxd/1")
    covey.wait()
    assert containers_on(lxd, name) == [container["instance-id"]]

    lxd("stop", "--force", name)  # so that nothing can be asked of the host
    covey("remove-machine", "0", "--force")
    covey.wait()
    assert not lxd.instances()


@pytest.mark.slow
def test_on_a_host_of_the_users(covey, lxd, tmp_path):
    covey("add-machine", f"ssh:root@{ssh_host(lxd, tmp_path, 'box', '-c', 'security.nesting=true')}")
    covey("add-machine", "lxd:0", "--base", "debian@12")
    covey.wait()
    (ours,) = containers_on(lxd, "box")
    lxd("exec", "box", "--", "lxc", "init", "-q", "--empty", "theirs", "-p", "covey")

    boot = covey("exec", "--machine", "0/lxd/0", "--", "readlink /run/covey-agent/boot")
    lxd("restart", "box")
    eventually(lambda: not covey.run("wait").returncode)
    assert covey("exec", "--machine", "0/lxd/0", "--", "readlink /run/covey-agent/boot") != boot
    assert containers_on(lxd, "box") == [ours, "theirs"]

    needy = shell_charm(tmp_path, "db", storage={"data": {"type": "filesystem"}})
    assert "no cloud can attach to a container" in covey.fails("deploy", needy, "--to", "0/lxd/0")

    covey("destroy-model", "shop", "--no-prompt")
    eventually(lambda: "covey" not in lxd("exec", "box", "--", "ls", "/var/lib"))
    assert containers_on(lxd, "box") == ["theirs"]


@pytest.mark.slow
def test_a_container_moves_with_its_model(covey, lxd):
    covey("add-machine", "lxd", "--base", "debian@12")
    covey.wait()
    host = covey.json("status")["machines"]["0"]["instance-id"]
    covey("bootstrap", "local", "target", "--no-switch", "--model-default", "charmhub-url=")
    covey("add-cloud", "lab", "-c", "target")
    covey("migrate", "shop", "target")
    covey("switch", "target:shop")
    covey.wait()
    covey("kill-controller", "staging", "--no-prompt")
    assert covey("exec", "--machine", "0/lxd/0", "--", "echo here") == "here\n"
    covey("remove-machine", "0/lxd/0")
    covey.wait()
    assert containers_on(lxd, host) == []
