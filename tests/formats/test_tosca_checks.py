"""Functions, conditions, mappings and capacity; and what is valid, but cannot be deployed."""

import zipfile

import pytest

from covey_formats.drawing import mermaid
from covey_formats.tosca.evaluation import spell
from covey_formats.tosca.graph import parts_of
from covey_formats.tosca.service import read_service
from covey_formats.validation import validate

MODERN = """tosca_definitions_version: tosca_2_0
data_types:
  Size: {derived_from: scalar,
     units: {B: 1}, prefixes: {"": 1, k: 1000}, validation: {$greater_than: [$value, 0]}}
  Login: {properties: {user: {type: string, default: root}}}
capability_types:
  Host: {properties: {memory: {type: Size}, os: {type: string, default: linux}}}
  Other: {}
interface_types:
  Life: {operations: {start: {}}, notifications: {down: {}}}
relationship_types:
  On: {properties: {slot: {type: integer, default: 0}}}
node_types:
  Server:
    properties: {login: {type: Login, default: {}}}
    attributes: {address: {type: string}}
    capabilities: {host: Host, other: Other}
    requirements: [peer: {capability: host, node: Server, relationship: On}]
  App:
    properties: {port: {type: integer, validation: {$less_than: [$value, 65536]}}}
    attributes: {url: {type: string}}
    capabilities: {spare: Host}
    requirements: [host: {capability: Host, relationship: On, count_range: [1, 1]}]
    interfaces:
      life: {type: Life, operations: {start: {inputs: {at: {$get_property: [SELF, port]}}}}}
policy_types:
  Heal: {triggers: {heal: {event: life.down, action: [call_operation: life.start]}}}
functions:
  double: {signatures: [{arguments: [integer], result: integer}]}
service_template:
  inputs: {port: {type: integer}}
  node_templates:
    server: {type: Server, capabilities: {host: {properties: {memory: 0x10 kB}}}}
    app:
      type: App
      count: 2
      properties: {port: {$sum: [{$get_input: port}, 1]}}
      capabilities: {spare: {properties: {memory: 1 B}}}
      interfaces: {life: {notifications: {down: {outputs: {u: {type: string, mapping: [SELF, url]}}}}}}
      requirements:
        - host:
            node: server
            allocation: {memory: 8 kB}
            node_filter: {$greater_than: [{$get_property: [SELF, CAPABILITY, memory]}, 1 kB]}
  policies: [heal: {type: Heal, targets: [app]}]
  workflows:
    inner: {inputs: {n: {type: integer}}}
    outer: {steps: {one: {target: app, activities: [inline: {workflow: inner, inputs: {n: 3}}]}}}
  outputs:
    user: {type: string, value: {$get_property: [app, RELATIONSHIP, host, 0, TARGET, login, user]}}
    address: {mapping: [server, address]}
  substitution_mappings:
    node_type: App
    properties: {port: port}
    attributes: {url: user}
    capabilities: {spare: [server, host]}
    requirements: [host: [server, peer]]
    interfaces: {life: {start: outer}}
"""
SIMPLE = """tosca_definitions_version: tosca_simple_yaml_1_3
topology_template:
  node_templates:
    server: {type: Compute}
    dbms: {type: DBMS, requirements: [host: {node: server, relationship: {type: link, properties: {}}}]}
    db:
      type: Database
      properties:
        name: {get_attribute: [HOST, private_address]}
        port: {get_property: [dbms, host, num_cpus]}
      requirements: [host: dbms]
  relationship_templates:
    link:
      type: HostedOn
      interfaces: {Configure: {add_target: {inputs: {to: {get_attribute: [TARGET, state]}}}}}
  groups:
    all: {type: tosca.groups.Root, members: [server]}
  policies:
    - heal:
        type: tosca.policies.Root
        targets: [all]
        triggers:
          down:
            event: down
            condition: {constraint: [or: [state: [equal: error], not: [tosca_name: [min_length: 1]]]]}
            action: [call_operation: Standard.start]
  workflows:
    up:
      preconditions: [{target: server, condition: [assert: [state: [equal: started]]]}]
      steps: {one: {target: db, filter: [port: [greater_than: 1, less_than: 9]], activities: [set_state: x]}}
"""


