"""A stack's files, each parsed once, when first asked for."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from covey_core.errors import Invalid
from covey_core.stacks.files import StackFiles
from covey_core.stacks.schema import Offering
from covey_core.stacks.types import ResourceType
from covey_formats import problems
from covey_formats.heat.environment import Environment, beside, is_path
from covey_formats.heat.plugins import type_named
from covey_formats.heat.source import Place, load
from covey_formats.heat.template import Template
from covey_formats.problems import Problem, all_at_once, examine

Parsed = TypeVar("Parsed")


class Library:
    def __init__(self, files: StackFiles) -> None:
        files.check_size()
        self.files = files
        self._parsed: dict[str | None, tuple[Any, list[Problem], list[Problem]]] = {}

    @property
    def main(self) -> Template:
        return self.template(self.files.main)

    @property
    def environment(self) -> Environment:
        names = self.files.environments
        return self._once(None, lambda: Environment([load(name, self.text(name)) for name in names]))

    def template(self, name: str) -> Template:
        return self._once(name, lambda: Template(load(name, self.text(name)), self))

    def text(self, name: str) -> str:
        if name not in self.files.files:
            raise Invalid(f'"{name}" is not among the files of the stack')
        return self.files.files[name]

    @all_at_once
    def check(self, against: Offering | None = None) -> "Library":
        """Raises `Invalid` with every problem. Values that only a deployment gives are not missed."""
        from covey_formats.heat.checking import check_library

        check_library(self, against)
        return self

    def resolve(self, type_name: str, template: Template, resource_name: str = "") -> ResourceType | Template:
        """What a type means where `template` uses it. For a group's member, give the group's name."""
        kind = self.follow(type_name, template, resource_name)
        return kind if isinstance(kind, Template) else type_named(kind)

    def follow(self, type_name: str, template: Template, resource_name: str) -> str | Template:
        """The same, as far as a type's name, since a controller may have plugins that its client lacks."""
        environment, file, seen = self.environment, template.name, set()
        resource = resource_name if template.name == self.files.main else None

        def usable(meanings: Iterator[tuple[str, Place]]) -> Iterator[tuple[str, Place]]:
            for name, place in meanings:  # a template may use the very type that it stands in for
                if place not in seen and not (is_path(name) and beside(place.file, name) == template.name):
                    yield name, place

        while meaning := next(usable(environment.meanings(type_name, resource)), None):
            type_name, file = meaning[0], meaning[1].file
            seen.add(meaning[1])
        return self.template(beside(file, type_name)) if is_path(type_name) else type_name

    def _once(self, key: str | None, parse: Callable[[], Parsed]) -> Parsed:
        """Its problems are told each time, so that a faulty file never passes for having been read."""
        if key not in self._parsed:
            made: list[Parsed] = []
            with _uncollected():
                _, errors, warnings = examine(lambda: made.append(parse()))
            self._parsed[key] = next(iter(made), None), errors, warnings
        parsed, errors, warnings = self._parsed[key]
        for warning in warnings:
            problems.warn(warning)
        return cast(Parsed, _retell(parsed, errors) if errors else parsed)


@contextmanager
def _uncollected() -> Iterator[None]:
    """Parsing makes many objects and no cycles, so collections would more than double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@all_at_once
def _retell(parsed: Any, errors: list[Problem]) -> Any:
    *others, last = errors
    for error in others:
        problems.report(error)
    if parsed is None:
        raise Invalid(last if last.file else last.message)
    problems.report(last)
    return parsed
