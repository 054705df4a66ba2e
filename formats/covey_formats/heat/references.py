"""Checking what a template's functions name: parameters, resources, attributes, conditions and files."""

from collections.abc import Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from covey_core.errors import Invalid, abridge, nearest, suggest
from covey_core.stacks.schema import COVEY_VERSION, ResourceType
from covey_core.stacks.types import TYPES
from covey_formats.heat.bounded import check_query
from covey_formats.heat.environment import beside
from covey_formats.heat.expressions import ITEM, Call, calls_in
from covey_formats.heat.functions import IFS, LOGIC
from covey_formats.heat.parameters import PseudoParameters
from covey_formats.heat.paths import select_path, split_dotted
from covey_formats.heat.source import Place
from covey_formats.heat.target import Target
from covey_formats.heat.template import Definition, Output, Template
from covey_formats.heat.versions import lacks, spelt

Kinds = list[ResourceType | Template | None]
"""A resource's type; then, for a group, its members' type, and so on. None where that is not known."""
_OF_EACH_MEMBER = "attributes", "outputs", "outputs_list"


class References:
    """`kinds` are by template and resource."""

    def __init__(self, template: Template, kinds: Mapping[str, Mapping[str, Kinds]], target: Target) -> None:
        self.template = template
        self.kinds = kinds[template.name]
        self._all_kinds = kinds
        self._target = target
        self._parameters = {*template.parameters, *PseudoParameters().named(template.version)}

    def check(self) -> None:
        template, conditions = self.template, self.template.sections["conditions"]
        for call in template.calls():
            call.place.attempt(self._check_call, call)
        owners: list[Definition | Output] = [*template.resources.values(), *template.outputs.values()]
        for owner in owners:
            if isinstance(owner.condition, str):
                self._check_conditions(owner.place[spelt("condition", template.version)], [owner.condition])
        for name, condition in template.conditions.items():
            self._check_conditions(conditions[name], [condition])
        named = {
            name: [one, *(each for call in calls_in(one) for each in _tests(call))]
            for name, one in template.conditions.items()
        }
        _refuse_cycle(conditions, named)
        needs = {name: _needs(definition) for name, definition in template.resources.items()}
        _refuse_cycle(template.sections["resources"], needs)

    def _check_call(self, call: Call) -> None:
        template, given = self.template, call.arguments
        first = given[0] if isinstance(given, list) and given else given
        match call.name:
            case "get_param":
                expect_name("parameter", first, self._parameters)
            case "Ref" if first not in template.resources:
                if first not in self._parameters:
                    expect_name("parameter or resource", first, {*self._parameters, *template.resources})
            case "get_resource":
                expect_name("resource", first, template.resources)
            case "get_attr" | "Fn::GetAtt" if isinstance(given, list):
                self._check_get_attr(call.place, *given)
            case "map":
                self._check_map(*given)
            case "get_file":
                template.library.text(beside(template.name, given))
            case "Fn::FindInMap":
                expect_name("mapping", first, template.mappings)
            case "yaql" if isinstance(given, dict) and isinstance(given["expression"], str):
                check_query(given["expression"])
            case _:
                self._check_conditions(call.place, _tests(call))

    def _check_map(self, expression: Any, items: Any) -> None:
        """Where the items are resources that are known, what is asked of "$1" is asked of each."""
        for call in calls_in(expression, passing=("map",)):
            given = call.arguments
            if call.name == "get_resource" and _is_item(given) and isinstance(items, list):
                for item in items:
                    call.place.attempt(expect_name, "resource", item, self.template.resources)
            elif call.name == "get_attr" and isinstance(given, list) and _is_item(given[0]):
                match items:
                    case list():
                        for item in items:
                            call.place.attempt(self._check_get_attr, call.place, item, *given[1:])
                    case Call(name="get_attr", arguments=[str() as group, "member_resources"]):
                        if group in self.kinds and len(given) > 1 and isinstance(given[1], str):
                            name, path = self.template.attribute_path("", given[1])
                            members = self.kinds[group][1:] or [None]
                            call.place.attempt(self._check_attribute, members, name, path, call.place)

    def _check_get_attr(self, place: Place, resource: Any, written: Any = None, *path: Any) -> None:
        expect_name("resource", resource, self.template.resources)
        if isinstance(resource, str) and isinstance(written, str) and (kind := self.kinds[resource][0]):
            name, dotted = self.template.attribute_path(resource, written)
            is_group = isinstance(kind, ResourceType) and "member_resources" in kind.attributes
            if written.startswith("Members.") and name != written and not is_group:
                raise Invalid(f'"{resource}" is not a group, so it has no Members')
            self._check_output(resource, name, place)
            self._check_attribute(self.kinds[resource], name, [*dotted, *path], place)

    def _check_attribute(self, kinds: Kinds, name: str, path: list[Any], place: Place) -> None:
        kind, *members = kinds
        if kind is None or (isinstance(kind, Template) and name in kind.outputs):
            return
        if name.startswith("resource.") and (members or isinstance(kind, Template)):
            _, inside, *rest = name.split(".", 2)
            if isinstance(kind, Template):
                expect_name(f"resource in {kind.name} named", inside, kind.resources)
                members = self._all_kinds.get(kind.name, {}).get(inside, [None])
            if rest := rest or [key for key in path[:1] if isinstance(key, str)]:
                self._check_attribute(members, rest[0], [], place)
        elif isinstance(kind, Template):
            self._refuse_attribute(kind.name, name, kind.outputs)
        elif attribute := kind.attributes.get(name):
            if not attribute.supported:
                raise Invalid(
                    f'Heat\'s {kind.name} has the attribute "{name}", but Covey does not support it'
                )
            theirs = self._target.theirs(kind)
            found = theirs.attributes.get(name, attribute if theirs.any_attribute else None)
            self._target.check(self.template.version, attribute, found, place, f'the attribute "{name}"')
            if members and name in _OF_EACH_MEMBER and path and isinstance(path[0], str):
                self._check_attribute(members, path[0], path[1:], place)
        elif members:
            try:
                self._check_attribute(members, name, path, place)
            except Invalid:
                if nearest(name, kind.attributes, cutoff=0.8):
                    self._refuse_attribute(kind.name, name, kind.attributes)
                raise
        elif not kind.any_attribute:
            self._refuse_attribute(kind.name, name, kind.attributes)

    def _refuse_attribute(self, owner: str, name: str, names: Collection[str]) -> None:
        if split_dotted(name)[0] in names and (lack := lacks(self.template.version, (COVEY_VERSION,))):
            raise Invalid(f'a dotted path such as "{name}" {lack}')
        raise Invalid(f'{owner} has no attribute "{name}"{suggest(name, names)}')

    def _check_conditions(self, place: Place, conditions: Iterable[Any]) -> None:
        for condition in conditions:
            place.attempt(expect_name, "condition", condition, self.template.conditions)

    def _check_output(self, resource: str, name: str, place: Place) -> None:
        """A deployment's other attributes are the outputs of its config, which may be plain to see."""
        kind, definitions = self.kinds[resource][0], self.template.resources
        if not (isinstance(kind, ResourceType) and kind.any_attribute and "config" in kind.properties):
            return
        match select_path(definitions[resource].properties, ["config"]):
            case Call(name="get_resource" | "Ref", arguments=str() as config) if config in definitions:
                properties = definitions[config].properties
                outputs = select_path(properties, ["outputs"]) or []
                is_plain = isinstance(self.kinds[config][0], ResourceType) and isinstance(properties, dict)
                if not is_plain or not isinstance(outputs, list) or any(calls_in(outputs)):
                    return
                names = {str(select_path(output, ["name"])) for output in outputs}
                names |= {*kind.attributes, *TYPES["OS::Heat::SoftwareDeployment"].attributes}
                if name not in names and not name.startswith("resource."):
                    tell = (
                        place.report if nearest(name, names) else place.warn
                    )  # Heat lets a hook add its own
                    tell(f'the config of "{resource}" declares no output "{name}"{suggest(name, names)}')