@pytest.fixture
def write(tmp_path):
    def write(text, old="", new="", name="main.yaml"):
        assert old in text
        (tmp_path / name).write_text(text.replace(old, new, 1))
        return tmp_path / name

    return write


def short(value):
    return "" if value in (MODERN, SIMPLE) else value[:30]


@pytest.mark.parametrize("text", [MODERN, SIMPLE], ids=["2.0", "1.3"])
def test_the_samples_are_clean(write, text):
    verdict = validate(write(text), standard=True)
    assert (verdict.errors, verdict.warnings, read_service(write(text)).unmet) == ([], [], [])


def test_the_simple_profiles_conditions_become_functions(write):
    service = read_service(write(SIMPLE))
    assert spell(service.policies[0].triggers["down"].condition) == (
        'and(or(equal(get_attribute("SELF", "state"), "error"), '
        'not(and(greater_or_equal(length(get_attribute("SELF", "tosca_name")), 1)))))'
    )
    workflow = service.workflows["up"]
    assert spell(workflow.precondition) == 'and(and(and(equal(get_attribute("server", "state"), "started"))))'
    assert spell(workflow.steps["one"].filter) == (
        '[and(and(greater_than(get_attribute("SELF", "port"), 1), '
        'less_than(get_attribute("SELF", "port"), 9)))]'
    )


def test_the_model_keeps_what_a_deployment_needs(write):
    service = read_service(
        write(MODERN.replace("type: Heal", "type: Heir"), "  Heal:", "  Heir: {derived_from: Heal}\n  Heal:")
    )
    assert service.policies[0].triggers["heal"].action[0].subject == "life.start"
    assert service.workflows["outer"].steps["one"].activities[0].inputs == {"n": 3}
    assert service.nodes["app"].interfaces["life"].notifications["down"].outputs == {"u": ["SELF", "url"]}
    assert spell(service.outputs["address"].default) == 'get_attribute("server", "address")'
    assert service.nodes["server"].properties["login"] == {"user": "root"}
    assert service.nodes["server"].capabilities["host"].properties["memory"].rank == 16_000
    relationship = (
        read_service(write(SIMPLE, "properties: {}", "attributes: {state: x}"))
        .nodes["dbms"]
        .requirements[0]
        .relationship
    )
    assert list(relationship.interfaces["Configure"].operations["add_target"].inputs) == ["to"]


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (MODERN, "port}, 1]", "port}, one]", 'sum needs values of one type, and "one" is not integer'),
        (MODERN, "$sum", "$quotient", "type integer, and quotient gives float"),
        (MODERN, "$sum", "$concat", "type integer, and concat gives string"),
        (MODERN, "$sum", "$has_key", "has_key takes map"),
        (MODERN, "$sum", "$double", "no signature of double takes (integer, integer)"),
        (MODERN, "$sum", "$in_range", "belongs to the Simple Profile"),
        (MODERN, "default: linux", "default: $HOME/bin", 'for text, start it with "$$"'),
        (MODERN, "{n: {type: integer}}", "{n: {default: {$a: 1, b: 2}}}", "must be the only key"),
        (MODERN, "$less_than: [$value, 65536]", "$length: [abc]", "type boolean, and length gives integer"),
        (MODERN, "$less_than: [$value, 65536]", "$matches: [a, '(']", "not a regular expression"),
        (MODERN, "1 kB]", "1 kb]", 'there is no unit "kb"'),
        (MODERN, "login, user]", "login, usr]", 'there is no property "usr"'),
        (MODERN, "TARGET, login, user", "CAPABILITY, memory", "type string, and get_property gives Size"),
        (MODERN, "TARGET, login, user", "SOURCE, login", 'there is no property "login"'),
        (MODERN, "RELATIONSHIP, host, 0, TARGET", "TARGET", "a node has no TARGET"),
        (MODERN, "[SELF, port]", "[SELF, prot]", 'there is no property "prot"'),
        (MODERN, "[SELF, url]", "[SELF, uri]", 'there is no attribute "uri"'),
        (MODERN, "[SELF, url]", "url", "expected the path of an attribute"),
        (MODERN, "u: {type: string", "u: {type: boolean", "type boolean, and get_attribute gives string"),
        (MODERN, "life.start", "life.stop", 'there is no operation "stop"'),
        (MODERN, "{n: 3}", "{n: three}", "expected a value of type integer"),
        (MODERN, "8 kB", "8001 B", 'more is asked of "server" than its host has: memory is 0x10 kB'),
        (MODERN, "memory: 8 kB", "os: linux", "only a number or a scalar can be allocated"),
        (MODERN, "capability: host,", "capability: hots,", 'did you mean "host"?'),
        (
            MODERN,
            "  Login:",
            "  Big: {derived_from: Size, prefixes: {k: 1024}}\n  Login:",
            'cannot change "kB"',
        ),
        (MODERN, "{url: user}", "{port: user}", "type string is mapped to integer"),
        (MODERN, "[server, host]", "[server, other]", "of type Host, and is mapped to Other"),
        (MODERN, "[server, peer]", "[app, host]", "only a requirement that dangles"),
        (MODERN, "capability: host,", "capability: other,", "is mapped to what needs a Other"),
        (MODERN, "[host: [server, peer]]", "[[host, 2]: [server, peer]]", "its definition allows 1"),
        (MODERN, "{start: outer}", "{stop: outer}", 'there is no operation "stop"'),
        (SIMPLE, "private_address", "address", 'there is no attribute "address"'),
        (SIMPLE, "host, num_cpus", "host, cpus", 'there is no property "cpus"'),
        (SIMPLE, "[TARGET, state]", "[TARGET, state, 0]", "type string has no parts"),
        (SIMPLE, "[HOST, private", "[TARGET, private", "only a relationship has a TARGET"),
        (SIMPLE, "[state: [equal: error", "[stat: [equal: error", 'there is no attribute "stat"'),
        (SIMPLE, "equal: started", "same: started", 'there is no constraint "same"'),
        (SIMPLE, "target: server", "target: sever", 'there is no node or group "sever"'),
        (SIMPLE, "Standard.start", "Standart.start", 'there is no interface "Standart"'),
    ],
    ids=short,
)
def test_a_mistake_is_reported_once(write, text, old, new, message):
    (error,) = validate(write(text, old, new)).errors
    assert message in error.message


