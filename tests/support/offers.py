"""A database and its client, for tests of relations between models."""

from tests.support.charms import output, shell_charm

MOVING_FIELDS = {
    "saas": {"route", "store", "path", "problem", "sealed"},
    "outbound": {"problem"},
    "inbound": {"route", "problem"},
    "admission": {"user", "sealed"},
}
"""By kind, what a migration may change."""

_GIVE = """
if [ "$(is-leader)" = True ]; then
  id=$(secret-add --label "for-${JUJU_RELATION_ID#*:}" password=first)
  secret-grant "$id"
  relation-set --app secret="$id"
fi
"""
_ECHO = '[ -z "$JUJU_REMOTE_UNIT" ] || relation-set echo="$(relation-get word)"'
_TAKE = """
id=$(relation-get --app secret)
[ -z "$id" ] || status-set active "$(secret-get "$id" password --label theirs)"
"""
_REFRESH = 'status-set active "$(secret-get "$JUJU_SECRET_ID" password --refresh) $JUJU_SECRET_LABEL"'


def giver(folder):
    """It grants a secret to each application that is related, and echoes the `word` of each unit."""
    hooks = {"start": "status-set active", "db-relation-created": _GIVE, "db-relation-changed": _ECHO}
    return shell_charm(
        folder, "giver", hooks, provides={"db": "sql", "admin": "sql-admin"}, peers={"ring": "r"}
    )


def taker(folder):
    """It shows the secret in its status."""
    hooks = {"db-relation-changed": _TAKE, "secret-changed": _REFRESH}
    return shell_charm(folder, "taker", hooks, requires={"db": "sql"})


async def url_of(model, offer):
    info = await model.info()
    return f"{info.controller_name}:{info.name}.{offer}"


async def relate(offering, consuming, folder):
    """The taker of one model takes from the giver of the other."""
    await offering.deploy(giver(folder))
    await consuming.deploy(taker(folder))
    await offering.offers.add("giver", ["db"], "shared")
    await consuming.integrate("taker", await url_of(offering, "shared"))
    await consuming.wait(60)


async def say(model, word, unit="taker/0"):
    await output(model, unit, f"relation-set -r $(relation-ids db) word={word}")


async def echo(model, unit="taker/0"):
    return await output(model, unit, "relation-get -r $(relation-ids db) echo shared/0")


async def use_every_offer_record(model, other_model, tmp_path):
    """Each model gets a `giver` and a `taker`, and takes from the other."""
    await relate(model, other_model, tmp_path)
    await relate(other_model, model, tmp_path)
    await other_model.wait(60)
