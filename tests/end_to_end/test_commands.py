"""The command line, as a user meets it."""

import json
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jubilant
import pytest
import yaml
from tests.support.charms import shell_charm, write_files, write_zip
from tests.support.cli import EXAMPLES, REPOSITORY, Cli

from covey.catalogue import COMMANDS
from covey.client import Controller, Home, Unavailable, connection
from covey.main import run


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_is_documented(name, capsys):
    assert run(["help", name]) == 0
    assert f"usage: covey {name}" in capsys.readouterr().out
    assert f"`{name}" in (REPOSITORY / "docs/commands.md").read_text()


def test_controllers_and_models(covey):
    assert "covey bootstrap" in covey.fails("status")
    covey("bootstrap", "local", "one", "--config", "warm-hooks=false")
    covey("bootstrap", "local", "two", "--no-switch")
    assert "already exists" in covey.fails("bootstrap", "local", "two")
    assert covey.json("whoami") == {"controller": "one", "model": "default", "user": "admin"}
    assert covey("model-config", "warm-hooks") == "false\n"
    assert covey.json("model-config")["warm-hooks"] == {"Value": False, "Source": "model"}

    covey("add-model", "shop", "-c", "two")
    assert "already exists" in covey.fails("add-model", "shop")
    assert "already exists" in covey.fails("rename-model", "shop", "default")
    assert [model["short-name"] for model in covey.json("models")["models"]] == ["admin", "default", "shop"]
    for expected in ("one:default", "two:shop"):
        covey("switch", "-")
        assert covey("switch") == f"{expected}\n"

    covey("rename-controller", "two", "deux")
    uuid = covey.json("show-controller")["deux"]["uuid"]
    assert covey.json("show-model", f"{uuid[:8]}:shop")["shop"]["controller-name"] == "deux"
    covey("add-model", "one")
    assert re.search(r"(?s)ambiguous.*controller one:.*model deux:admin/one", covey.fails("switch", "one"))
    covey("switch", "one:")
    assert covey("switch") == "one:default\n"

    pinned = Cli(covey.home, COVEY_MODEL="deux:shop")
    assert pinned.json("status")["model"]["name"] == "shop"
    assert pinned.json("status", "-m", "admin")["model"]["controller"] == "deux"
    assert "COVEY_MODEL" in pinned.fails("switch", "one:")

    for words in (["add-machine"], ["deploy", EXAMPLES / "db"]):
        assert "--force" in covey.fails(*words, "-m", "admin")
    covey("deploy", EXAMPLES / "db", "-m", "admin", "--force")
    assert "destroy-controller" in covey.fails("destroy-model", "admin", "--no-prompt")
    assert "nothing was changed" in covey.fails("destroy-model", "default")
    covey.fails("destroy-model", "", "--no-prompt", code=2)
    covey.fails("destroy-controller", "", "--no-prompt", code=2)
    covey("destroy-model", "default", input="default\n")
    assert "no current model" in covey.fails("status")

    covey("unregister", "deux", "--no-prompt")
    assert list(covey.json("controllers")["controllers"]) == ["one"]
    covey("kill-controller", uuid, "--no-prompt")
    assert not (covey.home / "controllers" / uuid).exists()


def test_parallel_commands_lose_no_edit(covey):
    covey("bootstrap", "local", "name0")
    uuid = covey.json("show-controller")["name0"]["uuid"]
    commands = [["add-model", f"m{number}"] for number in range(12)]
    commands.insert(6, ["rename-controller", uuid, "renamed"])
    with ThreadPoolExecutor(len(commands)) as pool:
        list(pool.map(lambda words: covey(*words), commands))
    assert len(covey.json("models")["models"]) == 14
    assert re.fullmatch(r"renamed:m\d+\n", covey("switch"))
    assert (covey.home / "client.json").stat().st_mode & 0o077 == 0