@pytest.mark.parametrize(
    ("text", "old", "new", "feature"),
    [
        (MODERN, "$sum: [{$get_input: port}, 1]", "$double: 1", "the function $double"),
        (MODERN, "$sum", "$lottery", "the function $lottery"),
        (MODERN, "default: root", "default: root, validation: $is_user", "the function $is_user"),
        (MODERN, "{$get_property: [SELF, port]}", "[{{$concat: [a, b]}: 1}]", "a function as the key"),
        (MODERN, "count: 2", "directives: [selct]", 'the directive "selct"'),
        (MODERN, "{spare: {", "{spare: {directives: [external], ", "a capability for other services"),
        (MODERN, "{url: user}", "{[CAPABILITY, spare, os]: user}", "the mapping of a capability's"),
        (MODERN, "data_types:", "imports: [profile: other]\ndata_types:", 'the profile "other"'),
        (SIMPLE, "event: down", "event: down\n            schedule: {start_time: 1}", "a trigger's schedule"),
        (SIMPLE, "{constraint:", "{period: 1 m, constraint:", "a trigger's period"),
        (SIMPLE, "[call_operation: Standard.start]", "{fix: fix.sh}", "an operation that a trigger defines"),
        (SIMPLE, "target: server", "target: all", "a precondition on a group"),
        (
            SIMPLE,
            "[server]}",
            "[server], interfaces: {Standard: {stop: /main.yaml}}}",
            "a group's own operations",
        ),
    ],
    ids=short,
)
def test_what_cannot_be_deployed_is_valid_and_unmet(write, text, old, new, feature):
    (unmet,) = read_service(path := write(text, old, new)).unmet
    assert unmet.startswith(feature)
    assert any(feature in warning.message for warning in validate(path).warnings)


