"""What templates evaluate to."""

import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.formats.stand_in_stack import Stack, library, outputs

from covey_core.errors import Invalid
from covey_core.stacks.types import TYPES, check_properties, needed
from covey_formats.heat import Evaluator, PseudoParameters, operations

COVEY = "heat_template_version: covey-2027-01-01\n"
SERVERS = """
parameters:
  secret: {type: string, default: tulip, hidden: true}
  names: {type: comma_delimited_list, default: "a,b"}
resources:
  a: {type: OS::Heat::Value, properties: {value: {name: ash, networks: {ctl: [10.0.0.1]}}}}
  b: {type: OS::Heat::Value, properties: {value: {name: birch, networks: {ctl: [10.0.0.2]}}}}
  group:
    type: OS::Heat::ResourceGroup
    properties:
      count: 2
      resource_def: {type: OS::Heat::Value, properties: {value: {name: n%index%}}}
"""
QUICK = settings(max_examples=60)


def stack_of(expression):
    return library(f"{COVEY}{SERVERS}outputs:\n  o:\n    value: {expression}\n")


def value(expression):
    return outputs(stack_of(expression))["o"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("{map: [{get_attr: [$1, value.networks.ctl.0]}, {get_param: names}]}", ["10.0.0.1", "10.0.0.2"]),
        ("{map: [{get_attr: [$1, value, name]}, {get_attr: [group, member_resources]}]}", ["n0", "n1"]),
        ("{map: [{str_split: [',', $1]}, ['a,b']]}", [["a", "b"]]),
        ("{map: [{$1-key: $1, plain: $$1 $10}, [7]]}", [{"7-key": 7, "plain": "$1 $10"}]),
        ("{map: [{map: [x$1, $1]}, [[a, b], [c]]]}", [["xa", "xb"], ["xc"]]),
        ("{map: [$1, [{get_param: names}, $1]]}", [["a", "b"], "$1"]),
        ("{map: [{if: [{equals: [$1, b]}, $1]}, [a, b]]}", ["b"]),
        ("{str_join: [' ', {get_attr: [group, Members.value.name]}]}", "n0 n1"),
        ("{get_attr: [group, Members.1.value.name]}", "n1"),
        ("{get_attr: [group, resource.1.value.name]}", "n1"),
        ("{get_param: OS::stack_name}", "shop"),
        ("{digest: [MD5, abc]}", "900150983cd24fb0d6963f7d28e17f72"),
        ("{map_replace: [{a: x, b: y}, {keys: {a: c}, values: {y: z}}]}", {"c": "x", "b": "z"}),
        (
            "{make_url: {scheme: http, username: a b, host: '::1', port: 80, path: /é, query: {q: a/b}}}",
            "http://a%20b@[::1]:80/%C3%A9?q=a/b",
        ),
        ("{yaql: {expression: \"regex('a+').replace($.data, 'o')\", data: baa}}", "bo"),
        (
            "[{filters: [[a], [b]]}, {filter: text, other: 1}]",
            [{"filters": [["a"], ["b"]]}, {"filter": "text", "other": 1}],
        ),
    ],
)
def test_functions(expression, expected):
    assert value(expression) == expected


def test_only_the_chosen_branch_is_asked_for_and_the_engines_errors_pass_through():
    class NotReady(Exception):
        pass

    class Nothing:
        def attribute(self, name, attribute, path):
            raise NotReady(name, attribute, path)

    template = stack_of(
        "{map: [{if: [false, {get_attr: [a, value]}, {get_attr: [$1, value.x.0]}]}, [b]]}"
    ).main
    with pytest.raises(NotReady) as raised:
        Evaluator(template, template.bind({}, PseudoParameters()), Nothing()).output("o")
    assert raised.value.args == ("b", "value", ["x", 0])


def test_what_came_from_a_hidden_value_is_marked_and_kept_out_of_errors():
    evaluator = Stack(stack_of("[{get_param: secret}, {get_attr: [a, value, name]}]").main, {}).evaluator
    assert evaluator.output("o") == ["tulip", "ash"] and evaluator.touched_hidden
    assert evaluator.properties("a") and not evaluator.touched_hidden
    for expression in (
        "{yaql: {expression: int($.data), data: {get_param: secret}}}",
        "{get_param: {get_param: secret}}",
        "{list_concat: [{get_param: secret}]}",
    ):
        with pytest.raises(Invalid, match=r"main.yaml:\d+") as raised:
            value(expression)
        assert "tulip" not in str(raised.value)


