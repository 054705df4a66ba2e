"""What a controller tells those who watch it."""

import json
import re
import subprocess
import sys

import pytest
from tests.support.cli import EXAMPLES, REPOSITORY, eventually

from covey_controller import environment, probe
from covey_core.errors import Invalid


async def test_metrics_follow_what_happens_and_name_nothing(served):
    before, model = await served.metrics(), await served.controller.add_model("private-name")
    await served.fleet.add(model, 3)
    await model.deploy(EXAMPLES / "db", units=2, to=["0", "1"])
    await model.wait()
    after = await served.metrics()
    gauges = "serving", "nodes", "nodes_alive", "models", "agents_enrolled", "agents_connected", "units"
    assert [after[f"covey_{name}"] for name in gauges] == [1, 1, 1, 3, 3, 3, 2]
    rises = {name: value - before.get(name, 0) for name, value in after.items()}
    assert rises["covey_rpcs_total OK Client.AddHost"] == rises["covey_rpc_seconds_count Client.AddHost"] == 3
    assert rises["covey_hook_commits_total"] == 2
    assert rises["covey_commit_writes_total"] > rises["covey_commit_seconds_count"] > 0
    assert rises["covey_agent_log_bytes_total"] > 0
    assert not any(secret in " ".join(after) for secret in (model.uuid, "private-name", "admin"))


async def test_the_alerts_and_the_manual_name_the_metrics_that_are_served(served):
    page = (await served.get("/metrics"))[1]
    families = re.findall(r"# TYPE (\w+) (\w+)", page)
    series = {
        name + end for name, kind in families for end in (["_sum", "_count"] if kind == "histogram" else [""])
    }
    alerts = (REPOSITORY / "deploy/prometheus/alerts.yaml").read_text()
    assert set() < set(re.findall(r"\b(?:covey|process)_\w+", alerts)) <= series
    manual = (REPOSITORY / "docs/operations.md").read_text()
    assert set(re.findall(r"`(covey_\w+)", manual)) == {name for name, _ in families if "covey" in name}


@pytest.fixture
def one_scraper(monkeypatch):
    monkeypatch.setenv("COVEY_METRICS_CLIENTS", "127.0.0.2, 127.0.1.0/24")


async def test_metrics_go_only_to_the_addresses_that_are_named(one_scraper, served, monkeypatch):
    codes = [(await served.get("/metrics", source))[0] for source in ("127.0.0.1", "127.0.0.2", "127.0.1.9")]
    assert codes == [403, 200, 200]
    monkeypatch.setenv("COVEY_METRICS_CLIENTS", "prometheus")
    with pytest.raises(Invalid, match=r"COVEY_METRICS_CLIENTS: .*write it like"):
        environment.metrics_clients()


async def test_health_follows_the_lease(served):
    settings, lease = served.runtime.settings, served.runtime.store.lease
    assert await probe.state_of(settings) == "SERVING"
    served.server.runtime = None
    assert await probe.state_of(settings) == "NOT_SERVING"
    assert "covey_models" not in (metrics := await served.metrics()) and metrics["covey_serving"] == 0
    served.server.runtime = served.runtime
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(lease), "is_good", False)
        assert await probe.state_of(settings) == "NOT_SERVING"
    await served.server.stop()
    assert "no answer" in await probe.state_of(settings)


async def test_a_real_process_answers_the_probe_and_logs_json_with_uuids(shared, model):
    folder = shared.home / "controllers" / model.account.uuid
    words = [sys.executable, "-m", probe.__name__, folder / "settings.json"]
    assert subprocess.run(words, capture_output=True, check=True).stdout == b"SERVING\n"
    await model.add_machines(1)
    await model.wait()
    await model.exec("kill -9 $PPID", machines=["0"])

    def about_the_model():
        lines = (folder / "controller.log").read_text().splitlines()
        return [json.loads(line) for line in lines if model.uuid in line]

    (entry, *_) = eventually(about_the_model)
    expected = {"event": "agent disconnected", "model": model.uuid, "controller": model.account.uuid}
    assert entry.items() >= (expected | {"machine": "0", "level": "info"}).items()