def test_what_no_template_uses_is_not_unmet(write):
    unused = "node_types:\n  Unused: {properties: {p: {type: integer, default: {$double: 1}}}}"
    assert read_service(write(MODERN, "node_types:", unused)).unmet == []


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (MODERN, "CAPABILITY, memory", "TARGET, memory", 'there is no property "memory"'),
        (MODERN, "RELATIONSHIP, host, 0", "RELATIONSHIP, host, TARGET, RELATIONSHIP, peer", None),
        (
            MODERN,
            "app, RELATIONSHIP, host, 0, TARGET, login",
            "server, RELATIONSHIP, peer, TARGET, x",
            "unless a derived",
        ),
        (
            MODERN,
            "{start: {inputs",
            "{start: {implementation: start.sh, inputs",
            'there is no file "start.sh"',
        ),
        (MODERN, "{start: {inputs", "{start: {implementation: main.yaml, inputs", None),
        (MODERN, "{start: {inputs", "{start: {implementation: 'https://example.com/a', inputs", None),
        (MODERN, "    properties: {port: port}\n", "", 'no property is mapped to the input "port"'),
        (SIMPLE, "port: [greater_than: 1", "port: [greater_than: many", "needs values of one type"),
    ],
    ids=lambda value: short(str(value)),
)
def test_a_doubt_is_a_warning(write, text, old, new, message):
    verdict = validate(write(text, old, new))
    assert verdict.valid
    assert [message in warning.message for warning in verdict.warnings] == ([True] if message else [])


def test_the_simple_profile_tolerates_what_its_other_tools_do_unless_asked_not_to(write):
    types = (
        "interface_types: {I: {operations: {go: go.sh}}}\nnode_types: {N: {requirements: [host: Container]}}"
    )
    write(types, name="types.yaml")
    path = write(
        "tosca_definitions_version: tosca_simple_yaml_1_0\nimports: [types.yaml]\ntopology_template:\n"
        "  node_templates: {s: {type: Compute}, n: {type: N, requirements: [host: s]}}\n"
        "  policies: {p: {type: tosca.policies.Root}}"
    )
    lax, strict = validate(path), validate(path, standard=True)
    assert (lax.valid, len(lax.warnings), strict.errors) == (True, 4, lax.warnings)


def test_before_1_2_a_host_is_a_container(write):
    text = "node_types: {VM: {derived_from: Compute, capabilities: {host: tosca.capabilities.Container}}}"
    head = "tosca_definitions_version: tosca_simple_yaml_1_"
    assert [validate(write(f"{head}{minor}\n{text}")).valid for minor in range(4)] == [
        True,
        True,
        False,
        False,
    ]


def test_an_import_from_the_web_leaves_only_its_own_types_unchecked(write):
    text = """tosca_definitions_version: tosca_2_0
imports: [https://example.com/types.yaml]
node_types:
  Heir: {derived_from: Far, properties: {inherited: 1}}
  Holder: {capabilities: {far: FarCapability}}
  Near: {properties: {port: {type: integer}}, requirements: [any: {capability: Any}]}
capability_types: {Any: {}}
service_template:
  node_templates:
    heir: {type: Heir, properties: {other: 2}}
    holder: {type: Holder, capabilities: {far: {}}}
    near: {type: Near, properties: {port: {$get_property: [heir, other]}}, requirements: [any: heir]}
"""
    service = read_service(write(text))
    assert (list(service.unchecked), len(service.unmet)) == (["heir", "holder"], 1)
    assert 'n0 -->|"any"| n1' in mermaid(parts_of(service))
    assert not validate(write(text, "port: {$get", "prot: {$get")).valid


def test_templates_that_may_be_substituted_are_checked_too(write, tmp_path):
    head, broken = "tosca_definitions_version: tosca_2_0\n", MODERN.replace("node: server", "node: sever")
    write(broken, name="part.yaml")
    (error,) = validate(write(f"{head}imports: [part.yaml]")).errors
    assert error.file.endswith("part.yaml")
    with zipfile.ZipFile(tmp_path / "a.csar", "w") as archive:
        archive.writestr("TOSCA.meta", 'Entry-Definitions: a.yaml\nOther-Definitions: b.yaml\r "c d.yaml"\n')
        for name, text in {"a.yaml": head, "b.yaml": head, "c d.yaml": MODERN}.items():
            archive.writestr(name, text)
    assert read_service(tmp_path / "a.csar").substitutes == ["c d.yaml"]