TEN = "[a, a, a, a, a, a, a, a, a, a]"
LONG = "x" * 3_000


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        (
            "{repeat: {template: x, for_each: {" + ", ".join(f"k{n}: {TEN}" for n in range(9)) + "}}}",
            "100000 items",
        ),
        (f"{{str_replace: {{template: {LONG}, params: {{x: {LONG}}}}}}}", "larger than 4 MiB"),
        (f"{{repeat: {{template: {LONG}, for_each: {{x: [{LONG}]}}}}}}", "larger than 4 MiB"),
        ("{map: [" * 9 + LONG + f", {TEN}]}}" * 9, "MiB"),
        ("{yaql: {expression: 'sequence().toList()'}}", "10000"),
        ("{yaql: {expression: 'pow(9, pow(9, 12))'}}", "too long|memory"),
        (f"{{yaql: {{expression: \"$.data =~ '(x+)+y'\", data: {LONG}}}}}", "too long"),
    ],
    ids=range(7),
)
def test_runaway_values_are_stopped(expression, cause, monkeypatch):
    monkeypatch.setattr("covey_formats.heat.evaluation.QUERY_SECONDS", 0.3)
    with pytest.raises(Invalid, match=cause):
        value(expression)


def test_time_grows_with_the_number_of_resources():
    def seconds(count):
        line = "  r{0}: {{type: OS::Heat::Value, properties: {{value: {{get_attr: [first, value]}}}}}}\n"
        text = f"{COVEY}resources:\n  first: {{type: OS::Heat::Value, properties: {{value: 1}}}}\n"
        start = time.process_time()
        stack = Stack(library(text + "".join(map(line.format, range(count)))).check().main, {})
        assert all(stack.evaluator.properties(name) == {"value": 1} for name in stack.template.resources)
        return time.process_time() - start

    assert seconds(3_000) < 40 * seconds(300)


@QUICK
@given(st.text("abc", max_size=12), st.dictionaries(st.text("abc", min_size=1, max_size=3), st.text("abc")))
def test_str_replace_never_searches_what_it_put_in(template, params):
    marks = {key: chr(0x100 + index) for index, key in enumerate(params)}
    marked = template
    for key in sorted(params, key=lambda key: (-len(key), key)):
        marked = marked.replace(key, marks[key])
    assert operations.replace(template, params) == marked.translate(
        {ord(marks[k]): params[k] for k in params}
    )


@QUICK
@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats(allow_nan=False, allow_infinity=False)
        | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=2).map("k {}".format), inner),
        max_leaves=8,
    ),
    st.booleans(),
)
def test_a_json_template_means_what_json_says(data, only_ascii):
    document = {"AWSTemplateFormatVersion": "2010-09-09", "Outputs": {"o": {"Value": data}}}
    assert outputs(library(json.dumps(document, indent="\t", ensure_ascii=only_ascii))) == {"o": data}


PARAMETERS = f"""{COVEY}
parameters:
  size: {{type: number, default: 1, constraints: [range: {{max: 9}}]}}
  release: {{type: string, default: 1.10}}
  password:
    type: string
    hidden: true
    constraints: [allowed_pattern: '(?=.*[0-9]).{{4,}}']
"""


def test_parameters_come_from_the_command_then_the_environment_then_defaults():
    def bound(given, *environments):
        files = {
            "one_yaml": "parameter_defaults: {size: 2}",
            "two_yaml": "parameters: {size: 3, release: 2.20}",
        }
        values = library(PARAMETERS, given, environments, **files).main.bind(
            {"password": "abc1"}, PseudoParameters()
        )
        return values["size"], values["release"]

    assert bound({}) == (1, "1.10")
    assert bound({}, "one.yaml") == (2, "1.10")
    assert bound({}, "two.yaml", "one.yaml") == (3, "2.20")
    assert bound({"size": "4"}, "two.yaml") == (4, "2.20")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, 'needs a value for parameter "password"'),
        ({"password": "tulip"}, '"password" of main.yaml must match'),
        ({"password": "tulip1", "size": "nan"}, '"size" of main.yaml must be a number'),
        ({"password": "tulip1", "sise": "1"}, 'did you mean "size"'),
    ],
)
def test_bad_parameters(given, cause):
    with pytest.raises(Invalid, match=cause) as raised:
        library(PARAMETERS).main.bind(given, PseudoParameters())
    assert "tulip" not in str(raised.value)


def test_properties_are_coerced_renamed_and_filled():
    port = TYPES["OS::Neutron::Port"]
    written = {
        "network_id": 7,
        "fixed_ips": [{"subnet_id": "s", "ip_address": "10.0.0.9"}],
        "admin_state_up": True,
    }
    assert check_properties(port, written) == {
        "network": "7",
        "fixed_ips": [{"subnet": "s", "ip_address": "10.0.0.9"}],
        "name": None,
        "security_groups": None,
    }
    assert needed(port, written) == {"networks": 'property "fixed_ips.0.ip_address"'}
    rule = check_properties(TYPES["OS::Neutron::SecurityGroup"], {"rules": [{"port_range_min": "80"}]})[
        "rules"
    ][0]
    assert (rule["port_range_min"], rule["direction"]) == (80, "ingress")
    with pytest.raises(
        Invalid, match=r'property "rules\.0\.port_range_min": must be in the range 0 to 65535'
    ):
        check_properties(TYPES["OS::Neutron::SecurityGroup"], {"rules": [{"port_range_min": -1}]})
