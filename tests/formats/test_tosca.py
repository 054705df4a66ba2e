import copy
import zipfile
from fractions import Fraction

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.support.cli import REPOSITORY, Cli

from covey_formats.drawing import dot, mermaid
from covey_formats.tosca.graph import parts_of
from covey_formats.tosca.scalars import SIMPLE_UNITS, parse_scalar, parse_timestamp, parse_version
from covey_formats.tosca.service import read_service
from covey_formats.validation import validate

SHOP, TYPES = (
    (REPOSITORY / "tests/formats/tosca" / name).read_text() for name in ("shop.yaml", "types.yaml")
)
HEAD = "tosca_definitions_version: tosca_2_0\n"
SIMPLE = """tosca_definitions_version: tosca_simple_yaml_1_3
topology_template:
  inputs:
    cpus: {type: integer, default: 2, constraints: [valid_values: [1, 2, 4]]}
  node_templates:
    server:
      type: tosca.nodes.Compute
      capabilities:
        host: {properties: {num_cpus: {get_input: cpus}, mem_size: 4 gib}}
        os: {properties: {version: 22.10}}
      requirements:
        - local_storage: {node: disk, relationship: {properties: {location: /data}}}
    disk: {type: BlockStorage, properties: {size: 10 GB}}
    dbms:
      type: tosca:DBMS
      interfaces: {Standard: {create: install.sh}}
      requirements: [host: server]
    web: {type: WebServer}
  groups:
    all: {type: tosca.groups.Root, members: [server, dbms]}
  policies:
    - near: {type: tosca.policies.Placement, targets: [all]}
  workflows:
    up: {steps: {one: {target: dbms, activities: [call_operation: Standard.create]}}}
  outputs:
    address: {value: {get_attribute: [server, public_address]}}
"""


