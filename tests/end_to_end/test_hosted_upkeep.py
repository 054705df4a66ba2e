"""Upgrades, restores and moves, where controllers and machines are real hosts."""

import pytest
from tests.support.builds import another_build
from tests.support.charms import shell_charm
from tests.support.cli import eventually
from tests.support.lxd import ssh_host, two_users

pytestmark = pytest.mark.slow
users = pytest.fixture(two_users)
WORKLOAD = {"start": "systemd-run --unit workload sleep 9999"}
STATE = "exec", "--machine", "0", "systemctl show workload -P MainPID; cat /var/log/hooks-app"


def test_a_controller_on_lxd_is_upgraded_readdressed_restored_and_drained(users, lxd, tmp_path):
    covey = users[0]
    covey("bootstrap", "lxd", "c", "--model-default", "charmhub-url=")
    covey("deploy", shell_charm(tmp_path, "app", WORKLOAD))
    covey.wait()
    before, own = covey(*STATE), covey.json("status", "-m", "admin")["machines"]["0"]["instance-id"]

    covey = another_build(covey, tmp_path / "new")
    assert "now runs 9.9.9" in covey.run("upgrade-controller").stderr
    for model in ("default", "admin"):
        assert "Every agent runs" in covey.run("upgrade-model", "-m", model).stderr
    assert covey(*STATE) == before

    lxd("stop", own)
    lxd("config", "device", "override", own, "eth0", f"ipv4.address={lxd.net}.222")
    lxd("start", own)
    eventually(lambda: not covey.run("wait").returncode)
    assert covey(*STATE) == before and f"{lxd.net}.222" in covey("status", "-m", "admin")
    assert "already runs" in covey.run("upgrade-controller").stderr

    (tmp_path / "passphrase").write_text("correct horse")
    archive = tmp_path / "backup", "--passphrase-file", tmp_path / "passphrase"
    covey("create-backup", "--filename", *archive)
    lxd("stop", "--force", own)
    assert "still exists" in covey.fails("restore-backup", *archive)
    lxd("delete", own)
    covey("restore-backup", *archive)
    covey.wait()
    covey.wait("-m", "admin")
    assert covey(*STATE) == before

    covey("bootstrap", "lxd", "d", "--no-switch")
    covey("migrate", "--all", "d", "--rename", "old-*")
    covey("kill-controller", "c", "--no-prompt")
    assert covey(*STATE) == before and len(lxd.instances()) == 2
    covey("destroy-controller", "d", "--destroy-all-models", "--no-prompt")
    assert lxd.instances() == []


def test_a_users_own_host_moves_and_outlives_the_source(users, lxd, tmp_path):
    covey, address = users[0], ssh_host(lxd, tmp_path, "own")
    for name in "ba":
        covey("bootstrap", "local", name)
    covey("add-model", "shop")
    covey("add-machine", f"ssh:root@{address}")
    covey("deploy", shell_charm(tmp_path, "app", WORKLOAD), "--to", "0")
    covey.wait()
    before = covey(*STATE)
    lxd("exec", "own", "--", "systemctl", "stop", "covey-agent")
    assert "added by SSH, and its agent is away" in covey.fails("migrate", "shop", "b")
    lxd("exec", "own", "--", "systemctl", "start", "covey-agent")
    covey.wait()
    covey("migrate", "shop", "b")
    covey("kill-controller", "a", "--no-prompt")
    assert covey(*STATE) == before
    covey("kill-controller", "b", "--no-prompt")
    assert "covey" not in lxd("exec", "own", "--", "ls", "/var/lib")
