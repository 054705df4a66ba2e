"""Rolling a new build out to a controller and its agents."""

import shutil

from tests.support.builds import another_build
from tests.support.charms import shell_charm

WORKLOAD = {"start": "sleep 9999 >/dev/null 2>&1 & echo $! >/var/workload"}
STATE = "exec", "--machine", "0", "kill -0 $(cat /var/workload) && cat /var/workload /var/log/hooks-app"


def test_controller_and_agents_change_build_and_workloads_run_on(covey, tmp_path):
    old = another_build(covey, tmp_path / "old", ("covey_core/__init__.py", 'VERSION = "0.0.1"'))
    old("bootstrap", "local", "c")
    old("deploy", shell_charm(tmp_path, "app", WORKLOAD))
    old.wait()
    before = covey(*STATE)
    assert "already runs" in old.run("upgrade-controller").stderr
    shutil.rmtree(tmp_path / "old")  # as installing another does

    broken = another_build(covey, tmp_path / "broken", ("covey_agent/machine.py", "raise OSError('a bug')"))
    broken("upgrade-controller")
    assert "machine 0: the new build does not work here: OSError: a bug" in broken.fails("upgrade-model")
    assert covey(*STATE) == before

    new = another_build(
        covey, tmp_path / "new", ("covey_agent/machine.py", "open('/var/new', 'a').write('.')")
    )
    assert "would be upgraded to 9.9.9" in new.run("upgrade-controller", "--dry-run").stderr
    assert "now runs 9.9.9" in new.run("upgrade-controller").stderr
    assert "would be upgraded: 0" in new.run("upgrade-model", "--dry-run").stderr
    assert "Every agent runs" in new.run("upgrade-model").stderr
    assert new(*STATE) == before
    assert "newer than this client's" in covey.fails("upgrade-controller")
    assert new("exec", "--machine", "0", "cat /var/new") == ".."  # once to try it, and once to run it
    assert new("ssh", "0", "echo in") == "in\n"


def test_a_newer_store_and_an_incompatible_peer_are_refused(covey, tmp_path):
    covey("bootstrap", "local", "c")
    step = "covey_controller/store/format.py", "STEPS.append(create_indexes); FORMAT_VERSION += 1"
    newer = another_build(covey, tmp_path / "newer", step)
    covey("bootstrap", "local", "d", "--no-switch")
    newer("upgrade-controller")
    assert "newer than this Covey's" in covey.fails("upgrade-controller")
    assert "upgrade-controller` on the target" in covey.fails("migrate", "default", "d", "--rename", "moved")
    covey("stop-controller")
    assert "the store has format 3" in covey.fails("start-controller")
    newer("start-controller")

    alien = another_build(covey, tmp_path / "alien", ("covey_proto/wire.py", "PROTOCOL = 99"))
    assert "speaks protocol 1, and its caller 99" in alien.fails("status")