@pytest.fixture
def write(tmp_path):
    def write(text, name="main.yaml"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    write(TYPES, "types.yaml")
    return write


def errors(path, **options):
    return [(error.line, error.message) for error in validate(path, **options).errors]


def csar(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


def test_a_service_is_read_with_defaults_and_targets(write):
    nodes = read_service(write(SHOP)).nodes
    assert nodes["blog"].properties == {"port": 8080}
    assert nodes["shop"].properties["port"].name == "get_input"
    (host,), (backup,) = nodes["blog"].requirements, nodes["server"].requirements
    assert (host.target, host.target_capability, host.relationship.type.name) == (
        "server",
        "host",
        "HostedOn",
    )
    assert (backup.target, backup.node.name, nodes["server"].selected) == ("", "Backup", True)


@pytest.mark.parametrize("minor", range(4))
def test_the_simple_profile_is_read_into_the_same_model(write, minor):
    nodes = read_service(write(SIMPLE.replace("1_3", f"1_{minor}"))).nodes
    capabilities = nodes["server"].capabilities
    assert capabilities["host"].properties["mem_size"].rank == 4 * 2**30
    assert capabilities["os"].properties["version"].rank[:2] == (22, 10)
    assert nodes["dbms"].interfaces["Standard"].operations["create"].implementation[0].file == "install.sh"
    assert [(each.name, each.target, each.node.name) for each in nodes["web"].requirements] == [
        ("host", "", "tosca.nodes.Compute")
    ]


@pytest.mark.parametrize(
    ("text", "old", "new", "line", "message"),
    [
        (SHOP, "{$get_input: port}", "80", 14, "80 does not satisfy greater_or_equal(value, 1024)"),
        (SHOP, "input: port", "input: prot", 14, 'there is no input "prot"; did you mean "port"?'),
        (SHOP, "integer, default: 8443", "string", 14, "type integer, and get_input gives string"),
        (SHOP, "$get_input", "$get_imput", 14, 'did you mean "$get_input"?'),
        (SHOP, "type: Server", "type: Sever", 22, 'did you mean "Server"?'),
        (SHOP, "host: server", "host: blog", 16, '"blog" has no capability of type Host'),
        (SHOP, "- host: server", "- host: {node: server, count: 2}", 15, "its definition allows 1"),
        (SHOP, "16 GB]", "16 GiB]", 25, 'there is no unit "GiB"'),
        (SHOP, "directives: [select]", "count: 1", 25, "only a node with the directive"),
        (SHOP, "    blog:", "    shop:", 17, "line 11 has the same key"),
        (SHOP, "- types.yaml", "- main.yaml", 5, "import cycle: main.yaml imports main.yaml"),
        (SIMPLE, "default: 2", "default: 3", 4, "3 does not satisfy valid_values"),
        (SIMPLE, "10 GB", "10 kB", 13, "10 kB does not satisfy greater_or_equal"),
        (SIMPLE, "location: /data", "device: sdb", 12, 'the property "location" is required'),
        (SIMPLE, "host: server", "host: disk", 17, "the requirement needs tosca.nodes.Compute"),
        (SIMPLE, "{type: WebServer}", "{type: WebServer, count: 2}", 18, "belongs to TOSCA 2.0"),
        (SIMPLE, "[server, dbms]", "[server, db]", 20, 'there is no node "db"'),
        (SIMPLE, "Standard.create", "Standard.crate", 24, 'there is no operation "crate"'),
        (SIMPLE, "public_address", "address", 26, 'there is no attribute "address"'),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_mistake_is_reported_once_at_its_line(write, text, old, new, line, message):
    ((found_line, found),) = errors(write(text.replace(old, new, 1)))
    assert found_line == line
    assert message in found


def test_every_problem_is_reported_with_its_file(write):
    write(TYPES.replace("default: 8080", "default: many"), "types.yaml")
    found = validate(write(SHOP.replace("backup: Backup", "bakup: Backup"))).errors
    assert [(error.file.rpartition("/")[2], error.line) for error in found] == [
        ("main.yaml", 27),
        ("types.yaml", 35),
    ]


def test_standard_refuses_each_extension(write):
    write(TYPES.replace("  Server:\n", "  Server:\n    compatibility: true\n"), "types.yaml")
    path = write(SHOP.replace("[select]", "[inventory]"))
    assert errors(path) == []
    assert [line for line, message in errors(path, standard=True) if "extension" in message] == [23, 24, 22]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(write, encoding):
    clean = mermaid(parts_of(read_service(write(SHOP.replace("blog", "café")))))
    path = write(SHOP.replace("blog", "café").replace("\n", "\r\n").encode(encoding))
    assert (validate(path).kind, mermaid(parts_of(read_service(path)))) == ("TOSCA file", clean)


def test_csars(tmp_path):
    meta = {"TOSCA-Metadata/TOSCA.meta": "CSAR-Version: 2.0\r\nEntry-Definitions: in/shop.yaml\r\n"}
    files = meta | {"in/shop.yaml": SHOP, "in/types.yaml": TYPES}
    assert list(read_service(csar(tmp_path / "a.csar", files)).nodes) == ["shop", "blog", "server"]
    assert validate(csar(tmp_path / "a.zip", {"main.yaml": SIMPLE, "._main.yaml": ""})).valid
    for bad, cause in [
        ({"shop/main.yaml": SIMPLE}, "not the folder"),
        (meta, 'has no file "in/shop.yaml"'),
        ({"a.yaml": SHOP, "b.yaml": TYPES}, "exactly one YAML file"),
    ]:
        assert cause in errors(csar(tmp_path / "a.csar", bad))[0][1]


def test_a_type_cannot_derive_from_itself(write):
    path = write(HEAD + "node_types: {A: {derived_from: B}, B: {derived_from: A}}")
    assert errors(path) == [(2, "cycle: A derives from B derives from A")]


def test_inheritance_cannot_multiply_a_small_file_without_bound(write):
    properties = ", ".join(f"p{number}: {{type: string}}" for number in range(2000))
    heirs = "".join(f"  T{number}: {{derived_from: Base}}\n" for number in range(2000))
    path = write(f"{HEAD}node_types:\n  Base: {{properties: {{{properties}}}}}\n{heirs}")
    assert "over 3000000 definitions" in errors(path)[0][1]


@pytest.mark.parametrize("text", [TYPES, SIMPLE], ids=["2.0", "1.3"])
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_any_value_anywhere_gets_a_verdict_with_lines(tmp_path_factory, text, data):
    document = place = yaml.load(text, yaml.CSafeLoader)
    for _ in range(data.draw(st.integers(1, 7))):
        if place and isinstance(place, dict | list):
            parent = place
            key = data.draw(
                st.sampled_from(list(place)[::-1] if isinstance(place, dict) else range(len(place)))
            )
            place = place[key]
    parent[key] = copy.deepcopy(
        data.draw(st.sampled_from([None, -1, "x", "$x", [], [[1]], {}, {"a": {"b": 1}}]))
    )
    path = tmp_path_factory.getbasetemp() / "mutant.yaml"
    path.write_text(yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False))
    assert all(error.line for error in validate(path).errors)


@settings(derandomize=True, database=None)
@given(st.integers(0, 10**9), st.sampled_from(sorted(SIMPLE_UNITS)), st.data())
def test_a_scalar_is_its_number_times_its_unit_exactly(thousandths, kind, data):
    units = {unit: Fraction(factor) for unit, factor in SIMPLE_UNITS[kind].items()}
    unit, gap = data.draw(st.sampled_from(sorted(units))), data.draw(st.sampled_from(["", " ", "  "]))
    text = f"{thousandths // 1000}.{thousandths % 1000:03}{gap}{unit}"
    assert parse_scalar(units, True, text).rank * 1000 == thousandths * units[unit]


def test_versions_are_ordered():
    ordered = ["1.2", "1.9.1", "1.10.0.beta-2", "1.10.0.beta-10", "1.10", "2.0"]
    assert sorted(set(ordered), key=lambda text: parse_version(text).rank) == ordered


def test_the_simple_profile_takes_yamls_timestamps():
    loose = parse_timestamp("1975-09-15 12:34:56.7 +2", spaces=True)
    assert loose.rank == parse_timestamp("1975-09-15T10:34:56.7Z").rank


def test_a_template_refines_the_artifact_of_its_type(write):
    text = f"""{HEAD}artifact_types: {{Image: {{properties: {{os: {{type: string}}}}}}}}
node_types:
  VM: {{artifacts: {{image: {{type: Image, file: a.img, properties: {{os: linux}}}}}}}}
service_template:
  node_templates:
    vm: {{type: VM, artifacts: {{image: {{file: b.img}}}}}}
"""
    image = read_service(write(text)).nodes["vm"].artifacts["image"]
    assert (image.file, image.type.name, image.properties) == ("b.img", "Image", {"os": "linux"})


def test_graphs_mark_what_dangles_and_escape_names(write):
    service = read_service(write(SHOP.replace("    blog:", "    'a\"b':")))
    assert {
        'n1["a#34;b<br/>WebApplication"]',
        'n0 -->|"host"| n2',
        'n2_0["dangling<br/>Backup"]:::open',
        'n2 -.->|"backup"| n2_0',
    } <= {line.strip() for line in mermaid(parts_of(service)).splitlines()}
    assert 'n1 [label="a\\"b\\nWebApplication"];' in dot(parts_of(service))
    assert 'n2 -> n2_0 [label="backup", style=dashed];' in dot(parts_of(service))


def test_commands(tmp_path):
    covey, shop = Cli(tmp_path), REPOSITORY / "tests/formats/tosca/shop.yaml"
    assert covey("validate", shop) == f"{shop}: valid TOSCA file\n"
    assert f"{shop}:24: " in covey.run("validate", "--standard", shop).stdout
    assert covey("graph", shop, "--format", "dot").startswith("digraph {\n")
