"""Gathering and validating templates."""

import json
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from tests.formats.stand_in_stack import library, outputs
from tests.support.charms import write_files

from covey.main import run
from covey_core.errors import Invalid
from covey_core.stacks import types
from covey_core.stacks.schema import COVEY_VERSION, Offering, Property, ResourceType
from covey_formats.heat import Library, gather, is_template, plugins
from covey_formats.heat.versions import VERSIONS
from covey_formats.problems import examine

HOT = "heat_template_version: 2021-04-16\n"
SERVER = "s: {type: OS::Nova::Server, properties: {flavor: m}}"
GROUP = f"g: {{type: OS::Heat::ResourceGroup, properties: {{resource_def: {SERVER[3:]}}}}}"
DEPLOYMENT = """c: {type: OS::Heat::SoftwareConfig, properties: {outputs: [name: result]}},
  d: {type: OS::Heat::SoftwareDeployment, properties: {server: x, config: {get_resource: c}}}"""


def errors_in(stack, against=None):
    return [str(error) for error in examine(lambda: stack.check(against))[1]]


@pytest.mark.parametrize(
    ("version", "expression", "cause"),
    [
        ("wallaby", "{get_parm: x}", 'unknown function "get_parm"; did you mean "get_param"?'),
        ("wallaby", "{get_attribute: [s, name]}", 'did you mean "get_attr"?'),
        ("2015-04-30", "{str_split: [a, b]}", '"str_split" needs template version 2015-10-15 or later'),
        ("rocky", "{if: [true, 1]}", "with two arguments needs template version 2021-04-16"),
        ("wallaby", "{map: [$1, [a]]}", '"map" needs template version covey-2027-01-01, not 2021-04-16'),
        ("wallaby", "{Fn::Select: [0, [a]]}", "was removed after template version 2015-04-30"),
        ("wallaby", "{Fn::Sub: a}", "unknown function"),
        ("wallaby", "!Join [a, [b]]", 'the tag "!Join" is not supported'),
        ("wallaby", "{if: [{get_resource: s}, 1, 2]}", "cannot be used in a condition"),
        ("wallaby", "{if: [prod, 1, 2]}", 'there is no condition "prod"'),
        ("wallaby", "{str_replace: {template: a, param: {}}}", '"str_replace" takes {template'),
        ("wallaby", "{get_param: OS::stackname}", 'did you mean "OS::stack_name"?'),
        ("wallaby", "{get_attr: [s, first_adress]}", 'did you mean "first_address"?'),
        ("wallaby", "{get_attr: [s, show]}", 'has the attribute "show", but Covey does not support it'),
        ("wallaby", "{get_attr: [s, networks.a.0]}", "a dotted path such as"),
        ("wallaby", "{get_attr: [s, Members.name]}", '"s" is not a group'),
        (
            "wallaby",
            "{get_attr: [g, nmae]}",
            'OS::Nova::Server has no attribute "nmae"; did you mean "name"?',
        ),
        ("wallaby", "{get_attr: [g, ref]}", 'did you mean "refs"?'),
        ("wallaby", "{get_attr: [g, resource.0.nmae]}", 'did you mean "name"?'),
        ("wallaby", "{get_attr: [g, member_resources]}", "needs template version covey-2027-01-01"),
        ("wallaby", "{get_attr: [d, reslt]}", 'declares no output "reslt"; did you mean "result"?'),
        ("wallaby", "{get_file: 'https://example.com/a'}", '"https://example.com/a" is a URL'),
        ("wallaby", "{get_file: /etc/passwd}", "is not among the files of the stack"),
        ("wallaby", "{yaql: {expression: '$.data +'}}", "cannot read the expression"),
        ("wallaby", ".inf", "not a value that JSON can hold"),
        (COVEY_VERSION, "{map: [{get_attr: [$1, name]}, [s, t]]}", 'there is no resource "t"'),
        (COVEY_VERSION, "{map: [{get_attr: [$1, nmae]}, {get_attr: [g, member_resources]}]}", '"name"?'),
    ],
)
def test_a_bad_function_is_named_with_its_line(version, expression, cause):
    resources = f"resources: {{{SERVER}, {GROUP}, {DEPLOYMENT}}}"
    text = f"heat_template_version: {version}\n{resources}\noutputs:\n  o:\n    value: {expression}\n"
    errors = errors_in(library(text))
    assert errors and all(error.startswith("main.yaml:6: ") for error in errors)
    assert cause in errors[0]