def expect_name(what: str, name: Any, names: Iterable[str]) -> None:
    if isinstance(name, str) and name not in names:
        raise Invalid(f'there is no {what} "{name}"{suggest(name, names)}')


def _is_item(value: Any) -> bool:
    return isinstance(value, Call) and value.arguments == value.name == ITEM


def _tests(call: Call) -> list[Any]:
    """The arguments that are conditions."""
    given = call.arguments if isinstance(call.arguments, list) else [call.arguments]
    return given[:1] if call.name in IFS else given if call.name in LOGIC else []


def _needs(definition: Definition) -> list[Any]:
    """The resources that it needs, whatever the parameters."""
    needs: list[Any] = list(definition.depends_on)
    for call in calls_in(definition.expressions, passing=IFS):
        if call.name in ("get_resource", "get_attr", "Ref", "Fn::GetAtt"):
            needs.append(call.arguments[0] if isinstance(call.arguments, list) else call.arguments)
    return needs


def _refuse_cycle(section: Place, needs: Mapping[str, list[Any]]) -> None:
    graph = {name: [other for other in others if isinstance(other, str)] for name, others in needs.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = [f'"{name}"' for name in reversed(error.args[1])]
        section[error.args[1][0]].report(
            f"these need each other, in a cycle: {abridge(cycle, 12, ' needs ')}"
        )
