"""Real LXD containers under systemd: as a cloud to bootstrap on, as a second cloud, and as SSH hosts."""

import json
import subprocess

import pytest
from tests.support.charms import shell_charm
from tests.support.cli import eventually, page
from tests.support.lxd import ssh_host, two_users

NGINX = {
    "install": "apt-get update -qq; apt-get install -qq -y nginx-light",
    "config-changed": 'echo "$JUJU_UNIT_NAME" >/var/www/html/index.html; open-port 80',
    "start": "systemctl is-system-running --wait; systemctl is-active nginx; echo start >>/var/log/starts",
}
NAT = """echo 1 >/proc/sys/net/ipv4/ip_forward; nft -f - <<END
table ip test {{
    chain there {{
        type nat hook prerouting priority -100; ip daddr {net}.1 tcp dport > 8443 dnat to {net}.254;
    }}
    chain back {{ type nat hook postrouting priority 100; ct status dnat masquerade; }}
}}
END"""
QUIET = "--model-default", "charmhub-url="


users = pytest.fixture(two_users)


def serve_and_reboot(covey, tmp_path, *placement):
    covey("deploy", shell_charm(tmp_path, "site", NGINX), *placement)
    covey("expose", "site")
    covey.wait()
    address = covey.json("status")["applications"]["site"]["units"]["site/0"]["public-address"]
    assert page(address, 80) == "site/0"
    covey("exec", "--unit", "site/0", "--", "juju-reboot")
    covey.wait()
    assert covey("exec", "--unit", "site/0", "--", "cat /var/log/starts").split() == ["start", "start"]
    assert page(address, 80) == "site/0"


def test_two_users_share_one_lxd(users, lxd, tmp_path):
    first, second = users
    lxd("launch", "-q", "debian12", "bystander")
    first("bootstrap", "lxd", "staging", *QUIET)
    second("bootstrap", "local", "staging", *QUIET)
    second("destroy-model", "default", "--no-prompt")
    second("add-model", "default", "lxd")
    second(
        "deploy",
        shell_charm(tmp_path, "db", storage={"data": {"type": "filesystem", "location": "/srv/data"}}),
        "--constraints",
        "mem=512M",
    )
    serve_and_reboot(first, tmp_path)
    second.wait()
    second("exec", "--unit", "db/0", "--", "echo kept >/srv/data/file")
    (theirs,) = (one["id"] for one in second.json("cloud-resources") if one["kind"] == "machine")
    assert lxd("config", "get", theirs, "limits.memory") == "512MiB"

    # The controller comes back from a reboot, and a client with a stale address finds it by its tags.
    own = first.json("status", "-m", "admin")["machines"]["0"]
    assert own["juju-status"]["current"] == "started"
    assert "the controller runs on" in first.fails("remove-machine", "-m", "admin", "0", "--force")
    lxd("restart", own["instance-id"])
    eventually(lambda: not first.run("wait").returncode)
    client = first.home / "client.json"
    client.write_text(client.read_text().replace(f"{own['dns-name']}:", f"{lxd.net}.254:"))
    assert first.json("show-controller")["staging"]["status"] == "running"
    assert own["dns-name"] in client.read_text()

    first("destroy-controller", "staging", "--destroy-all-models", "--no-prompt")
    assert sorted(lxd.instances()) == sorted(["bystander", theirs])

    (volume,) = (one["id"] for one in second.json("cloud-resources") if one["kind"] == "volume")
    lxd("storage", "volume", "copy", volume, "default/backup")
    lxd("storage", "create", "spare", "dir")
    lxd("storage", "volume", "copy", volume, twin := volume.replace("default/", "spare/"))
    lxd("delete", "--force", theirs)
    eventually(lambda: "gone from the cloud" in second("status"))
    second("remove-machine", "0", "--force")
    eventually(lambda: second.json("storage")["storage"]["data/0"]["status"]["current"] == "detached")
    second("add-unit", "db", "--attach-storage", "data/0")
    assert second("exec", "--unit", "db/1", "--", "cat /srv/data/file") == "kept\n"
    assert second.json("cloud-resources", "--orphans") == []
    second("kill-controller", "staging", "--no-prompt")
    assert lxd.instances() == ["bystander"]
    assert "covey" not in lxd("storage", "volume", "list", "default", "-fcsv")
    lxd("storage", "volume", "delete", "default", "backup")
    lxd("storage", "volume", "delete", *twin.split("/"))
    lxd("storage", "delete", "spare")


