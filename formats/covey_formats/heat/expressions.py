"""Finding the function calls in plain data."""

import functools
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from covey_core.errors import nearest
from covey_core.stacks.types import Unknown
from covey_formats.heat.functions import FUNCTIONS, IFS, later_form
from covey_formats.heat.operations import as_text
from covey_formats.heat.source import Lined, Place
from covey_formats.heat.versions import CFN, lacks

ITEM = "$1"
MISTAKE = "a mistake"
_ITEMS = re.compile(r"\$?\$1(?![0-9])")


class Call(Unknown):
    """A function and its arguments. Within `map`, text that holds "$1" is a call of ITEM on that text."""

    __slots__ = ("arguments", "name", "place")

    def __init__(self, name: str, arguments: Any, place: Place) -> None:
        self.name = name
        self.arguments = arguments
        self.place = place

    def __str__(self) -> str:
        return str(self.arguments) if self.name == ITEM else self.name


def put_item(text: str, item: Any) -> Any:
    """Alone, $1 is the item, whatever its type. $$1 is a plain $1."""
    if text == ITEM:
        return item
    return _ITEMS.sub(lambda match: as_text(item) if match[0] == ITEM else ITEM, text)


def calls_in(expression: Any, passing: tuple[str, ...] = ()) -> Iterator[Call]:
    """Outermost first, but none within the functions that it is `passing`."""
    if isinstance(expression, Call):
        yield expression
        if expression.name not in passing:
            yield from calls_in(expression.arguments, passing)
    elif isinstance(expression, dict | list):
        for inner in expression.values() if isinstance(expression, dict) else expression:
            if not isinstance(inner, str):
                yield from calls_in(inner, passing)


def objection(name: str, arguments: Any, version: str, in_condition: bool) -> str:
    """Why this version cannot make the call; empty if it can."""
    function = FUNCTIONS[name]
    having = function.in_conditions if in_condition else function.versions
    if not having:
        return f'"{name}" {"cannot be used in a condition" if in_condition else "is only for conditions"}'
    if lack := lacks(version, having):
        return f'"{name}" {"in a condition " if in_condition else ""}{lack}'
    if not function.shape(arguments):
        return f'"{name}" takes {function.usage}'
    if (form := later_form(name, arguments)) and (lack := lacks(version, form[1])):
        return f'"{name}" {form[0]} {lack}'
    return ""


def compile_expression(place: Place, version: str, in_condition: bool = False, in_map: bool = False) -> Any:
    """The same data, with a `Call` for each function."""

    def inner(key: Any) -> Any:
        if isinstance(value[key], dict | list) or in_map:
            return compile_expression(place[key], version, in_condition, in_map)
        return value[key]

    value = place.value
    if isinstance(value, list):
        return [inner(index) for index in range(len(value))]
    if not isinstance(value, Lined):
        return (
            Call(ITEM, value, place) if in_map and isinstance(value, str) and _ITEMS.search(value) else value
        )
    if len(value) == 1 and (call := _call(place, version, in_condition, in_map)):
        return call
    result = Lined()
    result.lines, result.spellings = value.lines, value.spellings
    for key in value:
        if key in FUNCTIONS and "_" in key and len(value) > 1:
            place[key].warn("this is plain data, since a function is the only key of its map")
        result[Call(ITEM, key, place) if in_map and _ITEMS.search(key) else key] = inner(key)
    return result


def _call(outer: Place, version: str, in_condition: bool, in_map: bool) -> Call | None:
    (written,) = outer.value
    name = written if written in FUNCTIONS else _misspelt(written, version in CFN)
    if not name and written.startswith("Fn::"):
        outer[written].report("unknown function; Covey has those of CloudFormation's that Heat has")
        return Call(MISTAKE, None, outer)
    if not name:
        return None
    function, given = FUNCTIONS[name], outer[written]
    place = Place(given.file, given.line, outer.path)
    usable = version in (function.in_conditions if in_condition else function.versions)
    if not (written == name and usable) and not _meant_as_call(written, name, given.value):
        return None
    if not (in_condition or function.versions or "::" in name):
        place.warn(f'this is plain data, since "{name}" is a function only in conditions')
        return None
    given = place.holding(given.value)
    if name in (*IFS, "map") and not (isinstance(given.value, list) and given.value):
        place.report(f'"{name}" takes {function.usage}')
        return Call(MISTAKE, None, place)
    if name in (*IFS, "map"):
        first, *others = given.items()
        arguments = [
            compile_expression(first, version, in_condition or name in IFS, in_map or name == "map"),
            *(compile_expression(other, version, in_condition, in_map) for other in others),
        ]
    else:
        arguments = compile_expression(given, version, in_condition, in_map)
    problem = objection(name, arguments, version, in_condition)
    if written != name:
        problem = f'unknown function "{written}"; did you mean "{name}"?'
    if problem:
        place.report(problem)
    return Call(MISTAKE if problem else name, arguments, place)


def _meant_as_call(written: str, name: str, arguments: Any) -> bool:
    """Heat takes any unknown key for data. Where the key is an everyday word, it may well be."""
    function = FUNCTIONS[name]
    if "::" in name or (written == name and "_" in name):
        return True
    if name == "map":
        return function.shape(_as_unknown(arguments)) and ITEM in str(arguments)
    return function.shape(_as_unknown(arguments))


def _as_unknown(value: Any) -> Any:
    """For a look at the shape of arguments that have not been compiled."""
    if isinstance(value, dict) and len(value) == 1 and value.keys() <= FUNCTIONS.keys():
        return Unknown()
    if isinstance(value, dict):
        return {key: _as_unknown(inner) for key, inner in value.items()}
    return list(map(_as_unknown, value)) if isinstance(value, list) else value


@functools.lru_cache(maxsize=4_096)
def _misspelt(key: str, in_cfn: bool) -> str | None:
    if not 4 <= len(key) <= 24:
        return None
    names = [name for name in FUNCTIONS if name.startswith("Fn::") == in_cfn and len(name) > 3]
    if any("_" not in name and key.lower().startswith(name) for name in names):
        return None  # a word of its own, such as "filters"
    shuffled = (name for name in names if sorted(name) == sorted(key))
    longer = (name for name in names if key.startswith(name))  # such as get_attribute
    return nearest(key if in_cfn else key.lower(), names, cutoff=0.82) or next(chain(shuffled, longer), None)
