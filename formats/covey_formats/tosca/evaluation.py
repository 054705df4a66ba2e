"""The functions that need nothing but their arguments, and conditions on a value."""

import math
import operator
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import msgspec

from covey_core.errors import Invalid
from covey_formats.tosca.grammar import Spelt
from covey_formats.tosca.model import Call, Ordered
from covey_formats.tosca.scalars import split_scalar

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
    return apply(name, arguments)


def apply(name: str, arguments: list[Any]) -> Any:
    try:
        return _FUNCTIONS[name](*arguments) if name in _FUNCTIONS else UNKNOWN
    except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError):
        raise Invalid(f"{name} cannot be applied to {spell(arguments)}") from None


def plain(value: Any, unknown: object = None) -> Any:
    """As JSON can hold it."""
    if isinstance(value, dict):
        return {key: plain(item, unknown) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item, unknown) for item in value]
    if isinstance(value, Ordered):
        return value.text
    return unknown if isinstance(value, Call) else float(value) if isinstance(value, Spelt) else value


def as_text(value: Any) -> str:
    if isinstance(value, Ordered | Spelt):
        return value.text
    return (
        value
        if isinstance(value, str)
        else ""
        if value is None
        else msgspec.json.encode(plain(value)).decode()
    )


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
    return UNKNOWN if has_call(value) else value


def has_call(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return isinstance(value, Call) or any(map(has_call, items))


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
    """A scalar keeps the unit of the first. Where all are text, only their place can tell the type."""

    def calculate(*terms: Any) -> Any:
        if not (first := next((term for term in terms if isinstance(term, Ordered)), None)):
            return function(*terms) if all(isinstance(term, int | float) for term in terms) else UNKNOWN
        typed = (first.parse(term) if isinstance(term, str) else term for term in terms)
        unit = split_scalar(first.text)[1]
        size = first.parse(f"1 {unit}").rank
        result = function(*(t.rank / size if isinstance(t, Ordered) else Fraction(str(t)) for t in typed))
        return first.parse(f"{result if result == int(result) else float(result)} {unit}")

    return calculate


def _concat(*terms: Any) -> Any:
    if all(isinstance(term, list) for term in terms):
        return [item for term in terms for item in term]
    return "".join(map(as_text, terms))


def _distinct(items: list[Any]) -> list[Any]:
    return list({spell(item): item for item in items}.values())


def _intersection(first: list[Any], *others: list[Any]) -> list[Any]:
    common = set(map(spell, first)).intersection(*(map(spell, other) for other in others))
    return _distinct([item for item in first if spell(item) in common])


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
    "has_prefix": lambda whole, part: whole[: len(part)] == part,
    "has_suffix": lambda whole, part: len(part) <= len(whole) and whole[len(whole) - len(part) :] == part,
    "contains": _contains,
    "has_entry": _has,
    "has_key": lambda mapping, key: _has(list(mapping.keys()), key),
    "has_all_entries": lambda collection, wanted: all(_has(collection, each) for each in wanted),
    "has_any_entry": lambda collection, wanted: any(_has(collection, each) for each in wanted),
    "has_all_keys": lambda mapping, keys: all(key in mapping for key in keys),
    "has_any_key": lambda mapping, keys: any(key in mapping for key in keys),
    "length": len,
    "concat": _concat,
    "join": lambda items, between="": between.join(map(as_text, items)),
    "token": lambda text, marks, index: re.split(f"[{re.escape(marks)}]+", as_text(text))[index],
    "union": lambda *lists: _distinct([item for each in lists for item in each]),
    "intersection": _intersection,
    "round": _arithmetic(lambda number: math.ceil(number - 0.5)),  # a half goes down
    "sum": _arithmetic(lambda *terms: sum(terms)),
    "product": _arithmetic(lambda *terms: math.prod(terms)),
    "difference": _arithmetic(operator.sub),
    "quotient": _arithmetic(operator.truediv),
    "remainder": _arithmetic(operator.mod),
    "floor": _arithmetic(math.floor),
    "ceil": _arithmetic(math.ceil),
}