def test_status_is_what_jujus_clients_parse(cli):
    assert cli.json("status")["applications"] == cli.json("status")["machines"] == {}
    cli("add-machine")
    cli("deploy", EXAMPLES / "db", "--to", "0")
    cli("deploy", EXAMPLES / "web", "site", "--to", "0")
    assert list(cli.json("status")["applications"]["site"]["units"]) == ["site/0"]
    cli("integrate", "site:db", "db")
    cli.wait()
    document = cli.json("status")
    assert yaml.safe_load(cli("status", "--format", "yaml"))["applications"] == document["applications"]
    status = jubilant.Status._from_dict(document)
    assert jubilant.all_active(status) and jubilant.all_agents_idle(status)
    assert status.apps["site"].relations["db"][0].related_app == "db"
    assert status.apps["site"].units["site/0"].open_ports == ["8080/tcp"]
    assert status.apps["db"].units["db/0"].leader
    assert jubilant.ModelInfo._from_dict(cli.json("show-model").popitem()[1]).life == "alive"
    assert re.search(r"site/0\* +active +idle +0 ", cli("status"))
    assert re.search(r"site:db +db +example-db", cli("status", "--relations"))


def test_config(cli, tmp_path):
    write_files(tmp_path, {"c.yaml": "\ufeffweb:\r\n  greeting: 1.10\r\n  port: 81\r\n", "text": "a=b\n"})
    cli("deploy", EXAMPLES / "web", "-n", "0", "--config", tmp_path / "c.yaml", "--config", "port=82")
    assert (cli("config", "web", "greeting"), cli.json("config", "web", "port")) == ("1.10\n", 82)
    cli("config", "web", f"greeting=@{tmp_path}/text", "--reset", "port")
    settings = cli.json("config", "web")["settings"]
    assert [(s["value"], s["source"]) for s in settings.values()] == [("a=b\n", "user"), (8080, "default")]


def test_bad_input_is_refused_with_advice_and_changes_nothing(cli, tmp_path):
    web = EXAMPLES / "web"
    cli("deploy", web, "-n", "0")
    cli("deploy", EXAMPLES / "db", "-n", "0")
    write_zip(tmp_path / "escape.charm", {"metadata.yaml": "name: a", "../x": ""})
    write_files(tmp_path, {"junk.charm": "junk"})
    kubernetes = shell_charm(tmp_path, "pod", containers={"app": {}})
    before = cli.json("status")["applications"], cli.json("config", "web")
    for words, code, advice in [
        (["stauts"], 2, 'did you mean "status"'),
        (["status", "--fromat", "json"], 2, 'did you mean "--format"'),
        (["deploy", web, "--nonsense=1"], 2, '"--nonsense"'),
        (["deploy", web, "x", "-n", "-1"], 2, "whole number"),
        (["wait", "--timeout", "soon"], 2, "not a duration"),
        (["exec", "--uint", "web/0", "--", "true"], 2, 'did you mean "--unit"'),
        (["deploy", web, "x", "--config", "greting=hi"], 1, 'did you mean "greeting"'),
        (["deploy", web, "x", "--to", "9"], 1, 'machine "9" not found'),
        (["deploy", web], 1, "already exists"),
        (["deploy", tmp_path / "escape.charm"], 1, "escapes"),
        (["deploy", tmp_path / "junk.charm"], 1, "not a valid zip"),
        (["deploy", tmp_path / "absent"], 1, "no such file"),
        (["deploy", kubernetes], 1, '"containers"'),
        (["config", "web", "greeting=new", "port=eighty"], 1, "needs a whole number"),
        (["config", "web", "prot"], 1, 'did you mean "port"'),
        (["model-config", "warm-hook=false"], 1, 'did you mean "warm-hooks"'),
        (["integrate", "web:dbb", "db"], 1, 'did you mean "db"'),
        (["remove-application", "db", "wbe"], 1, 'did you mean "web"'),
        (["status", "-m", "defualt"], 1, 'did you mean "default"'),
        (["add-model", "Bad_Name"], 1, "lower-case"),
        (["bootstrap", "lcoal", "x"], 1, 'did you mean "local"'),
    ]:
        assert advice in cli.fails(*words, code=code), words
    assert (cli.json("status")["applications"], cli.json("config", "web")) == before
    assert cli.json("status")["machines"] == {}


