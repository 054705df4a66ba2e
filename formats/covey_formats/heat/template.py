"""One template, in either dialect."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from covey_core.errors import Invalid, suggest
from covey_core.stacks.files import RESOURCES
from covey_core.stacks.schema import COVEY_VERSION
from covey_formats.heat.expressions import Call, calls_in, compile_expression
from covey_formats.heat.parameters import EMPTY, ZONES, PseudoParameters, read_parameter
from covey_formats.heat.paths import split_dotted, without_members
from covey_formats.heat.source import Lined, Place
from covey_formats.heat.versions import (
    OUTPUT_KEYS,
    RELEASES,
    RESOURCE_KEYS,
    SECTIONS,
    VERSION_KEYS,
    spelt,
)

if TYPE_CHECKING:
    from covey_formats.heat.library import Library


class Definition(Struct):
    """A resource as written. What is typed `Any` may hold functions: give it to `Evaluator.value`."""

    type: str
    place: Place
    description: str = ""
    properties: Any = {}
    metadata: Any = {}
    depends_on: tuple[str, ...] = ()
    update_policy: Any = {}
    deletion_policy: Any = "Delete"
    external_id: Any = None
    condition: Any = True

    @property
    def line(self) -> int:
        return self.place.line

    @property
    def expressions(self) -> list[Any]:
        """All but the condition."""
        return [self.properties, self.metadata, self.update_policy, self.deletion_policy, self.external_id]


class Output(Struct):
    place: Place
    value: Any = None
    description: str = ""
    condition: Any = True


class Template:
    def __init__(self, document: Place, library: "Library") -> None:
        self.name = document.file
        self.library = library
        self.version, body = _read_version(document)
        sections = dict.fromkeys(SECTIONS, document.holding(None)) | body.fields(SECTIONS, self.version)
        self.sections = sections
        self.description: str = sections["description"].expect("")
        self.mappings = sections["mappings"].expect({})
        self.parameters = {
            name: read_parameter(place, self.version)
            for name, place in sections["parameters"].mapping().items()
        }
        self.conditions = {
            name: self._condition(place) for name, place in sections["conditions"].mapping().items()
        }
        if len(resources := sections["resources"].mapping()) > RESOURCES:
            raise Invalid(sections["resources"].problem(f"a template may have at most {RESOURCES} resources"))
        self.resources = {name: self._definition(name, place) for name, place in resources.items()}
        self.outputs = {name: self._output(place) for name, place in sections["outputs"].mapping().items()}

    def bind(self, given: Mapping[str, Any], stack: PseudoParameters) -> dict[str, Any]:
        """The value of every parameter. For the main template, the stack's own lie beneath those given."""
        library, values = self.library, dict[str, Any](stack.named(self.version))
        if self.name == library.files.main:
            given = {**library.environment.values(self), **library.files.parameters, **given}
        for name in given:
            if name not in self.parameters:
                raise Invalid(f'{self.name} has no parameter "{name}"{suggest(name, self.parameters)}')
        defaults, missing = library.environment.values(self, defaults=True), []
        for name, parameter in self.parameters.items():
            choices = given.get(name), defaults.get(name), parameter.default
            value = next((choice for choice in choices if choice is not None), None)
            if value is None and name not in given:
                missing.append(f'"{name}"')
                continue
            try:
                values[name] = parameter.accept(deepcopy(EMPTY[parameter.type]) if value is None else value)
            except Invalid as error:
                raise Invalid(f'parameter "{name}" of {self.name} {error}') from None
        if missing:
            raise Invalid(
                f"{self.name} needs a value for parameter {', '.join(missing)}; use --param or --env"
            )
        return values | {ZONES: list(stack.zones)}

    def calls(self) -> Iterator[Call]:
        yield from calls_in(self.conditions)
        for definition in self.resources.values():
            yield from calls_in([*definition.expressions, definition.condition])
        for output in self.outputs.values():
            yield from calls_in([output.value, output.condition])

    def attribute_path(self, resource: str, written: str) -> tuple[str, list[str | int]]:
        """An attribute as Heat would name it, and the path that its dotted name held."""
        if "." not in written:
            return written, []
        if definition := self.resources.get(resource):
            kind = self.library.follow(definition.type, self, resource)
            if isinstance(kind, Template) and written in kind.outputs:
                return written, []
        attribute = without_members(written)
        return split_dotted(attribute) if self.version == COVEY_VERSION else (attribute, [])

    def _definition(self, name: str, place: Place) -> Definition:
        if not name or "/" in name:
            place.report('the name of a resource cannot be empty or hold "/"')
        fields = place.fields(RESOURCE_KEYS, self.version)
        definition = Definition("", place)
        for key, field in fields.items():
            if field.value is None:
                continue
            if key in ("type", "description"):
                value = field.expect("")
            elif key == "depends_on":
                names = field.items() if isinstance(field.value, list) else [field]
                value = tuple(dict.fromkeys(str(one.value) for one in names))
            elif key == "condition":
                value = self._condition(field)
            else:
                empty = "" if key in ("deletion_policy", "external_id") else {}
                value = compile_expression(field, self.version)
                value = value if isinstance(value, Call) else field.holding(value).expect(empty)
            setattr(definition, key, value)
        if isinstance(definition.deletion_policy, str):
            definition.deletion_policy = definition.deletion_policy.capitalize()
        if not definition.type and isinstance(place.value, dict | None):
            place.report(f"a resource needs a {spelt('type', self.version)}")
        return definition

    def _output(self, place: Place) -> Output:
        fields, output = place.fields(OUTPUT_KEYS, self.version), Output(place)
        if "value" in fields:
            output.value = compile_expression(fields["value"], self.version)
        elif isinstance(place.value, dict | None):
            place.report(f"an output needs a {spelt('value', self.version)}")
        if "description" in fields:
            output.description = fields["description"].expect("")
        if "condition" in fields:
            output.condition = self._condition(fields["condition"])
        return output

    def _condition(self, place: Place) -> Any:
        condition = compile_expression(place, self.version, in_condition=True)
        if isinstance(condition, bool | str | Call):
            return condition
        place.report("expected true, false, the name of a condition, or a function such as equals")
        return True


def _read_version(document: Place) -> tuple[str, Place]:
    """With the rest of the document."""
    keys = [key for key in VERSION_KEYS if isinstance(document.value, Lined) and key in document.value]
    if not keys:
        raise Invalid(
            document.problem("not a template: it has no heat_template_version or AWSTemplateFormatVersion")
        )
    place, choices = document[keys[0]], VERSION_KEYS[keys[0]]
    version = RELEASES.get(str(place.value), str(place.value))
    if version not in choices:
        raise Invalid(place.problem(f'unknown version "{place.value}"; choose from {", ".join(choices)}'))
    del document.value[keys[0]]
    return version, document
