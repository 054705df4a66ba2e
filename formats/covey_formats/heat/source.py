"""YAML or JSON as the plain data that Heat would read, with the line of each key."""

import json
import math
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, TypeVar

import yaml

from covey_core.errors import Invalid, nearest, suggest
from covey_core.stacks.types import describe
from covey_formats import problems
from covey_formats.heat.versions import Keys, lacks, spelt
from covey_formats.problems import Problem
from covey_formats.yaml_file import read_yaml

_TAG = "tag:yaml.org,2002:"
_TEXTS = {f"{_TAG}{kind}" for kind in ("str", "timestamp", "value", "merge")}
_SCALARS = yaml.constructor.SafeConstructor()
_NUMBER_CHARACTERS = 80
_JSON_TOKENS = re.compile(r'"(?:[^"\\]|\\.)*+"|[0-9.]++[eE][-+]?[0-9]+|[0-9.]++|\t')
Result = TypeVar("Result")


class Lined(dict[Any, Any]):
    """A mapping from a file."""

    __slots__ = ("lines", "spellings")

    def __init__(self) -> None:
        self.lines: dict[Any, int] = {}
        self.spellings: dict[str, str] = {}
        """Numbers that would not print as they were written, such as 1.10."""


class Place:
    """A value, and where it was written. One that is absent is None."""

    __slots__ = ("file", "line", "path", "value")

    def __init__(self, file: str, line: int, path: str, value: Any = None) -> None:
        self.file = file
        self.line = line
        self.path = path
        self.value = value

    def __getitem__(self, key: Any) -> "Place":
        value, line = None, self.line
        if isinstance(self.value, dict):
            value = self.value.get(key)
            line = self.value.lines.get(key, line) if isinstance(self.value, Lined) else line
        elif isinstance(self.value, list) and isinstance(key, int):
            value = self.value[key]
            line = min(value.lines.values(), default=line) if isinstance(value, Lined) else line
        return Place(self.file, line, f"{self.path}.{key}" if self.path else str(key), value)

    def holding(self, value: Any) -> "Place":
        return Place(self.file, self.line, self.path, value)

    def problem(self, message: str) -> Problem:
        return Problem(self.file, self.line, self.path, message)

    def report(self, message: str) -> None:
        problems.report(self.problem(message))

    def warn(self, message: str) -> None:
        problems.warn(self.problem(message))

    def attempt(self, function: Callable[..., Result], *arguments: Any) -> Result | None:
        """An error that has no place of its own is reported here."""
        try:
            return function(*arguments)
        except Invalid as error:
            cause = error.args[0]
            problems.report(cause if isinstance(cause, Problem) else self.problem(str(cause)))
            return None

    def mapping(self) -> dict[str, "Place"]:
        return {key: self[key] for key in self.expect({})}

    def items(self) -> list["Place"]:
        return [self[index] for index in range(len(self.expect([])))]

    def expect(self, empty: Any) -> Any:
        """The value if it is of the same sort as `empty`, which otherwise stands in for it."""
        if isinstance(self.value, type(empty)):
            return self.value
        if self.value is not None:
            self.report(f"expected {describe(empty)}, not {describe(self.value)}")
        return empty

    def spelling(self, key: str) -> str | None:
        return self.value.spellings.get(key) if isinstance(self.value, Lined) else None

    def only(self, known: Collection[str]) -> None:
        for key in self.expect({}):
            if key not in known:
                self[key].report(f"unknown key{suggest(key, known)}")

    def fields(self, keys: Keys, version: str) -> dict[str, "Place"]:
        """Those that are present, by the names that HOT gives them."""
        names, found = {spelt(key, version): key for key in keys}, dict[str, Place]()
        for written, place in self.mapping().items():
            if written not in names:
                usable = [name for name, key in names.items() if version in keys[key]]
                place.report(f"unknown key{suggest(written, usable)}")
            elif objection := lacks(version, keys[names[written]]):
                place.report(f'"{written}" {objection}')
            # A misspelt key is still read, or it would be reported as missing too.
            if meant := written if written in names else nearest(written, names, cutoff=0.75):
                found.setdefault(names[meant], place)
        return found


def load(file: str, text: str) -> Place:
    if text.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):  # then it is YAML, or YAML's parser will say what is wrong
            json.loads(text)
            text = _JSON_TOKENS.sub(_json_as_yaml, text)
    document, errors, _ = problems.examine(lambda: read_yaml(file, text.encode(errors="replace")))
    if document is None:
        raise Invalid(errors[0])
    return Place(file, document.line, "", _plain(file, document.node) if document.node else None)


def _json_as_yaml(match: re.Match[str]) -> str:
    """YAML 1.1 differs from JSON in its tabs, its exponents and some of its characters."""
    token = match[0]
    if token.startswith('"'):
        if token.isascii() and token.isprintable() and "\\u" not in token:
            return token
        escaped = (one if one.isalnum() else f"\\U{ord(one):08x}" for one in json.loads(token))
        return f'"{"".join(escaped)}"'
    return " " if token == "\t" else f"{float(token):.17e}" if "e" in token.lower() else token


def _plain(file: str, node: yaml.Node) -> Any:
    if node.tag in _TEXTS:
        return node.value
    if node.tag == f"{_TAG}map" and isinstance(node, yaml.MappingNode):
        return _mapping(file, node)
    if node.tag == f"{_TAG}seq" and isinstance(node, yaml.SequenceNode):
        return [_plain(file, item) for item in node.value]
    kind = node.tag.removeprefix(_TAG)
    if kind not in ("null", "bool", "int", "float"):
        _at(file, node).report(f'the tag "{node.tag}" is not supported; write a function as NAME: ARGUMENTS')
        return None
    try:
        if len(node.value) <= _NUMBER_CHARACTERS:
            value = getattr(_SCALARS, f"construct_yaml_{kind}")(node)
            if kind != "float" or math.isfinite(value):
                return value
    except (ValueError, LookupError):
        pass
    _at(file, node).report("not a value that JSON can hold; put it in quotes")
    return None


def _mapping(file: str, node: yaml.MappingNode) -> Lined:
    result, own = Lined(), set()
    for key_node, value_node in node.value:
        key, value = key_node.value, _plain(file, value_node)
        if key_node.tag == f"{_TAG}merge":
            _merge(result, _at(file, key_node).holding(value))
        elif not isinstance(key, str):
            _at(file, key_node).report("a key must be a single value; put {{ }} in quotes")
        else:
            if key in own:  # Heat lets the last one win, so refusing would refuse working files
                place = Place(file, result.lines[key], key)
                place.warn(f"ignored, because line {_at(file, key_node).line} has the same key")
            own.add(key)
            result[key], result.lines[key] = value, key_node.start_mark.line + 1
            result.spellings.pop(key, None)
            if type(value) in (int, float) and str(value) != value_node.value:
                result.spellings[key] = value_node.value
    return result


def _merge(result: Lined, merged: Place) -> None:
    for source in merged.items() if isinstance(merged.value, list) else [merged]:
        for key, place in source.mapping().items():
            if key not in result:
                result[key], result.lines[key] = place.value, place.line
                if spelling := source.spelling(key):
                    result.spellings[key] = spelling


def _at(file: str, node: yaml.Node) -> Place:
    return Place(file, node.start_mark.line + 1, "")
