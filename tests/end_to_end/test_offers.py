"""Relations between models, on real controllers and machines."""

import json
import os
import signal
import uuid

import pytest
import yaml
from tests.conftest import cli_in_new_home
from tests.support.charms import hooks_of, output, unit_report, until
from tests.support.cli import Cli, eventually, join, processes
from tests.support.offers import echo, giver, relate, say, taker, url_of

from covey.client import Home, Refused, TimedOut, open_controller
from covey_controller.settings import Settings
from covey_controller.store.database import connect


@pytest.fixture
async def other(shared):
    async with open_controller("shared", Home(shared.home)) as controller:
        model = await controller.add_model(f"o{uuid.uuid4().hex[:8]}")
        yield model
        if await controller.models(model.uuid):
            await model.destroy(force=True)
            await model.wait_until_gone(60)


async def stored(cli, model):
    """The text of each of the model's records in the database, by kind and id."""
    settings = Settings.load(cli.home / "controllers" / model.account.uuid / "settings.json")
    database = connect(settings.mongo_uri, settings.database)
    async with database.client:
        found = database.records.find({"_id": {"$regex": f"^{model.uuid}/"}})
        return {one["_id"].partition("/")[2]: one["json"] async for one in found}


async def leftovers(cli, model):
    kinds = "inbound", "outbound", "hold", "tracker", "saas", "offer", "admission"
    return [key for key in await stored(cli, model) if key.partition("/")[0] in kinds or "@" in key]


async def message(model):
    return (await unit_report(model, "taker/0")).workload_status.message


async def relation_hooks(model, unit):
    return [
        hook.removeprefix("db-relation-") for hook in await hooks_of(model, unit) if hook.startswith("db-")
    ]


async def test_data_and_secrets_cross_and_the_relation_ends_in_order(model, other, cli, tmp_path):
    await relate(model, other, tmp_path)
    assert await message(other) == "first"
    await say(other, "hello")
    await other.wait(30)  # there, through the far unit's hook, and back
    assert await echo(other) == "hello"
    (relation,) = (await model.status()).applications["giver"].relations["db"]
    remote, address = relation.related_application, (await unit_report(other, "taker/0")).public_address
    look = f"r=$(relation-ids db); relation-model-get -r $r; relation-get -r $r ingress-address {remote}/0"
    assert await output(model, "giver/0", look) == f"uuid: {other.uuid}\n{address}"
    assert await output(other, "taker/0", "relation-model-get -r $(relation-ids db)") == f"uuid: {model.uuid}"

    (secret,) = await model.secrets.list()
    await output(model, "giver/0", f"secret-set {secret} password=second-password")
    await other.wait(30)  # it began on the far side
    assert await message(other) == "second-password theirs"
    await model.wait(30)
    assert (await hooks_of(model, "giver/0")).count("secret-remove") == 1
    assert not await other.secrets.list()
    copies = [text for key, text in (await stored(cli, other)).items() if "@" in key]
    assert len(copies) == 2  # the secret, and the one revision that is in use
    assert not any("second-password" in text or "c2Vjb25k" in text for text in copies)
    await output(model, "giver/0", f"secret-revoke {secret} -r $(relation-ids db)")
    await other.wait(30)
    assert "not found" in await output(other, "taker/0", f"! secret-get {secret} 2>&1")

    await model.rename("renamed")
    await until(lambda: has_url(other, "admin/renamed.shared"))
    await output(model, "giver/0", f"secret-grant {secret} -r $(relation-ids db)")
    await other.add_units("taker", to=["0"])
    await other.wait(30)
    await other.remove_units("taker/1")
    await other.wait(30)
    newcomer = [hook.split()[0] for hook in await relation_hooks(model, "giver/0") if hook.endswith("/1")]
    assert newcomer == ["joined", "changed", "departed"]
    with pytest.raises(Refused, match='offer "shared" of giver has 1 relation'):
        await model.remove_applications("giver")
    await other.remove_relation("taker", "admin/renamed.shared")
    await other.wait(30)
    await model.wait(30)
    for side, unit, far in ((model, "giver/0", f"{remote}/0"), (other, "taker/0", "shared/0")):
        hooks = [hook for hook in await relation_hooks(side, unit) if not hook.endswith("/1")]
        assert hooks[0] == "created"
        assert hooks[hooks.index(f"joined {far}") + 1] == f"changed {far}"
        assert hooks[-2:] == [f"departed {far}", "broken"]
    assert await leftovers(cli, other) == ["saas/shared"]
    await model.remove_applications("giver")
    await model.wait(30)
    await other.offers.remove_saas("shared")
    assert await leftovers(cli, model) == await leftovers(cli, other) == []


