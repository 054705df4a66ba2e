"""Expressions in another version's words."""

from collections.abc import Iterator
from typing import Any, cast

from covey_core.stacks.schema import COVEY_VERSION
from covey_core.stacks.types import ResourceType
from covey_formats.heat.environment import beside
from covey_formats.heat.evaluation import Evaluator, Resources
from covey_formats.heat.expressions import ITEM, MISTAKE, Call, calls_in, objection, put_item
from covey_formats.heat.functions import FACADE, FUNCTIONS, IFS
from covey_formats.heat.operations import as_text, check_size
from covey_formats.heat.parameters import PseudoParameters
from covey_formats.heat.paths import select_path, split_dotted
from covey_formats.heat.source import Place
from covey_formats.heat.template import Template
from covey_formats.heat.versions import CFN

Form = tuple[str, Any]
"""A function's name and arguments; or `_PLAIN` and a value."""
_PLAIN = ""
_ALIKE = (
    ("get_resource", "Ref"),
    ("list_join", "Fn::Join"),
    ("str_split", "Fn::Split"),
    ("if", "Fn::If"),
    ("equals", "Fn::Equals"),
    ("and", "Fn::And"),
    ("or", "Fn::Or"),
)
_PSEUDO = {"OS::stack_name": "AWS::StackName", "OS::stack_id": "AWS::StackId"}
_BYTES_A_VALUE = 8