def test_exec_and_debug_log(cli, tmp_path):
    cli(
        "deploy", shell_charm(tmp_path, "app", {"start": r"status-set active $(printf '\033[2J')"}), "-n", "2"
    )
    assert cli("exec", "--unit", "app/leader", "--", "echo", "$JUJU_UNIT_NAME", "--all") == "app/0 --all\n"
    assert cli("exec", "--all", "echo hi") == "0:\nhi\n1:\nhi\n"
    done = cli.run("exec", "--format", "json", "-a", "app", "--", "echo no >&2; exit $JUJU_MACHINE_ID")
    assert (done.returncode, "task failed" in done.stderr) == (1, True)
    assert json.loads(done.stdout)["app/1"]["results"] == {"return-code": 1, "stderr": "no\n"}
    assert "timed out" in cli.fails("exec", "--unit", "app/0", "--wait", "1s", "--", "sleep 600 & sleep 600")
    assert "sleep" not in cli("exec", "--unit", "app/0", "--", "cat /proc/[0-9]*/comm")
    flood = cli.run("exec", "--machine", "0", "--", "head -c 9000000 /dev/zero")
    assert (len(flood.stdout), "cut at 4 MiB" in flood.stderr) == (4 << 20, True)

    cli.wait()
    assert "\x1b" not in cli("status")
    cli("exec", "--unit", "app/1", "--", "for n in $(seq 2000); do juju-log -l WARNING -- -$n; done")
    numbers = [
        line.split()[-1] for line in cli("debug-log", "--level", "WARNING", "--limit", "0").splitlines()
    ]
    assert numbers == [f"-{n}" for n in range(1, 2001)]
    assert [line.split()[-1] for line in cli("debug-log", "-n", "2", "-i", "app").splitlines()] == [
        "-1999",
        "-2000",
    ]
    assert {line.split(":")[0] for line in cli("debug-log", "--exclude", "app/1").splitlines()} == {
        "unit-app-0"
    }


def test_pack_writes_a_file_that_deploys(cli, tmp_path):
    shutil.copytree(EXAMPLES / "db", tmp_path / "db", symlinks=True)
    archive = cli("pack", tmp_path / "db", "-o", tmp_path).strip()
    assert archive.endswith("/db.charm")
    cli("deploy", archive)
    cli.wait()
    assert cli.json("status")["applications"]["db"]["application-status"]["current"] == "active"


async def test_a_server_that_accepts_and_never_answers_meets_a_deadline(shared, monkeypatch):
    monkeypatch.setattr(connection, "CALL_SECONDS", 0.5)
    account = Home(shared.home).read().account("shared")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        account.api_endpoints = (f"127.0.0.1:{silent.getsockname()[1]}",)
        async with Controller(account) as controller:
            with pytest.raises(Unavailable, match="does not answer"):
                await controller.models()


def test_the_clients_documented_example_runs(cli, tmp_path):
    (example,) = re.findall(r"(?s)```python\n(.*?)```", (REPOSITORY / "docs/client.md").read_text())[:1]
    done = subprocess.run(
        [sys.executable, "-c", example],
        env=cli.env,
        cwd=REPOSITORY,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.stdout == "web/0 active\nweb/1 active\nhello\n", done.stderr


def test_a_short_uuid_prefix_is_never_taken_for_a_model(cli, model):
    for command in (("destroy-model", model.uuid[0], "--no-prompt"), ("status", "-m", model.uuid[:3])):
        assert re.search("at least 4 characters|ambiguous", cli.fails(*command))
    assert cli.json("status", "-m", model.uuid[:8])["model"]["model-status"]["current"] == "available"


def test_a_proxy_must_fit_in_the_environment(cli, tmp_path):
    (tmp_path / "proxy").write_text("a\0b")
    assert "no NUL" in cli.fails("model-config", f"http-proxy=@{tmp_path / 'proxy'}")