def test_a_machine_that_cannot_reach_the_controller_says_so_until_the_cloud_is_mended(users, lxd, tmp_path):
    covey, file = users[0], tmp_path / "cloud.yaml"
    cloud = {"type": "lxd", "endpoint": f"unix:{lxd.socket}"}
    file.write_text(json.dumps({"clouds": {"lab": cloud | {"config": {"controller-address": "127.0.0.1"}}}}))
    covey("add-cloud", "lab", file)
    covey("bootstrap", "local", "staging", *QUIET)
    covey("add-model", "shop", "lab")
    covey("add-machine")
    eventually(lambda: "cannot fetch the agent from 127.0.0.1" in covey("status"), 120)

    # The new address is not this host's, but a NAT's.
    nat = {"controller-address": f"{lxd.net}.1"}
    file.write_text(json.dumps({"clouds": {"lab": cloud | {"config": nat}}}))
    subprocess.run(["ip", "netns", "exec", lxd.name, "sh", "-ec", NAT.format(net=lxd.net)], check=True)
    covey("update-cloud", "lab", "-f", file, "-c", "staging", "--client")
    eventually(lambda: covey.json("status")["machines"]["0"]["juju-status"]["current"] == "started", 120)
    covey("stop-controller")
    covey("start-controller")
    assert f"{lxd.net}.1:" in covey("exec", "--machine", "0", "--", "cat /var/lib/covey/agent.json")


def test_ssh_hosts(users, lxd, tmp_path):
    first, second = users
    own, added = ssh_host(lxd, tmp_path, "own"), ssh_host(lxd, tmp_path, "added")
    first("bootstrap", f"ssh/root@{own}", "staging", *QUIET)
    assert "already belongs to" in second.fails("bootstrap", f"ssh/root@{own}", "staging")
    assert "makes no machines" in first.fails("add-machine")
    assert "already belongs to" in first.fails("add-machine", f"ssh:root@{own}")
    assert "existing host" in second.fails(
        "bootstrap", f"ssh/root@{added}", "b", "--bootstrap-base", "debian@12"
    )
    lxd("exec", "added", "--", "mkdir", "-p", "/var/lib/juju/db")
    assert "remove Juju" in first.fails("add-machine", f"ssh:root@{added}")
    lxd("exec", "added", "--", "rmdir", "/var/lib/juju/db")
    first("add-machine", f"ssh:root@{added}")
    serve_and_reboot(first, tmp_path, "--to", "0")

    def traces(name):
        return lxd(
            "exec",
            name,
            "--",
            "sh",
            "-c",
            "ls -d /var/lib/covey /var/lib/juju /etc/systemd/system/covey* 2>/dev/null; true",
        )

    # A host that has left to reboot has not taken Covey off, so its removal waits for its return.
    lxd("exec", "added", "--", "systemctl", "disable", "--quiet", "covey-agent")
    first("exec", "--unit", "site/0", "--", "juju-reboot")
    eventually(lambda: first.json("status")["machines"]["0"]["juju-status"]["current"] != "started")
    first("remove-application", "site", "--force")
    assert list(first.json("status")["machines"]) == ["0"]
    first("remove-machine", "0")
    assert "awaits its agent to take itself off" in first.fails("wait", "--timeout", "2s")
    start_agent = "exec", "added", "--", "systemctl", "start", "covey-agent"
    eventually(lambda: lxd.succeeds(*start_agent))
    first.wait()
    eventually(lambda: not traces("added"))

    (tmp_path / ".ssh/known_hosts").write_text(
        (known := (tmp_path / ".ssh/known_hosts").read_text()).replace(added, "other")
    )
    assert "unknown or has changed" in first.fails("add-machine", f"ssh:root@{added}")
    (tmp_path / ".ssh/known_hosts").write_text(known)

    # A named cloud's endpoint is for the client alone; and an agent that cannot leave yields to --force.
    (tmp_path / "box.yaml").write_text(f"clouds: {{box: {{type: ssh, endpoint: root@{added}}}}}")
    first("add-cloud", "box", "-f", tmp_path / "box.yaml", "-c", "staging")
    first("add-model", "boxed", "box")
    first("add-machine", f"ssh:root@{added}")
    first.wait()
    lxd("exec", "added", "--", "rm", "/var/lib/covey/uninstall")
    first("destroy-model", "boxed", "--force", "--no-prompt", "--timeout", "1m")
    first("destroy-controller", "staging", "--no-prompt")
    assert not traces("own")
