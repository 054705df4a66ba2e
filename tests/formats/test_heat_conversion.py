"""Converting templates between versions and dialects."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.formats.stand_in_stack import library, outputs

from covey_core.errors import Invalid
from covey_formats.heat.conversion import convert
from covey_formats.heat.versions import VERSIONS

BODY = """
parameters:
  text: {type: string, default: "a,b", hidden: true, constraints: [{length: {min: 1}, description: short}]}
  items: {type: comma_delimited_list, default: "x,y"}
resources:
  one: {type: OS::Heat::Value, properties: {value: first}}
  two: {type: OS::Heat::Value, depends_on: one, properties: {value: {get_param: text}}}
"""


def template(expression, version="covey-2027-01-01", body=BODY):
    return library(f"heat_template_version: {version}{body}outputs:\n  o:\n    value: {expression}\n")


def call(name, *arguments):
    return st.tuples(*arguments).map(lambda given: {name: list(given)})


TEXTS = st.deferred(
    lambda: (
        st.sampled_from(["", "a,b", "$1", "é\n\U0001f600\x85", "2024-01-01", "yes", "1.10", " x\n", "<<"])
        | st.sampled_from(
            [{"get_param": "text"}, {"get_param": ["items", 1]}, {"get_attr": ["two", "value"]}]
        )
        | call("str_join", st.just("-"), LISTS)
        | call(
            "if", call("equals", st.just({"get_param": "text"}), st.sampled_from(["a,b", "c"])), TEXTS, TEXTS
        )
        | st.builds(lambda text, new: {"str_replace": {"template": text, "params": {"a": new}}}, TEXTS, TEXTS)
    )
)
LISTS = st.deferred(
    lambda: (
        st.just({"get_param": "items"})
        | st.lists(TEXTS, max_size=2)
        | call("map", TEXTS | st.just("<$1>"), LISTS)
        | call("str_split", st.just(","), TEXTS)
    )
)


@settings(max_examples=100)
@given(LISTS, st.sampled_from(["hot", "cfn", *VERSIONS]))
def test_a_conversion_and_its_way_back_keep_the_outputs(expression, version):
    original = template(json.dumps(expression, ensure_ascii=False).replace("\x85", "\\N"))
    try:
        there = library(convert(original, version))
    except Invalid as error:
        assert "cannot convert to" in str(error)
        return
    assert outputs(there) == outputs(library(convert(there, "covey-2027-01-01"))) == outputs(original)


def test_covey_forms_become_heats():
    def converted(expression, body=BODY):
        return yaml.safe_load(convert(template(expression, body=body), "hot"))["outputs"]["o"]["value"]

    assert converted("{str_join: [' ', {map: [{get_attr: [$1, value.a.0]}, [one, two]]}]}") == {
        "list_join": [" ", [{"get_attr": ["one", "value", "a", 0]}, {"get_attr": ["two", "value", "a", 0]}]]
    }
    assert converted("{map: [n$1, {str_split: [',', '1,2']}]}") == ["n1", "n2"]
    scaling = """
resources:
  g:
    type: OS::Heat::AutoScalingGroup
    properties: {min_size: 1, max_size: 2, resource: {type: OS::Heat::RandomString}}
"""
    assert converted("{get_attr: [g, Members.value]}", scaling) == {
        "get_attr": ["g", "outputs_list", "value"]
    }


def test_a_parameter_keeps_its_constraints_and_stays_hidden():
    there = convert(template("1"), "cfn")
    assert json.loads(there)["Parameters"]["text"] == {
        "Type": "String",
        "NoEcho": True,
        "Default": "a,b",
        "MinLength": 1,
        "ConstraintDescription": "short",
    }
    back = yaml.safe_load(convert(library(there), "hot"))
    assert back["parameters"] == yaml.safe_load(BODY)["parameters"]


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        (template("{map: [$1, {get_param: items}]}"), "hot", '"map" is over a list that is not known'),
        (template("{map: [x$1, [{get_param: text}]]}"), "hot", '"map" puts into text'),
        (template("{get_attr: [one, value, 0]}"), "cfn", '"get_attr" with a path'),
        (template("{get_param: OS::project_id}"), "cfn", '"OS::project_id"'),
        (template("{list_concat: [[a]]}"), "newton", '"list_concat" needs template version 2017-09-01'),
        (template("{filter: odd}", "newton"), "hot", '"filter" is plain data here'),
        (template("1", body="\nparameters: {p: {type: string, immutable: true}}\n"), "cfn", '"immutable"'),
        (template("{get_param: one}", body=BODY.replace("items:", "one:")), "cfn", '"Ref" cannot tell'),
    ],
)
def test_what_would_lose_meaning_is_refused_by_name(source, target, cause):
    with pytest.raises(Invalid, match=rf"main.yaml:\d+: .*cannot convert to .*{cause}"):
        convert(source, target)