def test_what_is_probably_a_mistake_gets_a_warning():
    body = """outputs:
  a: {value: {equals: [1, 1]}}
  b: {value: {get_param: p, c: 1}}
  c: {value: 1, value: 2}
"""
    stack, errors, warnings = examine(library(HOT + body).check)
    assert not errors and [warning.line for warning in warnings] == [3, 4, 5]
    assert outputs(stack) == {"a": {"equals": [1, 1]}, "b": {"get_param": "p", "c": 1}, "c": 2}


def test_a_file_that_is_not_yaml_has_that_one_problem():
    (error,) = errors_in(library(f"{HOT}resources:\n\tweb: 1"))
    assert error.startswith("main.yaml:3: ") and "not tabs" in error


def test_every_problem_is_told_at_once_and_each_time():
    stack = library(
        f"""{HOT}
resources:
  web:
    type: OS::Nova::Server
    depends_on: bd
    properties:
      flavour: small
      scheduler_hints: {{group: x}}
      networks:
        - prot: x
  db: {{type: OS::Nova::Sever}}
  zone: {{type: OS::Designate::Zone, propertys: {{}}}}
"""
    )
    expected = [
        'main.yaml:6: resources.web.depends_on: there is no resource "bd"; choose from db, web, zone',
        'main.yaml:8: resources.web.properties.flavour: unknown property; did you mean "flavor"?',
        "main.yaml:9: resources.web.properties.scheduler_hints: "
        "Heat has this property, but Covey does not support it",
        'main.yaml:11: resources.web.properties.networks.0.prot: unknown property; did you mean "port"?',
        'main.yaml:12: resources.db.type: Covey has no resource type "OS::Nova::Sever"; '
        'did you mean "OS::Nova::Server"?',
        'main.yaml:13: resources.zone.propertys: unknown key; did you mean "properties"?',
        'main.yaml:13: resources.zone.type: Covey has no resource type "OS::Designate::Zone"; '
        "see `covey resource-types`, or map it with --env",
    ]
    assert errors_in(stack) == errors_in(stack) == expected


def test_a_wrong_sort_of_value_anywhere_is_an_error_and_never_a_crash():
    document = {
        "heat_template_version": COVEY_VERSION,
        "parameter_groups": [{"parameters": ["p"]}],
        "parameters": {"p": {"type": "number", "default": 1, "constraints": [{"range": {"min": 1}}]}},
        "conditions": {"c": {"not": {"equals": [{"get_param": "p"}, 2]}}},
        "resources": {
            "g": {
                "type": "OS::Heat::ResourceGroup",
                "condition": "c",
                "depends_on": [],
                "update_policy": {"rolling_update": {"pause_time": 1}},
                "properties": {
                    "index_var": "%i%",
                    "resource_def": {
                        "type": "OS::Heat::Value",
                        "properties": {"value": "%i%", "type": "number"},
                    },
                },
            }
        },
        "outputs": {"o": {"value": {"map": [{"if": ["c", {"get_attr": ["$1", "value", 0]}]}, ["g"]]}}},
    }

    def spoilt(value):
        yield from (None, 3, "", ["x"], [[]], {"x": {}}, {"get_param": "p"})
        if isinstance(value, dict):
            yield from (value | {key: bad} for key in value for bad in spoilt(value[key]))
        elif isinstance(value, list):
            yield from (
                [*value[:at], bad, *value[at + 1 :]] for at, one in enumerate(value) for bad in spoilt(one)
            )

    assert not errors_in(library(json.dumps(document)))
    refused = [bool(errors_in(library(json.dumps(bad)))) for bad in spoilt(document)]
    assert sum(refused) > len(refused) / 2


def nesting(name):
    return f"{HOT}resources: {{a: {{type: {name}}}, b: {{type: {name}}}}}"


def test_nesting_is_bounded():
    def chain(depth):
        files = {f"t{level}_yaml": nesting(f"t{level + 1}.yaml") for level in range(1, depth)}
        return library(nesting("t1.yaml"), **files, **{f"t{depth}_yaml": HOT})

    assert not errors_in(chain(10))
    assert "may nest at most 10 deep" in errors_in(chain(400))[0]
    assert (
        "main.yaml > b.yaml > main.yaml"
        in errors_in(library(nesting("b.yaml"), b_yaml=nesting("main.yaml")))[0]
    )


def test_a_controller_and_its_cloud_may_lack_what_covey_has():
    server = types.TYPES["OS::Nova::Server"]
    older = replace(server, properties={"flavor": Property()})
    offering = Offering("home", frozenset({"machines"}), VERSIONS[:2], {server.name: older})
    text = f"""{HOT}resources:
  s: {{type: OS::Nova::Server, properties: {{flavor: m, tags: [a]}}}}
  n: {{type: OS::Neutron::Net}}
"""
    assert errors_in(library(text), offering) == [
        "main.yaml: that controller does not have version 2021-04-16",
        "main.yaml:3: resources.s.properties.tags: "
        "that controller does not support this property; upgrade it",
        "main.yaml:4: resources.n.type: that controller does not have OS::Neutron::Net",
        'main.yaml:4: resources.n.type: this needs networks, which the cloud "home" does not support',
    ]


