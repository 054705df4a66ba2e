"""The keys of each construct, and the forms that sections take.

"1:" marks a key of the Simple Profile alone, "2:" one of TOSCA 2.0 alone, and "+:" an extension of Covey's.
"""

import functools
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeVar

import yaml

from covey_core.errors import suggest
from covey_formats.yaml_file import Entry

Found = TypeVar("Found")
_ABOUT = "description metadata"
_TYPE = f"{_ABOUT} derived_from version"
_SCHEMA = f"{_ABOUT} type key_schema entry_schema 1:constraints 2:validation"
_PARAMETER = f"{_SCHEMA} required default value 2:mapping 1:status"
_TEMPLATE = f"{_ABOUT} type properties attributes"
_KEYS = {
    "file": f"{_ABOUT} tosca_definitions_version dsl_definitions repositories imports data_types "
    "artifact_types capability_types interface_types relationship_types node_types group_types policy_types "
    "2:profile 2:functions 2:service_template 1:namespace 1:topology_template 1:template_name "
    "1:template_author 1:template_version 1:tosca_default_namespace",
    "import": f"{_ABOUT} repository 2:url 2:profile 2:namespace 1:file 1:namespace_prefix 1:namespace_uri",
    "repository": f"{_ABOUT} url 1:credential",
    "function": f"{_ABOUT} signatures",
    "signature": "arguments optional_arguments variadic result implementation",
    "data type": f"{_TYPE} properties key_schema entry_schema 1:constraints 2:validation 2:data_type 2:units "
    "2:prefixes 2:canonical_unit",
    "artifact type": f"{_TYPE} properties mime_type file_ext",
    "capability type": f"{_TYPE} properties attributes 1:valid_source_types 2:valid_source_node_types "
    "2:valid_relationship_types",
    "interface type": f"{_TYPE} inputs operations notifications",
    "relationship type": f"{_TYPE} properties attributes interfaces 1:valid_target_types "
    "2:valid_capability_types 2:valid_target_node_types 2:valid_source_node_types",
    "node type": f"{_TYPE} properties attributes capabilities requirements interfaces artifacts "
    "+:compatibility",
    "group type": f"{_TYPE} properties attributes members 1:interfaces 1:capabilities 1:requirements",
    "policy type": f"{_TYPE} properties targets triggers",
    "schema": _SCHEMA,
    "property": f"{_SCHEMA} required default 2:value 1:status 1:external-schema",
    "attribute": f"{_SCHEMA} default 1:status",
    "parameter": _PARAMETER,
    "service output": _PARAMETER,
    "output": f"{_SCHEMA} required default mapping 1:status",
    "capability definition": f"{_TEMPLATE} 1:valid_source_types 1:occurrences 2:valid_source_node_types "
    "2:valid_relationship_types",
    "requirement definition": f"{_ABOUT} capability node relationship node_filter "
    "1:occurrences 2:count_range",
    "artifact": f"{_ABOUT} type file repository artifact_version checksum checksum_algorithm properties "
    "1:deploy_path",
    "interface": f"{_ABOUT} type inputs operations notifications",
    "operation": f"{_ABOUT} implementation inputs outputs",
    "implementation": "primary dependencies 1:timeout 1:operation_host",
    "service": f"{_ABOUT} inputs outputs node_templates relationship_templates groups policies workflows "
    "substitution_mappings",
    "node": f"{_TEMPLATE} directives capabilities requirements interfaces artifacts node_filter copy 2:count "
    "+:attribute_constraints +:inventory",
    "relationship": f"{_TEMPLATE} interfaces copy",
    "inline relationship": f"{_TEMPLATE} interfaces",
    "capability": "properties attributes 2:directives 1:occurrences",
    "requirement": "node capability relationship node_filter 2:count 2:optional 2:allocation 2:directives "
    "1:occurrences",
    "filter": "properties capabilities",
    "capability filter": "properties",
    "group": f"{_TEMPLATE} members 1:interfaces",
    "policy": f"{_ABOUT} type properties targets triggers",
    "trigger": "description event condition action 1:event_type 1:schedule 1:target_filter 1:period "
    "1:evaluations 1:method",
    "workflow": f"{_ABOUT} inputs steps implementation outputs 2:precondition 1:preconditions",
    "condition": "constraint period evaluations method",
    "precondition": "target target_relationship condition",
    "step": "target target_relationship filter activities on_success on_failure 1:operation_host",
    "operation call": "operation inputs",
    "workflow call": "workflow inputs",
    "substitution": "node_type substitution_filter properties attributes capabilities requirements "
    "interfaces",
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,80}|0o[0-7]{1,80}|0x[0-9a-fA-F]{1,80}")
_FLOAT = re.compile(
    r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"
)
_BOOLEANS = {"true": True, "false": False}


class Spelt(float):
    """A float that may yet turn out to be a version, such as 1.10."""

    text: str


@functools.cache
def keys_of(construct: str, simple: bool) -> dict[str, str]:
    """Each with its mark."""
    marked = (key.rpartition(":") for key in _KEYS[construct].split())
    return {key: mark for mark, _, key in marked if mark != ("2" if simple else "1")}


def literal(entry: Entry) -> Any:
    """A single value as YAML 1.2 reads it, where `no`, `12:30` and dates are text."""
    if not entry:
        return None
    text = entry.text()
    if not isinstance(entry.node, yaml.ScalarNode) or entry.node.style:
        return text
    if _INTEGER.fullmatch(text):
        return int(text, 0 if text[1:2] in ("o", "x") else 10)
    if _FLOAT.fullmatch(text):
        number = Spelt(text.replace(".", "") if text[-1].isalpha() else text)
        number.text = text
        return number
    return _BOOLEANS.get(text, text)


def string(entry: Entry) -> str:
    """Empty only if a problem was reported."""
    text = entry.text()
    if entry and not entry.faulty and not (text and isinstance(literal(entry), str)):
        entry.report(f"expected a name or text, not {text or 'an empty one'}")
    return text


def named(section: Entry) -> dict[str, Entry]:
    """A section of definitions, by name."""
    if section.node is None:
        return {}
    _refuse_null(section)
    if isinstance(section.node, yaml.MappingNode):
        for key, _ in section.node.value:
            if key.value == "" or key.tag.endswith((":int", ":float", ":null")):
                place = Entry(section.file, section.path, key, key.start_mark.line + 1)
                place.report(f'"{key.value}" is not a name; a name is text, and not empty')
    return section.mapping()


def listed(section: Entry) -> list[Entry]:
    _refuse_null(section)
    return section.items()


def sequenced(section: Entry) -> Iterator[tuple[str, Entry]]:
    """A list whose items have one name each."""
    for item in listed(section):
        if len(item.mapping()) != 1:
            item.report("expected one name with its definition; check the indentation")
        else:
            yield from item.mapping().items()


def find(entry: Entry, what: str, among: Mapping[str, Found], name: str | None = None) -> Found | None:
    name = entry.text() if name is None else name
    if name not in among:
        unknown(entry, what, name, among)
    return among.get(name)


def unknown(entry: Entry, what: str, name: str, among: Collection[str]) -> None:
    if not entry.faulty:  # a suggestion is slow, and copies may come back to one entry thousands of times
        entry.report(f'there is no {what} "{name}"{suggest(name, among)}')
        entry.faulty = True


def _refuse_null(section: Entry) -> None:
    if section.node is not None and not section:
        section.report("the section is empty; fill it or leave it out")
