"""An ops charm, driven by jubilant through the programs that `covey shim` writes."""

import json
import os
import shutil
import subprocess

import jubilant
import pytest
from tests.support.cli import REPOSITORY


@pytest.fixture(scope="module")
def juju(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("jubilant")
    shared("shim", folder / "bin")
    (folder / "notes").write_text("noted")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{folder / 'bin'}:{os.environ['PATH']}")
        patch.setenv("COVEY_HOME", str(shared.home))
        source = shutil.copytree(REPOSITORY / "tests/charms/probe", folder / "probe")
        subprocess.run(["charmcraft", "pack", "--verbose"], cwd=source, check=True)
        (charm,) = source.glob("probe_*.charm")
        with jubilant.temp_model(config={"logging-config": "<root>=DEBUG"}) as juju:
            juju.deploy(charm, "giver", num_units=2, resources={"notes": str(folder / "notes")})
            juju.deploy(charm, "taker", to="0", config={"count": 3})
            juju.integrate("giver:out", "taker:in")
            settle(juju)
            yield juju


def settle(juju):
    juju.cli("wait", "--timeout", "90s")
    return juju.status()


def evaluate(juju, code, unit="giver/leader"):
    return json.loads(juju.run(unit, "evaluate", {"code": code}).results["value"])


def test_version_and_model(juju):
    assert juju.version().tuple == (3, 6, 9)
    info = juju.show_model()
    assert juju.show_model(f"shared:{info.name}").model_uuid == info.model_uuid
    assert juju.model_config()["logging-config"] == "<root>=DEBUG"
    juju.model_constraints({"mem": "1G", "cores": 4})
    assert juju.model_constraints() == {"mem": 1024, "cores": 4}
    with pytest.raises(jubilant.CLIError, match="already exists"):
        jubilant.Juju().add_model(juju.model)


def test_status(juju):
    status = juju.wait(lambda s: jubilant.all_active(s) and jubilant.all_agents_idle(s), successes=1)
    assert [unit.leader for unit in status.apps["giver"].units.values()] == [True, False]
    assert status.apps["taker"].relations["in"][0].related_app == "giver"
    assert status.machines["0"].network_interfaces
    assert [one.status.current for one in status.storage.storage.values()] == ["attached"] * 3
    (relation,) = (one for one in juju.show_unit("taker/0").relation_info if one.endpoint == "in")
    assert (relation.related_endpoint, list(relation.related_units)) == ("out", ["giver/0", "giver/1"])


def test_config_and_trust(juju):
    juju.config("taker", {"word": "1.10"})
    assert evaluate(juju, "dict(model.config)", "taker/0") == {"word": "1.10", "count": 3}
    juju.config("taker", reset=["word", "count"])
    assert juju.config("taker") == {"word": ""}
    with pytest.raises(jubilant.TaskError, match="permission denied"):
        evaluate(juju, "model.get_cloud_spec()")
    juju.trust("giver")
    assert juju.config("giver", app_config=True)["trust"] is True
    assert evaluate(juju, "model.get_cloud_spec().type") == "local"


def test_actions(juju):
    task = juju.run("giver/1", "evaluate", {"code": "(event.log('hi'), event.params['extra'])[1]"})
    assert (task.results, task.log[0].endswith(" hi")) == ({"value": "7"}, True)
    with pytest.raises(jubilant.TaskError) as failed:
        evaluate(juju, "event.fail('timed out')")
    assert (failed.value.task.return_code, failed.value.task.message) == (0, "timed out")
    with pytest.raises(jubilant.TaskError, match="ZeroDivisionError"):
        evaluate(juju, "event.fail('timed out') or 1 / 0")
    with pytest.raises(TimeoutError):
        juju.run("giver/0", "evaluate", {"code": "1"}, wait=0.001)
    for unit, action in (("giver/9", "evaluate"), ("giver/0", "absent"), ("absent/0", "evaluate")):
        with pytest.raises(ValueError, match="not found"):
            juju.run(unit, action, {"code": "1"})


def test_exec(juju):
    assert juju.exec("echo", "a", "b", machine=1).stdout == "a b\n"
    assert juju.exec("is-leader", unit="giver/leader").stdout == "True\n"
    with pytest.raises(jubilant.TaskError) as failed:
        juju.exec("echo timed out >&2; exit 3", unit="giver/0")
    assert (failed.value.task.return_code, failed.value.task.stderr) == (3, "timed out\n")
    with pytest.raises(TimeoutError):
        juju.exec("sleep 60", unit="giver/0", wait=0.001)
    with pytest.raises(ValueError, match="not found"):
        juju.exec("true", unit="giver/9")


def test_a_charms_secret_reaches_its_reader_and_follows_revisions(juju):
    assert settle(juju).apps["taker"].units["taker/0"].workload_status.message == "first"
    evaluate(juju, "model.get_secret(label='offered').set_content({'password': 'second'})")
    assert settle(juju).apps["taker"].units["taker/0"].workload_status.message == "second"
    (secret,) = juju.secrets(owner="giver")
    assert (secret.revision, secret.label, secret.access[0].target) == (2, "offered", "application-taker")


def test_a_hook_reads_back_its_own_secret_changes(juju):
    code = """[
        (s := self.unit.add_secret({'one': '1'}, label='old', expire=datetime.datetime(2090, 1, 1))).id,
        s.set_info(rotate=ops.SecretRotate.DAILY),
        s.set_content({'two': 'é\\n'}) or s.set_info(label='new'),
        model.get_secret(label='new').peek_content(),
        (info := s.get_info()).revision, info.expires, info.rotates,
    ]"""
    uri, _, _, *seen = evaluate(juju, code, "giver/1")
    assert seen == [{"two": "é\n"}, 1, "2090-01-01 00:00:00+00:00", None]
    stored = juju.show_secret(uri, reveal=True)
    assert (stored.content, stored.label, stored.rotation, stored.expires) == (
        {"two": "é\n"},
        "new",
        "daily",
        "2090-01-01T00:00:00Z",
    )
    assert stored.rotates


def test_a_users_secret(juju):
    uri = juju.add_secret("login", {"password": "0644"}, info="for tests")
    juju.config("taker", {"login": uri})
    read = "model.get_secret(id=model.config['login']).get_content(refresh=True)"
    with pytest.raises(jubilant.TaskError, match="permission denied"):
        evaluate(juju, read, "taker/0")
    juju.grant_secret("login", "taker")
    assert evaluate(juju, read, "taker/0") == {"password": "0644"}
    juju.update_secret("login", {"password": "yes"})
    assert evaluate(juju, read, "taker/0") == {"password": "yes"}
    assert [one.revision for one in juju.show_secret("login", revisions=True).revisions] == [1, 2]
    assert juju.show_secret("login", reveal=True, revision=1).content == {"password": "0644"}
    juju.remove_secret("login")
    with pytest.raises(jubilant.TaskError, match="SecretNotFoundError"):
        evaluate(juju, read, "taker/0")


def test_resources_storage_and_network(juju):
    assert (
        evaluate(juju, "(path := model.resources.fetch('notes')).name + path.read_text()") == "notes.txtnoted"
    )
    with pytest.raises(jubilant.TaskError, match="has not been uploaded"):
        evaluate(juju, "model.resources.fetch('notes')", "taker/0")
    evaluate(juju, "model.storages.request('data')", "giver/1")
    status = settle(juju)
    assert evaluate(juju, "[one.location.is_dir() for one in model.storages['data']]", "giver/1") == [
        True,
        True,
    ]
    address = evaluate(juju, "model.get_binding('fellows').network.bind_address", "giver/1")
    assert address == status.apps["giver"].units["giver/1"].public_address


@pytest.mark.skipif(not shutil.which("ssh"), reason="needs OpenSSH's client")
def test_ssh_and_scp(juju, tmp_path):
    assert juju.ssh("giver/1", "echo", "$HOME") == "/root\n"
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/file").write_bytes(data := os.urandom(3_000_000))
    juju.scp(tmp_path / "folder", "giver/1:/tmp/copy", scp_options=["-r"])
    juju.scp("1:/tmp/copy/file", tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == data
    assert juju.cli("ssh", "giver/leader", "cat", stdin="through") == "through"


def test_an_ops_charm_takes_a_secret_from_another_models_offer(juju, tmp_path_factory):
    charm = next(tmp_path_factory.getbasetemp().glob("jubilant*/probe/*.charm"))
    with jubilant.temp_model() as other:
        other.deploy(charm, "lender")
        other.offer("lender", endpoint="out", name="shared")
        juju.consume(f"{other.model}.shared", "far")
        juju.integrate("far", "giver:in")
        status = settle(juju)
        assert status.app_endpoints["far"].relations == {"out": ["giver"]}
        assert other.status().offers["shared"].active_connected_count == 1
        read = "model.get_secret(label='taken').get_content(), model.relations['in'][0].remote_model.uuid"
        assert evaluate(juju, read) == [{"password": "first"}, other.show_model().model_uuid]
    juju.cli("remove-saas", "far")
    assert not settle(juju).app_endpoints


def test_units_and_relations_come_and_go(juju):
    juju.add_unit("taker")
    juju.remove_unit("taker/1", destroy_storage=True)
    juju.remove_relation("giver", "taker")
    status = settle(juju)
    assert (list(status.apps["taker"].units), list(status.apps["taker"].relations)) == (
        ["taker/0"],
        ["fellows"],
    )
    assert juju.secrets(owner="giver")[0].access is None
    assert 'ran "in-relation-broken" hook' in juju.debug_log()
