"""Users, levels of access and the audit log, through the command line."""

import asyncio

import pytest
from tests.support.charms import shell_charm
from tests.support.cli import Cli, join
from tests.support.stacks import ref, server, template

from covey.client import Denied, Home, open_controller, open_model


@pytest.fixture
def admin(covey):
    covey("bootstrap", "local", "c", "--model-default", "charmhub-url=")
    return covey


def test_a_token_works_once_and_only_on_its_own_controller(admin, tmp_path):
    token = admin("add-user", "bob", "Bob Müller").split()[-1]
    bob, thief = Cli(tmp_path / "bob"), Cli(tmp_path / "thief")
    assert "not a whole token" in bob.fails("register", token[:-40])
    assert "already knows that controller" in admin.fails("register", token)
    bob("register", "-", input=f"{token[:70]}\r\n{token[70:]}\n")
    assert bob.json("whoami") == {"controller": "c", "model": "", "user": "bob"}
    assert "wrong or used" in thief.fails("register", token)
    assert [(u["user-name"], u["access"]) for u in admin.json("users")] == [
        ("admin", "superuser"),
        ("bob", "login"),
    ]
    assert [user["display-name"] for user in bob.json("users")] == ["Bob Müller"]
    assert "another client bootstrapped" in bob.fails("kill-controller", "c", "--no-prompt")
    assert "already exists" in admin.fails("add-user", "bob")
    assert "not a valid user name" in admin.fails("add-user", "bob@home")

    thief("register", admin("add-user", "bob", "--reset").split()[-1], "--name", "work")
    assert thief.json("controllers")["controllers"]["work"]["access"] == "login"
    assert "permission denied" in bob.fails("models")


def test_levels_on_a_model(admin, tmp_path):
    bob, charm = (
        join(admin, "bob", tmp_path),
        shell_charm(tmp_path, "app", options={"key": {"type": "string"}}),
    )
    assert bob.json("models")["models"] == []
    assert "add-model access" in bob.fails("add-model", "mine")
    admin("grant", "bob", "read", "default")
    bob("switch", "admin/default")
    assert bob.json("status")["model"]["name"] == "default"
    assert "needs write access" in bob.fails("deploy", charm, "-n", "0")
    assert "needs write access" in bob.fails("remove-machine", "0", "--dry-run")
    admin("grant", "bob", "write", "default")
    assert "needs admin access" in bob.fails("deploy", charm, "-n", "0", "--trust")
    bob("deploy", charm, "-n", "0")
    bob("config", "app", "key=hunter2")
    bob("add-secret", "pass", "word=hunter2")
    assert "needs admin access" in bob.fails("show-secret", "pass", "--reveal")
    assert "needs superuser" in bob.fails("model-config", "charmhub-url=http://127.0.0.1:9")
    assert "needs admin access" in bob.fails("grant", "bob", "admin", "default")
    assert 'did you mean "write"' in admin.fails("grant", "bob", "writ", "default")
    assert admin.json("show-model")["default"]["users"]["bob"]["access"] == "write"
    admin("revoke", "bob", "write", "default")
    assert list(bob.json("show-model")["default"]["users"]) == ["bob"]
    assert "needs write access" in bob.fails("config", "app", "key=b")

    entries = admin.json("audit-log", "-m", "default", "--user", "bob")
    assert [entry["action"] for entry in entries] == ["Deploy", "SetConfig", "EditSecret"]
    assert entries[1]["changes"] == ["change application app (config.key)"]
    assert "hunter2" not in admin("audit-log")
    assert "needs admin access" in bob.fails("audit-log", "-m", "default")

    admin("remove-user", "bob", "--no-prompt")
    assert join(admin, "bob", tmp_path / "again").json("models")["models"] == []


def test_two_owners_use_one_name_and_the_log_outlives_a_model(admin, tmp_path):
    bob = join(admin, "bob", tmp_path, "add-model")
    bob("add-model", "default")
    assert "already exists" in bob.fails("add-model", "default")
    assert "admin/default" in (error := admin.fails("status", "-m", "default")) and "bob/default" in error
    uuid = admin.json("show-model", "bob/default")["default"]["model-uuid"]
    bob("destroy-model", "default", "--no-prompt")
    assert [(e["user"], e["action"]) for e in admin.json("audit-log", "-m", uuid)] == [
        ("bob", "AddModel"),
        ("bob", "DestroyModel"),
    ]


def test_the_last_superuser_stays(admin, tmp_path):
    ways = [("disable-user", "admin"), ("remove-user", "admin", "-y"), ("revoke", "admin", "superuser")]
    for words in (*ways, ("add-user", "admin", "--reset")):
        assert "last superuser" in admin.fails(*words)
    bob = join(admin, "bob", tmp_path, "superuser")
    admin("revoke", "admin", "superuser")
    assert bob.json("show-user", "admin")["access"] == "login"


@pytest.mark.parametrize("words", [("revoke", "bob", "read", "default"), ("disable-user", "bob")])
async def test_losing_access_ends_open_streams(admin, tmp_path, words):
    bob = join(admin, "bob", tmp_path, "read", "default")
    admin("add-machine")
    async with open_model("default", Home(bob.home)) as model:
        lines = model.logs(follow=True, include_modules=["status"])
        await anext(lines)
        admin(*words)
        with pytest.raises(Denied):
            async with asyncio.timeout(10):
                async for _ in lines:
                    pass
    if "disable-user" in words:
        assert [user["user-name"] for user in admin.json("users")] == ["admin"]
        admin("enable-user", "bob")
        async with open_controller("c", Home(bob.home)) as controller:
            assert len(await controller.models()) == 1


def test_a_stack_gives_a_writer_no_trust_and_no_secrets(admin, tmp_path):
    bob = join(admin, "bob", tmp_path, "write", "default")
    bob("switch", "default")
    shell_charm(tmp_path, "app")
    late = "Covey::Application", {"charm": "./app", "trust": True}, {"depends_on": "host"}
    assert "trust needs admin" in bob.fails(
        "deploy", template(tmp_path, {"host": server(), "app": late}), "s"
    )
    admin(
        "deploy",
        template(tmp_path, {"word": ("OS::Heat::RandomString", {})}, outputs={"word": ref("word")}),
        "s",
    )
    assert [len(user.json("show-stack", "s")["outputs"]["word"].strip("*")) for user in (admin, bob)] == [
        32,
        0,
    ]
