"""Strict validation: all that can be known of a stack before it is deployed."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from operator import getitem
from typing import Any, TypeVar

from covey_core.errors import Invalid, abridge, nearest, suggest
from covey_core.stacks.files import NESTING
from covey_core.stacks.schema import Attribute, Offering, Property, ResourceType
from covey_core.stacks.types import Path, conform, used
from covey_formats import problems
from covey_formats.heat import queries
from covey_formats.heat.environment import beside
from covey_formats.heat.expressions import Call, calls_in
from covey_formats.heat.functions import IFS, LOGIC
from covey_formats.heat.library import Library
from covey_formats.heat.parameters import PseudoParameters, to_type
from covey_formats.heat.paths import split_dotted
from covey_formats.heat.source import Lined, Place
from covey_formats.heat.template import Definition, Template
from covey_formats.heat.versions import HOT, lacks, since, spelt
from covey_formats.problems import Problem

Result = TypeVar("Result")
Kinds = list[ResourceType | Template | None]
"""A resource's type; then, for a group, its members' type, and so on. None where that is not known."""


def check_library(library: Library, against: Offering | None) -> None:
    main, environment = library.main, library.environment
    checked: dict[str, _Checker] = {}
    _Checker(main, against, checked, ()).check()
    whole = Place(main.name, 0, "")
    given = {
        name: whole[f"--param {name}"].holding(value) for name, value in library.files.parameters.items()
    }
    values = environment.values(main)
    for name, place in (environment.parameters | given).items():
        _check_parameter(main, name, place if name in given else place.holding(values.get(name)))
    for name, place in environment.defaults.items():
        users = [checker.template for checker in checked.values() if name in checker.template.parameters]
        if not users:
            place.warn("no template has this parameter")
        for template in users:
            _check_parameter(template, name, place.holding(environment.values(template, True).get(name)))


class _Checker:
    def __init__(
        self,
        template: Template,
        against: Offering | None,
        checked: dict[str, "_Checker"],
        above: tuple[str, ...],
    ) -> None:
        self.template = template
        self.kinds: dict[str, Kinds] = {}
        self.height = 0
        """How many levels of templates lie below it."""
        self._against = against
        self._checked = checked
        self._chain = (*above, template.name)
        self._parameters = {*template.parameters, *PseudoParameters().named(template.version)}
        self._resolved: dict[str, ResourceType | Template] = {}
        checked[template.name] = self

    def check(self) -> None:
        template = self.template
        if self._against and template.version not in self._against.versions:
            Place(template.name, 0, "").report(f"that controller does not have version {template.version}")
        for name, definition in template.resources.items():
            self._check_resource(name, definition)
        for call in template.calls():
            _attempt(call.place, self._check_call, call)
        for output in template.outputs.values():
            self._check_conditions(self._field(output.place, "condition"), [output.condition])
        self._check_parameter_groups()
        conditions = template.sections["conditions"]
        for name, condition in template.conditions.items():
            self._check_conditions(conditions[name], [condition])
        named = {
            name: [one, *(each for call in calls_in(one) for each in _tests(call))]
            for name, one in template.conditions.items()
        }
        _refuse_cycle(conditions, named)
        _refuse_cycle(
            template.sections["resources"], {n: _needs(one) for n, one in template.resources.items()}
        )

    def _field(self, place: Place, key: str) -> Place:
        return place[spelt(key, self.template.version)]

    def _check_resource(self, name: str, definition: Definition) -> None:
        def field(key: str) -> Place:
            return self._field(definition.place, key).holding(getattr(definition, key))

        self.kinds[name] = kinds = self._check_use(name, field("type"), field("properties"))
        for other in definition.depends_on:
            _attempt(field("depends_on"), _expect, "resource", other, self.template.resources)
        if definition.condition is not True:
            self._check_conditions(field("condition"), [definition.condition])
        if definition.deletion_policy == "Snapshot":
            field("deletion_policy").report("Heat has Snapshot, but Covey does not support it; use Retain")
        elif isinstance(definition.deletion_policy, str) and definition.deletion_policy not in (
            "Delete",
            "Retain",
        ):
            field("deletion_policy").report("expected Delete or Retain")
        if definition.update_policy and isinstance(kinds[0], ResourceType):
            self._check_values(kinds[0].update_policy, field("update_policy"))
        if definition.external_id is not None and definition.depends_on:
            field("depends_on").report("a resource with an external_id cannot depend on others")

    def _check_use(self, name: str, type_name: Place, properties: Place) -> Kinds:
        if not isinstance(type_name.value, str) or not type_name.value:
            return [None]
        template = self.template
        kind = _attempt(type_name, template.library.resolve, type_name.value, template, name)
        is_external = template.resources[name].external_id is not None
        if isinstance(kind, Template):
            self._check_nested(kind, type_name, properties)
        elif kind:
            theirs = self._check_type(kind, type_name)
            if not kind.any_property and not is_external:
                self._check_values(kind.properties, properties, theirs.properties)
            if kind.name == "OS::Heat::Value":
                _check_typed_value(properties)
            if kind.member:
                return [kind, *self._check_member(name, kind, properties)]
        return [kind]

    def _check_type(self, kind: ResourceType, place: Place) -> ResourceType:
        """Returns the type as the controller has it."""
        if not self._against:
            return kind
        if kind.name not in self._against.types:
            place.report(f"that controller does not have {kind.name}")
        self._check_capability(kind.needs, place)
        return self._against.types.get(kind.name, kind)

    def _check_capability(self, needs: str, place: Place) -> None:
        if self._against and needs and needs not in self._against.capabilities:
            place.report(f'this needs {needs}, which the cloud "{self._against.cloud}" does not support')

    def _check_member(self, name: str, group: ResourceType, properties: Place) -> Kinds:
        member, variable = properties[group.member], properties["index_var"].value or "%index%"
        if isinstance(member["type"].value, Call):
            member["type"].warn("a template that only this function names is not gathered or checked")
        values = member["properties"].value or {}
        if "index_var" in group.properties:
            values = _indexed(values, variable, member) if isinstance(variable, str) else variable
        return self._check_use(name, member["type"], member["properties"].holding(values))

    def _check_nested(self, nested: Template, place: Place, properties: Place) -> None:
        if nested.name in self._chain:
            place.report(f"a template cannot hold itself: {' > '.join((*self._chain, nested.name))}")
            return
        if nested.name not in self._checked and len(self._chain) <= NESTING:
            _Checker(nested, self._against, self._checked, self._chain).check()
        height = self._checked[nested.name].height if nested.name in self._checked else 0
        if len(self._chain) + height > NESTING:
            place.report(f"templates may nest at most {NESTING} deep")
        else:
            self.height = max(self.height, height + 1)
        if not isinstance(properties.value, dict):
            return
        for name in properties.value:
            _check_parameter(nested, name, properties[name])
        defaults = self.template.library.environment.defaults
        for name, parameter in nested.parameters.items():
            if parameter.default is None and name not in properties.value and name not in defaults:
                properties[name].report(f"{nested.name} needs a value for this parameter")

    def _check_values(
        self, schema: Mapping[str, Property], place: Place, theirs: Mapping[str, Property] | None = None
    ) -> None:
        def at(path: Path) -> Place:
            return reduce(getitem, path, place)

        if not isinstance(place.value, dict):
            return
        conform(schema, place.value, (), lambda path, problem: at(path).report(problem))
        known = dict(used(theirs, place.value)) if self._against and theirs is not None else None
        for path, rule in used(schema, place.value):
            if rule.needs or rule.since != HOT[0] or known is not None:
                self._check_available(
                    rule, rule if known is None else known.get(path), at(path), "this property"
                )

    def _check_available(
        self, ours: Property | Attribute, theirs: Property | Attribute | None, place: Place, what: str
    ) -> None:
        if (
            ours.since != HOT[0]
            and ours.since in HOT
            and (lack := lacks(self.template.version, since(ours.since)))
        ):
            place.report(f"{what} {lack}")
        elif ours.supported and not (theirs and theirs.supported):
            place.report(f"that controller does not support {what}; upgrade it")
        self._check_capability(ours.needs, place)

    def _check_call(self, call: Call) -> None:
        template, given = self.template, call.arguments
        first = given[0] if isinstance(given, list) and given else given
        match call.name:
            case "get_param":
                _expect("parameter", first, self._parameters)
            case "Ref" if first not in template.resources:
                if first not in self._parameters:
                    _expect("parameter or resource", first, {*self._parameters, *template.resources})
            case "get_resource":
                _expect("resource", first, template.resources)
            case "get_attr" | "Fn::GetAtt" if isinstance(given, list) and isinstance(first, str):
                _expect("resource", first, template.resources)
                if len(given) > 1 and isinstance(given[1], str) and self.kinds[first][0]:
                    attribute, path = template.attribute_path(first, given[1])
                    self._check_attribute(self.kinds[first], attribute, [*path, *given[2:]], call.place)
            case "get_file":
                template.library.text(beside(template.name, given))
            case "Fn::FindInMap":
                _expect("mapping", first, template.mappings)
            case "yaql" if isinstance(given, dict) and isinstance(given["expression"], str):
                queries.parse(given["expression"])
            case _:
                self._check_conditions(call.place, _tests(call))

    def _check_attribute(self, kinds: Kinds, name: str, path: list[Any], place: Place) -> None:
        kind, *members = kinds
        if kind is None:
            return
        if name.startswith("resource.") and (members or isinstance(kind, Template)):
            _, inside, *rest = name.split(".", 2)
            if isinstance(kind, Template):
                _expect(f"resource in {kind.name} named", inside, kind.resources)
                members = (
                    self._checked[kind.name].kinds.get(inside, [None])
                    if kind.name in self._checked
                    else [None]
                )
            if rest := rest or [key for key in path[:1] if isinstance(key, str)]:
                self._check_attribute(members, rest[0], [], place)
        elif name in (kind.outputs if isinstance(kind, Template) else ()):
            return
        elif isinstance(kind, ResourceType) and name in kind.attributes:
            attribute = kind.attributes[name]
            if not attribute.supported:
                raise Invalid(
                    f'Heat\'s {kind.name} has the attribute "{name}", but Covey does not support it'
                )
            theirs = self._against.types.get(kind.name, kind) if self._against else kind
            self._check_available(attribute, theirs.attributes.get(name), place, f'the attribute "{name}"')
            if (
                members
                and name in ("attributes", "outputs", "outputs_list")
                and path
                and isinstance(path[0], str)
            ):
                self._check_attribute(members, path[0], path[1:], place)
        elif isinstance(kind, ResourceType) and members and not nearest(name, kind.attributes, cutoff=0.9):
            self._check_attribute(members, name, path, place)
        elif not (isinstance(kind, ResourceType) and kind.any_attribute):
            names = kind.outputs if isinstance(kind, Template) else kind.attributes
            if split_dotted(name)[0] in names:
                raise Invalid(f'a dotted path such as "{name}" {lacks(self.template.version, HOT[-1:])}')
            raise Invalid(f'{kind.name} has no attribute "{name}"{suggest(name, names)}')

    def _check_conditions(self, place: Place, conditions: Iterable[Any]) -> None:
        for condition in conditions:
            _attempt(place, _expect, "condition", condition, self.template.conditions)

    def _check_parameter_groups(self) -> None:
        grouped = set()
        for group in self.template.sections["parameter_groups"].items():
            group.only(("label", "description", "parameters"))
            for place in group["parameters"].items():
                _attempt(place, _expect, "parameter", name := place.expect(""), self.template.parameters)
                if name in grouped:
                    place.report(f'"{name}" is already in a group')
                grouped.add(name)


def _attempt(place: Place, function: Callable[..., Result], *arguments: Any) -> Result | None:
    """An error that has no place of its own is reported at this one."""
    try:
        return function(*arguments)
    except Invalid as error:
        cause = error.args[0]
        problems.report(cause if isinstance(cause, Problem) else place.problem(str(cause)))
        return None


def _expect(what: str, name: Any, names: Iterable[str]) -> None:
    if isinstance(name, str) and name not in names:
        raise Invalid(f'there is no {what} "{name}"{suggest(name, names)}')


def _check_parameter(template: Template, name: str, place: Place) -> None:
    if name not in template.parameters:
        place.report(f"{template.name} has no such parameter{suggest(name, template.parameters)}")
    elif place.value is not None and not any(calls_in(place.value)):
        _attempt(place, template.parameters[name].accept, place.value)


def _check_typed_value(properties: Place) -> None:
    kind, value = properties["type"].value, properties["value"]
    if (
        kind in ("string", "number", "boolean", "json")
        and value.value is not None
        and not any(calls_in(value.value))
    ):
        _attempt(value, to_type, kind, value.value)


def _indexed(value: Any, variable: str, place: Place) -> Any:
    """Text that holds a group's index differs for each member, and so is not known."""
    if isinstance(value, Lined):
        result = Lined()
        result.lines = value.lines
        result.update((key, _indexed(inner, variable, place)) for key, inner in value.items())
        return result
    if isinstance(value, list):
        return [_indexed(inner, variable, place) for inner in value]
    return Call(variable, None, place) if isinstance(value, str) and variable in value else value


def _tests(call: Call) -> list[Any]:
    """The arguments that are conditions."""
    given = call.arguments if isinstance(call.arguments, list) else [call.arguments]
    return given[:1] if call.name in IFS else given if call.name in LOGIC else []


def _needs(definition: Definition) -> list[Any]:
    """The resources that it needs, whatever the parameters."""
    needs: list[Any] = list(definition.depends_on)
    for call in calls_in(definition.expressions, branches=False):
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
