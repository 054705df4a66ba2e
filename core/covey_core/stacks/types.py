"""The resource types, and the checking of properties against them."""

import math
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from typing import Any

from covey_core.errors import Invalid, nearest, suggest
from covey_core.stacks.schema import Attribute, Kind, Property, ResourceType
from covey_core.stacks.schemas import aws, cinder, covey, heat, neutron, nova

__all__ = ["TYPES", "Attribute", "Property", "ResourceType", "check_properties", "needed", "register"]

Path = tuple[str | int, ...]
Complain = Callable[[Path, str], None]

_types = {kind.name: kind for module in (nova, heat, neutron, cinder, aws, covey) for kind in module.TYPES}
TYPES: Mapping[str, ResourceType] = _types
_WORDS = {"string": "text", "integer": "a whole number", "boolean": "true or false"}


class Unknown:
    """A value that is not known until the stack is deployed, and so fits any schema."""

    __slots__ = ()


def register(kind: ResourceType) -> None:
    """Adds a plugin's type."""
    if _types.setdefault(kind.name, kind) != kind:
        raise Invalid(f'a plugin defines "{kind.name}", which is already a resource type')


def check_properties(type: ResourceType, values: Mapping[str, Any]) -> dict[str, Any]:
    """Every supported property under its present name: coerced, or else its default, or else None."""
    return dict(values) if type.any_property else conform(type.properties, values, (), _refuse)


def check_update_policy(type: ResourceType, values: Mapping[str, Any]) -> dict[str, Any]:
    return conform(type.update_policy, values, ("update_policy",), _refuse)


def needed(type: ResourceType, values: Mapping[str, Any]) -> dict[str, str]:
    """Each capability that a resource with these properties needs, with what needs it."""
    needs = {rule.needs: f'property "{spell(path)}"' for path, rule in used(type.properties, values)}
    needs[type.needs] = type.name
    needs.pop("", None)
    return needs


def used(schema: Mapping[str, Property], values: Any, path: Path = ()) -> Iterator[tuple[Path, Property]]:
    """The properties, at any depth, that are set to something other than their defaults."""
    if isinstance(values, list):
        for index, item in enumerate(values):
            yield from used(schema, item, (*path, index))
    elif isinstance(values, dict):
        for name, value in values.items():
            if (rule := schema.get(name)) and value not in (None, rule.default):
                yield (*path, name), rule
                yield from used(rule.schema or {}, value, (*path, name))


def conform(
    schema: Mapping[str, Property], values: Mapping[str, Any], path: Path, complain: Complain
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    unknown = []
    for written, value in values.items():
        where, rule = (*path, written), schema.get(written)
        if rule is None:
            if not isinstance(written, Unknown):
                unknown.append(written)
                complain(where, f"unknown property{suggest(written, schema)}")
            continue
        name = rule.renamed or written
        if value is None and schema[name].type != "any":
            continue
        if name in found:
            complain(where, f'"{name}" is set twice, once by its old name')
        found[name] = _coerce(schema[name], value, where, complain)
        if not schema[name].supported and found[name] != schema[name].default:
            complain(where, "Heat has this property, but Covey does not support it")
    for name, rule in schema.items():
        if not rule.supported:
            found.pop(name, None)
        elif name not in found and not rule.renamed:
            if rule.required and not nearest(name, unknown, cutoff=0.75):  # or it has been reported
                complain((*path, name), "this property is required")
            found[name] = rule.default and deepcopy(rule.default)
    return found


def to_number(value: Any) -> int | float:
    """Raises ValueError."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError
    if not isinstance(value, str):
        return value
    try:
        return int(value)
    except ValueError:
        if math.isfinite(number := float(value)):
            return number
        raise


def spell(path: Path) -> str:
    return ".".join(map(str, path))


def describe(value: Any) -> str:
    """What sort of value it is. The value itself may be hidden."""
    sorts = (bool, "a boolean"), (str, "text"), (int | float, "a number"), (list, "a list"), (dict, "a map")
    return next((word for sort, word in sorts if isinstance(value, sort)), "null")


def _coerce(rule: Property, value: Any, path: Path, complain: Complain) -> Any:
    if isinstance(value, Unknown):
        return value
    try:
        value = _as(rule.type, value)
    except ValueError:
        advice = "; put it in quotes" if rule.type == "string" and isinstance(value, float) else ""
        complain(path, f"expected {_WORDS.get(rule.type, f'a {rule.type}')}, not {describe(value)}{advice}")
        return value
    if rule.schema is not None and isinstance(value, dict):
        value = conform(rule.schema, value, path, complain)
    elif rule.schema is not None:
        each = Property("map", schema=rule.schema)
        value = [_coerce(each, item, (*path, index), complain) for index, item in enumerate(value)]
    if rule.constraints and not (isinstance(value, list) and any(isinstance(one, Unknown) for one in value)):
        for constraint in rule.constraints:
            if objection := constraint.objection(value):
                complain(path, objection)
    return value


def _as(kind: Kind, value: Any) -> Any:
    match kind, value:
        case ("any", _) | ("list", list()) | ("map", dict()) | ("boolean", bool()):
            return value
        case "string", str() | int():
            return str(value)
        case "number", _:
            return to_number(value)
        case "integer", _ if (number := to_number(value)) == int(number):
            return int(number)
        case "boolean", str() if value.lower() in ("true", "false"):
            return value.lower() == "true"
    raise ValueError


def _refuse(path: Path, problem: str) -> None:
    raise Invalid(f'property "{spell(path)}": {problem}')
