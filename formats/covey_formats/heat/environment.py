"""Environment files: values for parameters, and other names for resource types."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from covey_core.errors import Invalid
from covey_formats.heat.source import Place

if TYPE_CHECKING:
    from covey_formats.heat.template import Template

_SECTIONS = "parameters", "parameter_defaults", "resource_registry"
_LACKING = "encrypted_param_names", "event_sinks", "parameter_merge_strategies"
_UNSUPPORTED = "Heat has this, but Covey does not support it"


def is_path(type_name: str) -> bool:
    return type_name.endswith((".yaml", ".yml", ".template", ".json")) or "/" in type_name


def beside(file: str, path: str) -> str:
    """The name among a stack's files of a path that is written in `file`."""
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", path):
        raise Invalid(f'"{path}" is a URL, which Covey does not fetch; download it and give its path')
    return posixpath.normpath(posixpath.join(posixpath.dirname(file), path))


class Environment:
    """Several files as one, in which the later win."""

    def __init__(self, documents: list[Place]) -> None:
        self.parameters: dict[str, Place] = {}
        self.defaults: dict[str, Place] = {}
        self._spellings: dict[Place, str | None] = {}
        self._registry: dict[str, Place] = {}
        self._by_resource: dict[str, dict[str, Place]] = {}
        for document in documents:
            document.only((*_SECTIONS, *_LACKING))
            for key in _LACKING:
                if document[key].value:
                    document[key].report(_UNSUPPORTED)
            for key, values in (("parameters", self.parameters), ("parameter_defaults", self.defaults)):
                for name, place in document[key].mapping().items():
                    values[name], self._spellings[place] = place, document[key].spelling(name)
            self._register(document["resource_registry"], self._registry)

    def values(self, template: "Template", defaults: bool = False) -> dict[str, Any]:
        """Text keeps its spelling, so that a version such as 1.10 is not read as 1.1."""
        found = {}
        for name, place in (self.defaults if defaults else self.parameters).items():
            is_text = name in template.parameters and template.parameters[name].type == "string"
            if place.value is not None:
                found[name] = (is_text and self._spellings[place]) or place.value
        return found

    def meanings(self, type_name: str, resource: str | None) -> Iterator[tuple[str, Place]]:
        """What a type is mapped to, the most specific first. `resource` is of the main template, if any."""
        own = [
            self._by_resource[pattern]
            for pattern in sorted(self._by_resource, key=lambda pattern: pattern != resource)
            if resource is not None and fnmatchcase(resource, pattern)
        ]
        for registry in (*own, self._registry):
            if type_name in registry:
                yield registry[type_name].value, registry[type_name]
            for pattern in sorted((key for key in registry if key.endswith("*")), key=len, reverse=True):
                place = registry[pattern]
                if type_name.startswith(pattern[:-1]) and type_name != place.value:
                    rest = type_name[len(pattern) - 1 :]
                    yield (place.value[:-1] + rest if place.value.endswith("*") else place.value), place

    def _register(self, section: Place, registry: dict[str, Place]) -> None:
        for name, place in section.mapping().items():
            if name == "resources" and registry is self._registry:
                for pattern, own in place.mapping().items():
                    self._register(own, self._by_resource.setdefault(pattern, {}))
            elif name in ("base_url", "hooks", "restricted_actions") or isinstance(place.value, dict):
                place.report(_UNSUPPORTED)
            elif place.expect(""):
                registry[name] = place
            else:
                registry.pop(name, None)
