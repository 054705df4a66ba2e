"""Works out conditions on a value, as far as that can be done before a deployment."""

import math
import operator
from collections.abc import Callable
from typing import Any

from covey_core.errors import Invalid
from covey_formats.tosca.grammar import Spelt
from covey_formats.tosca.model import Call, Ordered

UNKNOWN: Any = object()


def evaluate(expression: Any, value: Any) -> Any:
    """`UNKNOWN` if it takes a deployment to tell. Raises `Invalid` for arguments of the wrong type."""
    if isinstance(expression, list):
        items = [evaluate(item, value) for item in expression]
        return UNKNOWN if any(item is UNKNOWN for item in items) else items
    if not isinstance(expression, Call):
        return expression
    name, arguments = expression.name, [evaluate(argument, value) for argument in expression.arguments]
    if name in ("and", "or") and any(argument is (name == "or") for argument in arguments):
        return name == "or"
    if any(argument is UNKNOWN for argument in arguments):
        return UNKNOWN
    if name == "value":
        return _part(value, arguments)
    try:
        return _FUNCTIONS[name](*arguments) if name in _FUNCTIONS else UNKNOWN
    except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError):
        raise Invalid(f"{name} cannot be applied to {spell(arguments)}") from None


def spell(value: Any) -> str:
    if isinstance(value, Call):
        return f"{value.name}({spell(value.arguments)[1:-1]})" if value.arguments else value.name
    if isinstance(value, list):
        return f"[{', '.join(map(spell, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {spell(item)}' for key, item in value.items())}}}"
    if isinstance(value, Ordered | Spelt):
        return value.text
    return f'"{value}"' if isinstance(value, str) else "null" if value is None else str(value).lower()


def _part(value: Any, path: list[Any]) -> Any:
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return UNKNOWN
    return UNKNOWN if _has_call(value) else value


def _has_call(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return isinstance(value, Call) or any(map(_has_call, items))


def _comparing(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], bool]:
    def ranked(one: Any, other: Any) -> Any:
        if isinstance(other, Ordered) and not isinstance(one, Ordered):
            one = other.parse(one.text if isinstance(one, Spelt) else str(one))
        return one.rank if isinstance(one, Ordered) else one

    return lambda left, right: bool(compare(ranked(left, right), ranked(right, left)))


_equal, _at_most = _comparing(operator.eq), _comparing(operator.le)


def _has(collection: Any, wanted: Any) -> bool:
    entries = collection.values() if isinstance(collection, dict) else collection
    return any(_equal(entry, wanted) for entry in entries)


def _in_range(value: Any, bounds: list[Any]) -> bool:
    low, high = bounds
    ends = value if isinstance(value, list) else [value]  # a range must lie within the bounds
    return all(_at_most(low, end) and (high == "UNBOUNDED" or _at_most(end, high)) for end in ends)


def _matches(text: str, pattern: str) -> bool:
    import re2  # which takes linear time, whatever the pattern

    options = re2.Options()
    options.log_errors = False
    try:
        return bool(re2.search(pattern, text, options))
    except re2.error:
        raise Invalid(f'"{pattern}" is not a regular expression in RE2 syntax') from None


def _contains(whole: Any, part: Any) -> bool:
    if isinstance(whole, list):
        return any(whole[start : start + len(part)] == part for start in range(len(whole) + 1))
    return part in whole


def _arithmetic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Sums of scalars with units are left to the deployment."""
    return lambda *terms: function(*terms) if all(isinstance(t, int | float) for t in terms) else UNKNOWN


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "and": lambda *terms: all(terms),
    "or": lambda *terms: any(terms),
    "not": operator.not_,
    "xor": operator.xor,
    "equal": _equal,
    "greater_than": _comparing(operator.gt),
    "greater_or_equal": _comparing(operator.ge),
    "less_than": _comparing(operator.lt),
    "less_or_equal": _at_most,
    "in_range": _in_range,
    "valid_values": lambda value, choices: _has(choices, value),
    "matches": _matches,
    "has_prefix": str.startswith,
    "has_suffix": str.endswith,
    "contains": _contains,
    "has_entry": _has,
    "has_key": lambda mapping, key: _has(list(mapping.keys()), key),
    "has_all_entries": lambda collection, wanted: all(_has(collection, each) for each in wanted),
    "has_any_entry": lambda collection, wanted: any(_has(collection, each) for each in wanted),
    "has_all_keys": lambda mapping, keys: all(key in mapping for key in keys),
    "has_any_key": lambda mapping, keys: any(key in mapping for key in keys),
    "length": len,
    "sum": _arithmetic(lambda *terms: sum(terms)),
    "product": _arithmetic(lambda *terms: math.prod(terms)),
    "difference": _arithmetic(operator.sub),
    "quotient": _arithmetic(operator.truediv),
    "remainder": _arithmetic(operator.mod),
    "floor": _arithmetic(math.floor),
    "ceil": _arithmetic(math.ceil),
}
