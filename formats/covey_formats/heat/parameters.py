"""Parameters: their declarations in both dialects, and the values that they take."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from covey_core.errors import Invalid, suggest
from covey_core.stacks.constraints import FORMATS, Constraint
from covey_core.stacks.types import describe, to_number
from covey_formats.heat.bounded import matches
from covey_formats.heat.source import Place
from covey_formats.heat.versions import CFN, HOT, VERSIONS, Keys, since, spelt

EMPTY: dict[str, Any] = {"string": "", "number": 0, "boolean": False, "comma_delimited_list": [], "json": {}}
ZONES = "Covey::zones"
PARAMETER_KEYS: Keys = {
    **dict.fromkeys(("type", "description", "label", "default"), VERSIONS),
    **dict.fromkeys(("hidden", "immutable", "constraints"), HOT),
    "tags": since("2018-03-02"),
    **dict.fromkeys(("no_echo", "allowed_values", "allowed_pattern", "constraint_description"), CFN),
    **dict.fromkeys(("min_length", "max_length", "min_value", "max_value"), CFN),
}
CONSTRAINT_KEYS: Keys = {
    **dict.fromkeys(("description", "range", "length", "allowed_values", "allowed_pattern"), HOT),
    "custom_constraint": HOT,
    "modulo": since("2017-02-24"),
}
_FOR_TYPES = {
    "range": ("number",),
    "modulo": ("number",),
    "length": ("string", "comma_delimited_list", "json"),
    "allowed_pattern": ("string",),
    "allowed_values": ("string", "number", "boolean", "comma_delimited_list"),
}
_BOOLEANS = dict.fromkeys(("1", "t", "true", "on", "y", "yes"), True) | dict.fromkeys(
    ("0", "f", "false", "off", "n", "no"), False
)


class PseudoParameters(Struct, frozen=True):
    """What a template may ask about its own stack."""

    stack_name: str = ""
    stack_id: str = ""
    project_id: str = ""
    region: str = ""
    zones: tuple[str, ...] = ("nova",)
    """For Fn::GetAZs."""

    def named(self, version: str) -> dict[str, str]:
        if version in CFN:
            return {
                "AWS::StackName": self.stack_name,
                "AWS::StackId": self.stack_id,
                "AWS::Region": self.region,
            }
        return {
            "OS::stack_name": self.stack_name,
            "OS::stack_id": self.stack_id,
            "OS::project_id": self.project_id,
        }


class Parameter(Struct):
    type: str
    place: Place
    default: Any = None
    """None if it has none."""
    description: str = ""
    label: str = ""
    hidden: bool = False
    immutable: bool = False
    constraints: tuple[Constraint, ...] = ()
    tags: tuple[str, ...] = ()

    def accept(self, value: Any) -> Any:
        """As its type. An error does not repeat the value."""
        value = to_type(self.type, value)
        for constraint in self.constraints:
            if objection := constraint.objection(value, matches):
                raise Invalid(objection)
        return value


def to_type(kind: str, value: Any) -> Any:
    """Also what OS::Heat::Value checks its value with."""
    try:
        match kind, value:
            case "string", str() | int() | float():
                return str(value)
            case "number", _:
                return to_number(value)
            case "boolean", _:
                return _BOOLEANS[str(value).strip().lower()]
            case "comma_delimited_list", list():
                return [str(item) for item in value]
            case "comma_delimited_list", str() | int() | float():
                return str(value).split(",") if value != "" else []
            case "json", str() if value:
                return msgspec.json.decode(value)
            case "json", _:
                return value
    except (ValueError, KeyError, RecursionError):
        pass
    wanted = {"string": "text", "boolean": "true or false", "json": "JSON"}.get(kind, f"a {kind}")
    raise Invalid(f"must be {wanted}" + ("" if isinstance(value, str) else f", not {describe(value)}"))


def read_parameter(place: Place, version: str) -> Parameter:
    fields = place.fields(PARAMETER_KEYS, version)
    absent = place.holding(None)
    types = {spelt(kind, version): kind for kind in EMPTY}
    written = fields.get("type", absent).expect("")
    if written not in types:
        problem = f'unknown type "{written}"' if written else "a parameter needs a type"
        fields.get("type", place).report(f"{problem}{suggest(written, types)}")
        return Parameter("json", place, default={})
    kind = types[written]
    parameter = Parameter(
        kind,
        place,
        description=fields.get("description", absent).expect(""),
        label=fields.get("label", absent).expect(""),
        hidden=_flag(fields.get("hidden") or fields.get("no_echo", absent)),
        immutable=_flag(fields.get("immutable", absent)),
        constraints=tuple(
            _cfn_constraints(fields, kind) if version in CFN else _constraints(fields, kind, version)
        ),
        tags=tuple(tag.expect("") for tag in fields.get("tags", absent).items()),
    )
    if (default := fields.get("default", absent)).value is not None:
        spelling = place.spelling(spelt("default", version)) if kind == "string" else None
        parameter.default = spelling or default.value
        try:
            parameter.accept(parameter.default)
        except Invalid as error:
            shown = "" if parameter.hidden else f" {parameter.default!r:.60}"
            default.report(f"the default{shown} {error}")
    return parameter


def _flag(place: Place) -> bool:
    try:
        return place.value is not None and bool(to_type("boolean", place.value))
    except Invalid as error:
        place.report(str(error))
        return True


def _constraints(fields: dict[str, Place], kind: str, version: str) -> Iterator[Constraint]:
    for item in fields["constraints"].items() if "constraints" in fields else ():
        rules = item.fields(CONSTRAINT_KEYS, version)
        description = rules.pop("description", item.holding(None)).expect("")
        if not rules:
            item.report(f"expected one of {', '.join(list(CONSTRAINT_KEYS)[1:])}")
        for name, place in rules.items():
            yield from _constraint(name, place, kind, description)


def _cfn_constraints(fields: dict[str, Place], kind: str) -> Iterator[Constraint]:
    description = fields["constraint_description"].expect("") if "constraint_description" in fields else ""
    for name, suffix in (("range", "value"), ("length", "length")):
        if ends := {end: fields[key] for end in ("min", "max") if (key := f"{end}_{suffix}") in fields}:
            place = next(iter(ends.values())).holding({end: one.value for end, one in ends.items()})
            yield from _constraint(name, place, kind, description)
    for name in ("allowed_values", "allowed_pattern"):
        if name in fields:
            yield from _constraint(name, fields[name], kind, description)


def _constraint(name: Any, place: Place, kind: str, description: str) -> Iterator[Constraint]:
    try:
        if kind not in _FOR_TYPES.get(name, EMPTY):
            raise Invalid(f"this constraint is not for a parameter of type {kind}")
        yield Constraint(name, description=description, **_terms(name, place, kind))
    except Invalid as error:
        place.report(str(error))


def _terms(name: str, place: Place, kind: str) -> dict[str, Any]:
    if name == "allowed_values":
        each = "string" if kind == "comma_delimited_list" else kind
        return {"values": tuple(to_type(each, value) for value in place.expect([]))}
    if name in ("allowed_pattern", "custom_constraint"):
        text = place.expect("")
        if name == "allowed_pattern":
            matches(text, "")
        elif "." in text:  # such as nova.flavor
            place.warn(f"{text} is not looked up in the cloud; the resource that uses the value checks it")
        elif text not in FORMATS:
            raise Invalid(f'"{text}" is not supported{suggest(text, FORMATS)}')
        return {"text": text}
    keys = ("step", "offset") if name == "modulo" else ("min", "max")
    place.only(keys)
    terms = {key: to_type("number", value) for key in keys if (value := place[key].value) is not None}
    if name == "modulo" and not (len(terms) == 2 and abs(terms["offset"]) < abs(terms["step"])):
        raise Invalid("expected a step, and an offset that is smaller than it")
    if not terms:
        raise Invalid("expected min, max or both")
    return terms
