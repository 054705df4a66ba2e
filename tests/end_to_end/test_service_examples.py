"""The TOSCA examples, through the installed command."""

import shutil

import pytest
from tests.support.cli import REPOSITORY, eventually, needs_root, page

EXAMPLES = REPOSITORY / "examples/tosca"
pytestmark = needs_root


def on(cli, machine, command):
    return cli("exec", "--machine", machine, "--", command).strip()


@pytest.fixture
def stocked(cli):
    cli("add-machine", "-n", 2)
    cli("add-inventory", EXAMPLES / "inventory.yaml", "--bind", "small-vm=0", "--bind", "big-vm=1")
    return cli


def check_shop(cli, port=8443):
    cli.wait()
    address = cli.json("show-stack", "shop")["outputs"]["address"]
    listed = cli.json("inventory")
    assert (page(address, port), page(address, 8080)) == ("The shop", "The blog")
    assert address == listed["big-vm"]["attributes"]["private_address"]
    assert {name for name, one in listed.items() if one.get("used-by")} == {"big-vm", "vault"}
    assert on(cli, 1, "cat /etc/backup-url") == "rsync://vault.example/backups"
    return address


def test_two_applications_share_an_existing_server_which_outlives_them(stocked):
    plan = stocked("deploy", EXAMPLES / "shop.yaml", "--dry-run")
    assert "chose big-vm" in plan and "not metal, small-vm: ram >= 16 GB does not hold" in plan
    stocked("deploy", EXAMPLES / "shop.yaml")
    address = check_shop(stocked)
    assert stocked.json("show-stack", "shop/server")["outputs"]["ram"] == "32 GB"
    assert "change or remove shop" in stocked.fails("remove-inventory", "big-vm")

    stocked("remove-stack", "shop", "--no-prompt")
    stocked.wait()
    with pytest.raises(OSError, match="refused"):
        page(address)
    assert on(stocked, 1, "ls /etc/backup-url 2>/dev/null || echo left") == "left"
    assert list(stocked.json("machines")["machines"]) == ["0", "1"]


def test_the_same_by_compatibility(stocked):
    assert (
        "extension of Covey's"
        in stocked.run("validate", "--standard", EXAMPLES / "shop-compatible.yaml").stdout
    )
    stocked("deploy", EXAMPLES / "shop-compatible.yaml", "shop")
    check_shop(stocked)


def test_the_same_with_dangling_requirements_and_then_resolved(stocked, tmp_path):
    assert '"backup" dangles' in stocked.run("validate", "--closed", EXAMPLES / "shop-dangling.yaml").stdout
    stocked("deploy", EXAMPLES / "shop-dangling.yaml", "shop", "--param", "port=9001")
    check_shop(stocked, 9001)
    stocked("export-stack", "shop", "--resolved", "-o", tmp_path / "out")
    stocked("validate", "--closed", resolved := tmp_path / "out/shop-dangling.yaml")
    assert stocked.json("deploy", resolved, "shop", "--dry-run") == {"changes": []}


def test_a_substitution_from_an_import_and_from_the_catalog(cli, tmp_path):
    def site():
        cli.wait()
        return page(*cli.json("show-stack", "site")["outputs"]["url"].removeprefix("http://").split(":"))

    cli("deploy", EXAMPLES / "site.yaml")
    assert site() == "Hello" and "web" in cli.json("show-stack", "site/site")["resources"]

    alone = shutil.copytree(EXAMPLES, tmp_path / "copy") / "site.yaml"
    alone.write_text(alone.read_text().replace("  - site-on-a-machine.yaml\n", "").replace("Hello", "Again"))
    assert "no template stands in for Site" in cli.fails("deploy", alone)
    cli("publish", EXAMPLES / "site-on-a-machine.yaml")
    try:
        assert "TOSCA, for Site" in cli("find", "site-on")
        cli("deploy", alone)
    finally:
        cli("unpublish", "site-on-a-machine")
    assert site() == "Again"


def test_policies_heal_and_scale_on_notifications(cli):
    def pages():
        cli.wait()
        return list(map(page, cli.json("show-stack", "elastic")["outputs"]["addresses"]))

    cli("deploy", EXAMPLES / "elastic.yaml")
    assert pages() == ["Server 0"]
    cli("notify", "elastic", "web", "Monitor.load", "percent=95")
    assert pages() == ["Server 0", "Server 1"]

    web = cli.json("show-stack", "elastic")["resources"]["web.1"]
    on(
        cli,
        web["physical"],
        f"kill $(cat /run/web-8080.pid); rm -r /srv/8080; covey-notify --node {web['id']} Monitor.down",
    )
    assert eventually(pages) == ["Server 0", "Server 1"]
    assert cli.json("run-workflow", "elastic", "restart")["state"] == "completed"
    cli("run-operation", "elastic", "web.0", "Standard.configure", "text=$(by hand)")
    cli("scale-stack", "elastic", "web", 1)
    cli("scale-stack", "elastic", "machine", 1)
    assert pages() == ["$(by hand)"] and len(cli.json("machines")["machines"]) == 1
