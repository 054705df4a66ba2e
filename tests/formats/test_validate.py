import copy
import sys
from pathlib import Path

import pytest
import yaml
from tests.support.charms import write_zip
from tests.support.cli import EXAMPLES, Cli

from covey_formats.validation import validate

CHARM = {
    "web/metadata.yaml": """name: web
requires: {db: sql, spare: {interface: sql, limit: 1}}
storage: {data: {type: block, multiple: {range: 1-2}}}
resources: {site: {type: file, filename: site.tgz}}
assumes: [{any-of: [juju >= 3]}]
series: [jammy]
""",
    "web/config.yaml": "options: {port: {type: int, default: 80}}",
    "web/actions.yaml": "go: {required: [a], params: {a: {type: array, items: {enum: [x]}, default: [x]}}}",
    "db/charmcraft.yaml": "name: db\nprovides: {db: sql}\nconfig: {options: {}}\nparts: {charm: {}}",
    "bundle.yaml": """series: jammy
machines: {0: {constraints: mem=1G}}
applications:
  web:
    charm: ./web
    num_units: 1
    to: ['0']
    options: {port: 1}
    storage: {data: 1G}
    resources: {site: 1}
    exposed-endpoints: {db: {expose-to-cidrs: ['::/0']}}
  db: {charm: ./db, channel: edge, bindings: {db: alpha}}
relations: [['web:db', db]]
""",
}


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(CHARM)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def errors(path, *overlays):
    return [str(error) for error in validate(Path(path), list(map(Path, overlays))).errors]


@pytest.mark.parametrize("path", [*CHARM, "web", "db", ".", *EXAMPLES.iterdir()])
def test_good_files_are_valid(path):
    verdict = validate(Path(path))
    assert (verdict.valid, verdict.errors, verdict.warnings) == (True, [], [])


def test_a_charms_problems_name_its_files():
    files = {"metadata.yaml": "name: A", "hooks/install": "#!/bin/sh\r\n"}
    write({f"bad/{name}": text for name, text in files.items()})
    write_zip(Path("bad.charm"), files)
    for charm in ("bad", "bad.charm"):
        assert [e.split()[0] for e in errors(charm)] == [
            f"{charm}/hooks/install:1:",
            f"{charm}/metadata.yaml:1:",
        ]


def test_slips_that_juju_accepts_are_warnings():
    write({"actions.yaml": "go: {}\ngo:\n  parms: {}\nstop:\n  params: {n: {type: integer, default: '3'}}"})
    verdict = validate(Path("actions.yaml"))
    assert verdict.valid
    assert [(p.line, p.path) for p in verdict.warnings] == [
        (1, "go"),
        (3, "go.parms"),
        (5, "stop.params.n.default"),
    ]


def test_what_only_the_packer_lacks_is_a_warning():
    write({"db/charmcraft.yaml": "name: db\nextensions: [unheard-of]\nactions: {Go: }"})
    verdict = validate(Path("db"))
    assert [(p.line, p.path) for p in verdict.warnings] == [(2, "extensions")]
    assert [(p.line, p.path) for p in verdict.errors] == [(3, "actions.Go")]


@pytest.mark.parametrize(
    ("overlay", "message"),
    [
        ("applications: {web: {options: {prot: 1}}}", 'no option "prot"; did you mean "port"'),
        ("applications: {web: {options: {port: high}}}", "needs a whole number"),
        ("applications: {web: {storage: {dta: 1G}}}", 'did you mean "data"'),
        ("applications: {web: {storage: {data: 3}}}", "at most 2"),
        ("applications: {web: {resources: {sit: 1}}}", 'did you mean "site"'),
        ("applications: {web: {bindings: {dbb: a}}}", 'did you mean "db"'),
        ("relations: [['web:spar', db]]", 'did you mean "spare"'),
        ("relations: [[web, db]]", "could be any of"),
        ("relations: [['web:juju-info', db]]", "provides what the other requires"),
    ],
)
def test_a_bundle_is_checked_against_its_local_charms(overlay, message):
    write({"more.yaml": overlay})
    (error,) = errors(".", "more.yaml")
    assert error.startswith("more.yaml:1: ") and message in error
    assert errors("more.yaml") == []


@pytest.mark.parametrize(
    ("text", "kind", "valid"),
    [
        ("applications: {web: {charm: web}}", "bundle", True),
        ("applications: {web: }", "overlay", True),
        ("applications: {web: {to: ['lxd:3', db/4]}}", "overlay", True),
        ("applications: {web: {num_units: many}}", "overlay", False),
        ("applications: {web: {charm: web}}\nrelations: [[web, mysql]]", "overlay", True),
        ("applications: {web: {charm: a}, mysql: {charm: b}}\nrelations: [[web, mysq]]", "bundle", False),
        ("", "bundle", False),
    ],
)
def test_an_overlay_is_told_by_its_content(text, kind, valid):
    write({"some.yaml": text, "bundle.yaml": text})
    verdict = validate(Path("some.yaml"))
    assert (verdict.kind, verdict.valid) == (kind, valid)
    assert validate(Path("bundle.yaml")).valid == (valid and kind == "bundle")


def mutations(value):
    """Copies of a document with one value, at any depth, replaced by something of the wrong shape."""
    yield from (None, "", "x\0", -1, [], [[None], {}], {"x": ["y"]})
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for changed in mutations(value[key]):
            whole = copy.copy(value)
            whole[key] = changed
            yield whole


@pytest.mark.parametrize("name", CHARM)
def test_any_wrong_shape_gets_a_located_verdict(name):
    refused = 0
    for document in mutations(yaml.safe_load(CHARM[name])):
        write({name: yaml.safe_dump(document)})
        verdict = validate(Path(name))
        assert all(error.line and error.file == name for error in verdict.errors if document)
        refused += not verdict.valid
    assert refused > 10


def test_the_command(tmp_path):
    covey = Cli(tmp_path / "home")
    write(
        {
            "gpu.yaml": "applications: {web: {devices: {gpu: a}}}",
            "bad.yaml": 'applications:\n  web: {trust: "\\e[2J"}',
        }
    )
    assert covey("validate", tmp_path, "--overlay", tmp_path / "gpu.yaml").splitlines() == [
        f"WARNING {tmp_path}/gpu.yaml:1: applications.web.devices: needs devices, which Covey lacks",
        f"{tmp_path}: valid bundle",
    ]
    done = covey.run("validate", tmp_path / "bad.yaml")
    assert done.returncode == 1 and "\\x1b[2J" in done.stdout
    done = covey.run("validate", tmp_path / "web", tmp_path / "gone", "--format", "yaml")
    good, gone = yaml.safe_load(done.stdout)
    assert (done.returncode, good["valid"], gone["errors"][0]["message"]) == (
        1,
        True,
        "no such file or folder",
    )


def test_the_command_does_not_load_grpc(tmp_path):
    done = Cli(tmp_path, [sys.executable, "-X", "importtime", "-m", "covey"]).run("validate", tmp_path)
    assert done.returncode == 0 and "covey_formats" in done.stderr and "grpc" not in done.stderr
