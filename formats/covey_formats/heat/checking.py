"""Strict validation: all that can be known of a stack before it is deployed."""

from collections.abc import Mapping
from functools import reduce
from operator import getitem
from typing import Any

from msgspec import Struct

from covey_core.errors import suggest
from covey_core.stacks.files import NESTING
from covey_core.stacks.schema import Offering, Property, ResourceType
from covey_core.stacks.types import Path, conform, used
from covey_formats.heat.expressions import Call, calls_in
from covey_formats.heat.library import Library
from covey_formats.heat.parameters import to_type
from covey_formats.heat.references import Kinds, References, expect_name
from covey_formats.heat.source import Lined, Place
from covey_formats.heat.target import Target
from covey_formats.heat.template import Definition, Template
from covey_formats.heat.versions import spelt


def check_library(library: Library, against: Offering | None) -> None:
    main, environment, checked = library.main, library.environment, _Checked()
    _Checker(main, Target(against), checked, ()).check()
    given, values = library.files.parameters, environment.values(main)
    for name, value in given.items():
        _check_parameter(main, name, Place(main.name, 0, f"--param {name}", value))
    for name, place in environment.parameters.items():
        _check_parameter(main, name, place.holding(None if name in given else values.get(name)))
    unused = dict(environment.defaults)
    for template in map(library.template, checked.kinds):
        for name, value in environment.values(template, defaults=True).items():
            if name in template.parameters:
                unused.pop(name, None)
                _check_parameter(template, name, environment.defaults[name].holding(value))
    for place in unused.values():
        place.warn("no template has this parameter")


class _Checked(Struct):
    """By template, so that one which is used many times is checked once."""

    kinds: dict[str, dict[str, Kinds]] = {}
    heights: dict[str, int] = {}
    """How many levels of templates lie below each."""


class _Checker:
    def __init__(self, template: Template, target: Target, checked: _Checked, above: tuple[str, ...]) -> None:
        self.template = template
        self.kinds = checked.kinds[template.name] = {}
        self._target = target
        self._checked = checked
        self._chain = (*above, template.name)

    def check(self) -> None:
        self._target.check_version(self.template)
        for name, definition in self.template.resources.items():
            self._check_resource(name, definition)
        References(self.template, self._checked.kinds, self._target).check()
        self._check_parameter_groups()

    def _check_resource(self, name: str, definition: Definition) -> None:
        def field(key: str) -> Place:
            return definition.place[spelt(key, self.template.version)].holding(getattr(definition, key))

        self.kinds[name] = kinds = self._check_use(name, field("type"), field("properties"))
        for other in definition.depends_on:
            field("depends_on").attempt(expect_name, "resource", other, self.template.resources)
        if definition.deletion_policy == "Snapshot":
            field("deletion_policy").report("Heat has Snapshot, but Covey does not support it; use Retain")
        elif isinstance(definition.deletion_policy, str) and definition.deletion_policy not in (
            "Delete",
            "Retain",
        ):
            field("deletion_policy").report("expected Delete or Retain")
        if definition.update_policy and isinstance(kinds[0], ResourceType):
            theirs = self._target.theirs(kinds[0]).update_policy
            self._check_values(kinds[0].update_policy, field("update_policy"), theirs)
        if definition.external_id is not None and definition.depends_on:
            field("depends_on").report("a resource with an external_id cannot depend on others")

    def _check_use(self, name: str, type_name: Place, properties: Place) -> Kinds:
        if not isinstance(type_name.value, str) or not type_name.value:
            return [None]
        template = self.template
        kind = type_name.attempt(self._resolve, type_name.value, name)
        is_external = template.resources[name].external_id is not None
        if isinstance(kind, Template):
            self._check_nested(kind, type_name, properties)
        elif kind:
            self._target.check_type(kind, type_name)
            if not kind.any_property and not is_external:
                self._check_values(kind.properties, properties, self._target.theirs(kind).properties)
            if kind.name == "OS::Heat::Value":
                _check_typed_value(properties)
            if kind.member:
                return [kind, *self._check_member(name, kind, properties)]
        return [kind]

    def _resolve(self, type_name: str, resource: str) -> ResourceType | Template:
        kind = self.template.library.follow(type_name, self.template, resource)
        return kind if isinstance(kind, Template) else self._target.type_named(kind)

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
        if nested.name not in self._checked.kinds and len(self._chain) <= NESTING:
            _Checker(nested, self._target, self._checked, self._chain).check()
        heights, own = self._checked.heights, self.template.name
        if len(self._chain) + heights.get(nested.name, 0) > NESTING:
            place.report(f"templates may nest at most {NESTING} deep")
        else:
            heights[own] = max(heights.get(own, 0), heights.get(nested.name, 0) + 1)
        if not isinstance(properties.value, dict):
            return
        for name in properties.value:
            _check_parameter(nested, name, properties[name])
        defaults = self.template.library.environment.defaults
        for name, parameter in nested.parameters.items():
            if parameter.default is None and name not in properties.value and name not in defaults:
                properties[name].report(f"{nested.name} needs a value for this parameter")

    def _check_values(
        self, schema: Mapping[str, Property], place: Place, theirs: Mapping[str, Property]
    ) -> None:
        def at(path: Path) -> Place:
            return reduce(getitem, path, place)

        if not isinstance(place.value, dict):
            return
        conform(schema, place.value, (), lambda path, problem: at(path).report(problem))
        known = dict(used(theirs, place.value))
        for path, rule in used(schema, place.value):
            self._target.check(self.template.version, rule, known.get(path), at(path), "this property")

    def _check_parameter_groups(self) -> None:
        grouped = set()
        for group in self.template.sections["parameter_groups"].items():
            group.only(("label", "description", "parameters"))
            for place in group["parameters"].items():
                place.attempt(expect_name, "parameter", name := place.expect(""), self.template.parameters)
                if name in grouped:
                    place.report(f'"{name}" is already in a group')
                grouped.add(name)


def _check_parameter(template: Template, name: str, place: Place) -> None:
    if name not in template.parameters:
        place.report(f"{template.name} has no such parameter{suggest(name, template.parameters)}")
    elif place.value is not None and not any(calls_in(place.value)):
        place.attempt(template.parameters[name].accept, place.value)


def _check_typed_value(properties: Place) -> None:
    kind, value = properties["type"].value, properties["value"]
    if (
        kind in ("string", "number", "boolean", "json")
        and value.value is not None
        and not any(calls_in(value.value))
    ):
        value.attempt(to_type, kind, value.value)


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