class Translator:
    """It reports each construct that the version cannot express."""

    def __init__(self, template: Template, version: str) -> None:
        self._template = template
        self._version = version
        self._size = 0

    def translate(self, expression: Any, place: Place, in_condition: bool = False) -> Any:
        """Plain data, to be printed."""
        return _plain(self._translate(expression, place, in_condition))

    def _translate(self, value: Any, place: Place, in_condition: bool) -> Any:
        self._size += len(value) if isinstance(value, str) else _BYTES_A_VALUE
        check_size(self._size)
        if isinstance(value, Call):
            return self._call(value, in_condition)
        if isinstance(value, list):
            return [self._translate(inner, place, in_condition) for inner in value]
        if not isinstance(value, dict):
            return value
        if len(value) == 1 and (function := FUNCTIONS.get(key := next(iter(value)))):
            having = function.in_conditions if in_condition else function.versions
            if self._version in having:
                self._refuse(place, f'"{key}" is plain data here, but would become a function')
        return {key: self._translate(inner, place, in_condition) for key, inner in value.items()}

    def _call(self, call: Call, in_condition: bool) -> Any:
        if call.name == ITEM:
            return call
        if call.name == "map" and self._version != COVEY_VERSION:
            return self._translate(self._expand(call), call.place, in_condition)
        for name, given in self._forms(call):
            if name == _PLAIN:
                return self._translate(given, call.place, in_condition)
            if objection(name, given, self._version, in_condition):
                continue
            if name in IFS:
                test = self._translate(given[0], call.place, True)
                return Call(name, [test, *self._translate(given[1:], call.place, in_condition)], call.place)
            return Call(name, self._translate(given, call.place, in_condition), call.place)
        lack = objection(call.name, call.arguments, self._version, in_condition)
        if call.name == "get_attr" and self._version in CFN:
            lack = '"get_attr" with a path, or with no attribute, has no equal in CloudFormation templates'
        return self._refuse(call.place, lack or f'"{call.name}" cannot be written with these arguments')

    def _forms(self, call: Call) -> Iterator[Form]:
        """The ways to say the same, the nearest to the original first."""
        name, given, template = call.name, call.arguments, self._template
        if name == "Ref" and given not in template.resources:
            name = "get_param"
        match name, given:
            case "get_param", _:
                yield from self._parameter(call, given)
                return
            case "get_attr" | "Fn::GetAtt", _:
                given = self._attribute(call)
                yield from (("get_attr", given), ("Fn::GetAtt", given))
                return
            case "str_join", _ if self._version != COVEY_VERSION:
                name = "list_join"
        yield name, given
        yield from ((other, given) for pair in _ALIKE if name in pair for other in pair)
        yield from self._rephrased(name, given)

    def _rephrased(self, name: str, given: Any) -> Iterator[Form]:
        template = self._template
        match name, given:
            case "not", _:
                yield "Fn::Not", [given]
            case "Fn::Not", [test]:
                yield "not", test
            case "str_replace", dict():
                yield "Fn::Replace", [given["params"], given["template"]]
            case "Fn::Replace", [params, text]:
                yield "str_replace", {"template": text, "params": params}
            case "resource_facade", _:
                yield "Fn::ResourceFacade", FACADE[given]
            case "Fn::ResourceFacade", _:
                yield from (("resource_facade", key) for key, cfn in FACADE.items() if cfn == given)
            case "get_file", _:
                yield _PLAIN, template.library.text(beside(template.name, given))
            case "Fn::Base64", _:
                yield _PLAIN, given
            case "Fn::Select", [int() | str() as index, list() as items] if str(index).isdecimal():
                yield _PLAIN, items[int(index)] if int(index) < len(items) else ""
            case "Fn::Select", [index, Call(name="Ref" | "get_param", arguments=str() as parameter)]:
                declared = None if parameter in template.resources else template.parameters.get(parameter)
                if declared and declared.type != "string":
                    yield "get_param", [parameter, index]
            case "Fn::FindInMap", [str() as mapping, *keys]:
                table = template.mappings[mapping]
                if not any(calls_in(keys)) and (found := select_path(table, keys)) is not None:
                    yield _PLAIN, found
                expression = "$.data.table[str($.data.row)][str($.data.column)]"
                yield (
                    "yaql",
                    {"expression": expression, "data": {"table": table, "row": keys[0], "column": keys[1]}},
                )

    def _parameter(self, call: Call, given: Any) -> Iterator[Form]:
        name, *path = given if isinstance(given, list) else [given]
        to_cfn = self._version in CFN
        if isinstance(name, str) and name not in self._template.parameters:
            name = next((pair[to_cfn] for pair in _PSEUDO.items() if name in pair), name)
            if name not in PseudoParameters().named(self._version):
                yield _PLAIN, self._stand_in(call.place, f'it has no pseudo parameter "{name}"')
        if not to_cfn:
            yield "get_param", [name, *path] if path else name
        elif path:
            key = str(path[-1]) if isinstance(path[-1], int) else path[-1]
            yield "Fn::Select", [key, Call("get_param", [name, *path[:-1]], call.place)]
        elif name in self._template.resources:
            yield (
                _PLAIN,
                self._stand_in(call.place, f'"Ref" cannot tell the parameter "{name}" from the resource'),
            )
        elif isinstance(name, str):
            yield "Ref", name

    def _attribute(self, call: Call) -> Any:
        """Its arguments, as Heat would take them."""
        given, template = call.arguments, self._template
        if not isinstance(given, list) or len(given) < 2 or not isinstance(given[1], str):
            return given
        resource, written, *rest = given
        attribute, path = template.attribute_path(resource, written)
        definition = template.resources.get(resource)
        kind = definition and template.library.resolve(definition.type, template, resource)
        if self._version == COVEY_VERSION:
            if not path and split_dotted(attribute)[1] and isinstance(kind, ResourceType):
                self._refuse(call.place, f'the attribute "{written}" would become a path')
            return given
        scales = isinstance(kind, ResourceType) and "outputs_list" in kind.attributes
        if scales and attribute not in cast(ResourceType, kind).attributes and "." not in attribute:
            return [resource, "outputs_list", attribute, *path, *rest]
        return [resource, attribute, *path, *rest]

    def _expand(self, call: Call) -> Any:
        expression, items = call.arguments
        if isinstance(items, Call) and items.name == "map":
            items = self._expand(items)
        if isinstance(items, Call) and all(map(_is_pure, calls_in(items))):
            items = Evaluator(self._template, {}, cast(Resources, None)).value(items)
        if not isinstance(items, list) or any(map(_may_vanish, items)):
            return self._stand_in(
                call.place, '"map" is over a list that is not known until the stack is deployed'
            )
        return [self._filled(expression, item) for item in items]

    def _filled(self, value: Any, item: Any) -> Any:
        self._size += _BYTES_A_VALUE
        check_size(self._size)
        if isinstance(value, list):
            return [self._filled(inner, item) for inner in value]
        if isinstance(value, dict):
            return {self._key(key, item): self._filled(inner, item) for key, inner in value.items()}
        if not isinstance(value, Call):
            return value
        if value.name == "map":  # the inner one has its own "$1"
            return Call("map", [value.arguments[0], self._filled(value.arguments[1], item)], value.place)
        if value.name != ITEM:
            return Call(value.name, self._filled(value.arguments, item), value.place)
        if value.arguments != ITEM and any(calls_in(item)):
            return self._stand_in(value.place, '"map" puts into text an item that a function gives')
        return put_item(value.arguments, item)

    def _key(self, key: Any, item: Any) -> str:
        if any(calls_in(filled := self._filled(key, item))):
            return self._stand_in(key.place, '"map" makes a key of an item that a function gives')
        return as_text(filled)

    def _stand_in(self, place: Place, why: str) -> str:
        self._refuse(place, why)
        return ""

    def _refuse(self, place: Place, why: str) -> Call:
        refuse(place, self._version, why)
        return Call(MISTAKE, None, place)


def refuse(place: Place, version: str, why: str) -> None:
    place.report(f"cannot convert to {version}: {why}")


def _is_pure(call: Call) -> bool:
    return call.name in FUNCTIONS and FUNCTIONS[call.name].apply is not None


def _may_vanish(item: Any) -> bool:
    if not isinstance(item, Call) or item.name != "if":
        return False
    return len(item.arguments) == 2 or any(map(_may_vanish, item.arguments[1:]))


def _plain(value: Any) -> Any:
    if isinstance(value, Call):
        return value.arguments if value.name == ITEM else {value.name: _plain(value.arguments)}
    if isinstance(value, dict):
        return {_plain(key): _plain(inner) for key, inner in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else value