async def has_url(model, url):
    return (await model.status()).application_endpoints["shared"].url == url


async def test_the_commands_and_who_may_use_an_offer(model, other, cli, shared, tmp_path):
    name, bob = (await model.info()).short_name, f"bob{uuid.uuid4().hex[:6]}"
    await model.deploy(giver(tmp_path))
    await other.deploy(taker(tmp_path))
    user = join(shared, bob, tmp_path, "write", other.uuid)
    user.env["COVEY_MODEL"] = f"shared:{other.uuid}"
    cli("offer", f"{name}.giver:db,admin", "shared")
    assert 'did you mean "db"' in cli.fails("offer", "giver:dbs")
    assert "is a peer" in cli.fails("offer", "giver:ring")
    assert "not found" in user.fails("consume", f"{name}.shared")
    cli("grant", bob, "read", f"{name}.shared")
    (found,) = user.json("find-offers", "--interface", "sql").items()
    assert found[0] == f"shared:admin/{name}.shared"
    assert (found[1]["access"], list(found[1]["users"])) == ("read", [bob])
    assert "needs consume access" in user.fails("consume", f"{name}.shared")
    cli("grant", bob, "consume", f"{name}.shared")
    assert "two offers" in user.fails("integrate", f"{name}.shared", f"{name}.shared")
    assert "already exists" in user.fails("consume", f"{name}.shared", "taker")
    user("integrate", f"admin/{name}.shared:db", "taker", "--via", "192.0.2.0/24")
    await other.wait(60)

    (connection,) = cli.json("offers", "--connected-user", bob)["shared"]["connections"]
    assert (connection["source-model-uuid"], connection["ingress-subnets"]) == (other.uuid, ["192.0.2.0/24"])
    assert cli.json("show-offer", "shared")[found[0]]["users"][bob] == {"access": "consume"}
    assert "1/1" in cli("status")
    assert f"admin/{name}.shared" in user("status")
    assert user.json("status")["application-endpoints"]["shared"]["relations"] == {"db": ["taker"]}
    ask = "network-get db -r $(relation-ids db) --egress-subnets"
    assert await output(other, "taker/0", ask) == "192.0.2.0/24"

    async def is_suspended():
        (connection,) = (await model.offers.all())["shared"].connections
        return connection.status.current == "suspended"

    await model.offers.grant(bob, "consume", "shared", revoke=True)
    await until(is_suspended)
    await say(other, "unheard")
    with pytest.raises(TimedOut, match="no longer has consume access"):
        await other.wait(0.5)
    await model.wait(30)
    assert await echo(other) == ""
    await model.offers.grant(bob, "consume", "shared")
    await other.wait(30)
    assert await echo(other) == "unheard"

    assert "needs admin access" in user.fails("remove-offer", f"{name}.shared")
    assert "add --force" in cli.fails("remove-offer", "shared")
    cli("remove-offer", f"{name}.shared", "--force", "-y")
    await other.wait(30)
    assert (await relation_hooks(other, "taker/0"))[-1] == "broken"
    eventually(lambda: "terminated" in user("status"))
    assert "has been removed" in user.fails("integrate", "taker", "shared")
    await model.offers.add("giver", ["db"], "shared")
    assert user.json("find-offers") == {}  # the new offer has none of the old one's permits
    assert "use remove-saas" in user.fails("remove-application", "shared")
    user("remove-saas", "shared")
    assert await leftovers(cli, other) == []


async def test_bundles_offer_and_consume(model, other, cli, shared, tmp_path):
    consumer, url = Cli(shared.home, COVEY_MODEL=f"shared:{other.uuid}"), await url_of(model, "shared")
    shared("add-user", eve := f"eve{uuid.uuid4().hex[:6]}")
    offers = {"shared": {"endpoints": ["db"], "acl": {eve: "consume"}}}
    (giving := tmp_path / "giving.yaml").write_text(
        yaml.safe_dump({"applications": {"giver": {"charm": str(giver(tmp_path)), "offers": offers}}})
    )
    (taking := tmp_path / "taking.yaml").write_text(
        f"saas: {{far: {{url: '{url}'}}}}\napplications: {{taker: {{charm: {taker(tmp_path)}}}}}\n"
        "relations: [[taker, far]]"
    )
    assert "not found" in consumer.fails("deploy", taking)
    await model.bundles.deploy(giving)
    assert (await model.offers.all())["shared"].users[eve].access == "consume"
    planned = await other.plan(lambda m: m.bundles.deploy(taking))
    assert [change.name for change in planned.changes] == ["taker", "far", "far:db taker:db"]
    assert await leftovers(cli, model) == ["offer/shared"]
    assert await other.bundles.deploy(taking) == planned
    await other.wait(30)
    assert len((await model.offers.all())["shared"].connections) == 1
    for side, original in ((model, giving), (other, taking)):
        (exported := tmp_path / "exported.yaml").write_text(await side.bundles.export())
        assert await side.bundles.diff(original) == await side.bundles.diff(exported) == {}
        assert not (await side.bundles.deploy(exported)).changes

    await other.destroy()
    await other.wait_until_gone(30)
    assert not (await model.offers.all())["shared"].connections