def test_a_plugin_adds_a_type_whose_properties_have_versions(monkeypatch, request):
    kind = ResourceType("Acme::Queue", properties={"depth": Property("integer", since="2018-03-02")})
    monkeypatch.setattr("importlib.metadata.entry_points", lambda group: [SimpleNamespace(load=lambda: kind)])
    plugins.all_types.cache_clear()
    request.addfinalizer(lambda: types._types.pop(kind.name))
    body = "\nresources: {q: {type: Acme::Queue, properties: {depth: 1}}}"
    assert not errors_in(library(f"heat_template_version: queens{body}"))
    assert (
        "needs template version 2018-03-02 or later"
        in errors_in(library(f"heat_template_version: pike{body}"))[0]
    )


STACK = {
    "app/main.yaml": f"""{HOT}
resources:
  group:
    type: OS::Heat::ResourceGroup
    properties: {{count: 1, resource_def: {{type: My::Member}}}}
  special: {{type: My::Member}}
  other: {{type: Short::Value, properties: {{value: 3}}}}
outputs:
  all: {{value: [get_attr: [group, said], get_attr: [special, said], get_attr: [other, value]]}}
""",
    "env/site.yaml": """
parameter_defaults: {who: Zoë}
resource_registry:
  My::Member: ../lib/member.yaml
  Short::*: OS::Heat::*
  resources: {spec*: {My::Member: OS::Heat::None}}
""",
    "lib/member.yaml": f"""{HOT}
parameters: {{who: {{type: string}}}}
outputs:
  said:
    value:
      str_replace: {{template: {{get_file: text/hello}}, params: {{WHO: {{get_param: who}}}}}}
""",
    "lib/text/hello": "¡Hello WHO!\n",
}


@pytest.mark.parametrize("saved", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_are_gathered_however_they_were_saved(tmp_path, saved):
    write_files(tmp_path, STACK)
    for name, text in STACK.items():
        (tmp_path / name).write_text(text, saved, newline="\n" if saved == "utf-8" else "\r\n")
    files = gather(tmp_path / "app/main.yaml", [tmp_path / "env/site.yaml"])
    assert sorted(files.files) == ["../env/site.yaml", "../lib/member.yaml", "../lib/text/hello", "main.yaml"]
    assert outputs(Library(files)) == {"all": [["¡Hello Zoë!\n"], None, 3]}
    assert is_template((tmp_path / "app/main.yaml").read_bytes()) and not is_template(STACK["env/site.yaml"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"\xff\xd8 ", "is not text"), (b"x" * (4 << 20), "3 MiB")],
    ids=range(3),
)
def test_a_file_that_cannot_be_gathered_is_named_with_what_wants_it(tmp_path, content, cause):
    write_files(tmp_path, {"main.yaml": f"{HOT}outputs: {{o: {{value: {{get_file: data}}}}}}"})
    if content:
        (tmp_path / "data").write_bytes(content)
    with pytest.raises(Invalid, match=f"main.yaml:2: .*{cause}"):
        gather(tmp_path / "main.yaml")


def test_commands(tmp_path, monkeypatch, capsys):
    def covey(*words, code=0):
        assert run(list(words)) == code
        return "".join(capsys.readouterr())

    monkeypatch.chdir(write_files(tmp_path, STACK | {"bundle.yaml": "applications: {}"}))
    assert covey("validate", "app/main.yaml", "--env", "env/site.yaml") == "app/main.yaml: valid template\n"
    assert "ERROR app/main.yaml:6: " in covey("validate", "app/main.yaml", code=1)
    assert 'did you mean "who"' in covey("validate", "lib/member.yaml", "--param", "woh=1", code=1)
    assert "are for templates" in covey("validate", "bundle.yaml", "--param", "a=1", code=1)
    assert json.loads(covey("convert", "lib/member.yaml", "--to", "cfn"))["Parameters"] == {
        "who": {"Type": "String"}
    }
    with pytest.raises(Invalid, match='did you mean "wallaby"'):
        covey("convert", "lib/member.yaml", "--to", "walaby")
    assert "Covey::Application" in covey("resource-types")
    assert "networks.port" in covey("show-resource-type", "OS::Nova::Server")
    schema = json.loads(covey("show-resource-type", "OS::Nova::Server", "--format", "json"))
    assert (
        schema["properties"]["flavor"]["required"] and schema["properties"]["flavor"]["since"] == "2013-05-23"
    )
