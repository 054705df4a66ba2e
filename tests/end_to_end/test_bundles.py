"""Deploying, exporting and comparing bundles."""

import pytest
from tests.support.charms import shell_charm
from tests.support.cli import Cli

BUNDLE = """
variables: {greeting: &greeting 1.10}
series: noble
machines:
  5: {constraints: mem=1G}
services:
  db: {charm: ./db, num_units: 1, to: [5], expose: true}
  web:
    charm: ./web
    num_units: 3
    to: [db/0, lxd:5, new]
    options: {greeting: *greeting, key: include-file://key.txt}
  aide: {charm: ./aide}
relations: [[web, db], [aide, db]]
"""


@pytest.fixture
def bundle(tmp_path):
    shell_charm(tmp_path, "db", provides={"db": {"interface": "sql"}})
    shell_charm(tmp_path, "web", options={"greeting": {}, "key": {}}, requires={"db": {"interface": "sql"}})
    shell_charm(
        tmp_path,
        "aide",
        subordinate=True,
        requires={"host": {"interface": "juju-info", "scope": "container"}},
    )
    (tmp_path / "key.txt").write_text("clé\n")
    (tmp_path / "bundle.yaml").write_text(BUNDLE)
    return tmp_path / "bundle.yaml"


def steps(plan):
    return [" ".join((one["action"], one["kind"], one["name"])) for one in plan["changes"]]


async def test_a_bundle_deploys_as_planned_and_again_changes_only_what_differs(bundle, model, cli):
    plan = steps(cli.json("deploy", bundle, "--dry-run"))
    assert (await model.status()).applications == {}
    assert steps(cli.json("deploy", bundle)) == [step for step in plan if step != "add unit aide/0"] != plan
    await model.wait()
    places = {name: unit.machine for name, unit in (await model.status()).all_units()}
    assert places == {"db/0": "0", "aide/0": "0", "web/0": "0", "web/1": "0/lxd/0", "web/2": "1"}
    assert {key: one.value for key, one in (await model.config("web")).items()} == {
        "greeting": "1.10",
        "key": "clé\n",
    }
    assert (cli("deploy", bundle), cli.json("diff-bundle", bundle)) == ("No changes to apply.\n", {})

    (overlay := bundle.with_name("overlay.yaml")).write_text(
        "applications: {web: {num_units: 4, options: {greeting: hi}}}"
    )
    assert cli.json("diff-bundle", bundle, "--overlay", overlay) == {
        "applications": {
            "web": {
                "num_units": {"bundle": 4, "model": 3},
                "options": {"greeting": {"bundle": "hi", "model": "1.10"}},
            }
        }
    }
    assert steps(cli.json("deploy", bundle, "--overlay", overlay)) == [
        "add machine 2",
        "add unit web/3",
        "change application web",
    ]
    assert steps(cli.json("remove-application", "db", "--dry-run")) == [
        "destroy application db",
        "destroy unit aide/0",
        "destroy unit db/0",
        "destroy relation db:db web:db",
        "destroy relation db:juju-info aide:host",
    ]


def test_an_exported_bundle_round_trips(bundle, cli, tmp_path):
    cli("deploy", bundle)
    cli("export-bundle", "--filename", exported := tmp_path / "exported.yaml")
    assert (cli.json("diff-bundle", exported), steps(cli.json("deploy", exported))) == ({}, [])
    cli("add-model", "copy", "--no-switch")
    copy = Cli(cli.home, COVEY_MODEL="shared:copy")
    copy("deploy", exported)
    assert copy("export-bundle") == exported.read_text()
    cli("destroy-model", "copy", "--force", "--no-prompt")


@pytest.mark.parametrize(
    ("overlay", "words"),
    [
        ("applications: {web: {options: {greting: hi}}}", 'did you mean "greeting"'),
        ("applications: {web: {charm: absent}}", 'charm "absent" not found'),
        ("applications: {web: {charm: ./absent}}", "no such file"),
        ("applications: {web: {trust: true}}", "add --trust"),
        ("applications: {web: {num_units: 999999}}", "cannot add 999999 units"),
        ("relations: [[web:db, aide]]", "no relations found"),
        ("applications: {web: {devices: {gpu: '1,gpu'}}}", "Covey lacks"),
        ("applications: {web: {offers: {shop: {endpoints: [dbs]}}}}", 'did you mean "db"'),
    ],
)
def test_a_bundle_is_taken_whole_or_not_at_all(bundle, cli, overlay, words):
    bundle.write_text(f"{BUNDLE}---\n{overlay}")
    assert words in cli.fails("deploy", bundle)
    status = cli.json("status")
    assert (status["applications"], status["machines"]) == ({}, {})


def test_flags_for_charms_and_for_bundles_do_not_mix(bundle, cli):
    assert "--num-units does not go with a bundle" in cli.fails("deploy", bundle, "-n", "0", code=2)
    assert "--overlay does not go with a charm" in cli.fails(
        "deploy", bundle.parent / "db", "--overlay", bundle, code=2
    )


def test_an_explicit_false_takes_exposure_away_and_the_diff_misses_nothing(bundle, cli):
    cli("deploy", bundle)
    changes = "applications: {db: {expose: false, to: [lxd:5], annotations: {a: b}}}"
    changes += "\nmachines: {5: {constraints: mem=2G}}"
    bundle.write_text(f"{BUNDLE}---\n{changes}")
    difference = cli.json("diff-bundle", bundle)
    assert difference["applications"]["db"].keys() == {"annotations", "expose", "to"}
    assert difference["machines"] == {"5": {"constraints": {"bundle": "mem=2048M", "model": "mem=1024M"}}}
    cli("deploy", bundle)
    assert not cli.json("status")["applications"]["db"]["exposed"]