@pytest.fixture(scope="module")
def two():
    for cli in cli_in_new_home():
        for name in "ab":
            cli("bootstrap", "local", name, "--model-default", "charmhub-url=")
        yield cli


@pytest.fixture
async def apart(two, tmp_path):
    """A model that offers, and one on another controller that consumes."""
    async with open_controller("a", Home(two.home)) as a, open_controller("b", Home(two.home)) as b:
        models = [await controller.add_model(f"m{uuid.uuid4().hex[:8]}") for controller in (a, b)]
        await relate(*models, tmp_path)
        yield models


def kill(cli, model):
    pid = json.loads((cli.home / "controllers" / model.account.uuid / "controller.pid").read_text())["pid"]
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: pid not in processes())


async def test_either_controller_may_be_killed(two, apart):
    offering, consuming = apart

    async def trouble():
        return (await consuming.status()).application_endpoints["shared"].application_status.message

    for word, victim in (("one", offering), ("two", consuming)):
        before = [await relation_hooks(offering, "giver/0"), await relation_hooks(consuming, "taker/0")]
        await say(consuming, word)
        kill(two, victim)
        if victim is offering:
            assert "cannot be reached" in await until(trouble)
            assert await output(consuming, "taker/0", "secret-get --label theirs password") == "first"
        two("start-controller", victim.account.name)
        await consuming.wait(60)
        await offering.wait(60)
        assert await echo(consuming) == word
        after = [await relation_hooks(offering, "giver/0"), await relation_hooks(consuming, "taker/0")]
        assert [len(new) - len(old) for old, new in zip(before, after, strict=True)] == [1, 1]

    kill(two, offering)
    await consuming.destroy(force=True)
    await consuming.wait_until_gone(30)
    two("start-controller", "a")
    await offering.wait(60)  # it asks after the consumer, and hears that it has gone
    assert (await relation_hooks(offering, "giver/0"))[-1] == "broken"


async def test_both_ends_migrate_and_their_first_controller_is_destroyed(two, tmp_path):
    async with open_controller("a", Home(two.home)) as a, open_controller("b", Home(two.home)) as b:
        offering, consuming, idle = [await a.add_model(name) for name in ("offering", "consuming", "idle")]
        await relate(offering, consuming, tmp_path)
        before = await relation_hooks(consuming, "taker/0")
        await idle.offers.consume("offering.shared")
        await a.moves.migrate(idle.uuid, b)
        await a.moves.migrate(offering.uuid, b, rename="moved")
        await say(consuming, "apart")
        await consuming.wait(60)
        assert await echo(consuming) == "apart"
        await until(lambda: has_url(consuming, "b:admin/moved.shared"))
        await idle.offers.consume("a:offering.shared", "by-its-old-url")
        await a.moves.migrate(consuming.uuid, b)
        two("destroy-controller", "a", "--no-prompt", "--destroy-all-models", "--force")

        offering, consuming, idle = (b.model_by_uuid(model.uuid) for model in (offering, consuming, idle))
        (secret,) = await offering.secrets.list()
        await say(consuming, "together")
        await consuming.wait(60)
        await output(offering, "giver/0", f"secret-set {secret} password=second")
        await consuming.wait(60)
        assert (await echo(consuming), await message(consuming)) == ("together", "second theirs")
        assert await relation_hooks(consuming, "taker/0") == [*before, *["changed shared/0"] * 2]
        await until(lambda: has_url(consuming, "admin/moved.shared"))
        await idle.deploy(taker(tmp_path), units=0)
        await idle.integrate("taker", "shared")
        await idle.wait(60)
        assert len((await offering.offers.all())["shared"].connections) == 2
